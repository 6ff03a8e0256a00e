//! The library's ways in.

mod deliver;
mod fleet;
pub mod messages;
mod options;
mod query;

pub use deliver::{DeliverOptions, deliver};
pub use fleet::{Fleet, FleetOptions};
pub use options::{GCToolDefinition, Hooks, LocalRepoOptions, QueryConstraints, QueryOptions, tool};
pub use query::{Query, query};
