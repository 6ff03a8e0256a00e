//! What a language and a test runner implement, and the list of languages.

use std::borrow::Cow;
use std::fmt;

use crate::command::Arguments;
use crate::package::{Package, PackagePlan};
use crate::report::{RunnerOutput, RunnerReport};
use crate::{GateKind, ManifestError, ProjectFiles, TestCase, go, jvm, node, python, rust};

/// In the order in which their gates run.
pub(crate) const TOOLCHAINS: [&dyn Toolchain; 6] =
    [&node::Node, &rust::Rust, &python::Python, &go::Go, &jvm::Maven, &jvm::Gradle];

pub(crate) trait Toolchain: Sync {
    /// The prefix of gate names in a directory that has packages of several toolchains.
    fn name(&self) -> &'static str;

    /// The files that make a directory a package.
    fn manifest_names(&self) -> &'static [&'static str];

    /// Whether a package's test gate also runs the tests of the packages below it.
    fn covers_nested_packages(&self) -> bool {
        true
    }

    fn plan_package(&self, package: Package) -> Result<PackagePlan, ManifestError>;

    fn list_runners(&self) -> &'static [&'static dyn Runner];

    /// `Lint` for this toolchain's linters, formatters, type checkers and coverage checks; `Build` for its compilers.
    fn classify_tool(&self, program: &str, arguments: &[&str]) -> Option<GateKind>;
}

/// A test runner. The methods that edit `arguments` leave them as they are if the runner has no such option.
pub(crate) trait Runner: Sync {
    fn name(&self) -> &'static str;

    /// If the command starts this runner, returns how many of `arguments` are its subcommand: 1 for `cargo test`.
    fn match_command(&self, program: &str, arguments: &[&str]) -> Option<usize>;

    /// Whether `text` has lines that only this runner prints.
    fn has_signature(&self, text: &str) -> bool;

    /// `None` if the output shows no sign that the runner started.
    fn parse_output(&self, output: &RunnerOutput) -> Option<RunnerReport>;

    /// Replaces the machine-readable output that `name_each_test` asks for.
    fn render_output<'a>(&self, text: &'a str) -> Cow<'a, str> {
        Cow::Borrowed(text)
    }

    /// The JUnit files that the runner writes by default, relative to its working directory.
    fn get_junit_glob(&self) -> Option<&'static str> {
        None
    }

    /// The options in the runner's configuration files that the other methods depend on, as command-line flags.
    fn read_configured_flags(&self, _files: &dyn ProjectFiles, _directory: &str) -> Vec<&'static str> {
        Vec::new()
    }

    /// Whether a run with `arguments` may stop at a failure without saying so in its output.
    /// `None` stands for arguments that are not known.
    fn may_stop_silently(&self, _arguments: Option<&Arguments>) -> bool {
        false
    }

    fn name_each_test(&self, _arguments: &mut Arguments) {}

    fn disable_fail_fast(&self, _arguments: &mut Arguments) {}

    fn enable_fail_fast(&self, _arguments: &mut Arguments) {}

    fn disable_coverage(&self, _arguments: &mut Arguments) {}

    /// Limits the run to `tests`, or a small superset. Returns `false` if the runner cannot select them.
    fn select_tests(&self, _arguments: &mut Arguments, _tests: &[SelectedTest]) -> bool {
        false
    }
}

pub(crate) struct SelectedTest<'a> {
    /// Without the ` #2` that distinguishes tests of the same name.
    pub id: &'a str,
    pub case: &'a TestCase,
    /// `case.file`, relative to the runner's working directory.
    pub file: &'a str,
}

impl SelectedTest<'_> {
    /// Whether it stands for a whole file or package, which could not be loaded.
    pub fn is_whole_file(&self) -> bool {
        self.id == self.case.file
    }
}

impl fmt::Debug for dyn Runner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl PartialEq for dyn Runner {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for dyn Runner {}

pub(crate) fn list_all_runners() -> impl Iterator<Item = &'static dyn Runner> {
    TOOLCHAINS.iter().flat_map(|toolchain| toolchain.list_runners()).copied()
}

/// Variables that make runners name each test, also behind `make` or a script. They are for the gates' sandbox only.
pub fn list_gate_variables(user_go_flags: Option<&str>) -> Vec<(String, String)> {
    let go_flags = format!("{} -v", user_go_flags.unwrap_or_default());
    vec![
        ("PYTEST_ADDOPTS".to_owned(), python::PYTEST_ADDOPTS.to_owned()),
        ("GOFLAGS".to_owned(), go_flags.trim().to_owned()),
    ]
}
