// The board, as columns.

import { get, post, taskPath } from "./api.js";
import { h } from "./dom.js";
import { capital, number, plural, STATUS } from "./format.js";
import { icon } from "./icons.js";
import { action, ask, avatar, empty, field, header, searchBox, when } from "./parts.js";
import { app } from "./state.js";

const MORE = 40;
const PRIORITIES = ["critical", "high", "medium", "low"];

export const addTask = () => {
  const priorities = PRIORITIES.map((value) => h("option", { value, selected: value === "medium" }, capital(value)));
  const names = h(
    "datalist",
    { id: "names" },
    app.overview?.agents.map((value) => h("option", { value })),
  );
  const fields = [
    names,
    field("Title", h("input", { name: "title", required: true, autofocus: true, autocomplete: "off" })),
    field("Description", h("textarea", { name: "description", rows: 4 })),
    h(
      "div.across",
      {},
      field("Priority", h("select", { name: "priority" }, priorities)),
      field("Only for", h("input", { name: "assigned", list: "names", placeholder: "Any agent" })),
      field("After", h("input", { name: "after", placeholder: "Ids of tasks" })),
    ),
    h("p.quiet", {}, `It is committed to the board on ${app.overview?.base ?? "the base branch"}.`),
  ];
  ask("New task", "Add task", fields, async (value) => {
    const [title, description, priority, assigned] = ["title", "description", "priority", "assigned"].map(value);
    const after = value("after")
      .split(/[\s,]+/)
      .filter(Boolean);
    const task = {
      title,
      description,
      priority: priority === "medium" ? null : priority,
      assigned: assigned || null,
      after,
    };
    return `Added ${/** @type {Card} */ (await post("tasks", task)).id}.`;
  });
};

/** @type {(task: Card, isSmall?: boolean) => Content} */
export const stopOrRetry = (task, isSmall = false) => {
  if (task.status === "done") return;
  const [verb, result] =
    task.status === "parked" ? /** @type {const} */ (["retry", "Freed"]) : /** @type {const} */ (["stop", "Parked"]);
  const work = () => post(taskPath(task, `/${verb}`)).then(() => `${result} ${task.id}.`);
  const props = isSmall ? { "aria-label": `${capital(verb)} ${task.title}`, title: capital(verb) } : {};
  return action(
    isSmall ? ".bare" : "",
    [icon(verb), !isSmall && capital(verb)],
    `${verb}-${taskPath(task)}`,
    work,
    props,
  );
};

/** @type {(task: Card) => Content} */
const badges = ({ status, priority, outcome, approved_by, is_returned, after, repo, attempts }) => [
  status !== "done" &&
    (priority === "critical" || priority === "high") &&
    h(`span.badge.${priority}`, {}, capital(priority)),
  status === "review" && is_returned && h("span.badge.critical", {}, "Could not land"),
  status === "review" && approved_by && !is_returned && h("span.badge.good", {}, "Approved"),
  status === "review" && !approved_by && outcome === "verified" && h("span.badge.good", {}, "Verified"),
  status === "review" && !approved_by && outcome === "needs-review" && h("span.badge.high", {}, "Needs review"),
  status === "working" && attempts > 1 && h("span.badge", {}, `Attempt ${attempts}`),
  status === "waiting" && after.slice(0, 3).map((id) => h("span.badge", { title: `After ${id}` }, icon("after"), id)),
  repo && h("span.badge", {}, repo),
];

/** @type {(task: Card) => Tree} */
const card = (task) => {
  const [who, path] = [task.agent ?? task.assigned, taskPath(task)];
  const hasReason = ["parked", "review"].includes(task.status) || (task.status === "waiting" && !task.after.length);
  return h(
    "li.card",
    {},
    h(
      "div.top",
      {},
      h("span.id.clip", {}, task.id),
      ["working", "parked"].includes(task.status) && stopOrRetry(task, true),
    ),
    h("a.title", { id: path, href: `#/${path}`, "data-stop": true }, task.title),
    hasReason && task.reason && h("p.reason", {}, capital(task.reason)),
    h("div.badges", {}, badges(task)),
    who && h("div.foot", {}, avatar(who), h("span.clip.grow", {}, who), when(task.changed)),
  );
};

/** @type {(query: URLSearchParams) => Page} */
export const board = (query) => {
  let [columns, words, limit] = [/** @type {Column[]} */ ([]), query.get("q") ?? "", MORE];
  const filter = (/** @type {string} */ text) => {
    words = text;
    history.replaceState(null, "", text ? `#/board?${new URLSearchParams({ q: text })}` : "#/board");
    app.reload();
  };
  const more = () => {
    limit += MORE;
    app.reload();
  };
  const column = (/** @type {Column} */ { status, count, tasks }) =>
    h(
      "section.column",
      { "aria-labelledby": status, "data-column": true },
      h("h2", { id: status }, icon(status), STATUS[status], h("span.quiet", {}, number(count))),
      h(
        "ul",
        {},
        tasks.map(card),
        count > tasks.length &&
          h("li", { key: 0 }, h("button.bare.wide", { onclick: more }, `${number(count - tasks.length)} more`)),
      ),
    );
  const add = (/** @type {string} */ id) => h("button.primary", { id, onclick: addTask }, icon("plus"), "New task");
  const nothing = () =>
    words
      ? empty("search", "No task matches", "The filter looks at ids, titles, agents and repositories.")
      : empty(
          "board",
          "No tasks yet",
          ["Add one, and start a worker with ", h("code", {}, "git agent run --watch"), "."],
          add("first"),
        );
  return {
    load: async () => {
      ({ columns } = await get("board", { q: words, limit }));
    },
    title: () => "Board",
    view: () => {
      const count = columns.reduce((sum, it) => sum + it.count, 0);
      return [
        header(
          [h("h1", {}, "Board"), h("span.quiet.roomy", {}, plural(count, "task"))],
          searchBox("Filter", words, filter),
          add("add"),
        ),
        count ? h("div.columns", { key: "columns" }, columns.map(column)) : nothing(),
      ];
    },
  };
};
