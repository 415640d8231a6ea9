// The page at /: it explains the row in the form as it is typed.

import { RowForm } from "./form.js";
import {
  api, byId, clipped, counted, element, fill, hasToken, name, nearestRows, percent, probabilityBars, reasonLists,
  showProblem,
} from "./shared.js";

const SHOWN_CLASSES = 5;
const POLL_MILLISECONDS = 2000, PAUSE_MILLISECONDS = 700;
const UNFAMILIAR = 0.5;

let model, form, texts, speaking;
let examplesShown = 0;
let edits = 0, answeredEdits = 0, asking = false;
let predictionInView = true;

const isOneText = () => model.columns.length === 1 && texts.length === 1;
const about = (...children) => element("p", { class: "about" }, children);
const warning = (text) => element("p", { class: "note warning" }, text);

async function loadModel() {
  const next = await api("model");
  const typed = form?.row ?? {};
  const sameColumns = JSON.stringify(next.columns) === JSON.stringify(model?.columns);
  model = next;
  texts = model.columns.filter((column) => column.kind === "text").map((column) => column.name);
  document.title = `${model.name} · nearbayes`;
  fill(byId("name"), name(model.name));
  const count = model.classes.length;
  const choice = model.tagger ? `any of ${counted(count, "tag")}` : `one of ${counted(count, "class", "classes")}`;
  fill(byId("lead"), "Predicts ", model.label === null ? choice : [element("b", {}, name(model.label)), `, ${choice},`],
    ` from ${isOneText() ? "a text" : counted(model.columns.length, "column")}. Trained on ${counted(model.rows, "row")}.`);
  fill(byId("row-title"), isOneText() ? "Type a text" : "Fill in a row");
  byId("example").hidden = model.examples.length === 0;
  byId("panels").hidden = byId("call").hidden = false;
  byId(isOneText() ? "left" : "panels").append(byId("nearest-panel")); // a table's rows need the width
  if (!sameColumns) {
    const focused = form ? document.activeElement.id : "field-0";
    form = new RowForm(byId("row"), model.columns);
    form.row = typed;
    byId(focused)?.focus();
  }
  edited();
}

function edited() {
  edits += 1;
  form.showHints();
  ask();
}

/** One request at a time, always for the latest row, so that answers cannot come out of order. */
async function ask() {
  if (asking) return;
  asking = true;
  while (answeredEdits < edits) {
    const asked = edits, row = form.row;
    showCommand(row);
    try {
      const isBlank = Object.values(row).every((cell) => cell === null);
      showAnswer(isBlank ? null : (await api("explain", { rows: [row] })).explanations[0]);
      showRefusal(null);
    } catch (error) {
      showRefusal(error.message.replace(/^rows\[0\], column/, "Column"));
      if (error.status !== 400) break; // `poll` tries again
    }
    answeredEdits = asked;
  }
  asking = false;
}

function showRefusal(message) {
  fill(byId("refusal"), message && clipped(message, 1000)).hidden = !message;
  byId("panels").classList.toggle("refused", Boolean(message));
  showBrief();
  // A screen reader hears the prediction once the typing pauses, and not at every letter.
  clearTimeout(speaking);
  speaking = setTimeout(() => fill(byId("spoken"), !message && byId("verdict").textContent), PAUSE_MILLISECONDS);
}

function showAnswer(answer) {
  byId("reasons-panel").hidden = !answer;
  byId("nearest-panel").hidden = !answer?.neighbours.length;
  if (!answer) {
    fill(byId("verdict"), about(`It appears here as you type, with its reasons.${isOneText() ? "" : " Any field may stay blank."}`));
    fill(byId("probabilities"));
    return;
  }
  const chosen = [answer.prediction].flat();
  const shown = answer.probabilities.filter((one, rank) => rank < SHOWN_CLASSES || chosen.includes(one.label));
  const others = model.classes.length - shown.length;
  const rest = Math.max(1 - shown.reduce((sum, one) => sum + one.probability, 0), 0);
  fill(byId("verdict"), verdict(answer), " ",
    answer.withheld && warning("The model withholds this prediction, since its confidence is too low."),
    answer.familiarity < UNFAMILIAR && warning("The model finds little here that it knows from training."));
  fill(byId("probabilities"), probabilityBars(shown, chosen), others > 0 && element("p", { class: "key" },
    model.tagger ? `and ${counted(others, "other tag")}` : `${counted(others, "other class", "other classes")}: ${percent(rest)} in all`));
  fill(byId("reasons"), reasons(answer));
  fill(byId("nearest-about"), model.columns.length > texts.length && "Cells that differ from yours are marked.");
  fill(byId("nearest"), nearestRows(answer.neighbours, texts));
}

function verdict({ prediction, probability, withheld, tags }) {
  const chosen = tags?.filter((one) => one.predicted).map((one) => one.tag) ?? [prediction];
  const labels = chosen.map((label, index) => [index > 0 && ", ", name(label)]);
  return element("span", { class: `verdict ${withheld || !labels.length ? "unsure" : ""}` },
    element("span", {}, withheld && "Unsure: ", labels.length ? labels : "No tags"), " ",
    !model.tagger && element("span", { class: "figure" }, percent(probability)));
}

function reasons(answer) {
  const options = { severalTexts: texts.length > 1, count: model.tagger ? 4 : 6 };
  if (model.tagger) {
    return answer.tags.map(({ tag, predicted, parts, threshold }) => [
      about(element("b", {}, name(tag)), ` is ${predicted ? "" : "not "}predicted. It needs ${percent(threshold)}.`),
      reasonLists(parts, "For", "Against", options),
    ]);
  }
  return [
    about("How many times likelier each makes its class than the other."),
    reasonLists(answer.parts, ["For ", name(answer.prediction)], ["For ", name(answer.runner_up)], options),
  ];
}

function showBrief() {
  const refusal = byId("refusal").textContent;
  const line = refusal ? element("span", { class: "wrong" }, clipped(refusal, 120))
    : byId("verdict").querySelector(".verdict")?.cloneNode(true);
  fill(byId("brief"), line).hidden = predictionInView || !line;
}

function showCommand(row) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const body = JSON.stringify({ rows: [isOneText() ? row[texts[0]] ?? "" : row] });
  const token = hasToken() ? ' -H "Authorization: Bearer $NEARBAYES_TOKEN"' : "";
  byId("command").textContent = `curl ${quoted(new URL("predict", location).href)}${token} --json ${quoted(body)}`;
}

/** Notice a new model, a file that cannot be served, and a server that has stopped or is back. */
async function poll() {
  try {
    const health = model && await api("health");
    if (!health || health.loaded !== model.loaded) await loadModel();
    const stale = health?.problem ? clipped(`This is the earlier model. ${health.problem}`, 1000) : "";
    if (stale !== byId("stale").textContent) fill(byId("stale"), stale).hidden = !stale;
    showProblem(null);
    ask();
  } catch (error) {
    if (error.message !== byId("problem").textContent) showProblem(error.message);
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

byId("row").addEventListener("input", edited);
byId("row").addEventListener("change", edited);
byId("row").addEventListener("submit", (event) => event.preventDefault());
byId("example").addEventListener("click", () => {
  form.row = model.examples[examplesShown++ % model.examples.length];
  edited();
});
byId("clear").addEventListener("click", () => {
  form.row = {};
  form.focus();
  edited();
});
new IntersectionObserver((entries) => {
  const { isIntersecting, boundingClientRect } = entries.at(-1);
  predictionInView = isIntersecting || boundingClientRect.top < 0;
  showBrief();
}, { threshold: 1 }).observe(byId("verdict"));
poll();
