// Overhead ratios with their intervals, on one axis.

const RATIOS_AT_FIRST = 60;
// Labelled in this order, as long as there is room.
const TICKS = [1, 2, 0.5, 1.1, 0.9, 10, 0.1, 1.25, 0.8, 100, 0.01, 4, 0.25, 1.05, 0.95, 1.5];
const LABEL_PERCENT = 12;

// Linear near 1 and steeply compressed far from it, so 3% stays visible beside a factor of 10.
const stretch = (ratio) => Math.asinh(Math.log(Math.max(ratio, 1e-3)) / 0.1);

function drawRatios() {
  const timed = [...filter.visible].filter((result) => result.ratioText);
  const ordered = gravestGroups(timed, (result) => result.subject).flatMap(([, own]) =>
    own.sort(gravestFirst),
  );
  const [drawn, more] = firstOf(ordered, "ratios", RATIOS_AT_FIRST);
  const axis = ratioAxis(drawn);
  const labels = axis.ticks.map((tick) => axis.at(tick, make("span.tick", {}, `${tick}×`)));
  const groups = [...Map.groupBy(drawn, (result) => result.subject)].map(([subject, own]) => [
    make("h3", {}, breakable(subject)),
    own.map((result) => ratioRow(result, axis)),
  ]);
  const head = make("div.ratio.axis", { ariaHidden: true }, make("span.plot", {}, labels));
  const onkeydown = arrowKeys("button", "ArrowUp", "ArrowDown");
  showSection("ratios", timed.length && make("div", { onkeydown }, head, groups, more));
}

// An interval with no bound, which is 0 or null, runs to the edge.
function ratioAxis(timed) {
  const ends = timed.flatMap((result) => result.ratio ?? []).filter(Boolean).map(stretch);
  const low = ends.reduce((a, b) => Math.min(a, b), stretch(0.88));
  const high = ends.reduce((a, b) => Math.max(a, b), stretch(1.12));
  const percent = (ratio) =>
    clamp(4 + (92 * (stretch(ratio ?? Infinity) - low)) / (high - low), 0, 100);
  const ticks = [];
  for (const tick of TICKS) {
    const isClear = ticks.every((each) => Math.abs(percent(each) - percent(tick)) > LABEL_PERCENT);
    if (isClear && percent(tick) > 3 && percent(tick) < 97) ticks.push(tick);
  }
  const at = (ratio, element) => {
    element.style.left = `${percent(ratio)}%`;
    return element;
  };
  return { percent, ticks, at };
}

function ratioRow(result, { percent, ticks, at }) {
  const marks = ticks.map((tick) => at(tick, make(tick === 1 ? "i.rule.one" : "i.rule", {})));
  if (result.ratio) {
    const [middle, from, to] = result.ratio;
    const interval = at(from, make("i.interval", {}));
    interval.style.width = `${percent(to) - percent(from)}%`;
    marks.push(interval, at(middle, make("i.dot", {})));
  }
  const row = make(
    "button.ratio",
    {},
    badge(result.status),
    make("span.name", {}, breakable(result.operation ?? result.check.id)),
    make(`span.plot.${result.status}`, {}, marks),
    make("span.figure", {}, result.ratioText),
  );
  return target(`result-${result.index}`, row);
}
