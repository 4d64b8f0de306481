// Overhead ratios with their intervals, on one axis.

// Labelled in this order, as long as there is room.
const TICKS = [1, 2, 0.5, 1.1, 0.9, 10, 0.1, 1.25, 0.8, 100, 0.01, 4, 0.25, 1.05, 0.95, 1.5];
const LABEL_PERCENT = 9;

// Linear near 1 and steeply compressed far from it, so 3% stays visible beside a factor of 10.
const stretch = (ratio) => Math.asinh(Math.log(Math.max(ratio, 1e-3)) / 0.1);

function drawRatios(visible) {
  const timed = [...visible].filter((result) => result.ratioText);
  byId("ratios-section").hidden = !timed.length;
  const ends = timed.flatMap((result) => result.ratio ?? []).map(stretch);
  const low = ends.reduce((a, b) => Math.min(a, b), stretch(0.88));
  const high = ends.reduce((a, b) => Math.max(a, b), stretch(1.12));
  const percent = (ratio) => 3 + (94 * (stretch(ratio) - low)) / (high - low);

  const ticks = [];
  for (const tick of TICKS) {
    const isClear = ticks.every((each) => Math.abs(percent(each) - percent(tick)) > LABEL_PERCENT);
    if (isClear && percent(tick) > 0 && percent(tick) < 100) ticks.push(tick);
  }
  const at = (ratio, element) => {
    element.style.left = `${percent(ratio)}%`;
    return element;
  };

  function plot({ ratio, status }) {
    const lines = ticks.map((tick) => at(tick, make(tick === 1 ? "i.rule.one" : "i.rule", {})));
    if (!ratio) return make("span.plot", {}, lines);
    const [middle, from, to] = ratio;
    const interval = at(from, make("i.interval", {}));
    interval.style.width = `${percent(to) - percent(from)}%`;
    return make(`span.plot.${status}`, {}, lines, interval, at(middle, make("i.dot", {})));
  }

  function row(result) {
    const name = result.operation ?? result.check.id;
    const line = make(
      "button.ratio",
      { onclick: () => select(line, [result]) },
      badge(result.status),
      make("span.where", { title: name }, name),
      plot(result),
      make("span.figure", {}, result.ratioText),
    );
    return line;
  }

  const labels = ticks.map((tick) => at(tick, make("span.tick", {}, `${tick}×`)));
  const axis = make("div.ratio.axis", {}, make("span.plot", {}, labels));
  const groups = [...groupBy(timed, (result) => result.subject)].map(([subject, own]) =>
    make("div", {}, make("h3", {}, subject), own.map(row)),
  );
  byId("ratios").replaceChildren(axis, make("div", {}, groups));
}
