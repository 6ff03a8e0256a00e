//! Failures as text for people and models.

use super::{Diagnostic, TestFailure, TestId};

const MAX_ENTRY_COUNT: usize = 12;

/// At most 12 entries, each with its location and message. Empty if there are none.
pub fn format_failures(tests: &[(&TestId, &TestFailure)], diagnostics: &[&Diagnostic]) -> String {
    let test_entries = tests.iter().map(|(id, failure)| {
        format_entry(failure.path.as_deref(), failure.line, &format!("{id} failed\n{}", failure.message))
    });
    let diagnostic_entries =
        diagnostics.iter().map(|diagnostic| format_entry(Some(&diagnostic.path), diagnostic.line, &diagnostic.message));

    let mut entries: Vec<String> = test_entries.chain(diagnostic_entries).take(MAX_ENTRY_COUNT).collect();
    let omitted_count = tests.len() + diagnostics.len() - entries.len();
    if omitted_count > 0 {
        entries.push(format!("and {omitted_count} more"));
    }
    entries.join("\n")
}

fn format_entry(path: Option<&str>, line: Option<usize>, text: &str) -> String {
    let text = text.trim_end().replace('\n', "\n  ");
    match (path, line) {
        (Some(path), Some(line)) => format!("{path}:{line}: {text}"),
        (Some(path), None) => format!("{path}: {text}"),
        (None, _) => text,
    }
}
