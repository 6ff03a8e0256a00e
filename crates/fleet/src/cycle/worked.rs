//! How an attempt at a task ended.

use agent_core::Usage;
use agent_delivery::Delivery;
use agent_git::Oid;
use agent_verify::Outcome;
use serde::Serialize;

use super::attribution::Cause;
use crate::Fault;
use crate::vessel::{Act, Deed};

/// How an attempt at a task ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Verified,
    Answered,
    NeedsReview,
    #[default]
    Failed,
    /// It waits for the answer to a question.
    Asked,
    /// It was stopped, and is free for anyone.
    Released,
    /// Another took the lease, so nothing was published.
    Lost,
}

/// What one attempt at a task, or one further round, came to.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Worked {
    pub id: String,
    pub title: String,
    pub repo: String,
    pub agent: String,
    /// Above 0 for further work on a delivery.
    pub round: u32,
    pub outcome: Ending,
    pub reason: Option<String>,
    pub branch: Option<String>,
    pub commit: Option<Oid>,
    /// The pull request's address.
    pub pull: Option<String>,
    /// The private ref of this clone that holds work which was not published.
    pub kept: Option<String>,
    /// No agent will try it again unasked.
    pub parked: bool,
    /// What ended it, if that was not the task's fault. It has then cost the task no attempt.
    pub fault: Option<Fault>,
    pub usage: Usage,
    #[serde(skip)]
    pub delivery: Option<Delivery>,
    #[serde(skip)]
    pub(super) cause: Option<Cause>,
    /// The tip of the base branch when it began.
    #[serde(skip)]
    pub(super) base_tip: Option<Oid>,
    /// The changed paths, and the skills that the task listed.
    #[serde(skip)]
    pub(super) lessons: (Vec<String>, Vec<String>),
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl From<Outcome> for Ending {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Verified => Self::Verified,
            Outcome::Answered => Self::Answered,
            Outcome::NeedsReview => Self::NeedsReview,
            Outcome::Failed => Self::Failed,
        }
    }
}

impl Ending {
    /// `None` if nothing was published.
    pub fn delivered(self) -> Option<Outcome> {
        [Outcome::Verified, Outcome::Answered, Outcome::NeedsReview].into_iter().find(|it| Self::from(*it) == self)
    }

    pub fn is_delivered(self) -> bool {
        self.delivered().is_some()
    }
}

impl Worked {
    /// Whether a fault ended it before any work. An agent's record leaves these out, since an outage makes many.
    pub(super) fn is_idle_probe(&self) -> bool {
        self.fault.is_some() && self.usage.total_tokens() == 0
    }

    pub(super) fn deed(&self) -> Deed {
        let (task, reason) = (format!("{}#{}", self.repo, self.id), self.reason.as_deref().unwrap_or_default());
        let completed = |act, target| {
            Deed::new(act, target, &format!("Completed: {}", self.title)).teaching(&self.lessons.0, &self.lessons.1)
        };
        match (self.outcome, &self.pull) {
            (ending, _) if self.round > 0 && ending.is_delivered() => {
                Deed::new(Act::Revised, &task, &format!("Followed through: {}", self.title))
            }
            (Ending::Failed, _) if self.round == 0 && self.fault.is_none() => {
                Deed::new(Act::Failed, &task, &format!("Failed: {}: {reason}", self.title))
            }
            (Ending::Failed | Ending::Asked | Ending::Released | Ending::Lost, _) => {
                Deed::new(Act::Stopped, &task, &format!("Stopped: {}: {reason}", self.title))
            }
            (_, Some(pull)) => completed(Act::PullOpened, pull),
            (_, None) => completed(Act::Delivered, &task),
        }
    }
}
