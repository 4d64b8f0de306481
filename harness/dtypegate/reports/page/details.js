// The side panel: everything that is known about the selected results.

const MOST_RESULTS_SHOWN = 60;

function select(element, shown, others = []) {
  document.querySelector(".selected")?.classList.remove("selected");
  element.classList.add("selected");
  const ordered = [...shown].sort((a, b) => gravity(a) - gravity(b));
  const hidden = ordered.length - MOST_RESULTS_SHOWN;
  const panel = byId("details");
  panel.replaceChildren(
    make("button.close", { onclick: closeDetails, ariaLabel: "Close the details" }, "✕"),
    ...ordered.slice(0, MOST_RESULTS_SHOWN).map(describe),
    hidden > 0 ? make("p.muted", {}, `And ${hidden} more; the filter narrows them down.`) : "",
    others.length ? sameCause(others) : "",
  );
  panel.hidden = false;
  panel.scrollTop = 0;
}

function closeDetails() {
  document.querySelector(".selected")?.classList.remove("selected");
  byId("details").hidden = true;
}

function describe(result) {
  const { check, members = [], facts = [] } = result;
  const rows = [
    ...(result.operation ? [["operation", result.operation]] : []),
    ...facts,
    ...(members.length ? [[count(members.length, "member"), members.join(", ")]] : []),
  ];
  const terms = rows.flatMap(([label, value]) => [make("dt", {}, label), make("dd", {}, value)]);
  return make(
    "article",
    {},
    make("h3", {}, badge(result.status), make("code", {}, check.id)),
    make("p.subject", {}, result.subject),
    (result.law || check.law) && make("p.law", {}, prose(result.law || check.law)),
    result.message && make(`p.message.${result.status}`, {}, result.message),
    terms.length && make("dl", {}, terms),
    result.repro && repro(result.repro),
    isFinding(result) && check.why && paragraph("Why it matters", check.why),
    result.remedy && paragraph("Remedy", result.remedy),
  );
}

// For a check's own text, which marks code with backticks.
function prose(text) {
  return text.split("`").map((part, index) => (index % 2 ? make("code", {}, part) : part));
}

function paragraph(title, text) {
  return [make("h4", {}, title), make("p", {}, prose(text))];
}

function repro(source) {
  const program = make("pre.repro", {}, source);
  const button = make("button.copy", {}, "Copy");
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(source);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(program); // where the browser withholds the clipboard
    }
  };
  return [make("h4", {}, "Repro", button), program];
}

function sameCause(others) {
  const lines = [...groupBy(others, (result) => result.subject)].map(([subject, own]) => {
    const ids = unique(own.map((result) => result.check.id)).join(", ");
    return make("li", {}, subject, " ", make("span.muted", {}, ids));
  });
  return make("article", {}, make("h4", {}, "The same cause"), make("ul", {}, lines));
}
