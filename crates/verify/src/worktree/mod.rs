//! A pooled worktree for one task, with its sandboxes and installed dependencies.
//!
//! Three sandboxes share the worktree. Setup alone has the network and can write what is downloaded. The model and the
//! gates each have build caches of their own, so nothing that the model builds can decide a gate.

pub(crate) mod artifacts;
mod files;
mod gate_runs;
mod policy;
mod pool;
mod rescue;
mod setup;
mod snapshots;
mod sweep;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agent_git::{Checkout, Oid, OmissionCause, Repo, Worktree};
use agent_sandbox::{Confinement, Host, Network, Policy, Sandbox};

use crate::{ConfigOverrides, Error, ProjectConfig, Result, RunContext};
use artifacts::{JUNK, SetupArtifacts};
pub use files::DirectoryFiles;
pub(crate) use gate_runs::GateInvocation;
use policy::Policies;
use pool::Slot;
use rescue::{free_disk_space, rescue};
use setup::SetupState;
pub use snapshots::SnapshotHandle;
use snapshots::SnapshotSource;
pub use sweep::sweep;
use sweep::sweep_slots;

pub struct TaskWorktree {
    pub config: ProjectConfig,
    pub tracked_paths: Vec<PathBuf>,
    pub context: RunContext,
    /// Whether a gate's known result on a tree stands in for a run.
    pub uses_result_cache: bool,
    pub snapshots: SnapshotHandle,
    /// The changes that any snapshot so far has left out.
    pub omissions: BTreeMap<PathBuf, OmissionCause>,
    /// Set when a path is added to `omissions`. The caller resets it.
    pub has_new_omission: bool,
    host: Arc<Host>,
    repo: Repo,
    slot: Slot,
    worktree: Worktree,
    model_policy: Policy,
    setup_sandbox: Sandbox,
    gate_sandbox: Sandbox,
    setup: SetupState,
    /// The gates that have run since the worktree was last cleaned.
    finished_gates: HashSet<String>,
}

impl TaskWorktree {
    /// Checks `base` out. Runs none of the project's code yet.
    pub async fn open(
        host: &Arc<Host>,
        repo: &Repo,
        base: &Oid,
        context: RunContext,
        overrides: &ConfigOverrides,
    ) -> Result<Self> {
        let (mut slot, worktree) = acquire_slot(host, repo, &context).await?;
        if std::mem::take(&mut slot.state.tainted) {
            slot.state.products = SetupArtifacts::default();
            slot.state.set_up_for = None;
        }
        let Checkout { tracked, missing } = worktree.check_out(base, &slot.state.products.entries()).await?;
        for path in missing {
            let hint = "run `git submodule update --init --recursive` if the gates need it";
            context.events.warn(format!("the submodule {} is left empty; {hint}", path.display()));
        }
        let object_directories = worktree.attach_scratch_repository(&slot.dir.join("git"), base, &tracked).await?;

        let files = DirectoryFiles::open(worktree.dir(), repo.root(), &tracked, host)?;
        let config = ProjectConfig::load(&files, overrides)?;
        for warning in &config.warnings {
            context.events.warn(warning);
        }
        let policies = Policies::build(&slot.dir, worktree.dir(), object_directories, &config, &files).await?;
        Ok(Self {
            config,
            tracked_paths: tracked,
            context,
            uses_result_cache: true,
            snapshots: SnapshotHandle::default(),
            omissions: BTreeMap::new(),
            has_new_omission: false,
            host: host.clone(),
            repo: repo.clone(),
            slot,
            worktree,
            model_policy: policies.model,
            setup_sandbox: Sandbox::new(host, policies.setup)?,
            gate_sandbox: Sandbox::new(host, policies.gates)?,
            setup: SetupState::new(policies.handler_command),
            finished_gates: HashSet::new(),
        })
    }

    /// Starts the gates' sandbox. Fails where commands cannot be confined, before anything has been spent.
    pub async fn start_sandbox(&self) -> Result<Confinement> {
        Ok(self.gate_sandbox.start().await?)
    }

    /// From here on, the worktree holds work on `task_id`, which starts from `tree` if there is one.
    pub async fn begin_task(&mut self, task_id: &str, base: &Oid, tree: Option<&Oid>) -> Result<()> {
        if let Some(tree) = tree {
            self.check_out(tree).await?;
            self.freeze_paths(&[]);
        }
        self.slot.state.unsaved_tree = None;
        self.slot.state.unsaved = Some((task_id.to_owned(), base.clone()));
        self.slot.save()
    }

    /// The worktree is the worker's until [`Self::take_snapshot`].
    pub async fn hand_to_worker(&mut self) -> Result<()> {
        self.setup.forget_checkout();
        if self.slot.state.unsaved_tree.take().is_some() {
            self.slot.save()?;
        }
        let artifacts = self.slot.state.products.files.clone();
        self.snapshots.set_source(Some(SnapshotSource::Live(Box::new(self.worktree.clone()), artifacts))).await;
        Ok(())
    }

    /// Returns the worker's work as it stands.
    pub async fn take_snapshot(&mut self) -> Result<Oid> {
        self.snapshots.set_source(None).await;
        let tree = self.record_tree().await?;
        self.slot.state.unsaved_tree = Some(tree.clone());
        self.slot.save()?;
        self.snapshots.set_source(Some(SnapshotSource::Fixed(tree.clone()))).await;
        Ok(tree)
    }

    /// Returns the files as they stand, for edits that are no part of the work. Afterwards the worktree counts as
    /// holding no known tree.
    pub async fn record_scratch_tree(&mut self) -> Result<Oid> {
        self.setup.forget_checkout();
        Ok(self.worktree.snapshot(&JUNK, &self.slot.state.products.files).await?.tree)
    }

    /// The model is not shown these files, and its changes to them are left out.
    pub fn freeze_paths(&mut self, paths: &[PathBuf]) {
        self.worktree.frozen.extend(paths.iter().cloned());
        let frozen_paths: HashSet<_> = self.worktree.frozen.iter().map(|path| path.as_os_str()).collect();
        self.tracked_paths.retain(|path| !frozen_paths.contains(path.as_os_str()));
    }

    pub fn has_network(&self) -> bool {
        self.model_policy.network_on(&self.host) == Network::Open
    }

    pub fn get_repo(&self) -> &Repo {
        &self.repo
    }

    pub fn get_host(&self) -> &Arc<Host> {
        &self.host
    }

    pub fn get_directory(&self) -> &Path {
        self.worktree.dir()
    }

    /// The files as they are checked out.
    pub fn open_files(&self) -> Result<DirectoryFiles<'_>> {
        Ok(DirectoryFiles::open(self.worktree.dir(), self.repo.root(), &self.tracked_paths, &self.host)?)
    }

    /// For a model's commands. They can write the scratch repository, and read what the gates printed.
    pub fn build_model_policy(&self) -> Policy {
        let mut policy = self.model_policy.clone();
        policy.readable.extend([self.gate_sandbox.output_dir(), self.setup_sandbox.output_dir()]);
        policy
    }

    /// Those of `files` that exist but are not in the last snapshot.
    pub async fn list_ignored_files(&self, files: Vec<PathBuf>) -> Result<Vec<String>> {
        let existing_files = files.iter().filter(|file| file.exists());
        let mut paths: HashSet<_> =
            existing_files.filter_map(|file| file.strip_prefix(self.worktree.dir()).ok()).collect();
        if !paths.is_empty() {
            for tracked_path in self.worktree.tracked().await? {
                paths.remove(tracked_path.as_path());
            }
        }
        Ok(paths.iter().map(|path| path.display().to_string()).collect())
    }

    /// Removes all but the tree and what setup made, if a gate has run since the last checkout.
    pub async fn remove_gate_output(&mut self) -> Result<()> {
        if !self.finished_gates.is_empty() {
            self.finished_gates.clear();
            self.worktree.remove_untracked(&self.slot.state.products.entries()).await?;
        }
        Ok(())
    }

    /// Call once the work is safe in the project.
    pub async fn release(mut self) -> Result<()> {
        self.gate_sandbox.stop().await;
        // The model could write both, and a curious user's git would obey them.
        Worktree::remove(&self.slot.dir.join("git"))?;
        Worktree::remove(&self.worktree.dir().join(".git"))?;
        // An idle slot must not hold on to a large ignored file.
        if self.slot.state.unsaved.take().is_some() {
            self.worktree.remove_untracked(&self.slot.state.products.entries()).await?;
        }
        self.slot.save()
    }

    async fn record_tree(&mut self) -> Result<Oid> {
        let removed = free_disk_space(&self.slot, &self.worktree).await?;
        let recording = self.worktree.snapshot(&JUNK, &self.slot.state.products.files).await?;
        for omission in removed.into_iter().chain(recording.omissions) {
            self.has_new_omission |= self.omissions.insert(omission.path, omission.cause).is_none();
        }
        Ok(recording.tree)
    }

    /// Puts `tree` in the worktree, and runs nothing.
    async fn check_out(&mut self, tree: &Oid) -> Result<()> {
        self.finished_gates.clear();
        self.tracked_paths = self.worktree.check_out(tree, &self.slot.state.products.entries()).await?.tracked;
        Ok(())
    }
}

/// Takes a free slot of the project's pool, after saving the work that a killed delivery left in it.
async fn acquire_slot(host: &Host, repo: &Repo, context: &RunContext) -> Result<(Slot, Worktree)> {
    let pool_directory = host.cache_for(repo.root());
    let mut slot = Slot::acquire(&pool_directory)?;
    slot.dir = slot.dir.canonicalize().map_err(Error::in_cache(&slot.dir))?;
    let worktree = slot.open_worktree(repo).await?;
    let mut messages = rescue(&mut slot, &worktree, repo).await?;
    free_disk_space(&slot, &worktree).await?;
    if worktree.is_disk_full() {
        // Another slot may have what filled it.
        messages.extend(sweep_slots(&pool_directory, repo, Duration::ZERO).await?.messages);
    }
    for message in messages {
        context.events.warn(message);
    }
    Ok((slot, worktree))
}
