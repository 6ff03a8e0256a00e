//! Reads the output of one step of a gate.

use std::collections::BTreeSet;

use agent_core::pattern;

use super::cause::has_compile_error;
use super::diagnostics::parse_diagnostics;
use super::{Completeness, Diagnostic, RunnerOutput, RunnerReport};
use crate::ProjectFiles;
use crate::command::{InnerSteps, Role, RunnerUse, Step};
use crate::toolchain::{Runner, list_all_runners};

pub(super) struct StepOutput<'a> {
    pub step: &'a Step,
    pub text: &'a str,
    pub exit_code: Option<i32>,
    /// Whether this is a run of the gate's fail-fast command.
    pub is_fail_fast: bool,
}

/// Where the gate's test results come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TestSource {
    /// A lint or build gate.
    None,
    Text,
    Junit {
        has_failures: bool,
    },
}

pub(super) struct StepReport {
    pub tests: Option<RunnerReport>,
    pub diagnostics: Vec<Diagnostic>,
    pub unparsed_lines: BTreeSet<String>,
    pub completeness: Completeness,
    /// Whether the step passed, or a failed test or a diagnostic explains its failure.
    pub is_explained: bool,
    pub is_explained_by_junit: bool,
}

impl StepReport {
    pub fn parse(output: &StepOutput, source: TestSource, files: &dyn ProjectFiles) -> Self {
        let step = output.step;
        let may_run_tests = source != TestSource::None && !matches!(step.role, Role::Lint | Role::Build);
        let mut report = Self {
            tests: None,
            diagnostics: Vec::new(),
            unparsed_lines: BTreeSet::new(),
            completeness: Completeness::Complete,
            is_explained: true,
            is_explained_by_junit: false,
        };
        let reporting_runners = if may_run_tests { report.parse_tests(output, source, files) } else { Vec::new() };
        if output.exit_code == Some(0) {
            return report;
        }

        report.is_explained_by_junit = may_run_tests && source == TestSource::Junit { has_failures: true };
        if report.is_explained_by_junit || report.tests.as_ref().is_some_and(RunnerReport::has_failures) {
            // The stack frames of failed tests look like diagnostics, so only compiler output is parsed.
            let compiler_output = report.tests.as_ref().map_or("", |tests| &tests.compiler_output);
            report.diagnostics = parse_diagnostics(compiler_output, &step.directory).diagnostics;
        } else {
            let parsed = parse_diagnostics(output.text, &step.directory);
            report.is_explained = !parsed.diagnostics.is_empty() && report.tests.is_none();
            report.diagnostics = parsed.diagnostics;
            report.unparsed_lines = parsed.unparsed_lines;
        }

        let has_no_results = report.tests.is_none() && !report.is_explained_by_junit;
        if may_run_tests && has_no_results && (!step.runner_uses.is_empty() || has_compile_error(output.text)) {
            report.limit_completeness(Completeness::StoppedEarly);
        }
        if report.is_explained_by_junit && step.runner_uses.is_empty() && has_fail_fast_option(&step.source) {
            report.limit_completeness(Completeness::StoppedEarly);
        }
        report.limit_completeness(match step.inner_steps {
            InnerSteps::AllRun => Completeness::Complete,
            InnerSteps::StopAtFailure { last_runner: Some(runner) } if reporting_runners.contains(&runner) => {
                Completeness::Complete
            }
            InnerSteps::StopAtFailure { .. } => Completeness::StoppedEarly,
            InnerSteps::Unknown => Completeness::Unknown,
        });
        report
    }

    /// Returns the runners that reported.
    fn parse_tests(
        &mut self,
        output: &StepOutput,
        source: TestSource,
        files: &dyn ProjectFiles,
    ) -> Vec<&'static dyn Runner> {
        let step = output.step;
        let is_runner_known = !step.runner_uses.is_empty();
        let runner_uses = if is_runner_known { step.runner_uses.clone() } else { detect_runners(output) };
        let mut reporting_runners = Vec::new();
        for runner_use in &runner_uses {
            let runner_output = RunnerOutput { text: output.text, directory: &runner_use.directory, files };
            let Some(mut tests) = runner_use.runner.parse_output(&runner_output) else { continue };
            let has_failures = tests.has_failures() || source == TestSource::Junit { has_failures: true };
            let may_stop = if step.is_rewritten() { output.is_fail_fast } else { runner_use.may_stop_silently };

            if tests.stopped_early || (has_failures && may_stop && is_runner_known) {
                self.limit_completeness(Completeness::StoppedEarly);
            } else if tests.has_unattributed_error || (has_failures && may_stop) {
                self.limit_completeness(Completeness::Unknown);
            }
            if source == TestSource::Text && !tests.tests.names_all_failures {
                self.limit_completeness(Completeness::Unknown);
            }
            // One parse covers every use of a runner in the step.
            if !reporting_runners.contains(&runner_use.runner) {
                reporting_runners.push(runner_use.runner);
                if let Some(earlier) = self.tests.take() {
                    tests.merge(earlier);
                }
                self.tests = Some(tests);
            }
        }

        let exited_silently = step.is_rewritten() && self.tests.is_none() && output.exit_code == Some(0);
        if exited_silently && source == TestSource::Text {
            let mut tests = RunnerReport::default();
            tests.finish(None);
            self.tests = Some(tests);
        }
        reporting_runners
    }

    fn limit_completeness(&mut self, limit: Completeness) {
        self.completeness = self.completeness.combine(limit);
    }
}

impl Completeness {
    /// The completeness of a run that consists of two parts.
    pub(super) fn combine(self, other: Self) -> Self {
        match (self, other) {
            (Self::StoppedEarly, _) | (_, Self::StoppedEarly) => Self::StoppedEarly,
            (Self::Unknown, _) | (_, Self::Unknown) => Self::Unknown,
            (Self::Complete, Self::Complete) => Self::Complete,
        }
    }
}

/// The runners whose signature is in the output of a step that names none.
fn detect_runners(output: &StepOutput) -> Vec<RunnerUse> {
    list_all_runners()
        .filter(|runner| runner.has_signature(output.text))
        .map(|runner| RunnerUse {
            runner,
            directory: output.step.directory.clone(),
            may_stop_silently: runner.may_stop_silently(None),
        })
        .collect()
}

fn has_fail_fast_option(command: &str) -> bool {
    pattern!(r" --?(fail-?fast|bail|stop-on-\w+|max-?fail\w*|exitfirst)\b").is_match(command)
}
