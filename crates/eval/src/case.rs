//! A commit of the past as a task: its tests on its parent's code, and what they must say once the task is solved.

use std::collections::BTreeSet;
use std::sync::Arc;

use agent_delivery::{Adapter, Result, create_verifier, open_worktree};
use agent_git::{Logged, Oid, Repo};
use agent_sandbox::Host;
use agent_toolchains::Gate;
use agent_verify::{GateResult, GateStatus, Manifests, Outcome, Plan, RunContext, Step, TaskWorktree, Verifier};
use serde::Serialize;

#[derive(Clone, Serialize)]
pub struct EvalCase {
    pub commit: Oid,
    /// The commit's message.
    pub task: String,
    /// Those that fail at the start and pass with the commit.
    pub tests: Vec<String>,
    /// The tree to start from.
    #[serde(skip)]
    pub start: Oid,
    /// The commit's tree.
    #[serde(skip)]
    pub solution: Oid,
    /// The commit's setup and gates.
    #[serde(skip)]
    pub adapter: Adapter,
    /// The gates that decide, with their results on the solution.
    #[serde(skip)]
    expected_results: Vec<(Gate, GateResult)>,
}

/// Why a commit is no case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("its parent is not here")]
    NoParent,
    #[error("it changes only tests")]
    OnlyTests,
    #[error("its setup fails")]
    SetupFails,
    #[error("no test passes on it")]
    NoPassingTest,
    #[error("its setup fails without it")]
    SetupFailsAtStart,
    #[error("no test fails without it")]
    NoFailingTest,
    #[error("it has no message")]
    NoMessage,
}

impl EvalCase {
    /// `commit` has one parent.
    pub async fn from_commit(
        host: &Arc<Host>,
        repo: &Repo,
        commit: &Logged,
        adapter: &Adapter,
        context: RunContext,
    ) -> Result<Result<Self, Rejection>> {
        let mut worktree = open_worktree(host, repo, &commit.id, context, &adapter.build_overrides()).await?;
        let case = Self::build(&mut worktree, commit).await;
        worktree.release().await?;
        case
    }

    async fn build(worktree: &mut TaskWorktree, commit: &Logged) -> Result<Result<Self, Rejection>> {
        let repo = worktree.get_repo().clone();
        let Some(parent_tree) = repo.resolve(&format!("{}^^{{tree}}", commit.id)).await? else {
            return Ok(Err(Rejection::NoParent));
        };
        let solution = repo.tree_of(&commit.id).await?;
        let reader = create_plain_verifier(worktree, &solution)?;
        let change = reader.read_change(worktree, &parent_tree, &solution).await?;
        let start = change.build_tree_with_base_code(&repo, Manifests::Changed).await?;
        // As any answer will be: with the tests that it was given.
        let scored_tree =
            reader.read_change(worktree, &start, &solution).await?.build_tree_with_base_tests(&repo, &[]).await?;
        if scored_tree == start {
            return Ok(Err(Rejection::OnlyTests));
        }
        worktree.start_sandbox().await?;
        if worktree.set_up_base(&commit.id, &solution).await?.is_some()
            || worktree.switch_to_tree(&scored_tree).await?.is_some()
        {
            return Ok(Err(Rejection::SetupFails));
        }
        let mut verifier = create_plain_verifier(worktree, &scored_tree)?;
        verifier.run_baseline(worktree).await?;
        let expected_results = verifier.list_usable_test_gates();
        if expected_results.is_empty() {
            return Ok(Err(Rejection::NoPassingTest));
        }
        verifier.set_baseline(&expected_results);
        let reports = verifier.verify(worktree, &start, &[Step::Gates]).await?.reports;
        if reports.failed_setup.is_some() {
            return Ok(Err(Rejection::SetupFailsAtStart));
        }
        let has_flaky_test = reports.gates.as_ref().is_some_and(|report| !report.flaky_tests.is_empty());
        let mut tests = Vec::new();
        for ((result, _), (_, expected)) in reports.list_gate_runs().zip(&expected_results) {
            if result.status == GateStatus::Failed && !has_flaky_test {
                tests.extend(
                    (&result.list_failed_names() - &expected.list_failed_names()).into_iter().map(str::to_owned),
                );
            }
        }
        let task = strip_trailers(&commit.message);
        if tests.is_empty() {
            return Ok(Err(Rejection::NoFailingTest));
        } else if task.is_empty() {
            return Ok(Err(Rejection::NoMessage));
        }
        let config = &worktree.config;
        let adapter = Adapter { setup: config.setup.clone(), gates: Some(config.gates.clone()), produce: None };
        Ok(Ok(Self { commit: commit.id.clone(), task, tests, start, solution, adapter, expected_results }))
    }

    /// Whether the tree `answer` solves it, with the tests as they were given. `base` is a commit of the start.
    pub async fn is_solved_by(
        &self,
        host: &Arc<Host>,
        repo: &Repo,
        [base, answer]: [&Oid; 2],
        context: RunContext,
    ) -> Result<bool> {
        let mut worktree = open_worktree(host, repo, base, context, &self.adapter.build_overrides()).await?;
        let is_solved = self.score_answer(&mut worktree, base, answer).await;
        worktree.release().await?;
        is_solved
    }

    async fn score_answer(&self, worktree: &mut TaskWorktree, base: &Oid, answer: &Oid) -> Result<bool> {
        let mut verifier = create_plain_verifier(worktree, &self.start)?;
        verifier.set_baseline(&self.expected_results);
        let change = verifier.read_change(worktree, &self.start, answer).await?;
        let scored_tree = change.build_tree_with_base_tests(worktree.get_repo(), &[]).await?;
        worktree.set_up_base(base, &self.start).await?;
        let verification = verifier.verify(worktree, &scored_tree, &[Step::Gates, Step::BaseTests]).await?;
        let has_all_tests =
            verification.reports.base_tests.as_ref().is_some_and(|report| report.vanished_tests.is_empty());
        Ok(has_all_tests && verifier.decide(&verification).outcome != Outcome::Failed)
    }
}

fn create_plain_verifier(worktree: &TaskWorktree, base_tree: &Oid) -> Result<Verifier> {
    create_verifier(worktree, base_tree, Plan::default(), BTreeSet::new())
}

fn strip_trailers(message: &str) -> String {
    let is_trailer = |line: &&str| agent_core::pattern!(r"^[A-Z][a-z]+(-[A-Za-z]+)+: ").is_match(line);
    Vec::from_iter(message.lines().filter(|line| !is_trailer(line))).join("\n").trim().to_owned()
}
