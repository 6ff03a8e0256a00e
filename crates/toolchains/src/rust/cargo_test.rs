//! `cargo test`, and test executables that use libtest. A test's id is `target::module::name`; that of a documentation
//! test is `src/lib.rs - item`.

use std::collections::HashMap;

use agent_core::pattern;

use super::find_subcommand_index;
use super::panic::parse_failure;
use crate::command::Arguments;
use crate::report::cause::has_compile_error;
use crate::report::{RunnerOutput, RunnerReport, parse_count, parse_summary};
use crate::toolchain::{Runner, SelectedTest};
use crate::{Counts, TestCase, TestOutcome};

const TARGET_OPTIONS: [&str; 11] = [
    "--lib",
    "--bin",
    "--bins",
    "--test",
    "--tests",
    "--example",
    "--examples",
    "--bench",
    "--benches",
    "--all-targets",
    "--doc",
];

pub(super) struct CargoTest;

impl Runner for CargoTest {
    fn name(&self) -> &'static str {
        "cargo test"
    }

    fn match_command(&self, program: &str, arguments: &[&str]) -> Option<usize> {
        let index = find_subcommand_index(arguments);
        let is_test = program == "cargo" && matches!(arguments.get(index), Some(&("test" | "t")));
        (is_test && !arguments.contains(&"--no-run")).then_some(index + 1)
    }

    fn has_signature(&self, text: &str) -> bool {
        pattern!(r"(?m)^running \d+ tests?\n(test .+ \.\.\. |[.iF]+|\ntest result: )").is_match(text)
            && !super::nextest::Nextest.has_signature(text)
    }

    fn parse_output(&self, output: &RunnerOutput) -> Option<RunnerReport> {
        let runs = split_runs(output.text);
        if runs.is_empty() {
            return None;
        }
        let mut report = RunnerReport::default();
        let mut counts = Counts::default();
        for run in runs {
            match run.summary {
                Some(summary) => counts += parse_summary(summary),
                None => report.tests.is_unfinished = true,
            }
            run.add_cases(output, &mut report);
        }
        report.finish(Some(counts));

        // With `--no-fail-fast`, Cargo ends with the list of failed targets. Documentation tests always run last.
        let failed_target = pattern!(r"(?m)^error: test failed, to rerun pass").is_match(output.text);
        let lists_failed_targets = pattern!(r"(?m)^error: \d+ targets? failed:").is_match(output.text);
        let failed_to_compile = !report.has_failures()
            && has_compile_error(output.text)
            && output.text.contains("\nerror: could not compile");
        report.stopped_early = (failed_target && !lists_failed_targets) || failed_to_compile;
        Some(report)
    }

    fn name_each_test(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["-q", "--quiet"]);
        arguments.remove_trailing(&["-q", "--quiet", "--nocapture", "--no-capture"]);
    }

    fn disable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.ensure_flag("--no-fail-fast");
    }

    fn enable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["--no-fail-fast"]);
    }

    /// Filters by name and keeps the packages, since selecting fewer would change features and cause a rebuild.
    fn select_tests(&self, arguments: &mut Arguments, tests: &[SelectedTest]) -> bool {
        let is_documentation_test = |test: &SelectedTest| test.id.contains(" -");
        if !tests.iter().any(is_documentation_test) {
            if !arguments.has_option(&TARGET_OPTIONS) {
                arguments.push("--tests");
            }
            arguments.remove_trailing(&["--exact"]);
            arguments.push_trailing("--exact");
        }
        for test in tests {
            if is_documentation_test(test) {
                // rustdoc splits filters at spaces, and the full name has a line number.
                arguments.push_trailing(test.file);
            } else {
                arguments.push_trailing(test.id.split_once("::").map_or(test.id, |(_, path)| path));
            }
        }
        true
    }
}

/// The output of one test executable.
#[derive(Default)]
struct TargetRun<'a> {
    /// Empty if Cargo did not name it.
    target: &'a str,
    results: Vec<TestLine<'a>>,
    failure_outputs: HashMap<&'a str, Vec<&'a str>>,
    summary: Option<&'a str>,
}

struct TestLine<'a> {
    name: &'a str,
    status: &'a str,
}

fn split_runs(text: &str) -> Vec<TargetRun<'_>> {
    let mut runs: Vec<TargetRun> = Vec::new();
    let mut target = "";
    let mut failed_test = None;
    for line in text.lines() {
        if let Some(captures) = pattern!(r"^\s+(?:Running .*/([^/]+)-[0-9a-f]+\)|Doc-tests \S+)$").captures(line) {
            target = captures.get(1).map_or("", |name| name.as_str());
            failed_test = None;
            continue;
        }
        if failed_test.is_none() && pattern!(r"^running \d+ tests?$").is_match(line) {
            runs.push(TargetRun { target, ..TargetRun::default() });
            continue;
        }
        let Some(run) = runs.last_mut().filter(|run| run.summary.is_none()) else { continue };
        if let Some(name) = line.strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----")) {
            run.failure_outputs.insert(name, Vec::new());
            failed_test = Some(name);
        } else if line == "failures:" || line == "successes:" {
            failed_test = None;
        } else if let Some(name) = failed_test {
            run.failure_outputs.entry(name).or_default().push(line);
        } else if line.starts_with("test result: ") {
            run.summary = Some(line);
        } else if let Some(captures) =
            pattern!(r"^test (.+?)(?: - should panic| - compile fail| - compile)? \.\.\. (ok|FAILED|ignored)")
                .captures(line)
        {
            let (_, [name, status]) = captures.extract();
            run.results.push(TestLine { name, status });
        }
    }
    runs
}

impl TargetRun<'_> {
    fn add_cases(mut self, output: &RunnerOutput, report: &mut RunnerReport) {
        // With `--quiet`, a failed test is named only above its output.
        for name in self.failure_outputs.keys() {
            if !self.results.iter().any(|result| result.name == *name) {
                self.results.push(TestLine { name, status: "FAILED" });
            }
        }
        // The examples of one item are numbered in source order, not in the order in which they finished.
        let documentation_test = pattern!(r"^(\S+) - (?:(.*) )?\(line (\d+)\)$");
        self.results.sort_by_cached_key(|result| {
            documentation_test.captures(result.name).map(|captures| parse_count(&captures[3]))
        });

        for TestLine { name, status } in self.results {
            let outcome = match status {
                "ok" => TestOutcome::Passed,
                "ignored" => TestOutcome::Skipped,
                _ => TestOutcome::Failed(parse_failure(
                    self.failure_outputs.get(name).map_or(&[], Vec::as_slice),
                    output,
                )),
            };
            if let Some(captures) = documentation_test.captures(name) {
                let file = output.resolve_path(&captures[1]);
                let item = captures.get(2).map_or("(crate)", |item| item.as_str());
                let item_name = item.rsplit("::").next().unwrap_or(item);
                report.add_case(&format!("{file} - {item}"), TestCase::new(item_name, &file, outcome));
            } else {
                let id = if self.target.is_empty() { name.to_owned() } else { format!("{}::{name}", self.target) };
                let (module, function) = id.rsplit_once("::").unwrap_or(("", &id));
                report.add_case(&id, TestCase::new(function, module, outcome));
            }
        }
    }
}
