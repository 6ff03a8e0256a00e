//! One attempt at one task, or one further round on its delivery, under its lease.

use std::path::PathBuf;
use std::sync::Arc;

use agent_core::Event;
use agent_delivery::{Adapter, Delivery, Job, Proof, Task, Terms};
use agent_sandbox::Host;
use agent_session::{CustomTool, SessionOptions, Stop};
use agent_verify::{Outcome, TaskKind};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::attribution::Cause;
use super::concern::Concern;
use super::gauge::Gauge;
use super::{Ending, Member, Worked};
use crate::fields::one_line;
use crate::lease::{Blame, Lease, Record, State, Step};
use crate::project::Project;
use crate::{Agent, Board, Error, Fault, FaultKind, Fleet, Item, Outreach, Result, Stage};

pub(super) struct Assignment {
    pub fleet: Arc<Fleet>,
    pub host: Arc<Host>,
    pub project: Arc<Project>,
    pub member: Arc<Member>,
    pub stage: Stage,
    pub item: Item,
    pub kind: Option<TaskKind>,
    /// Commands that the work must pass.
    pub checks: Vec<String>,
    pub tool: Option<CustomTool>,
    pub frozen: Vec<PathBuf>,
    pub board: Option<Arc<dyn Board>>,
    /// What a further round is for.
    pub concern: Option<Concern>,
}

impl Assignment {
    pub async fn work(self, mut lease: Lease) -> Worked {
        let (events, claimed) = (&self.fleet.options.events, lease.record.clone());
        let mut worked = Worked {
            id: lease.id.clone(),
            title: claimed.about.title.clone(),
            repo: self.project.name.clone(),
            agent: self.member.name.clone(),
            round: claimed.rounds,
            base_tip: self.project.origin.tip().ok(),
            lessons: (Vec::new(), self.item.skills.clone()),
            ..Worked::default()
        };
        let title =
            self.concern.as_ref().map_or(worked.title.clone(), |it| format!("{}: {}", it.subject(), worked.title));
        events.emit(Event::TaskStart { task: worked.id.clone(), title, agent: worked.agent.clone() });
        let gauge = Arc::new(Gauge::new(&claimed, self.fleet.options.cancel.child_token()));
        let finished = CancellationToken::new();
        let attempt = async {
            let _finished = finished.drop_guard_ref();
            self.attempt(&worked.id, &claimed, &gauge).await
        };
        let (attempt, is_held) = tokio::join!(attempt, self.keep_alive(&mut lease, &gauge, &finished));

        worked.title = self.project.origin.scanner.redact(&worked.title).into_owned();
        let blame = match attempt {
            Ok((task, delivery)) => {
                (worked.usage, worked.kept, worked.reason) =
                    (delivery.usage, delivery.kept.clone(), delivery.reason.clone());
                let blame = match is_held {
                    true => self.conclude(&mut lease, (&task, &delivery), &gauge, &mut worked).await,
                    false => (worked.outcome = Ending::Lost, Blame::Task).1,
                };
                worked.delivery = Some(delivery);
                blame
            }
            Err(why) => self.blame_for(&why, gauge.spent() != claimed.spent, &mut worked),
        };
        if worked.outcome == Ending::Lost {
            worked.reason = Some("it was stopped or its lease was taken over, so nothing was published".into());
            if let Err(why) = lease.account(worked.usage.into()).await {
                self.warn(&lease, "its spend is not on record", &why);
            }
        }
        worked.reason = worked.reason.map(|reason| self.project.origin.scanner.redact(&reason).into_owned());
        if let Some(Cause::Fault { kind, message, .. }) = &worked.cause {
            let message = self.project.origin.scanner.redact(message).replace("\nhint: ", "; ");
            let count = claimed.fault.as_ref().map_or(0, |fault| fault.count).saturating_add(1);
            worked.fault = Some(Fault { kind: *kind, message: one_line(&message, 600), count });
        }
        if is_held && !worked.parked && matches!(worked.outcome, Ending::Failed | Ending::Asked | Ending::Released) {
            self.release(lease, blame, &gauge, &mut worked).await;
        }
        let detail =
            worked.pull.as_ref().or(worked.branch.as_ref()).or(worked.reason.as_ref()).cloned().unwrap_or_default();
        events.emit(Event::TaskEnd { task: worked.id.clone(), outcome: worked.outcome.to_string(), detail });
        self.learn_from(&worked).await;
        if let Some(board) = &self.board {
            board.worked(&worked).await;
        }
        worked
    }

    /// It is on no board, so nobody would come back for it. It is shown as `do` shows a delivery.
    pub fn is_single(&self) -> bool {
        self.board.is_none() && self.concern.is_none()
    }

    fn is_scheduled(&self) -> bool {
        crate::board::is_schedule(&self.item.board) && self.concern.is_none()
    }

    /// The member's, for this project.
    pub fn session(&self) -> SessionOptions {
        let (own, project) = (&self.member.session, &self.project);
        let events = own.events.knowing(project.origin.scanner.clone());
        let mut session = SessionOptions { events, project: project.identity.clone(), ..own.clone() };
        let agent = Agent { name: self.member.name.clone(), dir: own.profile.dir.clone() };
        session.extensions.on_demand = Outreach::within(&self.fleet, project, agent);
        let (member, plain) = (self.member.clone(), session.clone());
        session.extensions.learner = Some(Arc::new(move |lesson| {
            let (member, session) = (member.clone(), plain.clone());
            Box::pin(async move { member.vessel.learn(&session, &[lesson]).await })
        }));
        if self.member.vessel.commits_remotely() {
            session.extensions.acceptance = agent_profile::Acceptance::Never;
        }
        session
    }

    async fn attempt(&self, id: &str, claimed: &Record, gauge: &Arc<Gauge>) -> Result<(Task, Delivery)> {
        let (own, origin, limits) = (self.session(), &self.project.origin, self.fleet.options.limits);
        let events = if self.is_single() { own.events.clone() } else { own.events.within(id) };
        let listener = gauge.clone();
        let events = events.tapped(move |event| listener.hear(event, &limits));
        let mut session = SessionOptions { events, cancel: gauge.stop.clone(), ..own.clone() };
        let may_ask = self.concern.is_none() && self.board.as_ref().is_some_and(|board| board.takes_questions());
        let tools = self.tool.clone().into_iter().chain(may_ask.then(|| gauge.ask_tool()));
        session.extensions.tools.extend(tools.filter(|tool| own.profile.tools.find(&tool.spec.name).is_none()));

        let (text, footing, start) = self.footing(claimed).await?;
        let mut task = self.create_task(&text, claimed).await?.with_id(id);
        task.redact(&session.events);
        let repo =
            self.member.identity.as_ref().map_or(origin.repo.clone(), |identity| origin.repo.acting_as(identity));
        let base = Some(gauge.footing.get_or_init(|| footing).base.clone());
        let terms = Terms {
            base,
            frozen: self.frozen.clone(),
            private: true,
            is_errand: self.is_scheduled(),
            requires_passing_base: claimed.base_failure_count >= limits.attempts,
            start,
            ..Terms::default()
        };
        let mut jobs = Vec::new();
        for model in [&own.model].into_iter().chain(&self.member.rivals) {
            let session = SessionOptions { model: model.clone(), ..session.clone() };
            // Of attempts side by side, the first one's work is handed over.
            let snapshots = if jobs.is_empty() { gauge.progress.clone() } else { Default::default() };
            let (task, terms) = (task.clone(), Terms { snapshots, ..terms.clone() });
            jobs.push(Job {
                task,
                repo: &repo,
                host: &self.host,
                session,
                adapter: Adapter::default(),
                terms,
                verification: self.member.verification.clone(),
            });
        }
        let delivery = agent_delivery::deliver_best(jobs).await?;
        // The delivery has read the credential files.
        task.redact(&session.events);
        Ok((task, delivery))
    }

    /// A further round on a task that is on no board keeps the kind and the checks that its proof records.
    async fn create_task(&self, text: &str, claimed: &Record) -> Result<Task> {
        if self.board.is_none()
            && let Some(delivery) = &claimed.delivery
            && let Some(proof) = Proof::read(&self.project.origin.repo.message(&delivery.commit).await?)
        {
            let kind = proof.get_kind().filter(|kind| *kind != TaskKind::Research);
            return Ok(Task::new(text, kind)?.with_checks(proof.list_checks())?);
        }
        Ok(Task::new(text, self.kind)?.with_checks(self.checks.clone())?)
    }

    /// Publishes what is fit for that. The answer matters only if nothing is.
    async fn conclude(&self, lease: &mut Lease, work: (&Task, &Delivery), gauge: &Gauge, worked: &mut Worked) -> Blame {
        let (task, delivery) = work;
        if self.is_scheduled() && delivery.outcome == Outcome::Answered && delivery.commit.is_none() {
            match lease
                .step(lease.record.rest(lease.spent_before + delivery.usage.into(), Timestamp::now()), None)
                .await
            {
                Ok(Step::Taken) => {
                    (worked.outcome, worked.reason) = (Ending::Answered, Some(one_line(&delivery.summary, 600)))
                }
                Ok(_) => worked.outcome = Ending::Lost,
                Err(why) => return self.blame_for(&why, true, worked),
            }
        } else if delivery.outcome != Outcome::Failed {
            return self.publish(lease, task, delivery, worked).await;
        } else if let Some((board, question)) = self.board.as_ref().zip(gauge.question.get()) {
            let question = self.project.origin.scanner.redact(question);
            if let Err(why) = board.ask(&self.item, &question).await {
                return self.blame_for(&why, true, worked);
            }
            (worked.outcome, worked.reason) = (Ending::Asked, Some(format!("it has asked: {question}")));
        } else if let Some(limit) = self.fleet.options.limits.reached_by(lease.spent_before + delivery.usage.into()) {
            worked.reason = Some(limit);
            return Blame::Task;
        } else if gauge.stop.is_cancelled() {
            worked.outcome = Ending::Released;
        } else {
            worked.cause = self.attribute_failure(delivery);
            if worked.cause.is_none() {
                return Blame::Task;
            }
        }
        Blame::Circumstances
    }

    async fn release(&self, mut lease: Lease, blame: Blame, gauge: &Gauge, worked: &mut Worked) {
        let reason = one_line(&worked.reason.as_deref().unwrap_or_default().replace("\nhint: ", "; "), 600);
        let limits = &self.fleet.options.limits;
        // After an error there is no delivery to tell what was spent.
        let spent = if worked.delivery.is_some() { lease.spent_before + worked.usage.into() } else { gauge.spent() };
        let has_asked_model = worked.usage.requests > 0;
        let mut released = lease.record.release(reason, blame, spent, Timestamp::now(), limits);
        released.fault.clone_from(&worked.fault);
        if has_asked_model && worked.fault.as_ref().is_some_and(|fault| fault.kind == FaultKind::Base) {
            released.base_failure_count = released.base_failure_count.saturating_add(1);
        }
        // What a schedule's run has done, such as sending a message, must not be done again.
        if self.is_scheduled() && has_asked_model && (blame == Blame::Task || worked.fault.is_some()) {
            released = released.park(released.reason.clone().unwrap_or_default(), Timestamp::now());
        }
        let is_parked = released.state == State::Parked;
        // Work that was cut short is worth going on with. After work that came to a bad end, a fresh start is better.
        let is_dead_end = worked.delivery.as_ref().is_some_and(|it| {
            let has_ended = matches!(it.stop, Some(Stop::Finished(_) | Stop::GaveUp(_) | Stop::Blocked(_)));
            it.outcome == Outcome::Failed && has_ended && blame == Blame::Task
        });
        released.checkpoint.take_if(|_| is_dead_end);
        let result = if self.is_single() {
            lease.drop_ref().await.map(|()| Step::Lost)
        } else if is_dead_end {
            lease.step(released.clone(), None).await
        } else {
            self.step_with_work(&mut lease, released.clone(), gauge).await
        };
        match result {
            Ok(step) => worked.parked = step == Step::Taken && is_parked,
            Err(why) => {
                self.warn(&lease, "the lease is left to lapse, unless a later cycle can release it", &why);
                self.fleet.defer_release(lease, released).await;
            }
        }
    }

    /// For an attempt that ended in `error`.
    pub(super) fn blame_for(&self, error: &Error, has_asked_model: bool, worked: &mut Worked) -> Blame {
        worked.reason = Some(error.to_string());
        worked.cause = self.attribute_error(error, has_asked_model);
        if worked.cause.is_some() { Blame::Circumstances } else { Blame::Task }
    }
}
