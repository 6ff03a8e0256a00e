use std::collections::BTreeSet;

use agent_verify::TaskKind;

use crate::{Error, Result};

const LONGEST_TEXT: usize = 100_000;
const MAX_CHECK_COUNT: usize = 50;
const LONGEST_SLUG: usize = 40;

#[derive(Debug, Clone)]
pub struct Task {
    pub(crate) id: String,
    pub(crate) text: String,
    pub(crate) kind: Option<TaskKind>,
    /// Shell commands that must pass, and that the worker cannot change.
    pub(crate) checks: Vec<String>,
    /// The markers that redaction has inserted in `text`.
    pub(crate) markers: BTreeSet<String>,
}

impl Task {
    /// A task with a fresh id.
    pub fn new(text: &str, kind: Option<TaskKind>) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n");
        if text.is_empty() {
            return Err(Error::Task("the task is empty\nhint: git agent do \"fix the failing date parser\"".into()));
        } else if text.len() > LONGEST_TEXT {
            return Err(Error::Task(
                "the task is over the limit of 100 kB\nhint: commit the details as a file, and name it".into(),
            ));
        }
        Ok(Self { id: fresh_id(), text, kind, checks: Vec::new(), markers: BTreeSet::new() })
    }

    /// `id` must be fit for the name of a ref.
    pub fn with_id(self, id: &str) -> Self {
        Self { id: id.to_owned(), ..self }
    }

    pub fn with_checks(self, checks: Vec<String>) -> Result<Self> {
        if checks.len() > MAX_CHECK_COUNT {
            let problem = format!("the task has {} checks, over the limit of {MAX_CHECK_COUNT}", checks.len());
            return Err(Error::Task(format!("{problem}\nhint: commit them as one script, and name that")));
        }
        if self.kind == Some(TaskKind::Research) && !checks.is_empty() {
            return Err(Error::Task("research runs no check\nhint: remove the check, or give another kind".into()));
        }
        if checks.iter().any(|command| command.trim().is_empty()) {
            return Err(Error::Task("a check is empty\nhint: --check \"pytest tests/test_export.py\"".into()));
        }
        Ok(Self { checks, ..self })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn kind(&self) -> Option<TaskKind> {
        self.kind
    }

    pub fn get_checks(&self) -> &[String] {
        &self.checks
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn redact(&mut self, events: &agent_core::Events) {
        let redactions = events.scanner().list_redactions(&self.text);
        self.markers.extend(redactions.into_iter().map(|redaction| redaction.marker));
        events.redact(&mut self.text);
    }

    pub(crate) fn renumber(&mut self) {
        self.id = fresh_id();
    }

    pub fn title(&self) -> &str {
        self.text.lines().next().unwrap_or_default().trim()
    }

    /// `task/ID-slug`: a valid name whatever the title holds.
    pub fn branch(&self) -> String {
        let title = self.title().to_ascii_lowercase();
        let words: Vec<_> = title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let mut slug = words.join("-");
        slug.truncate(LONGEST_SLUG);
        format!("task/{}-{slug}", self.id).trim_end_matches('-').to_owned()
    }
}

fn fresh_id() -> String {
    format!("{:08x}", fastrand::u32(..))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(agent_testkit::seeded())]

        #[test]
        fn any_title_gives_a_plain_branch_name(title in "[^\\s\u{feff}](\\PC|\\.\\.|\\$\\(id\\)|\\.lock){0,60}") {
            let branch = Task::new(&title, None).unwrap().branch();
            let plain = regex::Regex::new("^task/[0-9a-f]{8}(-[a-z0-9]+)*$").unwrap();
            prop_assert!(plain.is_match(&branch) && branch.len() <= 14 + LONGEST_SLUG, "{}", branch);
        }
    }
}
