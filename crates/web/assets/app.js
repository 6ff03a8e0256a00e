// The shell: which page is open, and when it is loaded and drawn again.

import { agent } from "./agent.js";
import { agents } from "./agents.js";
import { connect, get } from "./api.js";
import { board } from "./board.js";
import { chat, chatSign } from "./chat.js";
import { draw, h } from "./dom.js";
import { capital, number, plural } from "./format.js";
import { icon } from "./icons.js";
import { insights } from "./insights.js";
import { onKey, showKeys } from "./keys.js";
import { empty, header } from "./parts.js";
import { app, messageOf, show } from "./state.js";
import { task } from "./task.js";

/** @type {Record<string, (query: URLSearchParams, name: string) => Page>} */
const PAGES = { board, agents, insights, chat, "tasks/": task, "agents/": agent };

/** The page that the address names, and the one that is shown until that has loaded.
 * @type {Page} */
let wanted;
/** @type {Page | undefined} */
let shown;
let [place, failure, absence, isLive, frame] = ["board", "", "", true, 0];
/** @type {Promise<void> | undefined} */
let queued;
let loading = Promise.resolve();

const navigation = () => {
  const { project, base, counts } = app.overview ?? {};
  const signs = {
    board: counts?.review && `${number(counts.review)} in review`,
    agents: "",
    insights: "",
    chat: chatSign(),
  };
  const link = (/** @type {keyof typeof signs} */ name) =>
    h(
      "a",
      { id: `to-${name}`, href: `#/${name}`, "aria-current": name === place && "page" },
      icon(name),
      h("span.grow", {}, capital(name)),
      h(`span.sign.of-${name}`, {}, signs[name] || ""),
    );
  return h(
    "nav.rail",
    { "aria-label": "Pages" },
    h(
      "div.project",
      {},
      h("span.logo", {}, icon("check")),
      h("div.clip", {}, h("b", {}, project ?? "git-agent"), h("div.quiet.clip", {}, base)),
    ),
    /** @type {const} */ (["board", "agents", "insights", "chat"]).map(link),
    h(
      "div.status",
      {},
      h(isLive ? "span.live.grow" : "span.live.off.grow", {}, isLive ? "Live" : "Offline"),
      h(
        "button.bare",
        { "aria-label": "Keyboard shortcuts", title: "Keyboard shortcuts", onclick: showKeys },
        icon("keyboard"),
      ),
    ),
  );
};

const notices = () => {
  const problems = isLive ? (app.overview?.problems ?? []) : [`This may be out of date. ${absence}`];
  const summary = [
    icon("alert"),
    h("span.clip.grow", {}, capital(problems[0] ?? "")),
    problems.length > 1 && plural(problems.length, "problem"),
  ];
  return (
    problems.length > 0 &&
    h(
      "details.problems",
      { key: "problems" },
      h("summary", {}, summary),
      problems.map((it) => h("p", {}, it)),
    )
  );
};

const toast = () => {
  const onclick = () => {
    app.toast = undefined;
    app.redraw();
  };
  const dismiss = h("button.bare", { "aria-label": "Dismiss", onclick }, icon("cross"));
  return (
    app.toast &&
    h("div.toast", {}, icon(app.toast.isBad ? "alert" : "check"), h("p.grow", {}, capital(app.toast.text)), dismiss)
  );
};

const paint = () => {
  const [root, focused] = [document.getElementById("app"), document.activeElement?.id];
  const lost = () => [
    header(h("h1", {}, "git-agent")),
    empty("alert", "This cannot be shown", capital(failure), h("a.button", { href: "#/board" }, "To the board")),
  ];
  frame = 0;
  if (!root) return;
  draw(root, [
    navigation(),
    h("main", {}, notices(), h("div.page", { key: "page" }, shown ? shown.view() : failure && lost())),
    h("div.toasts", { role: "status" }, toast()),
    h("dialog", { "aria-labelledby": "dialog-title", oncancel: () => show() }, app.dialog?.()),
  ]);
  const dialog = root.querySelector("dialog");
  if (app.dialog && !dialog?.open) dialog?.showModal();
  else if (!app.dialog && dialog?.open) dialog.close();
  // A task that has moved is another element now, or has left its own to another task.
  if (focused && !app.dialog && document.activeElement?.id !== focused) document.getElementById(focused)?.focus();
  document.title = [shown?.title(), app.overview?.project ?? "git-agent"].filter(Boolean).join(" · ");
};

const load = async () => {
  const page = wanted;
  queued = undefined;
  try {
    [app.overview] = await Promise.all([/** @type {Promise<Overview>} */ (get("overview")), page.load()]);
    [shown, failure] = [page, ""];
  } catch (why) {
    // While the server is away, what was loaded last is better than nothing.
    if (shown !== page || isLive) [shown, failure] = [undefined, messageOf(why)];
  }
  paint();
};

app.redraw = () => {
  if (!frame) frame = requestAnimationFrame(paint);
};

// One at a time, so that no earlier answer can replace a later one.
app.reload = () => {
  queued ??= loading.then(load);
  loading = queued;
  return queued;
};

const navigate = () => {
  const address = new URL(location.hash.slice(1) || "/board", location.origin);
  const [, first, name = ""] = address.pathname.split("/");
  const open = Object.entries(PAGES).find(([path]) => path === (name ? `${first}/` : first))?.[1] ?? board;
  [wanted, place] = [
    open(address.searchParams, decodeURIComponent(name)),
    open === task || open === board ? "board" : first,
  ];
  app.reload();
};

/** @type {WebSocket | undefined} */
let socket;

// The server fetches for as long as a page listens, so a hidden one does not.
const listen = () => {
  if (socket) socket.onclose = null;
  socket?.close();
  if (document.hidden) return;
  socket = connect("events");
  socket.onmessage = app.reload;
  socket.onopen = () => {
    isLive = true;
    app.reload();
  };
  socket.onclose = async () => {
    // A socket does not say why it was refused.
    [absence, isLive] = [capital(await get("overview").then(() => "", messageOf)), false];
    app.redraw();
    setTimeout(listen, 2000);
  };
};

addEventListener("hashchange", navigate);
addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", listen);
setInterval(() => document.hidden || !isLive || shown?.tick?.(), 1000);
// Times are shown as so long ago.
setInterval(app.redraw, 30_000);
navigate();
listen();
