//! Takes one task to a checked commit on its own branch. Knows nothing of boards, forges or terminals.

mod adapter;
mod attempts;
mod job;
pub mod markdown;
mod merge_check;
mod pipeline;
mod prompts;
mod proof;
mod recheck;
mod reflection;
mod relevance;
mod report;
mod reviewer;
mod solution;
mod task;
mod worktree;

pub use adapter::{Adapter, Producer};
pub use attempts::deliver_best;
pub use job::{Job, Revision, Start, Terms, VerificationOptions};
pub use merge_check::{MergeCheckResult, MergeVerifier};
pub use pipeline::deliver;
pub use proof::Proof;
pub use recheck::{BranchRequest, Checked, GateListing, list_gates, run_gates, verify_branch, verify_proof};
pub use report::{Attempt, Delivery, EnvironmentFault};
pub use task::Task;
pub use worktree::{create_verifier, open_worktree};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What keeps a delivery from starting or from being recorded. A task that merely fails is an [`Outcome`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Git(#[from] agent_git::Error),
    #[error(transparent)]
    Sandbox(#[from] agent_sandbox::Error),
    #[error(transparent)]
    Workspace(#[from] agent_session::WorkspaceError),
    #[error(transparent)]
    Settings(#[from] agent_core::FileError),
    #[error("{0}")]
    Task(String),
    #[error(transparent)]
    Cache(agent_verify::CacheError),
}

impl From<agent_verify::Error> for Error {
    fn from(error: agent_verify::Error) -> Self {
        match error {
            agent_verify::Error::Git(error) => Self::Git(error),
            agent_verify::Error::Sandbox(error) => Self::Sandbox(error),
            agent_verify::Error::Settings(error) => Self::Settings(error),
            agent_verify::Error::Cache(error) => Self::Cache(error),
        }
    }
}
