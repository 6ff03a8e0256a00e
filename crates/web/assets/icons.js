// Line drawings on a grid of 16.

import { h } from "./dom.js";

const RING = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2z";

/** Each has its lines, and may have a part that is filled. */
const SHAPES = {
  ready: [RING],
  waiting: [RING],
  working: [RING, "M8 4.5a3.5 3.5 0 0 1 0 7z"],
  review: [RING, "M8 4.5A3.5 3.5 0 1 1 4.5 8H8z"],
  done: [`${RING}M5.5 8.2l1.8 1.8 3.2-3.7`],
  parked: [`${RING}M6.5 6v4M9.5 6v4`],
  board: ["M2.5 3h3v10h-3zM6.5 3h3v6h-3zM10.5 3h3v8h-3z"],
  agents: [
    "M6 7.5a2.5 2.5 0 1 0 0-5 2.5 2.5 0 0 0 0 5zM1.5 13.5c0-2.5 2-3.7 4.5-3.7s4.5 1.2 4.5 3.7M11 3a2.3 2.3 0 0 1 0 4.3M12.5 10.2c1.2.5 2 1.6 2 3.3",
  ],
  insights: ["M2.5 2.5v11h11M5.5 10l2.5-3 2 2 3.5-4.5"],
  chat: ["M4 3h8a2 2 0 0 1 2 2v4.5a2 2 0 0 1-2 2H7.5L4.5 14v-2.5H4a2 2 0 0 1-2-2V5a2 2 0 0 1 2-2z"],
  plus: ["M8 3v10M3 8h10"],
  search: ["M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.5 10.5l3 3"],
  check: ["M3.5 8.5l3 3 6-7"],
  cross: ["M4 4l8 8M12 4l-8 8"],
  after: ["M4 2.5v5a3 3 0 0 0 3 3h6M10.5 8l2.5 2.5-2.5 2.5"],
  retry: ["M13 8a5 5 0 1 1-1.7-3.8M12 1.8v3H9"],
  stop: [RING, "M5.8 5.8h4.4v4.4H5.8z"],
  microphone: ["M8 1.8a2 2 0 0 0-2 2V8a2 2 0 0 0 4 0V3.8a2 2 0 0 0-2-2zM3.5 7.5a4.5 4.5 0 0 0 9 0M8 12v2.3"],
  send: ["M8 13V3M3.5 7.5L8 3l4.5 4.5"],
  alert: ["M8 2.2l6.3 11H1.7zM8 6.5v3M8 11.4v.1"],
  more: ["M6 4l4 4-4 4"],
  out: ["M5 11l6-6M6 5h5v5"],
  keyboard: ["M1.8 4h12.4v8H1.8zM4.5 6.7h.1M7.9 6.7h.1M11.4 6.7h.1M5.5 9.5h5"],
};

/** @typedef {keyof typeof SHAPES} IconName */

/** @type {(name: IconName) => Tree} */
export const icon = (name) => {
  const [lines, filled] = SHAPES[name];
  const parts = [h("path", { d: lines }), filled && h("path.filled", { d: filled })];
  return h(`svg.icon.is-${name}`, { viewBox: "0 0 16 16", "aria-hidden": "true" }, parts);
};
