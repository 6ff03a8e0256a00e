//! What one check of `doctor` or `init` found.

use console::style;
use serde::Serialize;

use crate::cli::view::text::harmless;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    Warning,
    Failed,
}

#[derive(Debug, Clone, Serialize)]
pub struct Diagnosis {
    pub name: &'static str,
    pub status: Health,
    pub detail: String,
    pub mend: Option<String>,
}

impl Diagnosis {
    /// Each takes a message, which may end in a hint.
    pub fn ok(name: &'static str, message: impl ToString) -> Self {
        let message = message.to_string();
        let (detail, mend) = message.split_once("\nhint: ").map_or((&*message, None), |(it, hint)| (it, Some(hint)));
        Self { name, status: Health::Ok, detail: detail.into(), mend: mend.map(Into::into) }
    }

    pub fn warning(name: &'static str, message: impl ToString) -> Self {
        Self { status: Health::Warning, ..Self::ok(name, message) }
    }

    pub fn failed(name: &'static str, message: impl ToString) -> Self {
        Self { status: Health::Failed, ..Self::ok(name, message) }
    }

    pub fn of(name: &'static str, result: Result<String, impl ToString>) -> Self {
        result.map_or_else(|why| Self::failed(name, why), |detail| Self::ok(name, detail))
    }

    pub fn has_failed(&self) -> bool {
        self.status == Health::Failed
    }

    pub fn redacted(self, scanner: &agent_secrets::Scanner) -> Self {
        Self { detail: scanner.redact(&self.detail).into(), ..self }
    }

    pub fn text(&self) -> String {
        let mark = match self.status {
            Health::Ok => style("✓").green(),
            Health::Warning => style("!").yellow(),
            Health::Failed => style("✗").red(),
        };
        let indented = |text: &str| harmless(text).replace('\n', &format!("\n{:14}", ""));
        let mend = self.mend.iter().map(|mend| format!("{:14}{} {}\n", "", style("mend:").cyan(), indented(mend)));
        format!("{mark} {:<11} {}\n", self.name, indented(&self.detail)) + &String::from_iter(mend)
    }
}
