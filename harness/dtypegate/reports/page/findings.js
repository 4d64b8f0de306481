// The lists of identities, findings and notes: one line for all the results that share a cause.

const LINES_AT_FIRST = { identities: 3, findings: 6, notes: 6 };

function drawLists() {
  for (const [list, usually] of Object.entries(LINES_AT_FIRST)) {
    const groups = data.lists[list]
      .map((_, place) => [`${list}-${place}`, resultsOf(`${list}-${place}`)])
      .filter(([, group]) => group.length);
    const [drawn, more] = firstOf(groups, list, usually);
    const lineOf = list === "identities" ? identityLine : findingLine;
    const lines = drawn.map(([id, group]) => target(id, lineOf(group)));
    const onkeydown = arrowKeys("button", "ArrowUp", "ArrowDown");
    showSection(list, groups.length && make("div", { onkeydown }, lines, more));
  }
}

function identityLine([{ subject, message }]) {
  const name = make("span.name", {}, breakable(subject));
  return make("button.finding.identity", {}, name, make("span.what", {}, prose(message)));
}

function findingLine(group) {
  const [{ status, check, subject, message, members, operation }] = group;
  const others = unique(group.map((result) => result.subject)).length - 1;
  const otherChecks = unique(group.map((result) => result.check)).length - 1;
  const plusChecks = otherChecks && make("span.muted", {}, ` +${count(otherChecks, "check")}`);
  const asked = namesAskedFor(subject, members);
  const andOthers = (left) => left > 0 && make("span.muted", {}, ` and ${number(left)} more`);
  const firstAsked = [make("mark", {}, asked[0]), andOthers(asked.length - 1)];
  return make(
    "button.finding",
    {},
    badge(status),
    make("code.check", {}, breakable(check.id), plusChecks),
    make("span.name", {}, breakable(subject), operation && ` ${operation}`, andOthers(others)),
    make("span.what", {}, prose(message)),
    asked.length && make("span.name.asked", {}, firstAsked),
  );
}
