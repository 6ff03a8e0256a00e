//! The files that run a fleet elsewhere, as text: workflows, Kubernetes manifests, and the first files of a new agent.
//! Knows nothing of git, forges or where settings come from, and is given no secret.

mod actions;
mod kubernetes;
mod roles;
mod template;

pub use actions::{Actions, CYCLE_FILE};
pub use kubernetes::Kubernetes;
pub use roles::{BOARD, ROLES, role};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What a fleet takes along, wherever it runs.
#[derive(Debug, Clone, Default)]
pub struct Luggage {
    /// As in the user's settings file.
    pub settings: String,
    /// The variables that may hold the model's key.
    pub keys: Vec<String>,
    /// Further arguments of `run`.
    pub arguments: Vec<String>,
}

#[derive(Debug, Clone, serde::Serialize)]
pub struct File {
    pub path: String,
    pub text: String,
}

#[cfg(test)]
mod tests;
