// A bar for each day.

import { h } from "./dom.js";

/** @typedef {{date: string, value: number | null}} Point */
/** @typedef {{title: string, points: Point[], format: (value: number) => string, unit?: number, limit?: number}} Chart */

/** @type {(date: string) => string} */
const day = (date) => new Date(`${date}T12:00`).toLocaleDateString("en", { month: "short", day: "numeric" });

/** The least round number above `value` whose half is round too.
 * @type {(value: number) => number} */
const roundUp = (value) => {
  const scale = 10 ** Math.floor(Math.log10(value));
  return ([2, 4, 6, 8, 10].find((step) => step * scale >= value) ?? 10) * scale;
};

/** The axis is round in `unit`. Bars above `limit` stand out.
 * @type {(chart: Chart) => Tree} */
export const chart = ({ title, points, format, unit = 1, limit }) => {
  const top = roundUp(Math.max(unit, limit ?? 0, ...points.map((it) => it.value ?? 0)) / unit) * unit;
  const level = (/** @type {number} */ value) => 100 - (value / top) * 100;
  const line = (/** @type {string} */ name, /** @type {number} */ y) =>
    h(name, { x1: 0, x2: points.length, y1: y, y2: y });
  const bar = (/** @type {Point} */ { date, value }, /** @type {number} */ at) => {
    const look = limit !== undefined && (value ?? 0) > limit ? "rect.bar.over" : "rect.bar";
    return h(
      "g",
      {},
      h("title", {}, `${day(date)}: ${value === null ? "none" : format(value)}`),
      h("rect.slot", { x: at, width: 1, height: 100 }),
      h(look, { x: at + 0.18, width: 0.64, y: level(value ?? 0), height: 100 - level(value ?? 0) }),
    );
  };
  const picture = h(
    "svg",
    { viewBox: `0 0 ${points.length} 100`, preserveAspectRatio: "none" },
    [0, 50, 100].map((y) => line("line", y)),
    points.map(bar),
    limit !== undefined && line("line.limit", level(limit)),
  );
  const dates = [0, points.length >> 1, points.length - 1].map((at) => h("span", {}, day(points[at].date)));
  const spoken = points.map(({ date, value }) => Boolean(value) && h("li", {}, `${day(date)}: ${format(value ?? 0)}`));
  return h(
    "figure.chart",
    {},
    h(
      "figcaption",
      {},
      h("b", {}, title),
      limit !== undefined && h("span.key", {}, `Budget of one run: ${format(limit)}`),
    ),
    h(
      "div.plot",
      { "aria-hidden": "true" },
      h(
        "div.levels",
        {},
        [top, top / 2, 0].map((it) => h("span", {}, format(it))),
      ),
      picture,
      h("div.dates", {}, dates),
    ),
    h("ul.unseen", {}, spoken),
  );
};
