//! What a session recalls of its agent's knowledge, and how lessons get there.

use std::sync::Arc;

use agent_memory::{Lesson, Source};
use agent_profile::Committed;
use tokio::sync::OnceCell;

use crate::tools::Reader;
use crate::{Session, SessionOptions};

/// The project that is worked on. Lessons from others are not recalled.
#[derive(Clone, Default)]
pub struct Project {
    address: String,
    name: Arc<OnceCell<String>>,
}

impl Project {
    /// `address` is a folder or a remote's.
    pub fn at(address: impl Into<String>) -> Self {
        Self { address: address.into(), name: Arc::default() }
    }

    /// The same for all of its clones.
    pub async fn name(&self) -> &str {
        self.name.get_or_init(|| agent_git::Remote::project_name(&self.address)).await
    }
}

impl Session {
    /// Those that its earlier prompts have not had.
    pub(crate) async fn fresh_notes(&self, prompt: &str) -> String {
        let role = self.context(Reader::Model).role;
        self.options.notes(prompt, |lesson| role.notes().recalled.insert(lesson.text.clone())).await
    }
}

impl SessionOptions {
    /// The notes that go before `task` in a prompt, if any bear on it.
    pub async fn recall(&self, task: &str) -> String {
        self.notes(task, |_| true).await
    }

    async fn notes(&self, task: &str, is_new: impl Fn(&Lesson) -> bool) -> String {
        let warn = |why: agent_core::FileError| self.events.warn(format!("nothing is recalled: {}", why.one_line()));
        let knowledge = self.profile.memory.knowledge().map_err(warn).unwrap_or_default();
        let mut related = agent_memory::related(&knowledge, task).peekable();
        if related.peek().is_none() {
            return String::new();
        }
        let project = self.project.name().await;
        let notes = agent_memory::notes(related.filter(|lesson| lesson.holds_in(project) && is_new(lesson)));
        self.events.scanner().redact(&notes).into_owned()
    }

    /// For this project alone, and without secrets.
    pub async fn lesson(&self, text: &str, source: Source) -> Lesson {
        Lesson::new(&self.events.scanner().redact(text), source, Some(self.project.name().await.to_owned()))
    }

    /// Whether the program writes to the agent's memory by itself.
    pub fn remembers(&self) -> bool {
        self.profile.has_builtin("memory") && self.extensions.allows("memory")
    }

    /// The work does not depend on the memory, so what went wrong with it is only a warning.
    pub fn heed(&self, written: agent_core::FileResult<Committed>) {
        match written {
            Err(why) => self.events.warn(format!("the memory is not written: {}", why.one_line())),
            Ok(Err(why)) if agent_git::Repo::root_above(&self.profile.dir).is_some() => {
                self.events.warn(format!("the memory is written but not committed: {why}"))
            }
            Ok(_) => {}
        }
    }
}
