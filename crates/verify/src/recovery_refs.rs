//! Work that gets no branch is kept on a private ref.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use agent_git::{Oid, Repo};

use crate::Result;

pub(crate) const PREFIX: &str = "refs/git-agent/kept/";
/// How long work that never reached the base branch is kept.
const RETENTION_DAYS: u32 = 30;
const TASK_TRAILER: &str = "Agent-Task: ";

/// Returns the ref. What an earlier attempt at the task left stays where it is.
pub async fn keep_commit(repo: &Repo, task: &str, commit: &Oid) -> agent_git::Result<String> {
    let (plain, distinct) = (format!("{PREFIX}{task}"), format!("{PREFIX}{task}-{commit:.8}"));
    if repo.create_ref(&plain, commit).await.is_ok() {
        return Ok(plain);
    } else if repo.resolve(&distinct).await?.as_ref() != Some(commit) {
        repo.create_ref(&distinct, commit).await?;
    }
    Ok(distinct)
}

/// What the latest attempt at `task` has left.
pub async fn last_kept(repo: &Repo, task: &str) -> agent_git::Result<Option<Oid>> {
    let kept = repo.refs(&[&format!("{PREFIX}{task}"), &format!("{PREFIX}{task}-{}", "[0-9a-f]".repeat(8))]).await?;
    repo.latest(kept.iter().map(|(_, commit)| commit)).await
}

/// Drops the private refs whose commits `tip` has, whose task has since landed through another attempt, or whose
/// commits are over 30 days old. Returns their names.
pub async fn drop_kept(repo: &Repo, tip: &Oid) -> Result<Vec<String>> {
    let kept_refs = repo.list_dated_refs(PREFIX).await?;
    if kept_refs.is_empty() {
        return Ok(Vec::new());
    }
    let merged_refs = repo.refs_within(PREFIX, tip).await?;
    let landed_commits = repo.recent(tip, RETENTION_DAYS, &format!("^{TASK_TRAILER}")).await?;
    let mut landed_by_task = HashMap::<&str, Vec<&Oid>>::new();
    for commit in &landed_commits {
        for task in commit.message.lines().filter_map(|line| line.strip_prefix(TASK_TRAILER)) {
            landed_by_task.entry(task).or_default().push(&commit.id);
        }
    }
    let expiry = SystemTime::now() - Duration::from_hours(u64::from(RETENTION_DAYS) * 24);
    let mut dropped = Vec::new();
    for kept in kept_refs {
        let mut is_obsolete = kept.committed < expiry || merged_refs.iter().any(|(name, _)| *name == kept.name);
        for landed in landed_by_task.get(get_task_id(&kept.name, &kept.commit)).into_iter().flatten() {
            // Work that builds on the landed commit is a later round, or a later run of a recurring task.
            is_obsolete = is_obsolete || !repo.contains(&kept.commit, landed).await;
        }
        if is_obsolete {
            repo.delete_ref(&kept.name, &kept.commit).await?;
            dropped.push(kept.name);
        }
    }
    Ok(dropped)
}

/// The id in the name that [`keep`] gave the ref of `commit`.
fn get_task_id<'n>(ref_name: &'n str, commit: &Oid) -> &'n str {
    let name = ref_name.strip_prefix(PREFIX).unwrap_or(ref_name);
    name.strip_suffix(&format!("-{commit:.8}")).unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use agent_testkit::Project;

    use super::*;

    fn commit_on(project: &Project, parent: &str, message: &str, days_ago: u64) -> String {
        let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() - days_ago * 24 * 3600;
        let mut git = project.command("git");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "commit-tree", "HEAD^{tree}"]);
        git.args(["-p", parent, "-m", message]).env("GIT_COMMITTER_DATE", format!("{seconds} +0000"));
        String::from_utf8(git.output().unwrap().stdout).unwrap().trim().to_owned()
    }

    #[tokio::test]
    async fn work_is_kept_until_it_lands_or_is_superseded_or_expires() {
        let project = Project::committed(&[]);
        let repo = Repo::discover(&project.dir).await.unwrap();
        let winner = commit_on(&project, "HEAD", "Winner\n\nAgent-Task: landed", 0);
        let mut expected_refs = Vec::new();
        for (task, commit, is_kept) in [
            ("landed", winner.clone(), false),
            ("landed", commit_on(&project, "HEAD", "Losing attempt", 0), false),
            ("landed", commit_on(&project, &winner, "Later round", 0), true),
            ("recent", commit_on(&project, "HEAD", "Failed", 29), true),
            ("expired", commit_on(&project, "HEAD", "Failed", 31), false),
        ] {
            let name = keep_commit(&repo, task, &Oid::try_from(commit).unwrap()).await.unwrap();
            expected_refs.extend(is_kept.then_some(name));
        }
        assert_eq!(drop_kept(&repo, &Oid::try_from(winner).unwrap()).await.unwrap().len(), 3);
        assert_eq!(project.git(&["for-each-ref", "--format=%(refname)", PREFIX]), expected_refs.join("\n"));
    }
}
