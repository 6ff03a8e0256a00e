//! A person's yes to one commit of a delivery.

use agent_delivery::Proof;
use agent_forge::PullState;
use agent_git::{Oid, Swap};
use agent_verify::Outcome;
use jiff::Timestamp;
use serde::Serialize;

use crate::board::fit_id;
use crate::fields::one_line;
use crate::lease::{About, Approval, Change, Delivered, Lease, Record, State, nonce};
use crate::{Error, Fleet, Result, Stage, Status, Survey, Task};
use agent_core::markup::quote;

const HEADS: &str = "refs/heads/";

/// The commit of a task that may now land.
#[derive(Debug, Clone, Serialize)]
pub struct Approved {
    pub id: String,
    pub commit: Oid,
    pub branch: String,
    pub pull: Option<String>,
}

impl Fleet {
    /// The task `id`; or else the delivery with that id which `do` has left on a branch of this clone.
    pub async fn find_delivery(&self, survey: &Survey, id: &str) -> Result<Task> {
        let missing = match survey.find(id) {
            Ok(task) => return Ok(task.clone()),
            Err(why) => why,
        };
        let (origin, repo) = (&self.home.origin, self.repo());
        let mut own = repo.refs(&["refs/heads/task"]).await?;
        own.retain(|(name, _)| name[HEADS.len()..] == *id || name.starts_with(&format!("{HEADS}task/{id}")));
        let [(name, commit)] = &own[..] else { return Err(missing) };
        let (branch, message) = (name[HEADS.len()..].to_owned(), repo.message(commit).await?);
        let proof = Proof::read(&message).filter(|it| it.task == fit_id(&it.task));
        if let Some(known) = proof.as_ref().and_then(|it| survey.find(&it.task).ok()) {
            return Ok(known.clone());
        }
        // Whatever else is on the branch is the user's own, and not ours to publish.
        let base = repo.resolve(&format!("{commit}^")).await?;
        let (Some(proof), Some(base)) = (proof, base) else { return Err(not_alone(&branch, &origin.base)) };
        if !repo.contains(&origin.tip()?, &base).await {
            return Err(not_alone(&branch, &origin.base));
        }
        origin.screen(&message, &repo.diff(&base, commit, &origin.scanner).await?)?;
        let delivery = Delivered {
            commit: commit.clone(),
            base,
            onto: origin.base.clone(),
            branch,
            outcome: Outcome::NeedsReview,
            description: quote(&message),
            session: Some(proof.session).filter(|it| !it.is_empty()).unwrap_or_else(nonce),
            at: Timestamp::now(),
            stage: Stage::default(),
            reply: None,
            withheld: true,
            proof_table: None,
        };
        let about = About { title: one_line(proof.text.lines().next().unwrap_or_default(), 300), ..About::default() };
        let record =
            Record { about, delivery: Some(delivery), ..Record::default().then(State::Delivered, Timestamp::now()) };
        let change = Change { id: proof.task.clone(), from: None, record: Some(record), branch: None };
        self.home.ledger.write(change).await?;
        self.survey().await?.find(&proof.task).cloned()
    }

    /// Approves the tip of the task's branch, which must be `seen` if that is given. A delivery that was held back for
    /// its CI files gets its branch and its pull request.
    pub async fn approve(&self, task: &Task, seen: Option<&str>) -> Result<Approved> {
        let refuse = |problem: &str, hint: &str| Error::Usage(format!("{}: {problem}\nhint: {hint}", task.id));
        let delivered =
            task.record().and_then(|record| Some((record, record.delivery.as_ref()?, task.commit.clone()?)));
        let (Some(project), Some((record, delivery, commit)), Status::Review | Status::Parked) =
            (&task.project, delivered, task.status)
        else {
            return Err(refuse(
                &format!("its status is {}, so there is nothing to approve", task.status),
                "`git agent status` shows what is in review",
            ));
        };
        if task.is_reverted {
            return Err(refuse("it was merged, and then reverted", "`git agent task retry` starts it afresh"));
        }
        let origin = &project.origin;
        if task.is_on_purged_history && delivery.withheld {
            let problem = format!("{} no longer has the commit that it builds on", origin.base);
            return Err(refuse(&problem, "`git agent task retry` starts it afresh"));
        }
        if let Some(seen) = seen
            && origin.repo.resolve(&format!("{seen}^{{commit}}")).await?.as_ref() != Some(&commit)
        {
            return Err(refuse(&format!("its commit is {commit:.12}, and not {seen}"), "look at that one first"));
        }
        let pull = project.pulls(&[delivery]).await?.and_then(|mut pulls| pulls.pop()?);
        if let Some(closed) = pull.as_ref().filter(|pull| pull.state == PullState::Closed) {
            return Err(refuse(&format!("{} was closed", closed.url), "reopen it first"));
        }
        let by = origin.person().await;
        let approved = record.approve(Approval { commit: commit.clone(), by }, Timestamp::now()).adopt_words(task);
        let mut pull = pull.map(|pull| pull.url);
        if delivery.withheld {
            let from = origin.branch(&delivery.branch);
            if let Some(from) = &from
                && !origin.repo.contains(&commit, from).await
            {
                let hint = format!("merge {commit:.12} yourself, or start afresh with `git agent task retry`");
                return Err(refuse(&format!("{} has other commits by now", delivery.branch), &hint));
            }
            let branch = Swap { name: format!("refs/heads/{}", delivery.branch), from, to: Some(commit.clone()) };
            let held = approved.restore(self.holder().await?, Timestamp::now(), &self.options.limits);
            let expires = if project.forge().await?.is_some() { held.expires } else { held.at };
            let held = Record { state: State::Approved, expires, ..held };
            let taken = Lease::take(&project.ledger, &task.id, task.entry.as_deref(), held, Some(branch)).await?;
            let mut lease = taken.ok_or_else(|| Error::changed(task))?;
            pull = if pull.is_some() { pull } else { project.open_pull(&mut lease).await? };
        } else {
            project.record(task, approved).await?;
        }
        Ok(Approved { id: task.id.clone(), commit, branch: delivery.branch.clone(), pull })
    }
}

fn not_alone(branch: &str, base: &str) -> Error {
    Error::Usage(format!(
        "{branch} has more than its delivery that {base} lacks\nhint: push your own commits, or merge it yourself"
    ))
}
