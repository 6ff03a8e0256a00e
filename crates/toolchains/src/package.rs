//! A directory of the project that has its own manifest.

use std::path::Path;

use agent_core::pattern;

use crate::{GateKind, ManifestError, ProjectFiles};

const MAX_CI_FILE_COUNT: usize = 20;
const MAX_CI_PATH_BYTES: usize = 100;

#[derive(Clone, Copy)]
pub(crate) struct Package<'a> {
    pub files: &'a dyn ProjectFiles,
    /// Empty for the project root.
    pub directory: &'a Path,
}

/// What one package needs. Each command starts in the package's directory.
pub(crate) struct PackagePlan {
    pub setup_commands: Vec<String>,
    pub gates: Vec<PlannedGate>,
}

pub(crate) struct PlannedGate {
    pub name: &'static str,
    pub kind: GateKind,
    pub command: String,
}

impl PlannedGate {
    pub fn new(name: &'static str, kind: GateKind, command: impl Into<String>) -> Self {
        Self { name, kind, command: command.into() }
    }
}

impl<'a> Package<'a> {
    pub fn at_root(files: &'a dyn ProjectFiles) -> Self {
        Self { files, directory: Path::new("") }
    }

    /// Whether the file `name` is tracked.
    pub fn has_file(self, name: &str) -> bool {
        let path = self.directory.join(name);
        self.files.list_paths().binary_search_by(|tracked| tracked.as_os_str().cmp(path.as_os_str())).is_ok()
    }

    pub fn has_any_file(self, names: &[&str]) -> bool {
        names.iter().any(|name| self.has_file(name))
    }

    /// Empty if the file is not tracked.
    pub fn read_text(self, name: &str) -> Result<String, ManifestError> {
        if !self.has_file(name) {
            return Ok(String::new());
        }
        self.files.read_text(&self.directory.join(name).to_string_lossy())
    }

    /// Empty if the file is not tracked or cannot be read.
    pub fn read_lossy(self, name: &str) -> String {
        if !self.has_file(name) {
            return String::new();
        }
        self.files.read_lossy(&self.directory.join(name).to_string_lossy())
    }

    pub fn build_syntax_error(self, name: &str, problem: &dyn std::error::Error) -> ManifestError {
        ManifestError {
            path: self.directory.join(name),
            problem: problem.to_string(),
            hint: "correct it and commit it".to_owned(),
        }
    }

    /// The tracked paths in the package, relative to it.
    pub fn list_paths(self) -> impl Iterator<Item = &'a Path> {
        self.files.list_paths().iter().filter_map(move |path| path.strip_prefix(self.directory).ok())
    }

    /// Whether the project's CI configuration or recipes contain `text`, which shows that it uses that tool.
    pub fn ci_mentions(self, text: &str) -> bool {
        let paths = self.files.list_paths().iter().filter_map(|path| path.to_str());
        let ci_paths = paths.filter(|path| path.len() < MAX_CI_PATH_BYTES && is_ci_or_recipe_file(path));
        let is_mention = |line: &str| line.contains(text) && !line.trim_start().starts_with(['#', '/']);
        ci_paths
            .take(MAX_CI_FILE_COUNT)
            .any(|path| self.files.read_text(path).is_ok_and(|ci| ci.lines().any(is_mention)))
    }
}

fn is_ci_or_recipe_file(path: &str) -> bool {
    pattern!(
        r"^(\.(github|gitea|forgejo)/(workflows|actions)/|\.(circleci|buildkite|woodpecker)/|(\.gitlab-ci|\.travis|\.drone|\.woodpecker|azure-pipelines|bitbucket-pipelines)\.ya?ml$|(Jenkinsfile|Makefile|justfile)$)"
    )
    .is_match(path)
}
