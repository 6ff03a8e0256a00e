//! An entry of `knowledge.md`.

use agent_core::one_line;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::entry::{self, Entry};

/// In characters.
pub const LONGEST_LESSON: usize = 2_000;

/// Who or what its words come from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    #[default]
    User,
    Review,
    Gate,
    Model,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lesson {
    #[serde(skip)]
    pub text: String,
    pub source: Source,
    /// `None`: it holds in every project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Timestamp>,
    /// The rest is set on one that stands for several. They were written from `at` until this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) count: Option<u64>,
    /// The telling words that all of them had.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub themes: Vec<String>,
    /// The latest of their other wordings. Search finds them as the last field.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<String>,
}

impl Lesson {
    pub fn new(text: &str, source: Source, project: Option<String>) -> Self {
        let at = Timestamp::from_second(Timestamp::now().as_second()).ok();
        Self { text: one_line(text, LONGEST_LESSON), source, project, at, ..Self::default() }
    }

    pub(crate) fn of(entry: &Entry) -> Option<Self> {
        Some(Self { text: entry.text.replace("\r\n", "\n"), ..entry.facts()? })
    }

    /// How many entries it stands for.
    pub fn count(&self) -> u64 {
        self.count.unwrap_or(1)
    }

    pub fn holds_in(&self, project: &str) -> bool {
        self.project.as_ref().is_none_or(|own| own == project)
    }
}

/// How many entries `file` has, and those that can be read, from the last.
pub fn latest(file: &str) -> (usize, impl Iterator<Item = Lesson>) {
    let all = Vec::from_iter(entry::entries(file));
    (all.len(), all.into_iter().rev().filter_map(|entry| Lesson::of(&entry)))
}

/// `file` with `lessons` at its end.
pub fn append(file: &str, lessons: &[Lesson]) -> String {
    let mut longer = entry::opened(file, "Knowledge");
    longer.extend(lessons.iter().map(|lesson| entry::line(&lesson.text, lesson, file)));
    longer
}
