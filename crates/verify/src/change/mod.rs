//! A change, read and parsed in both its versions.

mod renames;
mod test_code;
mod trees;

use std::collections::BTreeSet;

use agent_git::{Change as ChangeKind, FileDiff, Oid, Repo};
use agent_guard::tamper::{self, Versions};
use agent_secrets::Scanner;
use agent_syntax::{Language, SourceFile, TokenKind};
use agent_toolchains::{FileRole, classify_path};

use crate::Result;
pub(crate) use renames::apply_renames;
pub(crate) use test_code::{Side, TestDefinitions};
pub use trees::Manifests;

pub struct Change {
    pub(crate) base_tree: Oid,
    pub(crate) tree: Oid,
    /// `diffs`, `versions` and `details` have one entry for each changed file, in the same order. The guard reads the
    /// first two as slices; other code uses [`Self::list_files`].
    pub(crate) diffs: Vec<FileDiff>,
    pub(crate) versions: Vec<Versions>,
    details: Vec<FileDetails>,
}

struct FileDetails {
    was_test: bool,
    is_test: bool,
    old_syntax: Option<SourceFile>,
    new_syntax: Option<SourceFile>,
}

#[derive(Clone, Copy)]
pub(crate) struct ChangedFile<'a> {
    pub diff: &'a FileDiff,
    /// A side that does not exist, is binary or is too large is empty.
    pub versions: &'a Versions,
    /// Whether the whole file is a test or test data, before the change and after it.
    pub was_test: bool,
    pub is_test: bool,
    pub old_syntax: Option<&'a SourceFile>,
    pub new_syntax: Option<&'a SourceFile>,
}

/// What kinds of file a change touches.
#[derive(Debug, Clone, Default)]
pub struct ChangeSummary {
    pub is_empty: bool,
    /// Files, other than tests, whose code differs in more than comments and layout.
    pub code_paths: Vec<String>,
    /// Manifests, lock files and settings.
    pub settings_paths: Vec<String>,
    /// Files whose test code or test data differs in more than comments and layout.
    pub test_paths: Vec<String>,
}

impl Change {
    pub(crate) async fn read(
        repo: &Repo,
        base_tree: &Oid,
        tree: &Oid,
        gate_files: &tamper::Gates,
        scanner: &Scanner,
    ) -> Result<Self> {
        let diffs = repo.diff(base_tree, tree, scanner).await?;
        let mut versions: Vec<_> = diffs.iter().map(create_empty_versions).collect();
        // Reading the files that were too large to compare would take unbounded memory.
        let indices: Vec<_> = (0..diffs.len()).filter(|index| diffs[*index].streamed.is_none()).collect();
        let readable_files = indices.iter().map(|index| &versions[*index]);
        let requests =
            readable_files.flat_map(|file| [(base_tree, file.old_path.as_str()), (tree, file.path.as_str())]);
        let mut texts = repo.texts(requests.collect()).await?.into_iter();
        for index in indices {
            versions[index].old = texts.next().unwrap_or_default();
            versions[index].new = texts.next().unwrap_or_default();
        }
        let parse_file = |file: &Versions| FileDetails {
            was_test: gate_files.is_test(&file.old_path),
            is_test: gate_files.is_test(&file.path),
            old_syntax: SourceFile::parse(&file.old_path, &file.old),
            new_syntax: SourceFile::parse(&file.path, &file.new),
        };
        let details = versions.iter().map(parse_file).collect();
        Ok(Self { base_tree: base_tree.clone(), tree: tree.clone(), diffs, versions, details })
    }

    pub(crate) fn list_files(&self) -> impl Iterator<Item = ChangedFile<'_>> {
        self.diffs.iter().zip(&self.versions).zip(&self.details).map(|((diff, versions), details)| ChangedFile {
            diff,
            versions,
            was_test: details.was_test,
            is_test: details.is_test,
            old_syntax: details.old_syntax.as_ref(),
            new_syntax: details.new_syntax.as_ref(),
        })
    }

    /// The files whose code, tests aside, differs in more than comments and layout.
    pub(crate) fn list_code_files(&self) -> impl Iterator<Item = ChangedFile<'_>> {
        self.list_files().filter(ChangedFile::has_code_change)
    }

    /// For each definition of the base that the change edits or removes, its name and its changed lines. For a file
    /// without a grammar, its path and all changed lines.
    pub(crate) fn list_edited_code(&self) -> Vec<String> {
        let mut texts = Vec::new();
        for file in self.list_code_files() {
            let (Some(old_syntax), Some(new_syntax)) = (file.old_syntax, file.new_syntax) else {
                let added_lines = file.diff.added.iter().map(|(_, line)| line.as_str());
                let lines: Vec<_> = file.diff.removed.iter().map(String::as_str).chain(added_lines).collect();
                texts.push(format!("{}\n{}", file.versions.path, lines.join("\n")));
                continue;
            };
            let new_definitions = new_syntax.list_definitions();
            for old in old_syntax.list_definitions().iter().filter(|definition| !definition.is_test_only) {
                let namesakes = || new_definitions.iter().filter(|new| new.qualified_name == old.qualified_name);
                if namesakes().all(|new| new.hash != old.hash) {
                    let old_text = &old_syntax.get_text()[old.range.clone()];
                    let new_text: String = namesakes().map(|new| &new_syntax.get_text()[new.range.clone()]).collect();
                    let old_lines: BTreeSet<_> = old_text.lines().collect();
                    let changed_lines = &old_lines ^ &new_text.lines().collect();
                    texts.push(format!("{}\n{}", old.qualified_name, Vec::from_iter(changed_lines).join("\n")));
                }
            }
        }
        texts
    }

    pub(crate) fn summarize(&self) -> ChangeSummary {
        let mut summary = ChangeSummary { is_empty: self.tree == self.base_tree, ..ChangeSummary::default() };
        for file in self.list_files() {
            let path = &file.versions.path;
            if file.has_code_change() {
                summary.code_paths.push(path.clone());
            } else if !file.is_test && !matches!(classify_path(path), FileRole::Code | FileRole::Document) {
                summary.settings_paths.push(path.clone());
            }
            if file.has_test_change() {
                summary.test_paths.push(path.clone());
            }
        }
        summary
    }
}

impl ChangedFile<'_> {
    /// Of the new version, from 1.
    pub fn list_added_line_numbers(&self) -> BTreeSet<usize> {
        self.diff.added.iter().map(|(line_number, _)| *line_number).collect()
    }

    /// Whether it is a source file that can hold tests beside its code.
    pub fn may_have_inline_tests(&self) -> bool {
        !self.is_test && !self.was_test && Language::from_path(&self.versions.path) == Some(Language::Rust)
    }

    /// Whether this line of the new version is test code.
    pub fn is_test_line(&self, line_number: usize) -> bool {
        self.is_test || self.new_syntax.is_some_and(|syntax| is_inline_test_line(syntax, line_number))
    }

    pub fn has_code_change(&self) -> bool {
        let was_code = !self.was_test && classify_path(&self.versions.old_path) == FileRole::Code;
        let is_code = !self.is_test && classify_path(&self.versions.path) == FileRole::Code;
        (was_code || is_code) && !self.changes_only_comments()
    }

    fn has_test_change(&self) -> bool {
        if self.is_test || self.was_test {
            return !self.changes_only_comments() || self.has_inline_test_change();
        }
        self.may_have_inline_tests() && self.has_inline_test_change()
    }

    fn has_inline_test_change(&self) -> bool {
        let list_test_tokens = |syntax: Option<&SourceFile>| -> Vec<String> {
            let Some(syntax) = syntax else { return Vec::new() };
            let ranges = syntax.list_test_ranges();
            let mut tokens = syntax.list_tokens();
            tokens.retain(|token| ranges.iter().any(|range| range.contains(&token.range.start)));
            tokens.retain(|token| token.kind != TokenKind::Other || token.text != ",");
            tokens.into_iter().map(|token| token.text).collect()
        };
        list_test_tokens(self.old_syntax) != list_test_tokens(self.new_syntax)
    }

    /// Tests within a Rust file are not compared.
    fn changes_only_comments(&self) -> bool {
        let has_changed_lines = !self.diff.added.is_empty() || !self.diff.removed.is_empty();
        let is_unread = self.versions.old.is_empty() && !self.diff.removed.is_empty()
            || self.versions.new.is_empty() && !self.diff.added.is_empty();
        if !has_changed_lines || is_unread || self.versions.old_path != self.versions.path {
            return false;
        }
        if let (Some(old), Some(new)) = (self.old_syntax, self.new_syntax) {
            return old.hash_code() == new.hash_code();
        }
        let old_lines = list_code_lines(&self.versions.path, &self.versions.old);
        old_lines.is_some() && old_lines == list_code_lines(&self.versions.path, &self.versions.new)
    }
}

pub(crate) fn is_inline_test_line(syntax: &SourceFile, line_number: usize) -> bool {
    let count_lines = |offset: usize| syntax.get_text()[..offset].matches('\n').count() + 1;
    syntax
        .list_test_ranges()
        .iter()
        .any(|range| (count_lines(range.start)..=count_lines(range.end)).contains(&line_number))
}

/// For a language without a grammar: the lines that are neither blank nor whole-line comments. `None` if the comment
/// syntax is not known.
fn list_code_lines<'a>(path: &str, text: &'a str) -> Option<Vec<&'a str>> {
    let code = agent_guard::code_of(path, text)?;
    let is_comment = |line: &str, code_line: &str| {
        code_line.trim().is_empty() && agent_core::pattern!(r"^\s*($|#[^!]|#$|//|--|/\*|\*)").is_match(line)
    };
    let lines = text.lines().zip(code.lines()).filter(|(line, code_line)| !is_comment(line, code_line));
    Some(lines.map(|(line, _)| line).collect())
}

fn create_empty_versions(diff: &FileDiff) -> Versions {
    let old_path = if let ChangeKind::Renamed { from } = &diff.change { from } else { &diff.path };
    Versions { old_path: old_path.clone(), path: diff.path.clone(), old: String::new(), new: String::new() }
}
