//! The commands that get a fleet going: here, and elsewhere.

mod deploy;
mod diagnosis;
mod doctor;
mod init;
mod manual;
mod questions;

use std::path::PathBuf;
use std::process::ExitCode;

use crate::failure::Failure;
use crate::settings::Settings;

#[derive(Debug, Clone, clap::Subcommand)]
pub enum Command {
    /// Choose a model and a forge, try each, and save them
    Init(init::Flags),
    /// Try git, the model, the forge, the sandbox and the gates, and say how to mend what fails
    Doctor {
        /// Find the gates, but do not run them
        #[arg(long)]
        quick: bool,
    },
    /// Write what runs the fleet on GitHub Actions or Kubernetes
    #[command(subcommand)]
    Deploy(deploy::Command),
    /// Create an agent's repository on the forge. With --repo, its workflow works on that project
    New(deploy::New),
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Write the man pages
    Manual {
        /// Where to [default: beside the program, where man finds them]
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
    },
}

pub async fn run(settings: &Settings, command: Command, repo: Option<String>) -> Result<ExitCode, Failure> {
    match command {
        Command::Doctor { quick } => return Ok(doctor::run(settings, repo, quick).await),
        Command::Init(flags) => init::run(settings, flags, repo).await?,
        Command::Deploy(command) => deploy::run(settings, command, repo).await?,
        Command::New(flags) => deploy::new(settings, flags, repo).await?,
        Command::Completions { shell } => manual::completions(shell),
        Command::Manual { folder } => manual::run(settings, folder)?,
    }
    Ok(ExitCode::SUCCESS)
}
