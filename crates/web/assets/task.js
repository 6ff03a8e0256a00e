// One task.

import { get, post, taskPath } from "./api.js";
import { stopOrRetry } from "./board.js";
import { diffView } from "./diff.js";
import { h } from "./dom.js";
import { capital, dollars, number, STATUS } from "./format.js";
import { icon } from "./icons.js";
import { action, agentLink, crumbs, empty, facts, header, section, taskRow, when } from "./parts.js";
import { renderProof } from "./proof.js";
import { app } from "./state.js";
import { follow, transcriptView } from "./transcript.js";

const TABS = ["overview", "changes", "transcript"];

/** @type {Record<string, import("./icons.js").IconName>} */
const MARKS = {
  claimed: "working",
  checkpointed: "working",
  delivered: "review",
  approved: "check",
  landed: "done",
  parked: "parked",
};

/** The delivery that was last looked at. Another one that takes its place is not approved unseen. */
let seen = { path: "", commit: /** @type {string | null} */ (null) };

/** @type {(task: Task) => Content} */
const verdicts = (task) => {
  if (task.status !== "review" || task.is_returned) return;
  const fresh = { path: taskPath(task), commit: task.commit };
  if (seen.path !== fresh.path) seen = fresh;
  if (seen.commit !== fresh.commit) {
    const onclick = () => {
      [seen, location.hash] = [fresh, `/${taskPath(task, "", { tab: "changes" })}`];
      app.redraw();
    };
    return h("button.primary", { id: "changed", onclick }, "See the new commit");
  }
  const approve = async () => {
    if (!task.approved_by) await post(taskPath(task, "/approve"), { commit: task.commit });
    return `Approved ${task.commit?.slice(0, 8)}.`;
  };
  const land = async () => {
    await approve();
    /** @type {Landing} */
    const { landed, reasons, stopped } = await post("land");
    const others = landed.filter((id) => id !== task.id).join(", ");
    const more = others && ` Also approved, and now landed: ${others}.`;
    if (!landed.includes(task.id))
      throw new Error(`It has not landed: ${reasons[task.id] ?? stopped ?? "it has changed meanwhile"}.${more}`);
    return `Landed on ${app.overview?.base}.${more}`;
  };
  const label = app.busy.has("land") ? "Running the gates…" : task.approved_by ? "Land" : "Approve and land";
  return [
    !task.approved_by && action(".roomy", "Approve", "approve", approve),
    action(".primary", label, "land", land),
  ];
};

/** @type {(moment: Moment) => Tree} */
const momentView = ({ at, state, by, reason }) => {
  const line = h("p", {}, h("b", {}, capital(state)), by && ` by ${by}`, h("span.quiet", {}, " · ", when(at)));
  return h(
    "li",
    {},
    icon(MARKS[state] ?? "ready"),
    h("div", {}, line, reason && h("p.prose.quiet", {}, capital(reason))),
  );
};

/** @type {(task: Task) => Content} */
const overview = ({ description, status, is_returned, proof, proof_table, needs, blocks, timeline }) => [
  is_returned && h("p.quiet", {}, "The next ", h("code", {}, "git agent run"), " mends it."),
  description && h("p.prose.lead", {}, description),
  proof && renderProof(proof, proof_table),
  !proof && status === "review" && section("Proof", h("p.quiet", {}, "No gate has run on the latest commit.")),
  needs.length > 0 && section("Comes after", h("div.list", {}, needs.map(taskRow))),
  blocks.length > 0 && section("Comes before", h("div.list", {}, blocks.map(taskRow))),
  section(
    "Timeline",
    timeline.length ? h("ol.timeline", {}, timeline.map(momentView)) : h("p.quiet", {}, "No agent has worked on it."),
  ),
];

/** @type {(task: Task) => Tree} */
const properties = (task) =>
  facts([
    ["Status", [icon(task.status), STATUS[task.status]]],
    ["Outcome", task.outcome && capital(task.outcome.replace("-", " "))],
    ["Approved by", task.approved_by],
    ["Priority", capital(task.priority ?? "medium")],
    ["Agent", task.agent && agentLink(task.agent)],
    ["Only for", task.assigned],
    ["Model", task.proof?.model],
    ["Cost", task.spent.tokens > 0 && (task.spent.usd ? dollars(task.spent.usd) : "Price unknown")],
    ["Tokens", task.spent.tokens > 0 && number(task.spent.tokens)],
    ["Attempts", task.attempts > 0 && task.attempts],
    ["Rounds", task.rounds > 0 && task.rounds],
    [
      "Pull request",
      /^https?:/.test(task.pull ?? "") &&
        h("a.who", { href: task.pull }, `#${task.pull?.split("/").at(-1)}`, icon("out")),
    ],
    ["Branch", task.status !== "done" && task.branch && h("code.clip", { title: task.branch }, task.branch)],
    ["Commit", task.change && h("code", {}, task.change.slice(0, 12))],
    ["Repository", task.repo],
    ["Board", task.board && h("code.clip", {}, task.line ? `${task.board}:${task.line}` : task.board)],
  ]);

/** @type {(query: URLSearchParams, id: string) => Page} */
export const task = (query, id) => {
  const [place, tab] = [{ id, repo: query.get("repo") }, query.get("tab") ?? TABS[0]];
  /** @type {Task} */
  let shown;
  /** @type {{commit: string | null, view: Tree} | undefined} */
  let changes;
  /** @type {{id: string, entries: Entry[], read: () => Promise<boolean>} | undefined} */
  let session;

  const load = async () => {
    /** @type {Task} */
    const fresh = await get(taskPath(place));
    if (tab === "changes" && fresh.change && changes?.commit !== fresh.change) {
      /** @type {Diff} */
      const diff = await get(taskPath(place, "/diff"));
      changes = { commit: diff.commit, view: diffView(diff) };
    }
    const wanted = tab === "transcript" && (query.get("session") ?? fresh.sessions[0]?.id);
    if (wanted && session?.id !== wanted) {
      const entries = /** @type {Entry[]} */ ([]);
      session = { id: wanted, entries, read: follow(wanted, entries) };
    }
    await session?.read();
    shown = fresh;
  };
  const link = (/** @type {string} */ name, /** @type {boolean} */ isHere, /** @type {Record<string, string>} */ to) =>
    h("a", { id: `tab-${name}`, href: `#/${taskPath(place, "", to)}`, "aria-current": isHere && "page" }, name);
  const transcript = () => {
    if (!session)
      return empty("chat", "No transcript here", "A transcript stays in the clone in which the work was done.");
    const choices = shown.sessions
      .toReversed()
      .map((it, at) => link(`Session ${at + 1}`, it.id === session?.id, { tab, session: it.id }));
    return [
      choices.length > 1 && h("nav.pills", { "aria-label": "Sessions" }, choices),
      h(
        "div.transcript",
        { key: session.id },
        transcriptView(session.entries, 0),
        shown.status === "working" && h("p.aside.pulse", {}, "Working…"),
      ),
    ];
  };
  const content = () => {
    if (tab === "transcript") return transcript();
    if (tab !== "changes") return overview(shown);
    return (
      (shown.change && changes?.view) ||
      empty("review", "No change yet", "It appears with the first checkpoint or delivery.")
    );
  };
  return {
    load,
    title: () => shown.title,
    tick: () => {
      if (shown.status !== "working" || tab !== "transcript") return;
      if (session) session.read().then((isNew) => isNew && app.redraw(), app.reload);
      else app.reload();
    },
    view: () => [
      header(crumbs("#/board", "Board", shown.id), stopOrRetry(shown), verdicts(shown)),
      h(
        "div.detail",
        { key: id, tabindex: 0 },
        h(
          "article",
          {},
          h("h1", {}, shown.title),
          shown.reason && shown.status !== "working" && h("p.notice", {}, capital(shown.reason)),
          h(
            "nav.tabs",
            { key: "tabs", "aria-label": "Parts" },
            TABS.map((name) => link(capital(name), name === tab, { tab: name })),
          ),
          h("div", { key: tab }, content()),
        ),
        h("div.side", {}, properties(shown)),
      ),
    ],
  };
};
