//! Runs a gate on the tree that a worktree holds, or recalls its result.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use agent_core::Event;
use agent_git::Oid;
use agent_sandbox::Host;
use agent_toolchains::{Gate, GateKind, is_lock_file};

use super::TaskWorktree;
use super::rescue::free_disk_space;
use crate::gate::cache::CacheEntry;
use crate::gate::normalize_message;
use crate::gate::runner::CommandRunner;
use crate::{Error, GateResult, GateStatus, Result};

/// How to run a gate.
#[derive(Clone)]
pub(crate) struct GateInvocation {
    pub gate: Gate,
    pub command: String,
    /// What events call the run. `None`: it emits none.
    pub label: Option<String>,
    /// Default: the project's.
    pub timeout: Option<Duration>,
    /// Whether the build gates before this one run first.
    pub needs_builds: bool,
}

impl GateInvocation {
    /// All of the gate, without events.
    pub fn from_gate(gate: &Gate) -> Self {
        Self { gate: gate.clone(), command: gate.build_full_command(), label: None, timeout: None, needs_builds: true }
    }

    pub fn with_label(self, label: String) -> Self {
        Self { label: Some(label), ..self }
    }
}

impl TaskWorktree {
    /// Switches to `tree` and runs the gate once. If setup fails on `tree`, that is the result.
    pub(crate) async fn run_gate_on_tree(&mut self, invocation: &GateInvocation, tree: &Oid) -> Result<GateResult> {
        match self.switch_to_tree(tree).await? {
            Some(failed_setup) => Ok(failed_setup),
            None => self.run_gate(invocation, tree, |_, _| false).await,
        }
    }

    /// The worktree must hold `tree`. The gate is repeated while `should_repeat`, given the last result and the number
    /// of runs, says so. What it leaves untracked stays for the next gate.
    pub(crate) async fn run_gate(
        &mut self,
        invocation: &GateInvocation,
        tree: &Oid,
        should_repeat: impl Fn(&GateResult, u32) -> bool,
    ) -> Result<GateResult> {
        let build_gates = self.list_build_gates(invocation);
        let key = self.build_cache_key(invocation, &build_gates, tree);
        let entry = CacheEntry::open(&self.slot.dir.with_file_name("results"), &key, &self.context.cancel).await;
        if self.uses_result_cache
            && let Some(known) = entry.get()
            && (known.details.is_repeated || !should_repeat(&known, 1))
        {
            return Ok(known);
        }
        self.touch_changed_files(tree).await?;
        for gate in &build_gates {
            if !self.finished_gates.contains(&gate.name) {
                let label = invocation.label.as_ref().map(|_| gate.name.clone());
                self.run_once(&GateInvocation { label, ..GateInvocation::from_gate(gate) }, tree).await?;
            }
        }
        let mut result = self.run_once(invocation, tree).await?;
        let mut run_count = 1;
        while should_repeat(&result, run_count) {
            let label = invocation.label.as_ref().map(|label| format!("{label}, again"));
            let mut next = self.run_once(&GateInvocation { label, ..invocation.clone() }, tree).await?;
            record_differences(&result, &mut next);
            result = next;
            run_count += 1;
        }
        entry.put(&result);
        Ok(result)
    }

    pub(crate) fn emit_step_end(&self, name: &str, status: GateStatus) {
        let passed = status == GateStatus::Passed;
        self.context.events.emit(Event::StepEnd { name: name.into(), status: status.to_string(), passed });
    }

    /// A gate may need what an earlier one builds, though that one's result was recalled or is not asked for.
    pub(crate) fn list_build_gates(&self, invocation: &GateInvocation) -> Vec<Gate> {
        if !invocation.needs_builds {
            return Vec::new();
        }
        let earlier_gates = self.config.gates.iter().take_while(|gate| gate.name != invocation.gate.name);
        earlier_gates.filter(|gate| gate.kind == GateKind::Build).cloned().collect()
    }

    fn build_cache_key(&self, invocation: &GateInvocation, build_gates: &[Gate], tree: &Oid) -> String {
        let Host { env, grants, confinement, .. } = &*self.host;
        let variable_names = grants.env.iter().map(String::as_str).chain(["PATH"]);
        let variables: Vec<_> = variable_names.map(|name| env.get(name)).collect();
        // The same tree has other content after `git-crypt unlock`.
        let conversions = self.worktree.get_conversion_fingerprint();
        let GateInvocation { gate, command, .. } = invocation;
        let earlier_gates: Vec<_> = self.config.gates.iter().take_while(|other| other.name != gate.name).collect();
        let setup_hash = &self.slot.state.set_up_for;
        format!(
            "{tree} {conversions} {gate:?} {command} {earlier_gates:?} {} {setup_hash:?} {grants:?} {confinement:?} {variables:?}",
            build_gates.len()
        )
    }

    async fn run_once(&mut self, invocation: &GateInvocation, tree: &Oid) -> Result<GateResult> {
        let GateInvocation { gate, command, label, timeout, .. } = invocation;
        if self.context.cancel.is_cancelled() {
            return Ok(GateResult::new(gate, GateStatus::Cancelled, String::new()));
        }
        if let Some(label) = label {
            self.context.events.emit(Event::StepStart { name: label.clone(), command: gate.command.clone() });
        }
        let timeout = timeout.map_or(self.config.timeout, |timeout| timeout.min(self.config.timeout));
        let runner =
            CommandRunner { sandbox: &self.gate_sandbox, directory: self.worktree.dir(), context: &self.context };
        let mut result = runner.run_gate(gate, command, timeout, &self.open_files()?).await?;
        if let Some(label) = label {
            self.emit_step_end(label, result.status);
        }
        self.finished_gates.insert(gate.name.clone());

        let reverted = free_disk_space(&self.slot, &self.worktree).await?;
        let mut modified_paths = self.worktree.modified().await?;
        let reverted_paths = reverted.into_iter().map(|omission| omission.path);
        modified_paths.extend(reverted_paths.filter(|path| self.tracked_paths.contains(path)));
        let rewritten_paths = modified_paths.iter().filter(|path| !is_lock_file(path));
        result.details.rewritten_paths = rewritten_paths.map(|path| path.display().to_string()).collect();
        self.worktree.restore(tree, modified_paths.is_empty()).await?;
        Ok(result)
    }

    /// Build tools go by modification times, and `mv` or `touch` can give new content an old one.
    async fn touch_changed_files(&mut self, tree: &Oid) -> Result<()> {
        if let Some(previous_tree) = self.slot.state.gated.replace(tree.clone()) {
            // Git prunes a tree that no commit holds.
            let changed_paths = self.repo.changed_paths(&previous_tree, tree).await;
            let changed_paths = changed_paths.unwrap_or_else(|_| self.tracked_paths.clone());
            let is_regular_file =
                |path: &PathBuf| path.canonicalize().is_ok_and(|real| real == *path && real.is_file());
            for path in changed_paths.iter().map(|path| self.worktree.dir().join(path)).filter(is_regular_file) {
                let touched = fs::File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
                touched.map_err(Error::in_cache(&path))?;
            }
        }
        self.slot.save()
    }
}

/// Notes in `next` what differs from `previous`, an earlier run on the same tree.
fn record_differences(previous: &GateResult, next: &mut GateResult) {
    let mut flaky_tests = previous.details.flaky_tests.clone();
    let previous_names = previous.list_failed_names();
    flaky_tests.extend(previous_names.symmetric_difference(&next.list_failed_names()).map(|name| (*name).to_owned()));
    let mut unstable_failures = previous.details.unstable_failures.clone();
    for (id, failure) in next.list_failures() {
        let previous_message = previous.get_failure(id).map(|failure| normalize_message(&failure.message));
        if previous_message != Some(normalize_message(&failure.message)) {
            unstable_failures.insert(id.clone());
        }
    }
    next.details.flaky_tests = flaky_tests;
    next.details.unstable_failures = unstable_failures;
    next.details.is_repeated = true;
}
