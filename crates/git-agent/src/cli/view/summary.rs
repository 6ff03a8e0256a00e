//! What a delivery came to, for a person.

use std::time::Duration;

use agent_delivery::{Attempt, Checked, Delivery};
use agent_verify::{Evidence, FileChange, GateResult, GateStatus, Outcome};
use console::style;

use super::proof_table::render_proof_table;
use super::text::{self, harmless};

const FILES_SHOWN: usize = 20;
const LINES_OF_OUTPUT: usize = 15;
const WIDEST_BAR: usize = 30;

pub fn summary(delivery: &Delivery, elapsed: Duration) -> String {
    let mut lines = vec![
        String::new(),
        format!("{}  {}", outcome(delivery.outcome), delivery.branch.as_deref().unwrap_or_default()),
    ];
    lines.extend(delivery.reason.as_deref().map(harmless));
    lines.extend((delivery.outcome == Outcome::Answered).then(|| harmless(&delivery.summary)));

    let ignored =
        delivery.left_out.iter().map(|path| format!("{path}: written, but git ignores it, so it is left out"));
    let gates = evidence(&delivery.evidence, ignored);
    let mut spending =
        vec![format!("  {}", style(format!("{} · {}", text::spending(delivery.usage), text::duration(elapsed))).dim())];
    if delivery.review_usage.requests > 0 {
        spending.push(format!(
            "  {}",
            style(format!("of which plan and review: {}", text::spending(delivery.review_usage))).dim()
        ));
    }
    let attempt = |it: &Attempt| {
        format!(
            "  {} {}, {} {}",
            outcome(it.outcome),
            harmless(&it.model),
            text::plural(it.lines, "line"),
            it.kept.as_deref().unwrap_or_default()
        )
    };
    for section in
        [diffstat(&delivery.evidence.files), gates, delivery.attempts.iter().map(attempt).collect(), spending]
            .into_iter()
            .filter(|lines| !lines.is_empty())
    {
        lines.extend([String::new()].into_iter().chain(section));
    }
    lines.iter().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

pub fn checked(checked: &Checked) -> String {
    let head = [outcome(checked.outcome)].into_iter().chain(checked.reason.as_deref().map(harmless));
    head.chain(evidence(&checked.evidence, std::iter::empty())).map(|line| line + "\n").collect()
}

fn outcome(outcome: Outcome) -> String {
    let word = match outcome {
        Outcome::Verified => style("verified").green(),
        Outcome::Answered => style("answered").green(),
        Outcome::NeedsReview => style("needs-review").yellow(),
        Outcome::Failed => style("failed").red(),
    };
    word.bold().to_string()
}

fn evidence(evidence: &Evidence, more: impl Iterator<Item = String>) -> Vec<String> {
    let Evidence { gates, findings, already_red, flaky, fixed, skipped, notes, proof, .. } = evidence;
    // The proof's table lists the witnesses.
    let has_witnesses = proof.as_ref().is_some_and(|table| !table.witnesses.is_empty());
    let remarks = findings.iter().map(ToString::to_string).chain(notes.iter().cloned()).chain(more).take(FILES_SHOWN);
    let remarks = remarks.map(|remark| format!("  {} {}", style("!").yellow(), harmless(&remark)));
    let lists = [
        ("Red before, green now", if has_witnesses { Vec::new() } else { fixed.clone() }),
        ("Red before, and still", already_red.clone()),
        ("Skipped, so they checked nothing", skipped.clone()),
        ("Flaky", flaky.iter().cloned().collect()),
    ];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    let lists = lists.map(|(label, names)| format!("  {label}: {}", text::one_line(&names.join(", "), 200)));
    gates.iter().flat_map(gate).chain(lists).chain(remarks).chain(proof.iter().flat_map(render_proof_table)).collect()
}

fn diffstat(files: &[FileChange]) -> Vec<String> {
    let shown = &files[..files.len().min(FILES_SHOWN)];
    let width = shown.iter().map(|file| file.path.chars().count()).max().unwrap_or(0).min(60);
    let largest = shown.iter().map(|file| file.added + file.removed).max().unwrap_or(0).max(WIDEST_BAR);
    let bar = |mark: &str, lines: usize| mark.repeat((lines * WIDEST_BAR).div_ceil(largest));
    let line = |file: &FileChange| {
        let (plus, minus) = (style(bar("+", file.added)).green(), style(bar("-", file.removed)).red());
        format!("  {:<width$} | {:>4} {plus}{minus}", text::one_line(&file.path, 200), file.added + file.removed)
    };
    let mut lines: Vec<_> = shown.iter().map(line).collect();
    if files.len() > 1 {
        let (added, removed) = files.iter().fold((0, 0), |(a, r), file| (a + file.added, r + file.removed));
        lines.push(format!("  {} changed, +{added} -{removed}", text::plural(files.len(), "file")));
    }
    lines
}

fn gate(gate: &GateResult) -> Vec<String> {
    let mark = match gate.status {
        GateStatus::Passed => style("✓").green(),
        GateStatus::NoTests | GateStatus::AlreadyRed => style("?").yellow(),
        _ => style("✗").red(),
    };
    let details =
        format!("{} · {}", text::one_line(&gate.command, 60), text::duration(Duration::from_secs_f64(gate.seconds)));
    let mut lines = vec![format!("  {mark} {} {}  {}", harmless(&gate.name), gate.status, style(details).dim())];
    let output = harmless(if gate.is_failed() { &gate.output } else { "" });
    let skipped = output.lines().count().saturating_sub(LINES_OF_OUTPUT);
    lines.extend(
        output
            .lines()
            .skip(skipped)
            .map(|line| format!("      {}", style(console::truncate_str(line, 200, "…")).dim())),
    );
    lines
}
