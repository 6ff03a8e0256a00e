//! What can be said of a change without running it.

use agent_git::FileDiff;
use agent_guard::{Finding, tamper};

use super::StepContext;
use super::markers::report_markers;
use super::omissions::report_omissions;
use crate::FileChange;

#[derive(Debug, Clone)]
pub struct GuardFinding {
    pub finding: Finding,
    pub topic: Topic,
}

/// Says whether running code can settle a finding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    /// Tests look weaker or fewer. Mutants can show that they are not.
    TestShape,
    /// A test has a skip marker. The runner shows whether it still runs.
    SkipMarker,
    /// A lint is suppressed in a test.
    TestLint,
    Other,
}

pub(super) fn inspect_change(context: &mut StepContext) {
    let StepContext { verifier, worktree, change, reports } = context;
    let rules = &worktree.config.rules;
    let events = &worktree.context.events;
    let mut findings = report_omissions(&worktree.omissions, &change.diffs);
    findings.extend(agent_guard::inspect(&change.diffs, rules, events.scanner()));
    let tampering = tamper::inspect(&change.versions, &verifier.gate_files, &verifier.failing_test_files);
    findings.extend(tampering.into_iter().filter(|finding| rules.apply_to(finding)));
    for file in change.list_files() {
        findings.extend(tamper::unread(file.diff, file.versions, &verifier.gate_files));
    }
    let shown_markers = &events.scanner().list_inserted_markers() | &verifier.task_markers;
    findings.extend(report_markers(&change.diffs, &shown_markers));
    findings.extend(verifier.agents.inspect(&change.diffs));
    for finding in &mut findings {
        events.redact(&mut finding.path);
        events.redact(&mut finding.message);
    }
    let count_lines = |diff: &FileDiff| FileChange {
        path: events.scanner().redact(&diff.path).into(),
        added: diff.streamed.as_ref().map_or(diff.added.len(), |content| content.line_count),
        removed: diff.removed.len(),
    };
    let is_in_test = |finding: &Finding| {
        let file = change.list_files().find(|file| file.versions.path == finding.path);
        file.zip(finding.line).is_some_and(|(file, line_number)| file.is_test_line(line_number))
    };
    let classify = |finding: Finding| GuardFinding { topic: select_topic(&finding, is_in_test(&finding)), finding };
    reports.files = change.diffs.iter().map(count_lines).collect();
    reports.change = Some(change.summarize());
    reports.findings = findings.into_iter().map(classify).collect();
}

fn select_topic(finding: &Finding, is_in_test: bool) -> Topic {
    match finding.rule.as_str() {
        "test-weakened" | "test-removed" if is_in_test || finding.line.is_none() => Topic::TestShape,
        "test-skipped" if is_in_test => Topic::SkipMarker,
        "lint-suppressed" if is_in_test => Topic::TestLint,
        _ => Topic::Other,
    }
}
