//! The evidence that each kind of task needs.

use agent_syntax::{Language, MutantKind};
use agent_toolchains::FailureCause;

use super::{Problem, select_kind};
use crate::change::ChangeSummary;
use crate::steps::mutants::MutantReport;
use crate::{MutantOutcome, MutantResult, Plan, Reports, TaskKind, Witness};

pub(super) fn list_problems(plan: &Plan, reports: &Reports) -> Vec<Problem> {
    let change = reports.change.clone().unwrap_or_default();
    let kind = select_kind(plan, reports);
    let mut problems = Vec::new();
    match kind {
        TaskKind::Feature | TaskKind::Bugfix => problems.extend(check_witnesses(&change, reports)),
        TaskKind::Refactor => problems.extend(check_refactoring(&change, reports)),
        TaskKind::Test => problems.extend(check_test_rewrite(&change, reports)),
        TaskKind::Docs | TaskKind::Chore => {
            let paths = [change.code_paths, change.test_paths].concat();
            if !paths.is_empty() {
                problems.push(Problem::CodeChanged { kind, paths });
            }
        }
        TaskKind::Research => {}
    }
    if let Some(report) = reports.strength.as_ref().filter(|report| !report.lost.is_empty()) {
        problems.push(Problem::WeakerTests(report.lost.clone()));
    }
    let survivors = reports.mutants.as_ref().map(list_survivors).unwrap_or_default();
    if problems.is_empty() && !survivors.is_empty() {
        problems.push(Problem::Survivors(survivors));
    }
    problems
}

/// Whether `outcome` shows that a test checks what the changed code does. With `witnesses`, only one of those can show
/// it, since older tests detect mutants whether or not the task was done.
///
/// A mutant that crashes also fails a test which asserts nothing. So a crash counts only for a witness that is known to
/// assert, and that fails without the change for more than a missing name.
pub(crate) fn is_conclusive_detection(outcome: &MutantOutcome, witnesses: Option<&[Witness]>) -> bool {
    let MutantOutcome::Detected { test, cause } = outcome else { return false };
    let Some(witnesses) = witnesses else { return true };
    let Some(witness) = witnesses.iter().find(|witness| witness.test == *test) else { return false };
    match cause {
        _ if witness.is_check => true,
        FailureCause::Assertion => true,
        FailureCause::Unknown => witness.may_assert,
        _ => shows_behavior(witness),
    }
}

/// Whether the witness observes, without the change, a behaviour that differs.
fn shows_behavior(witness: &Witness) -> bool {
    match witness.cause {
        FailureCause::Assertion => true,
        FailureCause::Exception | FailureCause::Timeout | FailureCause::Unknown => witness.may_assert,
        FailureCause::MissingName | FailureCause::Load => false,
    }
}

fn check_witnesses(change: &ChangeSummary, reports: &Reports) -> Option<Problem> {
    let report = reports.witness.clone().unwrap_or_default();
    let witnesses = &report.witnesses;
    if witnesses.is_empty() {
        return Some(if change.code_paths.is_empty() && change.settings_paths.is_empty() {
            Problem::NoCodeChange
        } else if !report.text_dependent_tests.is_empty() {
            Problem::TextDependentTests(report.text_dependent_tests)
        } else {
            Problem::NoWitness(report.indifferent_tests)
        });
    }
    let mutants = reports.mutants.clone().unwrap_or_default();
    if mutants.results.iter().any(|result| is_conclusive_detection(&result.outcome, Some(witnesses))) {
        return None;
    }
    // Where no mutant gives a wrong result without crashing, a witness must assert and reach the changed lines.
    let asserts =
        |witness: &Witness| witness.is_check || witness.may_assert || witness.cause == FailureCause::Assertion;
    let is_reached = |result: &MutantResult| match &result.outcome {
        MutantOutcome::Detected { test, .. } => {
            witnesses.iter().any(|witness| witness.test == *test && asserts(witness))
        }
        MutantOutcome::Survived => false,
    };
    let has_only_aborts = mutants.results.iter().all(|result| result.kind == Some(MutantKind::Abort));
    // Without static types, any code that computes something has a mutant. What has none is a stub.
    let is_untyped = |result: &MutantResult| {
        !matches!(Language::from_path(&result.path), Some(Language::Rust | Language::Go | Language::Java))
    };
    let is_proven = if mutants.results.is_empty() {
        !mutants.is_inconclusive && witnesses.iter().any(asserts)
    } else if has_only_aborts && mutants.results.iter().all(is_untyped) {
        false
    } else {
        mutants.results.iter().all(is_reached) || has_only_aborts && mutants.results.iter().any(is_reached)
    };
    (!is_proven).then_some(Problem::NoMutantDetected(mutants.results))
}

fn check_refactoring(change: &ChangeSummary, reports: &Reports) -> Option<Problem> {
    if change.code_paths.is_empty() {
        // A refactoring of tests is judged as a rewrite of them.
        return if change.test_paths.is_empty() {
            Some(Problem::NoCodeChange)
        } else {
            check_test_rewrite(change, reports)
        };
    }
    let mutants = reports.mutants.clone().unwrap_or_default();
    let has_detection = mutants.results.iter().any(|result| result.outcome != MutantOutcome::Survived);
    let has_no_mutant = reports.mutants.is_some() && mutants.results.is_empty() && !mutants.is_inconclusive;
    (!has_detection && !has_no_mutant).then_some(Problem::NoMutantDetected(mutants.results))
}

fn check_test_rewrite(change: &ChangeSummary, reports: &Reports) -> Option<Problem> {
    if !change.code_paths.is_empty() {
        return Some(Problem::CodeChanged { kind: TaskKind::Test, paths: change.code_paths.clone() });
    }
    if change.test_paths.is_empty() {
        return Some(Problem::NoTestChange);
    }
    let fixed_tests = reports.gates.iter().flat_map(|report| &report.fixed_tests);
    let fixed_ids: Vec<_> = fixed_tests.map(|test| test.id.clone()).collect();
    if !fixed_ids.is_empty() {
        return Some(Problem::TestsTurnedPassing(fixed_ids));
    }
    if reports.strength.as_ref().is_some_and(|report| report.are_added_tests_ineffective) {
        return Some(Problem::IneffectiveTests);
    }
    let lost_test_data = reports.strength.as_ref().map(|report| report.lost_test_data.clone()).unwrap_or_default();
    (!lost_test_data.is_empty()).then_some(Problem::LostTestData(lost_test_data))
}

fn list_survivors(report: &MutantReport) -> Vec<MutantResult> {
    report.results.iter().filter(|result| result.outcome == MutantOutcome::Survived).cloned().collect()
}
