//! What is wrong with a file, where, and what to do about it.

use std::fmt;
use std::path::PathBuf;

/// A parser may quote a line of any length.
const LONGEST: usize = 2_000;

pub type FileResult<T, E = FileError> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct FileError {
    pub path: PathBuf,
    pub line: Option<usize>,
    pub problem: String,
    pub hint: String,
}

impl FileError {
    pub fn new(path: impl Into<PathBuf>, problem: impl ToString, hint: impl Into<String>) -> Self {
        Self { path: path.into(), line: None, problem: format!("{:.LONGEST$}", problem.to_string()), hint: hint.into() }
    }

    /// The form for a list of warnings.
    pub fn one_line(&self) -> String {
        self.to_string().replace("\nhint: ", "; ").replace('\n', " ")
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map_or(String::new(), |line| format!(":{line}"));
        write!(f, "{}{line}: {}\nhint: {}", self.path.display(), self.problem, self.hint)
    }
}
