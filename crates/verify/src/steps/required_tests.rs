//! The tests that a task must leave passing: those that it names, and those that its plan assigns to it.

use std::collections::{BTreeMap, BTreeSet};

use agent_core::pattern;
use agent_syntax::{DefinitionKind, SourceFile};
use agent_toolchains::{FailureCause, ProjectFiles, TestId, TestOutcome};

use super::gates::GateRun;
use crate::change::apply_renames;
use crate::plan::list_words;
use crate::{Change, GateResult, Verifier};

/// Test files that are searched for a named test which no runner reported.
const MAX_SEARCHED_FILE_COUNT: usize = 5_000;

#[derive(Debug, Clone)]
pub struct RequiredTest {
    pub id: TestId,
    pub state: RequiredTestState,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RequiredTestState {
    Passed,
    Failed,
    Skipped,
    /// It ran on the base, and the change removed it or gave it another id.
    Removed,
    /// The project defines it, and no gate runs it.
    NotRun,
}

pub(super) fn list_required_tests(
    verifier: &Verifier,
    runs: &[GateRun],
    change: &Change,
    files: &dyn ProjectFiles,
) -> Vec<RequiredTest> {
    let plan = &verifier.plan;
    let task_words = plan.list_task_words();
    let mut tests = BTreeMap::new();
    for (entry, run) in verifier.gates.iter().zip(runs) {
        let base_cases = entry.base_result.iter().flat_map(GateResult::list_cases);
        for (id, case) in base_cases.chain(run.result.list_cases()) {
            let is_assigned = plan.required_tests.contains(id);
            if tests.contains_key(id) || !is_assigned && !plan.names_test(&task_words, id, case) {
                continue;
            }
            let did_not_load =
                matches!(&case.outcome, TestOutcome::Failed(failure) if failure.cause == FailureCause::Load);
            let state = match run.result.get_outcome(id) {
                Some(TestOutcome::Passed) => RequiredTestState::Passed,
                Some(TestOutcome::Failed(_)) => RequiredTestState::Failed,
                Some(TestOutcome::Skipped) => RequiredTestState::Skipped,
                None if did_not_load || run.result.has_passed(id) => RequiredTestState::Passed,
                None => {
                    let new_name = apply_renames(&case.name, &change.list_intended_renames(plan));
                    let has_successor = run.result.list_passes().any(|(_, passed)| passed.name == new_name);
                    if has_successor { RequiredTestState::Passed } else { RequiredTestState::Removed }
                }
            };
            tests.insert(id.clone(), RequiredTest { id: id.clone(), state });
        }
    }
    let mut tests: Vec<_> = tests.into_values().collect();
    for name in list_unreported_tests(verifier, runs, files) {
        tests.push(RequiredTest { id: name, state: RequiredTestState::NotRun });
    }
    tests
}

/// The test functions that the task names, that a test file defines, and that no runner reported.
fn list_unreported_tests(verifier: &Verifier, runs: &[GateRun], files: &dyn ProjectFiles) -> BTreeSet<String> {
    let mut names = verifier.plan.list_task_words();
    names.retain(|name| pattern!(r"^(test_\w+|[Tt]est[A-Z]\w*)$").is_match(name));
    names.retain(|name| !verifier.plan.excluded_tests.contains(*name));
    let results = || runs.iter().filter(|run| run.runs_tests).map(|run| &run.result);
    if names.is_empty() || !results().all(GateResult::names_all_passes) {
        return BTreeSet::new();
    }
    for word in results().flat_map(GateResult::list_cases).flat_map(|(id, _)| list_words(id)) {
        names.remove(word);
    }
    let mut defined_names = BTreeSet::new();
    let test_paths =
        files.list_paths().iter().filter_map(|path| path.to_str()).filter(|path| agent_guard::is_test(path));
    for path in test_paths.take(MAX_SEARCHED_FILE_COUNT).take_while(|_| !names.is_empty()) {
        let text = files.read_lossy(path);
        if names.iter().any(|name| text.contains(name))
            && let Some(syntax) = SourceFile::parse(path, &text)
        {
            let mut definitions = syntax.list_definitions();
            // A fixture such as `test_client` has no assertion.
            definitions.retain(|definition| definition.kind == DefinitionKind::Function && definition.has_assertion);
            let test_names = definitions.into_iter().map(|definition| definition.name);
            defined_names.extend(test_names.filter(|name| names.contains(name.as_str())));
        }
    }
    defined_names
}
