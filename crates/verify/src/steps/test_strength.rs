//! Checks that rewritten tests detect every mutant that the old ones detect.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use agent_git::Oid;
use agent_toolchains::{FailureCause, TestId};

use super::candidates::{Candidate, interleave_lines};
use super::guard::Topic;
use super::mutants::run_probes;
use super::probe::{Probe, RunBudget};
use super::reach::{ReachSearch, SourceItem, list_candidates_with_identifiers, parse_related_files};
use super::test_data::{adds_test_data, list_lost_values};
use super::{Reports, StepContext};
use crate::change::Side;
use crate::plan::list_words;
use crate::{Change, GateResult, MutantOutcome, MutantResult, Result};

const STEP_NAME: &str = "test strength";
/// For a task that is about tests, and for one that changes some on its way. Half as many runs again find the code that
/// the tests reach, and a quarter try the lines with names that they no longer use.
const TEST_TASK_RUN_COUNT: usize = 40;
const OTHER_TASK_RUN_COUNT: usize = 12;
/// The time is the larger of the two.
const TIME: Duration = Duration::from_mins(2);
const TIME_FACTOR: f64 = 10.0;

#[derive(Debug, Clone, Default)]
pub struct StrengthReport {
    /// Mutants that the new tests detect.
    pub detected: Vec<MutantResult>,
    /// Mutants that only the old tests detect, each with the test that does.
    pub lost: Vec<MutantResult>,
    /// Values that the old tests use and the new ones do not.
    pub lost_test_data: Vec<String>,
    /// The change only adds tests, and they do not run, do not assert, or detect none of the mutants by an assertion.
    pub are_added_tests_ineffective: bool,
}

pub(super) fn may_be_weaker(reports: &Reports) -> bool {
    let has_fewer_tests =
        reports.base_tests.as_ref().is_some_and(|it| !it.removed_tests.is_empty() || !it.reduced_counts.is_empty());
    has_fewer_tests || reports.findings.iter().any(|entry| entry.topic == Topic::TestShape)
}

pub(super) async fn compare_tests(context: &mut StepContext<'_>) -> Result<StrengthReport> {
    context.emit_start(STEP_NAME, "the old and the new tests on faulty versions of the code");
    let old_definitions = context.change.list_test_definitions(Side::Old);
    let new_definitions = context.change.list_test_definitions(Side::New);
    let old_names = old_definitions.list_changed_names();
    let mut identifiers = old_definitions.list_changed_identifiers();
    let is_test_task = context.change.list_code_files().next().is_none();
    let only_adds_tests = identifiers.is_empty() && !may_be_weaker(&context.reports);
    let run_count = if is_test_task { TEST_TASK_RUN_COUNT } else { OTHER_TASK_RUN_COUNT };
    if identifiers.is_empty() {
        identifiers = new_definitions.list_changed_identifiers();
    }
    let tree = context.change.tree.clone();
    context.worktree.switch_to_tree(&tree).await?;
    let files = parse_related_files(&context.worktree.open_files()?, &identifiers);
    let results = context.list_results();
    let gate_seconds: f64 = results.iter().map(|result| result.seconds).sum();
    let time = TIME.max(Duration::from_secs_f64(gate_seconds * TIME_FACTOR));
    let mut comparison = Comparison {
        old_tests: OldTests::select(context, &old_names).await?,
        new_probes: select_new_probes(context, &new_definitions.list_changed_names()).await?,
        suite_probes: None,
        only_adds_tests,
        has_viable_mutant: false,
        has_new_assertion_failure: false,
        results,
        report: StrengthReport::default(),
    };
    if is_test_task {
        let OldTests { tree, probes } = &comparison.old_tests;
        comparison.report.lost_test_data = list_lost_values(context.worktree, &context.change, tree, probes).await?;
    }
    // What the tests no longer mention is the likeliest to have lost its test.
    let dropped_identifiers = &old_definitions.list_changed_identifiers() - &new_definitions.list_changed_identifiers();
    let candidates = list_candidates_with_identifiers(&files, &dropped_identifiers);
    comparison.run_candidates(context, candidates, RunBudget::new(run_count / 4, time / 4)).await?;
    let search = ReachSearch::new(&files, &identifiers);
    let items = comparison.find_reached_items(context, search, RunBudget::new(run_count / 2, time / 2)).await?;
    let candidates = rank_candidates(&context.change, &items);
    comparison.run_candidates(context, candidates, RunBudget::new(run_count, time)).await?;
    if only_adds_tests && !identifiers.is_empty() {
        let names_tests = comparison.results.iter().any(GateResult::names_all_passes);
        // A test of a program from outside names none of its code, but it has inputs of its own.
        let is_tautology = items.is_empty() && !adds_test_data(&context.change);
        comparison.report.are_added_tests_ineffective = is_tautology
            || names_tests && comparison.new_probes.is_empty()
            || !new_definitions.may_any_assert()
            || !comparison.new_probes.is_empty()
                && comparison.has_viable_mutant
                && !comparison.has_new_assertion_failure;
    }
    let report = comparison.report;
    let status = format!("{} mutants detected, {} lost", report.detected.len(), report.lost.len());
    context.emit_end(STEP_NAME, status, report.lost.is_empty() && report.lost_test_data.is_empty());
    Ok(report)
}

/// The base's tests on the new code.
struct OldTests {
    tree: Oid,
    probes: Vec<Probe>,
}

impl OldTests {
    /// Those that the change edits or removes; all of them if none can be told.
    async fn select(context: &mut StepContext<'_>, changed_names: &BTreeSet<&str>) -> Result<Self> {
        let report = context.reports.base_tests.clone().unwrap_or_default();
        let tree = report.tree.unwrap_or_else(|| context.change.tree.clone());
        let mut probes = Vec::new();
        for (gate_index, result) in &report.results {
            let mut test_ids = list_passes(result, |id, name| {
                changed_names.contains(name) || report.removed_tests.iter().any(|removed_id| removed_id == id)
            });
            if test_ids.is_empty() {
                test_ids = list_passes(result, |_, _| true);
            }
            if !test_ids.is_empty() || !result.is_failed() && !result.names_all_passes() {
                let entry = &context.verifier.gates[*gate_index];
                probes.push(Probe::select_tests(context.worktree, entry, result, test_ids, &tree).await?);
            }
        }
        Ok(Self { tree, probes })
    }
}

/// The tests that the change adds or edits.
async fn select_new_probes(context: &mut StepContext<'_>, changed_names: &BTreeSet<&str>) -> Result<Vec<Probe>> {
    let results = context.list_results();
    let mut probes = Vec::new();
    for (gate_index, entry) in context.verifier.list_test_gates() {
        let result = &results[gate_index];
        let is_new = |id: &str| entry.base_result.as_ref().is_none_or(|base| base.get_case(id).is_none());
        let test_ids = list_passes(result, |id, name| changed_names.contains(name) || is_new(id));
        if !test_ids.is_empty() {
            probes.push(Probe::select_tests(context.worktree, entry, result, test_ids, &context.change.tree).await?);
        }
    }
    Ok(probes)
}

/// `is_selected` gets a test's id and name.
fn list_passes(result: &GateResult, is_selected: impl Fn(&str, &str) -> bool) -> BTreeSet<TestId> {
    result.list_passes().filter(|(id, case)| is_selected(id, &case.name)).map(|(id, _)| id.clone()).collect()
}

struct Comparison {
    old_tests: OldTests,
    /// The tests that the change adds or edits, and all tests. The latter are set up on first use.
    new_probes: Vec<Probe>,
    suite_probes: Option<Vec<Probe>>,
    /// Of the gates, on the changed tree.
    results: Vec<GateResult>,
    /// Then the search ends at the first mutant that an added test detects by an assertion.
    only_adds_tests: bool,
    has_viable_mutant: bool,
    has_new_assertion_failure: bool,
    report: StrengthReport,
}

impl Comparison {
    async fn find_reached_items<'a>(
        &mut self,
        context: &mut StepContext<'_>,
        mut search: ReachSearch<'a>,
        mut budget: RunBudget,
    ) -> Result<Vec<SourceItem<'a>>> {
        let mut items = Vec::new();
        while let Some(item) = search.take_next_item() {
            if self.only_adds_tests && item.depth > 1 {
                break;
            }
            let is_reached = match item.find_entry_abort() {
                None => true,
                Some(abort) if budget.take_run() && self.can_continue(context) => {
                    self.try_mutant(context, &abort).await?
                }
                Some(_) => item.depth == 0,
            };
            if is_reached {
                search.mark_reached(&item);
                items.push(item);
            }
        }
        Ok(items)
    }

    /// Once a mutant of a line goes undetected, the line is taken to be unchecked, and its other mutants are skipped.
    async fn run_candidates(
        &mut self,
        context: &mut StepContext<'_>,
        candidates: Vec<Candidate<'_>>,
        mut budget: RunBudget,
    ) -> Result<()> {
        let mut tried_lines = HashSet::new();
        let mut unchecked_lines = HashSet::new();
        for candidate in &candidates {
            let key = (candidate.path, candidate.line);
            if unchecked_lines.contains(&key) {
                continue;
            }
            if !self.can_continue(context) || !budget.take_run() {
                break;
            }
            let is_first = tried_lines.insert(key);
            if !self.try_mutant(context, candidate).await? && is_first {
                unchecked_lines.insert(key);
            }
        }
        Ok(())
    }

    fn can_continue(&self, context: &StepContext) -> bool {
        let has_loss = !self.report.lost.is_empty() || !self.report.lost_test_data.is_empty();
        let is_proven = self.only_adds_tests && self.has_new_assertion_failure;
        !context.is_cancelled() && !has_loss && !is_proven
    }

    /// Returns false if it is viable and neither the old nor the changed tests detect it. Most mutants need one run,
    /// since the changed tests detect them. Only one that the old tests then detect needs all tests.
    async fn try_mutant(&mut self, context: &mut StepContext<'_>, candidate: &Candidate<'_>) -> Result<bool> {
        let tree = context.change.tree.clone();
        let new_tree = candidate.apply_to_tree(context.worktree, &tree).await?;
        let new_outcome = run_probes(context.worktree, &self.new_probes, &new_tree, None).await?;
        self.has_viable_mutant |= new_outcome.is_some() && !candidate.is_abort();
        match new_outcome {
            Some(outcome @ MutantOutcome::Detected { cause, .. }) => {
                let is_assertion = matches!(cause, FailureCause::Assertion | FailureCause::Unknown);
                self.has_new_assertion_failure |= is_assertion && !candidate.is_abort();
                self.report.detected.push(candidate.create_result(outcome));
                return Ok(true);
            }
            None if !self.new_probes.is_empty() => return Ok(true),
            _ => {}
        }
        let old_tree = candidate.apply_under_tests(context.worktree, &self.old_tests.tree).await?;
        let old_outcome = match run_probes(context.worktree, &self.old_tests.probes, &old_tree, None).await? {
            Some(outcome @ MutantOutcome::Detected { .. }) => outcome,
            Some(MutantOutcome::Survived) => return Ok(false),
            None => return Ok(!self.old_tests.probes.is_empty()),
        };
        if self.suite_probes.is_none() {
            self.suite_probes =
                Some(Probe::select_suites(context.worktree, context.verifier, &self.results, &tree).await?);
        }
        match run_probes(context.worktree, self.suite_probes.as_deref().unwrap_or_default(), &new_tree, None).await? {
            Some(MutantOutcome::Survived) => self.report.lost.push(candidate.create_result(old_outcome)),
            Some(outcome) => self.report.detected.push(candidate.create_result(outcome)),
            None => {}
        }
        Ok(true)
    }
}

/// The items take turns. One that is nearer to the tests gets more, and most if they name it less often than they did.
fn rank_candidates<'a>(change: &Change, items: &[SourceItem<'a>]) -> Vec<Candidate<'a>> {
    let mut mention_changes = HashMap::<&str, isize>::new();
    for file in change.list_files() {
        for word in file.diff.removed.iter().flat_map(|line| list_words(line)) {
            *mention_changes.entry(word).or_default() -= 1;
        }
        for word in file.diff.added.iter().flat_map(|(_, line)| list_words(line)) {
            *mention_changes.entry(word).or_default() += 1;
        }
    }
    let mut ranked_candidates = Vec::new();
    for item in items {
        // An error raised at a line shows no more than the line's other mutants do.
        let (mut aborts, mut candidates): (Vec<_>, Vec<_>) =
            item.list_candidates().into_iter().partition(Candidate::is_abort);
        aborts.retain(|abort| {
            abort.line != *item.definition.lines.start() && candidates.iter().all(|other| other.line != abort.line)
        });
        candidates.append(&mut aborts);
        let is_mentioned_less = mention_changes.get(item.definition.name.as_str()).is_some_and(|change| *change < 0);
        let weight = if is_mentioned_less { 1 } else { 2 + item.depth };
        for (index, candidate) in interleave_lines(candidates).into_iter().enumerate() {
            ranked_candidates.push(((index + 1) * weight, candidate));
        }
    }
    ranked_candidates.sort_by_key(|(rank, _)| *rank);
    ranked_candidates.into_iter().map(|(_, candidate)| candidate).collect()
}
