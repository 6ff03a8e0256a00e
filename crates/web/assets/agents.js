// All agents.

import { agentPath, get, post, taskPath } from "./api.js";
import { h } from "./dom.js";
import { capital, number, spend } from "./format.js";
import { icon } from "./icons.js";
import { ask, avatar, bottle, empty, field, header, section, when } from "./parts.js";
import { app } from "./state.js";

/** Each heading, and whether a phone has room for it. */
const COLUMNS = {
  Agent: "",
  Stage: ".roomy",
  "Working on": "",
  Success: "",
  Proposals: ".roomy",
  Spent: ".roomy",
  "Last seen": ".roomy",
};

const createAgent = () => {
  const templates = (app.overview?.templates ?? []).map((value) =>
    h("option", { value }, capital(value.replace("-", " "))),
  );
  const fields = [
    field(
      "Name",
      h("input", { name: "name", required: true, autofocus: true, autocomplete: "off", placeholder: "tern" }),
    ),
    h(
      "div.across",
      {},
      field("Template", h("select", { name: "template" }, templates)),
      field("Or a repository to copy", h("input", { name: "repository", placeholder: "owner/name" })),
    ),
    h(
      "label.tick",
      {},
      h("input", { type: "checkbox", name: "run", checked: true }),
      "Start it on one task of the board now",
    ),
    h("p.quiet", {}, "It gets a private repository on your forge."),
  ];
  ask("New agent", "Create agent", fields, async (value) => {
    const wish = {
      name: value("name"),
      template: value("repository") || value("template"),
      run: Boolean(value("run")),
    };
    const { name } = /** @type {{name: string}} */ (await post("agents", wish));
    location.hash = `/${agentPath(name)}`;
    return `Created ${name}.`;
  });
};

/** @type {(peer: Peer) => Content} */
export const success = ({ success_rate: rate, completed, failed }) =>
  rate !== null &&
  h(
    "span.rate",
    { title: `${completed} delivered, ${failed} failed` },
    h("progress", { value: rate, "aria-hidden": "true" }),
    `${Math.round(rate * 100)}%`,
  );

/** @type {(peer: Peer) => Tree} */
const row = (peer) => {
  const [first, ...others] = peer.working;
  const task =
    first &&
    h(
      "a.who",
      { href: `#/${taskPath(first)}` },
      icon("working"),
      h("span.clip", {}, first.title),
      others.length > 0 && h("span.quiet", {}, `+${others.length}`),
    );
  const cells = [
    h(
      "a.who",
      { id: agentPath(peer.name), href: `#/${agentPath(peer.name)}`, "data-stop": true },
      avatar(peer.name),
      h("b.clip", {}, peer.name),
    ),
    capital(peer.stage),
    task || h("span.quiet", {}, "Idle"),
    success(peer),
    peer.proposals_waiting > 0 && h("span.badge.high", {}, `${peer.proposals_waiting} waiting`),
    peer.spent.tokens > 0 && spend(peer.spent),
    h("span.quiet", {}, when(peer.last_seen) || "Never"),
  ];
  return h(
    "tr",
    { key: peer.name },
    Object.values(COLUMNS).map((look, at) => h(`td${look}`, {}, cells[at] || h("span.quiet", {}, "–"))),
  );
};

/** @type {() => Page} */
export const agents = () => {
  /** @type {{agents: Peer[], bottles: Bottle[]}} */
  let shown;
  const add = (/** @type {string} */ id) =>
    app.overview?.has_forge && h("button.primary", { id, onclick: createAgent }, icon("plus"), "New agent");
  const table = () => {
    const headings = Object.entries(COLUMNS).map(([name, look]) => h(`th${look}`, { scope: "col" }, name));
    const bottles = shown.bottles.length > 0 && section("Bottles", h("div.list", {}, shown.bottles.map(bottle)));
    return h(
      "div.sheet",
      { key: "sheet" },
      h("table.roster", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, shown.agents.map(row))),
      bottles,
    );
  };
  return {
    load: async () => {
      shown = await get("agents");
    },
    title: () => "Agents",
    view: () => [
      header([h("h1", {}, "Agents"), h("span.quiet", {}, number(shown.agents.length))], add("add")),
      shown.agents.length
        ? table()
        : empty(
            "agents",
            "No agents yet",
            ["One appears with the first ", h("code", {}, "git agent run"), "."],
            add("first"),
          ),
    ],
  };
};
