//! Reads the output of a gate, step by step, into one report.

use std::borrow::Cow;

use super::cause::find_cause_in_output;
use super::environment::find_missing_program;
use super::step_report::{StepOutput, StepReport, TestSource};
use super::{Completeness, FailureCause, GateReport, RunnerReport, junit};
use crate::command::{MarkedOutput, Step, remove_markers, split_at_markers};
use crate::toolchain::Runner;
use crate::{Gate, GateKind, ProjectFiles};

pub struct GateOutput<'a> {
    /// Standard output and error merged, without colours, the worktree prefix and secrets.
    pub text: &'a str,
    /// `None` if the gate timed out.
    pub exit_code: Option<i32>,
    /// The contents of the files that matched the gate's `junit` glob after the run.
    pub junit_documents: &'a [String],
    pub files: &'a dyn ProjectFiles,
}

/// `output` is that of the gate's full, selection or fail-fast command.
pub fn parse_gate_output(gate: &Gate, output: &GateOutput) -> GateReport {
    let plan = gate.get_plan();
    let steps = plan.list_steps();
    let whole_command = plan.summarize();
    let marked = split_at_markers(output.text);
    let step_outputs = assign_output_to_steps(&steps, &whole_command, &marked, output.exit_code);
    let has_skipped_steps = !marked.finished_steps.is_empty() && step_outputs.len() < steps.len();

    let may_have_tests = matches!(gate.kind, GateKind::Test | GateKind::Other);
    let junit_report = if may_have_tests { junit::parse_documents(output.junit_documents) } else { None };
    let source = match &junit_report {
        Some(report) => TestSource::Junit { has_failures: report.has_failures() },
        None if may_have_tests => TestSource::Text,
        None => TestSource::None,
    };

    let has_failed = output.exit_code != Some(0);
    let mut report = GateReport { completeness: Completeness::Complete, ..GateReport::default() };
    let mut text_report: Option<RunnerReport> = None;
    let mut junit_explanation_count = 0;
    for step_output in &step_outputs {
        let step_report = StepReport::parse(step_output, source, output.files);
        report.completeness = report.completeness.combine(step_report.completeness);
        // One failing command without tests is explained by `unparsed_lines`.
        let needs_explanation = step_outputs.len() > 1 || gate.kind == GateKind::Test;
        if has_failed && needs_explanation && !step_report.is_explained {
            report.completeness = report.completeness.combine(Completeness::Unknown);
        }
        if step_report.is_explained_by_junit {
            junit_explanation_count += 1;
        }
        if has_failed {
            report.diagnostics.extend(step_report.diagnostics);
            report.unparsed_lines.extend(step_report.unparsed_lines);
        }
        match (&mut text_report, step_report.tests) {
            (Some(merged), Some(tests)) => merged.merge(tests),
            (None, tests) => text_report = tests,
            (Some(_), None) => {}
        }
    }
    report.tests = junit_report.or(text_report).map(|report| report.tests);

    // The gate failed in a command that has no marker, such as `cp`.
    if has_failed && step_outputs.iter().all(|step_output| step_output.exit_code == Some(0)) {
        report.completeness = report.completeness.combine(Completeness::Unknown);
    }
    if output.exit_code.is_none() || (has_failed && has_skipped_steps) {
        report.completeness = Completeness::StoppedEarly;
    }
    if let Some(tests) = &report.tests {
        if tests.is_unfinished {
            report.completeness = Completeness::StoppedEarly;
        }
        // A report with tests has no `unparsed_lines`, and JUnit files do not say which step a failure is from.
        if !report.unparsed_lines.is_empty() || junit_explanation_count > 1 {
            report.completeness = report.completeness.combine(Completeness::Unknown);
        }
        report.unparsed_lines.clear();
    }
    if has_failed {
        report.failure_cause = find_gate_failure_cause(gate, output, &report);
        report.missing_program = find_missing_program(output.text);
    }
    report
}

/// Readable text in place of machine-readable output, for people and models.
pub fn render_output<'a>(gate: &Gate, text: &'a str) -> Cow<'a, str> {
    let mut runners: Vec<&dyn Runner> = Vec::new();
    for runner_use in gate.get_plan().summarize().runner_uses {
        if !runners.contains(&runner_use.runner) {
            runners.push(runner_use.runner);
        }
    }
    let mut rendered = remove_markers(text);
    for runner in runners {
        if let Cow::Owned(readable) = runner.render_output(&rendered) {
            rendered = Cow::Owned(readable);
        }
    }
    rendered
}

/// Returns the steps that ran. Without markers, the whole command counts as one step.
fn assign_output_to_steps<'a>(
    steps: &[&'a Step],
    whole_command: &'a Step,
    marked: &MarkedOutput<'a>,
    exit_code: Option<i32>,
) -> Vec<StepOutput<'a>> {
    let build_output = |step, text, exit_code| StepOutput { step, text, exit_code, is_fail_fast: marked.is_fail_fast };
    let mut outputs = Vec::new();
    let mut next_index = 0;
    for finished in &marked.finished_steps {
        if let Some(step) = steps.get(finished.index) {
            outputs.push(build_output(*step, finished.text, Some(finished.exit_code)));
            next_index = finished.index + 1;
        }
    }
    if outputs.is_empty() {
        let step = if let [only] = steps { only } else { whole_command };
        return vec![build_output(step, marked.remainder, exit_code)];
    }

    // A step prints no marker if it times out or ends the shell.
    let previous_step_passed = outputs.last().is_some_and(|output| output.exit_code == Some(0));
    if let Some(step) = steps.get(next_index)
        && (previous_step_passed || exit_code.is_none())
        && !marked.remainder.trim().is_empty()
    {
        outputs.push(build_output(step, marked.remainder, exit_code));
    }
    outputs
}

fn find_gate_failure_cause(gate: &Gate, output: &GateOutput, report: &GateReport) -> FailureCause {
    if output.exit_code.is_none() {
        return FailureCause::Timeout;
    }
    let cases = report.tests.iter().flat_map(|tests| tests.cases.values());
    let causes: Vec<FailureCause> = cases.filter_map(|case| case.get_failure()).map(|failure| failure.cause).collect();
    if causes.is_empty() {
        find_cause_in_output(&render_output(gate, output.text))
    } else if causes.contains(&FailureCause::Load) {
        FailureCause::Load
    } else {
        FailureCause::Unknown
    }
}
