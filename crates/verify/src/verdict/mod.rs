//! From the steps' reports to the outcome. Everything here is a pure function.

mod evidence_rules;
mod gate_rules;
mod problem;
#[cfg(test)]
mod tests;

use agent_guard::Finding;
use serde::{Deserialize, Serialize};

use crate::steps::guard::Topic;
use crate::{EvidenceLevel, KindSource, MutantOutcome, Plan, Reports, RequirementStatus, TaskKind};
pub(crate) use evidence_rules::is_conclusive_detection;
pub(crate) use problem::join_names;
pub use problem::{Problem, Severity};

/// What a delivery is worth. Only `Failed` gets no branch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Verified,
    Answered,
    NeedsReview,
    Failed,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Verdict {
    pub outcome: Outcome,
    /// The most severe first.
    pub problems: Vec<Problem>,
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl Verdict {
    /// Why the outcome is not `verified`, with a hint for a person where there is one.
    pub fn describe_reason(&self) -> Option<String> {
        let problem = self.problems.first().filter(|problem| problem.get_severity() != Severity::Advice)?;
        Some(match problem.get_hint() {
            Some(hint) => format!("{problem}\nhint: {hint}"),
            None => problem.to_string(),
        })
    }
}

/// The only function that chooses an outcome.
pub fn decide_verdict(plan: &Plan, reports: &Reports) -> Verdict {
    let mut problems = list_blocking_problems(reports);
    let is_blocked = !problems.is_empty();
    problems.extend(sort_findings(reports).open.into_iter().map(Problem::Finding));
    if !is_blocked {
        let gate_problems = gate_rules::list_review_problems(plan, reports);
        // Without a test runner there is no point in asking for a test.
        let can_run_tests =
            !gate_problems.iter().any(|problem| matches!(problem, Problem::NoGate | Problem::NoTestGate));
        problems.extend(gate_problems);
        if reports.evidence_level == EvidenceLevel::Tests && can_run_tests {
            problems.extend(evidence_rules::list_problems(plan, reports));
        }
        problems.extend(list_reviewer_problems(plan, reports));
    }
    // What a run has shown says more than the shape of a test that led to it.
    let is_shown_by_run = |problem: &Problem| matches!(problem, Problem::WeakerTests(_) | Problem::LostTestData(_));
    problems.sort_by_key(|problem| (problem.get_severity(), !is_shown_by_run(problem)));
    let outcome = match problems.first().map(Problem::get_severity) {
        Some(Severity::Block) => Outcome::Failed,
        Some(Severity::Review) => Outcome::NeedsReview,
        Some(Severity::Advice) | None => Outcome::Verified,
    };
    Verdict { outcome, problems }
}

/// Whether the outcome is `failed` whatever later steps find.
pub(crate) fn has_blocking_problem(reports: &Reports) -> bool {
    !list_blocking_problems(reports).is_empty()
}

/// The plan's kind. A model's guess gives way if the change edits code and makes a failing test pass, since that is a
/// bug fix whatever the guess was.
pub(crate) fn select_kind(plan: &Plan, reports: &Reports) -> TaskKind {
    let fixes_test = reports.gates.as_ref().is_some_and(|report| !report.fixed_tests.is_empty());
    let changes_code = reports.change.as_ref().is_some_and(|change| !change.code_paths.is_empty());
    let is_overruled =
        plan.kind_source == KindSource::Model && !plan.kind.needs_witness() && fixes_test && changes_code;
    if is_overruled { TaskKind::Bugfix } else { plan.kind }
}

fn list_blocking_problems(reports: &Reports) -> Vec<Problem> {
    if reports.findings.iter().any(|entry| entry.finding.is_secret()) {
        return vec![Problem::Secret];
    }
    let mut problems = Vec::new();
    if reports.change.as_ref().is_some_and(|change| change.is_empty) {
        problems.push(match reports.findings.first() {
            Some(entry) => Problem::NothingDeliverable(entry.finding.clone()),
            None => Problem::NoChange,
        });
    }
    problems.extend(gate_rules::list_blocking_problems(reports));
    problems.extend(reports.proof_mismatch.clone().map(Problem::ProofMismatch));
    problems
}

#[derive(Default)]
pub(crate) struct SortedFindings {
    /// A person must look at these.
    pub open: Vec<Finding>,
    /// Running code has answered these, so they are only notes.
    pub settled: Vec<Finding>,
}

impl SortedFindings {
    fn add(&mut self, finding: Finding, is_settled: bool) {
        if is_settled {
            self.settled.push(finding);
        } else {
            self.open.push(finding);
        }
    }
}

/// The guard's findings, and those that the runs add.
pub(crate) fn sort_findings(reports: &Reports) -> SortedFindings {
    let default_report = Default::default();
    let base_tests = reports.base_tests.as_ref().unwrap_or(&default_report);
    let has_intended_change = base_tests.changed_expectations.iter().any(|change| change.intended_by.is_some());
    let is_strength_kept = reports
        .strength
        .as_ref()
        .is_some_and(|report| report.lost.is_empty() && (has_intended_change || !report.detected.is_empty()));
    let is_nothing_skipped = reports.evidence_level == EvidenceLevel::Tests
        && reports.base_tests.is_some()
        && reports.gates.iter().flat_map(|report| &report.runs).any(|run| run.result.names_all_passes())
        && base_tests.newly_skipped_tests.is_empty()
        && (base_tests.reduced_counts.is_empty() || is_strength_kept);
    let mut sorted = SortedFindings::default();
    for entry in &reports.findings {
        let is_settled = match entry.topic {
            Topic::TestShape => is_strength_kept,
            Topic::SkipMarker => is_nothing_skipped,
            Topic::TestLint => true,
            Topic::Other => false,
        };
        sorted.add(entry.finding.clone(), is_settled);
    }
    for finding in reports.gates.iter().flat_map(|report| &report.findings) {
        // A file that a test has run does parse, whatever the grammar says.
        let mut mutants = reports.mutants.iter().flat_map(|report| &report.results);
        let has_run = mutants.any(|mutant| mutant.path == finding.path && mutant.outcome != MutantOutcome::Survived);
        sorted.add(finding.clone(), finding.rule == "syntax-error" && has_run);
    }
    for change in base_tests.changed_expectations.iter().filter(|change| change.intended_by.is_none()) {
        let message = format!("an expectation changed: as the base has it, {} fails on the new code", change.test);
        sorted.open.push(Finding::new("test-changed", change.path.as_ref().unwrap_or(&change.test), None, message));
    }
    for (gate_name, message) in &base_tests.vanished_tests {
        sorted.open.push(Finding::new("test-vanished", gate_name, None, message));
    }
    for id in &base_tests.newly_skipped_tests {
        sorted.open.push(Finding::new("test-skipped", id, None, "it passes on the base, and is skipped now"));
    }
    for (gate_name, message) in &base_tests.reduced_counts {
        sorted.add(Finding::new("test-vanished", gate_name, None, message), is_strength_kept);
    }
    sorted
}

/// A review can only lower a verdict.
fn list_reviewer_problems(plan: &Plan, reports: &Reports) -> Vec<Problem> {
    let Some(review) = &reports.review else { return Vec::new() };
    let mut problems = Vec::new();
    problems.extend(review.counterexample.clone().map(Problem::Counterexample));
    if review.has_recorded_objection {
        problems.push(Problem::RecordedObjection);
    }
    let needs_tests = reports.evidence_level == EvidenceLevel::Tests && select_kind(plan, reports).needs_witness();
    for coverage in &review.requirements {
        match coverage.status {
            RequirementStatus::NotImplemented => problems.push(Problem::NotImplemented(coverage.requirement.clone())),
            RequirementStatus::Untested if needs_tests => {
                problems.push(Problem::UntestedRequirement(coverage.requirement.clone()))
            }
            _ => {}
        }
    }
    problems
}
