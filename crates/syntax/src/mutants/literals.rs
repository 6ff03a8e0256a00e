//! Changes numbers, booleans, characters, strings and regular expressions.

use super::{Candidate, MutantKind};
use crate::tree::Node;
use crate::{Language, strings};

/// Inserted into strings. It has no meaning in a format string or a regular expression.
const MARKER: &str = "XX";

pub(super) fn list_candidates(node: Node) -> Vec<Candidate> {
    if node.is_string() {
        return list_string_candidates(node);
    }
    let replacements = match node.text() {
        _ if node.is_number() => list_adjacent_numbers(node),
        _ if node.is_character() => vec![change_character(node)],
        _ if node.kind() == "regex" => list_changed_regexes(node),
        text if node.kind() == "jsx_text" && !text.trim().is_empty() => vec![text.replacen(text.trim(), MARKER, 1)],
        _ if !node.is_boolean() => Vec::new(),
        "true" => vec!["false".to_owned()],
        "false" => vec!["true".to_owned()],
        "True" => vec!["False".to_owned()],
        _ => vec!["True".to_owned()],
    };
    let mut candidates = Vec::new();
    for replacement in replacements {
        let mut candidate = Candidate::new(MutantKind::Literal, node, replacement);
        candidate.is_fallback = !candidates.is_empty();
        candidates.push(candidate);
    }
    candidates
}

/// Returns the value plus 1 and, if that is not negative, minus 1, in the same radix and with the same suffix.
fn list_adjacent_numbers(number: Node) -> Vec<String> {
    let is_tuple_index = number.previous_sibling().is_some_and(|previous| previous.text() == ".");
    if is_tuple_index {
        return Vec::new();
    }
    let text = number.text().replace('_', "");
    let is_legacy_octal = text.len() > 1
        && text.starts_with('0')
        && text.bytes().all(|byte| byte.is_ascii_digit())
        && matches!(number.language(), Language::Go | Language::Java);
    let (prefix_length, radix) = match text.to_ascii_lowercase().get(..2) {
        Some("0x") => (2, 16),
        Some("0o") => (2, 8),
        Some("0b") => (2, 2),
        _ if is_legacy_octal => (1, 8),
        _ => (0, 10),
    };
    let (prefix, unprefixed) = text.split_at(prefix_length);
    let digit_count = unprefixed.chars().take_while(|character| character.is_digit(radix)).count();
    let (digits, suffix) = unprefixed.split_at(digit_count);
    // For a float, `digits` is the integer part and may be empty, as in `.5`.
    let value = if digits.is_empty() { Ok(0) } else { u128::from_str_radix(digits, radix) };
    let Ok(value) = value else { return Vec::new() };
    let format_number = |value: u128| match radix {
        16 => format!("{prefix}{value:x}{suffix}"),
        8 => format!("{prefix}{value:o}{suffix}"),
        2 => format!("{prefix}{value:b}{suffix}"),
        _ => format!("{value}{suffix}"),
    };
    [value.checked_add(1), value.checked_sub(1)].into_iter().flatten().map(format_number).collect()
}

fn change_character(literal: Node) -> String {
    let replacement = match strings::get_content(literal).as_bytes() {
        [byte] if byte.is_ascii_alphanumeric() && *byte != b'Z' => char::from(byte + 1),
        _ => 'X',
    };
    format!("{}'{replacement}'", strings::get_prefix(literal))
}

fn list_changed_regexes(regex: Node) -> Vec<String> {
    let pattern = regex.get_child_text("pattern");
    let flags = regex.get_child_text("flags");
    let never_matching = format!("/(?!)(?:{pattern})/{flags}");
    let always_matching = format!("/(?:{pattern})?/{flags}");
    vec![never_matching, always_matching]
}

fn list_string_candidates(string: Node) -> Vec<Candidate> {
    let text = string.file().get_text();
    let range = strings::get_content_range(string);
    let content = &text[range.clone()];
    let opening = &text[string.start()..range.start];
    let closing = &text[range.end..string.end()];
    let create = |content: String| Candidate::new(MutantKind::Literal, string, format!("{opening}{content}{closing}"));
    // A Java text block must start with a line break, and a regular expression with its inline flags.
    let has_fixed_start = content.starts_with("(?") || string.language() == Language::Java && opening.len() == 3;
    let marked = if has_fixed_start { format!("{content}{MARKER}") } else { format!("{MARKER}{content}") };
    let mut candidates = vec![create(marked)];
    // A test that searches for part of a message does not detect the marker.
    if content.contains(' ') {
        candidates.push(create(change_words(content)));
    }
    candidates.extend(list_continuation_candidates(string));
    candidates
}

/// Changes the letter case of the plain words in `content`. Placeholders and escape sequences stay as they are.
fn change_words(content: &str) -> String {
    let mut result = String::new();
    let mut open_brace_count = 0_usize;
    for word in content.split_inclusive(' ') {
        let is_plain = word.chars().all(|character| character.is_ascii_alphabetic() || " .,:;!?'-".contains(character));
        if !is_plain || open_brace_count > 0 {
            result.push_str(word);
        } else if word.contains(|character: char| character.is_ascii_lowercase()) {
            result.push_str(&word.to_ascii_uppercase());
        } else {
            result.push_str(&word.to_ascii_lowercase());
        }
        open_brace_count += word.matches('{').count();
        open_brace_count = open_brace_count.saturating_sub(word.matches('}').count());
    }
    result
}

/// Inserts the marker into each further line of a multi-line `string`.
fn list_continuation_candidates(string: Node) -> Vec<Candidate> {
    let range = strings::get_content_range(string);
    let interpolations: Vec<_> = string.children().filter(|child| strings::is_interpolation(*child)).collect();
    let mut candidates = Vec::new();
    let mut line_start = range.start;
    for (index, line) in strings::get_content(string).split_inclusive('\n').enumerate() {
        let start = line_start + line.len() - line.trim_start().len();
        line_start += line.len();
        let is_code = interpolations.iter().any(|node| node.start() < start && start < node.end());
        if index == 0 || is_code || line.trim().is_empty() {
            continue;
        }
        let replacement = format!("{MARKER}{}", line.trim());
        let mut candidate =
            Candidate::for_range(MutantKind::Literal, string, start..start + line.trim().len(), replacement);
        candidate.mutant.line += index;
        candidates.push(candidate);
    }
    candidates
}
