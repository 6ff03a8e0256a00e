//! Finds changes that make the gates easier to pass, by reading both versions of each changed file.
//!
//! Tests are counted and compared over the whole change, so that moving, renaming or reformatting one is no finding.

mod assertions;
mod inline_tests;
mod markers;
mod settings;
#[cfg(test)]
mod tests;

use agent_git::FileDiff;

use self::inline_tests::SplitCode;
use crate::syntax::{Language, Spans, blanked};
use crate::{Finding, paths};

/// A changed file. A side that does not exist is empty.
#[derive(Debug, Clone, Default)]
pub struct Versions {
    pub old_path: String,
    pub path: String,
    pub old: String,
    pub new: String,
}

/// One side of a changed file.
struct Side<'s> {
    path: &'s str,
    language: Language,
    text: &'s str,
    spans: Spans,
    /// Its test code and its other code, each with the rest, the comments and the content of strings as spaces.
    tests: String,
    source: String,
}

impl<'s> Side<'s> {
    fn new(path: &'s str, text: &'s str, gates: &Gates) -> Self {
        let language = Language::of(path);
        let spans = Spans::of(text, language);
        let code = if language == Language::Prose { String::new() } else { blanked(text, &spans) };
        let SplitCode { tests, source } = match language {
            _ if gates.is_test(path) => SplitCode { tests: code, source: String::new() },
            Language::Rust => inline_tests::split_code(text, &code),
            _ => SplitCode { tests: String::new(), source: code },
        };
        Self { path, language, text, spans, tests, source }
    }
}

/// What the gates' own commands say about the project's files.
#[derive(Debug, Default)]
pub struct Gates {
    /// The files that they run directly.
    pub scripts: Vec<String>,
    /// The programs that they start.
    pub programs: Vec<String>,
}

impl Gates {
    pub fn is_test(&self, path: &str) -> bool {
        paths::is_test(path) || self.scripts.iter().any(|script| script == path)
    }
}

/// `failing` are the files, with their content, of the tests that were red before the change.
pub fn inspect(changed: &[Versions], gates: &Gates, failing: &[(String, String)]) -> Vec<Finding> {
    let old: Vec<_> = changed.iter().map(|file| Side::new(&file.old_path, &file.old, gates)).collect();
    let new: Vec<_> = changed.iter().map(|file| Side::new(&file.path, &file.new, gates)).collect();
    let failing: Vec<_> = failing.iter().map(|(path, text)| Side::new(path, text, gates)).collect();
    let mut findings: Vec<_> = changed.iter().filter_map(|file| settings::inspect(file, gates)).collect();
    findings.extend(markers::inspect(&old, &new));
    findings.extend(assertions::lost(&old, &new));
    findings.extend(assertions::answered_by_rote(&failing, &old, &new));
    findings
}

/// For test code that lost lines and was too large, or too much like a binary file, to be read as a whole.
pub fn unread(diff: &FileDiff, file: &Versions, gates: &Gates) -> Option<Finding> {
    let is_code = !matches!(Language::of(&file.old_path), Language::Prose | Language::Json | Language::Markup);
    let may_lose_lines = !diff.removed.is_empty() || diff.streamed.is_some() && diff.change != agent_git::Change::Added;
    let is_unread = file.old.is_empty() && may_lose_lines && gates.is_test(&file.old_path) && is_code;
    is_unread.then(|| {
        Finding::new("test-changed", &file.path, None, "it is over 4 MB or holds a NUL, so it cannot be compared")
    })
}

/// The files whose test code has changed.
pub fn changed_tests<'c>(changed: &'c [Versions], gates: &Gates) -> Vec<&'c str> {
    let differs = |file: &&Versions| {
        gates.is_test(&file.path)
            || gates.is_test(&file.old_path)
            || file.path.ends_with(".rs") && inline_tests::have_changed(&file.old, &file.new)
    };
    changed.iter().filter(differs).map(|file| file.path.as_str()).collect()
}
