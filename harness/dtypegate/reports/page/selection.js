// What the details show, where the focus goes, and the address that remembers both and the filter.
//
// A target is an element that opens the details. Its id names its results, as `findings-3`,
// `result-17` or `cell-0-pickle` do, so a selection outlives a redraw and a reload.

const isPanelBeside = matchMedia("(min-width: 1100px)");
let selectedId = null;
// True while the page, and not the reader, picks what the details show.
let showsFirstMatch = false;

function target(id, element) {
  element.classList.add("target");
  return Object.assign(element, { id });
}

// The results of a target that the filter leaves.
function resultsOf(id) {
  const [, kind, place, column] = id?.match(/^(\w+)-(\d+)(?:-(.+))?$/) ?? [];
  let all = [results[place]];
  if (kind === "cell") all = resultsInCell(data.subjects[place], column);
  else if (Object.hasOwn(data.lists, kind)) all = data.lists[kind][place]?.map((at) => results[at]);
  return (all ?? []).filter((result) => filter.visible.has(result));
}

function select(id) {
  const shown = resultsOf(id);
  selectedId = shown.length ? id : null;
  document.querySelector(".selected")?.classList.remove("selected");
  byId(selectedId)?.classList.add("selected");
  byId("details").hidden = !selectedId;
  // On a narrow screen the details cover the page.
  byId("page").inert = Boolean(selectedId) && !isPanelBeside.matches;
  if (selectedId) drawDetails(shown, !id.startsWith("cell-"));
}

// After a redraw. The reader's choice stays for as long as the filter leaves it.
function followFilter() {
  if (selectedId && !resultsOf(selectedId).length) showsFirstMatch = true;
  if (!showsFirstMatch) return select(selectedId);
  const first = ["#findings .target", "#ratios .target", "#matrix .cell"]
    .map((selector) => document.querySelector(selector))
    .find(Boolean);
  select(isPanelBeside.matches ? first?.id : null);
}

function choose(id) {
  showsFirstMatch = false;
  select(id);
}

function openDetails(element, takesFocus) {
  if (!resultsOf(element.id).length) return;
  choose(element.id);
  // Where the details cover the page, Back closes them.
  if (!isPanelBeside.matches) history.pushState("details", "");
  saveAddress();
  element.scrollIntoView({ block: "nearest", inline: "nearest" });
  if (takesFocus || !isPanelBeside.matches) byId("details").focus();
}

function closeDetails() {
  if (!selectedId) return;
  if (history.state === "details") return history.back();
  const opener = byId(selectedId);
  const hadFocus = document.activeElement.matches("body, #details, #details *");
  choose(null);
  saveAddress();
  if (hadFocus) (opener ?? byId("search")).focus();
  document.activeElement.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// For the arrow keys. An open panel follows the focus.
function moveFocus(event, element) {
  if (!element || event.altKey || event.metaKey || event.ctrlKey) return;
  event.preventDefault();
  element.focus({ preventScroll: true });
  if (selectedId && resultsOf(element.id).length) {
    choose(element.id);
    saveAddress();
  }
  element.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// Moves among the elements that match the selector, by the two keys given and by Home and End.
function arrowKeys(selector, back, forward) {
  return (event) => {
    const all = [...event.currentTarget.querySelectorAll(selector)];
    const at = all.indexOf(event.target);
    const places = { [back]: at - 1, [forward]: at + 1, Home: 0, End: all.length - 1 };
    if (at >= 0) moveFocus(event, all[places[event.key]]);
  };
}

// Makes a matrix or a chart one stop for Tab: the element that last had the focus.
function oneTabStop(container, first) {
  let stop = first;
  if (stop) stop.tabIndex = 0;
  container.addEventListener("focusin", ({ target }) => {
    if (target.tabIndex >= 0) return;
    stop.tabIndex = -1;
    stop = target;
    stop.tabIndex = 0;
  });
  return container;
}

function saveAddress() {
  const parts = { q: byId("search").value, status: [...filter.statuses].join(), show: selectedId };
  const query = new URLSearchParams(Object.entries(parts).filter(([, value]) => value));
  try {
    history.replaceState(history.state, "", `#${query}`);
  } catch {
    // Safari limits how often, and a sandboxed frame may forbid it. The page works without.
  }
}

function loadAddress(opensOnFirstMatch) {
  const query = new URLSearchParams(location.hash.slice(1));
  const statuses = query.get("status")?.split(",") ?? [];
  const openerId = selectedId;
  byId("search").value = query.get("q") ?? "";
  filter.statuses = new Set(statuses.filter((status) => byId(`status-${status}`)));
  selectedId = query.get("show");
  showsFirstMatch = opensOnFirstMatch && !selectedId;
  draw();
  if (!selectedId) byId(openerId)?.focus();
  else if (!isPanelBeside.matches) byId("details").focus();
}
