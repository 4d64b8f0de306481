// The report's data, and the helpers that every view shares.
"use strict";

// Gravest first. The signs tell statuses apart without colour.
const SIGNS = { fail: "✕", error: "?", warn: "!", waived: "w", pass: "✓", skip: "–" };
const STATUSES = Object.keys(SIGNS);

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const results = data.results.map(([subject, check, details], index) => ({
  index,
  subject: data.subjects[subject],
  check: data.checks[check],
  ...data.details[details],
}));

const unique = (items) => [...new Set(items)];
const gravity = (result) => STATUSES.indexOf(result.status);
const gravestFirst = (a, b) => gravity(a) - gravity(b);
const gravest = (some) => some.reduce((a, b) => (gravity(b) < gravity(a) ? b : a));
const isFinding = (result) => gravity(result) < STATUSES.indexOf("pass");
const number = (value) => value.toLocaleString("en");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// The only way that content reaches the page: a string child always becomes a text node.
function make(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const badge = (status) => make(`span.badge.${status}`, {}, status);

// Text in which a pair of backticks marks code. Any other backtick stays.
function prose(text = "") {
  const parts = text.split(/(?<!`)`([^`\n]+)`(?!`)/);
  return parts.map((part, index) => (index % 2 ? make("code", {}, part) : part));
}

// A long name wraps after a dot, a colon or an underscore, or before a capital, where it can.
function breakable(name) {
  const parts = name.split(/(?<=[.:/_])|(?<=[a-z])(?=[A-Z])/);
  return parts.map((part, index) => [index && make("wbr", {}), part]);
}

// Pairs of a key and its results: those with the gravest finding first, the others in order.
function gravestGroups(items, keyOf) {
  const rank = (own) => Math.min(gravity(gravest(own)), STATUSES.indexOf("pass"));
  return [...Map.groupBy(items, keyOf)]
    .map(([key, own]) => [key, own, rank(own)])
    .sort((a, b) => a[2] - b[2])
    .map(([key, own]) => [key, own]);
}

// A long list is drawn in part, so that a report of any size answers each key at once.
const lengthsAskedFor = new Map();

// Returns the items to draw, and the button that asks for more if there are any.
function firstOf(items, list, usually) {
  const asked = lengthsAskedFor.get(list) ?? usually;
  if (items.length <= asked + 2) return [items, null]; // the button would take as much room
  const left = items.length - asked;
  const step = Math.min(Math.max(asked, 50), left);
  const onclick = () => {
    const section = button.closest("section");
    const before = new Set([...section.querySelectorAll("[id]")].map((each) => each.id));
    lengthsAskedFor.set(list, asked + step);
    draw();
    const targets = [...section.querySelectorAll(".target")];
    targets.find((each) => !before.has(each.id))?.focus();
  };
  const label = `Show ${number(step)} more${step < left ? ` of ${number(left)}` : ""}`;
  const button = make("button.more", { onclick }, label);
  return [items.slice(0, asked), button];
}

// A section with no content is hidden.
function showSection(id, content) {
  byId(id).replaceChildren(content || "");
  byId(id).closest("section").hidden = !content;
}
