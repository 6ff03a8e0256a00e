//! An agent's schedules as a board. Each time that one comes due is a task with an id of its own, so the lease on that
//! task is what makes it run once.

use std::sync::Arc;
use std::time::Duration;

use agent_profile::{Schedule, When};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use jiff::Timestamp;

use crate::lease::{Change, Entries, Entry, Record, State};
use crate::project::Project;
use crate::{Board, Item, Listing, Member, Priority, Progress, Result, Worked};

/// A schedule that says nothing of its age, and has never run, is not made up for after this long.
const GRACE: Duration = Duration::from_hours(24);
/// With this many of its deliveries in review, a schedule waits.
const MOST_IN_REVIEW: usize = 5;
const STAMP: &str = "%Y%m%dT%H%M%S";
/// The part of a schedule's id that fits into a task's.
const LONGEST_NAME: usize = 34;

pub(crate) struct ScheduleBoard {
    pub project: Arc<Project>,
    pub member: Arc<Member>,
    /// Other agents are at work here, whose schedules these are not.
    pub is_assigned: bool,
}

/// Whether a task from this board, as its record names it, is a schedule's.
pub(crate) fn is_schedule(board: &str) -> bool {
    board == NAME
}

const NAME: &str = "the agent's schedules";

fn prefix(id: &str) -> String {
    let is_long = id.len() > LONGEST_NAME;
    format!("schedule-{}-", if is_long { format!("{id:.25}-{:.8}", agent_secrets::fingerprint(id)) } else { id.into() })
}

/// The times that the schedule `id` has been claimed for, the latest first.
fn runs<'e>(entries: &'e Entries, id: &str) -> Vec<(&'e String, &'e Entry)> {
    let prefix = prefix(id);
    let is_its =
        |name: &str| name.strip_prefix(&prefix).is_some_and(|it| jiff::civil::DateTime::strptime(STAMP, it).is_ok());
    let mut runs =
        Vec::from_iter(entries.iter().filter(|(name, _)| is_its(name)).map(|(name, entry)| (name, &**entry)));
    runs.sort_by_key(|(name, _)| std::cmp::Reverse(*name));
    runs
}

impl ScheduleBoard {
    fn item(&self, id: &str, schedule: &Schedule, entries: &Entries, now: Timestamp) -> Option<Item> {
        let (due, runs) = (schedule.latest(now)?, runs(entries, id));
        let (task, is_cron) =
            (format!("{}{}", prefix(id), due.strftime(STAMP)), matches!(schedule.when, When::Cron(_)));
        let is_spent = schedule.last_run.is_some_and(|last| last >= due || schedule.is_once && is_cron);
        let is_stale =
            is_cron && schedule.created.or(schedule.last_run).is_none() && runs.is_empty() && due + GRACE < now;
        // A clock that is behind finds the later run, though the one that it takes for due may have been dropped.
        let task = match runs.first().filter(|(last, _)| **last >= task || schedule.is_once && is_cron) {
            Some((last, _)) if schedule.is_on || is_spent => (*last).clone(),
            _ if !schedule.is_on || is_spent || is_stale => return None,
            _ => task,
        };
        let earlier = || runs.iter().filter(|(name, _)| **name != task).flat_map(|(_, entry)| &entry.record);
        let is_in_review = |it: &&Record| it.delivery.is_some() && !matches!(it.state, State::Landed | State::Parked);
        let progress = if earlier().any(|it| it.is_claimed() && it.delivery.is_none() && !it.has_lapsed(now)) {
            Progress::Waiting("its last run has not ended".into())
        } else if earlier().filter(is_in_review).count() >= MOST_IN_REVIEW {
            Progress::Waiting(format!("{MOST_IN_REVIEW} of its deliveries are in review"))
        } else {
            Progress::Open
        };
        let (title, description) = schedule.prompt.trim().split_once('\n').unwrap_or((schedule.prompt.trim(), ""));
        Some(Item {
            id: task,
            title: title.into(),
            description: description.trim().into(),
            board: NAME.into(),
            priority: Some(Priority::High),
            assigned: self.is_assigned.then(|| self.member.name.clone()),
            progress,
            ..Item::default()
        })
    }

    async fn list(&self) -> Result<Arc<Listing>> {
        let (schedules, mut items) = (Schedule::all_of(&self.member.session.profile.dir)?, Vec::new());
        for (id, schedule) in Vec::from_iter(schedules.usable()) {
            if schedule.project.is_none() || schedule.project.as_deref() == Some(self.project.identity.name().await) {
                items.extend(self.item(id, schedule, &*self.project.entries().await?, Timestamp::now()));
            }
        }
        Ok(Arc::new(Listing { items, ..Listing::default() }))
    }

    /// Puts the run on record, and drops the states of those before it that have ended.
    async fn conclude(&self, worked: &Worked) -> Result<()> {
        let (schedules, entries) = (Schedule::all_of(&self.member.session.profile.dir)?, self.project.entries().await?);
        let is_its =
            |part: &&agent_profile::Part<_>| runs(&entries, &part.name).iter().any(|(name, _)| **name == worked.id);
        let Some(part) = schedules.0.iter().find(is_its) else { return Ok(()) };
        let is_over = |it: &Record| {
            it.has_lapsed(Timestamp::now()) && (it.delivery.is_none() || it.state == State::Landed && !it.uncredited)
        };
        let mut ended = runs(&entries, &part.name);
        ended.retain(|(name, entry)| **name < worked.id && entry.record.as_ref().is_ok_and(is_over));
        let dropping = |(id, entry): (&String, &Entry)| Change {
            id: id.clone(),
            from: Some(entry.tip.clone()),
            record: None,
            branch: None,
        };
        let changes = Vec::from_iter(ended.into_iter().map(dropping));
        join_all(Vec::from_iter(changes.into_iter().map(|change| self.project.ledger.write(change)))).await;
        self.member.vessel.note_run(part, worked).await
    }
}

impl Board for ScheduleBoard {
    fn name(&self) -> String {
        NAME.into()
    }

    fn read(&self) -> BoxFuture<'_, Result<Arc<Listing>>> {
        self.list().boxed()
    }

    fn worked<'b>(&'b self, worked: &'b Worked) -> BoxFuture<'b, ()> {
        async move {
            let has_ended = worked.round == 0 && (worked.outcome.is_delivered() || worked.parked);
            if has_ended && let Err(why) = self.conclude(worked).await {
                self.member.session.events.warn(format!(
                    "{} has run, but its file does not say so: {}",
                    worked.id,
                    why.one_line()
                ));
            }
        }
        .boxed()
    }
}
