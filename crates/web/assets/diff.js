// A unified diff, file by file.

import { h } from "./dom.js";
import { plural } from "./format.js";
import { icon } from "./icons.js";

/** Past this many lines in all, files start folded. */
const OPEN_LINES = 1500;

/** @typedef {{kind: string, old?: number, now?: number, text: string}} Line */
/** @typedef {{path: string, note: string, lines: Line[], added: number, removed: number}} File */

/** Git puts a name with odd signs in quotes, and writes their bytes in octal.
 * @type {(header: string) => string} */
const pathOf = (header) => {
  const path = header.replace(/^.*? "?b\//, "");
  if (!path.endsWith('"')) return path;
  const bytes = (/** @type {string} */ run) => Uint8Array.from(run.split("\\").slice(1), (it) => parseInt(it, 8));
  return path
    .slice(0, -1)
    .replace(/\\(["\\])|(\\[0-7]{3})+/g, (run, sign) => sign ?? new TextDecoder().decode(bytes(run)));
};

/** @type {(patch: string) => File[]} */
const parse = (patch) => {
  const files = /** @type {File[]} */ ([]);
  let [old, now] = [0, 0];
  for (const text of patch.split("\n")) {
    const [file, hunk] = [files.at(-1), text.match(/^@@ -(\d+)\S* \+(\d+)/)];
    const [, added, removed] = text.match(/^\\ \+(\d+) -(\d+)$/)?.map(Number) ?? [];
    if (text.startsWith("diff --git ")) files.push({ path: pathOf(text), note: "", lines: [], added: 0, removed: 0 });
    else if (file && added !== undefined) {
      Object.assign(file, { added, removed }).lines.push({ kind: "hunk", text: "The rest of this file is left out." });
    } else if (hunk) {
      [old, now] = [Number(hunk[1]), Number(hunk[2])];
      file?.lines.push({ kind: "hunk", text });
    } else if (file && !file.lines.length) {
      file.note = text.match(/^(new file|deleted file|rename from .*|Binary|new mode .*)/)?.[0] ?? file.note;
    } else if (text[0] === "+") file?.lines.push({ kind: "added", now: now++, text });
    else if (text[0] === "-") file?.lines.push({ kind: "removed", old: old++, text });
    else if (text[0] === " ") file?.lines.push({ kind: "same", old: old++, now: now++, text });
  }
  return files;
};

/** Signs that turn text round or hide in it could make a change read as another.
 * @type {(text: string) => string} */
const plain = (text) =>
  text.replace(/[\u200b\u202a-\u202e\u2066-\u2069]/g, (sign) => `<U+${sign.charCodeAt(0).toString(16).toUpperCase()}>`);

/** @type {(line: Line) => Tree} */
const row = ({ kind, old, now, text }) =>
  h(`tr.${kind}`, {}, h("td", {}, old), h("td", {}, now), h("td", {}, plain(text)));

/** @type {(files: File[]) => Content} */
const tally = (files) => {
  const count = (/** @type {"added" | "removed"} */ kind) =>
    files.reduce((sum, file) => sum + file[kind] + file.lines.filter((line) => line.kind === kind).length, 0);
  return [h("span.plus", {}, `+${count("added")}`), h("span.minus", {}, `−${count("removed")}`)];
};

/** @type {(diff: Diff) => Tree} */
export const diffView = ({ patch, is_cut, commit }) => {
  const files = parse(patch);
  let shown = 0;
  const fold = (/** @type {File} */ file) => {
    const { path, note, lines } = file;
    shown += lines.length;
    const head = [icon("more"), h("code.clip", {}, plain(path)), h("span.quiet.grow.clip", {}, note), tally([file])];
    const table = h("table", {}, h("tbody", {}, lines.map(row)));
    return h(
      "details.file",
      { open: shown === lines.length || shown <= OPEN_LINES },
      h("summary.row", {}, head),
      table,
    );
  };
  return h(
    "div.diff",
    { key: commit },
    h("p.sum", {}, plural(files.length, "file"), tally(files)),
    is_cut &&
      h(
        "p.notice",
        {},
        "This is only a part of the change. Commit ",
        h("code", {}, commit?.slice(0, 12)),
        " has all of it.",
      ),
    files.map(fold),
  );
};
