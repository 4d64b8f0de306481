// The error of each layer of a checkpoint, beside the least that its format allows.

const MOST_BARS = 400;
const MOST_LAYERS_LISTED = 8;
const byName = new Intl.Collator("en", { numeric: true }).compare;
const short = (error) => (error < 1000 ? String(Number(error.toPrecision(3))) : error.toPrecision(3));
const figure = (error) => (error === Infinity ? "not finite" : short(error));
const gap = ({ error, least }) => (error + 1e-4) / (least + 1e-4);
const worstFirst = (a, b) => gravity(a) - gravity(b) || gap(b) - gap(a) || 0;

function drawLayers(visible) {
  const charts = [...groupBy(results, (result) => `${result.subject} ${result.check.id}`).values()]
    .filter((own) => own.some((each) => each.layers) && own.some((each) => visible.has(each)))
    .map(layerChart);
  byId("layers").replaceChildren(...charts);
  byId("layers-section").hidden = !charts.length;
}

// Each layer has the status of the gravest result that names it.
function layersOf(own) {
  const measured = own.find((result) => result.layers);
  const faults = new Map();
  for (const result of own.filter(isFinding).sort((a, b) => gravity(b) - gravity(a))) {
    for (const name of result.members ?? []) faults.set(name, result);
  }
  return measured.layers
    .map(([name, error, least]) => {
      const result = faults.get(name);
      return { name, error: error ?? Infinity, least, result, status: result?.status ?? "pass" };
    })
    .sort((a, b) => byName(a.name, b.name));
}

// The chart is one stop for Tab, and the arrows move within it.
function onBarKey(event, bars) {
  const place = bars.indexOf(event.target);
  const moves = { ArrowLeft: place - 1, ArrowRight: place + 1, Home: 0, End: bars.length - 1 };
  const next = bars[moves[event.key]];
  if (event.key === "Enter") event.target.click();
  if (!next) return;
  event.preventDefault();
  for (const each of bars) each.tabIndex = each === next ? 0 : -1;
  next.focus();
}

function layerChart(own) {
  const layers = layersOf(own);
  const figures = layers.flatMap((each) => [each.error, each.least]).filter((each) => each > 0);
  // An inverted scale errs by millions, which would flatten all else.
  const powers = figures.map((each) => Math.min(Math.max(Math.log10(each), -5), 1));
  const low = Math.floor(powers.reduce((a, b) => Math.min(a, b), 0) - 0.25);
  const high = Math.ceil(powers.reduce((a, b) => Math.max(a, b), low + 1));
  const percent = (error) =>
    `${100 * Math.min(Math.max((Math.log10(error) - low) / (high - low), 0), 1)}%`;
  const at = (error, element) => {
    element.style.bottom = percent(error);
    return element;
  };
  const told = ({ name, error, least }) => `${name}: ${figure(error)}, least ${figure(least)}`;
  const caption = make("p.caption", { ariaLive: "polite" }, "Point at a bar, or use the arrow keys.");

  function bar(group) {
    const layer = [...group].sort(worstFirst)[0];
    const text = told(layer) + (group.length > 1 ? ` (the worst of ${group.length})` : "");
    const fill = make("i.error-bar", {});
    fill.style.height = percent(layer.error);
    const column = make(`span.layer.${layer.status}`, { title: text, tabIndex: -1 }, fill);
    column.append(at(layer.least, make("i.least", {})));
    column.onpointerenter = column.onfocus = () => caption.replaceChildren(text);
    if (layer.result) column.onclick = () => select(column, [layer.result]);
    return column;
  }

  function row(layer) {
    const line = make(
      "button.worst",
      { disabled: !layer.result, onclick: () => select(line, [layer.result]) },
      badge(layer.status),
      make("span.where", { title: layer.name }, layer.name),
      make("span.figure", {}, figure(layer.error)),
      make("span.figure.muted", {}, `least ${figure(layer.least)}`),
    );
    return line;
  }

  const size = Math.ceil(layers.length / MOST_BARS);
  const groups = groupBy(layers.entries(), ([place]) => Math.floor(place / size)).values();
  const bars = [...groups].map((group) => bar(group.map(([, layer]) => layer)));
  bars[0].tabIndex = 0;
  const onkeydown = (event) => onBarKey(event, bars);
  const rules = Array.from({ length: high - low + 1 }, (_, step) => 10 ** (low + step)).map((tick) =>
    at(tick, make("i.level", {}, make("span", {}, figure(tick)))),
  );
  return make(
    "div",
    {},
    make("h3", {}, own[0].subject, " ", make("span.muted", {}, count(layers.length, "layer"))),
    make("div.bars", { role: "group", ariaLabel: "The error of each layer", onkeydown }, rules, bars),
    caption,
    [...layers].sort(worstFirst).slice(0, MOST_LAYERS_LISTED).map(row),
  );
}
