//! What keeps a delivery from landing and is the agent's to mend: comments, red CI, a conflict, a return from `land`.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use agent_forge::{Check, PullState, Remark};
use agent_git::Oid;
use jiff::Timestamp;

use super::Cycle;
use crate::lease::{Delivered, Lease, Record, Written, nonce};
use crate::origin::Origin;
use crate::project::Project;
use crate::pulls::Review;
use crate::{Result, Status, Survey, Task};
use agent_core::markup::quote;

/// Comments that one round answers.
const MOST_REMARKS: usize = 30;

/// A delivery as of the last look at the forge and the base.
pub(super) struct Seen {
    head: Oid,
    pull: Option<u64>,
    review: Arc<Review>,
    /// The tip that it was merged with, and whether they conflict.
    merge: (Oid, bool),
}

#[derive(Clone)]
pub(super) struct Concern {
    pub head: Oid,
    pub pull: Option<u64>,
    pub remarks: Vec<Remark>,
    pub red: Vec<Check>,
    pub conflicts: bool,
    pub returned: Option<String>,
}

impl Concern {
    pub fn subject(&self) -> &'static str {
        match self {
            _ if !self.remarks.is_empty() => "Answer the review",
            Self { conflicts: true, .. } | Self { returned: Some(_), .. } => "Catch up with the base",
            _ => "Repair CI",
        }
    }

    /// What a round on it has dealt with.
    pub fn keys(&self) -> Vec<String> {
        let red = (!self.red.is_empty()).then(|| ci_key(&self.head));
        self.remarks.iter().map(|remark| remark.key.clone()).chain(red).collect()
    }

    pub fn is_only_talk(&self) -> bool {
        self.red.is_empty() && !self.conflicts && self.returned.is_none()
    }
}

fn ci_key(commit: &Oid) -> String {
    format!("ci-{commit:.12}")
}

/// Whether each head conflicts with `tip`. One that must not be merged with it at all is left out.
async fn conflicts(origin: &Origin, tip: &Oid, heads: Vec<(&Delivered, &Oid)>) -> Result<HashMap<Oid, bool>> {
    let (mut moved, mut found) = (HashMap::new(), HashMap::new());
    let spans: Vec<_> = heads.iter().map(|(delivery, head)| (*head, Some(&delivery.base))).collect();
    let own = if spans.is_empty() { HashMap::new() } else { origin.repo.paths_of(&spans).await? };
    for (delivery, head) in heads {
        let since = match moved.entry((&delivery.base, &delivery.onto)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(match origin.misfit(delivery, tip).await {
                Some(_) => None,
                None => Some(BTreeSet::from_iter(origin.repo.changed_paths(&delivery.base, tip).await?)),
            }),
        };
        let Some(since) = since else { continue };
        // Only where both sides have changed one path, or a file where the other has a folder, is git asked.
        let is_shared = |path: &Path| {
            path.ancestors().any(|it| since.contains(it))
                || since.range(path.to_owned()..).next().is_some_and(|it| it.starts_with(path))
        };
        let may_conflict = own.get(head).into_iter().flatten().any(|path| is_shared(Path::new(path)));
        found.insert(head.clone(), may_conflict && matches!(origin.merged(tip, head).await, Ok(None)));
    }
    Ok(found)
}

impl Cycle {
    /// Looks at each delivery in review. `survey` has their pull requests if `has_forge`.
    pub(super) async fn attend(&mut self, project: &Arc<Project>, survey: &Survey, has_forge: bool) -> Result<()> {
        let (origin, before) = (&project.origin, self.seen.remove(&project.name).unwrap_or_default());
        let mut open = Vec::new();
        for (task, record) in survey.recorded(project).into_iter().filter(|(task, _)| task.status == Status::Review) {
            let Some((delivery, head)) = record.delivery.as_ref().zip(task.commit.as_ref()) else { continue };
            let pull = task.on_forge.as_ref().filter(|pull| pull.state == PullState::Open && pull.base == origin.base);
            if !delivery.withheld && (pull.is_some() || !has_forge) {
                open.push((task, record, delivery, head, pull));
            }
        }
        let tip = if open.is_empty() { return Ok(()) } else { origin.tip()? };
        let known = |task: &Task, head: &Oid| before.get(&task.id).filter(|it| it.head == *head && it.merge.0 == tip);
        let unknown = open.iter().filter(|(task, _, _, head, _)| known(task, head).is_none());
        let conflicts =
            conflicts(origin, &tip, unknown.map(|(_, _, delivery, head, _)| (*delivery, *head)).collect()).await?;
        let cancel = self.fleet.options.cancel.clone();
        for (task, record, delivery, head, pull) in open.into_iter().take_while(|_| !cancel.is_cancelled()) {
            let found = known(task, head).map(|it| it.merge.1).or(conflicts.get(head).copied());
            let Some((merge, head)) = found.map(|conflicts| ((tip.clone(), conflicts), head.clone())) else { continue };
            let review = if let Some(pull) = pull { project.review(pull, &head).await? } else { Arc::default() };
            if let Some(pull) = pull {
                self.restore_reply(project, (task, record, delivery), pull.number, &review).await?;
            }
            let seen = Seen { head, pull: pull.map(|pull| pull.number), review, merge };
            self.seen.entry(project.name.clone()).or_default().insert(task.id.clone(), seen);
        }
        Ok(())
    }

    /// Posts a reply whose worker did not get that far.
    async fn restore_reply(
        &self,
        project: &Project,
        (task, record, delivery): (&Task, &Record, &Delivered),
        pull: u64,
        review: &Review,
    ) -> Result<()> {
        let is_posted = |key: &str| review.reviews.thread.iter().any(|it| it.is_ours && it.key == key);
        let Some(reply) =
            delivery.reply.as_ref().filter(|it| !is_posted(&it.key) && record.has_lapsed(Timestamp::now()))
        else {
            return Ok(());
        };
        // Only once, since a person may have deleted it.
        let delivery = Some(Delivered { reply: None, ..delivery.clone() });
        let next = Record { delivery, ..record.then(crate::lease::State::Delivered, Timestamp::now()) };
        if Lease::take(&project.ledger, &task.id, task.entry.as_deref(), next, None).await?.is_some() {
            project.needed_forge().await?.comment(pull, &reply.key, &reply.text).await?;
        }
        Ok(())
    }

    /// By the task's state as it is now, so what another worker has dealt with since the last look is left out.
    pub(super) fn concern(&self, task: &Task) -> Option<Concern> {
        let (record, head) =
            task.record().zip(task.commit.clone()).filter(|_| task.status == Status::Review && !task.is_left_alone)?;
        record.delivery.as_ref().zip(task.project.as_ref()).filter(|(it, project)| it.onto == project.origin.base)?;
        let seen = self.seen.get(&task.project.as_ref()?.name).and_then(|all| all.get(&task.id));
        let (seen, returned) =
            (seen.filter(|it| it.head == head), record.returned.as_ref().filter(|it| it.commit == head));
        let remarks = seen.iter().flat_map(|it| it.review.unanswered(record)).take(MOST_REMARKS).cloned().collect();
        let red = seen.filter(|_| !record.answered.contains(&ci_key(&head))).map(|it| it.review.checks.red.clone());
        let concern = Concern {
            pull: seen.and_then(|it| it.pull).or(returned.and_then(|it| it.pull)),
            remarks,
            red: red.unwrap_or_default(),
            conflicts: seen.is_some_and(|it| it.merge.1),
            returned: returned.map(|it| it.failure.clone()),
            head,
        };
        let can_land = !concern.conflicts && concern.returned.is_none();
        // With no round left, a person's approval is the last word.
        let is_overruled =
            can_land && task.approved_by.is_some() && record.last_round(&self.fleet.options.limits).is_some();
        (!is_overruled && (!can_land || !concern.keys().is_empty())).then_some(concern)
    }

    /// Parks a delivery that needs another round and may have none, and tells its reviewers.
    pub(super) async fn give_up(&self, project: &Project, task: &Task, concern: &Concern, why: String) -> Result<()> {
        let Some(record) = task.record() else { return Ok(()) };
        let why = record.reason.as_ref().map_or(why.clone(), |last| format!("{why}. The last: {last}"));
        let parked = project.ledger.write(task.change(Some(record.park(why.clone(), Timestamp::now())))).await?;
        if let Written::Done(_) = parked {
            self.fleet.options.events.warn(format!("{} is parked: {why}", task.id));
            let text =
                format!("The agent has stopped. `git agent task retry {}` lets it go on.\n\n{}", task.id, quote(&why));
            if let Some((forge, pull)) = project.forge().await?.zip(concern.pull) {
                forge.comment(pull, &nonce(), &text).await?;
            }
        }
        Ok(())
    }
}
