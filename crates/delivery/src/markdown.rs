//! A verdict and its evidence as Markdown, for a pull request. Text from the project is always set as code.

use agent_core::markup::{code, quote};
use agent_verify::{Evidence, EvidenceLevel, GateResult, Outcome, ProofRow, ProofTable};

use crate::Checked;

/// Starts a comment, so that a workflow can find it and replace it.
const COMMENT_MARKER: &str = "<!-- git-agent verify -->";
const MAX_ROW_COUNT: usize = 30;
const MAX_LISTED_COUNT: usize = 8;
const MAX_OUTPUT_COUNT: usize = 3;

/// What `verify --markdown` prints.
pub fn render_comment(checked: &Checked) -> String {
    let verdict = render_verdict(checked.outcome, checked.reason.as_deref(), &checked.evidence);
    let mut text = format!("{COMMENT_MARKER}\n{verdict}\n\n");
    if let Some(hint) = checked.reason.as_deref().and_then(|reason| reason.lines().nth(1)) {
        text += &format!("{}\n\n", code(hint));
    }
    text += &render_evidence(&checked.evidence);
    for gate in checked.evidence.gates.iter().filter(|gate| gate.is_failed()).take(MAX_OUTPUT_COUNT) {
        text += &format!("\nOutput of {}:\n\n{}", code(&gate.name), quote(&gate.output));
    }
    if let (Some(commit), Some(base)) = (&checked.commit, &checked.base) {
        text += &format!("\n<sub>git-agent ran {commit:.12} against {base:.12}</sub>\n");
    }
    text
}

/// One paragraph.
pub fn render_verdict(outcome: Outcome, reason: Option<&str>, evidence: &Evidence) -> String {
    let reason = code(reason.unwrap_or_default().lines().next().unwrap_or_default());
    let gates = match evidence.already_red.len() {
        0 => "The gates passed on exactly this tree".to_owned(),
        count => format!("Nothing fails on exactly this tree but the {count} that did before"),
    };
    match (outcome, evidence.proof.as_ref()) {
        (Outcome::Verified, Some(table)) if table.evidence == EvidenceLevel::Tests => {
            format!("**Verified.** {gates}, and the change has the evidence that a {} task needs.", table.kind)
        }
        (Outcome::Verified, _) => format!("**Verified.** {gates}, and the guard found nothing."),
        (Outcome::Answered, _) => "**Answered.** This adds a written answer, and changes no code.".into(),
        (Outcome::NeedsReview, _) => format!("**Needs review:** {reason}"),
        (Outcome::Failed, _) => format!("**Failed:** {reason}"),
    }
}

/// The proof's table, the gates, and a list of remarks.
pub fn render_evidence(evidence: &Evidence) -> String {
    let mut text = evidence.proof.as_ref().map(render_proof_table).unwrap_or_default();
    if !evidence.gates.is_empty() {
        text += "| Gate | Result | Tests | Command |\n|---|---|---|---|\n";
        text.extend(evidence.gates.iter().take(MAX_ROW_COUNT).map(render_gate_row));
        text += "\n";
    }
    let has_witnesses = evidence.proof.as_ref().is_some_and(|table| !table.witnesses.is_empty());
    let lists = [
        ("Red before, green now", if has_witnesses { Vec::new() } else { evidence.fixed.clone() }),
        ("Red before, and still", evidence.already_red.clone()),
        ("Skipped, so they checked nothing", evidence.skipped.clone()),
        ("Flaky", evidence.flaky.iter().cloned().collect()),
        ("The guard found", evidence.findings.iter().map(ToString::to_string).collect()),
        ("Note", evidence.notes.clone()),
    ];
    for (label, names) in lists.iter().filter(|(_, names)| !names.is_empty()) {
        text += &format!("- {label}: {}\n", render_list(names));
    }
    text
}

fn render_proof_table(table: &ProofTable) -> String {
    let mut text = format!("Proof ({}): {}.\n\n", table.kind, table.describe_basis());
    if !table.rows.is_empty() {
        text += "| Requirement | Test | Without the change | Mutants detected |\n|---|---|---|---|\n";
        text.extend(table.rows.iter().take(MAX_ROW_COUNT).map(render_proof_row));
        text += "\n";
    }
    if !table.changed_expectations.is_empty() {
        text += "| Changed expectation | Before | After |\n|---|---|---|\n";
        for change in table.changed_expectations.iter().take(MAX_ROW_COUNT) {
            let [test, old, new] = [&change.test, &change.old, &change.new].map(|text| render_cell(text));
            text += &format!("| {test} | {old} | {new} |\n");
        }
        text += "\n";
    }
    if let Some(patch) = &table.reviewer_test {
        text += &format!("The change fails the reviewer's test:\n\n{}\n", quote(patch));
    }
    if !table.survivors.is_empty() {
        text += "No test detects these mutants:\n\n";
        text.extend(
            table.survivors.iter().take(MAX_ROW_COUNT).map(|mutant| format!("- {}\n", code(&mutant.to_string()))),
        );
        text += "\n";
    }
    text
}

fn render_proof_row(row: &ProofRow) -> String {
    let requirement = render_cell(row.requirement.as_deref().unwrap_or_default());
    let test = row.test.as_deref().map_or_else(|| row.describe_test().to_owned(), render_cell);
    let mutant_count = if row.failed_before.is_some() { row.detected_mutant_count.to_string() } else { String::new() };
    format!("| {requirement} | {test} | {} | {mutant_count} |\n", row.describe_failure())
}

fn render_gate_row(gate: &GateResult) -> String {
    let tests = gate.tests.map_or(String::new(), |counts| {
        format!("{} passed, {} failed, {} skipped", counts.passed, counts.failed, counts.skipped)
    });
    format!("| {} | {} | {tests} | {} |\n", render_cell(&gate.name), gate.status, render_cell(&gate.command))
}

fn render_cell(text: &str) -> String {
    if text.is_empty() { String::new() } else { code(text).replace('|', "\\|") }
}

fn render_list(names: &[String]) -> String {
    let mut items: Vec<_> = names.iter().take(MAX_LISTED_COUNT).map(|name| code(name)).collect();
    if names.len() > MAX_LISTED_COUNT {
        items.push(format!("{} more", names.len() - MAX_LISTED_COUNT));
    }
    items.join(", ")
}
