// What happened in a session: a task's, a first run's or a conversation's.

import { get } from "./api.js";
import { h } from "./dom.js";
import { capital } from "./format.js";
import { icon } from "./icons.js";

/** Reads a session of this machine, and on each call adds what is new to `entries`.
 * @type {(id: string, entries: Entry[]) => () => Promise<boolean>} */
export const follow = (id, entries) => {
  let [from, isReading] = [0, false];
  return async () => {
    if (isReading) return false;
    const before = from;
    isReading = true;
    try {
      for (let hasMore = true; hasMore;) {
        /** @type {{entries: Entry[], next: number, has_more: boolean}} */
        const page = await get(`sessions/${encodeURIComponent(id)}`, { from });
        entries.push(...page.entries);
        [from, hasMore] = [page.next, page.has_more];
      }
    } finally {
      isReading = false;
    }
    return from > before;
  };
};

/** @type {(text: string) => Content} */
const inline = (text) =>
  text.split(/(`[^`\n]+`|\*\*[^*\n]+\*\*|^#{1,6} .+)/m).map((part, at) => {
    if (at % 2 === 0) return part;
    return part[0] === "`" ? h("code", {}, part.slice(1, -1)) : h("b", {}, part.replace(/^#+ |^\*\*|\*\*$/g, ""));
  });

/** Of Markdown it reads code, bold text and headings, and keeps tables in their columns. It makes no link.
 * @type {(text?: string) => Content} */
const prose = (text = "") =>
  text
    .split(/^```.*\n?/m)
    .flatMap((part, at) =>
      (at % 2 ? ["", part, ""] : part.split(/((?:^\|.*\|$\n?)+)/m)).map(
        (it, place) => it.trim() && (place % 2 ? h("pre", {}, it.trimEnd()) : h("p.prose", {}, inline(it.trim()))),
      ),
    );

/** @type {(args?: Record<string, unknown>) => Content} */
export const argumentsView = (args = {}) =>
  Object.entries(args).map(([name, value]) =>
    h("pre", {}, h("span.quiet", {}, `${name}: `), typeof value === "string" ? value : JSON.stringify(value, null, 2)),
  );

/** @type {(call: Entry, result?: Entry) => Tree} */
const callView = ({ tool_name, args = {} }, result) => {
  const subject = ["command", "pattern", "path", "name", "action"]
    .map((key) => args[key])
    .find((it) => typeof it === "string");
  const mark = icon(result ? (result.is_error ? "cross" : "check") : "waiting");
  const line = [
    mark,
    h("b", {}, tool_name),
    h("code.clip", {}, subject?.slice(0, 200)),
    result?.is_error && h("span.unseen", {}, "failed"),
  ];
  return h(
    "details.call",
    {},
    h("summary", {}, line),
    argumentsView(args),
    result && h("pre.result", {}, result.content),
  );
};

/** @type {(entry: Entry, longest: number) => Content} */
const entryView = ({ type, content = "", item, ...rest }, longest) => {
  const spoken = item && [icon("microphone"), h("span.unseen", {}, "Spoken:")];
  switch (type) {
    case "user":
      if (content.length <= longest) return h("div.said.user", {}, spoken, h("p.prose", {}, content || "…"));
      return h("details.call", {}, h("summary", {}, icon("more"), h("b", {}, "Prompt")), h("pre", {}, content));
    case "assistant":
    case "partial":
      return content.trim() && h("div.said", {}, spoken, h("div.grow", {}, prose(content)));
    case "error":
    case "warning":
      return h(type === "error" ? "p.notice.bad" : "p.notice", {}, capital(content.replace("\nhint: ", " — ")));
    case "note":
      return h("p.aside", {}, capital(content));
    case "task_start":
      return h("p.aside", {}, icon("working"), `Started: ${rest.title}`);
    case "step_end":
      return h("p.aside", {}, `${capital(rest.name ?? "")}: ${rest.status}`);
    case "task_end":
      return h(
        "p.aside",
        {},
        icon(rest.outcome === "failed" ? "cross" : "check"),
        `${capital(rest.outcome ?? "")}: ${rest.detail}`,
      );
  }
};

/** A result belongs to the call with its id, else to the first that has none yet. A prompt of more than
 * `longest` characters starts folded.
 * @type {(entries: Entry[], longest?: number) => Content} */
export const transcriptView = (entries, longest = 700) => {
  const [results, open] = [/** @type {Map<Entry, Entry>} */ (new Map()), /** @type {Entry[]} */ ([])];
  for (const entry of entries) {
    if (entry.type === "tool_use") open.push(entry);
    const at = entry.type === "tool_result" ? open.findIndex((call) => call.tool_call_id === entry.tool_call_id) : -1;
    if (at >= 0) results.set(open.splice(at, 1)[0], entry);
  }
  return entries.map((entry) =>
    entry.type === "tool_use" ? callView(entry, results.get(entry)) : entryView(entry, longest),
  );
};
