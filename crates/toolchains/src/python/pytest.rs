//! pytest's command line. A test's id is its node id, with the path relative to the project.

use agent_core::pattern;

use super::{pytest_output, remove_short_flag};
use crate::ProjectFiles;
use crate::command::Arguments;
use crate::paths::join_path;
use crate::report::{RunnerOutput, RunnerReport};
use crate::toolchain::{Runner, SelectedTest};

const CONFIG_FILES: [&str; 6] = ["pyproject.toml", "pytest.ini", ".pytest.ini", "pytest.toml", "setup.cfg", "tox.ini"];
const FLAGS_WITHOUT_VALUE: [&str; 12] = [
    "-q",
    "-qq",
    "-v",
    "-vv",
    "-s",
    "-l",
    "-ra",
    "--quiet",
    "--verbose",
    "--doctest-modules",
    "--strict-markers",
    "--disable-warnings",
];

pub(super) struct Pytest;

impl Runner for Pytest {
    fn name(&self) -> &'static str {
        "pytest"
    }

    fn match_command(&self, program: &str, _arguments: &[&str]) -> Option<usize> {
        matches!(program, "pytest" | "py.test" | "pytest-3").then_some(0)
    }

    fn has_signature(&self, text: &str) -> bool {
        pattern!(r"(?m)^=+ (test session starts|short test summary info) =+$|^no tests ran in [0-9.]+s$").is_match(text)
    }

    fn parse_output(&self, output: &RunnerOutput) -> Option<RunnerReport> {
        pytest_output::parse_output(output)
    }

    fn read_configured_flags(&self, files: &dyn ProjectFiles, directory: &str) -> Vec<&'static str> {
        let coverage_option = pattern!(r"(?m)^\s*addopts\s*[=:].*?(\n[ \t]+.*?)*--cov\b");
        let uses_coverage =
            CONFIG_FILES.iter().any(|name| coverage_option.is_match(&files.read_lossy(&join_path(directory, name))));
        if uses_coverage { vec!["--cov"] } else { Vec::new() }
    }

    fn name_each_test(&self, arguments: &mut Arguments) {
        for option in ["--verbosity=1", "-rfEpxX", "--tb=short"] {
            arguments.push(option);
        }
    }

    fn disable_fail_fast(&self, arguments: &mut Arguments) {
        remove_short_flag(arguments, 'x', "qvsl");
        arguments.remove_flags(&["--exitfirst", "--sw", "--stepwise"]);
        arguments.remove_options(&["--maxfail"]);
        arguments.push("--continue-on-collection-errors");
        arguments.push("--maxfail=0");
    }

    fn enable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.remove_options(&["--maxfail"]);
        arguments.push("--maxfail=1");
    }

    fn disable_coverage(&self, arguments: &mut Arguments) {
        // `--no-cov` is an error unless pytest-cov is installed.
        if arguments.has_option(&["--cov"]) {
            arguments.ensure_flag("--no-cov");
        }
    }

    /// Selects by file and `-k`, since one node id that does not exist would keep all tests from running.
    fn select_tests(&self, arguments: &mut Arguments, tests: &[SelectedTest]) -> bool {
        arguments.remove_operands(&FLAGS_WITHOUT_VALUE);
        let mut names: Vec<&str> = tests.iter().map(|test| test.case.name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        let has_plain_names = names.iter().all(|name| pattern!(r"^[\w.]+$").is_match(name));
        if has_plain_names && !tests.iter().any(SelectedTest::is_whole_file) {
            arguments.push("-k");
            arguments.push(&names.join(" or "));
        }
        for test in tests {
            arguments.push_path(test.file);
        }
        true
    }
}
