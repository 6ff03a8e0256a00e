// The proof of a task: what shows that it was done, and the gates.

import { h } from "./dom.js";
import { capital } from "./format.js";
import { icon } from "./icons.js";
import { section } from "./parts.js";

/** @type {(text: string) => Tree} */
const renderCode = (text) => h("code", {}, text);

/** Nothing if `rows` is empty.
 * @type {(headings: string[], rows: Content[][]) => Content} */
const renderTable = (headings, rows) => {
  if (rows.length === 0) return null;
  const headingCells = headings.map((heading) => h("th", { scope: "col" }, heading));
  const renderCell = (/** @type {Content} */ content) => h("td", {}, content);
  const bodyRows = rows.map((cells) => h("tr", {}, cells.map(renderCell)));
  return h("table.proof-table", {}, h("thead", {}, h("tr", {}, headingCells)), h("tbody", {}, bodyRows));
};

/** @type {(row: ProofRow) => Content[]} */
const listRowCells = ({ requirement, test, failure, detected_mutant_count }) => [
  requirement,
  failure ? renderCode(test) : capital(test),
  failure && capital(failure),
  detected_mutant_count,
];

/** @type {(table: ProofTable) => Content} */
const renderProofTable = (table) => {
  const expectationRows = table.changed_expectations.map((it) => [it.test, it.old, it.new].map(renderCode));
  const survivorRows = table.survivors.map((mutant) => [renderCode(mutant)]);
  return [
    h("p", {}, h("b", {}, capital(table.kind)), `: ${table.basis}.`),
    renderTable(["Requirement", "Test", "Without the change", "Mutants detected"], table.rows.map(listRowCells)),
    renderTable(["Changed expectation", "Before", "After"], expectationRows),
    renderTable(["Mutants that no test detects"], survivorRows),
    table.omitted_count > 0 && h("p.quiet", {}, `Rows not shown: ${table.omitted_count}.`),
  ];
};

/** What the commit's trailers record, for a task without a stored table.
 * @type {(proof: Proof) => Content} */
const renderTrailerEvidence = ({ evidence, gates, witnesses }) => {
  if (evidence === "gates") return gates.length > 0 && h("p", {}, "This proof rests on gates alone.");
  const witnessRows = witnesses.map((id) => [renderCode(id)]);
  return renderTable(["Witnesses: tests that fail without the change"], witnessRows);
};

/** `claim` is `NAME STATUS TREE`.
 * @type {(claim: string) => Tree} */
const renderGate = (claim) => {
  const [tree, status, ...nameWords] = claim.split(" ").reverse();
  return h(
    "div.row",
    {},
    icon(status === "passed" ? "check" : "cross"),
    h("b", {}, nameWords.reverse().join(" ")),
    h("span.quiet.grow", {}, status),
    h("code.quiet", { title: tree }, `tree ${tree.slice(0, 8)}`),
  );
};

/** @type {(proof: Proof, table: ProofTable | null) => Content} */
export const renderProof = (proof, table) => [
  section(
    "Proof",
    table ? renderProofTable(table) : renderTrailerEvidence(proof),
    proof.gates.length ? h("div.list", {}, proof.gates.map(renderGate)) : h("p.quiet", {}, "No gate ran."),
  ),
  proof.account && section("The model’s account", h("blockquote.prose", {}, proof.account)),
];
