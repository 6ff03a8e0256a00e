//! Which deliveries may land, and why the others may not.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use agent_forge::Pull;
use agent_git::Oid;
use agent_verify::Outcome;
use jiff::{SignedDuration, Timestamp};

use super::Lander;
use crate::lease::Record;
use crate::project::Project;
use crate::{Result, Stage, Status, Survey, Task};

/// In a project that has CI, a commit without any check waits this long for one.
const CI_START: SignedDuration = SignedDuration::from_mins(3);

/// What may land besides what a person has approved.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Rule {
    #[default]
    Approved,
    /// Verified work of an agent that had at least this stage.
    Verified(Stage),
}

pub(super) struct Candidate {
    pub task: Task,
    pub record: Record,
    pub head: Oid,
    pub pull: Option<u64>,
    /// `None` if only the rule lets it land.
    pub approver: Option<String>,
}

impl FromStr for Rule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.to_lowercase();
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|it| !["", "from", "stage", "up"].contains(it));
        let rule = match Vec::from_iter(words)[..] {
            ["approved"] => Some(Self::Approved),
            ["verified"] => Some(Self::Verified(Stage::default())),
            ["verified", stage] => Stage::named(stage).map(Self::Verified),
            _ => None,
        };
        rule.ok_or("approved, verified, or such as \"verified, from stage journeyman up\"")
    }
}

impl Lander {
    /// The oldest first.
    pub(super) async fn queue(&mut self, project: &Arc<Project>, survey: &Survey, tip: &Oid) -> Result<Vec<Candidate>> {
        let in_review = survey.recorded(project).into_iter().filter(|(task, _)| task.status == Status::Review);
        let mut waiting: Vec<_> = in_review
            .filter_map(|(task, record)| Some((task, record, record.delivery.as_ref()?, task.commit.as_ref()?)))
            .collect();
        waiting.sort_by_key(|(_, _, delivery, _)| delivery.at);
        let (pulls, mut queue) = (if waiting.is_empty() { None } else { project.open_pulls().await? }, Vec::new());
        let mut court = Court { project, tip, rule: self.rule, pulls, has_ci: None };
        for (task, record, delivery, head) in waiting {
            let pull = court.pulls.as_ref().and_then(|pulls| pulls.get(&delivery.branch)).map(|pull| pull.number);
            let candidate =
                Candidate { task: task.clone(), record: record.clone(), head: head.clone(), pull, approver: None };
            match court.verdict(&candidate).await? {
                Ok(approver) => queue.push(Candidate { approver, ..candidate }),
                Err(why) => _ = self.landing.reasons.insert(task.id.clone(), why),
            }
            if queue.len() == self.batch {
                break;
            }
        }
        Ok(queue)
    }

    /// Whether the forge still lets all of them land. Much can happen there while the gates run.
    pub(super) async fn confirm(&self, project: &Project, tip: &Oid, batch: Vec<&Candidate>) -> Result<bool> {
        if batch.iter().all(|it| it.pull.is_none()) {
            return Ok(true);
        }
        let mut court = Court { project, tip, rule: self.rule, pulls: project.open_pulls().await?, has_ci: None };
        for candidate in batch {
            project.reviews.lock().await.remove(&candidate.pull.unwrap_or_default());
            if !court.verdict(candidate).await?.is_ok_and(|approver| approver.is_some() >= candidate.approver.is_some())
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

struct Court<'c> {
    project: &'c Project,
    tip: &'c Oid,
    rule: Rule,
    /// The open ones, if there is a forge to ask.
    pulls: Option<HashMap<String, Pull>>,
    /// Whether CI has run on the tip, once that has been asked.
    has_ci: Option<bool>,
}

impl Court<'_> {
    /// Who has approved it, if anyone has; or why it waits.
    async fn verdict(&mut self, it: &Candidate) -> Result<Result<Option<String>, String>> {
        let (Candidate { task, record, head, .. }, project, rule) = (it, self.project, self.rule);
        let Some(delivery) = &record.delivery else { return Ok(Err("it has no delivery".into())) };
        let (origin, pull) = (&*project.origin, self.pulls.as_ref().and_then(|pulls| pulls.get(&delivery.branch)));
        let unapproved = |why: &str| Ok(Err(format!("{why}; `git agent approve {}` lets it land", task.id)));
        if delivery.withheld {
            return unapproved("it changes CI files");
        } else if record.returned.as_ref().is_some_and(|it| it.commit == *head) {
            return Ok(Err(record.reason.clone().unwrap_or_else(|| "it came back".into())));
        } else if let Some(why) = origin.misfit(delivery, self.tip).await {
            return Ok(Err(why));
        } else if self.pulls.is_some() && pull.is_none_or(|pull| pull.base != origin.base) {
            return Ok(Err(format!("it has no open pull request for {}", origin.base)));
        } else if let Some(approval) = &record.approval
            && self.covers(&approval.commit, head).await
        {
            return Ok(Ok(Some(approval.by.clone())));
        } else if let Some(variable) = project.missing_token().await {
            return unapproved(&format!("without {variable}, its reviews and CI cannot be read"));
        }

        let review = if let Some(pull) = pull { project.review(pull, head).await? } else { Arc::default() };
        if let Some(name) = review.reviews.objectors.first() {
            return unapproved(&format!("{name} has asked for changes"));
        } else if let Some(check) = review.checks.red.first() {
            return unapproved(&format!("CI is red in {}", check.name));
        } else if let Some(name) = review.checks.pending.first() {
            return unapproved(&format!("CI has no result for {name} yet"));
        }
        for (name, commit) in &review.reviews.approvals {
            if let Ok(commit) = Oid::try_from(commit.clone())
                && self.covers(&commit, head).await
            {
                return Ok(Ok(Some(name.clone())));
            }
        }
        let was_approved = record.approval.is_some() || !review.reviews.approvals.is_empty();
        match rule {
            _ if task.doubt.is_some() => unapproved(task.doubt.unwrap_or_default()),
            Rule::Approved if was_approved => unapproved("it has changed since it was approved"),
            Rule::Approved => unapproved("nobody has approved it"),
            _ if delivery.outcome != Outcome::Verified => unapproved(&format!("its outcome is {}", delivery.outcome)),
            _ if delivery.commit != *head => unapproved("its branch has commits that no delivery verified"),
            _ if pull.is_some_and(|pull| pull.is_draft) => unapproved("its pull request is a draft"),
            _ if review.unanswered(record).next().is_some() => unapproved("a comment on it has no answer yet"),
            Rule::Verified(stage) if delivery.stage < stage => unapproved(&format!("its agent was not yet {stage}")),
            Rule::Verified(_) => {
                let is_recent = Timestamp::now().duration_since(record.at) < CI_START;
                let is_early = pull.is_some_and(|pull| is_recent || pull.starts_no_ci) && !review.checks.exist;
                if is_early && self.has_ci.is_none() {
                    self.has_ci = Some(project.needed_forge().await?.checks(self.tip.as_str()).await?.exist);
                }
                if is_early && self.has_ci == Some(true) {
                    unapproved("CI has not started on it yet")
                } else {
                    Ok(Ok(None))
                }
            }
        }
    }

    /// Whether `head` is the approved commit, or that commit cleanly rebased or brought up to date.
    async fn covers(&self, approved: &Oid, head: &Oid) -> bool {
        let landing = async |commit| self.project.origin.merged(self.tip, commit).await.ok().flatten();
        approved == head || matches!((landing(approved).await, landing(head).await), (Some(a), Some(b)) if a == b)
    }
}
