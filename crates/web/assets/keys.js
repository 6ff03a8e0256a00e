// The keyboard.

import { addTask } from "./board.js";
import { h } from "./dom.js";
import { app, show } from "./state.js";

/** @type {Record<string, string>} */
const PLACES = { b: "board", a: "agents", i: "insights", c: "chat" };

/** Down, and to the right.
 * @type {Record<string, [number, number]>} */
const MOVES = {
  j: [1, 0],
  k: [-1, 0],
  l: [0, 1],
  h: [0, -1],
  ArrowDown: [1, 0],
  ArrowUp: [-1, 0],
  ArrowRight: [0, 1],
  ArrowLeft: [0, -1],
};

const HELP = [
  ...Object.entries(PLACES).map(([key, place]) => [`Go to ${place}`, "g", key]),
  ["New task", "c"],
  ["Filter or search", "/"],
  ["Move between tasks or agents", "h", "j", "k", "l"],
  ["Back, or close", "Esc"],
  ["This list", "?"],
];

export const showKeys = () => {
  const rows = HELP.map(([what, ...keys]) =>
    h(
      "div.row",
      {},
      h("span.grow", {}, what),
      keys.map((key) => h("kbd", {}, key)),
    ),
  );
  const close = h("footer", {}, h("button", { type: "button", autofocus: true, onclick: () => show() }, "Close"));
  show(() => h("form", {}, h("h2", { id: "dialog-title" }, "Keyboard"), h("div", {}, rows), close));
};

/** The id of what was last opened with Enter, which is where moving starts again. */
let left = "";

/** @type {(move: [number, number]) => void} */
const move = ([down, right]) => {
  const groups = document.querySelectorAll(document.querySelector("[data-column]") ? "[data-column]" : "main");
  const stops = (/** @type {Element} */ group) =>
    /** @type {HTMLElement[]} */ ([...group.querySelectorAll("[data-stop]")]);
  const [columns, isHere] = [
    [...groups].map(stops).filter((it) => it.length),
    (/** @type {Element} */ it) => it === document.activeElement,
  ];
  const at = columns.findIndex((column) => column.some(isHere));
  if (at < 0) return (columns.flat().find((it) => it.id && it.id === left) ?? columns[0]?.[0])?.focus();
  const column = columns[at + right] ?? columns[at];
  column[Math.max(0, Math.min(column.length - 1, columns[at].findIndex(isHere) + down))].focus();
};

let last = "";

/** @type {(event: KeyboardEvent) => void} */
export const onKey = (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || app.dialog || !(target instanceof HTMLElement)) return;
  if (target.id === "search" && ["Enter", "ArrowDown"].includes(key)) {
    event.preventDefault();
    return move([0, 0]);
  }
  // The focus stays for a moment in a dialog that has just been closed.
  if (target.matches("main :is(input, textarea, select)")) return key === "Escape" ? target.blur() : undefined;
  const isJump = last === "g";
  last = key;
  if (key === "Enter" && target.matches("[data-stop]")) left = target.id;
  if (isJump && PLACES[key]) location.hash = `/${PLACES[key]}`;
  else if (key === "c") addTask();
  else if (key === "?") showKeys();
  else if (key === "/") document.querySelector(/** @type {"input"} */ ("#search, #message"))?.focus();
  else if (key === "Escape") document.querySelector(/** @type {"a"} */ (".toast button, .crumbs a"))?.click();
  // Elsewhere the arrows scroll.
  else if (MOVES[key] && (key.length === 1 || target.matches("[data-stop]"))) move(MOVES[key]);
  else return;
  event.preventDefault();
};
