//! Decides whether a change did its task, by running code in a sandboxed worktree. Knows nothing of models, sessions,
//! boards or terminals.
//!
//! A [`Verifier`] runs a list of [`Step`]s on a tree. Each step adds a typed report, and [`decide_verdict`], a pure
//! function of those reports, is the only code that chooses an outcome.

mod change;
mod config;
mod evidence;
mod gate;
mod plan;
mod proof_table;
pub mod recovery_refs;
mod review;
mod steps;
mod verdict;
mod verifier;
mod worktree;

use std::path::{Path, PathBuf};

pub use change::{Change, Manifests};
pub use config::{CONFIG_FILES, ConfigOverrides, EvidenceLevel, ProjectConfig, ReviewMode};
pub use evidence::{Evidence, FileChange};
pub use gate::{GateResult, GateStatus, RunContext};
pub use plan::{IntendedChange, KindSource, Plan, Rename, TaskKind};
pub use proof_table::{ProofRow, ProofTable};
pub use review::{Counterexample, RequirementCoverage, RequirementStatus, ReviewReport};
pub use steps::base_tests::ChangedExpectation;
pub use steps::gates::GateComparison;
pub use steps::guard::{GuardFinding, Topic};
pub use steps::mutants::{MutantOutcome, MutantResult};
pub use steps::witness::Witness;
pub use steps::{Reports, Step};
pub use verdict::{Outcome, Problem, Severity, Verdict, decide_verdict};
pub use verifier::{Verification, Verifier, VerifierInput};
pub use worktree::{DirectoryFiles, SnapshotHandle, TaskWorktree, sweep};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What keeps a verification from running. A change that merely fails is a [`Verdict`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Git(#[from] agent_git::Error),
    #[error(transparent)]
    Sandbox(#[from] agent_sandbox::Error),
    #[error(transparent)]
    Settings(#[from] agent_core::FileError),
    #[error(transparent)]
    Cache(CacheError),
}

/// A file in the cache directory cannot be written.
#[derive(Debug, thiserror::Error)]
#[error("{}: {source}\nhint: free some space, or set XDG_CACHE_HOME to a folder that you can write", path.display())]
pub struct CacheError {
    pub path: PathBuf,
    pub source: std::io::Error,
}

impl Error {
    fn in_cache(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Cache(CacheError { path: path.to_owned(), source })
    }
}
