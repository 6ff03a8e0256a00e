//! The way through: worktree, setup, baseline, plan, session, verification, and round again until there is a verdict.

mod record;
mod review;
mod round;
mod run;

use std::ops::ControlFlow;

use agent_session::{Purpose, Session, SessionOptions, Stop, Workspace};
use agent_verify::{GateComparison, Outcome, Plan, Problem, ReviewMode, Step, TaskKind, Verifier};

use crate::reviewer::Reviewer;
use crate::worktree::SetupRefresher;
use crate::{Delivery, EnvironmentFault, Job, Producer, Result, create_verifier, prompts};
use review::ReviewState;
use run::Run;

/// How a delivery ends: the verifier's verdict, or what kept it from reaching one.
#[derive(Clone)]
struct Conclusion {
    outcome: Outcome,
    reason: Option<String>,
}

impl Conclusion {
    fn from_failure(reason: impl ToString) -> Self {
        Self { outcome: Outcome::Failed, reason: Some(reason.to_string()) }
    }
}

/// Adds one branch, or one private ref, to the job's repository, and changes nothing else in it.
pub async fn deliver(job: Job<'_>) -> Result<Delivery> {
    let mut run = Run::open(job).await?;
    let remark = run.mention_uncommitted();
    let conclusion = tokio::join!(Box::pin(run.do_work()), remark).0?;
    run.record(conclusion).await
}

impl Run<'_> {
    /// After an error the work stays in the slot, where the next delivery finds and saves it.
    async fn do_work(&mut self) -> Result<Conclusion> {
        if let Some(setup) = self.worktree.set_up_base(&self.base, &self.base_tree).await? {
            return Ok(self.blame_environment(setup));
        }
        let task = &self.job.task;
        let plan = Plan::from_task(&task.text, task.kind, task.checks.clone());
        let mut verifier = create_verifier(&self.worktree, &self.base_tree, plan, task.markers.clone())?;
        if task.kind != Some(TaskKind::Research) {
            verifier.run_baseline(&mut self.worktree).await?;
        }
        let blocking_gates = verifier.list_blocking_gates();
        let base_fault =
            (!blocking_gates.is_empty()).then_some(EnvironmentFault::FailingBase { gates: blocking_gates });
        if let Some(fault) = base_fault.as_ref().filter(|_| self.job.terms.requires_passing_base) {
            self.report.environment_fault = Some(fault.clone());
            let hint = "repair it, or retry this task if that is what it is for";
            return Ok(Conclusion::from_failure(format!("{fault}\nhint: {hint}")));
        }
        let start = self.job.terms.start.as_ref();
        self.worktree.begin_task(&self.job.task.id, &self.base, start.map(|start| &start.tree)).await?;
        // The model is not asked to take back what the guard finds in published work, which may be a person's.
        if let Some(start) = start.filter(|start| start.revision.is_some()) {
            let verification = verifier.verify(&mut self.worktree, &start.tree, &[Step::Guard]).await?;
            self.tree = verification.tree.clone();
            self.report.evidence = verifier.collect_evidence(&verification);
            self.told_problems.extend(self.report.evidence.findings.iter().cloned().map(Problem::Finding));
        }
        let conclusion = match self.job.adapter.produce.clone() {
            Some(produce) => self.run_adapter_rounds(&verifier, &*produce).await?,
            None => self.run_model_rounds(&mut verifier).await?,
        };
        self.plan = verifier.plan;
        if conclusion.outcome == Outcome::Failed && self.fails_only_as_base_does() {
            self.report.environment_fault = base_fault;
        } else if conclusion.outcome == Outcome::Failed {
            self.report.environment_fault = self.find_setup_fault().await?;
        }
        Ok(conclusion)
    }

    async fn run_model_rounds(&mut self, verifier: &mut Verifier) -> Result<Conclusion> {
        let profile = &self.job.session.profile;
        let workspace = Workspace::under(self.job.host, self.worktree.build_model_policy(), profile)?;
        let purpose = Purpose::Delivery { title: self.job.task.title().into(), task: Some(self.job.task.id().into()) };
        let lessons = self.job.session.recall(&self.job.task.text).await;
        let mut session = Session::start(self.job.session.clone(), &self.instructions, workspace, purpose);
        self.start_review(verifier, session.id()).await?;
        let mut prompt =
            lessons + &prompts::build_opening(&self.job, &self.worktree, session.get_workspace(), verifier);
        let (stop, conclusion) = loop {
            self.worktree.hand_to_worker().await?;
            let stop = session.prompt(prompt, Some(&mut SetupRefresher(&mut self.worktree))).await;
            session.stop_processes().await;
            match self.conclude_round(verifier, &stop, session.written_files()).await? {
                ControlFlow::Continue(feedback) => prompt = feedback,
                ControlFlow::Break(conclusion) => break (stop, conclusion),
            }
        };
        self.report.session = Some(session.id().to_owned());
        self.report.usage = session.usage();
        if let Some(review) = &self.review {
            self.report.review_usage = review.reviewer.usage;
            self.report.usage = [session.usage(), review.reviewer.usage].into_iter().sum();
        }
        self.report.model = session.options.model.name().to_owned();
        session.end(&stop).await;
        // A limit that ended only an optional round has not ended the work.
        let is_finished = conclusion.outcome == Outcome::Verified;
        self.report.stop = Some(if is_finished { Stop::Finished(self.report.summary.clone()) } else { stop });
        Ok(conclusion)
    }

    /// Has the plan made, unless there is to be no review.
    async fn start_review(&mut self, verifier: &mut Verifier, worker_session_id: &str) -> Result<()> {
        if self.worktree.config.review == ReviewMode::Off || self.job.task.kind == Some(TaskKind::Research) {
            return Ok(());
        }
        let model = self.job.verification.review_model.as_ref().unwrap_or(&self.job.session.model).clone();
        let mut reviewer = Reviewer::new(SessionOptions { model, ..self.job.session.clone() }, worker_session_id);
        let briefing = self.job.terms.start.as_ref().map_or("", |start| &start.briefing);
        let plan_note = reviewer.complete_plan(&self.worktree, verifier, briefing).await?;
        self.review = Some(ReviewState::new(reviewer, plan_note));
        Ok(())
    }

    async fn run_adapter_rounds(&mut self, verifier: &Verifier, produce: &Producer) -> Result<Conclusion> {
        self.report.model = "adapter".into();
        let mut text = self.job.task.text.clone();
        loop {
            self.worktree.hand_to_worker().await?;
            let directory = self.worktree.get_directory().to_owned();
            let stop = match self.job.session.cancel.run_until_cancelled(produce(directory, text)).await {
                Some(Ok(summary)) => Stop::Finished(summary),
                Some(Err(reason)) => Stop::GaveUp(reason),
                None => Stop::Cancelled,
            };
            match self.conclude_round(verifier, &stop, Vec::new()).await? {
                ControlFlow::Continue(feedback) => text = feedback,
                ControlFlow::Break(conclusion) => return Ok(conclusion),
            }
        }
    }

    /// Whether a change was made, and all that blocks it are gates which fail on the base with no new fault.
    fn fails_only_as_base_does(&self) -> bool {
        let Some(assessment) = &self.assessment else { return false };
        let mut blocking_problems = assessment.list_blocking_problems().peekable();
        let mut comparisons = assessment.verification.reports.list_gate_runs().map(|(_, comparison)| comparison);
        blocking_problems.peek().is_some()
            && blocking_problems.all(|problem| matches!(problem, Problem::GateFails(_)))
            && assessment.verification.reports.gates.as_ref().is_some_and(|gates| !gates.has_required_failure())
            && comparisons.all(|comparison| comparison != GateComparison::NewFailure)
    }
}
