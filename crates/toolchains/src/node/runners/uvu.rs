//! uvu. It names only failed tests, and always stops after the first suite that fails.

use agent_core::pattern;

use super::collector::TestPath;
use super::stack::parse_error;
use crate::report::{RunnerOutput, RunnerReport, parse_count};
use crate::toolchain::Runner;
use crate::{Counts, FailureCause, TestOutcome};

pub(super) struct Uvu;

impl Runner for Uvu {
    fn name(&self) -> &'static str {
        "uvu"
    }

    fn match_command(&self, program: &str, _arguments: &[&str]) -> Option<usize> {
        (program == "uvu").then_some(0)
    }

    fn has_signature(&self, text: &str) -> bool {
        pattern!(r"(?m)^  Total: +\d+\n  Passed: +\d+\n  Skipped: +\d+\n  Duration: ").is_match(text)
    }

    fn parse_output(&self, output: &RunnerOutput) -> Option<RunnerReport> {
        let mut report = RunnerReport::default();
        for block in pattern!(r"(?m)^ +FAIL +").split(output.text).skip(1) {
            let Some(captures) = pattern!(r#"(?s)^([^"\n]*)"([^\n]*)"\n(.*)"#).captures(block) else { continue };
            let mut failure = parse_error(captures[3].lines(), output);
            // The message of an assertion ends in its operator, such as `(is)`.
            let operator = pattern!(r"^.*  \((not\.)?(is|ok|equal|type|instance|match|snapshot|fixture|throws|not)\)");
            if operator.is_match(&failure.message) {
                failure.cause = FailureCause::Assertion;
            } else if failure.message.contains(" is not a function") || failure.message.contains(" is not defined") {
                failure.cause = FailureCause::MissingName;
            }
            let titles = [captures[1].trim(), &captures[2]].into_iter().filter(|title| !title.is_empty());
            TestPath::new("", titles).add_to(&mut report, TestOutcome::Failed(failure));
        }
        report.stopped_early = report.has_failures();

        let summary = pattern!(r"(?m)^  Total: +(\d+)\n  Passed: +(\d+)\n  Skipped: +(\d+)").captures(output.text);
        let counts = match summary {
            Some(captures) => {
                let passed = parse_count(&captures[2]);
                let failed = parse_count(&captures[1]).saturating_sub(passed);
                Counts { passed, failed, skipped: parse_count(&captures[3]) }
            }
            None if report.has_failures() => report.count_cases(),
            None => return None,
        };
        report.finish(Some(counts));
        Some(report)
    }
}
