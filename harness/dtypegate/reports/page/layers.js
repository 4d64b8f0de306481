// The error of each layer of a checkpoint, beside the least that its format allows.

const PIXELS_PER_BAR = 4;
const LAYERS_AT_FIRST = 6;
const byName = new Intl.Collator("en", { numeric: true }).compare;
const excess = ({ error, least }) => (error + 1e-4) / (least + 1e-4);
const worstFirst = (a, b) => gravestFirst(a, b) || excess(b) - excess(a) || 0;

function errorText(error) {
  if (error === Infinity) return "not finite";
  return error < 1000 ? String(Number(error.toPrecision(3))) : error.toPrecision(3);
}

const charts = results.filter((result) => result.layers).map(chartOf);

// Each layer has the status of the gravest result that names it. A sound one opens no finding.
function chartOf(measured) {
  const own = results.filter((each) => each.subject === measured.subject);
  const faults = new Map();
  for (const result of own.filter(isFinding).sort(gravestFirst).reverse()) {
    for (const name of result.members ?? []) faults.set(name, result);
  }
  const sound = { index: (isFinding(measured) ? "sound" : "") + measured.index, status: "pass" };
  const layers = measured.layers
    .toSorted(([a], [b]) => byName(a, b))
    .map(([name, error, least], place) => {
      const { index, status } = faults.get(name) ?? sound;
      return { name, error: error ?? Infinity, least, status, id: `${index}-${place}` };
    });
  return { measured, layers, results: unique([measured, ...faults.values()]) };
}

const layersAskedFor = ({ measured, layers }) =>
  namesAskedFor(measured.subject, layers.map((layer) => layer.name));

function drawLayers() {
  const isWanted = (chart) =>
    chart.results.some((each) => filter.visible.has(each)) || layersAskedFor(chart).length;
  const drawn = charts.filter(isWanted);
  showSection("layers", drawn.length && make("div", {}, drawn.map(layerChart)));
}

function layerChart(chart) {
  const { measured: { subject, index }, layers } = chart;
  const asked = new Set(layersAskedFor(chart));
  const isAsked = (layer) => !asked.size || asked.has(layer.name);
  const worst = layers.filter(isAsked).sort(worstFirst);
  const [listed, more] = firstOf(worst, `layers-${index}`, LAYERS_AT_FIRST);
  const total = (asked.size ? `${number(asked.size)} of ` : "") + count(layers.length, "layer");
  const onkeydown = arrowKeys("button", "ArrowUp", "ArrowDown");
  return [
    make("h3", {}, breakable(subject), " ", make("span.muted", {}, total)),
    layerBars(layers, isAsked),
    make("div", { onkeydown }, listed.map(layerRow), more),
  ];
}

function layerRow({ id, status, name, error, least }) {
  const row = make(
    "button.worst",
    {},
    badge(status),
    make("span.name", {}, breakable(name)),
    make("span.figure", {}, errorText(error)),
    make("span.figure.muted", {}, `least ${errorText(least)}`),
  );
  return target(`layer-${id}`, row);
}

// Logarithmic, and cut off at 10: an inverted scale errs by millions, which would flatten all else.
function errorAxis(layers) {
  const errors = layers.flatMap((each) => [each.error, each.least]).filter((each) => each > 0);
  const powers = errors.map((each) => clamp(Math.log10(each), -5, 1));
  const low = Math.floor(powers.reduce((a, b) => Math.min(a, b), 0) - 0.25);
  const high = Math.ceil(powers.reduce((a, b) => Math.max(a, b), low + 1));
  const percent = (error) => `${100 * clamp((Math.log10(error) - low) / (high - low), 0, 1)}%`;
  const at = (error, element) => {
    element.style.bottom = percent(error);
    return element;
  };
  const ticks = Array.from({ length: high - low + 1 }, (_, step) => 10 ** (low + step));
  return { percent, ticks, at };
}

// Where the layers outnumber the bars that fit, a bar shows the worst of its neighbours.
function layerBars(layers, isAsked) {
  const { percent, ticks, at } = errorAxis(layers);
  const caption = make("p.caption", { ariaHidden: true }, "Point at a bar, or use the arrow keys.");

  function bar(group) {
    const asked = group.filter(isAsked);
    const [{ id, status, name, error, least }] = (asked.length ? asked : group).sort(worstFirst);
    const among = asked.length > 1 ? ` (the worst of ${asked.length})` : "";
    const text = `${name}: ${errorText(error)}, least ${errorText(least)}${among}`;
    const fill = make("i.error-bar", {});
    fill.style.height = percent(error);
    const column = make(
      `button.layer.${status}${asked.length ? "" : ".faded"}`,
      { ariaLabel: `${status}: ${text}`, tabIndex: -1 },
      fill,
      at(least, make("i.least", {})),
    );
    column.onpointerenter = column.onfocus = () => caption.replaceChildren(text);
    return target(`bar-${id}`, column);
  }

  const size = Math.ceil((layers.length * PIXELS_PER_BAR) / (contentWidth() - 70));
  const groups = Map.groupBy(layers, (_, place) => Math.floor(place / size));
  const bars = [...groups.values()].map(bar);
  const levels = ticks.map((tick) => at(tick, make("i.level", {}, make("span", {}, errorText(tick)))));
  const onkeydown = arrowKeys(".layer", "ArrowLeft", "ArrowRight");
  const chart = make("div.bars", { role: "toolbar", ariaLabel: "Layers", onkeydown }, levels, bars);
  return [oneTabStop(chart, bars[0]), caption];
}
