//! Removes branches, refs and worktrees that are finished with. Nothing goes that holds work which is nowhere else.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use agent_git::{Oid, Swap, Swapped};
use agent_session::Transcripts;
use jiff::Timestamp;

use super::Cycle;
use crate::origin::Origin;
use crate::project::Project;
use crate::{Error, Result, Survey, Task};

/// Branches that the program keeps for itself.
const OWN: [&str; 3] = ["git-agent/land", "git-agent/ticks", crate::survey::SPLIT];
const LARGEST_PUSH: usize = 200;
/// For the transcripts of deliveries in one clone.
const MAX_TRANSCRIPT_BYTES: u64 = 1 << 30;

impl Cycle {
    /// Does now what a run does as it goes. Returns what was removed.
    pub async fn clean(mut self, idle: Duration) -> Result<Vec<String>> {
        let survey = self.look().await?;
        self.settle(survey, false).await?;
        self.reflect(0, Timestamp::now()).await;
        self.sweep(idle).await?;
        Ok(self.removed)
    }

    /// In this clone and this machine's cache.
    pub(super) async fn sweep(&mut self, idle: Duration) -> Result<()> {
        for project in self.fleet.projects().await {
            let repo = &project.origin.repo;
            let slots = agent_verify::sweep(&self.host, repo, idle).await?;
            self.removed.extend(slots.iter().map(|dir| format!("the worktree in {}", dir.display())));
            let transcripts = Transcripts::of(repo.root(), &self.host);
            let pruned = transcripts.prune_deliveries(MAX_TRANSCRIPT_BYTES).map_err(Error::at(repo.common_dir()))?;
            self.removed.extend(pruned.iter().map(|id| format!("the transcript {id}")));
            if let Ok(tip) = project.origin.tip() {
                self.removed.extend(agent_verify::recovery_refs::drop_kept(repo, &tip).await?);
            }
        }
        Ok(())
    }

    /// Removes the branches that have nothing which the base lacks. Returns the tasks whose branch is to go later.
    pub(super) async fn remove_branches(&mut self, project: &Arc<Project>, survey: &Survey) -> Result<HashSet<String>> {
        let (origin, mut spent, mut staying) = (&project.origin, Vec::new(), HashSet::new());
        let mut open = None;
        for (task, record) in survey.recorded(project).into_iter().filter(|(task, _)| task.has_landed) {
            let Some((delivery, head)) = record.delivery.as_ref().and_then(|it| Some((it, origin.branch(&it.branch)?)))
            else {
                continue;
            };
            if self.unremovable.contains(&delivery.branch) || !is_branch_merged(origin, task, &head).await? {
                continue;
            }
            // Without its branch, a pull request that is about to be marked as merged would be closed instead.
            if !record.has_lapsed(Timestamp::now()) {
                let open = if let Some(open) = &open {
                    open
                } else {
                    open.insert(project.open_pulls().await?.unwrap_or_default())
                };
                if open.contains_key(&delivery.branch) {
                    staying.insert(task.id.clone());
                    continue;
                }
            }
            spent.push((delivery.branch.clone(), head, Some(&task.id)));
        }
        for (name, head) in &origin.view().refs {
            let own = name.strip_prefix("refs/heads/").filter(|it| OWN.iter().any(|own| it.starts_with(own)));
            if let Some(branch) = own.filter(|it| !self.unremovable.contains(*it))
                && origin.has_all_of(head).await?
            {
                spent.push((branch.to_owned(), head.clone(), None));
            }
        }
        for batch in spent.chunks(LARGEST_PUSH) {
            let swap = |(branch, head, _): &(String, Oid, _)| Swap {
                name: format!("refs/heads/{branch}"),
                from: Some(head.clone()),
                to: None,
            };
            let results = origin.swap(&Vec::from_iter(batch.iter().map(swap)), false).await;
            for ((branch, _, id), result) in batch.iter().zip(results) {
                match result {
                    Swapped::Done => self.removed.push(format!("the branch {branch}")),
                    // It is checked out, or a rule protects it.
                    Swapped::Refused(why) if !why.contains("cannot lock ref") => {
                        _ = self.unremovable.insert(branch.clone())
                    }
                    _ => staying.extend(id.cloned()),
                }
            }
        }
        Ok(staying)
    }
}

/// Whether the base branch has all of the branch at `head`, or had it when the task landed.
async fn is_branch_merged(origin: &Origin, task: &Task, head: &Oid) -> Result<bool> {
    if origin.has_reached(&origin.tip()?, head).await || origin.has_all_of(head).await? {
        return Ok(true);
    }
    match task.merge.as_ref().and_then(|merge| merge.commit.as_ref()) {
        Some(merge_commit) => origin.had_all_of(merge_commit, head).await,
        None => Ok(false),
    }
}

/// The tasks whose state nobody needs, since no clone can find them open on a board. A table or an issue gives no such
/// assurance.
pub(super) async fn finished(project: &Arc<Project>, survey: &Survey) -> Result<HashSet<String>> {
    let open_here: HashSet<_> =
        survey.tasks.iter().filter(|task| !task.item.is_done()).map(|task| &task.item.id).collect();
    let (mut done_for_all, mut finished) = (HashMap::new(), HashSet::new());
    for (task, record) in survey.recorded(project) {
        let is_idle = task.has_landed || record.delivery.is_none() && record.has_lapsed(Timestamp::now());
        let is_over = match &task.stored {
            // An open line with the same words is a new task.
            Some(_) if task.item.is_done() && record.ticked => true,
            Some(board) if is_idle && !open_here.contains(&task.item.id) => {
                let done = match done_for_all.entry(Arc::as_ptr(board).addr()) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(place) => place.insert(board.done_for_all().await?),
                };
                done.as_ref().is_none_or(|done| done.get(&task.item.id) == Some(&true))
            }
            _ => task.is_line_closed || task.has_landed && record.about.board.is_empty(),
        };
        finished.extend(is_over.then(|| task.id.clone()));
    }
    Ok(finished)
}
