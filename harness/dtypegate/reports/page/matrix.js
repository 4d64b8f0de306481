// The subject-by-check matrix. The gravest subjects and suites come first.

const SUBJECTS_AT_FIRST = 100;
// In pixels, as page.css has them.
const CELL = 22;
const SUITE_GAP = 7;
const LETTER = 7.3;

const suiteOf = (result) => result.check.suite;
const isWholeSuite = (check) => check.id.endsWith(".*");
const resultsBySubject = Map.groupBy(results, (result) => result.subject);
const subjectPlaces = new Map(data.subjects.map((subject, place) => [subject, place]));
const unfoldedByUser = new Map();

// A column is a check's id or a suite's name, or several ids with commas between them.
function resultsInCell(subject, column = "") {
  const ids = column.split(",");
  return (resultsBySubject.get(subject) ?? []).filter(
    ({ check }) =>
      ids.includes(check.id) ||
      column === check.suite ||
      (isWholeSuite(check) && column.startsWith(`${check.suite}.`)),
  );
}

function drawMatrix() {
  const shown = [...filter.visible];
  const subjects = gravestGroups(shown, (result) => result.subject).map(([subject]) => subject);
  const [drawn, more] = firstOf(subjects, "matrix", SUBJECTS_AT_FIRST);
  const rows = rowsOf(drawn);
  const longest = rows.reduce((most, row) => Math.max(most, row.label.length), 0);
  const namesWidth = Math.min(longest * LETTER + 36, contentWidth() * 0.42);
  const suites = suitesOf(shown, contentWidth() - namesWidth - 12);
  const columns = suites.flatMap((suite) => suite.columns);
  const table = make(
    "table",
    { role: "grid", ariaLabel: "Subjects by check", onkeydown: onMatrixKey },
    matrixHead(suites),
    make("tbody", {}, rows.map((row) => matrixRow(row, columns))),
  );
  table.style.setProperty("--names", `${namesWidth}px`);
  showSection("matrix", shown.length && make("div", {}, table, more));
  oneTabStop(table, table.querySelector("td.cell"));
  // So that a focused cell never scrolls under the sticky names.
  byId("matrix").style.scrollPadding = `${table.tHead.offsetHeight}px 0 0 ${namesWidth}px`;
}

// Neighbours from one module stand under its name.
function rowsOf(subjects) {
  const modules = subjects.map((subject) => subject.match(/^[\w.]+:(?=.)/)?.[0]);
  return subjects.flatMap((subject, at) => {
    const module = modules[at];
    const [follows, leads] = [modules[at - 1] === module, modules[at + 1] === module];
    if (!module || !(follows || leads)) return [{ subject, label: subject }];
    const row = { subject, label: subject.slice(module.length) };
    return follows ? [row] : [{ label: module }, row];
  });
}

// The columns that a suite can have: one, or one for each check with a finding, for each check that
// ran, or for every check. The checks that a layout leaves out share its last column.
function layoutsOf(name, own) {
  const checksOf = (some) => new Set(some.map((result) => result.check));
  const present = checksOf(own);
  const checks = data.checks.filter((check) => present.has(check) && !isWholeSuite(check));
  const column = (check) => ({ id: check.id, label: check.id.slice(name.length + 1), check });
  const folded = [{ id: name }];
  const all = checks.length ? checks.map(column) : folded;

  function only(some, others) {
    const chosen = checksOf(some);
    const rest = checks.filter((check) => !chosen.has(check)).map((check) => check.id);
    if (rest.length === checks.length) return folded;
    if (rest.length < 2) return all;
    const last = { id: rest.join(), label: `${rest.length} ${others}` };
    return [...all.filter((each) => chosen.has(each.check)), last];
  }

  const troubled = only(own.filter(isFinding), "others");
  const ran = only(own.filter((result) => result.status !== "skip"), "skipped");
  return { name, folded, troubled, ran, all, hasFindings: own.some(isFinding) };
}

// Unfolds suites as far as there is room, so that what failed is on screen at any width.
function suitesOf(shown, room) {
  const suites = gravestGroups(shown, suiteOf).map(([name, own]) => layoutsOf(name, own));
  const width = ({ name, folded, columns }) =>
    SUITE_GAP + (columns === folded ? CELL : Math.max(columns.length * CELL, name.length * LETTER));
  const unfold = (some, layout) => {
    for (const suite of some) {
      const before = suite.columns;
      suite.columns = suite[layout];
      if (some.reduce((sum, each) => sum + width(each), 0) > room) suite.columns = before;
    }
  };
  for (const suite of suites) suite.columns = suite.folded;
  unfold(suites.filter((suite) => suite.hasFindings), "troubled");
  unfold(suites, "ran");
  unfold(suites, "all");
  for (const suite of suites) {
    const isUnfolded = unfoldedByUser.get(suite.name);
    if (isUnfolded !== undefined) suite.columns = isUnfolded ? suite.all : suite.folded;
    suite.columns[0].isFirst = true;
  }
  return suites;
}

function matrixHead(suites) {
  const titles = suites.map(({ name, columns, folded, all }) => {
    const onclick = () => {
      unfoldedByUser.set(name, columns !== all);
      draw();
    };
    const state = { ariaExpanded: columns === all, disabled: all === folded };
    const button = make("button", { id: `suite-${name}`, onclick, ...state }, name);
    return columns === folded
      ? make("th.suite.folded.first", { rowSpan: 2, scope: "col" }, button)
      : make("th.suite.first", { colSpan: columns.length, scope: "colgroup" }, button);
  });
  const names = suites
    .flatMap((suite) => suite.columns)
    .filter((column) => column.label)
    .map(({ label, check, isFirst }) =>
      make(
        isFirst ? "th.check.first" : "th.check",
        { scope: "col", title: check?.law?.replaceAll("`", "") ?? "" },
        make("span.upright", {}, label),
      ),
    );
  const corner = make("th.corner", { rowSpan: 2, ariaLabel: "Subject" });
  return make("thead", {}, make("tr", {}, corner, titles), make("tr", {}, names));
}

function matrixRow({ subject, label }, columns) {
  if (subject === undefined) {
    const name = make("th", {}, breakable(label));
    return make("tr.module", {}, name, make("td", { colSpan: columns.length }));
  }
  const cells = columns.map((column) => {
    const cell = matrixCell(subject, column);
    cell.classList.toggle("first", Boolean(column.isFirst));
    return cell;
  });
  const name = make(label === subject ? "th" : "th.nested", { scope: "row" }, breakable(label));
  return make("tr.results", {}, name, cells);
}

function matrixCell(subject, column) {
  const id = `cell-${subjectPlaces.get(subject)}-${column.id}`;
  const some = resultsOf(id);
  if (!some.length) return make("td", { tabIndex: -1 });
  const { status, check } = gravest(some);
  const title = `${status}: ${check.id} on ${subject}`;
  const cell = make(`td.cell.${status}`, { title, ariaLabel: title, tabIndex: -1 }, SIGNS[status]);
  return target(id, cell);
}

function onMatrixKey(event) {
  const cell = event.target.closest("tr.results td");
  if (!cell) return;
  if (event.key === "Enter" || event.key === " ") {
    event.preventDefault();
    return openDetails(cell, true);
  }
  const rows = [...event.currentTarget.querySelectorAll("tr.results")];
  const [row, column] = [rows.indexOf(cell.parentNode), cell.cellIndex];
  const [toRow, toColumn] = {
    ArrowUp: [row - 1, column],
    ArrowDown: [row + 1, column],
    ArrowLeft: [row, Math.max(column - 1, 1)],
    ArrowRight: [row, column + 1],
    Home: [row, 1],
    End: [row, cell.parentNode.cells.length - 1],
  }[event.key] ?? [];
  if (toRow !== undefined) moveFocus(event, rows[toRow]?.cells[toColumn] ?? cell);
}
