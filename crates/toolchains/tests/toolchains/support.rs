use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

use agent_toolchains::{
    Gate, GateOutput, GateReport, ManifestError, Project, ProjectFiles, TestOutcome, parse_gate_output,
};

pub struct MemoryFiles {
    paths: Vec<PathBuf>,
    contents: BTreeMap<String, String>,
    pub programs: Vec<&'static str>,
}

impl MemoryFiles {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let contents: BTreeMap<String, String> =
            files.iter().map(|(path, text)| (path.to_string(), text.to_string())).collect();
        Self { paths: contents.keys().map(PathBuf::from).collect(), contents, programs: Vec::new() }
    }

    pub fn resolve_gate(&self, name: &str, command: &str) -> Gate {
        Project::new(self).resolve_gate(Gate::new(name, command))
    }

    pub fn parse_output(&self, gate: &Gate, text: &str, exit_code: Option<i32>) -> GateReport {
        parse_gate_output(gate, &GateOutput { text, exit_code, junit_documents: &[], files: self })
    }
}

impl ProjectFiles for MemoryFiles {
    fn list_paths(&self) -> &[PathBuf] {
        &self.paths
    }

    fn read_text(&self, path: &str) -> Result<String, ManifestError> {
        Ok(self.read_lossy(path))
    }

    fn read_lossy(&self, path: &str) -> String {
        self.contents.get(path).cloned().unwrap_or_default()
    }

    fn has_program(&self, name: &str) -> bool {
        self.programs.contains(&name)
    }
}

/// One line for the run, and one for each test, diagnostic and unparsed line.
pub fn describe_report(report: &GateReport) -> String {
    let mut text = format!("{:?}, cause {:?}\n", report.completeness, report.failure_cause);
    if let Some(tests) = &report.tests {
        write!(
            text,
            "{} passed, {} failed, {} skipped",
            tests.counts.passed, tests.counts.failed, tests.counts.skipped
        )
        .unwrap();
        let flags = [
            (!tests.names_all_passes, ", unnamed passes"),
            (!tests.names_all_failures, ", unnamed failures"),
            (tests.is_unfinished, ", unfinished"),
        ];
        text.extend(flags.iter().filter(|(is_set, _)| *is_set).map(|(_, label)| *label));
        text.push('\n');
        for (id, case) in &tests.cases {
            write!(text, "{id} | {} | {} | ", case.name, case.file).unwrap();
            match &case.outcome {
                TestOutcome::Failed(failure) => {
                    let location = describe_location(failure.path.as_deref().unwrap_or("?"), failure.line);
                    writeln!(text, "{:?} at {location}", failure.cause).unwrap();
                }
                outcome => writeln!(text, "{outcome:?}").unwrap(),
            }
        }
    }
    for diagnostic in &report.diagnostics {
        writeln!(text, "{}: {}", describe_location(&diagnostic.path, diagnostic.line), diagnostic.message).unwrap();
    }
    for line in &report.unparsed_lines {
        writeln!(text, "unparsed: {line}").unwrap();
    }
    text
}

fn describe_location(path: &str, line: Option<usize>) -> String {
    line.map_or(path.to_owned(), |line| format!("{path}:{line}"))
}
