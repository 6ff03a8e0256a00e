//! Reverts one hunk at a time. That stands in for mutants where a language has no grammar.

use similar::{DiffTag, TextDiff};

pub(super) struct HunkRevert {
    /// In the new text, from 1.
    pub line: usize,
    pub line_count: usize,
    pub new_lines: String,
    pub old_lines: String,
    /// The new text with this hunk reverted.
    pub text: String,
}

/// A hunk that changes only blank lines or comments is left out. At most `max_count` are returned.
pub(super) fn list_hunk_reverts(path: &str, old: &str, new: &str, max_count: usize) -> Vec<HunkRevert> {
    let old_lines: Vec<_> = old.split_inclusive('\n').collect();
    let new_lines: Vec<_> = new.split_inclusive('\n').collect();
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_slices(&old_lines, &new_lines);
    let is_blank = |text: &str| agent_guard::code_of(path, text).unwrap_or_else(|| text.to_owned()).trim().is_empty();
    let mut reverts = Vec::new();
    for operation in diff.ops().iter().filter(|operation| operation.tag() != DiffTag::Equal) {
        let new_range = operation.new_range();
        let old_hunk = old_lines[operation.old_range()].concat();
        let new_hunk = new_lines[new_range.clone()].concat();
        if is_blank(&old_hunk) && is_blank(&new_hunk) {
            continue;
        }
        if reverts.len() == max_count {
            break;
        }
        let text =
            [new_lines[..new_range.start].concat(), old_hunk.clone(), new_lines[new_range.end..].concat()].concat();
        reverts.push(HunkRevert {
            line: new_range.start + 1,
            line_count: new_range.len(),
            new_lines: new_hunk,
            old_lines: old_hunk,
            text,
        });
    }
    reverts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_hunk_of_code_is_reverted_alone() {
        let reverts = list_hunk_reverts("a.rb", "a = 1\nb\nc\nd = 1\n", "a = 2\nb\n# Why\nc\nd = 2\n", 10);
        let texts: Vec<_> = reverts.iter().map(|revert| (revert.line, revert.text.as_str())).collect();
        assert_eq!(texts, [(1, "a = 1\nb\n# Why\nc\nd = 2\n"), (5, "a = 2\nb\n# Why\nc\nd = 1\n")]);
    }
}
