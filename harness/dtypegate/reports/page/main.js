// The filters, and the start of the page.

const chosenStatuses = new Set();

function searchText(result) {
  const { subject, check, operation, message, members } = result;
  return (result.searchText ??= [subject, check.id, operation, message, members]
    .join(" ")
    .toLowerCase());
}

function draw() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const visible = new Set(
    results.filter(
      (result) =>
        (!chosenStatuses.size || chosenStatuses.has(result.status)) &&
        words.every((word) => searchText(result).includes(word)),
    ),
  );
  drawFindings(visible);
  drawRatios(visible);
  drawLayers(visible);
  drawMatrix(visible);
  byId("no-match").hidden = visible.size > 0 || !results.length;
}

function statusFilter(status, total) {
  const button = make(
    `button.chip.${status}`,
    { ariaPressed: false, title: "Show only these" },
    make("i", {}, SIGNS[status]),
    `${total.toLocaleString("en")} ${status}`,
  );
  button.onclick = () => {
    if (!chosenStatuses.delete(status)) chosenStatuses.add(status);
    button.ariaPressed = chosenStatuses.has(status);
    draw();
  };
  return button;
}

function start() {
  const byStatus = groupBy(results, (result) => result.status);
  const present = STATUSES.filter((status) => byStatus.has(status));
  byId("statuses").append(...present.map((each) => statusFilter(each, byStatus.get(each).length)));
  byId("search").oninput = draw;
  byId("matrix").onclick = (event) => selectCell(event.target.closest("td"));
  byId("matrix").onkeydown = onMatrixKey;
  // Not `onkeydown`, which cancels the key when its handler returns false.
  document.addEventListener("keydown", (event) => event.key === "Escape" && closeDetails());
  draw();
  byId("filters").hidden = false;
  byId("without-scripts").remove();
  // Where the panel has room beside the page, it opens on the gravest finding.
  if (matchMedia("(min-width: 1100px)").matches) document.querySelector(".finding")?.click();
}

start();
