//! Builds and classifies expressions for the generators.

use crate::Language;
use crate::tree::Node;

/// Returns the text of `node`, in parentheses unless it binds tighter than any operator.
pub(super) fn format_operand(node: Node) -> String {
    let is_primary = node.is_identifier()
        || node.is_literal()
        || matches!(
            node.kind(),
            "call"
                | "call_expression"
                | "method_invocation"
                | "macro_invocation"
                | "parenthesized_expression"
                | "attribute"
                | "member_expression"
                | "field_expression"
                | "selector_expression"
                | "field_access"
                | "subscript"
                | "subscript_expression"
                | "index_expression"
                | "array_access"
        );
    if is_primary { node.text().to_owned() } else { format!("({})", node.text()) }
}

pub(super) fn format_negation(node: Node) -> String {
    let operator = if node.language() == Language::Python { "not " } else { "!" };
    format!("{operator}{}", format_operand(node))
}

/// Returns an expression with the value `value` that still mentions `node`, so that no variable becomes unused.
pub(super) fn format_substitute(node: Node, value: &str) -> String {
    match node.language() {
        Language::Rust => format!("if true {{ {value} }} else {{ {} }}", node.strip_parentheses().text()),
        Language::TypeScript | Language::Tsx => format!("(true ? {value} as any : {})", format_operand(node)),
        _ => value.to_owned(),
    }
}

/// Returns the null value of a dynamic language, or another value if `node` already is null.
pub(super) fn format_null_substitute(node: Node) -> String {
    let value = match node.language() {
        _ if is_null(node) => "\"mutant\"",
        Language::Python => "None",
        _ => "undefined",
    };
    format_substitute(node, value)
}

pub(super) fn is_null(node: Node) -> bool {
    matches!(node.strip_parentheses().text(), "None" | "null" | "undefined" | "nil")
}

/// Whether the form of `node` shows that its value is a boolean.
pub(super) fn is_boolean_expression(node: Node) -> bool {
    let node = node.strip_parentheses();
    match node.kind() {
        "comparison_operator" | "not_operator" | "instanceof_expression" => true,
        "unary_expression" => node.text().starts_with('!'),
        "macro_invocation" => node.get_child_text("macro") == "matches",
        "binary_expression" => match node.get_child_text("operator") {
            "&&" | "||" => !node.language().is_dynamic(),
            operator => matches!(operator, "==" | "!=" | "===" | "!==" | "<" | "<=" | ">" | ">=" | "in" | "instanceof"),
        },
        _ => false,
    }
}

/// Whether `node` is a function or a class, which a mutant must not replace.
pub(super) fn is_definition(node: Node) -> bool {
    let node = node.strip_parentheses();
    node.is_function() || node.kind() == "class"
}

/// Whether `node` is in the body of a function, as opposed to its signature or the top level.
pub(super) fn is_in_function_body(node: Node) -> bool {
    let is_body = |candidate: Node| candidate.field() == "body" && candidate.parent().is_some_and(Node::is_function);
    is_body(node) || node.ancestors().any(is_body)
}
