//! The program's own checks on a change. Reads text only: it runs nothing, and knows nothing of models or gates' results.

mod added;
mod agents;
mod paths;
mod rules;
mod syntax;
pub mod tamper;
mod unified;

use serde::Serialize;

pub use added::inspect;
pub use agents::Agents;
pub use paths::{is_ci, is_test};
pub use rules::Rules;
pub use syntax::code_of;
pub use unified::parse_diff;

/// Something in a change that a person should look at.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub rule: String,
    pub path: String,
    /// In the new file. `None` if the finding is about the file as a whole.
    pub line: Option<usize>,
    pub message: String,
}

impl Finding {
    pub fn new(rule: &str, path: &str, line: Option<usize>, message: impl Into<String>) -> Self {
        Self { rule: rule.to_owned(), path: path.to_owned(), line, message: message.into() }
    }

    /// A secret fails a delivery. Anything else only calls for a person.
    pub fn is_secret(&self) -> bool {
        self.rule == "secret"
    }
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let line = self.line.map_or(String::new(), |line| format!(":{line}"));
        write!(f, "{}{line}: {}", self.path, self.message)
    }
}
