//! The output of one failed Rust test.

use agent_core::pattern;

use crate::report::RunnerOutput;
use crate::report::cause::{classify_rust_panic, has_compile_error};
use crate::{FailureCause, TestFailure};

pub(super) fn parse_failure(lines: &[&str], output: &RunnerOutput) -> TestFailure {
    let mut failure = TestFailure::default();
    let panic_header = pattern!(r"panicked at (.+):(\d+):(\d+):$");
    let mut message_lines = lines;
    if let Some(index) = lines.iter().position(|line| panic_header.is_match(line))
        && let Some(header) = panic_header.captures(lines[index])
    {
        message_lines = &lines[index + 1..];
        failure.cause = classify_rust_panic(message_lines.first().map_or("", |line| line.trim()));
        if !header[1].starts_with('/') {
            let path = output.resolve_path(&header[1]);
            if let Some(cause) = classify_call(&output.files.read_lossy(&path), &header[2], &header[3]) {
                failure.cause = cause;
            }
            failure.set_location(path, &header[2]);
        } else if header[1].starts_with("/rustc/") {
            failure.cause = FailureCause::Exception;
        }
    }

    let text = lines.join("\n");
    if pattern!(
        r"note: (test did not panic as expected|panic did not contain expected)|Test compiled successfully, but"
    )
    .is_match(&text)
    {
        failure.cause = FailureCause::Assertion;
    } else if failure.cause == FailureCause::Unknown && has_compile_error(&text) {
        failure.cause = FailureCause::Load;
    } else if failure.cause == FailureCause::Unknown && pattern!(r"(?m)^\s*Error: ").is_match(&text) {
        failure.cause = FailureCause::Exception;
    }

    let is_backtrace = |line: &str| line.trim() == "stack backtrace:" || line.contains("note: run with `");
    for line in message_lines.iter().take_while(|line| !is_backtrace(line)) {
        failure.append_line(line);
    }
    failure
}

/// The message of `expect("...")` looks like that of an assertion, so this reads the call at the panic's location.
fn classify_call(source: &str, line: &str, column: &str) -> Option<FailureCause> {
    let line = source.lines().nth(line.parse::<usize>().ok()?.checked_sub(1)?)?;
    let call: String = line.chars().skip(column.parse::<usize>().ok()?.checked_sub(1)?).collect();
    call.starts_with("expect(").then_some(FailureCause::Exception)
}
