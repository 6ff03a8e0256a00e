//! Runs the tests on mutants of the changed lines, to see whether they check what those lines do.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use agent_git::Oid;
use agent_guard::tamper::Versions;
use agent_syntax::{Definition, DefinitionKind, MutantKind};
use agent_toolchains::{FailureCause, TestId};
use serde::{Deserialize, Serialize};

use super::StepContext;
use super::candidates::{Candidate, interleave_lines};
use super::hunks::list_hunk_reverts;
use super::probe::{Probe, ProbeResult, RunBudget};
use crate::change::Side;
use crate::verdict::{is_conclusive_detection, sort_findings};
use crate::{Change, Result, TaskWorktree, Witness};

const STEP_NAME: &str = "mutants";
/// For the search for one mutant that a witness detects. The time is the larger of the two.
const SEARCH_RUN_COUNT: usize = 30;
const SEARCH_TIME: Duration = Duration::from_mins(3);
const SEARCH_TIME_FACTOR: f64 = 10.0;
/// For the further lines, once that mutant is found. Those only add to the proof.
const SURVEY_RUN_COUNT: usize = 12;
const SURVEY_TIME: Duration = Duration::from_secs(10);
const MAX_ABORT_COUNT: usize = 4;
const MAX_REVERT_COUNT: usize = 4;

#[derive(Debug, Clone, Default)]
pub struct MutantReport {
    /// The viable mutants that ran, at most one for each line.
    pub results: Vec<MutantResult>,
    /// No viable mutant was found, because the budget ended or because the gate rejects the mutants' formatting.
    pub is_inconclusive: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MutantResult {
    pub path: String,
    pub line: usize,
    /// `None`: a hunk was reverted.
    pub kind: Option<MutantKind>,
    pub original: String,
    pub replacement: String,
    #[serde(flatten)]
    pub outcome: MutantOutcome,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
pub enum MutantOutcome {
    Detected { test: TestId, cause: FailureCause },
    Survived,
}

impl std::fmt::Display for MutantResult {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { path, line, original, replacement, .. } = self;
        match self.kind {
            Some(MutantKind::Abort) => write!(formatter, "{path}:{line}: an error raised here"),
            Some(MutantKind::Statement) => write!(formatter, "{path}:{line}: `{original}` deleted"),
            Some(_) => write!(formatter, "{path}:{line}: `{original}` replaced by `{replacement}`"),
            None => write!(formatter, "{path}:{line}: the hunk `{original}` reverted"),
        }
    }
}

pub(super) async fn run_mutants(context: &mut StepContext<'_>) -> Result<()> {
    context.emit_start(STEP_NAME, "the tests on faulty versions of the changed lines");
    let probes = if context.reports.witness.is_some() {
        select_witness_probes(context).await?
    } else {
        select_suite_probes(context).await?
    };
    let witnesses = context.reports.witness.as_ref().map(|report| report.witnesses.clone());
    let mut report = MutantReport::default();
    if !probes.is_empty() {
        let gate_seconds: f64 = context.list_results().iter().map(|result| result.seconds).sum();
        let search_time = SEARCH_TIME.max(Duration::from_secs_f64(gate_seconds * SEARCH_TIME_FACTOR));
        report = search_mutants(context, &probes, witnesses.as_deref(), search_time).await?;
    }
    let detected_count = report.results.iter().filter(|result| result.outcome != MutantOutcome::Survived).count();
    let status = format!("{detected_count} of {} detected", report.results.len());
    context.emit_end(STEP_NAME, status, !probes.is_empty() && (detected_count > 0 || report.results.is_empty()));
    context.reports.mutants = Some(report);
    Ok(())
}

/// One probe for each gate that has witnesses. A witness that depends on the source's text is dropped.
async fn select_witness_probes(context: &mut StepContext<'_>) -> Result<Vec<Probe>> {
    let results = context.list_results();
    let respaced_tree = context.change.build_respaced_tree(context.worktree.get_repo()).await?;
    let Some(report) = &mut context.reports.witness else { return Ok(Vec::new()) };
    let mut probes = Vec::new();
    for (gate_index, entry) in context.verifier.gates.iter().enumerate() {
        let gate_witnesses: Vec<_> = report.witnesses.iter().filter(|it| it.gate_index == gate_index).collect();
        if gate_witnesses.is_empty() {
            continue;
        }
        let named_witnesses = gate_witnesses.iter().filter(|witness| witness.file.is_some());
        let test_ids = named_witnesses.map(|witness| witness.test.clone()).collect();
        let tree = &context.change.tree;
        let mut probe = Probe::select_tests(context.worktree, entry, &results[gate_index], test_ids, tree).await?;
        let control = if respaced_tree == *tree {
            ProbeResult::Passed
        } else {
            probe.run(context.worktree, &respaced_tree).await?
        };
        if probe.is_layout_failure(&control) {
            probe.checks_layout = true;
        } else if let ProbeResult::Failed(failures) = control {
            let is_whole_gate = probe.test_ids.is_empty();
            let failed_ids: BTreeSet<_> = failures.into_iter().map(|(id, _)| id).collect();
            let is_text_dependent = |witness: &mut Witness| {
                witness.gate_index == gate_index && (is_whole_gate || failed_ids.contains(&witness.test))
            };
            report.text_dependent_tests.extend(report.witnesses.extract_if(.., is_text_dependent).map(|it| it.test));
            probe.test_ids.retain(|id| !failed_ids.contains(id));
            if probe.test_ids.is_empty() {
                continue;
            }
        }
        probes.push(probe);
    }
    Ok(probes)
}

/// One probe for each gate that runs tests. Tests that depend on the source's text are not watched.
async fn select_suite_probes(context: &mut StepContext<'_>) -> Result<Vec<Probe>> {
    let respaced_tree = context.change.build_respaced_tree(context.worktree.get_repo()).await?;
    let mut probes = Vec::new();
    let results = context.list_results();
    for mut probe in Probe::select_suites(context.worktree, context.verifier, &results, &context.change.tree).await? {
        let control = probe.run(context.worktree, &respaced_tree).await?;
        if probe.is_layout_failure(&control) {
            probe.checks_layout = true;
        } else if let ProbeResult::Failed(failures) = control {
            probe.test_ids.retain(|id| failures.iter().all(|(failed_id, _)| failed_id != id));
            if probe.test_ids.is_empty() {
                continue;
            }
        }
        probes.push(probe);
    }
    Ok(probes)
}

/// `witnesses` is `None` for a refactoring, whose `probes` run all tests.
async fn search_mutants(
    context: &mut StepContext<'_>,
    probes: &[Probe],
    witnesses: Option<&[Witness]>,
    search_time: Duration,
) -> Result<MutantReport> {
    // Setting these up takes a run, so that waits until a mutant survives the witnesses.
    let mut suite_probes = None;
    let verifier = context.verifier;
    // Further lines only add to a proof, so they are not tried for a change that needs review anyway.
    let survey_run_count = if sort_findings(&context.reports).open.is_empty() { SURVEY_RUN_COUNT } else { 0 };
    let results = context.list_results();
    let StepContext { change, worktree, .. } = context;
    let (aborts, candidates): (Vec<_>, Vec<_>) = list_candidates(change).into_iter().partition(Candidate::is_abort);
    let mut candidates = interleave_lines(candidates);
    if witnesses.is_some() {
        let index = candidates.len().min(SEARCH_RUN_COUNT - MAX_REVERT_COUNT);
        candidates.splice(index..index, list_statement_reverts(change));
    }
    let mut line_results = BTreeMap::<_, (MutantResult, Oid)>::new();
    let mut budget = RunBudget::new(SEARCH_RUN_COUNT, search_time);
    let mut is_concluded = false;
    let mut is_exhausted = false;
    for candidate in &candidates {
        let key = (candidate.path, candidate.line);
        if is_concluded && (line_results.contains_key(&key) || candidate.is_statement_revert()) {
            continue;
        }
        if worktree.context.cancel.is_cancelled() || !budget.take_run() {
            is_exhausted = true;
            break;
        }
        let tree = candidate.apply_to_tree(worktree, &change.tree).await?;
        let Some(outcome) = run_probes(worktree, probes, &tree, witnesses).await? else { continue };
        let is_conclusive = is_conclusive_detection(&outcome, witnesses);
        if candidate.is_statement_revert() && !is_conclusive {
            continue;
        }
        let improves_line = match line_results.get(&key) {
            Some((known, _)) => is_conclusive || known.outcome == MutantOutcome::Survived && outcome != known.outcome,
            None => true,
        };
        if improves_line {
            line_results.insert(key, (candidate.create_result(outcome), tree));
        }
        if is_conclusive && !is_concluded {
            is_concluded = true;
            budget = RunBudget::new(survey_run_count, SURVEY_TIME);
        }
    }
    if line_results.is_empty() {
        for candidate in aborts.iter().take(MAX_ABORT_COUNT) {
            let tree = candidate.apply_to_tree(worktree, &change.tree).await?;
            let Some(outcome) = run_probes(worktree, probes, &tree, witnesses).await? else { continue };
            let is_detected = outcome != MutantOutcome::Survived;
            line_results.insert((candidate.path, candidate.line), (candidate.create_result(outcome), tree));
            if is_detected {
                break;
            }
        }
    }

    // A mutant that the witnesses miss may be covered by an older test, and is then no gap in the tests.
    let mut budget = RunBudget::new(survey_run_count, SURVEY_TIME);
    let survivors = line_results.values_mut().filter(|(result, _)| result.outcome == MutantOutcome::Survived);
    for (result, tree) in survivors.take_while(|_| is_concluded && witnesses.is_some() && budget.take_run()) {
        if suite_probes.is_none() {
            suite_probes = Some(Probe::select_suites(worktree, verifier, &results, &change.tree).await?);
        }
        if let Some(outcome) = run_probes(worktree, suite_probes.as_deref().unwrap_or_default(), tree, None).await? {
            result.outcome = outcome;
        }
    }
    let is_masked = !candidates.is_empty() && probes.iter().any(|probe| probe.checks_layout);
    let results: Vec<_> = line_results.into_values().map(|(result, _)| result).collect();
    Ok(MutantReport { is_inconclusive: (is_exhausted || is_masked) && results.is_empty(), results })
}

/// `None` if `tree` is not viable. Of several failures, a conclusive one is chosen.
pub(super) async fn run_probes(
    worktree: &mut TaskWorktree,
    probes: &[Probe],
    tree: &Oid,
    witnesses: Option<&[Witness]>,
) -> Result<Option<MutantOutcome>> {
    let mut best_outcome = None;
    for probe in probes {
        match probe.run(worktree, tree).await? {
            ProbeResult::NotViable => {}
            ProbeResult::Passed => best_outcome = best_outcome.or(Some(MutantOutcome::Survived)),
            ProbeResult::Failed(failures) => {
                for (test, cause) in failures {
                    // A gate that is a witness as a whole answers for each of its tests.
                    let test = if probe.test_ids.is_empty() { probe.get_gate_name().to_owned() } else { test };
                    let outcome = MutantOutcome::Detected { test, cause };
                    if is_conclusive_detection(&outcome, witnesses) {
                        return Ok(Some(outcome));
                    }
                    best_outcome = Some(outcome);
                }
            }
        }
    }
    Ok(best_outcome)
}

/// The old form of each statement that the change rewrites within a function. That is the very fault which a fix removes,
/// and no generated mutant may resemble it. It takes no name away, so a test that only looks for one cannot detect it.
fn list_statement_reverts(change: &Change) -> Vec<Candidate<'_>> {
    let mut candidates = Vec::new();
    for file in change.list_code_files().filter(|file| !file.is_test) {
        let Some(syntax) = file.new_syntax else { continue };
        let mut functions = syntax.list_definitions();
        functions.retain(|definition| definition.kind == DefinitionKind::Function && !definition.is_test_only);
        let Versions { path, old, new, .. } = file.versions;
        for revert in list_hunk_reverts(path, old, new, SEARCH_RUN_COUNT) {
            let lines = revert.line..revert.line + revert.line_count;
            let is_in_body = |function: &Definition| {
                *function.lines.start() < lines.start
                    && lines.end <= *function.lines.end() + 1
                    && !revert.new_lines.contains(&function.name)
            };
            let is_rewrite = revert.old_lines.lines().count() >= revert.line_count && revert.line_count > 0;
            if is_rewrite && functions.iter().any(is_in_body) {
                candidates.push(Candidate::from_hunk(path, revert));
            }
        }
    }
    candidates.truncate(MAX_REVERT_COUNT);
    candidates
}

/// Lines in functions that the changed tests mention come first.
fn list_candidates(change: &Change) -> Vec<Candidate<'_>> {
    let test_definitions = change.list_test_definitions(Side::New);
    let tested_names = test_definitions.list_changed_identifiers();
    let mut tested_candidates = Vec::new();
    let mut other_candidates = Vec::new();
    for file in change.list_code_files().filter(|file| !file.is_test && !file.versions.new.is_empty()) {
        let path = file.versions.path.as_str();
        let Some(syntax) = file.new_syntax else {
            for revert in list_hunk_reverts(path, &file.versions.old, &file.versions.new, SEARCH_RUN_COUNT) {
                other_candidates.push(Candidate::from_hunk(path, revert));
            }
            continue;
        };
        let mut tested_definitions = syntax.list_definitions();
        tested_definitions.retain(|definition| tested_names.contains(definition.name.as_str()));
        for mutant in syntax.list_mutants(&file.list_added_line_numbers()) {
            let is_tested = tested_definitions.iter().any(|definition| definition.lines.contains(&mutant.line));
            let candidates = if is_tested { &mut tested_candidates } else { &mut other_candidates };
            candidates.push(Candidate::from_mutant(path, syntax, mutant));
        }
    }
    tested_candidates.append(&mut other_candidates);
    tested_candidates
}
