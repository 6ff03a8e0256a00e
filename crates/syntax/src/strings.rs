//! The parts of a string literal.

use std::ops::Range;

use crate::Language;
use crate::tree::Node;

/// Returns the byte range in the file between the delimiters of the string or character `literal`.
pub(crate) fn get_content_range(literal: Node) -> Range<usize> {
    let text = literal.text();
    let Some(quote_offset) = text.find(['"', '\'', '`']) else { return literal.range() };
    let quoted = &text[quote_offset..];
    let has_triple_quotes = matches!(literal.language(), Language::Python | Language::Java)
        && (quoted.starts_with("\"\"\"") || quoted.starts_with("'''"));
    let quote_length = if has_triple_quotes { 3 } else { 1 };
    let hash_count = text[..quote_offset].matches('#').count();
    let start = quote_offset + quote_length;
    let end = text.floor_char_boundary(text.len().saturating_sub(quote_length + hash_count)).max(start);
    literal.start() + start..literal.start() + end
}

/// Returns the text between the delimiters of `literal`, with escape sequences as written.
pub(crate) fn get_content<'a>(literal: Node<'a>) -> &'a str {
    &literal.file().get_text()[get_content_range(literal)]
}

/// Returns the letters before the opening quote in lower case, without Python's redundant `u`.
pub(crate) fn get_prefix(literal: Node) -> String {
    let letters = literal.text().chars().take_while(char::is_ascii_alphabetic);
    letters.map(|letter| letter.to_ascii_lowercase()).filter(|letter| *letter != 'u').collect()
}

/// Removes from `content`, a part of `literal`, the differences that quote style and line endings cause.
pub(crate) fn normalize_content(literal: Node, content: &str) -> String {
    let content = content.replace("\r\n", "\n");
    if literal.kind() == "raw_string_literal" || get_prefix(literal).contains('r') {
        return content;
    }
    let mut result = String::new();
    let mut characters = content.chars();
    while let Some(character) = characters.next() {
        if character != '\\' {
            result.push(character);
            continue;
        }
        let escaped = characters.next();
        if !matches!(escaped, Some('"' | '\'' | '`')) {
            result.push('\\');
        }
        result.extend(escaped);
    }
    result
}

pub(crate) fn is_interpolation(node: Node) -> bool {
    matches!(node.kind(), "interpolation" | "template_substitution")
}

pub(crate) fn has_interpolation(literal: Node) -> bool {
    literal.children().any(is_interpolation)
}
