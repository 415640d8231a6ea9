// The estimated accuracy against the number of labels, with its interval as a band.

import { commas, fill } from "./shared.js";

const WIDTH = 300, HEIGHT = 170, LEFT = 38, RIGHT = 16, TOP = 8, BOTTOM = 38;

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  return fill(node, ...children);
}

/** Round numbers from at most `low` to at least `high`, in no more than about four steps. */
function ticks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 4));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((one) => 4 * one >= high - low);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

/** `points` are [labels, accuracy, low, high], in the order of their labels. */
export function accuracyPlot(points) {
  const [count, accuracy, low, high] = points.at(-1);
  const across = ticks(0, count);
  const up = ticks(Math.min(80, ...points.map((point) => 100 * point[2])), 100);
  const x = (labels) => LEFT + (WIDTH - LEFT - RIGHT) * labels / across.at(-1);
  const y = (share) => TOP + (HEIGHT - TOP - BOTTOM) * (100 - 100 * share) / (100 - up[0]);
  const along = (column) => points.map((point) => `${x(point[0])},${y(point[column])}`);
  return shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Accuracy by the number of labels" },
    up.map((tick) => [
      shape("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(tick / 100), y2: y(tick / 100), class: "grid" }),
      shape("text", { x: LEFT - 6, y: y(tick / 100) + 4, "text-anchor": "end" }, `${tick}%`)]),
    across.map((tick) => shape("text", { x: x(tick), y: HEIGHT - BOTTOM + 16, "text-anchor": "middle" }, commas(tick))),
    shape("text", { x: x(across.at(-1) / 2), y: HEIGHT - 4, "text-anchor": "middle" }, "Labels"),
    shape("polygon", { points: [...along(2), ...along(3).reverse()].join(" "), class: "band" }),
    shape("polyline", { points: along(1).join(" "), class: "curve" }),
    shape("line", { x1: x(count), x2: x(count), y1: y(low), y2: y(high), class: "range" }),
    shape("circle", { cx: x(count), cy: y(accuracy), r: 3.5 }));
}
