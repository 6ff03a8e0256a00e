//! Runs one command of a gate or of the setup in a sandbox, and reads its result.

use std::path::Path;
use std::pin::pin;
use std::sync::LazyLock;
use std::thread::available_parallelism;
use std::time::{Duration, Instant};

use agent_core::pattern;
use agent_sandbox::{Exit, Sandbox};
use agent_toolchains::{Gate, GateOutput, GateReport, ProjectFiles, format_failures, parse_gate_output, render_output};
use tokio::sync::Semaphore;

use super::junit_files;
use crate::{GateResult, GateStatus, Result, RunContext};

/// The gates of all deliveries in this process queue for the cores.
static CORES: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(available_parallelism().map_or(1, usize::from)));
/// A gate that takes longer may hang, so the next one starts beside it.
const MAX_CORE_HOLD: Duration = Duration::from_mins(5);
/// With this code pytest and unittest say that they found no test.
const NO_TESTS_EXIT_CODE: i32 = 5;

/// Where commands run.
pub(crate) struct CommandRunner<'a> {
    pub sandbox: &'a Sandbox,
    pub directory: &'a Path,
    pub context: &'a RunContext,
}

struct CommandOutput {
    exit: Exit,
    seconds: f64,
    /// Without colours, the worktree's path and secrets.
    whole_text: String,
    /// The same, cut to its ends.
    short_text: String,
    /// A line that says where the whole output is, or nothing.
    location_note: String,
}

impl CommandRunner<'_> {
    pub async fn run_setup(&self, setup: &Gate, command: &str, timeout: Duration) -> Result<GateResult> {
        // Setup mostly waits for the network, so it takes no core.
        let output = self.run_command(command, timeout).await?;
        let status = decide_status(output.exit, &GateReport::default());
        let text = if status == GateStatus::Passed { String::new() } else { output.short_text };
        let mut result = GateResult::new(setup, status, text);
        result.seconds = output.seconds;
        result.details.is_setup = true;
        self.context.events.redact(&mut result.command);
        Ok(result)
    }

    /// `command` is one of those that `gate` builds.
    pub async fn run_gate(
        &self,
        gate: &Gate,
        command: &str,
        timeout: Duration,
        files: &dyn ProjectFiles,
    ) -> Result<GateResult> {
        if let Some(glob) = &gate.junit {
            junit_files::remove_reports(self.directory, glob)?;
        }
        let core = self.context.cancel.run_until_cancelled(CORES.acquire()).await;
        let mut running = pin!(self.run_command(command, timeout));
        let early_output = tokio::time::timeout(MAX_CORE_HOLD, &mut running).await;
        drop(core);
        let output = if let Ok(output) = early_output { output } else { running.await }?;

        let documents = gate.junit.iter().flat_map(|glob| junit_files::read_reports(self.directory, glob));
        let junit_documents: Vec<_> = documents.map(|document| self.clean_text(&document)).collect();
        let exit_code = if let Exit::Code(code) = output.exit { Some(code) } else { None };
        let gate_output = GateOutput { text: &output.whole_text, exit_code, junit_documents: &junit_documents, files };
        let report = parse_gate_output(gate, &gate_output);
        let mut status = decide_status(output.exit, &report);
        if status == GateStatus::Passed && gate.junit.is_some() && report.tests.is_none() {
            status = GateStatus::NoTests;
        }
        let mut result = GateResult::new(gate, status, String::new());
        result.seconds = output.seconds;
        result.tests = report.tests.as_ref().map(|tests| tests.counts);
        result.details.report = report;
        result.output = describe_failure(gate, &result, &output);
        self.context.events.redact(&mut result.command);
        Ok(result)
    }

    /// Nothing that the command started outlives it.
    async fn run_command(&self, command: &str, timeout: Duration) -> Result<CommandOutput> {
        let start_time = Instant::now();
        let run = self.sandbox.run(command, timeout, &self.context.cancel).await?;
        let seconds = start_time.elapsed().as_millis() as f64 / 1000.0;
        for warning in run.warnings.into_iter().chain(self.sandbox.stop().await) {
            self.context.events.warn(warning);
        }
        let location_note = match &run.captured.saved {
            Some(path) => format!("\nThe whole output is in {}", path.display()),
            None => String::new(),
        };
        Ok(CommandOutput {
            exit: run.exit,
            seconds,
            whole_text: self.clean_text(&run.captured.whole()),
            short_text: self.clean_text(run.captured.text.trim()),
            location_note,
        })
    }

    fn clean_text(&self, text: &str) -> String {
        let plain_text = pattern!(r"\x1b\[[0-9;]*[A-Za-z]|\x1b\(B|\r").replace_all(text, "");
        let relative_text = plain_text.replace(&format!("{}/", self.directory.display()), "");
        self.context.events.scanner().redact(&relative_text).into_owned()
    }
}

fn decide_status(exit: Exit, report: &GateReport) -> GateStatus {
    let tests = report.tests.as_ref();
    let has_failed_test = tests.is_some_and(|tests| tests.counts.failed > 0 && tests.names_all_failures);
    let ran_nothing = tests.is_some_and(|tests| tests.is_unfinished || tests.counts.passed + tests.counts.failed == 0);
    match exit {
        // A runner that reports failures has failed, whatever was done to its exit code.
        Exit::Code(0) if has_failed_test => GateStatus::Failed,
        Exit::Code(0 | NO_TESTS_EXIT_CODE) if ran_nothing => GateStatus::NoTests,
        Exit::Code(0) => GateStatus::Passed,
        Exit::Code(_) => GateStatus::Failed,
        Exit::TimedOut => GateStatus::TimedOut,
        Exit::Cancelled => GateStatus::Cancelled,
    }
}

fn describe_failure(gate: &Gate, result: &GateResult, output: &CommandOutput) -> String {
    if result.status == GateStatus::Passed {
        return String::new();
    }
    let failures: Vec<_> = result.list_failures().collect();
    let diagnostics: Vec<_> = result.details.report.diagnostics.iter().collect();
    let has_message = !diagnostics.is_empty() || failures.iter().any(|(_, failure)| !failure.message.is_empty());
    if result.status == GateStatus::Failed && has_message {
        format_failures(&failures, &diagnostics) + &output.location_note
    } else {
        render_output(gate, &output.short_text).into_owned()
    }
}
