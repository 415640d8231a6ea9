// The form for one row, with a control for each of the model's columns.

import { clipped, commas, element, fill, name } from "./shared.js";

const MAX_CHOICES = 40; // a longer list is searched by typing
const OPEN_FIELDS = 24; // the others are folded

const figure = (value, column) =>
  typeof value === "number" && !Number.isInteger(value) ? String(+value.toPrecision(6)).replace(".", column.decimal) : value;

function control(column, id, alone) {
  const shared = { id, dir: "auto", "aria-describedby": `${id}-hint` };
  const options = column.values.map((value) => element("option", { value }, clipped(value, 80)));
  if (column.kind === "text") return [element("textarea", { ...shared, rows: alone ? 4 : 3 })];
  if (column.kind === "vector") return [element("textarea", { ...shared, rows: 3, spellcheck: "false" })];
  if (column.kind !== "category") {
    return [element("input", { ...shared, spellcheck: "false", placeholder: column.kind === "date" && "YYYY-MM-DD" })];
  }
  if (options.length <= MAX_CHOICES) return [element("select", shared, element("option", { value: "" }, "(blank)"), options)];
  return [element("input", { ...shared, list: `${id}-values` }), element("datalist", { id: `${id}-values` }, options)];
}

function hintFor(column) {
  const range = column.range?.map((end) => figure(end, column)).join(" to ");
  const isListed = column.kind === "category" && column.values.length <= MAX_CHOICES;
  return [range, !isListed && column.detail, !column.required && "optional"].filter(Boolean).join(", ");
}

export class RowForm {
  constructor(form, columns) {
    const alone = columns.length === 1;
    this.fields = columns.map((column, index) => {
      const id = `field-${index}`;
      const [input, list] = control(column, id, alone);
      const hint = element("small", { id: `${id}-hint` });
      const label = element("label", { for: id, class: alone && column.kind === "text" && "unseen" }, name(column.name));
      return { column, input, hint, box: element("div", { class: column.kind }, label, input, hint, list) };
    });
    const boxes = this.fields.map((field) => field.box);
    const folded = boxes.length > OPEN_FIELDS + 3 ? boxes.splice(OPEN_FIELDS) : [];
    fill(form, element("div", { class: "fields" }, boxes),
      folded.length > 0 && element("details", {},
        element("summary", {}, `${commas(folded.length)} more columns`), element("div", { class: "fields" }, folded)));
  }

  /** The cells as they were typed. The server reads them as it reads a file's. */
  get row() {
    return Object.fromEntries(this.fields.map(({ column, input }) => [column.name, input.value.trim() ? input.value : null]));
  }

  set row(values) {
    for (const { column, input } of this.fields) {
      const value = Object.hasOwn(values, column.name) ? values[column.name] : null;
      if (typeof value === "number") input.value = String(value).replace(".", column.decimal);
      else input.value = Array.isArray(value) ? value.join(", ") : value ?? "";
    }
  }

  showHints() {
    for (const { column, input, hint } of this.fields) {
      const number = column.kind === "number" && input.value.trim() ? +input.value.replace(column.decimal, ".") : NaN;
      const outside = number < column.range?.[0] || number > column.range?.[1];
      hint.classList.toggle("outside", outside);
      hint.textContent = outside ? `Training had ${hintFor(column)}` : hintFor(column);
    }
  }

  focus() {
    this.fields[0].input.focus();
  }
}
