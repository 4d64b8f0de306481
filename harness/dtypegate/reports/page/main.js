// Draws the page, and connects its controls.

// The room for a chart with the panel open, so that opening it moves no column.
function contentWidth() {
  const { paddingLeft, maxWidth } = getComputedStyle(byId("page"));
  const panel = isPanelBeside.matches ? parseFloat(getComputedStyle(byId("details")).minWidth) : 0;
  const page = Math.min(document.documentElement.clientWidth - panel, parseFloat(maxWidth));
  return page - 2 * parseFloat(paddingLeft);
}

function draw() {
  const focusedId = document.activeElement.id;
  const { scrollLeft, scrollTop } = byId("matrix");
  applyFilter();
  drawLists();
  drawRatios();
  drawLayers();
  drawMatrix();
  followFilter();
  drawFilterState();
  byId("matrix").scrollTo(scrollLeft, scrollTop);
  byId(focusedId)?.focus({ preventScroll: true });
}

function drawFilterState() {
  for (const chip of byId("statuses").children) chip.ariaPressed = filter.statuses.has(chip.value);
  const matches = filter.visible.size;
  byId("matches").textContent = matches
    ? `${number(matches)} of ${count(results.length, "result")}`
    : "No result matches the filter.";
  byId("filter-state").hidden = !filter.words.length && !filter.statuses.size;
}

function onFilterChange() {
  lengthsAskedFor.clear();
  byId("matrix").scrollTo(0, 0);
  draw();
  saveAddress();
}

function statusChip(status, total) {
  const onclick = () => {
    if (!filter.statuses.delete(status)) filter.statuses.add(status);
    onFilterChange();
  };
  return make(
    `button.chip.${status}`,
    { id: `status-${status}`, value: status, title: "Show only these", onclick },
    make("i", { ariaHidden: true }, SIGNS[status]),
    `${number(total)} ${status}`,
  );
}

function clearFilter() {
  byId("search").value = "";
  filter.statuses.clear();
  onFilterChange();
  byId("search").focus();
}

function onKey(event) {
  const isTyping = event.target === byId("search");
  // In a filter that holds text, the browser's Escape clears it.
  if (event.key === "Escape" && !(isTyping && event.target.value)) closeDetails();
  if (event.key === "/" && !isTyping && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    byId("search").focus();
    byId("search").select();
  }
}

function onClick(event) {
  const element = event.target.closest(".target");
  const isByKey = event.detail === 0;
  if (element) openDetails(element, isByKey);
}

function start() {
  const byStatus = Map.groupBy(results, (result) => result.status);
  const present = STATUSES.filter((status) => byStatus.has(status));
  byId("statuses").append(...present.map((each) => statusChip(each, byStatus.get(each).length)));
  byId("tally").replaceChildren(...prose(byId("tally").textContent));
  byId("filters").hidden = !results.length;
  byId("without-scripts").remove();

  byId("search").addEventListener("input", onFilterChange);
  byId("clear").addEventListener("click", clearFilter);
  byId("close").addEventListener("click", closeDetails);
  addEventListener("keydown", onKey);
  addEventListener("click", onClick);
  addEventListener("popstate", () => loadAddress(false));
  // A phone's keyboard and address bar change only the height.
  let width = innerWidth;
  addEventListener("resize", () => {
    if (width !== innerWidth) draw();
    width = innerWidth;
  });

  // Where the panel has room beside the page, it opens on the gravest finding.
  loadAddress(results.some(isFinding));
}

start();
