//! Derives a project's setup and gates from its files.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use agent_core::pattern;

use crate::package::{Package, PackagePlan};
use crate::toolchain::{TOOLCHAINS, Toolchain};
use crate::{Gate, GateKind, GateReferences, is_manifest, node, python, quote_shell_word, recipes, references};

/// Limits for the packages of one toolchain.
const MAX_PACKAGE_COUNT: usize = 50;
const MAX_PACKAGE_DEPTH: usize = 3;

/// Read access to one tree of a project. Paths are relative to the project.
pub trait ProjectFiles: Sync {
    /// The tracked paths, sorted by their bytes.
    fn list_paths(&self) -> &[PathBuf];

    fn read_text(&self, path: &str) -> Result<String, ManifestError>;

    /// Also reads untracked files. Replaces invalid UTF-8, and is empty if the file cannot be read.
    fn read_lossy(&self, path: &str) -> String;

    /// Whether the program `name` is installed.
    fn has_program(&self, name: &str) -> bool;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ManifestError {
    /// Relative to the project.
    pub path: PathBuf,
    pub problem: String,
    pub hint: String,
}

impl fmt::Display for ManifestError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.path.display(), self.problem)
    }
}

impl std::error::Error for ManifestError {}

#[derive(Clone, Copy)]
pub struct Project<'a> {
    files: &'a dyn ProjectFiles,
}

struct DetectedPackage<'a> {
    toolchain: &'static dyn Toolchain,
    package: Package<'a>,
    plan: PackagePlan,
}

impl<'a> Project<'a> {
    pub fn new(files: &'a dyn ProjectFiles) -> Self {
        Self { files }
    }

    /// Test gates come last.
    pub fn discover_gates(&self) -> Result<Vec<Gate>, ManifestError> {
        let mut packages = self.detect_packages()?;
        packages.retain(|detected| !detected.plan.gates.is_empty());

        let mut gates = Vec::new();
        for detected in &packages {
            let prefix = build_name_prefix(detected, &packages);
            for planned in &detected.plan.gates {
                let name = format!("{prefix}{}", planned.name);
                let command = wrap_in_directory(detected.package.directory, &planned.command);
                gates.push(Gate::new(&name, command).with_kind(planned.kind));
            }
        }
        let recipe_gates = recipes::plan_gates(self.get_root(), &gates);
        gates.extend(recipe_gates);
        gates.sort_by_key(|gate| gate.kind == GateKind::Test);
        Ok(gates.into_iter().map(|gate| self.resolve_gate(gate)).collect())
    }

    /// Follows `npm test`, `npm run x`, `make test` and shell scripts to find the runners and the kind of `gate`.
    /// A kind that was set with [`Gate::with_kind`] stays.
    pub fn resolve_gate(&self, gate: Gate) -> Gate {
        gate.resolve(self.files)
    }

    /// One shell command, empty if there is nothing to set up.
    pub fn build_setup_command(
        &self,
        stated_setup: Option<&str>,
        gates_are_discovered: bool,
    ) -> Result<String, ManifestError> {
        if let Some(command) = stated_setup {
            return Ok(self.complete_stated_setup(command));
        }

        let mut steps = Vec::new();
        for DetectedPackage { toolchain, package, plan } in self.detect_packages()? {
            // Stated gates need no virtual environment for Python tests that have no manifest.
            let lacks_manifest = !package.has_any_file(toolchain.manifest_names());
            if lacks_manifest && !gates_are_discovered {
                continue;
            }
            steps.extend(plan.setup_commands.iter().map(|command| wrap_in_directory(package.directory, command)));
        }
        if gates_are_discovered {
            steps.extend(recipes::build_setup_command(self.get_root()));
        }
        if steps.iter().any(|step| step.contains("$VIRTUAL_ENV") || step.contains("poetry install")) {
            steps.insert(0, python::CREATE_ENVIRONMENT.to_owned());
        }
        Ok(steps.join(" && "))
    }

    /// Creates a virtual environment first if `command` may need one for `pip install`.
    fn complete_stated_setup(&self, command: &str) -> String {
        let uses_python = self.get_root().has_any_file(python::Python.manifest_names()) || command.contains("pip");
        if uses_python && !command.is_empty() {
            format!("{} 2>/dev/null; {command}", python::CREATE_ENVIRONMENT)
        } else {
            command.to_owned()
        }
    }

    /// The tracked manifests, and those that a change may add at the root.
    pub fn list_manifests(&self) -> Vec<PathBuf> {
        let mut paths: Vec<PathBuf> = self.list_tracked_manifests().into_iter().map(Path::to_owned).collect();
        // No lock files: setup may write one that is not part of the project.
        paths.extend(["Cargo.toml", "package.json", "pyproject.toml", "requirements.txt"].map(PathBuf::from));
        paths.sort();
        paths.dedup();
        paths
    }

    /// Whether setup builds the project's own code into directories that otherwise hold only dependencies.
    pub fn setup_builds_project(&self, stated_setup: Option<&str>) -> bool {
        if node::has_install_scripts(self.get_root()) {
            return true;
        }
        let words: Vec<&str> = stated_setup.unwrap_or_default().split([' ', '\n', ';', '\'', '"']).collect();
        let names_project = words.iter().any(|word| *word == "." || word.starts_with(".[") || word.starts_with("./"));
        names_project && words.contains(&"install") && !words.contains(&"-e")
    }

    /// The environment variables that the project's own scripts expect.
    pub fn list_script_variables(&self) -> Vec<(String, String)> {
        node::list_script_variables(self.get_root())
    }

    /// Whether the project has Python tests that none of `gates` can be running.
    pub fn leaves_python_untested(&self, gates: &[Gate]) -> bool {
        let may_run_python = pattern!(r"python|pytest|\b(make|just|tox)\b");
        !gates.iter().any(|gate| may_run_python.is_match(&gate.command)) && self.has_python_tests()
    }

    /// The programs that `gates` start and the tracked scripts that they run, also through recipes.
    pub fn list_gate_references(&self, gates: &[Gate]) -> GateReferences {
        references::list_gate_references(self.files, gates)
    }

    fn detect_packages(&self) -> Result<Vec<DetectedPackage<'a>>, ManifestError> {
        let manifests = self.list_tracked_manifests();
        let mut packages = Vec::new();
        for toolchain in TOOLCHAINS {
            let mut covering_directories: Vec<&Path> = Vec::new();
            for directory in list_package_directories(toolchain, &manifests).into_iter().take(MAX_PACKAGE_COUNT) {
                if covering_directories.iter().any(|outer| directory.starts_with(outer)) {
                    continue;
                }
                let package = Package { files: self.files, directory };
                let plan = toolchain.plan_package(package)?;
                // A manifest without tests, as for a formatter at the root of a monorepo, covers nothing.
                let has_tests = plan.gates.iter().any(|gate| gate.kind == GateKind::Test);
                if has_tests && toolchain.covers_nested_packages() {
                    covering_directories.push(directory);
                }
                packages.push(DetectedPackage { toolchain, package, plan });
            }
        }
        // Python tests without a manifest count only in a project that has no other package.
        if packages.is_empty() && self.has_python_tests() {
            let package = self.get_root();
            let plan = python::Python.plan_package(package)?;
            packages.push(DetectedPackage { toolchain: &python::Python, package, plan });
        }
        Ok(packages)
    }

    fn list_tracked_manifests(&self) -> Vec<&'a Path> {
        self.files.list_paths().iter().map(PathBuf::as_path).filter(|path| is_manifest(path)).collect()
    }

    fn has_python_tests(&self) -> bool {
        self.files.list_paths().iter().any(|path| python::is_test_file(path))
    }

    fn get_root(&self) -> Package<'a> {
        Package::at_root(self.files)
    }
}

fn list_package_directories<'a>(toolchain: &dyn Toolchain, manifests: &[&'a Path]) -> BTreeSet<&'a Path> {
    let auxiliary_directory = pattern!(
        r"(^|/)(\.[^/]+|_[^/]*|tests?|testdata|fixtures?|(exam|sam)ples?|demos?|docs?|bench[^/]*|fuzz|vendor|third.party|node_modules|templates?|scripts|tools)(/|$)"
    );
    manifests
        .iter()
        .filter(|path| toolchain.manifest_names().iter().any(|name| path.ends_with(name)))
        .filter_map(|path| path.parent())
        .filter(|directory| directory.iter().count() <= MAX_PACKAGE_DEPTH)
        .filter(|directory| !auxiliary_directory.is_match(&directory.to_string_lossy()))
        .collect()
}

/// The directory, and the toolchain's name if another package shares the directory: `web-node-`.
fn build_name_prefix(detected: &DetectedPackage, packages: &[DetectedPackage]) -> String {
    let directory = detected.package.directory;
    let mut prefix = directory.to_str().unwrap_or_default().to_owned();
    if !prefix.is_empty() {
        prefix.push('-');
    }
    if packages.iter().filter(|other| other.package.directory == directory).count() > 1 {
        prefix.push_str(detected.toolchain.name());
        prefix.push('-');
    }
    prefix
}

fn wrap_in_directory(directory: &Path, command: &str) -> String {
    let directory = directory.to_string_lossy();
    if directory.is_empty() {
        return command.to_owned();
    }
    format!("(cd {} && {command})", quote_shell_word(&format!("./{directory}")))
}
