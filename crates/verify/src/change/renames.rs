//! Finds the renames that a task asks for and a change makes.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use agent_core::pattern;
use agent_syntax::TokenKind;

use super::{Change, ChangedFile};
use crate::plan::list_words;
use crate::{Plan, Rename};

/// Lines are compared in pairs only if there are at most this many on each side of a file.
const MAX_COMPARED_LINES: usize = 2_000;

impl Change {
    /// The plan's renames, and each pair of names that the task's text has both of and the change replaces one by the
    /// other.
    pub(crate) fn list_intended_renames(&self, plan: &Plan) -> Vec<Rename> {
        let task_words = plan.list_task_words();
        let mut renames: BTreeSet<_> = plan.renames.iter().cloned().collect();
        let names: HashSet<_> = self.list_files().flat_map(list_names).collect();
        let is_named = |word: &str| task_words.contains(word) && names.contains(word);
        for file in self.list_files() {
            let split_lines = |lines: Vec<&'_ str>| -> Vec<Vec<String>> {
                let named_lines = lines.into_iter().filter(|line| list_words(line).any(is_named));
                named_lines.take(MAX_COMPARED_LINES).map(split_line).collect()
            };
            let removed_lines = split_lines(file.diff.removed.iter().map(String::as_str).collect());
            let added_lines = split_lines(file.diff.added.iter().map(|(_, line)| line.as_str()).collect());
            for removed_line in &removed_lines {
                let replacements =
                    added_lines.iter().filter_map(|added_line| find_replacement(removed_line, added_line));
                renames.extend(replacements.filter(|rename| is_named(&rename.from) && is_named(&rename.to)));
            }
        }
        renames.into_iter().collect()
    }
}

/// The identifiers of both versions and the stems of both paths. Without a grammar, all words that are no numbers.
fn list_names(file: ChangedFile) -> Vec<String> {
    let mut names = Vec::new();
    let sides = [
        (&file.versions.old_path, &file.versions.old, file.old_syntax),
        (&file.versions.path, &file.versions.new, file.new_syntax),
    ];
    for (path, text, syntax) in sides {
        names.extend(Path::new(path).file_stem().map(|stem| stem.to_string_lossy().into_owned()));
        if let Some(syntax) = syntax {
            let identifiers = syntax.list_tokens().into_iter().filter(|token| token.kind == TokenKind::Identifier);
            names.extend(identifiers.map(|token| token.text));
        } else if let Some(code) = agent_guard::code_of(path, text) {
            names.extend(pattern!(r"\b[A-Za-z_]\w*").find_iter(&code).map(|word| word.as_str().to_owned()));
        }
    }
    names
}

fn split_line(line: &str) -> Vec<String> {
    pattern!(r"\w+|\S").find_iter(line).map(|token| token.as_str().to_owned()).collect()
}

/// The one substitution that turns `old_line` into `new_line`, if there is one.
fn find_replacement(old_line: &[String], new_line: &[String]) -> Option<Rename> {
    if old_line.len() != new_line.len() {
        return None;
    }
    let mut differences = old_line.iter().zip(new_line).filter(|(old, new)| old != new);
    let first = differences.next()?;
    differences.all(|pair| pair == first).then(|| Rename { from: first.0.clone(), to: first.1.clone() })
}

/// Replaces whole words.
pub(crate) fn apply_renames(text: &str, renames: &[Rename]) -> String {
    if renames.is_empty() {
        return text.to_owned();
    }
    let replace = |word: &regex::Captures| {
        let rename = renames.iter().find(|rename| rename.from == word[0]);
        rename.map_or(&word[0], |rename| &rename.to).to_owned()
    };
    pattern!(r"\w+").replace_all(text, replace).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_is_one_word_for_another() {
        for (old_line, new_line, expected) in [
            ("assert add(add(1, 2), 3) == 6", "assert plus(plus(1,2), 3) == 6", Some(("add", "plus"))),
            ("assert add(1, 2) == 3", "assert plus(1, 2) == 4", None),
            ("assert add(1, 2) == 3", "assert add(1, 2) == 3", None),
            ("add(1)", "plus(1, 2)", None),
        ] {
            let expected = expected.map(|(from, to)| Rename { from: from.into(), to: to.into() });
            assert_eq!(find_replacement(&split_line(old_line), &split_line(new_line)), expected, "{new_line}");
        }
    }

    #[test]
    fn renames_replace_whole_words() {
        let renames = [Rename { from: "add".into(), to: "plus".into() }];
        assert_eq!(apply_renames("def test_add(): calc.add(added)", &renames), "def test_add(): calc.plus(added)");
    }
}
