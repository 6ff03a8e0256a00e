//! Changes the text of code without changing its behaviour.

use std::collections::BTreeSet;

use crate::SourceFile;
use crate::hash::hash_nodes;
use crate::tokens::list_token_nodes;
use crate::tree::Node;

impl SourceFile {
    /// Returns the text with an extra space between the tokens on `lines` (1-based), wherever that keeps the syntax
    /// tree the same. A test that fails on the result reads the source text.
    pub fn respace_lines(&self, lines: &BTreeSet<usize>) -> String {
        let tokens: Vec<_> = list_token_nodes(self.get_root()).collect();
        let mut offsets = Vec::new();
        for [left, right] in tokens.array_windows() {
            if lines.contains(&right.line()) && can_separate(*left, *right) {
                offsets.push(right.start());
            }
        }
        let text = self.get_text();
        let respaced = insert_spaces(text, &offsets);
        if self.has_same_tree(&respaced) {
            return respaced;
        }
        // Widening existing whitespace is safe even where the grammar misreads the text.
        offsets.retain(|offset| text[..*offset].ends_with(' '));
        let widened = insert_spaces(text, &offsets);
        if self.has_same_tree(&widened) { widened } else { text.to_owned() }
    }

    fn has_same_tree(&self, text: &str) -> bool {
        let hash_tree = |file: &SourceFile| hash_nodes(&[file.get_root()], &|_| false);
        Self::parse_as(self.get_language(), text).is_some_and(|other| hash_tree(&other) == hash_tree(self))
    }
}

fn can_separate(left: Node, right: Node) -> bool {
    let gap = left.file().get_text().get(left.end()..right.start()).unwrap_or("\n");
    if left.end_line() != right.line() || !gap.chars().all(|character| matches!(character, ' ' | '\t')) {
        return false;
    }
    let is_whitespace_sensitive = |node: Node| {
        node.is_string() || node.kind().starts_with("jsx_") || matches!(node.kind(), "template_literal_type" | "ERROR")
    };
    if right.ancestors().any(|node| node.contains(left) && is_whitespace_sensitive(node)) {
        return false;
    }
    if !gap.is_empty() {
        return true;
    }
    // The grammar splits some operators, lifetimes and metavariables that the compiler reads as one token.
    let is_operator = |character: char| "!#$%&*+-./:<=>?@^|~".contains(character);
    let splits_operator = left.text().ends_with(is_operator) && right.text().starts_with(is_operator);
    let splits_prefix = !left.is_named() && matches!(left.text(), "'" | "$" | "#")
        || left.is_named() && right.is_named() && right.is_identifier();
    !splits_operator && !splits_prefix
}

fn insert_spaces(text: &str, offsets: &[usize]) -> String {
    let mut result = String::new();
    let mut start = 0;
    for &offset in offsets {
        result.push_str(&text[start..offset]);
        result.push(' ');
        start = offset;
    }
    result.push_str(&text[start..]);
    result
}
