//! A session from its start to its end. `turns.rs` has the loop.

mod prompts;
mod turns;

use std::sync::Arc;
use std::time::Duration;

use agent_core::{Event, Events, Usage};
use agent_model::{Constraints, Message, Model};
use agent_profile::{HookEvent, Profile};
use futures_util::future::BoxFuture;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::conversation::Conversation;
use crate::hooks::{self, Subject};
use crate::role::Role;
use crate::tools::{self, Context, Reader};
use crate::{Budget, Extensions, Header, Project, Transcripts, Workspace};

const GUIDANCE: &str = "Work through the tools. Paths are relative to the project. Read a file before you edit it. \
                        When the work is done, reply with a short summary and no tool call.";

#[derive(Clone)]
pub struct SessionOptions {
    pub profile: Arc<Profile>,
    pub project: Project,
    pub model: Arc<dyn Model>,
    pub constraints: Constraints,
    /// Requests to the model for each prompt.
    pub max_turns: u32,
    /// For a shell command that sets no timeout of its own.
    pub command_timeout: Duration,
    pub budget: Arc<Budget>,
    pub transcripts: Transcripts,
    pub extensions: Extensions,
    pub events: Events,
    pub cancel: CancellationToken,
}

/// Why a prompt's work ended.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    /// With the model's last words.
    #[error("{0}")]
    Finished(String),
    #[error("the model gave up: {0}")]
    GaveUp(String),
    #[error("the limit of {0} turns was reached\nhint: raise it with --max-turns, or runtime.max_turns in agent.yaml")]
    TurnLimit(u32),
    #[error("the budget of {0} is used up\nhint: raise it with --budget or --budget-tokens")]
    OverBudget(String),
    /// By a hook.
    #[error("{0}")]
    Blocked(String),
    #[error("cancelled")]
    Cancelled,
    /// The model, or its provider's content filter, refused the request.
    #[error("{0}")]
    Refused(String),
    /// A fault that any other task would meet too, such as a bad key, exhausted credit or an outage.
    /// `retry_after` is the delay that the provider requested.
    #[error("{message}")]
    ModelUnavailable { message: String, retry_after: Option<Duration> },
    #[error("{0}")]
    Failed(String),
}

/// Lets the owner of a workspace act between the model's steps.
pub trait Upkeep: Send {
    /// Runs before each shell command. What it returns is shown to the model.
    fn before_command(&mut self) -> BoxFuture<'_, Option<String>>;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Purpose {
    /// Works on the user's own files, so each prompt can be undone.
    InPlace,
    /// Works in a worktree of ours, on this task.
    Delivery { title: String, task: Option<String> },
    /// Works for the session with this id.
    Delegated(String),
}

pub struct Session {
    /// May be changed between prompts.
    pub options: SessionOptions,
    role: Role,
    purpose: Purpose,
    workspace: Workspace,
    conversation: Conversation,
    begun: bool,
}

fn add_guidance(instructions: &str) -> String {
    format!("{instructions}\n\n{GUIDANCE}")
}

fn new_id() -> String {
    uuid::Builder::from_random_bytes(fastrand::u128(..).to_be_bytes()).into_uuid().to_string()
}

impl Session {
    pub fn start(options: SessionOptions, instructions: &str, workspace: Workspace, purpose: Purpose) -> Self {
        Self::start_with_system_prompt(options, &add_guidance(instructions), workspace, purpose)
    }

    /// For a session whose `system_prompt` says by itself how to work and how to reply.
    pub fn start_with_system_prompt(
        options: SessionOptions,
        system_prompt: &str,
        workspace: Workspace,
        purpose: Purpose,
    ) -> Self {
        Self::new(
            Role::new(new_id(), &options.profile, None, workspace.host()),
            options,
            system_prompt,
            workspace,
            purpose,
        )
    }

    pub(crate) fn under(parent: &Role, options: SessionOptions, instructions: &str, workspace: Workspace) -> Self {
        let role = Role::new(new_id(), &options.profile, Some(parent), workspace.host());
        Self::new(role, options, &add_guidance(instructions), workspace, Purpose::Delegated(parent.session_id.clone()))
    }

    /// Goes on with a session in place where its transcript ends.
    pub fn resume(
        options: SessionOptions,
        instructions: &str,
        workspace: Workspace,
        header: &Header,
    ) -> std::io::Result<Self> {
        let (record, file) = options.transcripts.reopen(header)?;
        let role = Role::new(header.id.clone(), &options.profile, None, workspace.host());
        let mut session = Self::new(role, options, &add_guidance(instructions), workspace, Purpose::InPlace);
        session.workspace.protection.review_history(record.history.messages());
        let conversation = &mut session.conversation;
        (conversation.history, conversation.usage, conversation.transcript) =
            (record.history, record.usage, Some(file));
        Ok(session)
    }

    fn new(role: Role, options: SessionOptions, system_prompt: &str, workspace: Workspace, purpose: Purpose) -> Self {
        workspace.protection.attach_to(&options.events);
        workspace.protection.read_nearby_files(&workspace.files, "");
        let (session_id, model) = (role.session_id.clone(), options.model.name().to_owned());
        options.events.emit(Event::SessionStart { session_id, model });
        let mut system = system_prompt.to_owned();
        options.events.redact(&mut system);
        let conversation = Conversation::new(system, tools::offered(&role, &options.extensions));
        Self { conversation, role, options, purpose, workspace, begun: false }
    }

    pub fn id(&self) -> &str {
        &self.role.session_id
    }

    /// That of its sub-agents included.
    pub fn usage(&self) -> Usage {
        [self.conversation.usage, self.role.notes().delegated].into_iter().sum()
    }

    pub(crate) fn context(&self, reader: Reader) -> Context<'_> {
        let Self { options, workspace, role, .. } = self;
        Context { options, offered: &self.conversation.tools, workspace, role, reader }
    }

    pub fn get_workspace(&self) -> &Workspace {
        &self.workspace
    }

    /// The files that the model wrote with `write` or `edit`.
    pub fn written_files(&self) -> Vec<std::path::PathBuf> {
        self.workspace.files.written()
    }

    /// Tells the model something with the next prompt, such as that its work was undone.
    pub fn mention(&mut self, text: &str) {
        self.options.extensions.steering.say(text);
    }

    /// Passes the hooks of a session's start, unless that is done. A prompt does this by itself.
    pub async fn begin(&mut self) -> Result<(), Stop> {
        if self.begun {
            return Ok(());
        }
        let Self { role, options: SessionOptions { profile, model, events, .. }, .. } = &*self;
        if self.purpose == Purpose::InPlace && profile.dir.is_absolute() {
            let state = json!({"session_id": role.session_id, "started_at": format!("{:.3}", jiff::Timestamp::now())});
            // It is there for scripts that look for it. An agent in a read-only folder runs all the same.
            _ = agent_profile::state_folder(&profile.dir)
                .and_then(|folder| folder.write("state.json", state.to_string()));
        }
        let parent = if let Purpose::Delegated(parent) = &self.purpose { Some(parent) } else { None };
        role.record(
            events,
            "session_start",
            || json!({"agent": profile.manifest.name, "model": model.name(), "parent": parent}),
        )?;
        self.fire(HookEvent::SessionStart, Subject::default()).await?;
        self.begun = true;
        Ok(())
    }

    /// An empty `text` only carries on with what was interrupted.
    pub async fn prompt(&mut self, text: String, upkeep: Option<&mut dyn Upkeep>) -> Stop {
        let stop = self.work(text, upkeep).await.map_or_else(|stop| stop, Stop::Finished);
        self.report(&stop).await;
        stop
    }

    /// Tells the audit log and the hooks if `stop` is a failure.
    pub async fn report(&self, stop: &Stop) {
        if !matches!(stop, Stop::Finished(_) | Stop::Cancelled) {
            let mut error = stop.to_string();
            self.options.events.redact(&mut error);
            // The work has failed already, so there is nothing left for these to stop.
            _ = self.role.record(&self.options.events, "error", || json!({"error": error}));
            _ = self.fire(HookEvent::Error, Subject::text(&mut error)).await;
        }
    }

    /// Ends every process that the model left running. The session can go on afterwards.
    pub async fn stop_processes(&self) {
        self.role.servers.close().await;
        self.workspace.stop_processes().await.into_iter().for_each(|warning| self.options.events.warn(warning));
        // A background process may have written a marker after the last call.
        if self.workspace.protection.expects_markers()
            && let Err(why) = crate::protection::refresh_files(&self.workspace, &self.options.events).await
        {
            self.options.events.warn(why.to_string());
        }
    }

    pub async fn end(self, stop: &Stop) {
        let name = match stop {
            Stop::Finished(_) => "finished",
            Stop::GaveUp(_) => "gave_up",
            Stop::TurnLimit(_) => "turn_limit",
            Stop::OverBudget(_) => "over_budget",
            Stop::Blocked(_) => "blocked",
            Stop::Cancelled => "cancelled",
            Stop::Failed(_) | Stop::Refused(_) | Stop::ModelUnavailable { .. } => "failed",
        };
        let hooks = async {
            if self.begun { self.fire(HookEvent::SessionEnd, Subject::text(&mut name.into())).await } else { Ok(()) }
        };
        let entry = || json!({"stop": name, "usage": self.usage()});
        if let Err(why) = hooks.await.and(self.role.record(&self.options.events, "session_end", entry)) {
            self.options.events.warn(why.to_string());
        }
        // A sub-agent's processes are in the sandbox of the session that it works for.
        if self.role.depth == 0 {
            self.stop_processes().await;
        }
        let reason = (!matches!(stop, Stop::Finished(_))).then(|| stop.to_string());
        self.options.events.emit(Event::SessionEnd { stop: name, reason, usage: self.usage() });
    }

    fn add(&mut self, message: Message) {
        self.conversation.add(message, &self.options);
    }

    async fn fire(&self, event: HookEvent, subject: Subject<'_>) -> Result<(), Stop> {
        hooks::fire(event, subject, self.context(Reader::Model)).await
    }
}
