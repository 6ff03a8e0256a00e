//! An agent as it acts in one session: its own parts, under the rules of those that it works for.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agent_core::{Events, Usage};
use agent_profile::{Hook, Oversight, Profile};
use agent_sandbox::{Host, Program};
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::Stop;
use crate::audit::Audit;
use crate::mcp::Servers;

/// Sub-agents of one session that work at the same time.
const SUB_AGENTS_AT_ONCE: usize = 8;

pub(crate) struct Role {
    pub session_id: String,
    pub profile: Arc<Profile>,
    /// The outermost agent, whose memory and variables serve all.
    pub root: Arc<Profile>,
    pub depth: usize,
    /// Those of the agents above come first.
    pub hooks: Vec<Hook>,
    pub oversight: Oversight,
    /// The agents above. A built-in tool that one of them lacks is off here too.
    above: Vec<Arc<Profile>>,
    audit: Option<Arc<Audit>>,
    pub servers: Arc<Servers>,
    pub helpers: Semaphore,
    pub turn: AtomicU32,
    notes: Mutex<Notes>,
}

#[derive(Default)]
pub(crate) struct Notes {
    /// The sub-agents that the user has named.
    pub named: Vec<String>,
    /// What sub-agents have used.
    pub delegated: Usage,
    /// Each layer of memory as this session last saw it.
    pub memory: HashMap<String, String>,
    /// The lessons that its prompts have had.
    pub recalled: HashSet<String>,
    pub proposals: usize,
}

impl Role {
    pub fn new(session_id: String, profile: &Arc<Profile>, parent: Option<&Self>, host: &Host) -> Self {
        let root = parent.map_or(profile, |parent| &parent.root).clone();
        let inherited = parent.map_or(&[][..], |parent| &parent.hooks);
        let is_same = parent.is_some_and(|parent| Arc::ptr_eq(&parent.profile, profile));
        let own_audit = || profile.compliance.audit.then(|| Arc::new(Audit::new(&root, host)));
        Self {
            depth: parent.map_or(0, |parent| parent.depth + 1),
            hooks: inherited.iter().chain(profile.hooks.iter().filter(|_| !is_same)).cloned().collect(),
            oversight: parent.map_or(Oversight::None, |parent| parent.oversight).max(profile.compliance.oversight),
            above: parent.iter().flat_map(|parent| parent.above.iter().chain([&parent.profile])).cloned().collect(),
            audit: parent.and_then(|parent| parent.audit.clone()).or_else(own_audit),
            servers: parent.map(|parent| parent.servers.clone()).unwrap_or_default(),
            helpers: Semaphore::new(SUB_AGENTS_AT_ONCE),
            turn: AtomicU32::new(0),
            notes: Mutex::default(),
            profile: profile.clone(),
            session_id,
            root,
        }
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether this is the agent itself, working on one step of its own workflow.
    pub fn is_a_step(&self) -> bool {
        self.above.last().is_some_and(|above| Arc::ptr_eq(above, &self.profile))
    }

    pub fn has_builtin(&self, name: &str) -> bool {
        name == "give_up" || self.above.iter().chain([&self.profile]).all(|profile| profile.has_builtin(name))
    }

    pub fn has_standard(&self, tool: (&str, &str)) -> bool {
        self.above.iter().chain([&self.profile]).all(|profile| profile.has_standard(tool))
    }

    /// `program` with the agent's variables, which its own override.
    pub fn equip(&self, mut program: Program) -> Program {
        program.env.splice(..0, self.root.variables.0.clone());
        program
    }

    /// Adds to the audit log, if one is kept. What cannot be recorded must not happen.
    pub fn record(&self, events: &Events, event: &str, fields: impl FnOnce() -> Value) -> Result<(), Stop> {
        let Some(audit) = &self.audit else { return Ok(()) };
        let mut fields = fields();
        events.redact_within(&mut fields);
        audit.append(&self.session_id, event, fields, events).map_err(Stop::Failed)
    }
}
