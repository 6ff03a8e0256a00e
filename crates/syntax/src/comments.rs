//! Recognises documentation and directives, and writes comments.

use crate::Language;
use crate::strings::has_interpolation;
use crate::tree::Node;

/// Returns `text` followed by `lines` as line comments that cannot act as directives or doc comments.
pub fn append_as_comments(language: Language, text: &str, lines: &[&str]) -> String {
    let mut result = text.to_owned();
    if lines.is_empty() {
        return result;
    }
    if !result.is_empty() && !result.ends_with('\n') {
        result.push('\n');
    }
    // Python reads an encoding declaration from any comment on the first two lines.
    while language == Language::Python && result.matches('\n').count() < 2 {
        result.push('\n');
    }
    for line in lines {
        result.push_str(&format_comment(language, line));
        result.push('\n');
    }
    result
}

/// Formats `line` as one line comment. A directive must directly follow the comment marker, which `|` prevents.
pub(crate) fn format_comment(language: Language, line: &str) -> String {
    let line = line.trim_end_matches(['\r', '\n']).replace(['\r', '\n', '\0', '\u{2028}', '\u{2029}', '\u{feff}'], " ");
    match language {
        Language::Python => format!("# | {line}"),
        // Java decodes Unicode escapes inside comments, and one may be malformed or a line break.
        Language::Java => format!("// | {}", line.replace("\\u", "\\ u")),
        _ => format!("// | {line}"),
    }
}

/// Whether `node` is a docstring, a `#[doc]` attribute, or a comment other than a directive.
pub(crate) fn is_documentation(node: Node) -> bool {
    match node.kind() {
        "expression_statement" if node.language() == Language::Python => node.get_only_child().is_some_and(is_constant),
        "attribute_item" | "inner_attribute_item" => {
            let name = node.get_only_child().and_then(|attribute| attribute.children().next());
            name.is_some_and(|name| name.text() == "doc")
        }
        _ => node.is_comment() && !is_directive(node),
    }
}

fn is_constant(string: Node) -> bool {
    match string.kind() {
        "string" => !has_interpolation(string),
        "concatenated_string" => !string.named_children().any(has_interpolation),
        _ => false,
    }
}

/// Whether the compiler or the runtime reads `comment`.
fn is_directive(comment: Node) -> bool {
    let text = comment.text();
    let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| text.starts_with(prefix));
    match comment.language() {
        Language::Python => comment.start() == 0 && text.starts_with("#!"),
        Language::Go => starts_with_any(&["//go:", "// +build", "//export ", "//line "]) || is_cgo_preamble(comment),
        Language::Rust | Language::Java => false,
        _ => starts_with_any(&["/// <reference", "/** @jsx", "/* @jsx", "// @jsx"]),
    }
}

fn is_cgo_preamble(comment: Node) -> bool {
    let Some(import) = comment.next_sibling() else { return false };
    if !matches!(import.kind(), "import_declaration" | "import_spec") || !import.text().contains("\"C\"") {
        return false;
    }
    let mut next_line = import.line();
    for previous in import.previous_siblings_and_comments() {
        if previous.end_line() + 1 < next_line {
            return false;
        }
        if previous == comment {
            return true;
        }
        next_line = previous.line();
    }
    false
}
