//! Keeps the workers busy: claims tasks, reads the board again, starts those that are still to do, and lands.

use std::collections::HashSet;
use std::hash::RandomState;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agent_verify::TaskKind;
use futures_util::FutureExt;
use futures_util::future::join_all;
use jiff::Timestamp;
use tokio::task::JoinSet;

use super::admission::RunMode;
use super::attribution::Cause;
use super::breaker::FaultReport;
use super::claim::Pick;
use super::worker::Assignment;
use super::{Cycle, Ending, Worked};
use crate::fleet::Before;
use crate::lease::{Blame, Lease};
use crate::project::Project;
use crate::{Error, Fault, FaultKind, Item, Landing, Result, Status, Survey, Task};

/// While tasks run, pull requests are looked at on every so many intervals.
const LOOKS_APART: u32 = 5;

pub(super) const TOLD_TO_STOP: &str = "it was told to stop";

/// A project's name and a task's id.
pub(super) type Key = (String, String);

#[derive(Default)]
pub(super) struct Floor {
    /// Each ends with its start key.
    running: JoinSet<(Key, Worked)>,
    /// At most one.
    landing: JoinSet<(Landing, Result<()>)>,
    /// Nothing has happened since the last landing began that could give it more to do.
    has_landed_all: bool,
    pub start_count: usize,
    /// The states of retried deliveries whose reviews have been read, by nonce.
    reviewed_retries: HashSet<String>,
    pub collided: Option<Instant>,
    pub hasher: RandomState,
    /// What would fail every task, and is for the user to mend.
    error: Option<Error>,
}

impl Floor {
    /// Whether `survey` has a delivery that a person has retried since the last call. Its reviews are not known yet.
    fn take_new_retries(&mut self, survey: &Survey) -> bool {
        let in_review = survey.tasks.iter().filter(|task| task.status == Status::Review).filter_map(Task::record);
        let nonces: HashSet<_> = in_review.filter(|it| it.is_retried()).map(|it| it.nonce.clone()).collect();
        let has_new = !nonces.is_subset(&self.reviewed_retries);
        self.reviewed_retries = nonces;
        has_new
    }
}

impl Cycle {
    /// Returns when nothing is running and nothing more can be started.
    pub(super) async fn execute(&mut self, survey: Survey, order: &[String]) -> Result<()> {
        let (mut floor, mut last, mut is_fresh) = (Floor::default(), survey, true);
        let (mut tick, mut ticks) = (tokio::time::Instant::now() + self.shift.interval, 0_u32);
        loop {
            if let Some(rule) =
                self.shift.land.filter(|_| floor.landing.is_empty() && !floor.has_landed_all && !self.is_off())
            {
                floor.landing.spawn(self.lander(rule).land());
                floor.has_landed_all = true;
            }
            let is_busy = |floor: &Floor| !floor.running.is_empty() || !floor.landing.is_empty();
            if self.free_workers(&floor) > 0 {
                match self.fill(&mut floor, &mut last, is_fresh, order).await {
                    Err(why) if !is_busy(&floor) => return Err(why),
                    filled => _ = self.heed(filled),
                }
            }
            if !is_busy(&floor) {
                break;
            }
            is_fresh = false;
            if self.free_workers(&floor) > 0 && floor.take_new_retries(&last) {
                self.refresh_reviews().await;
                continue;
            }
            tokio::select! {
                Some(worked) = floor.running.join_next() => self.take_in(&mut floor, joined(worked)),
                Some(landed) = floor.landing.join_next() => {
                    let (landing, result) = joined(landed);
                    self.take_in_landing(&landing).await;
                    self.heed(result);
                    landing.stopped.into_iter().for_each(|why| self.say_once(format!("nothing lands, since {why}")));
                }
                () = tokio::time::sleep_until(tick) => {
                    // With no task running, a landing that outlasts the interval must not keep the cycle going.
                    floor.has_landed_all &= floor.running.is_empty();
                    ticks += 1;
                    if ticks.is_multiple_of(LOOKS_APART) && !self.is_off() {
                        self.refresh_reviews().await;
                    } else if self.free_workers(&floor) == 0 {
                        // So a worker learns that its task was stopped.
                        self.fleet.options.cancel.run_until_cancelled(self.fleet.survey()).await;
                    }
                    self.run_maintenance().await;
                    tick = tokio::time::Instant::now() + self.shift.interval;
                }
            }
            while let Some(worked) = floor.running.try_join_next() {
                self.take_in(&mut floor, joined(worked));
            }
        }
        if self.free_workers(&floor) == 0 && (floor.start_count > 0 || self.shift.land.is_some()) {
            last = self
                .fleet
                .options
                .cancel
                .run_until_cancelled(self.fleet.survey())
                .await
                .and_then(Result::ok)
                .unwrap_or(last);
        }
        self.sum_up(last);
        floor.error.filter(|_| !self.report.tasks.iter().any(|it| it.outcome.is_delivered())).map_or(Ok(()), Err)
    }

    /// Reads the pull requests again, and records what has ended.
    async fn refresh_reviews(&mut self) {
        let settled = async { self.settle(self.fleet.survey().await?, true).await }.await;
        self.heed(settled);
    }

    fn is_off(&self) -> bool {
        self.fleet.options.cancel.is_cancelled() || self.shift.hours.closed(Timestamp::now()).is_some()
    }

    pub(super) fn free_workers(&self, floor: &Floor) -> usize {
        let is_over = self.is_off() || self.is_budget_exhausted;
        if is_over { 0 } else { self.shift.workers.min(self.room()).saturating_sub(floor.running.len()) }
    }

    /// Starts tasks until the workers are busy or none is ready.
    async fn fill(
        &mut self,
        floor: &mut Floor,
        survey: &mut Survey,
        mut is_fresh: bool,
        order: &[String],
    ) -> Result<()> {
        while self.free_workers(floor) > 0 {
            if !is_fresh {
                let Some(fresh) = self.fleet.options.cancel.run_until_cancelled(self.fleet.survey()).await else {
                    break;
                };
                *survey = fresh?;
                survey.problems.clone().into_iter().for_each(|problem| self.say_once(problem));
            }
            let picks = self.pick(floor, survey, order);
            if picks.is_empty() {
                break;
            }
            let (mut won, mut error) = (Vec::new(), None);
            let claims = join_all(picks.iter().map(|pick| self.claim(pick)).collect::<Vec<_>>()).await;
            for (pick, claim) in picks.into_iter().zip(claims) {
                match claim {
                    Ok(Some(lease)) => won.push((pick, lease)),
                    Ok(None) => floor.collided = Some(Instant::now()),
                    Err(why) if Arc::ptr_eq(&pick.project, &self.fleet.home) => error = Some(why),
                    Err(why) => {
                        let fault = Fault { kind: FaultKind::Remote, message: why.one_line(), count: 1 };
                        let report = FaultReport { fault, retry_after: Some(Duration::ZERO), base_tip: None };
                        let agent = self.members[pick.member].name.clone();
                        self.admission.record_start(&pick, &agent);
                        self.admission.record_end(&pick.start_key(), 1);
                        self.report_fault(&pick.project.name, &agent, report);
                    }
                }
            }
            is_fresh = !won.is_empty();
            if is_fresh {
                *survey = self.start(floor, won).await?;
            }
            error.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// A task may have been ticked, and its ref dropped, since the board was read. So it is read again.
    async fn start(&mut self, floor: &mut Floor, won: Vec<(Pick, Lease)>) -> Result<Survey> {
        let before: Before = won.iter().map(|(pick, _)| (pick.key(), pick.task.entry.clone())).collect();
        let (surveyed, mut unwanted) = (self.fleet.survey_as_if(&before).await, Vec::new());
        for (pick, lease) in won {
            let start_key = pick.start_key();
            floor.start_count += 1;
            self.admission.record_start(&pick, &self.members[pick.member].name);
            let is_same =
                |it: &Task| (&it.id, it.status, &it.commit) == (&pick.task.id, pick.task.status, &pick.task.commit);
            let is_it = |it: &&Task| is_same(it) && it.is_in(&pick.project);
            let member = &self.members[pick.member];
            let still = surveyed.as_ref().ok().and_then(|survey| Some((survey, survey.tasks.iter().find(is_it)?)));
            match still
                .filter(|(_, task)| member.may_take(task, &self.members) && !self.fleet.options.cancel.is_cancelled())
            {
                Some((survey, task)) => {
                    let frozen = survey.board_files.iter().map(Into::into).collect();
                    let usual = self.assignment(&pick.project, pick.member, task.item.clone());
                    // A written answer is revised like any other file.
                    let kind = usual.kind.filter(|kind| pick.concern.is_none() || *kind != TaskKind::Research);
                    let assignment =
                        Assignment { frozen, kind, board: task.board.clone(), concern: pick.concern, ..usual };
                    pick.project.token_warning().await.into_iter().for_each(|lack| self.say_once(lack));
                    floor.running.spawn(assignment.work(lease).map(|worked| (start_key, worked)));
                }
                None => {
                    self.admission.record_end(&start_key, 0);
                    unwanted.push(self.give_back(lease, pick.task.entry.is_none()));
                }
            }
        }
        // One that cannot be given back lapses.
        join_all(unwanted).await;
        surveyed
    }

    fn give_back(&self, mut lease: Lease, was_new: bool) -> impl Future<Output = Result<()>> + use<> {
        let reason = lease.record.reason.clone().unwrap_or_else(|| "it was given back unstarted".into());
        let released = lease.record.release(
            reason,
            Blame::Circumstances,
            lease.record.spent,
            Timestamp::now(),
            &self.fleet.options.limits,
        );
        async move { if was_new { lease.drop_ref().await } else { lease.step(released, None).await.map(drop) } }
    }

    fn assignment(&self, project: &Arc<Project>, member: usize, item: Item) -> Assignment {
        let tool = self.desks.get(member).and_then(|desk| Some(desk.post.as_ref()?.tool(desk.unread.len())));
        let kind = match item.action.as_deref() {
            Some("fix") => Some(TaskKind::Bugfix),
            Some("review") => Some(TaskKind::Research),
            Some("doc" | "document") => Some(TaskKind::Docs),
            Some("tests") => Some(TaskKind::Test),
            action => action.and_then(|action| action.parse().ok()),
        };
        let stage = self.desks.get(member).map(|desk| desk.papers.stage).unwrap_or_default();
        let (fleet, host, project, member) =
            (self.fleet.clone(), self.host.clone(), project.clone(), self.members[member].clone());
        Assignment {
            fleet,
            host,
            project,
            member,
            stage,
            checks: item.list_checks(),
            item,
            kind,
            tool,
            frozen: Vec::new(),
            board: None,
            concern: None,
        }
    }

    fn take_in(&mut self, floor: &mut Floor, (start_key, mut worked): (Key, Worked)) {
        self.admission.record_end(&start_key, worked.fault.as_ref().map_or(0, |fault| fault.count));
        match (worked.cause.take(), worked.fault.clone()) {
            (Some(Cause::Budget), _) => self.is_budget_exhausted = true,
            (Some(Cause::Fault { kind, message, retry_after }), Some(fault)) => {
                if kind == FaultKind::Settings && self.admission.mode == RunMode::Single {
                    floor.error = Some(Error::Usage(message));
                }
                let report = FaultReport { fault, retry_after, base_tip: worked.base_tip.clone() };
                self.report_fault(&worked.repo, &worked.agent, report);
            }
            _ if matches!(worked.outcome, Ending::Released | Ending::Lost) => {}
            _ => {
                if self.admission.record_success(&worked.repo, &worked.agent) {
                    self.fleet.options.events.note(format!("{} has resumed work in {}", worked.agent, worked.repo));
                }
            }
        }
        floor.has_landed_all &= !worked.outcome.is_delivered();
        self.report.usage = [self.report.usage, worked.usage].into_iter().sum();
        self.report.tasks.push(Worked { delivery: None, ..worked });
    }

    fn report_fault(&mut self, project: &str, agent: &str, report: FaultReport) {
        let message = report.fault.message.clone();
        let Some(delay) = self.admission.record_fault(project, agent, report) else { return };
        let next_step = match self.admission.mode {
            RunMode::Single => String::new(),
            RunMode::Watch => format!(" and tries again in {:.0} s", delay.as_secs_f64().ceil()),
        };
        self.fleet.options.events.warn(format!("{agent} is paused in {project}{next_step}: {message}"));
    }

    fn sum_up(&mut self, mut last: Survey) {
        // A run that is told to stop does not look again.
        let released = HashSet::<_>::from_iter(
            self.report.tasks.iter().filter(|it| it.outcome == Ending::Released).map(|it| &it.id),
        );
        for task in last.tasks.iter_mut().filter(|it| it.status == Status::Working && released.contains(&it.id)) {
            task.status = if task.commit.is_some() { Status::Review } else { Status::Ready };
        }
        self.report.board = Survey::count(&last.tasks);
        let is_untried = |task: &&Task| {
            task.project.as_ref().is_some_and(|it| !self.admission.has_started(&(it.name.clone(), task.id.clone())))
        };
        let left: Vec<_> = last.tasks.iter().filter(|task| task.status == Status::Ready).filter(is_untried).collect();
        self.report.stopped = match (self.shift.hours.closed(Timestamp::now()), self.admission.find_fault()) {
            _ if self.fleet.options.cancel.is_cancelled() => Some(TOLD_TO_STOP.into()),
            _ if left.is_empty() => None,
            (Some(closed), _) => Some(closed),
            _ if self.is_budget_exhausted => {
                Some("the budget is used up; --budget and --budget-tokens raise it".into())
            }
            (_, Some(fault)) => Some(format!("tasks keep failing for a cause that is not in them: {}", fault.message)),
            _ if self.room() == 0 => Some("--max-tasks is reached".into()),
            _ => Some(super::plan::left_to_their_owners(&left)),
        };
    }

    /// One task that is on no board, from its claim to its pull request.
    pub async fn deliver(self, task: &agent_delivery::Task) -> Result<Worked> {
        let project = self.fleet.home.clone();
        project.origin.sync().await?;
        project.token_warning().await.into_iter().for_each(|lack| self.fleet.options.events.warn(lack));
        let (title, description) = task.text().split_once('\n').unwrap_or((task.text(), ""));
        let item = Item {
            id: task.id().to_owned(),
            title: title.to_owned(),
            description: description.trim().to_owned(),
            ..Item::default()
        };
        let pick = Pick { task: Task::new(item.clone()), project, member: 0, concern: None };
        let lease = self.claim(&pick).await?.ok_or_else(|| Error::Other("its id is taken\nhint: try again".into()))?;
        let (started, member) = (Timestamp::now(), &self.members[0]);
        let mut worked = Assignment {
            kind: task.kind(),
            checks: task.get_checks().to_vec(),
            ..self.assignment(&pick.project, 0, item)
        }
        .work(lease)
        .await;
        self.log(member, started, &[&worked]).await;
        if let Err(why) = member.vessel.exchange().await {
            self.fleet.options.events.warn(format!("the memory stays on this machine: {}", why.one_line()));
        }
        self.offer_proposals(member).await;
        match worked.cause.take() {
            Some(Cause::Fault { kind: FaultKind::Settings, message, .. }) => Err(Error::Usage(message)),
            _ => Ok(worked),
        }
    }
}

fn joined<T>(result: Result<T, tokio::task::JoinError>) -> T {
    result.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic()))
}
