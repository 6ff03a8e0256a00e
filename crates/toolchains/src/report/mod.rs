//! What one run of a gate reported, by test and by diagnostic.

pub(crate) mod cause;
mod diagnostics;
mod environment;
mod format;
mod gate_output;
pub(crate) mod junit;
mod noise;
mod runner_report;
mod step_report;

use std::collections::{BTreeMap, BTreeSet};

pub use environment::is_registry_outage;
pub use format::format_failures;
pub use gate_output::{GateOutput, parse_gate_output, render_output};
pub(crate) use runner_report::{RunnerOutput, RunnerReport, parse_count, parse_summary};
use serde::{Deserialize, Serialize};

/// Identifies a test across runs and across trees. It holds no line number, duration or absolute path.
pub type TestId = String;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct GateReport {
    /// `None` if no known test runner and no JUnit file reported.
    pub tests: Option<TestReport>,
    /// From compilers, type checkers, formatters and linters. Empty for a gate that passed.
    pub diagnostics: Vec<Diagnostic>,
    /// For a failed gate without `tests`: the lines that are neither part of a diagnostic nor progress or summary
    /// output, without durations, addresses and line numbers. Two runs with the same faults have the same set.
    pub unparsed_lines: BTreeSet<String>,
    /// Whether every command and every test of the gate ran.
    pub completeness: Completeness,
    /// For a failed gate that names no failed test: the cause that its output shows.
    pub failure_cause: FailureCause,
    /// The output line which says that the gate's program is not installed.
    pub missing_program: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Completeness {
    Complete,
    /// By a fail-fast option, a crash, or a failed command with others after it.
    StoppedEarly,
    #[default]
    Unknown,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TestReport {
    /// A file or package that could not be loaded is one failed case, with [`FailureCause::Load`].
    pub cases: BTreeMap<TestId, TestCase>,
    pub counts: Counts,
    /// Whether `cases` has every test that passed. Some runners only count those.
    pub names_all_passes: bool,
    /// Whether `cases` has every test that failed.
    pub names_all_failures: bool,
    /// A runner started, and exited without reporting its result.
    pub is_unfinished: bool,
}

/// Numbers of tests, as their runner reported them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TestCase {
    /// The name that the source code gives the test, without module, class, suite, subtest or parameters: a function's
    /// name, or in JavaScript the title. For a documentation test, the name of the documented item.
    pub name: String,
    /// The test's file, relative to the project. If the runner does not say it, the closest unit that it does say: a
    /// module, class, target or package. Tests of one file have the same value.
    pub file: String,
    pub outcome: TestOutcome,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum TestOutcome {
    Passed,
    /// Also a test that is expected to fail, or marked as to do.
    Skipped,
    Failed(TestFailure),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TestFailure {
    pub cause: FailureCause,
    /// The innermost location inside the project, if the runner gives one.
    pub path: Option<String>,
    pub line: Option<usize>,
    pub message: String,
}

/// Why a test failed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailureCause {
    /// The test compared a result with what it expects. Also an expected error that was not raised.
    Assertion,
    /// Any other exception, panic or crash while the test ran.
    Exception,
    Timeout,
    /// While the test ran, a name or a parameter that it uses did not exist.
    MissingName,
    /// The test did not run: an import, syntax or compile error.
    Load,
    #[default]
    Unknown,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostic {
    pub path: String,
    pub line: Option<usize>,
    pub message: String,
}
