// The list of findings: one line for all the results that share a cause.

function drawFindings(visible) {
  const lines = data.findings
    .map((places) => places.map((place) => results[place]).filter((each) => visible.has(each)))
    .filter((group) => group.length)
    .map(findingLine);
  byId("findings").replaceChildren(make("div", {}, lines));
  byId("findings-section").hidden = !lines.length;
}

function findingLine([example, ...others]) {
  const more = unique([example, ...others].map((result) => result.subject)).length - 1;
  const line = make(
    "button.finding",
    { onclick: () => select(line, [example], others) },
    badge(example.status),
    make("code", {}, example.check.id),
    make(
      "span.where",
      { title: example.subject },
      example.subject,
      more && make("span.muted", {}, ` and ${more.toLocaleString("en")} more`),
    ),
    make("span.what", {}, example.message),
  );
  return line;
}
