//! How what an agent has written for itself reaches its remote, and what other runs have written reaches it.

use std::collections::HashSet;

use agent_git::{Edit, Oid, Repo, Signing};
use agent_profile::{AgentRepo, KNOWLEDGE, Proposal};

use super::{Deed, Signer, Vessel};
use crate::files::{self, Source};
use crate::origin::{Amendment, Origin};
use crate::project::Project;
use crate::pulls::Proposed;
use crate::{Error, Result};
use agent_core::markup::quote;

/// How the subjects of the agent's own commits start. No other commit is ever pushed for the user.
const OWN_SUBJECTS: [&str; 3] = ["agent:", "mem:", "Scaffold git-agent agent"];
const MOST_OWN_COMMITS: usize = 1_000;
/// Where both sides have changed a file.
const MERGING: &str = "*.md merge=union\nskills.y*ml merge=union\nctx.json merge=ours\n";
/// Below it, each proposal's commit as it was last pushed. So one that a person has removed there is not pushed again.
const OFFERED: &str = "refs/git-agent/offered/";

/// A change that can be made afresh on any tip.
pub(super) enum Entry<'e> {
    Career(&'e Signer<'e>, &'e [Deed]),
    /// With its path in the repository.
    File(&'e str, &'e (dyn Fn(&str) -> String + Sync)),
}

impl Vessel {
    /// Commits on the remote, and has the checkout follow where it may.
    pub(super) async fn amend(&self, origin: &Origin, subject: &str, entry: Entry<'_>) -> Result<()> {
        self.exchange().await?;
        let mut amendment = Amendment::of(origin, origin.base_ref());
        if let Entry::Career(Signer { identity: Some(identity), .. }, _) = entry {
            amendment.repo = origin.repo.acting_as(identity);
        }
        let head = origin.repo.head().await.ok();
        let mut was_level = false;
        loop {
            let parent = amendment.begin().await?;
            was_level |= parent == head;
            let source =
                parent.as_ref().map_or(Source::Folder(&self.root), |parent| Source::Commit(&origin.repo, parent));
            let files = match entry {
                Entry::Career(signer, deeds) => Self::apply(self.texts(source).await?, signer, deeds),
                Entry::File(path, edit) => {
                    let new = edit(source.file(path).await?.as_ref().map_or(Ok(""), |file| file.text())?);
                    Vec::from_iter((!new.is_empty()).then(|| (path.to_owned(), new)))
                }
            };
            if amendment.commit(subject, files).await? {
                break;
            }
        }
        // A project's checkout is not moved past other people's commits. One that cannot follow is merely behind.
        if !origin.is_local
            && (self.has_own_checkout || was_level && amendment.parent == head)
            && origin.is_checked_out().await
            && let Some(tip) = origin.sync().await.ok().and_then(|view| view.base.clone())
        {
            let _lock = self.lock_memory().await?;
            _ = origin.repo.fast_forward(&tip).await;
        }
        Ok(())
    }

    /// Its writers commit in the checkout, so they wait while that moves.
    async fn lock_memory(&self) -> Result<Option<std::fs::File>> {
        let folder = self.agent.join("memory");
        if folder.is_dir() { files::lock(&folder).await.map(Some) } else { Ok(None) }
    }

    /// Takes in what other runs have pushed, and pushes the agent's own commits, such as those of its memory.
    pub(crate) async fn exchange(&self) -> Result<()> {
        let Some(origin) = self.origin().filter(|origin| self.has_own_checkout && !origin.is_local) else {
            return Ok(());
        };
        let mut amendment = Amendment::of(origin, origin.base_ref());
        loop {
            let tip = amendment.begin().await?;
            let Some(merged) = self.take_in(origin, tip.as_ref()).await? else { return Ok(()) };
            if origin.advance(&origin.base_ref(), tip.as_ref(), &merged).await? {
                return Ok(());
            }
        }
    }

    /// The same, but it pushes nothing.
    pub(crate) async fn catch_up(&self) -> Result<()> {
        let Some(origin) = self.origin().filter(|origin| !origin.is_local) else { return Ok(()) };
        let tip = origin.sync().await?.base.clone();
        if self.has_own_checkout { self.take_in(origin, tip.as_ref()).await.map(drop) } else { Ok(()) }
    }

    /// Returns the commit to push, if there is one.
    async fn take_in(&self, origin: &Origin, tip: Option<&Oid>) -> Result<Option<Oid>> {
        let _lock = self.lock_memory().await?;
        let (repo, head) = (&origin.repo, origin.repo.head().await.ok());
        let own = if let Some(head) = &head { repo.log(head, tip, MOST_OWN_COMMITS).await? } else { Vec::new() };
        if own.is_empty() {
            if let Some(tip) = tip.filter(|tip| head.as_ref() != Some(tip)) {
                _ = repo.fast_forward(tip).await;
            }
            return Ok(None);
        } else if own.len() == MOST_OWN_COMMITS || !own.iter().all(|it| is_own(&it.message)) {
            let (root, hint) = (self.root.display(), "push them, and its own follow");
            let warning = format!("{root} has commits that are not the agent's, so its memory stays there; {hint}");
            self.project.iter().for_each(|project| project.events.warn(&warning));
            return Ok(None);
        } else if let Some(tip) = tip
            && origin.has_purged_commits(&own[0].id, tip).await
        {
            let root = self.root.display();
            let warning = format!(
                "{root} has commits that a force-push removed from its remote, so its memory stays there; \
                 rebase it onto {tip:.12} without them"
            );
            self.project.iter().for_each(|project| project.events.warn(&warning));
            return Ok(None);
        }
        for commit in &own {
            origin.screen(&commit.message, &repo.changes_of(&commit.id, &origin.scanner).await?)?;
        }
        if let Some(tip) = tip {
            let (merging, _attributes) = repo.merging_by(MERGING)?;
            let (head, conflicts) = (&own[0].id, merging.merged(&own[0].id, tip).await.map(|it| it.1));
            if let Ok(paths @ [_, ..]) = conflicts.as_deref() {
                let (paths, root) = (paths.join(", "), self.root.display());
                return Err(Error::Usage(format!("both sides have changed {paths}\nhint: run `git pull` in {root}")));
            }
            merging.take_in(tip, "agent: take in the work of other runs").await?;
            drop_again(repo, [head, tip]).await?;
        }
        Ok(Some(repo.head().await?))
    }

    /// Pushes each proposal that is new or has a new result. Returns where those can be seen.
    pub(crate) async fn offer_proposals(&self) -> Result<Vec<String>> {
        let Some(project) = self.project.as_ref().filter(|it| !it.origin.is_local) else { return Ok(Vec::new()) };
        let (repo, mut places) = (&project.origin.repo, Vec::new());
        let Ok(agent) = AgentRepo::open(&self.agent).await else { return Ok(places) };
        for proposal in agent.proposals().await?.into_iter().filter(|it| it.is_local) {
            let mark = format!("{OFFERED}{}", proposal.name);
            let offered = repo.resolve(&mark).await?;
            if offered.as_ref() != Some(&proposal.commit)
                && let Some(place) = offer(project, &proposal, offered.as_ref()).await?
            {
                repo.move_ref(&mark, offered.as_ref(), &proposal.commit).await?;
                places.push(place);
            }
        }
        Ok(places)
    }
}

fn is_own(message: &str) -> bool {
    let undone = message.trim_start_matches("Revert \"").trim_start_matches("Reapply \"");
    OWN_SUBJECTS.iter().any(|start| undone.starts_with(start))
}

/// Where one of the merged `sides` has removed the last lesson and the other has added one, git has kept both.
async fn drop_again(repo: &Repo, sides: [&Oid; 2]) -> Result<()> {
    let (path, merge) = (format!("memory/{KNOWLEDGE}"), repo.head().await?);
    let Some(base) = repo.merge_base(&sides).await.filter(|base| !sides.contains(&base)) else { return Ok(()) };
    let mut texts = Vec::new();
    for commit in [&base, sides[0], sides[1], &merge] {
        let file = Source::Commit(repo, commit).file(&path).await?;
        texts.push(file.and_then(|it| Some(it.text().ok()?.to_owned())).unwrap_or_default());
    }
    let [before, ours, theirs] = [0, 1, 2].map(|at| HashSet::<_>::from_iter(texts[at].lines()));
    let stands = |line: &str| !before.contains(line) || ours.contains(line) && theirs.contains(line);
    let kept: String =
        texts[3].split_inclusive('\n').filter(|line| stands(line.trim_end_matches(['\r', '\n']))).collect();
    if kept != texts[3] {
        let tree = repo.edit_tree(&repo.tree_of(&merge).await?, vec![(path, Edit::Text(kept))]).await?;
        repo.fast_forward(&repo.commit(&tree, &merge, "mem: leave out what was removed", Signing::Never).await?)
            .await?;
    }
    Ok(())
}

/// `None` if another was quicker.
async fn offer(project: &Project, proposal: &Proposal, offered: Option<&Oid>) -> Result<Option<String>> {
    let (origin, Proposal { commit, branch, title, account, .. }) = (&project.origin, proposal);
    let own = origin.repo.log(commit, origin.sync().await?.base.as_ref(), MOST_OWN_COMMITS).await?;
    if !own.iter().all(|it| is_own(&it.message)) {
        return Err(Error::Usage(format!("{branch} builds on commits of yours\nhint: push them first")));
    }
    if let Ok(tip) = origin.tip()
        && origin.has_purged_commits(commit, &tip).await
    {
        let problem = format!("{branch} builds on commits that a force-push removed");
        return Err(Error::Usage(format!("{problem}\nhint: rebase it onto {tip:.12}, or reject the proposal")));
    }
    for commit in &own {
        origin.screen(&commit.message, &origin.repo.changes_of(&commit.id, &origin.scanner).await?)?;
    }
    let body = quote(account);
    if offered.is_some() {
        let is_there = origin.advance(&format!("refs/heads/{branch}"), offered, commit).await?;
        if let Some(forge) = project.forge().await?.filter(|_| is_there)
            && let Some(pull) = forge.open_pull_of(branch).await?
        {
            forge.comment(pull.number, &crate::lease::nonce(), &body).await?;
        }
        return Ok(Some(branch.clone()));
    }
    Ok(match project.propose(branch, commit, [&format!("Proposal: {title}"), &body]).await? {
        Proposed::Pushed(pull) => Some(pull.map_or(branch.clone(), |pull| pull.url)),
        Proposed::Overtaken => None,
    })
}
