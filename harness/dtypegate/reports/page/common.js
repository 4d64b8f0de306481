// The report's data, and the helpers that every view shares.
"use strict";

// Gravest first. The signs tell statuses apart without colour.
const SIGNS = { fail: "✕", error: "?", warn: "!", waived: "w", pass: "✓", skip: "–" };
const STATUSES = Object.keys(SIGNS);

const data = JSON.parse(document.getElementById("data").textContent);
const checks = new Map(data.checks.map((check) => [check.id, check]));
const results = data.results.map(([subject, check, details]) => ({
  subject,
  check: checks.get(check),
  ...data.details[details],
}));

const byId = (id) => document.getElementById(id);
const unique = (items) => [...new Set(items)];
const gravity = (result) => STATUSES.indexOf(result.status);
const gravest = (some) => some.reduce((a, b) => (gravity(b) < gravity(a) ? b : a));
const isFinding = (result) => gravity(result) < STATUSES.indexOf("pass");
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

// The only way that content reaches the page: a string child always becomes a text node.
function make(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

const badge = (status) => make(`span.badge.${status}`, {}, status);
