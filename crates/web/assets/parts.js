// Pieces that several pages use.

import { agentPath, taskPath } from "./api.js";
import { h } from "./dom.js";
import { ago, STATUS } from "./format.js";
import { icon } from "./icons.js";
import { act, app, messageOf, show } from "./state.js";

/** @typedef {import("./icons.js").IconName} IconName */

/** @type {(title: Content, ...tools: Content[]) => Tree} */
export const header = (title, ...tools) => h("header.bar", {}, h("div.crumbs", {}, title), h("div.tools", {}, tools));

/** @type {(href: string, parent: string, here: string) => Content} */
export const crumbs = (href, parent, here) => [h("a", { href }, parent), icon("more"), h("span.clip", {}, here)];

/** @type {(name: IconName, title: string, text: Content, action?: Content) => Tree} */
export const empty = (name, title, text, action) =>
  h("div.empty", {}, h("div.emblem", {}, icon(name)), h("h2", {}, title), h("p", {}, text), action);

/** @type {(title: string, ...content: Content[]) => Tree} */
export const section = (title, ...content) => h("section.part", { key: title }, h("h2", {}, title), content);

/** @type {(time: string | null) => Content} */
export const when = (time) => time && h("time", { datetime: time, title: new Date(time).toLocaleString() }, ago(time));

/** @type {(name: string) => Tree} */
export const avatar = (name) => {
  const tone = [...name.toLowerCase()].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 1009, 7) % 6;
  return h(`span.avatar.tone${tone}`, { "aria-hidden": "true" }, [...name][0]?.toUpperCase());
};

/** @type {(name: string) => Tree} */
export const agentLink = (name) => h("a.who", { href: `#/${agentPath(name)}` }, avatar(name), h("span.clip", {}, name));

/** @type {(task: Card) => Tree} */
export const taskRow = (task) =>
  h(
    "a.row",
    { href: `#/${taskPath(task)}`, "data-stop": true },
    icon(task.status),
    h("span.unseen", {}, STATUS[task.status]),
    h("span.clip.grow", {}, task.title),
    h("span.quiet", {}, when(task.changed)),
  );

/** @type {(rows: [string, Content][]) => Tree} */
export const facts = (rows) =>
  h(
    "dl.facts",
    {},
    rows.map(([name, value]) => value && h("div", { key: name }, h("dt", {}, name), h("dd", {}, value))),
  );

/** @type {(bottle: Bottle) => Tree} */
export const bottle = ({ id, from, to, subject, body, time }) => {
  const route = h("span.quiet.clip", {}, `${from ?? "Someone"} → ${to.join(", ") || "everyone"}`);
  const line = [icon("more"), h("span.clip.grow", {}, subject), route, h("span.quiet", {}, when(time))];
  return h("details.fold", { key: id }, h("summary.row", {}, line), h("p.prose", {}, body));
};

/** It keeps the focus while its `work` is under way.
 * @type {(look: string, label: Content, name: string, work: () => Promise<string | undefined>, props?: Props) => Tree} */
export const action = (look, label, name, work, props = {}) => {
  const state = { "aria-disabled": app.busy.has(name) && "true", onclick: () => act(name, work) };
  return h(`button${look}`, { type: "button", id: name, ...state, ...props }, label);
};

/** @type {(label: string, value: string, onchange: (text: string) => void) => Tree} */
export const searchBox = (label, value, onchange) => {
  const oninput = (/** @type {{target: HTMLInputElement}} */ event) => onchange(event.target.value);
  const input = h("input", { id: "search", type: "search", placeholder: label, "aria-label": label, value, oninput });
  return h("div.search", {}, icon("search"), input);
};

/** @type {(label: string, control: Tree) => Tree} */
export const field = (label, control) => h("label.field", {}, h("span", {}, label), control);

/** What was typed into each dialog that was closed unsent.
 * @type {Map<string, FormData>} */
const drafts = new Map();

/** Opens a dialog. If `submit` fails, it stays open with what was typed.
 * @type {(title: string, verb: string, fields: Content, submit: (value: (name: string) => string) => Promise<string>) => void} */
export const ask = (title, verb, fields, submit) => {
  let problem = "";
  const onsubmit = (/** @type {SubmitEvent & {target: HTMLFormElement}} */ event) => {
    const values = new FormData(event.target);
    event.preventDefault();
    act(title, async () => {
      try {
        const said = await submit((name) => String(values.get(name) ?? "").trim());
        drafts.delete(title);
        show();
        return said;
      } catch (why) {
        problem = messageOf(why);
      }
    });
  };
  const oninput = (/** @type {{currentTarget: HTMLFormElement}} */ event) =>
    drafts.set(title, new FormData(event.currentTarget));
  const cancel = h("button", { type: "button", onclick: () => show() }, "Cancel");
  show(() => {
    const confirm = h("button.primary", { "aria-disabled": app.busy.has(title) && "true" }, verb);
    const complaint = problem && h("p.notice.bad", { role: "alert" }, problem);
    return h(
      "form",
      { onsubmit, oninput },
      h("h2", { id: "dialog-title" }, title),
      fields,
      complaint,
      h("footer", { key: 0 }, cancel, confirm),
    );
  });
  // Once it is drawn.
  requestAnimationFrame(() => {
    for (const [name, value] of drafts.get(title) ?? [])
      Object.assign(document.querySelector(`dialog [name=${name}]`) ?? {}, { value });
  });
};
