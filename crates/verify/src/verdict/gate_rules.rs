//! What the gates' results mean: nothing else broke, and the tests that the task is about pass.

use agent_toolchains::{GateKind, TestId};

use super::{Problem, select_kind};
use crate::steps::gates::{GateRun, GatesReport};
use crate::steps::required_tests::RequiredTestState;
use crate::{GateComparison, GateStatus, KindSource, Plan, Reports, TaskKind};

pub(super) fn list_blocking_problems(reports: &Reports) -> Vec<Problem> {
    if let Some(setup) = &reports.failed_setup {
        return vec![Problem::GateFails(setup.into())];
    }
    let Some(report) = &reports.gates else { return Vec::new() };
    let create_problem = |run: &GateRun| Problem::GateFails((&run.result).into());
    let is_failing =
        |run: &&GateRun| matches!(run.comparison, GateComparison::NewFailure | GateComparison::FailsLikeBase);
    let mut problems: Vec<_> = report.runs.iter().filter(is_failing).map(create_problem).collect();
    let has_pass =
        report.runs.iter().any(|run| run.result.status == GateStatus::Passed || run.result.count_passes() > 0);
    if problems.is_empty() && !has_pass {
        problems
            .extend(report.runs.iter().filter(|run| run.result.status == GateStatus::AlreadyRed).map(create_problem));
    }
    // That a test is the task's own can be a wrong guess, so it costs the branch only if no test was fixed or written.
    let required_failures = list_required(report, RequiredTestState::Failed);
    let changes_tests = reports.change.as_ref().is_some_and(|change| !change.test_paths.is_empty());
    if problems.is_empty() && !required_failures.is_empty() && report.fixed_tests.is_empty() && !changes_tests {
        problems.push(Problem::RequiredTestsUntouched(required_failures));
    }
    problems
}

pub(super) fn list_review_problems(plan: &Plan, reports: &Reports) -> Vec<Problem> {
    let Some(report) = &reports.gates else { return vec![Problem::NoGate] };
    let mut problems = Vec::new();
    if report.runs.is_empty() {
        problems.push(Problem::NoGate);
    } else if report.are_gates_discovered && !report.runs.iter().any(|run| run.runs_tests || run.is_check) {
        problems.push(Problem::NoTestGate);
    }
    for run in &report.runs {
        let name = run.result.name.clone();
        match run.comparison {
            GateComparison::NoTests | GateComparison::NoTestsLikeBase => problems.push(Problem::NoTestRan(name)),
            GateComparison::MissingProgram => problems.push(Problem::MissingProgram(name)),
            // Nobody asked for a discovered linter, so one that cannot run here holds nothing up.
            GateComparison::Unexplained if report.are_gates_discovered && run.kind == GateKind::Lint => {}
            GateComparison::Unexplained => problems.push(Problem::GateCannotRun(name)),
            _ => {}
        }
    }
    if report.leaves_python_untested {
        problems.push(Problem::PythonUntested);
    }

    let mut add_problem = |create: fn(Vec<TestId>) -> Problem, tests: Vec<TestId>| {
        if !tests.is_empty() {
            problems.push(create(tests));
        }
    };
    add_problem(Problem::RequiredTestsFail, list_required(report, RequiredTestState::Failed));
    let mut unrun_tests = list_required(report, RequiredTestState::Skipped);
    unrun_tests.extend(list_required(report, RequiredTestState::NotRun));
    // A task about tests may name one in order to have it merged or renamed. Mutants then show what is lost.
    if select_kind(plan, reports) != TaskKind::Test {
        unrun_tests.extend(list_required(report, RequiredTestState::Removed));
    }
    add_problem(Problem::RequiredTestsDidNotRun, unrun_tests);
    add_problem(Problem::RelatedTestsFail, list_related_failures(plan, reports, report));
    problems
}

fn list_required(report: &GatesReport, state: RequiredTestState) -> Vec<TestId> {
    report.required_tests.iter().filter(|test| test.state == state).map(|test| test.id.clone()).collect()
}

/// The tests that fail on the base and still do, and that may be the task's own.
fn list_related_failures(plan: &Plan, reports: &Reports, report: &GatesReport) -> Vec<TestId> {
    let witnesses = reports.witness.iter().flat_map(|report| &report.witnesses);
    let witness_files: Vec<_> = witnesses.filter_map(|witness| witness.file.as_ref()).collect();
    // With gates alone, nothing else shows that a bug fix fixed anything.
    let is_unproven_fix = plan.kind == TaskKind::Bugfix
        && plan.kind_source == KindSource::User
        && reports.witness.is_none()
        && report.fixed_tests.is_empty()
        && reports.change.as_ref().is_some_and(|change| change.test_paths.is_empty());
    let mut ids = Vec::new();
    for failure in &report.inherited_failures {
        let is_required = report.required_tests.iter().any(|test| test.id == failure.test.id);
        let is_beside_witness = failure.test.file.as_ref().is_some_and(|file| witness_files.contains(&file));
        if !is_required && (failure.is_different || !plan.is_from_model && (is_beside_witness || is_unproven_fix)) {
            ids.push(failure.test.id.clone());
        }
    }
    ids
}
