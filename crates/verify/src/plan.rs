//! What a task must show. The plan is made without sight of the change, and the worker cannot alter it.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use agent_core::pattern;
use agent_toolchains::{TestCase, TestId};
use serde::{Deserialize, Serialize};

/// The kind of work, which decides the evidence that it needs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TaskKind {
    #[default]
    Feature,
    Bugfix,
    Refactor,
    /// Changes only tests.
    Test,
    Docs,
    Chore,
    /// Asks for a written answer, not a change.
    Research,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum KindSource {
    #[default]
    Default,
    User,
    Model,
}

/// The serialised fields are those that `verify` needs beside the task's text and kind.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    #[serde(skip)]
    pub task_text: String,
    #[serde(skip)]
    pub kind: TaskKind,
    #[serde(skip)]
    pub kind_source: KindSource,
    /// Observable behaviours.
    #[serde(skip)]
    pub requirements: Vec<String>,
    /// Whether a model has sorted the base's failures into those of the task and the others.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_from_model: bool,
    /// Tests that fail on the base and that the task must fix.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub required_tests: BTreeSet<TestId>,
    /// Tests that the task names only to say that they need not pass.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub excluded_tests: BTreeSet<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub intended_changes: Vec<IntendedChange>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub renames: Vec<Rename>,
    /// Shell commands that run like gates.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<String>,
}

/// Existing behaviour that the task says must change, so that existing tests may follow.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IntendedChange {
    pub description: String,
    /// Names and values, of which a test of that behaviour mentions at least one.
    pub subjects: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rename {
    pub from: String,
    pub to: String,
}

impl TaskKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Feature => "feature",
            Self::Bugfix => "bugfix",
            Self::Refactor => "refactor",
            Self::Test => "test",
            Self::Docs => "docs",
            Self::Chore => "chore",
            Self::Research => "research",
        }
    }

    pub fn needs_witness(self) -> bool {
        matches!(self, Self::Feature | Self::Bugfix)
    }
}

impl fmt::Display for TaskKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

impl FromStr for TaskKind {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let kinds = [Self::Feature, Self::Bugfix, Self::Refactor, Self::Test, Self::Docs, Self::Chore, Self::Research];
        let kind = kinds.into_iter().find(|kind| kind.as_str().eq_ignore_ascii_case(name));
        kind.ok_or("use feature, bugfix, refactor, test, docs, chore or research")
    }
}

impl Plan {
    /// What the task states by itself. Its checklist, if it has one, gives the requirements.
    pub fn from_task(task_text: &str, kind: Option<TaskKind>, checks: Vec<String>) -> Self {
        let checklist = pattern!(r"(?m)^\s*(?:[-*+]|\d+[.)]) +\[[ xX]\] +(\S.*)").captures_iter(task_text);
        Self {
            task_text: task_text.to_owned(),
            kind: kind.unwrap_or_default(),
            kind_source: if kind.is_some() { KindSource::User } else { KindSource::Default },
            requirements: checklist.map(|item| item[1].trim().to_owned()).collect(),
            checks,
            ..Self::default()
        }
    }

    /// The identifiers and other words of the task's text.
    pub(crate) fn list_task_words(&self) -> BTreeSet<&str> {
        list_words(&self.task_text).collect()
    }

    /// Whether the task's text has the test's id, or its name in a form that cannot be an ordinary word.
    pub(crate) fn names_test(&self, task_words: &BTreeSet<&str>, id: &str, case: &TestCase) -> bool {
        if self.excluded_tests.contains(id) || self.excluded_tests.contains(&case.name) {
            return false;
        }
        let name = &case.name;
        let is_identifier = pattern!(r"^\w+$").is_match(name) && pattern!(r"_|[a-z][A-Z]").is_match(name);
        if is_identifier {
            return task_words.contains(name.as_str());
        }
        let is_quoted = |quote: &char| self.task_text.contains(&format!("{quote}{name}{quote}"));
        let has_id = id != name && id != case.file && self.task_text.contains(id);
        has_id || name.contains(' ') && ['"', '\'', '`'].iter().any(is_quoted)
    }

    /// The intended change that has a subject in `test_text`, whatever the letter case and separators.
    pub(crate) fn find_intended_change(&self, test_text: &str) -> Option<&IntendedChange> {
        let normalize = |text: &str| text.replace(['_', '-', ' '], "").to_lowercase();
        let test_text = normalize(test_text);
        let is_mentioned = |subject: &String| {
            let subject = normalize(subject.trim_end_matches("()"));
            !subject.is_empty() && test_text.contains(&subject)
        };
        self.intended_changes.iter().find(|change| change.subjects.iter().any(is_mentioned))
    }
}

pub(crate) fn list_words(text: &str) -> impl Iterator<Item = &str> {
    pattern!(r"\w+").find_iter(text).map(|word| word.as_str())
}

#[cfg(test)]
mod tests {
    use agent_toolchains::TestOutcome;

    use super::*;

    #[test]
    fn a_test_is_named_by_its_id_or_identifier_and_never_by_an_ordinary_word() {
        for (task, id, name, expected) in [
            ("Fix it; test_save must pass", "tests.T.test_save", "test_save", true),
            ("Fix it when the user already exists: TestSave.", "shop.TestSave/empty", "TestSave", true),
            ("Fix test_save_all", "tests.T.test_save", "test_save", false),
            ("Fix save", "tests.T.test_save", "test_save", false),
            ("Fix how it adds", "calc::tests::adds", "adds", false),
            ("Make calc::tests::adds pass", "calc::tests::adds", "adds", true),
            ("add a greeting", "add", "add", false),
            ("Make \"adds two numbers\" pass", "a.test.js > adds two numbers", "adds two numbers", true),
            ("It adds two numbers wrongly", "a.test.js > adds two numbers", "adds two numbers", false),
        ] {
            let plan = Plan::from_task(task, None, Vec::new());
            let case = TestCase { name: name.into(), file: "file".into(), outcome: TestOutcome::Passed };
            assert_eq!(plan.names_test(&plan.list_task_words(), id, &case), expected, "{task}");
        }
    }

    #[test]
    fn a_checklist_gives_the_requirements() {
        let plan = Plan::from_task("Add export\n\n- [ ] writes CSV\n  * [x] has a header\n- no box", None, Vec::new());
        assert_eq!(plan.requirements, ["writes CSV", "has a header"]);
    }
}
