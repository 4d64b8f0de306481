// Changes to asv's pages. `series` comes from data.js.

const CLICKABLE = "a.btn:not([href]), label.nav-header, th[data-sort]";
const LABEL_GAP = 6;

// asv makes a link of every commit and release. Keep those that have somewhere to lead.
const addressOf = (marked) => {
  const label = marked.slice(series.mark.length);
  return Object.hasOwn(series.links, label) ? series.links[label] : null;
};

function mendLinks() {
  for (const link of document.querySelectorAll(`a[href^="${series.mark}"]`)) {
    const address = addressOf(link.getAttribute("href"));
    if (address) link.href = address;
    else link.replaceWith(link.textContent);
  }
}

// A click on a point of a graph goes through this.
const openWindow = window.open.bind(window);
window.open = (marked, target) => addressOf(marked) && openWindow(addressOf(marked), target);

// Hide the labels along a graph that would overlap. The latest always stays.
function thinLabels() {
  const labels = [...document.querySelectorAll("#main-graph > div[style*='-2ex']")];
  const boxes = labels.map((label) => [label, label.getBoundingClientRect()]);
  let edge = Infinity;
  for (const [label, box] of boxes.sort((a, b) => b[1].left - a[1].left)) {
    const fits = box.right + LABEL_GAP <= edge;
    label.classList.toggle("crowded", !fits);
    if (fits) edge = box.left;
  }
}

function letKeysPress() {
  for (const control of document.querySelectorAll(CLICKABLE)) control.tabIndex = 0;
}

document.addEventListener("keydown", (event) => {
  const control = event.target;
  if (!["Enter", " "].includes(event.key) || !control.matches(CLICKABLE)) return;
  event.preventDefault();
  // asv may rebuild the panel, so find the control again by its place.
  const place = $(CLICKABLE).index(control);
  const refocus = () => control.isConnected || $(CLICKABLE)[place]?.focus();
  window.addEventListener("hashchange", refocus, { once: true });
  control.click();
});

$.plot.plugins.push({
  init(plot) {
    plot.hooks.processOptions.push((_, options) => {
      // With no points, the thumbnail of a single result would be empty.
      if (plot.getPlaceholder().hasClass("benchmark-plot")) {
        Object.assign(options.series.points, { show: true, radius: 2 });
        options.yaxes[0].autoscaleMargin = 0.2;
      }
      if (plot.getPlaceholder().attr("id") !== "main-graph") return;
      const [[x], [y]] = [options.xaxes, options.yaxes];
      if (x.axisLabel === "commits") x.axisLabel = `${series.axis}s`;
      // asv starts only times and sizes at zero. On any other scale, noise would look like a step.
      const isPlain = !y.transform && !$("#zoom-y-axis").hasClass("active");
      if (isPlain && y.min > 0) Object.assign(y, { min: 0, max: 1.3 * y.max });
    });
  },
});

// asv sorts a table as it opens and then goes to the sorted address, which would trap Back.
function keepSortsOutOfHistory() {
  const { format_hash_string: format, parse_hash_string: parse } = $.asv;
  const unsorted = ({ location, params: { sort, dir, ...params } }) => format({ location, params });
  $.asv.format_hash_string = (address) => {
    const isSort = address.params.sort && unsorted(address) === unsorted(parse(location.hash));
    if (isSort) history.replaceState(null, "", format(address));
    return format(address);
  };
}

$(() => {
  keepSortsOutOfHistory();
  $("#nav .navbar-text").html("<a href='../index.html'>Overview</a> / <b id='project-name'></b>");
  $("#regressions-display").prepend(
    $("<p id='rule'>").text(
      `A regression is a step up of ${100 * series.threshold}% or more that has not been undone.`,
    ),
  );
  // A tap goes from point to point, and asv would keep the first one's tooltip.
  $("#main-graph").on("plothover", () => $("body > div:not([id], [class])").tooltip("destroy"));
  const changes = new MutationObserver(() => {
    mendLinks();
    thinLabels();
    letKeysPress();
    $("#regressions-body th:contains('Best after')").text("After");
  });
  changes.observe(document.body, { childList: true, subtree: true });
});
