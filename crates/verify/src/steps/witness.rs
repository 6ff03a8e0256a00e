//! Finds the tests and checks that pass with the change and fail without it.

use std::collections::BTreeSet;

use agent_core::one_line;
use agent_git::Oid;
use agent_toolchains::{FailureCause, ProjectFiles, TestCase, TestId, TestOutcome};
use serde::{Deserialize, Serialize};

use super::StepContext;
use super::probe::{compute_timeout, refine_cause};
use crate::change::{Manifests, Side, TestDefinitions};
use crate::verifier::BaselineGate;
use crate::worktree::GateInvocation;
use crate::{GateResult, GateStatus, Result};

const STEP_NAME: &str = "witness";
const MAX_MESSAGE_CHARS: usize = 200;

#[derive(Debug, Clone, Default)]
pub struct WitnessReport {
    pub witnesses: Vec<Witness>,
    /// New or changed tests that pass without the change too.
    pub indifferent_tests: Vec<TestId>,
    /// Tests that would be witnesses, but fail when only the layout of the source changes.
    pub text_dependent_tests: Vec<TestId>,
}

/// A test or check that passes with the change and fails without it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Witness {
    /// The test's id; the gate's name if its runner names no tests.
    pub test: TestId,
    /// Why it fails without the change.
    pub cause: FailureCause,
    pub message: String,
    /// The task's own check, which the worker did not write.
    pub is_check: bool,
    #[serde(skip)]
    pub(crate) gate_index: usize,
    /// `None` if it is a whole gate.
    #[serde(skip)]
    pub(crate) file: Option<String>,
    /// False if its source is known and has no assertion.
    #[serde(skip)]
    pub(crate) may_assert: bool,
}

/// One gate's results on the base, with the change, and without it.
struct GateResults<'a> {
    gate_index: usize,
    entry: &'a BaselineGate,
    base: &'a GateResult,
    with_change: &'a GateResult,
    without_change: GateResult,
}

/// The base's code with the new tests, with and without the added lines as comments.
struct WitnessTree {
    with_comments: Oid,
    plain: Oid,
}

struct ChangedCode<'a> {
    test_definitions: &'a TestDefinitions,
    changed_test_names: BTreeSet<&'a str>,
    new_source_names: BTreeSet<String>,
}

pub(super) async fn find_witnesses(context: &mut StepContext<'_>) -> Result<WitnessReport> {
    context.emit_start(STEP_NAME, "a test that fails without the change");
    let summary = context.reports.change.clone().unwrap_or_default();
    let changes_behavior = !summary.code_paths.is_empty() || !summary.settings_paths.is_empty();
    let has_test_change = !summary.test_paths.is_empty();
    let test_definitions = context.change.list_test_definitions(Side::New);
    let code = ChangedCode {
        changed_test_names: test_definitions.list_changed_names(),
        test_definitions: &test_definitions,
        new_source_names: context.change.list_new_source_names(),
    };
    let results = context.list_results();
    let mut witness_tree = None;
    let mut report = WitnessReport::default();
    for (gate_index, entry) in context.verifier.gates.iter().enumerate() {
        let Some(base) = &entry.base_result else { continue };
        let with_change = &results[gate_index];
        let is_test_gate = context.verifier.list_test_gates().any(|(index, _)| index == gate_index);
        let is_plain_check = entry.is_check && with_change.tests.is_none();
        if !is_plain_check && !(is_test_gate && changes_behavior) {
            continue;
        }
        let without_change = if is_plain_check || !has_test_change {
            base.clone()
        } else {
            if witness_tree.is_none() {
                witness_tree = Some(select_witness_tree(context, summary.code_paths.is_empty()).await?);
            }
            let Some(tree) = &witness_tree else { continue };
            let mut invocation = GateInvocation::from_gate(&entry.gate);
            invocation.timeout =
                Some(compute_timeout(with_change.seconds.max(base.seconds.min(with_change.seconds * 10.0))));
            let result = context.worktree.run_gate_on_tree(&invocation, &tree.with_comments).await?;
            let is_unexplained = result.status == GateStatus::Failed
                && result.list_failures().next().is_none()
                && result.details.report.failure_cause == FailureCause::Unknown;
            // A formatter or linter within the gate may have failed on the comments.
            if is_unexplained { context.worktree.run_gate_on_tree(&invocation, &tree.plain).await? } else { result }
        };
        if without_change.is_setup() || without_change.status == GateStatus::Cancelled {
            continue;
        }
        let gate_results = GateResults { gate_index, entry, base, with_change, without_change };
        gate_results.collect_witnesses(&code, &context.worktree.open_files()?, &mut report);
    }
    let status = match &report.witnesses[..] {
        [] => "none".to_owned(),
        [witness, ..] => witness.test.clone(),
    };
    context.emit_end(STEP_NAME, status, !report.witnesses.is_empty());
    Ok(report)
}

/// The new tests get the new manifests, unless those are all that changed or cannot be set up with the base's code.
async fn select_witness_tree(context: &mut StepContext<'_>, changes_only_settings: bool) -> Result<WitnessTree> {
    let repo = context.worktree.get_repo().clone();
    let mut manifests = if changes_only_settings { Manifests::Base } else { Manifests::Changed };
    let mut with_comments = context.change.build_witness_tree(&repo, manifests).await?;
    if context.worktree.switch_to_tree(&with_comments).await?.is_some() {
        manifests = Manifests::Base;
        with_comments = context.change.build_witness_tree(&repo, manifests).await?;
    }
    Ok(WitnessTree { with_comments, plain: context.change.build_tree_with_base_code(&repo, manifests).await? })
}

impl GateResults<'_> {
    fn collect_witnesses(&self, code: &ChangedCode, files: &dyn ProjectFiles, report: &mut WitnessReport) {
        let known_count = report.witnesses.len();
        // A runner that names only failures has its witnesses among those.
        let cases = if self.with_change.names_all_passes() { self.with_change } else { &self.without_change };
        for (id, case) in cases.list_cases() {
            if !self.with_change.has_passed(id) || self.is_flaky(id) {
                continue;
            }
            let is_changed = self.base.get_outcome(id) != Some(&TestOutcome::Passed)
                || code.changed_test_names.contains(case.name.as_str());
            if let Some((cause, message)) = self.explain_failure(id, case, is_changed, code, files) {
                let mut witness = self.create_witness(id, cause, message);
                witness.file = Some(case.file.clone());
                witness.may_assert = code.test_definitions.may_assert(&case.name);
                report.witnesses.push(witness);
            } else if is_changed && self.without_change.has_passed(id) {
                report.indifferent_tests.push(id.clone());
            }
        }
        let is_gate_witness = report.witnesses.len() == known_count
            && !self.with_change.names_all_passes()
            && self.with_change.status == GateStatus::Passed
            && self.without_change.is_failed()
            && !self.is_flaky(&self.with_change.name);
        if is_gate_witness {
            let cause = self.get_gate_failure_cause();
            let mut witness = self.create_witness(&self.with_change.name, cause, self.get_gate_failure_message());
            witness.may_assert = code.test_definitions.may_any_assert();
            report.witnesses.push(witness);
        }
    }

    /// Why the test fails without the change, if that shows anything about the change. A test that the change leaves
    /// as it was shows nothing by failing to load, since any new name in its file has that effect.
    fn explain_failure(
        &self,
        id: &str,
        case: &TestCase,
        is_changed: bool,
        code: &ChangedCode,
        files: &dyn ProjectFiles,
    ) -> Option<(FailureCause, &str)> {
        match self.without_change.get_outcome(id) {
            Some(TestOutcome::Failed(failure)) => {
                let is_about_names = matches!(failure.cause, FailureCause::Load | FailureCause::MissingName);
                (is_changed || !is_about_names).then(|| (refine_cause(failure, files), failure.message.as_str()))
            }
            Some(_) => None,
            None if !is_changed => None,
            None if self.without_change.status == GateStatus::TimedOut => Some((FailureCause::Timeout, "")),
            None if self.without_change.has_load_failure() => {
                Some((FailureCause::Load, self.get_gate_failure_message()))
            }
            // The test is within code that the change adds, such as a new module or a function's documentation.
            None if code.new_source_names.contains(&case.name) => Some((FailureCause::Load, "its code is new")),
            None => None,
        }
    }

    fn create_witness(&self, id: &str, cause: FailureCause, message: &str) -> Witness {
        Witness {
            test: id.to_owned(),
            cause,
            message: one_line(message, MAX_MESSAGE_CHARS),
            is_check: self.entry.is_check,
            gate_index: self.gate_index,
            file: None,
            may_assert: true,
        }
    }

    fn is_flaky(&self, id: &str) -> bool {
        self.base.details.flaky_tests.contains(id) || self.with_change.details.flaky_tests.contains(id)
    }

    fn get_gate_failure_cause(&self) -> FailureCause {
        if self.without_change.status == GateStatus::TimedOut {
            FailureCause::Timeout
        } else if self.without_change.has_load_failure() {
            FailureCause::Load
        } else {
            self.without_change.details.report.failure_cause
        }
    }

    fn get_gate_failure_message(&self) -> &str {
        let result = &self.without_change;
        let mut load_failures = result.list_failures().filter(|(_, failure)| failure.cause == FailureCause::Load);
        let diagnostic = result.details.report.diagnostics.first().map(|diagnostic| diagnostic.message.as_str());
        let load_message = load_failures.next().map(|(_, failure)| failure.message.as_str());
        diagnostic.or(load_message).unwrap_or_else(|| result.output.lines().next_back().unwrap_or_default())
    }
}
