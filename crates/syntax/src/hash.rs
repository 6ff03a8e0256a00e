//! Hashes code so that formatting and documentation make no difference.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::comments::is_documentation;
use crate::tokens::{is_string_fragment, is_token, is_whitespace};
use crate::tree::Node;
use crate::{Language, SourceFile, strings};

impl SourceFile {
    /// Equal for two versions that differ only in comments, docstrings, whitespace, quote style, trailing commas,
    /// optional semicolons and redundant parentheses. Directives count as code; Rust's test-only items do not.
    /// The value may differ between builds of this crate, so it must not be stored.
    pub fn hash_code(&self) -> u64 {
        let test_ranges = self.list_test_ranges();
        hash_nodes(&[self.get_root()], &|node| crate::test_items::is_within(&test_ranges, node))
    }
}

/// Hashes the subtrees `roots`, omitting each subtree for which `is_excluded` is true.
pub(crate) fn hash_nodes(roots: &[Node], is_excluded: &dyn Fn(Node) -> bool) -> u64 {
    let is_omitted = |node: Node| is_excluded(node) || is_documentation(node) || is_optional_syntax(node);
    let mut hasher = DefaultHasher::new();
    let mut open_nodes: Vec<Node> = Vec::new();
    for node in roots.iter().flat_map(|root| root.walk(|node| !is_token(node) && !is_omitted(node))) {
        if is_omitted(node) {
            continue;
        }
        while open_nodes.last().is_some_and(|open| !open.contains(node)) {
            open_nodes.pop();
        }
        if is_token(node) {
            open_nodes.len().hash(&mut hasher);
            hash_token(node, &mut hasher);
        } else if let Some(kind) = normalize_kind(node) {
            open_nodes.len().hash(&mut hasher);
            kind.hash(&mut hasher);
            hash_hidden_tokens(node, &mut hasher);
            open_nodes.push(node);
        }
    }
    hasher.finish()
}

/// Returns `None` for a node that only groups its children.
fn normalize_kind(node: Node) -> Option<&'static str> {
    match node.kind() {
        _ if node.parent().is_none() => None,
        "parenthesized_expression" | "formal_parameters" | "required_parameter" => None,
        "expression_list" => Some("tuple"),
        "pattern_list" => Some("tuple_pattern"),
        kind => Some(kind),
    }
}

fn hash_token(token: Node, hasher: &mut DefaultHasher) {
    let text = token.text();
    if token.is_string() {
        (token.kind() == "raw_string_literal").hash(hasher);
        strings::get_prefix(token).hash(hasher);
        strings::normalize_content(token, strings::get_content(token)).hash(hasher);
    } else if is_string_fragment(token) {
        strings::normalize_content(token.parent().unwrap_or(token), text).hash(hasher);
    } else if matches!(token.kind(), "string_start" | "string_end") {
        strings::get_prefix(token).hash(hasher);
    } else if token.kind() == "jsx_text" && text.contains('\n') || token.is_comment() {
        text.split_whitespace().collect::<Vec<_>>().join(" ").hash(hasher);
    } else {
        text.hash(hasher);
    }
}

/// Hashes text that belongs to no child, such as the separator in Rust's `$(..),*`.
fn hash_hidden_tokens(node: Node, hasher: &mut DefaultHasher) {
    if !matches!(node.kind(), "ERROR" | "token_repetition" | "token_repetition_pattern") {
        return;
    }
    let mut offset = node.start();
    for child in node.walk(|descendant| descendant == node).skip(1) {
        let gap = node.file().get_text().get(offset..child.start()).unwrap_or_default().trim();
        if !gap.is_empty() {
            gap.hash(hasher);
        }
        offset = child.end();
    }
}

/// Whether a formatter may add or remove `node`.
fn is_optional_syntax(node: Node) -> bool {
    let Some(parent) = node.parent() else { return false };
    if node.kind() == "empty_statement" {
        return node.field().is_empty();
    }
    if !node.is_leaf() {
        return false;
    }
    if node.is_named() {
        return is_whitespace(node) && (node.kind() != "jsx_text" || node.text().contains('\n'));
    }
    match node.text() {
        "(" | ")" => matches!(
            parent.kind(),
            "parenthesized_expression"
                | "formal_parameters"
                | "tuple"
                | "tuple_pattern"
                | "import_from_statement"
                | "with_clause"
        ),
        // In Rust a semicolon discards the value of an expression.
        ";" => node.language() != Language::Rust && !matches!(parent.kind(), "for_statement" | "for_clause"),
        "," => is_optional_comma(node, parent),
        _ => is_whitespace(node),
    }
}

fn is_optional_comma(comma: Node, parent: Node) -> bool {
    if matches!(parent.kind(), "match_arm" | "object_type" | "interface_body") {
        return true;
    }
    let is_trailing = comma.next_sibling().is_none_or(|next| matches!(next.text(), ")" | "]" | "}" | ">"));
    let is_array_hole = comma.previous_sibling().is_some_and(|previous| matches!(previous.text(), "," | "["));
    if !is_trailing || is_array_hole {
        return false;
    }
    let may_be_tuple = match parent.kind() {
        "subscript" | "tuple_pattern" | "pattern_list" => true,
        "tuple_type" => comma.language() == Language::Rust,
        "token_tree" => {
            let is_argument_list =
                parent.previous_sibling().is_some_and(|name| name.is_identifier() || name.text() == "!");
            parent.text().starts_with('(') && !is_argument_list
        }
        _ => false,
    };
    !may_be_tuple || parent.children().filter(|child| child.text() == ",").count() > 1
}
