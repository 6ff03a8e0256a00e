//! Installs a project's dependencies, and again whenever a tree calls for that.

use std::fs;
use std::path::{Path, PathBuf};

use agent_core::{Event, FileError};
use agent_git::{Oid, Worktree};
use agent_toolchains::{Gate, GateKind, Project, is_lock_file};

use super::TaskWorktree;
use super::artifacts::{SetupArtifacts, hash_inputs};
use crate::gate::SETUP;
use crate::gate::runner::CommandRunner;
use crate::{Error, GateResult, GateStatus, Result};

#[derive(Default)]
pub(super) struct SetupState {
    handler_command: Option<String>,
    manifest_paths: Vec<PathBuf>,
    /// Of the manifests, when the setup command was last built.
    manifest_hash: String,
    base_manifest_hash: String,
    /// The tree that the worktree holds, with setup done for it.
    prepared_tree: Option<Oid>,
}

struct SetupCommand {
    /// The part that the project states or implies, which is what users see.
    shown_command: String,
    command: String,
    /// Of all that the result depends on.
    input_hash: String,
}

/// The state of the worktree, with nothing in it but the tree and what setup made.
pub struct PreparedTree {
    /// The requested tree, with any lock file that setup brought up to date.
    pub tree: Oid,
    /// Present if setup had to run.
    pub setup: Option<GateResult>,
}

impl SetupState {
    pub fn new(handler_command: Option<String>) -> Self {
        Self { handler_command, ..Self::default() }
    }

    pub fn forget_checkout(&mut self) {
        self.prepared_tree = None;
    }
}

impl TaskWorktree {
    /// Sets the base up, unless the slot is set up for it already, and reverts what that did to tracked files. Returns
    /// the setup's result if it failed.
    pub async fn set_up_base(&mut self, base: &Oid, tree: &Oid) -> Result<Option<GateResult>> {
        self.drop_stale_artifacts(tree);
        let setup = self.build_setup_command()?;
        self.setup.base_manifest_hash.clone_from(&self.setup.manifest_hash);
        if self.slot.state.set_up_for.as_ref() == Some(&setup.input_hash) {
            return Ok(None);
        }
        self.slot.state.products = SetupArtifacts::default();
        Worktree::remove(&self.slot.dir.join("installed/venv"))?;
        Worktree::remove(&self.slot.dir.join("installed/bin"))?;
        self.worktree.remove_untracked(&[]).await?;
        let result = self.run_setup(&setup).await?;
        self.worktree.restore(base, false).await?;
        self.record_setup(result.as_ref(), tree)?;
        Ok(result.filter(GateResult::is_failed))
    }

    /// Puts `tree` in the worktree, with nothing else, and sets up again if it calls for that.
    pub async fn prepare_tree(&mut self, tree: Oid) -> Result<PreparedTree> {
        self.drop_stale_artifacts(&tree);
        self.check_out(&tree).await?;
        self.setup.prepared_tree = Some(tree.clone());
        let setup = match self.build_setup_command() {
            Ok(setup) => setup,
            // The change broke a manifest, and the worker can fix it.
            Err(Error::Settings(error)) => return Ok(PreparedTree { tree, setup: Some(report_bad_manifest(&error)) }),
            Err(error) => return Err(error),
        };
        if self.slot.state.set_up_for.as_ref() == Some(&setup.input_hash) {
            return Ok(PreparedTree { tree, setup: None });
        }
        self.slot.state.tainted = true;
        let result = self.run_setup(&setup).await?;
        // A lock file that setup has brought up to date belongs to the change only if that has touched a manifest.
        if self.setup.manifest_hash == self.setup.base_manifest_hash {
            let modified_paths = self.worktree.modified().await?;
            if !modified_paths.is_empty() && modified_paths.iter().all(|path| is_lock_file(path)) {
                self.worktree.restore(&tree, false).await?;
            }
        }
        let tree = self.record_tree().await?;
        self.record_setup(result.as_ref(), &tree)?;
        self.setup.prepared_tree = Some(tree.clone());
        Ok(PreparedTree { tree, setup: result })
    }

    /// Prepares `tree` unless the worktree holds it. Returns the setup's result if that had to run and failed.
    pub async fn switch_to_tree(&mut self, tree: &Oid) -> Result<Option<GateResult>> {
        if self.setup.prepared_tree.as_ref() == Some(tree) {
            return Ok(None);
        }
        Ok(self.prepare_tree(tree.clone()).await?.setup.filter(GateResult::is_failed))
    }

    /// For use between the worker's commands. Runs setup if a manifest has changed, and returns its result.
    pub async fn refresh_setup(&mut self) -> Result<Option<GateResult>> {
        if hash_inputs("", self.worktree.dir(), &self.setup.manifest_paths) == self.setup.manifest_hash {
            return Ok(None);
        }
        if self.build_setup_command().is_ok_and(|setup| setup.command.is_empty()) {
            return Ok(None);
        }
        let prepared = match self.take_snapshot().await {
            Ok(tree) => self.prepare_tree(tree).await,
            Err(error) => Err(error),
        };
        self.hand_to_worker().await?;
        Ok(prepared?.setup)
    }

    /// For the files as they are.
    fn build_setup_command(&mut self) -> Result<SetupCommand> {
        let files = self.open_files()?;
        let manifest_paths = Project::new(&files).list_manifests();
        let shown_command = self.config.build_setup_command(&files);
        self.setup.manifest_hash = hash_inputs("", self.worktree.dir(), &manifest_paths);
        self.setup.manifest_paths = manifest_paths;
        let shown_command = shown_command?.trim().to_owned();
        let handler_command = self.setup.handler_command.as_deref().unwrap_or_default();
        let command = format!("{handler_command}\n{shown_command}").trim().to_owned();
        let input_hash = hash_inputs(&format!("{command}\0{}", self.setup.manifest_hash), Path::new(""), &[]);
        Ok(SetupCommand { shown_command, command, input_hash })
    }

    async fn run_setup(&mut self, setup: &SetupCommand) -> Result<Option<GateResult>> {
        // If the process dies half way, the next task must not trust what is here.
        self.slot.state.set_up_for = None;
        self.slot.save()?;
        if setup.command.is_empty() {
            return Ok(None);
        }
        let program_directory = self.slot.dir.join("installed/bin");
        fs::create_dir_all(&program_directory).map_err(Error::in_cache(&program_directory))?;
        self.context.events.emit(Event::StepStart { name: SETUP.into(), command: setup.shown_command.clone() });
        let runner =
            CommandRunner { sandbox: &self.setup_sandbox, directory: self.worktree.dir(), context: &self.context };
        let result = runner.run_setup(&create_setup_gate(&setup.command), &setup.command, self.config.timeout).await?;
        self.emit_step_end(SETUP, result.status);
        self.slot.state.products = SetupArtifacts::record(&self.worktree).await?;
        Ok(Some(result))
    }

    fn record_setup(&mut self, result: Option<&GateResult>, tree: &Oid) -> Result<()> {
        let input_hash = self.build_setup_command().ok().map(|setup| setup.input_hash);
        let builds_project = self.slot.state.products.has_builds()
            || Project::new(&self.open_files()?).setup_builds_project(self.config.setup.as_deref());
        self.slot.state.set_up_for = if result.is_some_and(GateResult::is_failed) { None } else { input_hash };
        self.slot.state.built_from = (builds_project && result.is_some()).then(|| tree.clone());
        self.slot.save()
    }

    /// Forgets what setup made if it was touched since, or built from other code than `tree`.
    fn drop_stale_artifacts(&mut self, tree: &Oid) {
        let state = &mut self.slot.state;
        let is_outdated = state.built_from.as_ref().is_some_and(|built_tree| built_tree != tree);
        if is_outdated {
            state.products.drop_builds();
        }
        if state.products.drop_changed(self.worktree.dir()) || is_outdated {
            state.set_up_for = None;
        }
    }
}

fn create_setup_gate(command: &str) -> Gate {
    Gate::new(SETUP, command).with_kind(GateKind::Other)
}

fn report_bad_manifest(error: &FileError) -> GateResult {
    let output = format!("{}: {}", error.path.file_name().unwrap_or_default().display(), error.problem);
    let mut result = GateResult::new(&create_setup_gate(SETUP), GateStatus::Failed, output);
    result.details.is_setup = true;
    result
}
