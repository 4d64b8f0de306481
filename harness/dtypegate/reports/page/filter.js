// Which results the typed words and the chosen statuses leave.

const filter = { words: [], statuses: new Set(), visible: new Set() };

// `pkg.mod:Type` and `pkg.mod.Type` are the same, and backticks are not shown.
const searchable = (...texts) =>
  texts.flat(2).join("\n").toLowerCase().replaceAll(":", ".").replaceAll("`", "");

// A member is written `pkg.Type.MEMBER`, or `pkg.MEMBER` as torch's dtypes are.
function spellings(subject, member) {
  return `${subject}.${member}\n${subject.split(":")[0]}.${member}`;
}

const membersAndLayers = ({ members = [], layers = [] }) => [
  ...members,
  ...layers.map(([name]) => name),
];

function namesAndMessage(result) {
  const { subject, check, operation, message, facts = [], members = [] } = result;
  // One finding may carry the errors of all layers, but it speaks only of its members.
  const names = isFinding(result) ? members : membersAndLayers(result);
  const spelt = names.map((name) => spellings(subject, name));
  return searchable(subject, check.id, operation, message, facts, spelt);
}

const membersBySubject = new Map(
  data.subjects.map((subject, at) => [
    subject,
    searchable(Array.from(data.members[at], (name) => spellings(subject, name))),
  ]),
);

// A result that names no members speaks for all of its subject's.
function mentions(result, word) {
  if ((result.brief ??= namesAndMessage(result)).includes(word)) return true;
  return !result.members && membersBySubject.get(result.subject).includes(word);
}

function explanation(result) {
  const { check, law = check.law, remedy, repro } = result;
  return isFinding(result) ? searchable(result.status, law, check.why, remedy, repro) : "";
}

const layerNames = new Set(
  results
    .filter((result) => result.check.id.startsWith("checkpoint."))
    .flatMap(membersAndLayers)
    .map((name) => searchable(name)),
);

// A tensor's name, such as `LAYER.weight_scale`, stands for its layer unless a result names it.
function layerFor(word) {
  const layer = word.replace(/\.[^.]+$/, "");
  return layerNames.has(layer) && !results.some((result) => mentions(result, word)) ? layer : word;
}

function applyFilter() {
  const typed = searchable(byId("search").value).split(/\s+/).filter(Boolean);
  const words = (filter.words = typed.map(layerFor));
  const chosen = results.filter((each) => !filter.statuses.size || filter.statuses.has(each.status));
  const inFull = (result, word) =>
    mentions(result, word) || (result.full ??= explanation(result)).includes(word);
  const matching = (has, sought) => {
    const found = chosen.filter((result) => sought.every((word) => has(result, word)));
    return found.length ? found : null;
  };
  // The words as a phrase, or else in any order. Explanations mention torch, pickle and the like in
  // passing, so they are the last resort.
  filter.visible = new Set(
    matching(mentions, words.length > 1 ? [words.join(" ")] : words) ??
      matching(mentions, words) ??
      matching(inFull, words),
  );
}

// Those of a subject's members or layers that the filter asks for by name.
function namesAskedFor(subject, names = []) {
  const words = filter.words.filter((word) => !searchable(subject).includes(word));
  if (!words.length) return [];
  const texts = names.map((name) => searchable(spellings(subject, name)));
  const naming = words.filter((word) => texts.some((text) => text.includes(word)));
  return names.filter((_, at) => naming.length && naming.every((word) => texts[at].includes(word)));
}
