// The subject-by-check matrix. A folded suite is one column that shows its gravest result.

const MOST_CHECKS_UNFOLDED = 36;

const suiteOf = (result) => result.check.suite;
const isWholeSuite = (check) => check.id.endsWith(".*");
const cellResults = new WeakMap();
const foldedByUser = new Map();

function drawMatrix(visible) {
  const shown = [...visible];
  const suites = suitesOf(shown);
  const toggle = (suite) => {
    foldedByUser.set(suite.name, !suite.folded);
    drawMatrix(visible);
  };
  byId("matrix").replaceChildren(matrixHead(suites, toggle), matrixBody(suites, shown));
  byId("matrix").querySelector("td.cell")?.setAttribute("tabindex", 0);
  byId("matrix-section").hidden = !shown.length;
}

// A wide matrix starts with only its troubled suites unfolded.
function suitesOf(shown) {
  const present = new Set(shown.map((result) => result.check));
  const troubled = new Set(shown.filter(isFinding).map(suiteOf));
  const ordered = data.checks.filter((check) => present.has(check));
  return [...groupBy(ordered, (check) => check.suite)].map(([name, own]) => {
    const columns = own.filter((check) => !isWholeSuite(check));
    const isQuiet = present.size > MOST_CHECKS_UNFOLDED && !troubled.has(name);
    return { name, columns, folded: !columns.length || (foldedByUser.get(name) ?? isQuiet) };
  });
}

function matrixHead(suites, toggle) {
  const upright = (text) => make("span.upright", {}, text);
  const titles = suites.map((suite) => {
    const button = make(
      "button",
      { onclick: () => toggle(suite), ariaExpanded: !suite.folded, disabled: !suite.columns.length },
      suite.name,
    );
    const span = suite.folded ? { rowSpan: 2 } : { colSpan: suite.columns.length };
    return make(suite.folded ? "th.suite.folded.first" : "th.suite.first", span, button);
  });
  const names = suites
    .filter((suite) => !suite.folded)
    .flatMap(({ name, columns }) =>
      columns.map((check, index) =>
        make(
          index ? "th.check" : "th.check.first",
          { scope: "col", title: check.law ?? check.id },
          upright(check.id.slice(name.length + 1)),
        ),
      ),
    );
  const corner = make("th.corner", { rowSpan: 2 });
  return make("thead", {}, make("tr", {}, corner, titles), make("tr", {}, names));
}

// Subjects go by module, and the gravest come first.
function matrixBody(suites, shown) {
  const subjects = [...groupBy(shown, (result) => result.subject)];
  const rank = new Map(
    subjects.map(([name, own]) => [name, Math.min(gravity(gravest(own)), STATUSES.indexOf("pass"))]),
  );
  subjects.sort(([a], [b]) => rank.get(a) - rank.get(b));
  const width = suites.reduce((sum, suite) => sum + (suite.folded ? 1 : suite.columns.length), 0);
  const moduleOf = ([name]) => name.match(/^[\w.]+:(?=.)/)?.[0] ?? "";
  const rows = [...groupBy(subjects, moduleOf)].flatMap(([module, own]) => {
    const shared = own.length > 1 ? module : "";
    const heading = [make("th", { title: shared }, shared), make("td", { colSpan: width })];
    return [
      shared && make("tr.module", {}, heading),
      ...own.map(([name, some]) => matrixRow(name.slice(shared.length), suites, some)),
    ];
  });
  return make("tbody", {}, rows);
}

function matrixRow(label, suites, own) {
  const bySuite = groupBy(own, suiteOf);
  const cells = suites.flatMap((suite) => {
    const some = bySuite.get(suite.name) ?? [];
    const byCheck = groupBy(some, (result) => result.check);
    const whole = some.filter((result) => isWholeSuite(result.check));
    const row = suite.folded
      ? [matrixCell(some)]
      : suite.columns.map((check) => matrixCell([...(byCheck.get(check) ?? []), ...whole]));
    row[0].classList.add("first");
    return row;
  });
  const { subject } = own[0];
  const name = make(label === subject ? "th" : "th.nested", { scope: "row", title: subject }, label);
  return make("tr.results", {}, name, cells);
}

function matrixCell(some) {
  if (!some.length) return make("td", { tabIndex: -1 });
  const { status, check, subject } = gravest(some);
  const title = `${status}: ${check.id} on ${subject}`;
  const cell = make(`td.cell.${status}`, { title, tabIndex: -1 }, SIGNS[status]);
  cellResults.set(cell, some);
  return cell;
}

function selectCell(cell) {
  if (cellResults.has(cell)) select(cell, cellResults.get(cell));
}

function onMatrixKey(event) {
  const cell = event.target.closest("tr.results td");
  const steps = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
  const step = event.key === "Enter" ? [0, 0] : steps[event.key];
  if (!cell || !step) return;
  event.preventDefault();
  const rows = [...byId("matrix").querySelectorAll("tr.results")];
  const next = rows[rows.indexOf(cell.parentNode) + step[0]]?.cells[cell.cellIndex + step[1]];
  next?.focus();
  selectCell(next);
}
