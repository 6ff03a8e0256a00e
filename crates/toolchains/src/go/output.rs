//! The two output formats of `go test`: JSON events, and the text of `-v`.

use std::collections::BTreeMap;

use agent_core::pattern;
use serde::Deserialize;

use super::package_run::{PackageRun, Status};
use crate::report::{RunnerOutput, RunnerReport};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    action: String,
    #[serde(default)]
    package: String,
    #[serde(default)]
    test: String,
    #[serde(default)]
    output: String,
}

fn parse_event(line: &str) -> Option<Event> {
    if line.starts_with('{') { serde_json::from_str(line).ok() } else { None }
}

/// Replaces each JSON event with the output that it holds.
pub(super) fn render_events(text: &str) -> String {
    let mut rendered = String::new();
    for line in text.split_inclusive('\n') {
        match parse_event(line) {
            Some(event) => rendered.push_str(&event.output),
            None => rendered.push_str(line),
        }
    }
    rendered
}

#[derive(Default)]
struct Parser {
    /// Packages with JSON events, which can interleave.
    open_packages: BTreeMap<String, PackageRun>,
    /// In text output, a package is named only after its tests.
    unnamed_package: PackageRun,
    current_test: String,
    finished_packages: Vec<PackageRun>,
    compiler_output: String,
}

pub(super) fn parse_output(output: &RunnerOutput) -> Option<RunnerReport> {
    let mut parser = Parser::default();
    for line in output.text.lines() {
        match parse_event(line) {
            Some(event) => parser.apply_event(event),
            None => parser.parse_text_line(line),
        }
    }
    let mut packages = parser.finished_packages;
    packages.extend(parser.open_packages.into_values());
    if parser.unnamed_package.has_tests() {
        packages.push(parser.unnamed_package);
    }
    if packages.is_empty() {
        return None;
    }

    let mut report = RunnerReport::default();
    report.compiler_output = parser.compiler_output;
    let names_all_passes = packages.iter().all(PackageRun::names_passes);
    for package in packages {
        package.add_cases(output, &mut report);
    }
    report.finish(Some(report.count_cases()));
    report.tests.names_all_passes &= names_all_passes;
    Some(report)
}

impl Parser {
    fn apply_event(&mut self, event: Event) {
        if event.action == "build-output" {
            self.compiler_output.push_str(&event.output);
        }
        if event.package.is_empty() {
            return;
        }
        let package = self.open_packages.entry(event.package.clone()).or_default();
        package.import_path.clone_from(&event.package);
        match Status::parse(&event.action) {
            Some(status) if event.test.is_empty() => {
                package.status = Some(status);
                self.finished_packages.extend(self.open_packages.remove(&event.package));
            }
            Some(status) => package.finish_test(&event.test, status),
            None if event.action == "run" => package.start_test(&event.test),
            None if event.action == "output" => package.record_output(&event.test, event.output.trim_end()),
            None => {}
        }
    }

    fn parse_text_line(&mut self, line: &str) {
        let package = &mut self.unnamed_package;
        if let Some(captures) = pattern!(r"^=== (RUN|CONT|NAME) +(\S*)").captures(line) {
            self.current_test = captures[2].to_owned();
            if &captures[1] == "RUN" {
                package.start_test(&self.current_test);
            }
        } else if let Some(captures) = pattern!(r"--- (PASS|FAIL|SKIP): (\S+) \(").captures(line) {
            self.current_test = captures[2].to_owned();
            package.finish_test(&self.current_test, Status::parse(&captures[1]).unwrap_or(Status::Failed));
        } else if let Some(captures) = pattern!(r"^(ok  |FAIL|\?   )\t(\S+)").captures(line) {
            package.import_path = captures[2].to_owned();
            package.status = Some(Status::parse(captures[1].trim()).unwrap_or(Status::Skipped));
            package.record_output("", line);
            self.current_test.clear();
            // Before Go 1.24, this line is text among JSON events if the package does not build.
            self.finished_packages.push(std::mem::take(package));
        } else if pattern!(r"^\S+\.go:\d+:\d+: ").is_match(line) {
            self.compiler_output.push_str(line);
            self.compiler_output.push('\n');
        } else {
            package.record_output(&self.current_test, line);
        }
    }
}
