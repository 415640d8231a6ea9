// What both pages use. Users' text only ever becomes a text node, so it is never read as markup.

const TOKEN_KEY = `token ${location.pathname}`;
const MIN_LOG_ODDS = Math.log(1.005); // a smaller factor would be written as "1x"
const MAX_CELLS = 20;
// Control characters, and those that would change the direction of the text after them.
const CONTROL = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

export const byId = (id) => document.getElementById(id);

/** An element. Attributes that start with "on" are listeners, and with "--" CSS properties.
 *  Attributes and children that are null, undefined or false are left out. */
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [key, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (key.startsWith("--")) node.style.setProperty(key, value);
    else node.setAttribute(key, value === true ? "" : value);
  }
  return fill(node, ...children);
}

/** Replace a node's children, which are given as to `element`. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

/** At most `limit` characters of a value, with control characters spelled out. */
export function clipped(value, limit) {
  const letters = [...String(value).slice(0, 2 * limit + 2)];
  const text = letters.length > limit ? `${letters.slice(0, limit).join("")}…` : letters.join("");
  return text.replace(CONTROL, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** A label, a column or a cell, whose direction of writing leaves its neighbours alone. */
export function name(value, limit = 80) {
  const pieces = clipped(value, limit).split(/(?<=[_/])/); // where a long name may wrap
  return element("bdi", {}, pieces.map((piece, index) => [index > 0 && element("wbr"), piece]));
}

export const commas = (count) => count.toLocaleString("en");
export const counted = (count, noun, plural = `${noun}s`) => `${commas(count)} ${count === 1 ? noun : plural}`;

export function percent(share) {
  if (share >= 0.9995 && share < 1) return ">99.9%";
  return share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

export function timesLikelier(logOdds) {
  const factor = Math.exp(Math.abs(logOdds));
  return factor > 1e6 ? ">1,000,000x" : `${factor.toLocaleString("en", { maximumSignificantDigits: 3 })}x`;
}

/** GET a relative path, or POST a body to it, and give the answer. A failure throws an Error with
 *  the server's message and `status`, which is 0 if there was no answer. */
export async function api(path, body, options = {}) {
  for (;;) {
    const token = sessionStorage.getItem(TOKEN_KEY);
    const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
    const request = body === undefined ? {} : { method: "POST", body: JSON.stringify(body) };
    const response = await fetch(path, { headers, ...request, ...options }).catch(() => null);
    if (response?.status === 401) {
      if (token === sessionStorage.getItem(TOKEN_KEY)) await askForToken(token !== null);
      continue;
    }
    const answer = await response?.json().catch(() => null);
    if (response?.ok) return answer;
    const message = answer?.error ?? "The server does not answer. Check that it is still running.";
    throw Object.assign(new Error(message), { status: response?.status ?? 0 });
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;

function askForToken(wasWrong) {
  const dialog = byId("sign-in");
  byId("wrong-token").textContent = wasWrong ? "That token is wrong." : "";
  if (!dialog.open) {
    byId("token").value = "";
    dialog.showModal();
  }
  return new Promise((resolve) => {
    const remember = () => {
      const token = byId("token").value.trim();
      if (token && byId("token").checkValidity()) sessionStorage.setItem(TOKEN_KEY, token);
      resolve();
    };
    dialog.addEventListener("close", remember, { once: true });
  });
}

/** Show a message at the top of the page, or hide it if there is none. */
export function showProblem(message) {
  fill(byId("problem"), message && clipped(message, 1000)).hidden = !message;
}

function bar(label, figure, share, chosen = false) {
  const attributes = { "--share": `${100 * share}%`, class: chosen && "chosen" };
  return element("li", attributes, element("span", {}, label), " ", element("span", {}, figure));
}

/** Bars for [{label, probability}], in the order given. The `chosen` labels are in bold. */
export function probabilityBars(classes, chosen = []) {
  const bars = classes.map(({ label, probability }) =>
    bar(name(label), percent(probability), probability, chosen.includes(label)));
  return element("ol", { class: "bars probabilities" }, bars);
}

/** The parts of an Explanation in two lists, under the headings `toward` and `against`.
 *  Words are named with their column only if there are `severalTexts`. */
export function reasonLists(parts, toward, against, { count = 6, severalTexts = false } = {}) {
  const listed = parts.filter((part) => Math.abs(part.log_odds) >= MIN_LOG_ODDS);
  listed.sort((one, other) => Math.abs(other.log_odds) - Math.abs(one.log_odds));
  const phrase = (part) => {
    if (!part.column) return element("span", { class: "key" }, name(part.name));
    const withColumn = part.kind !== "word" || severalTexts;
    return [withColumn && [element("span", { class: "key" }, name(part.column, 30)), " "], name(part.name, 40)];
  };
  const side = (heading, sign) => {
    const bars = listed.filter((part) => sign * part.log_odds > 0).slice(0, count).map((part) =>
      bar(phrase(part), timesLikelier(part.log_odds), Math.abs(part.log_odds / listed[0].log_odds)));
    return element("div", { class: sign < 0 && "against" }, element("h3", {}, heading),
      bars.length ? element("ol", { class: "bars" }, bars) : element("p", { class: "key" }, "Nothing"));
  };
  return element("div", { class: "reasons" }, side(toward, 1), side(against, -1));
}

/** A row's cells by column. `texts` names the columns of free text, and the cells of the columns
 *  in `marked` are highlighted. */
export function rowValues(values, texts, { limit = 320, marked = [] } = {}) {
  const key = (text) => element("span", { class: "key" }, text);
  const shown = (value) => (typeof value === "number" && !Number.isInteger(value) ? +value.toPrecision(6) : value);
  const others = Object.keys(values).filter((column) => !texts.includes(column));
  const quotes = texts.filter((column) => column in values).map((column) => [
    texts.length > 1 && key(name(column)),
    element("p", { class: "quote", dir: "auto" }, clipped(values[column] ?? "", limit) || "(empty)"),
  ]);
  const cells = others.slice(0, MAX_CELLS).map((column) =>
    element("span", { class: marked.includes(column) && "differs" },
      key(name(column, 30)), " ", name(shown(values[column]) ?? "missing", 40)));
  const more = others.length > MAX_CELLS && key(`and ${commas(others.length - MAX_CELLS)} more`);
  return element("div", {}, quotes, cells.length > 0 && element("p", { class: "cells" }, cells, more));
}

/** The neighbours of an Explanation, each named by its id, or else by its row number. */
export function nearestRows(neighbours, texts) {
  const rows = neighbours.map(({ id, row, label, values, differences }) => {
    const labels = [label].flat().map((one, index) => [index > 0 && ", ", element("b", {}, name(one))]);
    return element("li", {},
      element("p", { class: "row-label" },
        element("span", { class: "key" }, id == null ? `Row ${row}` : name(id)), " ",
        labels.length ? labels : "no tags"),
      rowValues(values, texts, { marked: Object.keys(differences ?? {}) }));
  });
  return element("ol", { class: "rows nearest" }, rows);
}
