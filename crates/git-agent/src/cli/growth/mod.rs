//! The commands by which an agent grows: its memory, its schedules, its proposals, and the measure of them.

mod eval;
mod memory;
mod proposals;
mod schedules;

use std::path::Path;
use std::process::ExitCode;

use agent_git::Repo;
use agent_profile::{Committed, Loaded, Profile};

use super::view;
use crate::failure::Failure;
use crate::settings::{Settings, Work, existing};

#[derive(Debug, Clone, clap::Subcommand)]
pub enum Command {
    /// Add to the agent's knowledge, search it, or compress it
    #[command(subcommand)]
    Memory(memory::Command),
    /// List, add or remove the prompts that `run` takes up at set times
    Schedule {
        #[command(subcommand)]
        command: Option<schedules::Command>,
    },
    /// List, show, accept or reject the changes that the agent would like to make to itself
    Proposal {
        #[command(subcommand)]
        command: Option<proposals::Command>,
    },
    /// Measure two revisions of the agent, or two models, on this project's own history
    Eval(eval::Flags),
}

pub async fn run(settings: &mut Settings, command: Command, repo: Option<&Path>) -> Result<ExitCode, Failure> {
    match command {
        Command::Memory(command) => memory::run(settings, command, repo).await,
        Command::Schedule { command } => {
            schedules::run(settings, command.unwrap_or(schedules::Command::List), repo).await
        }
        Command::Proposal { command } => proposals::run(settings, command.unwrap_or(proposals::Command::List)).await,
        Command::Eval(flags) => return eval::run(settings, flags, repo).await,
    }
    .map(|()| ExitCode::SUCCESS)
}

/// The agent, which is created if there is none.
async fn agent(settings: &Settings, work: Work) -> Result<Profile, Failure> {
    let here = existing(settings.dir()).unwrap_or_else(|_| settings.dir().to_owned());
    let (dir, scaffold) = settings.agent_dir(&here, work);
    if let Some(kind) = scaffold {
        agent_profile::scaffold(&dir, kind).await?.into_iter().for_each(|note| view::show_note(&note));
    }
    Ok(Loaded::read(&dir, settings.surroundings(&here))?.profile)
}

/// The project that we are in. `None` outside any, and in the agent's own repository.
async fn project(settings: &Settings, agent: &Profile, repo: Option<&Path>) -> Result<Option<String>, Failure> {
    let address = match repo {
        Some(address) if address.to_string_lossy().contains(':') => Some(address.to_owned()),
        Some(dir) => Some(settings.repo(Some(dir)).await?.root().to_owned()),
        None => Repo::root_above(&existing(settings.dir())?)
            .filter(|root| Some(*root) != Repo::root_above(&agent.dir))
            .map(Path::to_owned),
    };
    Ok(if let Some(address) = address {
        Some(agent_git::Remote::project_name(&address.to_string_lossy()).await)
    } else {
        None
    })
}

/// Returns whether it is committed.
fn heed(committed: Committed) -> bool {
    committed.map_err(|why| view::show_warning(&format!("it is written but not committed: {why}"))).is_ok()
}
