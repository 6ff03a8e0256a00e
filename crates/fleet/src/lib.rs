//! Takes a board of tasks to pull requests, each exactly once, with nothing between the workers but a git remote.
//! Knows nothing of flags, settings files or terminals.

mod board;
mod bottles;
mod cycle;
mod fault;
mod fields;
mod files;
mod fleet;
mod land;
mod lease;
mod line_tracking;
mod merges;
mod origin;
mod outreach;
pub mod overview;
mod project;
mod pulls;
mod rewording;
mod survey;
mod vessel;

use std::path::{Path, PathBuf};

pub use board::{Board, Item, Level, Listing, Priority, Progress, Readers, StoredBoard, Subtask};
pub use bottles::{Bottle, Letter, Post};
pub use cycle::{
    Commit, Cycle, Ending, Hours, IDLE, Member, Observation, Observed, Plan, Report, Shift, Split, Suggestion, Worked,
};
pub use fault::{Fault, FaultKind, Pause};
pub use fields::same_name;
pub use fleet::{Fleet, Freshness, Options, Pulse, Standing};
pub use land::{Approved, Landing, Rule};
pub use lease::{Limits, ProofSummary, Spend, SummaryExpectation, SummaryRow};
pub use outreach::{Agent, Outreach};
pub use survey::{Status, Survey, Task};
pub use vessel::{Founding, Papers, Stage, Vessel};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What keeps the fleet from going on. A task that merely fails has an [`Ending`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Git(#[from] agent_git::Error),
    #[error(transparent)]
    Forge(#[from] agent_forge::Error),
    #[error(transparent)]
    Delivery(#[from] agent_delivery::Error),
    #[error(transparent)]
    Settings(#[from] agent_core::FileError),
    /// Trying the same again cannot help.
    #[error("{0}")]
    Usage(String),
    #[error("{remote}: {why}\nhint: check the address, the network, and the token or your git credentials")]
    Unreachable { remote: String, why: String },
    #[error("{remote} refused the push: {why}\nhint: {}", refusal_hint(why))]
    Refused { remote: String, why: String },
    #[error("{}: {source}\nhint: check that it can be read and written", path.display())]
    Io { path: PathBuf, source: std::io::Error },
    /// From a board of a program's own.
    #[error("{0}")]
    Other(String),
}

impl From<agent_verify::Error> for Error {
    fn from(error: agent_verify::Error) -> Self {
        Self::Delivery(error.into())
    }
}

impl Error {
    fn at(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }

    fn unreachable(remote: &agent_git::Remote, why: impl ToString) -> Self {
        let why = why.to_string();
        let why = if why.contains("askpass response") { "it takes a token, and there is none".into() } else { why };
        Self::Unreachable { remote: remote.url().into(), why }
    }

    fn refused(remote: &agent_git::Remote, why: String) -> Self {
        Self::Refused { remote: remote.url().into(), why }
    }

    fn atomic_unsupported(remote: &agent_git::Remote) -> Self {
        Self::Usage(format!(
            "{} does not support atomic pushes, which the fleet needs to move a task's state and its branch together\n\
             hint: set receive.advertiseAtomic to true on the server, or set state_remote to a further repository",
            remote.url()
        ))
    }

    fn changed(task: &Task) -> Self {
        Self::Other(format!("{} changed meanwhile\nhint: look at it again", task.id))
    }

    /// The form for a list of problems.
    pub fn one_line(&self) -> String {
        self.to_string().replace("\nhint: ", "; ").replace('\n', " ")
    }
}

fn refusal_hint(why: &str) -> &'static str {
    match why.contains("workflow") {
        true => "give the token the `workflow` scope, or the app the `workflows` permission",
        false => "see that you may push to it, and that no rule or hook keeps you from refs/agent/ or the branch",
    }
}
