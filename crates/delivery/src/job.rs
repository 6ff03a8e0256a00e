//! What a delivery is asked to do, and on which terms.

use std::path::PathBuf;
use std::sync::Arc;

use agent_git::{Oid, Repo};
use agent_model::Model;
use agent_sandbox::Host;
use agent_session::SessionOptions;
use agent_verify::{ConfigOverrides, EvidenceLevel, ReviewMode, SnapshotHandle, TaskKind};

use crate::{Adapter, Error, Result, Task};

pub struct Job<'j> {
    pub task: Task,
    pub repo: &'j Repo,
    pub host: &'j Arc<Host>,
    pub session: SessionOptions,
    pub adapter: Adapter,
    pub terms: Terms,
    pub verification: VerificationOptions,
}

/// The user's own settings for the verdict. What they leave out is as the base's `.git-agent.yaml` has it.
#[derive(Clone, Default)]
pub struct VerificationOptions {
    pub evidence: Option<EvidenceLevel>,
    pub review: Option<ReviewMode>,
    /// For the plan and the review. Default: the worker's model.
    pub review_model: Option<Arc<dyn Model>>,
}

/// What differs for a delivery that someone else will publish.
#[derive(Clone, Default)]
pub struct Terms {
    /// Default: the repository's `HEAD`.
    pub base: Option<Oid>,
    /// The change leaves these files alone, whatever the model does to them.
    pub frozen: Vec<PathBuf>,
    /// The commit gets a private ref, named in `kept`, and no branch.
    pub private: bool,
    /// A change is not needed. Without one it is `answered`, and there is no commit.
    pub is_errand: bool,
    /// The model is not asked while the base fails a gate in a way that would fail any other change.
    pub requires_passing_base: bool,
    pub start: Option<Start>,
    pub snapshots: SnapshotHandle,
}

/// Earlier work that a delivery goes on from. It is judged together with the new, against the base.
#[derive(Clone)]
pub struct Start {
    pub tree: Oid,
    /// What the model is told about it.
    pub briefing: String,
    /// Files of `tree` that hold conflict markers. The delivery fails while one does.
    pub conflicts: Vec<String>,
    pub revision: Option<Revision>,
}

/// The earlier work is published, so the commit goes on top of it. If nothing changes, there is no commit.
#[derive(Clone)]
pub struct Revision {
    /// The published commit, and the base if that is merged in.
    pub parents: Vec<Oid>,
    pub subject: String,
}

impl Terms {
    pub(crate) fn revision(&self) -> Option<&Revision> {
        self.start.as_ref()?.revision.as_ref()
    }
}

impl Job<'_> {
    pub(crate) fn build_overrides(&self) -> ConfigOverrides {
        let VerificationOptions { evidence, review, .. } = self.verification;
        ConfigOverrides { evidence, review, ..self.adapter.build_overrides() }
    }

    /// Makes the task fit to be worked on, or refuses it before anything is spent. Returns the base.
    pub(crate) async fn admit(&mut self) -> Result<Oid> {
        let Self { task, repo, session, terms, .. } = self;
        task.redact(&session.events);
        session.profile.expand(&task.text).map_err(Error::Task)?;
        task.kind = task.kind.or((!session.profile.manifest.writes_code()).then_some(TaskKind::Research));
        let base = async { if let Some(base) = terms.base.clone() { Ok(base) } else { repo.head().await } };
        let obstacle = async { if terms.private { Ok(None) } else { repo.resolve("refs/heads/task").await } };
        let (base, obstacle) = tokio::try_join!(base, obstacle)?;
        if obstacle.is_some() {
            let problem = "a branch named `task` keeps git from making branches under `task/`";
            return Err(Error::Task(format!("{problem}\nhint: rename it with `git branch -m task NEW-NAME`")));
        }
        Ok(base)
    }
}
