//! What one delivery holds while it is under way.

use std::collections::BTreeSet;

use agent_core::Usage;
use agent_git::Oid;
use agent_secrets::Scanner;
use agent_session::Stop;
use agent_verify::{CONFIG_FILES, Evidence, GateResult, GateStatus, Outcome, Plan, Problem, RunContext, TaskWorktree};

use super::Conclusion;
use super::review::ReviewState;
use super::round::Assessment;
use crate::reflection::Setbacks;
use crate::{Delivery, EnvironmentFault, Job, Result, open_worktree};

/// The lines at the end of a failed setup's output that describe the fault.
const FAULT_LINE_COUNT: usize = 3;

pub(super) struct Run<'j> {
    pub job: Job<'j>,
    pub worktree: TaskWorktree,
    pub base: Oid,
    pub base_tree: Oid,
    /// The agent's prompt, with the project's instructions as the base has them.
    pub instructions: String,
    /// The tree that the report describes.
    pub tree: Oid,
    pub report: Delivery,
    /// Of `tree`, once it has been verified.
    pub assessment: Option<Assessment>,
    /// As the verifier last had it.
    pub plan: Plan,
    /// `None` if there is to be no review.
    pub review: Option<ReviewState>,
    /// The problems that the worker has been told of.
    pub told_problems: Vec<Problem>,
    pub failed_round_count: u32,
    pub setbacks: Setbacks,
}

impl<'j> Run<'j> {
    /// Checks the base out, and runs none of the project's code yet.
    pub async fn open(mut job: Job<'j>) -> Result<Self> {
        job.session.events = job.session.events.knowing(Scanner::with_marker_log());
        let base = job.admit().await?;
        let Job { repo, host, ref session, .. } = job;
        let context = RunContext { events: session.events.clone(), cancel: session.cancel.clone() };
        let overrides = job.build_overrides();
        let (worktree, base_tree) =
            tokio::join!(open_worktree(host, repo, &base, context, &overrides), repo.tree_of(&base));
        let mut worktree = worktree?;
        let base_tree = base_tree?;
        // The values of the credential files are known only now.
        job.task.redact(&session.events);
        worktree.freeze_paths(&job.terms.frozen);
        worktree.snapshots = job.terms.snapshots.clone();
        let instructions = session.profile.prompt(Some(&worktree.open_files()?.directory), worktree.get_directory())?;

        let report = Delivery {
            outcome: Outcome::Failed,
            reason: None,
            task: job.task.id.clone(),
            branch: None,
            commit: None,
            base: base.clone(),
            kept: None,
            evidence: Evidence::default(),
            left_out: BTreeSet::new(),
            summary: String::new(),
            refinements: 0,
            model: session.model.name().to_owned(),
            session: None,
            sandbox: worktree.start_sandbox().await?,
            usage: Usage::default(),
            review_usage: Usage::default(),
            solution: None,
            attempts: Vec::new(),
            lessons: Vec::new(),
            stop: None,
            environment_fault: None,
        };
        Ok(Self {
            job,
            worktree,
            base,
            tree: base_tree.clone(),
            base_tree,
            instructions,
            report,
            assessment: None,
            plan: Plan::default(),
            review: None,
            told_problems: Vec::new(),
            failed_round_count: 0,
            setbacks: Setbacks::default(),
        })
    }

    /// For a delivery from `HEAD`. Looking takes as long as making the worktree, so nothing waits for it.
    pub fn mention_uncommitted(&self) -> impl Future<Output = ()> + use<'j> {
        let (repo, events) = (self.job.repo, self.job.session.events.clone());
        let head = self.job.terms.base.is_none().then(|| self.base.clone());
        let is_tracked = |name: &&str| self.worktree.tracked_paths.iter().any(|path| path.as_os_str() == *name);
        // Git does not list one that it ignores as uncommitted.
        let unshared =
            CONFIG_FILES.into_iter().find(|name| repo.root().join(name).exists()).filter(|it| !is_tracked(it));
        async move {
            let Some(head) = head else { return };
            let uncommitted = repo.uncommitted().await.unwrap_or_default();
            if let Some(name) = unshared {
                events.warn(format!("{name} does not apply until you commit it"));
            } else if let Some(file) =
                uncommitted.iter().find(|path| CONFIG_FILES.iter().any(|name| path.as_os_str() == *name))
            {
                events.warn(format!("your changes to {} do not apply until you commit them", file.display()));
            } else if !uncommitted.is_empty() {
                events.note(format!("working from commit {head:.8}; your uncommitted changes are not part of it"));
            }
        }
    }

    /// For a change on which setup has failed: the fault, if the registry is away or the base's setup fails too by now.
    pub async fn find_setup_fault(&mut self) -> Result<Option<EnvironmentFault>> {
        let is_failed_setup = |gate: &&GateResult| gate.is_setup() && gate.status == GateStatus::Failed;
        let Some(setup) = self.report.evidence.gates.first().filter(is_failed_setup) else { return Ok(None) };
        if setup.is_registry_outage() {
            return Ok(Some(describe_setup_fault(setup)));
        }
        let base_setup = self.worktree.switch_to_tree(&self.base_tree).await?;
        Ok(base_setup.as_ref().filter(is_failed_setup).map(describe_setup_fault))
    }

    pub fn blame_environment(&mut self, setup: GateResult) -> Conclusion {
        let reason = match setup.status {
            GateStatus::Cancelled => Stop::Cancelled.to_string(),
            status => format!(
                "setup {status} before any change, so the fault is in the environment and the model was not asked\n\
                 hint: mend what its output names, or commit a .git-agent.yaml with another `setup:`"
            ),
        };
        if setup.status != GateStatus::Cancelled {
            self.report.environment_fault = Some(describe_setup_fault(&setup));
        }
        self.report.evidence.gates.push(setup);
        Conclusion::from_failure(reason)
    }
}

fn describe_setup_fault(setup: &GateResult) -> EnvironmentFault {
    let lines: Vec<_> = setup.output.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let last_lines = &lines[lines.len().saturating_sub(FAULT_LINE_COUNT)..];
    let output = if lines.is_empty() { "it printed nothing".to_owned() } else { last_lines.join(" ") };
    EnvironmentFault::Setup { output }
}
