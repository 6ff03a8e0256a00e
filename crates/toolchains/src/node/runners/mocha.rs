//! Mocha. With the JSON reporter, a test's id is `file > full title`. The spec reporter, which is read where the
//! command cannot be edited, names no files.

use std::borrow::Cow;
use std::ops::Range;

use agent_core::pattern;
use serde::Deserialize;

use super::collector::{Collector, Status, SuiteStack, TestPath};
use super::stack::parse_error;
use crate::command::Arguments;
use crate::paths::join_path;
use crate::report::{RunnerOutput, RunnerReport, parse_summary};
use crate::toolchain::{Runner, SelectedTest};
use crate::{Counts, ProjectFiles, TestCase, TestOutcome};

const CONFIG_FILES: [&str; 9] = [
    ".mocharc.js",
    ".mocharc.cjs",
    ".mocharc.mjs",
    ".mocharc.json",
    ".mocharc.jsonc",
    ".mocharc.yml",
    ".mocharc.yaml",
    "package.json",
    "test/mocha.opts",
];

pub(super) struct Mocha;

impl Runner for Mocha {
    fn name(&self) -> &'static str {
        "mocha"
    }

    fn match_command(&self, program: &str, _arguments: &[&str]) -> Option<usize> {
        matches!(program, "mocha" | "_mocha" | "ts-mocha").then_some(0)
    }

    fn has_signature(&self, text: &str) -> bool {
        pattern!(r"(?m)^  \d+ passing \(\d+(ms|s|m)\)$").is_match(text)
    }

    fn parse_output(&self, output: &RunnerOutput) -> Option<RunnerReport> {
        let mut report = match find_json_report(output.text) {
            Some((_, json_report)) => json_report.to_report(output),
            None => parse_spec_output(output)?,
        };
        // Mocha does not run the rest of a suite whose hook failed.
        let failed_hook = pattern!(r#""(before all|before each|after each)" hook"#);
        report.stopped_early = report.tests.cases.keys().any(|id| failed_hook.is_match(id));
        Some(report)
    }

    fn render_output<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let Some((range, report)) = find_json_report(text) else { return Cow::Borrowed(text) };
        let mut rendered = text[..range.start].to_owned();
        for test in &report.failures {
            rendered.push_str(&format!("{} failed\n{}\n\n", test.full_title, test.err.get_text()));
        }
        let Stats { passes, pending, failures } = report.stats;
        Cow::Owned(format!("{rendered}{passes} passing, {pending} pending, {failures} failing{}", &text[range.end..]))
    }

    fn read_configured_flags(&self, files: &dyn ProjectFiles, directory: &str) -> Vec<&'static str> {
        let bail = pattern!(r#"(?m)\bbail["']?\s*:\s*true|^(--bail|-b)$"#);
        let has_bail = CONFIG_FILES.iter().any(|name| bail.is_match(&files.read_lossy(&join_path(directory, name))));
        if has_bail { vec!["--bail"] } else { Vec::new() }
    }

    fn may_stop_silently(&self, arguments: Option<&Arguments>) -> bool {
        arguments
            .is_none_or(|arguments| arguments.has_option(&["--bail", "-b"]) && !arguments.has_option(&["--no-bail"]))
    }

    fn name_each_test(&self, arguments: &mut Arguments) {
        arguments.remove_options(&["--reporter", "-R", "--reporter-option", "--reporter-options", "-O"]);
        arguments.push("--reporter=json");
    }

    fn disable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["--bail", "-b"]);
        arguments.ensure_flag("--no-bail");
    }

    fn enable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["--no-bail"]);
        arguments.push("--bail");
    }

    /// Selects by title, since the file operands may include setup code.
    fn select_tests(&self, arguments: &mut Arguments, tests: &[SelectedTest]) -> bool {
        let mut titles = Vec::new();
        for test in tests {
            let Some((_, title)) = test.id.split_once(" > ") else { return false };
            titles.push(regex::escape(title).replace('\n', r"\n"));
        }
        arguments.remove_options(&["--grep", "-g", "--fgrep", "-f"]);
        arguments.remove_flags(&["--invert", "-i"]);
        arguments.push(&format!("--grep=^(?:{})$", titles.join("|")));
        true
    }
}

#[derive(Deserialize)]
struct JsonReport {
    stats: Stats,
    passes: Vec<JsonTest>,
    pending: Vec<JsonTest>,
    failures: Vec<JsonTest>,
    /// In source order, without failed hooks.
    tests: Vec<JsonTest>,
}

#[derive(Deserialize)]
struct Stats {
    passes: u32,
    pending: u32,
    failures: u32,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
struct JsonTest {
    title: String,
    full_title: String,
    file: Option<String>,
    #[serde(default)]
    err: JsonError,
}

#[derive(Default, Deserialize, PartialEq)]
struct JsonError {
    #[serde(default)]
    stack: serde_json::Value,
    #[serde(default)]
    message: serde_json::Value,
}

impl JsonError {
    fn get_text(&self) -> &str {
        self.stack.as_str().or(self.message.as_str()).unwrap_or_default()
    }
}

/// The last report in `text`, and its byte range.
fn find_json_report(text: &str) -> Option<(Range<usize>, JsonReport)> {
    let start = text.rfind("{\n  \"stats\": {")?;
    let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<JsonReport>();
    let report = values.next()?.ok()?;
    Some((start..start + values.byte_offset(), report))
}

impl JsonReport {
    fn to_report(&self, output: &RunnerOutput) -> RunnerReport {
        let mut report = RunnerReport::default();
        let mut passes = self.passes.iter().peekable();
        let failed_hooks = self.failures.iter().filter(|failure| !self.tests.contains(failure));
        for test in self.tests.iter().chain(failed_hooks) {
            let has_passed = passes.next_if_eq(&test).is_some();
            let outcome = if self.failures.contains(test) {
                TestOutcome::Failed(parse_error(test.err.get_text().lines(), output))
            } else if !has_passed && self.pending.contains(test) {
                TestOutcome::Skipped
            } else {
                TestOutcome::Passed
            };
            let file = output.resolve_path(test.file.as_deref().unwrap_or_default());
            report
                .add_case(&format!("{file} > {}", test.full_title.trim()), TestCase::new(&test.title, &file, outcome));
        }
        report.finish(Some(Counts {
            passed: self.stats.passes as usize,
            failed: self.stats.failures as usize,
            skipped: self.stats.pending as usize,
        }));
        report
    }
}

fn parse_spec_output(output: &RunnerOutput) -> Option<RunnerReport> {
    let summary = pattern!(r"(?m)^  \d+ passing \(.*\)(\n  \d+ (pending|failing))*$").find(output.text)?;
    let mut collector = Collector::default();
    let mut suites = SuiteStack::default();
    for line in output.text[..summary.start()].lines().filter(|line| line.starts_with("  ")) {
        let text = line.trim_start_matches(' ');
        let depth = (line.len() - text.len()) / 2 - 1;
        if let Some(captures) = pattern!(r"^([✔✓-]) (.*?)(?: \(\d+ms\))?$").captures(text) {
            let status = if &captures[1] == "-" { Status::Skipped } else { Status::Passed };
            collector.add_result(suites.build_path("", depth, &captures[2]), status);
        } else if !pattern!(r"^\d+\) ").is_match(text) {
            suites.enter(depth, text);
        }
    }
    for block in pattern!(r"(?m)^  \d+\) ").split(&output.text[summary.end()..]).skip(1) {
        let Some((titles, error)) = block.split_once(":\n") else { continue };
        collector.add_failure(TestPath::new("", titles.lines().map(str::trim)), parse_error(error.lines(), output));
    }
    let mut report = RunnerReport::default();
    collector.add_cases(&mut report);
    report.finish(Some(parse_summary(summary.as_str())));
    Some(report)
}
