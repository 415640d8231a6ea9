// Which classes to list for a row, in what order, and with which keys.

export const MAX_KEYS = 9;
const MAX_LISTED = 300;

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_-]+/g, " ").trim();

/** [{label, probability, key, isNew}]. Few classes keep their order, so that each keeps its key;
 *  of many, the model's guesses come first. `typed` filters them, and may name a new class. */
export function choices(classes, guess, typed, adding) {
  const shares = new Map((guess?.classes ?? []).map(({ label, probability }) => [label, probability]));
  const many = classes.length > MAX_KEYS, wanted = folded(typed);
  const likelier = (one, other) => (shares.get(other) ?? -1) - (shares.get(one) ?? -1);
  let labels = [...classes];
  if (many) labels.sort((one, other) => likelier(one, other) || one.localeCompare(other, "en", { numeric: true }));
  if (wanted) {
    const words = wanted.split(" ");
    const rank = (label) => (label === typed.trim() ? 3 : (folded(label) === wanted) + folded(label).startsWith(wanted));
    labels = labels.filter((label) => words.every((word) => folded(label).includes(word)));
    labels.sort((one, other) => rank(other) - rank(one) || likelier(one, other));
  }
  const keyOf = keys(classes, shares);
  const listed = labels.slice(0, MAX_LISTED).map((label, index) =>
    ({ label, probability: shares.get(label), key: typed || adding ? null : keyOf(label, index) }));
  if (typed.trim() && !classes.some((label) => label.toLowerCase() === typed.trim().toLowerCase())) {
    listed.splice(adding ? 0 : listed.length, 0, { label: typed.trim(), isNew: true });
  }
  return listed;
}

/** A class that is named by a digit has that key. A digit that starts a name is needed for typing
 *  it, and so is every digit if the names are mostly numbers. */
function keys(classes, shares) {
  if (classes.every((label) => /^\d$/.test(label))) return (label) => label;
  const typed = classes.map((label) => label[0]).filter((first) => /\d/.test(first));
  if (2 * typed.length > classes.length) return () => null;
  return (label, index) => {
    const key = String(index + 1);
    return (classes.length <= MAX_KEYS || shares.has(label)) && !typed.includes(key) ? key : null;
  };
}
