//! Output that shows a fault of the environment, not of the project.

use agent_core::pattern;

/// Whether the output of a failed setup says that the package manager could not reach its registry.
pub fn is_registry_outage(setup_output: &str) -> bool {
    pattern!(
        r"\b(E50[234]|ECONNREFUSED|ECONNRESET|ETIMEDOUT|EAI_AGAIN|ENOTFOUND)\b|FETCH_50[234]|\b50[234] (Server Error|Bad Gateway|Service Unavailable|Gateway Time|error responses)|HTTP Error 50[234]|[Cc]onnection refused|spurious network error|Temporary failure in name resolution|Could not resolve host|dial tcp"
    )
    .is_match(setup_output)
}

/// The line which says that a program is not installed.
pub(super) fn find_missing_program(text: &str) -> Option<String> {
    let line = pattern!(
        r"(?m)^(\S*(sh: .*(not found|No such file)|python[0-9.]*: No module named)|error: no such command: |(make(\[\d+\])?|env|xargs): [^*\s]\S*: (No such file|[Cc]ommand not found)).*"
    );
    line.find(text).map(|found| found.as_str().to_owned())
}
