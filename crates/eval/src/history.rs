//! Picks the commits that make cases.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_delivery::{Adapter, Error, Result};
use agent_git::Repo;
use agent_sandbox::Host;
use agent_verify::RunContext;

use crate::EvalCase;

/// A commit that changes more files is no single task.
const MOST_FILES: usize = 12;

pub struct Sieve {
    pub count: usize,
    /// How many commits are looked at.
    pub depth: usize,
    /// Only commits that change one of these, if there are any.
    pub paths: Vec<String>,
    /// In place of each commit's own gates.
    pub adapter: Adapter,
    /// What an agent that lives in the project can read of today's files. No answer may lie there.
    pub exposed: Vec<PathBuf>,
}

/// The latest, those that bring tests before the others. They are returned oldest first, so that no cache holds the future.
pub async fn cases(host: &Arc<Host>, repo: &Repo, sieve: &Sieve, watch: &RunContext) -> Result<Vec<EvalCase>> {
    let commits = repo.changes_to(&Vec::from_iter(sieve.paths.iter().map(String::as_str)), sieve.depth).await?;
    let paths = repo.paths_of(&Vec::from_iter(commits.iter().map(|commit| (&commit.id, None)))).await?;
    let is_exposed = |path: &String| sieve.exposed.iter().any(|place| Path::new(path).starts_with(place));
    let is_code = |path: &String| !agent_guard::is_test(path) && !path.to_lowercase().ends_with(".md");
    let mut likely =
        Vec::from_iter(commits.iter().enumerate().filter_map(|(at, it)| Some((at, it, paths.get(&it.id)?))));
    likely.retain(|(_, _, paths)| {
        paths.len() <= MOST_FILES && paths.iter().any(is_code) && !paths.iter().any(is_exposed)
    });
    likely.sort_by_key(|(_, _, paths)| !paths.iter().any(|path| agent_guard::is_test(path)));

    let mut found = Vec::new();
    for (at, commit, _) in likely {
        if found.len() == sieve.count || watch.cancel.is_cancelled() {
            break;
        }
        let (name, title) = (format!("{:.8}", commit.id), commit.message.lines().next().unwrap_or_default());
        let own = RunContext { events: watch.events.within(&name), cancel: watch.cancel.clone() };
        match EvalCase::from_commit(host, repo, commit, &sieve.adapter, own).await {
            Ok(Ok(case)) => {
                watch.events.note(format!("case {}: {name} {title}", found.len() + 1));
                found.push((at, case));
            }
            Ok(Err(why)) => watch.events.note(format!("{name} is no case: {why}")),
            Err(Error::Settings(why)) => watch.events.note(format!("{name} is no case: {}", why.one_line())),
            Err(other) => return Err(other),
        }
    }
    found.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
    Ok(found.into_iter().map(|(_, case)| case).collect())
}
