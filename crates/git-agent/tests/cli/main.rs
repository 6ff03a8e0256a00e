//! The real binary, used as a person would use it. One test program, to save link time.

mod agent_tools;
#[cfg(target_os = "linux")]
mod cheats;
mod command_line;
mod credentials;
mod delivery;
mod discovery;
mod editors;
mod evaluation;
mod filters;
mod fleet;
mod honesty;
mod hooks;
mod lessons;
mod long_sessions;
mod memory;
mod moving;
mod odd_input;
mod oversight;
mod proofs;
mod proposals;
mod remotes;
mod repositories;
mod review;
mod sdk;
mod settings;
mod setup;
mod stored;
mod sub_agents;
mod support;
mod terminal;
mod toolbox;
#[cfg(target_os = "linux")]
mod toolchains;
mod undo;
mod verification;
mod workflows;
