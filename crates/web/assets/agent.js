// One agent.

import { success } from "./agents.js";
import { agentPath, get, post, queryOf } from "./api.js";
import { h } from "./dom.js";
import { capital, number, plural, spend } from "./format.js";
import { icon } from "./icons.js";
import { action, avatar, bottle, crumbs, facts, header, searchBox, section, taskRow, when } from "./parts.js";
import { app } from "./state.js";
import { transcriptView } from "./transcript.js";

/** @type {<T>(items: T[], view: (item: T) => Content, none: string) => Tree} */
const list = (items, view, none) => (items.length ? h("div.list", {}, items.map(view)) : h("p.quiet", {}, none));

/** @type {(lesson: Lesson) => Tree} */
const lesson = ({ text, source, count, at }) =>
  h(
    "div.item",
    {},
    h("p.prose", {}, text),
    h("p.quiet", {}, capital(source), count > 1 && ` · ${count} times`, at && [" · ", when(at)]),
  );

/** @type {(part: Part) => Tree} */
const part = ({ name, usable, description }) =>
  h(
    "div.row",
    { title: description },
    !usable && icon("alert"),
    h("code", {}, name),
    h("span.quiet.clip", {}, description),
  );

/** @type {(proposal: Agent["proposals"][number]) => Tree} */
const proposal = ({ name, title, files }) =>
  h(
    "div.item",
    {},
    h("b", {}, title),
    h("p.quiet", {}, files.join(", ")),
    h("code", {}, `git agent proposal show ${name}`),
  );

/** @type {(query: URLSearchParams, name: string) => Page} */
export const agent = (_, name) => {
  /** @type {Agent} */
  let shown;
  let words = "";
  const search = (/** @type {string} */ text) => {
    words = text;
    app.reload();
  };
  const belongings = (/** @type {Profile} */ { lessons, memory, builtins, tools, skills }) => [
    section(
      "Memory",
      lessons > 0 && searchBox(`Search ${plural(lessons, "lesson")}`, words, search),
      list(memory, lesson, words ? "No lesson has these words." : "It has learned nothing yet."),
    ),
    section(
      "Tools",
      h(
        "div.badges",
        {},
        builtins.map((it) => h("span.badge", {}, it)),
      ),
      tools.length > 0 && list(tools, part, ""),
    ),
    skills.length > 0 && section("Skills", list(skills, part, "")),
  ];
  const tools = () => [
    action("", [icon("retry"), "Fetch"], "fetch", () =>
      post(`${agentPath(name)}/fetch`).then(() => `${shown.name} is up to date.`),
    ),
    shown.dir && h("a.button.primary", { href: `#/chat${queryOf({ agent: shown.name })}` }, icon("chat"), "Chat"),
  ];
  const properties = () =>
    facts([
      ["Stage", capital(shown.stage)],
      ["Role", capital(shown.profile?.role ?? "")],
      ["Model", shown.profile?.model],
      ["Last seen", when(shown.last_seen) || "Never"],
      ["Success", success(shown)],
      ["Delivered", number(shown.completed)],
      ["Failed", number(shown.failed)],
      ["Spent", shown.spent.tokens > 0 && spend(shown.spent)],
      ["Has worked in", shown.skills.slice(0, 8).join(", ")],
      ["Goals", shown.goals.join("; ")],
    ]);
  return {
    load: async () => {
      shown = await get(agentPath(name), { q: words });
    },
    title: () => shown.name,
    view: () => [
      header(crumbs("#/agents", "Agents", shown.name), tools()),
      h(
        "div.detail",
        { key: name, tabindex: 0 },
        h(
          "article",
          {},
          h("h1", {}, avatar(shown.name), shown.name),
          shown.profile?.description && h("p.quiet.lead", {}, shown.profile.description),
          !shown.profile &&
            h(
              "p.notice",
              {},
              shown.problem ??
                "Its memory and tools are in its own repository, which this machine does not have. Fetch looks for it beside the project.",
            ),
          shown.launch && section("First run", h("div.transcript", { role: "log" }, transcriptView(shown.launch))),
          shown.proposals.length > 0 && section("Proposals waiting", list(shown.proposals, proposal, "")),
          section("Tasks", list(shown.tasks, taskRow, "It has no task in hand or in review.")),
          shown.profile && belongings(shown.profile),
          section("Bottles", list(shown.bottles, bottle, "None from it or to it.")),
        ),
        h("div.side", {}, properties()),
      ),
    ],
  };
};
