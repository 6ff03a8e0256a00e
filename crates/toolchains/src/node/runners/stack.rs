//! JavaScript errors and their stack traces.

use agent_core::pattern;

use crate::TestFailure;
use crate::report::RunnerOutput;
use crate::report::cause::classify_exception;

/// The first line that is neither blank nor a source snippet determines the cause.
pub(super) fn parse_error<'a>(lines: impl IntoIterator<Item = &'a str>, output: &RunnerOutput) -> TestFailure {
    let mut failure = TestFailure::default();
    let mut is_in_stack = false;
    for line in lines {
        if pattern!(r"^\s*(at |❯ |› )").is_match(line) {
            is_in_stack = true;
            locate_frame(&mut failure, line, output);
        } else if !is_in_stack && !pattern!(r"^[ >]*(\d+ ?)?\||^\s*\^+$").is_match(line) {
            if failure.message.is_empty() {
                failure.cause = classify_exception(line);
            }
            failure.append_line(line);
        }
    }
    failure
}

/// Sets the location from the stack frame `line`, if it is the first frame inside the project.
pub(super) fn locate_frame(failure: &mut TestFailure, line: &str, output: &RunnerOutput) {
    let frame = pattern!(r"(?:^|[\s('])(?:file://)?([^\s():']+\.\w+):(\d+):\d+\)?'?$");
    if let Some(captures) = frame.captures(line)
        && failure.path.is_none()
        && !captures[1].starts_with('/')
        && !captures[1].contains("node_modules")
    {
        failure.set_location(output.resolve_path(&captures[1]), &captures[2]);
    }
}
