//! git-agent as a library: [`query`] runs a session and streams what happens, [`deliver`] takes a task to a
//! verified branch, and [`fleet::Fleet`] works through a board. All use the same settings, sandbox and budget as the
//! command line, and need a Tokio runtime.

mod checkout;
#[doc(hidden)]
pub mod cli;
mod config;
mod dashboard;
mod deployment;
mod failure;
mod models;
mod sdk;
mod settings;
mod solo;
mod station;
#[cfg(feature = "otel")]
mod telemetry;

pub use agent_codegen::Registry;
pub use agent_core::Event;
pub use agent_delivery::{Adapter, Attempt, Delivery, Producer};
pub use agent_git::Identity;
pub use agent_guard::Finding;
pub use agent_profile::Manifest;
pub use agent_session::{Decision, PendingCall, Question};
pub use agent_toolchains::{Counts, FailureCause, Gate, GateKind};
pub use agent_verify::{
    ChangedExpectation, Evidence, EvidenceLevel, FileChange, GateResult, GateStatus, MutantResult, Outcome, ProofRow,
    ProofTable, RequirementStatus, ReviewMode, TaskKind,
};
pub use failure::Failure;
pub use sdk::{DeliverOptions, Hooks, LocalRepoOptions, Query, QueryConstraints, QueryOptions, deliver, query, tool};
pub use sdk_types::*;
pub use tokio_util::sync::CancellationToken;

/// The messages and definitions that keep GitClaw's names.
pub mod sdk_types {
    pub use crate::sdk::messages::*;
    pub use crate::sdk::{GCToolDefinition, LocalRepoOptions, QueryConstraints, QueryOptions};
}

/// A board of tasks taken to pull requests, as by `git agent run`.
pub mod fleet {
    pub use agent_fleet::{
        Approved, Board, Ending, Error, Item, Landing, Level, Listing, Priority, Progress, Report, Result,
    };
    pub use agent_fleet::{Rule, Spend, Stage, Status, Subtask, Suggestion, Survey, Task, Worked};
    pub use futures_util::future::BoxFuture;

    pub use crate::config::Role;
    pub use crate::sdk::{Fleet, FleetOptions};
}

/// The guard by itself: `inspect(&parse_diff(text)?, &Rules::default(), &Scanner::default())`.
pub mod guard {
    pub use agent_guard::{Rules, inspect, parse_diff};
    pub use agent_secrets::Scanner;
}

/// What it takes to bring a model of your own.
pub mod provider {
    pub use agent_core::Usage;
    pub use agent_model::{Constraints, Error, Facts, Image, Message, Model, Price, Progress, Reply, Request};
    pub use agent_model::{ToolCall, ToolResult, ToolSpec};
    pub use futures_util::future::BoxFuture;
}
