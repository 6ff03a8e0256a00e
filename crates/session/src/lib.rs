//! The loop and its tools. Knows nothing of providers, gates or terminals: progress leaves as [`agent_core::Event`]s.

mod audit;
mod budget;
mod calls;
mod clearance;
mod consent;
mod conversation;
mod delegation;
mod direct;
mod extensions;
mod files;
mod history;
mod hooks;
mod mcp;
mod memory;
mod metering;
mod modules;
mod protection;
mod role;
mod safety_net;
mod session;
mod tools;
mod transcript;
mod window;
mod words;
mod workspace;

pub use audit::{Audit, Verdict};
pub use budget::Budget;
pub use consent::Consent;
pub use extensions::{
    Approver, BeforeCall, CustomTool, Decision, Extensions, OnDemand, PendingCall, Question, Steering,
};
pub use memory::Project;
pub use modules::{load_modules, recall_modules};
pub use protection::{CredentialSearch, load_credentials};
pub use session::{Purpose, Session, SessionOptions, Stop, Upkeep};
pub use tools::{Failure, essence};
pub use transcript::{Header, Record, Transcripts};
pub use workspace::{Workspace, WorkspaceError};
