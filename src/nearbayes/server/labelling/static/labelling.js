// The labelling page. The row on show changes only when the person acts, never on a poll.

import { choices, MAX_KEYS } from "./choices.js";
import { accuracyPlot } from "./plot.js";
import { api, byId, clipped, commas, counted, element, fill, name, percent, reasonLists, rowValues, showProblem } from "./shared.js";

const SEEN_MS = 150; // nobody reacts sooner, so an earlier press was meant for the row before
const POLL_MS = 1000;
const MAX_LETTERS = 20000, LONG_TEXT = 400;
const MAX_COUNTS = 300;

const filter = byId("filter"), search = byId("search");
let state = null; // the server's last answer
let current = null; // the row on show
let shownAt = Infinity; // when it was painted
let busy = false, reviewing = false, adding = false;
let options = [], chosen = -1;
let classes = []; // in the order in which this tab met them, so that their keys stay put
let problem = ""; // of the last change
let changes = 0, searches = 0; // counted, so that an answer that comes late is dropped
const undos = [];
const drawn = new Map();

/** Redraw a part only if its data changed, so that a poll disturbs no focus or selection. */
function redraw(id, data, children) {
  const key = JSON.stringify(data);
  if (drawn.get(id) !== key) fill(byId(id), children());
  drawn.set(id, key);
}

function showState(answer) {
  const restarted = state && state.session !== answer.session;
  state = answer;
  const present = new Set(state.classes.map(([label]) => label));
  classes = [...new Set([...classes, ...present])].filter((label) => present.has(label));
  showProblem(problem || state.problem);
  byId("file").textContent = state.file;
  byId("training").hidden = !state.training;
  byId("suspect-count").textContent = state.suspects ? commas(state.suspects) : "";
  byId("labelled").textContent = counted(state.labelled, "label");
  byId("progress").textContent = [`of ${counted(state.rows, "row")}`, counted(classes.length, "class", "classes"),
    ...(state.skipped ? [`${commas(state.skipped)} skipped`] : [])].join(" · ");
  redraw("accuracy", [state.estimates, whyNoEstimate()], accuracy);
  redraw("counts", state.classes, counts);
  if (restarted) {
    undos.length = 0;
    closeResults();
    showNext();
  }
}

function whyNoEstimate() {
  const needed = state.random_labels_needed;
  return needed > 0 ? `It takes ${counted(needed, "more random row")}. Until then, every other row is one.` : state.unchecked;
}

function accuracy() {
  if (!state.estimates.length) return element("p", { class: "about" }, "No estimate yet. ", whyNoEstimate());
  const [, share, low, high] = state.estimates.at(-1), whole = (value) => `${Math.round(100 * value)}%`;
  return [
    element("p", { class: "estimate" }, element("b", {}, whole(share)), element("span", { class: "key" }, `likely ${whole(low)} to ${whole(high)}`)),
    accuracyPlot(state.estimates),
    element("small", {}, "From the rows that came at random, so it tends to be low. Stop when the curve is high enough, or flat."),
  ];
}

function counts() {
  const sorted = state.classes.toSorted((one, other) => other[1] - one[1]);
  return sorted.slice(0, MAX_COUNTS).map(([label, count]) =>
    element("li", { "--share": `${100 * count / sorted[0][1]}%` },
      element("button", { title: "List its rows", onclick: () => showResults("", label) }, name(label)),
      element("span", {}, commas(count))));
}

const rowName = (row) => element("span", { class: "key" }, row.id ? name(row.id) : `Row ${commas(row.row + 1)}`);

function showRow(row) {
  [current, adding, shownAt, filter.value] = [row && { ...row, session: row.session ?? state.session }, false, Infinity, ""];
  const shown = current;
  requestAnimationFrame(() => { if (shown === current) shownAt = performance.now(); });
  byId("card").dataset.row = row?.row ?? "";
  byId("choosing").hidden = byId("skip").hidden = !row;
  byId("skip-name").textContent = row?.label ? "Keep" : "Skip";
  byId("undo").disabled = !undos.length;
  fill(byId("row-name"), row && [rowName(row), row.label && [" labelled ", element("b", {}, name(row.label))]]);
  fill(byId("row"), row ? cells(row) : nothingLeft()).scrollTop = 0;
  showGuess();
  if (byId("card").getBoundingClientRect().top < 0) byId("card").scrollIntoView();
  if (reviewing) api("suspects").then(showSuspects, () => {});
}

function showGuess() {
  const { parts = [], pair = [] } = current?.guess ?? {}, severalTexts = state.texts.length > 1;
  fill(byId("reasons"), parts.length > 0 && reasonLists(parts, ...pair.map((label) => ["For ", name(label)]), { count: 4, severalTexts }));
  showOptions();
}

/** A row that came before the model, or from a search, gets its guess a moment later. */
async function fetchGuess() {
  const shown = current, { guess } = await api(`rows/${shown.row}`);
  if (!guess || shown !== current || filter.value || chosen >= 0) return;
  [current.guess, shownAt] = [guess, performance.now()];
  showGuess();
}

function cells(row) {
  const isText = ([column]) => state.texts.includes(column), others = row.cells.filter((cell) => !isText(cell));
  return [
    row.cells.filter(isText).map(([column, text]) => [
      state.texts.length > 1 && element("p", { class: "key" }, name(column)),
      element("p", { class: text.length > LONG_TEXT ? "text long" : "text", dir: "auto" }, clipped(text, MAX_LETTERS) || "(empty)")]),
    others.length > 0 && element("dl", {}, others.map(([column, value]) =>
      element("div", {}, element("dt", { class: "key" }, name(column)), element("dd", {}, value ? name(value, 300) : "–")))),
  ];
}

function nothingLeft() {
  const message = (text) => element("p", { class: "text" }, text);
  if (reviewing) return message(state.unchecked ? `No label has been checked. ${state.unchecked}` : "No label looks wrong.");
  if (!state.skipped) return message("Every row has a label.");
  return [message(`Only skipped rows are left: ${commas(state.skipped)}.`),
    element("button", { onclick: () => change(() => post("offer-skipped", {}).then(showNext)) }, "Offer them again")];
}

const showNext = () => showRow(reviewing ? state.next_suspect : state.next);

function showOptions() {
  options = current ? choices(classes, current.guess, filter.value, adding) : [];
  const guessed = adding ? -1 : options.findIndex(({ label }) => label === current.guess?.classes[0].label);
  filter.placeholder = !classes.length ? "Type a class name" : adding ? "Name the new class" : "Filter the classes";
  const digits = choices(classes, current?.guess, "", false).map(({ key }) => key).filter(Boolean).sort();
  fill(byId("digits"), digits.length > 0 && [element("kbd", {}, digits[0]),
    digits.length > 1 && [" to ", element("kbd", {}, digits.at(-1))], " label"]).hidden = !digits.length;
  byId("options").classList.toggle("many", classes.length > MAX_KEYS);
  fill(byId("options"), options.map(({ label, probability, key, isNew }, index) =>
    element("li", { id: `option-${index}`, role: "option", "--share": `${100 * (probability ?? 0)}%`, onclick: () => giveLabel(label) },
      key && element("kbd", {}, key), isNew && element("span", { class: "key" }, "New class"), name(label, 200),
      probability != null && element("span", { class: "share" }, percent(probability))))).scrollTop = 0;
  choose(filter.value.trim() ? 0 : guessed);
}

function choose(index) {
  chosen = index;
  [...byId("options").children].forEach((item, at) => item.setAttribute("aria-selected", at === index));
  filter.setAttribute("aria-activedescendant", index < 0 ? "" : `option-${index}`);
}

function listed(row, detail) {
  const open = () => change(async () => {
    const whole = await api(`rows/${row.row}`);
    closeResults();
    if (whole.session === state.session) showRow(whole);
  });
  return element("li", {}, element("button", { onclick: open },
    element("p", { class: "row-label" }, rowName(row), " ", row.label && element("b", {}, name(row.label)), detail),
    rowValues(Object.fromEntries(row.cells), state.texts, { limit: 300 })));
}

function showSuspects({ rows }) {
  byId("suspects").hidden = !reviewing || !rows.length;
  fill(byId("suspect-rows"), rows.map((row) => listed(row, [element("span", { class: "key" }, " may be "), name(row.guess.classes[0].label)])));
}

async function showResults(words, label) {
  const number = ++searches;
  const found = await api(`search?${new URLSearchParams({ words, ...(label && { label }) })}`).catch((error) => showProblem(error.message));
  if (!found || number !== searches) return;
  fill(byId("results-title"), counted(found.count, "row"), label && [" of ", name(label)],
    found.count > found.rows.length && element("span", { class: "key" }, ` · the first ${found.rows.length}`));
  fill(byId("result-rows"), found.rows.map((row) => listed(row)));
  byId("results").hidden = false;
  byId("card").hidden = true;
}

function closeResults() {
  if (byId("card").hidden) shownAt = performance.now();
  [searches, search.value, byId("results").hidden, byId("card").hidden] = [searches + 1, "", true, false];
  search.blur();
}

async function post(path, body, session = state.session) {
  const answer = await api(path, { session, ...body });
  showState(answer);
  return answer;
}

/** Make one change at a time. If it fails the row stays on show, unless it is out of date. */
async function change(work) {
  if (busy) return;
  [busy, problem, changes] = [true, "", changes + 1];
  fill(byId("status"));
  try {
    await work();
  } catch (error) {
    showProblem(problem = error.status ? error.message : `Not saved. ${error.message}`);
    scrollTo(0, 0);
    if (error.status === 409) await api("state").then(showState).then(showNext, () => {});
  } finally {
    busy = false;
  }
}

/** Change the row on show, once the person can have seen it. `work` gives a message and its undo. */
function decide(work) {
  if (!current || byId("card").hidden || performance.now() - shownAt < SEEN_MS) return;
  const { row, label, session } = current, shown = current;
  change(async () => {
    const [message, undo] = await work((path, body) => post(path, { row, ...body }, session), label);
    undos.push({ shown, undo, reviewing });
    fill(byId("status"), message);
    showNext();
  });
}

function giveLabel(label) {
  if (label === current?.label) return skip();
  decide(async (send, previous) => {
    const { saved } = await send("label", { label, previous });
    if (previous) await send("review", { label: saved });
    return [[rowName(current), " is saved as ", element("b", {}, name(saved))], () => send("label", { label: previous, previous: saved })];
  });
}

function skip() {
  decide(async (send, label) => {
    await (label ? send("review", { label }) : send("skip", { skipped: true }));
    return [[rowName(current), label ? " keeps its label" : " is skipped"], () => (label ? send("review", { label: "" }) : send("skip", { skipped: false }))];
  });
}

function undo() {
  if (!undos.length) return;
  change(async () => {
    const last = undos.at(-1);
    await last.undo().catch((error) => {
      if (error.status === 409) undos.pop();
      throw error;
    });
    undos.pop();
    showTab(last.reviewing);
    showRow(last.shown);
    fill(byId("status"), "Undone");
  });
}

function showTab(review) {
  reviewing = review;
  byId("label-tab").setAttribute("aria-selected", !review);
  byId("review-tab").setAttribute("aria-selected", review);
  byId("suspects").hidden = true;
  closeResults();
}

function onKey(event) {
  const { key, target } = event, command = event.ctrlKey || event.metaKey, typed = filter.value !== "";
  const run = (action) => {
    event.preventDefault();
    if (!event.repeat) action(); // a key that is held down acts once
  };
  if (!state || event.isComposing || event.altKey || byId("sign-in").open) return;
  if (key === "Escape") return run(() => { closeResults(); [filter.value, adding] = ["", false]; showOptions(); });
  if (target === search && key === "Enter") return run(() => byId("result-rows").querySelector("button")?.focus());
  if (target === search || byId("card").hidden) return;
  if (command) return key === "z" && !typed ? run(undo) : undefined;
  if (target.matches("button") && (key === "Enter" || key === " ")) return;
  if (key === "Enter") return run(() => options[chosen] && giveLabel(options[chosen].label));
  if (key === "ArrowDown" || key === "ArrowUp") {
    event.preventDefault();
    choose(Math.min(Math.max(chosen + (key === "ArrowDown" ? 1 : -1), 0), options.length - 1));
    return byId(`option-${chosen}`)?.scrollIntoView({ block: "nearest" });
  }
  const option = options.find((one) => one.key === key);
  if (option) return run(() => giveLabel(option.label));
  const action = !typed && !adding && { ArrowRight: skip, ArrowLeft: undo, "/": () => search.focus() }[key];
  if (action) return run(action);
  if ([...key].length === 1 && key !== " ") filter.focus();
}

async function poll() {
  const before = changes;
  try {
    const answer = await api("state");
    if (!busy && before === changes) {
      const first = !state, known = classes.length, unchecked = state?.unchecked;
      showState(answer);
      if (first || (!current && ((reviewing ? state.next_suspect : state.next) || unchecked !== state.unchecked))) showNext();
      else if (classes.length && !known) showOptions();
      if (current && !current.guess && !current.label && classes.length > 1) await fetchGuess();
    }
  } catch (error) {
    showProblem(problem || error.message);
  }
  setTimeout(poll, POLL_MS);
}

const switchTo = (review) => () => state && !busy && (showTab(review), fill(byId("status")), showNext());
const clicks = {
  "label-tab": switchTo(false), "review-tab": switchTo(true), skip, undo, "close-results": closeResults,
  add: () => { adding = true; showOptions(); filter.focus(); },
};
for (const [id, action] of Object.entries(clicks)) {
  byId(id).addEventListener("click", (event) => {
    if (event.detail) event.currentTarget.blur(); // or Enter would press the button again
    action();
  });
}
filter.addEventListener("input", showOptions);
search.addEventListener("input", () => (search.value.trim() ? showResults(search.value) : (closeResults(), search.focus())));
document.addEventListener("keydown", onKey);
poll();
