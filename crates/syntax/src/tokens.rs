//! The tokens of a file.

use std::ops::Range;

use crate::SourceFile;
use crate::comments::is_documentation;
use crate::strings::has_interpolation;
use crate::tree::Node;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Token {
    pub kind: TokenKind,
    pub text: String,
    pub range: Range<usize>,
    /// 1-based.
    pub line: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TokenKind {
    Identifier,
    Literal,
    Other,
}

impl SourceFile {
    /// Lists the tokens in order, including those of test items, without comments and docstrings.
    /// Two versions whose tokens differ only in the text of identifiers differ only by renames or layout.
    pub fn list_tokens(&self) -> Vec<Token> {
        let create_token = |node: Node| Token {
            kind: classify_token(node),
            text: node.text().to_owned(),
            range: node.range(),
            line: node.line(),
        };
        list_token_nodes(self.get_root()).map(create_token).collect()
    }
}

/// Lists the tokens under `root`, without documentation and statement-terminating line breaks.
pub(crate) fn list_token_nodes<'a>(root: Node<'a>) -> impl Iterator<Item = Node<'a>> {
    root.walk(|node| !is_token(node) && !is_documentation(node))
        .filter(|node| is_token(*node) && !is_documentation(*node) && !is_whitespace(*node))
}

/// Whether `node` is a single token, even if the grammar gives it children.
pub(crate) fn is_token(node: Node) -> bool {
    if node.parent().is_none() {
        return false;
    }
    if node.is_string() {
        return !has_interpolation(node);
    }
    node.is_leaf()
        || node.is_literal()
        || node.is_comment()
        || matches!(node.kind(), "string_content" | "format_specifier" | "lifetime" | "label")
}

/// Whether `token` is empty, or is whitespace outside a string.
pub(crate) fn is_whitespace(token: Node) -> bool {
    token.text().trim().is_empty() && !is_string_fragment(token)
}

pub(crate) fn is_string_fragment(node: Node) -> bool {
    matches!(node.kind(), "string_content" | "string_fragment" | "escape_sequence")
}

fn classify_token(node: Node) -> TokenKind {
    if node.is_identifier() {
        TokenKind::Identifier
    } else if node.is_literal() || is_string_fragment(node) {
        TokenKind::Literal
    } else {
        TokenKind::Other
    }
}
