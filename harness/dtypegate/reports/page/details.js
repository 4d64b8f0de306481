// The panel of details: everything that is known about the selected results.

const MOST_RESULTS_SHOWN = 60;
const MOST_MEMBERS_SHOWN = 200;

// Of results with one cause, the first is shown in full and the others are listed.
function drawDetails(shown, haveOneCause) {
  const [full, listed] = haveOneCause
    ? [shown.slice(0, 1), shown.slice(1)]
    : [shown.toSorted(gravestFirst), []];
  byId("details-body").replaceChildren(
    ...full.slice(0, MOST_RESULTS_SHOWN).map(describe),
    andMore(full.length - MOST_RESULTS_SHOWN),
    listed.length ? sameCause(listed) : "",
  );
  byId("details").scrollTop = 0;
}

function andMore(left) {
  return left > 0 ? make("p.muted", {}, `And ${number(left)} more. The filter finds each.`) : "";
}

function describe(result) {
  const { check, members = [], facts = [], law = check.law } = result;
  const rows = [
    ...(result.operation ? [["operation", result.operation]] : []),
    ...facts.map(([label, value]) => [label, prose(value)]),
    ...(members.length ? [[count(members.length, "member"), memberList(result)]] : []),
  ];
  const terms = rows.map(([label, value]) => [make("dt", {}, label), make("dd", {}, value)]);
  const paragraph = (title, text) => text && [make("h3", {}, title), make("p", {}, prose(text))];
  return make(
    "article",
    {},
    make("h2", {}, badge(result.status), make("code", {}, breakable(check.id))),
    make("p.subject", {}, breakable(result.subject)),
    law && make("p.law", {}, prose(law)),
    result.message && make(`p.message.${result.status}`, {}, prose(result.message)),
    terms.length && make("dl", {}, terms),
    paragraph("Remedy", result.remedy),
    result.repro && repro(result.repro),
    isFinding(result) && paragraph("Why it matters", check.why),
  );
}

// The members that the filter asks for come first, and are marked.
function memberList({ subject, members }) {
  const asked = new Set(namesAskedFor(subject, members));
  const names = unique([...asked, ...members]).slice(0, MOST_MEMBERS_SHOWN);
  return [
    names.map((name, at) => [at && ", ", asked.has(name) ? make("mark", {}, name) : name]),
    andMore(members.length - MOST_MEMBERS_SHOWN),
  ];
}

function repro(source) {
  const program = make("pre.repro", {}, source);
  const button = make("button.copy", { ariaLive: "polite" }, "Copy");
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(source);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(program); // where the browser withholds the clipboard
      button.textContent = "Selected";
    }
  };
  return [make("div.repro-title", {}, make("h3", {}, "Repro"), button), program];
}

function sameCause(others) {
  const lines = others.slice(0, MOST_RESULTS_SHOWN).map(({ subject, check, message }) =>
    make(
      "li",
      {},
      make("p.name", {}, breakable(subject), " ", make("span.muted", {}, check.id)),
      make("p.muted", {}, prose(message)),
    ),
  );
  return make(
    "article.same-cause",
    {},
    make("h3", {}, `${number(others.length)} more with the same cause`),
    make("ul", {}, lines),
    andMore(others.length - MOST_RESULTS_SHOWN),
  );
}
