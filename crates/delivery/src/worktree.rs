//! Connects a task's worktree with what the verifier does not know: credentials, agents and sessions.

use std::collections::BTreeSet;
use std::sync::Arc;

use agent_git::{Oid, Repo};
use agent_guard::Agents;
use agent_profile::{Loaded, Surroundings};
use agent_sandbox::Host;
use agent_session::{CredentialSearch, Upkeep, load_credentials};
use agent_verify::{ConfigOverrides, Plan, RunContext, TaskWorktree, Verifier, VerifierInput};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::{Result, prompts};

/// Checks `base` out, and runs none of the project's code yet. Afterwards the events of `context` redact the values of
/// the credential files in `base` and in the user's checkout.
pub async fn open_worktree(
    host: &Arc<Host>,
    repo: &Repo,
    base: &Oid,
    context: RunContext,
    overrides: &ConfigOverrides,
) -> Result<TaskWorktree> {
    let events = context.events.clone();
    let opening = async {
        let worktree = TaskWorktree::open(host, repo, base, context, overrides).await?;
        let search = CredentialSearch::Paths(worktree.tracked_paths.clone());
        load_credentials(worktree.get_directory(), search, &events).await;
        Ok(worktree)
    };
    let ((), worktree) = tokio::join!(load_credentials(repo.root(), CredentialSearch::Recursive, &events), opening);
    worktree
}

/// `worktree` must hold `base_tree`. `task_markers` are the redaction markers in the task's text.
pub fn create_verifier(
    worktree: &TaskWorktree,
    base_tree: &Oid,
    plan: Plan,
    task_markers: BTreeSet<String>,
) -> Result<Verifier> {
    let input = VerifierInput { base_tree: base_tree.clone(), plan, agents: find_agents(worktree), task_markers };
    Ok(Verifier::new(worktree, input)?)
}

/// Those that live in the project, as it is checked out.
fn find_agents(worktree: &TaskWorktree) -> Agents {
    let directory = worktree.get_directory();
    let mut agents = Agents::among(&worktree.tracked_paths);
    let surroundings = Surroundings { host: worktree.get_host(), environment: None, project: None };
    let loaded_agents = agents.homes.iter().flat_map(|home| Loaded::read(&directory.join(home), surroundings));
    let scripts = loaded_agents.flat_map(|loaded| loaded.profile.scripts());
    agents.scripts = scripts.filter_map(|path| Some(path.strip_prefix(directory).ok()?.to_owned())).collect();
    agents
}

/// Installs dependencies between the worker's commands, when it has changed a manifest.
pub(crate) struct SetupRefresher<'a>(pub &'a mut TaskWorktree);

impl Upkeep for SetupRefresher<'_> {
    fn before_command(&mut self) -> BoxFuture<'_, Option<String>> {
        async {
            match self.0.refresh_setup().await {
                Ok(result) => result.as_ref().map(prompts::describe_setup),
                Err(error) => Some(format!("[A manifest changed, but setup could not run: {error}]")),
            }
        }
        .boxed()
    }
}
