//! A gate, its kind, and the commands that run for it.

use serde::Serialize;

use crate::command::{CommandPlan, Reporter, RunMode};
use crate::{ProjectFiles, TestCase, TestId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GateKind {
    Build,
    Lint,
    Test,
    Other,
}

/// A shell command that must pass.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Gate {
    pub name: String,
    pub command: String,
    pub kind: GateKind,
    /// A glob, relative to the project, for the JUnit XML files that the command writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub junit: Option<String>,
    #[serde(skip)]
    is_kind_explicit: bool,
    #[serde(skip)]
    plan: CommandPlan,
}

impl Gate {
    /// Infers the kind from the programs in `command`, else from the words of `name`.
    pub fn new(name: &str, command: impl Into<String>) -> Self {
        let command = command.into();
        let plan = CommandPlan::analyze(&command, None);
        // A name is one word of a commit trailer.
        let name = name.split_whitespace().collect::<Vec<_>>().join("-");
        let kind = infer_kind(&name, &plan);
        Self { name, command, kind, junit: plan.find_junit_glob(), is_kind_explicit: false, plan }
    }

    pub fn with_kind(mut self, kind: GateKind) -> Self {
        self.kind = kind;
        self.is_kind_explicit = true;
        self
    }

    /// Makes it a test gate whose results are in the JUnit XML files that match `glob`.
    pub fn with_junit(mut self, glob: &str) -> Self {
        self.junit = Some(glob.to_owned());
        self.with_kind(GateKind::Test)
    }

    /// What runs for the gate: `command` with fail-fast off and every test named, where the runner allows it.
    pub fn build_full_command(&self) -> String {
        self.build_command(RunMode::Full).unwrap_or_else(|| self.command.clone())
    }

    /// Runs only `tests` or a small superset, with the ids of the full run, and without fail-fast, coverage thresholds
    /// and lint steps. `None` if the runner is unknown or cannot select them.
    pub fn build_selection_command(&self, tests: &[(&TestId, &TestCase)]) -> Option<String> {
        self.build_command(RunMode::Selection(tests))
    }

    /// Runs all tests without coverage thresholds and lint steps, and stops at the first failure where the runner can.
    pub fn build_fail_fast_command(&self) -> String {
        self.build_command(RunMode::FailFast).unwrap_or_else(|| self.command.clone())
    }

    fn build_command(&self, mode: RunMode) -> Option<String> {
        let plan = self.get_plan();
        // A reporter option could replace the reporter that writes the stated JUnit files.
        let has_stated_junit = self.junit.is_some() && self.junit != plan.find_junit_glob();
        let reporter = if has_stated_junit { Reporter::Keep } else { Reporter::Replace };
        plan.build_command(mode, reporter)
    }

    /// `command` is a public field, so the stored plan is used only while it is the plan of that command.
    pub(crate) fn get_plan(&self) -> std::borrow::Cow<'_, CommandPlan> {
        if self.plan.source == self.command {
            std::borrow::Cow::Borrowed(&self.plan)
        } else {
            std::borrow::Cow::Owned(CommandPlan::analyze(&self.command, None))
        }
    }

    /// Analyzes the command again, following the scripts and recipes in `files`.
    pub(crate) fn resolve(mut self, files: &dyn ProjectFiles) -> Self {
        self.plan = CommandPlan::analyze(&self.command, Some(files));
        if !self.is_kind_explicit {
            self.kind = infer_kind(&self.name, &self.plan);
        }
        if self.junit.is_none() {
            self.junit = self.plan.find_junit_glob();
        }
        self
    }
}

fn infer_kind(name: &str, plan: &CommandPlan) -> GateKind {
    match plan.get_kind() {
        GateKind::Other => infer_kind_from_name(name),
        kind => kind,
    }
}

/// Compares whole words, so `spectral` is not `spec`.
pub(crate) fn infer_kind_from_name(name: &str) -> GateKind {
    const TEST_WORDS: [&str; 9] =
        ["test", "tests", "spec", "specs", "e2e", "unit", "integration", "unittest", "unittests"];
    const LINT_WORDS: [&str; 8] = ["lint", "linter", "format", "fmt", "style", "types", "typecheck", "tsc"];
    const BUILD_WORDS: [&str; 2] = ["build", "compile"];

    let name = name.to_ascii_lowercase();
    let words: Vec<&str> = name.split(|character: char| !character.is_ascii_alphanumeric()).collect();
    let has_any = |known: &[&str]| words.iter().any(|word| known.contains(word));
    if has_any(&TEST_WORDS) {
        GateKind::Test
    } else if has_any(&LINT_WORDS) {
        GateKind::Lint
    } else if has_any(&BUILD_WORDS) {
        GateKind::Build
    } else {
        GateKind::Other
    }
}
