//! Lines that a rewritten command prints, which tell each step's output and exit code apart.

use std::borrow::Cow;

use agent_core::pattern;

const FAIL_FAST_MARKER: &str = "::git-agent fail-fast";

pub(crate) struct MarkedOutput<'a> {
    pub finished_steps: Vec<FinishedStep<'a>>,
    /// The output after the last marker.
    pub remainder: &'a str,
    pub is_fail_fast: bool,
}

pub(crate) struct FinishedStep<'a> {
    pub index: usize,
    pub exit_code: i32,
    pub text: &'a str,
}

/// Runs `command` in the current shell, prints its marker, and has its exit code.
pub(super) fn mark_step(command: &str, index: usize) -> String {
    format!(
        "{{ {command}; git_agent_status=$?; echo \"::git-agent step {index} exit $git_agent_status\"; \
         (exit $git_agent_status); }}"
    )
}

pub(super) fn mark_fail_fast(script: &str) -> String {
    format!("echo '{FAIL_FAST_MARKER}'; {script}")
}

pub(crate) fn split_at_markers(text: &str) -> MarkedOutput<'_> {
    let after_marker = text.strip_prefix(FAIL_FAST_MARKER);
    let text = after_marker.unwrap_or(text);
    let mut finished_steps = Vec::new();
    let mut start = 0;
    for captures in pattern!(r"(?m)::git-agent step (\d{1,6}) exit (\d{1,3})$").captures_iter(text) {
        let marker = captures.get_match();
        finished_steps.push(FinishedStep {
            index: captures[1].parse().unwrap_or_default(),
            exit_code: captures[2].parse().unwrap_or_default(),
            text: &text[start..marker.start()],
        });
        start = marker.end();
    }
    MarkedOutput { finished_steps, remainder: &text[start..], is_fail_fast: after_marker.is_some() }
}

pub(crate) fn remove_markers(text: &str) -> Cow<'_, str> {
    pattern!(r"::git-agent (step \d+ exit \d+|fail-fast)\n?").replace_all(text, "")
}
