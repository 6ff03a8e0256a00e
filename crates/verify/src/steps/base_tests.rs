//! Runs the base's tests on the new code, so that editing a test cannot hide what the change broke.

use std::collections::{BTreeSet, HashSet};

use agent_core::one_line;
use agent_git::Oid;
use agent_toolchains::{FailureCause, TestId, TestOutcome};
use serde::{Deserialize, Serialize};

use super::StepContext;
use super::gates::should_repeat;
use crate::change::{Side, TestDefinitions, apply_renames};
use crate::verifier::BaselineGate;
use crate::worktree::GateInvocation;
use crate::{Change, GateResult, GateStatus, IntendedChange, Plan, Rename, Result};

const MAX_MESSAGE_CHARS: usize = 300;
/// Lines of a changed test that are shown from each version.
const MAX_SHOWN_LINE_COUNT: usize = 3;

#[derive(Debug, Clone, Default)]
pub struct BaseTestsReport {
    pub changed_expectations: Vec<ChangedExpectation>,
    /// The renames without which the base's tests do not pass.
    pub renames: Vec<Rename>,
    /// For each gate that lost tests although the base's test files were in place: its name, and what it lost.
    pub vanished_tests: Vec<(String, String)>,
    /// Tests that pass on the base and are skipped now.
    pub newly_skipped_tests: Vec<TestId>,
    /// Tests that pass on the base and whose ids are gone, because they were deleted, renamed or merged.
    pub removed_tests: Vec<TestId>,
    /// For each gate that has fewer passes with the new tests than with the base's: its name, and the numbers.
    pub reduced_counts: Vec<(String, String)>,
    /// The new code with the base's tests, and the results on it by gate index.
    pub(crate) tree: Option<Oid>,
    pub(crate) results: Vec<(usize, GateResult)>,
}

/// A test of the base that fails on the new code, and passes in its changed form.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ChangedExpectation {
    pub test: TestId,
    pub path: Option<String>,
    /// How the base's version fails on the new code.
    pub failure: String,
    /// The lines that only the base's version of the test has, and those that only the new one has.
    pub old: String,
    pub new: String,
    /// The intended change of the plan that covers it.
    pub intended_by: Option<String>,
    /// It failed on the base too, so only the edit to the test made it pass.
    pub failed_on_base: bool,
}

pub(super) async fn run_base_tests(context: &mut StepContext<'_>) -> Result<BaseTestsReport> {
    let renames = context.change.list_intended_renames(&context.verifier.plan);
    if !renames.is_empty() {
        let report = compare_with_base_tests(context, renames).await?;
        if report.changed_expectations.is_empty() && report.vanished_tests.is_empty() {
            return Ok(report);
        }
    }
    compare_with_base_tests(context, Vec::new()).await
}

async fn compare_with_base_tests(context: &mut StepContext<'_>, renames: Vec<Rename>) -> Result<BaseTestsReport> {
    let tree = context.change.build_tree_with_base_tests(context.worktree.get_repo(), &renames).await?;
    let new_results = context.list_results();
    let mut report = BaseTestsReport { renames, ..BaseTestsReport::default() };
    for (gate_index, entry) in context.verifier.list_test_gates() {
        let Some(base) = &entry.base_result else { continue };
        if !has_base_tests(&context.change, entry, base) {
            continue;
        }
        let new_result = &new_results[gate_index];
        let result = if tree == context.change.tree {
            new_result.clone()
        } else if let Some(failed_setup) = context.worktree.switch_to_tree(&tree).await? {
            failed_setup
        } else {
            let label = format!("{} with the base's tests", entry.gate.name);
            let invocation = GateInvocation::from_gate(&entry.gate).with_label(label);
            let should_repeat = |result: &GateResult, run_count| should_repeat(entry, result, run_count);
            context.worktree.run_gate(&invocation, &tree, should_repeat).await?
        };
        let changed_expectations = list_changed_expectations(context, base, new_result, &result);
        if changed_expectations.is_empty()
            && let Some(loss) = describe_vanished_tests(base, &result, &report.renames)
        {
            report.vanished_tests.push((entry.gate.name.clone(), loss));
        }
        report.changed_expectations.extend(changed_expectations);
        record_lost_passes(base, &result, new_result, &mut report);
        report.results.push((gate_index, result));
    }
    report.tree = Some(tree);
    Ok(report)
}

/// False for a gate that finds no test on the base, or that fails there for want of a file which the change adds.
fn has_base_tests(change: &Change, entry: &BaselineGate, base: &GateResult) -> bool {
    let mut test_files = change.list_files().filter(|file| file.is_test || file.was_test);
    let is_opaque = base.tests.is_none() && base.details.report.diagnostics.is_empty();
    if base.status == GateStatus::NoTests {
        false
    } else if base.is_failed() && (entry.is_check || is_opaque) {
        let only_adds_files = test_files.all(|file| file.diff.change == agent_git::Change::Added);
        let names_added_file =
            change.list_files().any(|file| file.is_test && base.command.contains(&file.versions.path));
        !(only_adds_files && (entry.is_check || names_added_file))
    } else {
        true
    }
}

/// `result` is that of the base's tests on the new code.
fn list_changed_expectations(
    context: &StepContext,
    base: &GateResult,
    new_result: &GateResult,
    result: &GateResult,
) -> Vec<ChangedExpectation> {
    let mut failed_names = result.list_failed_names();
    failed_names.retain(|name| new_result.get_failure(name).is_none());
    if new_result.status == GateStatus::AlreadyRed && new_result.list_failures().next().is_none() {
        failed_names.remove(result.name.as_str());
    }
    failed_names.retain(|name| !result.details.flaky_tests.contains(*name));
    if failed_names.is_empty() {
        return Vec::new();
    }
    let old_definitions = context.change.list_test_definitions(Side::Old);
    let new_definitions = context.change.list_test_definitions(Side::New);
    let sole_intended_change = find_change_intending_all_code(&context.verifier.plan, &context.change);
    let describe = |id: &str| {
        let name = result.get_case(id).map_or("", |case| &case.name);
        let lines = ChangedLines::find(&context.change, name, &old_definitions, &new_definitions);
        let failure = result.get_failure(id);
        let message = failure.map_or(&result.output, |failure| &failure.message);
        let test_text = format!("{id}\n{message}\n{}\n{}", old_definitions.get_source(name), lines.old.join("\n"));
        let plan = &context.verifier.plan;
        // A test that fails on the base states what the task is to achieve, so no plan lets it be edited to pass.
        let failed_on_base = base.list_failed_names().contains(id);
        let intended_change =
            if failed_on_base { None } else { plan.find_intended_change(&test_text).or(sole_intended_change) };
        let test_file = result.get_case(id).map(|case| case.file.clone());
        let test_path = test_file.filter(|path| context.change.diffs.iter().any(|diff| diff.path == *path));
        let diagnostic_path = result.details.report.diagnostics.first().map(|diagnostic| diagnostic.path.clone());
        ChangedExpectation {
            test: id.to_owned(),
            path: test_path.or_else(|| failure?.path.clone()).or(diagnostic_path),
            failure: one_line(message, MAX_MESSAGE_CHARS),
            old: join_lines(&lines.old),
            new: join_lines(&lines.new),
            intended_by: intended_change.map(|change| change.description.clone()),
            failed_on_base,
        }
    };
    // The subtests and parameters of one test are one expectation.
    let mut seen_tests = HashSet::new();
    failed_names.retain(|id| result.get_case(id).is_none_or(|case| seen_tests.insert((&case.file, &case.name))));
    failed_names.into_iter().map(describe).collect()
}

/// A test need not mention what it depends on. But if each function that the change edits is the subject of an intended
/// change, nothing else can have altered its result.
fn find_change_intending_all_code<'a>(plan: &'a Plan, change: &Change) -> Option<&'a IntendedChange> {
    let edited_texts = change.list_edited_code();
    let intended_changes: Option<Vec<_>> = edited_texts.iter().map(|text| plan.find_intended_change(text)).collect();
    intended_changes?.first().copied()
}

struct ChangedLines {
    old: Vec<String>,
    new: Vec<String>,
}

impl ChangedLines {
    /// Those of the test called `name`; if it cannot be found or only its data changed, those of all test code.
    fn find(change: &Change, name: &str, old: &TestDefinitions, new: &TestDefinitions) -> Self {
        let old_source = old.get_source(name);
        let new_source = new.get_source(name);
        if old_source == new_source || old_source.is_empty() {
            let files = || change.list_files().filter(|file| file.was_test || file.may_have_inline_tests());
            let added_lines =
                files().flat_map(|file| file.diff.added.iter().filter(move |(n, _)| file.is_test_line(*n)));
            return Self {
                old: files().flat_map(|file| file.diff.removed.iter().cloned()).collect(),
                new: added_lines.map(|(_, line)| line.clone()).collect(),
            };
        }
        let subtract = |text: &str, other: &str| {
            let other_lines: HashSet<_> = other.lines().map(str::trim).collect();
            text.lines().filter(|line| !other_lines.contains(line.trim())).map(str::to_owned).collect()
        };
        Self { old: subtract(&old_source, &new_source), new: subtract(&new_source, &old_source) }
    }
}

fn join_lines(lines: &[String]) -> String {
    one_line(&lines[..lines.len().min(MAX_SHOWN_LINE_COUNT)].join(" "), MAX_MESSAGE_CHARS)
}

/// What is missing from `result`, which ran the same test files as `base` did.
pub(crate) fn describe_vanished_tests(base: &GateResult, result: &GateResult, renames: &[Rename]) -> Option<String> {
    if result.status == GateStatus::NoTests {
        return Some("none of the base's tests runs on the new code".into());
    }
    base.tests?;
    if result.tests.is_none() {
        return Some("the test runner no longer reports".into());
    }
    let base_run_count = base.count_run_tests();
    let run_count = result.count_run_tests();
    let running_cases = result.list_cases().filter(|(_, case)| case.outcome != TestOutcome::Skipped);
    let running_names: BTreeSet<_> = running_cases.map(|(_, case)| case.name.as_str()).collect();
    let mut vanished_ids = Vec::new();
    for (id, case) in base.list_cases() {
        let did_run = match &case.outcome {
            TestOutcome::Passed => true,
            TestOutcome::Failed(failure) => failure.cause != FailureCause::Load,
            TestOutcome::Skipped => false,
        };
        let is_gone = match result.get_outcome(id) {
            Some(outcome) => *outcome == TestOutcome::Skipped,
            // An id may hold a parameter or a module's name, which the new code is free to change.
            None => {
                let has_successor = running_names.contains(apply_renames(&case.name, renames).as_str());
                result.names_all_passes() && !(has_successor && run_count >= base_run_count)
            }
        };
        if did_run && is_gone {
            vanished_ids.push(id.as_str());
        }
    }
    if !vanished_ids.is_empty() {
        return Some(format!("these no longer run: {}", crate::verdict::join_names(vanished_ids)));
    }
    (run_count < base_run_count).then(|| format!("{base_run_count} tests ran before, and now only {run_count} do"))
}

/// Notes the tests that pass in `base` and in `result`, and that the change's own tests no longer run.
fn record_lost_passes(base: &GateResult, result: &GateResult, new_result: &GateResult, report: &mut BaseTestsReport) {
    for (id, _) in result.list_passes() {
        match new_result.get_outcome(id) {
            Some(TestOutcome::Skipped) => report.newly_skipped_tests.push(id.clone()),
            None if new_result.names_all_passes() => report.removed_tests.push(id.clone()),
            _ => {}
        }
    }
    if base.tests.is_some() && new_result.count_passes() < result.count_passes() {
        let message = format!(
            "{} of the base's tests pass, but only {} tests do now",
            result.count_passes(),
            new_result.count_passes()
        );
        report.reduced_counts.push((new_result.name.clone(), message));
    }
}
