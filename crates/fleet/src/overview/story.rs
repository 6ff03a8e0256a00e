//! What became of one task: its states, its change and its proof.

use agent_delivery::Proof;
use agent_git::Oid;
use jiff::Timestamp;
use serde::Serialize;

use super::Landed;
use crate::lease::{Record, State};
use crate::{ProofSummary, Result, Spend, Task};

const MOST_STATES: usize = 500;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Moment {
    pub at: Timestamp,
    /// Such as `claimed` or `delivered`.
    pub state: String,
    /// The agent; for an approval, the person.
    pub by: Option<String>,
    pub reason: Option<String>,
    pub spent: Spend,
}

#[derive(Debug, Default, Serialize)]
pub struct Story {
    /// The earliest first.
    pub timeline: Vec<Moment>,
    pub proof: Option<Proof>,
    /// Of `change`, for as long as the task has a record. `proof` has the witnesses after that too.
    pub proof_table: Option<ProofSummary>,
    /// Its delivery, else its checkpoint, else what its last attempt has left in this clone.
    pub change: Option<Oid>,
    #[serde(skip)]
    since: Option<Oid>,
}

impl Task {
    /// `landed` is what is known of it once its state is gone.
    pub async fn story(&self, landed: Option<&Landed>) -> Result<Story> {
        let (Some(project), mut story) = (&self.project, Story::default()) else { return Ok(Story::default()) };
        let (repo, record) = (&project.origin.repo, self.record());
        if let Some(entry) = &self.entry {
            let states = repo.chain(&entry.tip, MOST_STATES).await?;
            let records = states.iter().map_while(|it| Record::parse(&it.message).ok());
            story.timeline = records.filter(|it| it.state != State::Renewed).map(moment).collect();
            story.timeline.reverse();
            story.timeline.dedup_by(|later, earlier| later.state == earlier.state && later.state != "claimed");
        }
        let landed = landed.filter(|_| self.status == crate::Status::Done);
        if let Some(Landed { agent, started, at, spent, approved_by, .. }) =
            landed.filter(|_| story.timeline.is_empty())
        {
            story.timeline.extend(started.map(|at| Moment {
                at,
                state: "claimed".into(),
                by: agent.clone(),
                ..Moment::default()
            }));
            let reason = approved_by.as_ref().map(|by| format!("{by} approved it"));
            story.timeline.push(Moment { at: *at, state: "landed".into(), by: None, reason, spent: *spent });
        }
        let delivered = record.and_then(|it| Some((Some(it.delivery.as_ref()?.base.clone()), self.commit.clone()?)));
        let unfinished =
            record.and_then(|it| it.checkpoint.as_ref()).map(|it| (it.parents.first().cloned(), it.commit.clone()));
        let merged = landed.and_then(|it| it.span.clone()).map(|[base, commit]| (Some(base), commit));
        let squashed = landed.and_then(|it| Some((None, it.proven.clone()?)));
        let has_failed = record.is_some_and(|it| it.delivery.is_none() && !it.is_claimed() && it.attempts > 0);
        let failed = if has_failed { agent_verify::recovery_refs::last_kept(repo, &self.id).await? } else { None };
        for (since, commit) in
            [delivered, unfinished, merged, squashed, failed.map(|it| (None, it))].into_iter().flatten()
        {
            // This clone may not have it.
            let Ok(message) = repo.message(&commit).await else { continue };
            (story.proof, story.since, story.change) = (Proof::read(&message), since, Some(commit));
            break;
        }
        // A person's commit on top of the delivery has no proof.
        if let Some(delivery) = record.and_then(|record| record.delivery.as_ref())
            && story.change.as_ref() == Some(&delivery.commit)
        {
            story.proof_table.clone_from(&delivery.proof_table);
        }
        Ok(story)
    }

    /// The change of its `story`, without what its branch has merged in from the base.
    pub async fn patch(&self, Story { change, since, .. }: &Story) -> Result<String> {
        let Some((project, commit)) = self.project.as_ref().zip(change.as_ref()) else { return Ok(String::new()) };
        let (origin, mut since) = (&project.origin, since.clone());
        if let Some(tip) = origin.tip().ok().filter(|_| self.status == crate::Status::Review) {
            since = origin.repo.merge_base(&[&tip, commit]).await.or(since);
        }
        let since = since.map_or(format!("{commit}^"), |it| it.to_string());
        Ok(origin.repo.patch(&since, commit.as_str()).await?)
    }
}

fn moment(record: Record) -> Moment {
    let by = match record.state {
        State::Approved => record.approval.map(|it| it.by),
        State::Landed | State::Parked | State::Returned => None,
        _ => Some(record.agent).filter(|agent| !agent.is_empty()),
    };
    let reason = record.reason.filter(|_| !matches!(record.state, State::Claimed | State::Checkpointed));
    let is_retry = record.state == State::Released && reason.is_none();
    let state = if is_retry { "retried".into() } else { format!("{:?}", record.state).to_lowercase() };
    Moment { at: record.at, state, by: by.filter(|_| !is_retry), reason, spent: record.spent }
}
