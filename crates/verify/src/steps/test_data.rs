//! Finds the values that a rewrite of tests no longer uses. A dropped case may matter though no mutant shows it.

use std::collections::{BTreeSet, HashSet};

use agent_core::pattern;
use agent_git::{Edit, Oid};
use agent_syntax::{SourceFile, TokenKind};

use super::probe::{Probe, ProbeResult};
use crate::change::Side;
use crate::{Change, Result, TaskWorktree};

/// Values that say too little to be missed.
const TRIVIAL_VALUES: [&str; 4] = ["", " ", "0", "1"];
const QUOTES: [char; 3] = ['"', '\'', '`'];

pub(super) fn adds_test_data(change: &Change) -> bool {
    let added_values = &change.list_test_data(Side::New) - &change.list_test_data(Side::Old);
    added_values.iter().any(|value| !TRIVIAL_VALUES.contains(&value.as_str()))
}

/// `old_tree` has the base's tests, which pass under `old_probes`.
pub(super) async fn list_lost_values(
    worktree: &mut TaskWorktree,
    change: &Change,
    old_tree: &Oid,
    old_probes: &[Probe],
) -> Result<Vec<String>> {
    let new_tokens: Vec<_> =
        change.list_files().filter_map(|file| file.new_syntax).flat_map(SourceFile::list_tokens).collect();
    let literals = new_tokens.iter().filter(|token| token.kind == TokenKind::Literal);
    let new_strings: HashSet<_> = literals.filter_map(|token| strip_quotes(&token.text)).collect();
    let mut values = &change.list_test_data(Side::Old) - &change.list_test_data(Side::New);
    values.retain(|value| !TRIVIAL_VALUES.contains(&value.as_str()) && !new_strings.contains(value.as_str()));

    // A row's label often repeats its input, as in `{"-1", format(-1)}`, and a rewrite computes it instead. A string is
    // such a label if its words remain and the old tests pass whatever it is.
    let new_words: HashSet<_> = new_tokens.iter().flat_map(|token| split_words(&token.text)).collect();
    let is_derivable = |value: &&String| split_words(value).all(|word| new_words.contains(word));
    let possible_labels: BTreeSet<_> = values.iter().filter(is_derivable).cloned().collect();
    if !possible_labels.is_empty() && !old_probes.is_empty() {
        let (tree, altered_values) = alter_strings(worktree, change, old_tree, &possible_labels).await?;
        let mut has_failure = false;
        for probe in old_probes {
            has_failure |= matches!(probe.run(worktree, &tree).await?, ProbeResult::Failed(_));
        }
        if !has_failure {
            values = &values - &altered_values;
        }
    }
    Ok(values.into_iter().collect())
}

/// Appends a letter to each string of `values` in the changed files of `tree`. Returns the new tree, and the values
/// that were found as strings.
async fn alter_strings(
    worktree: &TaskWorktree,
    change: &Change,
    tree: &Oid,
    values: &BTreeSet<String>,
) -> Result<(Oid, BTreeSet<String>)> {
    let paths: Vec<_> = change.list_files().map(|file| file.versions.old_path.as_str()).collect();
    let texts = worktree.get_repo().texts(paths.iter().map(|path| (tree, *path)).collect()).await?;
    let mut altered_values = BTreeSet::new();
    let mut edits = Vec::new();
    for (path, mut text) in paths.into_iter().zip(texts) {
        let Some(syntax) = SourceFile::parse(path, &text) else { continue };
        for token in syntax.list_tokens().iter().rev().filter(|token| token.kind == TokenKind::Literal) {
            if let Some(value) = strip_quotes(&token.text).and_then(|value| values.get(value)) {
                text.insert(token.range.end - 1, 'X');
                altered_values.insert(value.clone());
            }
        }
        if text != syntax.get_text() {
            edits.push((path.to_owned(), Edit::Text(text)));
        }
    }
    Ok((worktree.get_repo().edit_tree(tree, edits).await?, altered_values))
}

fn strip_quotes(literal: &str) -> Option<&str> {
    literal.strip_prefix(QUOTES)?.strip_suffix(QUOTES)
}

fn split_words(text: &str) -> impl Iterator<Item = &str> {
    pattern!(r"[A-Za-z]+|[0-9]+").find_iter(text).map(|word| word.as_str())
}
