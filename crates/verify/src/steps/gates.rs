//! Runs the gates and checks on the changed tree, and compares each with its result on the base.

use std::collections::{BTreeSet, HashMap};

use agent_guard::Finding;
use agent_toolchains::{
    Completeness, Diagnostic, FailureCause, Gate, GateKind, Project, TestFailure, TestId, TestOutcome, format_failures,
};

use super::required_tests::{RequiredTest, RequiredTestState, list_required_tests};
use super::{StepContext, guard, unloaded_code};
use crate::change::Side;
use crate::gate::normalize_message;
use crate::verifier::BaselineGate;
use crate::worktree::GateInvocation;
use crate::{Change, GateResult, GateStatus, Result};

#[derive(Debug, Clone, Default)]
pub struct GatesReport {
    pub runs: Vec<GateRun>,
    pub are_gates_discovered: bool,
    /// Python code changed, and no gate can be running the project's Python tests.
    pub leaves_python_untested: bool,
    /// Tests, or gates that name none, that fail on the base and pass now.
    pub fixed_tests: Vec<TestReference>,
    /// Tests that fail on the base and still do.
    pub inherited_failures: Vec<InheritedFailure>,
    pub required_tests: Vec<RequiredTest>,
    pub flaky_tests: BTreeSet<String>,
    pub skipped_tests: Vec<TestId>,
    /// New or changed tests that no runner reported.
    pub uncollected_tests: Vec<String>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Clone)]
pub struct GateRun {
    pub kind: GateKind,
    pub is_check: bool,
    pub runs_tests: bool,
    pub comparison: GateComparison,
    pub result: GateResult,
}

/// How a gate's result relates to the one that it has on the base.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GateComparison {
    Passed,
    /// No test ran, here or on the base.
    NoTestsLikeBase,
    /// No test ran, though some do on the base.
    NoTests,
    /// It has a failure that the base does not have, or it is a check.
    NewFailure,
    /// It fails on the base too, and the runs cannot show that nothing else broke.
    FailsLikeBase,
    /// Both runs were complete, and it has no failure that the base lacks.
    Excused,
    /// It runs no tests, and fails with the base's output, which names no fault.
    Unexplained,
    /// Its program is not installed, here or on the base.
    MissingProgram,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TestReference {
    pub id: TestId,
    /// `None` for a gate that names no tests.
    pub file: Option<String>,
}

#[derive(Debug, Clone)]
pub struct InheritedFailure {
    pub test: TestReference,
    /// It fails with another message than on the base, so the change affects it.
    pub is_different: bool,
}

impl GatesReport {
    pub fn has_required_failure(&self) -> bool {
        self.required_tests.iter().any(|test| test.state == RequiredTestState::Failed)
    }
}

pub(super) async fn run_gates(context: &mut StepContext<'_>) -> Result<()> {
    let omission_count = context.worktree.omissions.len();
    let prepared = context.worktree.prepare_tree(context.change.tree.clone()).await?;
    if prepared.tree != context.change.tree || context.worktree.omissions.len() > omission_count {
        context.change =
            context.verifier.read_change(context.worktree, &context.change.base_tree, &prepared.tree).await?;
        if context.reports.change.is_some() {
            guard::inspect_change(context);
        }
    }
    if let Some(setup) = prepared.setup.filter(GateResult::is_failed) {
        context.reports.failed_setup = Some(setup);
        return Ok(());
    }

    let mut report =
        GatesReport { are_gates_discovered: context.worktree.config.are_gates_discovered, ..GatesReport::default() };
    for entry in &context.verifier.gates {
        let invocation = GateInvocation::from_gate(&entry.gate).with_label(entry.gate.name.clone());
        let should_repeat = |result: &GateResult, run_count| should_repeat(entry, result, run_count);
        let result = context.worktree.run_gate(&invocation, &prepared.tree, should_repeat).await?;
        report_rewritten_files(context, entry, &result, &mut report.findings);
        record_run(entry, result, &mut report);
    }
    let files = context.worktree.open_files()?;
    let changes_python = context.change.list_code_files().any(|file| file.versions.path.ends_with(".py"));
    if report.are_gates_discovered && changes_python {
        let gates: Vec<_> = context.verifier.gates.iter().map(|entry| entry.gate.clone()).collect();
        report.leaves_python_untested = Project::new(&files).leaves_python_untested(&gates);
    }
    report.findings.extend(unloaded_code::report_faults(&context.change, &files));
    report.uncollected_tests = list_uncollected_tests(&context.change, &report.runs);
    report.required_tests = list_required_tests(context.verifier, &report.runs, &context.change, &files);
    context.reports.gates = Some(report);
    Ok(())
}

fn list_uncollected_tests(change: &Change, runs: &[GateRun]) -> Vec<String> {
    let results = || runs.iter().filter(|run| run.runs_tests).map(|run| &run.result);
    if !results().all(|result| result.names_all_passes() && !result.is_failed()) {
        return Vec::new();
    }
    let definitions = change.list_test_definitions(Side::New);
    let mut names = definitions.list_changed_test_names();
    for (id, case) in results().flat_map(GateResult::list_cases) {
        names.retain(|name| *name != case.name && !id.ends_with(name));
    }
    names.into_iter().map(str::to_owned).collect()
}

fn report_rewritten_files(
    context: &StepContext,
    entry: &BaselineGate,
    result: &GateResult,
    findings: &mut Vec<Finding>,
) {
    let Some(base) = &entry.base_result else { return };
    let message = format!("the gate `{}` rewrites this, so it passed on other content than the commit's", result.name);
    for path in &result.details.rewritten_paths {
        let is_changed = context.change.diffs.iter().any(|diff| diff.path == *path);
        if is_changed || !base.details.rewritten_paths.contains(path) {
            findings.push(Finding::new("gate-wrote", path, None, &message));
        }
    }
}

fn record_run(entry: &BaselineGate, mut result: GateResult, report: &mut GatesReport) {
    let comparison = compare_gate(entry, &result);
    report.flaky_tests.extend(result.details.flaky_tests.iter().cloned());
    let skipped_cases = result.list_cases().filter(|(_, case)| case.outcome == TestOutcome::Skipped);
    report.skipped_tests.extend(skipped_cases.map(|(id, _)| id.clone()));
    if let Some(base) = &entry.base_result {
        report.flaky_tests.extend(base.details.flaky_tests.iter().cloned());
        let base_failures = base.list_failed_names();
        for name in result.details.flaky_tests.iter().filter(|name| base_failures.contains(name.as_str())) {
            let message = "it failed before the change, and now passes only sometimes";
            report.findings.push(Finding::new("test-flaky", name, None, message));
        }
        if entry.is_check || matches!(entry.gate.kind, GateKind::Test | GateKind::Other) {
            report.fixed_tests.extend(list_fixed_tests(base, &result));
        }
        report.inherited_failures.extend(list_inherited_failures(base, &result));
        let new_failures = list_new_failures(base, &result);
        let new_diagnostics = list_new_diagnostics(base, &result);
        if base.is_failed() && (!new_failures.is_empty() || !new_diagnostics.is_empty()) {
            // What the change broke is shown, and what it inherited stays out of the way.
            result.output = format_failures(&new_failures, &new_diagnostics);
        }
    }
    if matches!(comparison, GateComparison::Excused | GateComparison::Unexplained | GateComparison::MissingProgram) {
        result.status = GateStatus::AlreadyRed;
    }
    let runs_tests = result.runs_tests(&entry.gate);
    report.runs.push(GateRun { kind: entry.gate.kind, is_check: entry.is_check, runs_tests, comparison, result });
}

pub(crate) fn compare_gate(entry: &BaselineGate, result: &GateResult) -> GateComparison {
    let base = entry.base_result.as_ref();
    match result.status {
        GateStatus::Passed => return GateComparison::Passed,
        GateStatus::NoTests if base.is_some_and(|base| base.status == GateStatus::NoTests) => {
            return GateComparison::NoTestsLikeBase;
        }
        GateStatus::NoTests => return GateComparison::NoTests,
        _ => {}
    }
    let Some(base) = base.filter(|base| base.is_failed() && !entry.is_check) else { return GateComparison::NewFailure };
    if !list_new_failures(base, result).is_empty() || !list_new_diagnostics(base, result).is_empty() {
        return GateComparison::NewFailure;
    }
    if base.status != GateStatus::Failed || result.status != GateStatus::Failed {
        return GateComparison::FailsLikeBase;
    }
    let report = &result.details.report;
    let base_report = &base.details.report;
    if result.runs_tests(&entry.gate) {
        let are_complete = [report, base_report].iter().all(|report| report.completeness == Completeness::Complete);
        let names_failures =
            report.tests.as_ref().is_some_and(|tests| tests.names_all_failures) && result.has_parsed_failures();
        let is_excused = are_complete && names_failures && result.count_passes() > 0;
        return if is_excused { GateComparison::Excused } else { GateComparison::FailsLikeBase };
    }
    if !report.unparsed_lines.is_subset(&base_report.unparsed_lines) {
        GateComparison::NewFailure
    } else if report.missing_program.is_some() {
        GateComparison::MissingProgram
    } else if report.diagnostics.is_empty() || report.completeness == Completeness::StoppedEarly {
        GateComparison::Unexplained
    } else {
        GateComparison::Excused
    }
}

/// A compiler or a linter says the same each time.
pub(crate) fn may_be_flaky(gate: &Gate, result: &GateResult) -> bool {
    result.status == GateStatus::Failed
        && result.details.report.diagnostics.is_empty()
        && matches!(gate.kind, GateKind::Test | GateKind::Other)
}

/// Whether a failure that the base does not have gets another run after `run_count`. A test that was flaky on the base
/// gets a third, since it may be unlucky twice.
pub(super) fn should_repeat(entry: &BaselineGate, result: &GateResult, run_count: u32) -> bool {
    let Some(base) = &entry.base_result else { return false };
    let new_names = &result.list_failed_names() - &base.list_failed_names();
    let was_flaky = new_names.iter().all(|name| base.details.flaky_tests.contains(*name));
    let max_run_count = if was_flaky { 3 } else { 2 };
    may_be_flaky(&entry.gate, result) && !new_names.is_empty() && run_count < max_run_count
}

fn list_new_failures<'a>(base: &GateResult, result: &'a GateResult) -> Vec<(&'a TestId, &'a TestFailure)> {
    result.list_failures().filter(|(id, _)| base.get_failure(id).is_none()).collect()
}

/// Diagnostics are compared by file and by message without its numbers, so that one which only moved is not new.
fn list_new_diagnostics<'a>(base: &GateResult, result: &'a GateResult) -> Vec<&'a Diagnostic> {
    let build_key = |diagnostic: &Diagnostic| {
        (diagnostic.path.clone(), diagnostic.message.replace(|c: char| c.is_ascii_digit(), ""))
    };
    let mut base_counts = HashMap::<_, usize>::new();
    for diagnostic in &base.details.report.diagnostics {
        *base_counts.entry(build_key(diagnostic)).or_default() += 1;
    }
    let mut new_diagnostics = Vec::new();
    for diagnostic in &result.details.report.diagnostics {
        match base_counts.get_mut(&build_key(diagnostic)) {
            Some(count) if *count > 0 => *count -= 1,
            _ => new_diagnostics.push(diagnostic),
        }
    }
    new_diagnostics
}

fn list_fixed_tests(base: &GateResult, result: &GateResult) -> Vec<TestReference> {
    let mut fixed_tests = Vec::new();
    for (id, failure) in base.list_failures() {
        // A file that did not load has no entry of its own once it does.
        let is_loaded =
            failure.cause == FailureCause::Load && result.get_case(id).is_none() && result.count_passes() > 0;
        if (is_loaded || result.has_passed(id)) && !result.details.flaky_tests.contains(id) {
            fixed_tests.push(TestReference { id: id.clone(), file: base.get_case(id).map(|case| case.file.clone()) });
        }
    }
    if base.is_failed() && base.list_failures().next().is_none() && result.status == GateStatus::Passed {
        fixed_tests.push(TestReference { id: result.name.clone(), file: None });
    }
    fixed_tests
}

fn list_inherited_failures(base: &GateResult, result: &GateResult) -> Vec<InheritedFailure> {
    let mut failures = Vec::new();
    for (id, failure) in result.list_failures() {
        let Some(base_failure) = base.get_failure(id) else { continue };
        let is_different = !base.details.unstable_failures.contains(id)
            && normalize_message(&base_failure.message) != normalize_message(&failure.message);
        let test = TestReference { id: id.clone(), file: result.get_case(id).map(|case| case.file.clone()) };
        failures.push(InheritedFailure { test, is_different });
    }
    failures
}
