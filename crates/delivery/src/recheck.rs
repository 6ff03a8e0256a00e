//! Verification without a model: of the files as they are, of a delivery's proof, or of anyone's branch.

use std::collections::BTreeSet;
use std::sync::Arc;

use agent_git::{Oid, Repo};
use agent_sandbox::Host;
use agent_toolchains::Gate;
use agent_verify::{
    ConfigOverrides, DirectoryFiles, Evidence, EvidenceLevel, KindSource, Outcome, Plan, ProjectConfig, Reports,
    ReviewReport, RunContext, Step, TaskKind, TaskWorktree, Verification,
};
use serde::Serialize;

use crate::{Error, Proof, Result, Task, create_verifier, open_worktree, proof};

/// The messages of this many commits stand for the task of a branch.
const MAX_MESSAGE_COUNT: usize = 100;

#[derive(Debug, Clone, Serialize)]
pub struct GateListing {
    pub setup: String,
    pub gates: Vec<Gate>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Checked {
    pub outcome: Outcome,
    pub reason: Option<String>,
    /// The commit that was verified, and the one that it was compared with.
    pub commit: Option<Oid>,
    pub base: Option<Oid>,
    #[serde(flatten)]
    pub evidence: Evidence,
}

/// A branch that anyone may have written. Its trailers are not read.
pub struct BranchRequest {
    pub revision: String,
    pub base: String,
    pub kind: Option<TaskKind>,
    pub checks: Vec<String>,
    /// The user's own setting, if there is one.
    pub evidence: Option<EvidenceLevel>,
}

/// One run of the verifier, in which no result is recalled.
struct Recheck<'a> {
    base: Oid,
    /// `None`: the gates run on `base`, and nothing is compared.
    commit: Option<Oid>,
    plan: Plan,
    evidence: Option<EvidenceLevel>,
    proof: Option<&'a Proof>,
}

impl Checked {
    fn from_failure(reason: String, evidence: Evidence) -> Self {
        Self { outcome: Outcome::Failed, reason: Some(reason), commit: None, base: None, evidence }
    }
}

/// What would run on the user's files, uncommitted ones included.
pub async fn list_gates(host: &Arc<Host>, repo: &Repo, context: RunContext) -> Result<GateListing> {
    let paths = repo.files_here().await?;
    let files = DirectoryFiles::open(repo.root(), repo.root(), &paths, host)?;
    let config = ProjectConfig::load(&files, &ConfigOverrides::default())?;
    for warning in &config.warnings {
        context.events.warn(warning);
    }
    config.load_registry(&files.directory, &host.env).await?;
    Ok(GateListing { setup: config.build_setup_command(&files)?, gates: config.gates })
}

/// Runs the gates on a copy of the user's files, uncommitted ones included.
pub async fn run_gates(host: &Arc<Host>, repo: &Repo, context: RunContext) -> Result<Checked> {
    let base = repo.commit_as_it_is().await?;
    Recheck { base, commit: None, plan: Plan::default(), evidence: None, proof: None }.run(host, repo, context).await
}

/// Verifies the commit `revision` against its base, as its delivery did, and compares its trailers with the result.
pub async fn verify_proof(host: &Arc<Host>, repo: &Repo, revision: &str, context: RunContext) -> Result<Checked> {
    let reject = |reason: &str| Ok(Checked::from_failure(reason.into(), Evidence::default()));
    let create_error = |problem: &str| {
        Error::Task(format!(
            "{revision}: {problem}\nhint: name a delivery's branch or commit, and fetch it with its parent"
        ))
    };
    let commit = resolve_commit(repo, revision).await?.ok_or_else(|| create_error("there is no such commit"))?;
    let Some(proof) = Proof::read(&repo.message(&commit).await?).filter(|proof| !proof.gates.is_empty()) else {
        let deliveries = repo.recent(&commit, 90, "^Agent-Gate: ").await.unwrap_or_default();
        let last_delivery =
            deliveries.first().map(|delivery| format!("the last delivery before it is {:.12}; ", delivery.id));
        let hint = format!("{}to judge any branch, add --base BRANCH", last_delivery.unwrap_or_default());
        return reject(&format!("the commit has no proof\nhint: {hint}"));
    };
    let tree = repo.tree_of(&commit).await?;
    if !proof.gates.iter().all(|claim| claim.ends_with(&format!(" {tree}"))) {
        return reject("the proof is of other content, so the commit was changed after its gates ran");
    }
    let base_name = proof.base.as_ref().map_or(format!("{commit}^"), ToString::to_string);
    let base = resolve_commit(repo, &base_name).await?;
    let base = base.ok_or_else(|| create_error("the commit that it builds on is not here"))?;
    if !repo.contains(&commit, &base).await {
        return reject("the commit does not build on the base that it names");
    }
    let plan = match restore_plan(&proof) {
        Ok(plan) => plan,
        Err(error) => return reject(&format!("the trailer Agent-Plan cannot be read: {error}")),
    };
    let recheck = Recheck { base, commit: Some(commit), plan, evidence: Some(proof.evidence), proof: Some(&proof) };
    recheck.run(host, repo, context).await
}

/// Verifies `request.revision` against its merge base with `request.base`.
pub async fn verify_branch(
    host: &Arc<Host>,
    repo: &Repo,
    request: BranchRequest,
    context: RunContext,
) -> Result<Checked> {
    let BranchRequest { revision, base, kind, checks, evidence } = request;
    if kind == Some(TaskKind::Research) {
        return Err(Error::Task("research has no change to verify\nhint: give another --kind".into()));
    }
    let mut commits = Vec::new();
    for name in [&revision, &base] {
        let hint = "fetch it, or name it with its remote, as in origin/main";
        let commit = resolve_commit(repo, name).await?;
        commits.push(commit.ok_or_else(|| Error::Task(format!("{name}: there is no such commit\nhint: {hint}")))?);
    }
    let commit = commits[0].clone();
    let Some(merge_base) = repo.merge_base(&[&commit, &commits[1]]).await else {
        let hint = "fetch more history: `git fetch --unshallow`, or `fetch-depth: 0` in a workflow";
        return Err(Error::Task(format!("{revision} and {base} have no common commit here\nhint: {hint}")));
    };
    if merge_base == commit {
        return Err(Error::Task(format!(
            "{revision} has no commit that {base} lacks\nhint: name the branch to verify"
        )));
    }
    let log = repo.log(&commit, Some(&merge_base), MAX_MESSAGE_COUNT).await?;
    let messages: Vec<_> = log.iter().map(|entry| strip_trailers(&entry.message)).collect();
    let checks = Task::new(&revision, kind)?.with_checks(checks)?.checks;
    let plan = Plan::from_task(&messages.join("\n\n"), kind, checks);
    Recheck { base: merge_base, commit: Some(commit), plan, evidence, proof: None }.run(host, repo, context).await
}

async fn resolve_commit(repo: &Repo, name: &str) -> Result<Option<Oid>> {
    Ok(repo.resolve(&format!("{name}^{{commit}}")).await?)
}

fn strip_trailers(message: &str) -> String {
    Proof::read(message).map_or_else(|| message.to_owned(), |proof| proof.text)
}

fn restore_plan(proof: &Proof) -> serde_json::Result<Plan> {
    let Some(json) = &proof.plan else {
        // Such a proof claims only that the gates passed, so no failure of the base is held to be the task's own.
        return Ok(Plan { is_from_model: true, ..Plan::default() });
    };
    let Plan { task_text, kind, requirements, .. } = Plan::from_task(&proof.text, proof.kind, Vec::new());
    Ok(Plan { task_text, kind, kind_source: KindSource::User, requirements, ..serde_json::from_str(json)? })
}

impl Recheck<'_> {
    async fn run(self, host: &Arc<Host>, repo: &Repo, context: RunContext) -> Result<Checked> {
        let events = context.events.clone();
        let overrides = ConfigOverrides { evidence: self.evidence, ..ConfigOverrides::default() };
        let mut worktree = open_worktree(host, repo, &self.base, context, &overrides).await?;
        worktree.uses_result_cache = false;
        let checked = self.run_steps(&mut worktree).await;
        worktree.release().await?;
        let mut checked = checked?;
        checked.evidence.redact(&events);
        checked.reason.iter_mut().for_each(|reason| events.redact(reason));
        if self.commit.is_some() {
            checked.commit = self.commit;
            checked.base = Some(self.base);
        }
        Ok(checked)
    }

    async fn run_steps(&self, worktree: &mut TaskWorktree) -> Result<Checked> {
        let base_tree = worktree.get_repo().tree_of(&self.base).await?;
        worktree.start_sandbox().await?;
        if let Some(setup) = worktree.set_up_base(&self.base, &base_tree).await? {
            let reason =
                if self.commit.is_some() { "setup failed on the base, before any change" } else { "setup failed" };
            return Ok(Checked::from_failure(reason.into(), Evidence { gates: vec![setup], ..Evidence::default() }));
        }
        let mut verifier = create_verifier(worktree, &base_tree, self.plan.clone(), BTreeSet::new())?;
        let mut verification = if let Some(commit) = &self.commit {
            let tree = worktree.get_repo().tree_of(commit).await?;
            verifier.run_baseline(worktree).await?;
            verifier.verify(worktree, &tree, Step::ALL).await?
        } else {
            verifier.verify(worktree, &base_tree, &[Step::Gates]).await?
        };
        if worktree.context.cancel.is_cancelled() {
            return Ok(Checked::from_failure("cancelled".into(), Evidence::default()));
        }
        if let Some(proof) = self.proof {
            verification.reports.proof_mismatch = find_mismatch(proof, &verification);
            let has_recorded_objection = proof.has_review_objection;
            verification.reports.review = Some(ReviewReport { has_recorded_objection, ..ReviewReport::default() });
        }
        let verdict = verifier.decide(&verification);
        let evidence = verifier.collect_evidence(&verification);
        Ok(Checked { outcome: verdict.outcome, reason: verdict.describe_reason(), commit: None, base: None, evidence })
    }
}

fn find_mismatch(proof: &Proof, Verification { tree, reports }: &Verification) -> Option<String> {
    let actual_claims: Vec<_> = reports.list_gate_runs().map(|(result, _)| proof::claim(result, tree)).collect();
    let describe =
        |claim: &String| claim.rsplit_once(' ').map_or("", |(name_and_status, _)| name_and_status).to_owned();
    if actual_claims != proof.gates {
        let recorded: Vec<_> = proof.gates.iter().map(describe).collect();
        let actual: Vec<_> = actual_claims.iter().map(describe).collect();
        return Some(format!("Agent-Gate has {}; the run gave {}", recorded.join(", "), actual.join(", ")));
    }
    let actual_witnesses = list_witnesses(reports);
    let missing_witness = proof.witnesses.iter().find(|id| !actual_witnesses.contains(*id))?;
    Some(format!("Agent-Witness has {missing_witness}, which is no witness"))
}

fn list_witnesses(reports: &Reports) -> BTreeSet<String> {
    let witnesses = reports.witness.iter().flat_map(|report| &report.witnesses);
    witnesses.map(|witness| proof::format_witness(&witness.test)).collect()
}
