//! Replaces operators and moves boundaries.

use super::expressions::format_operand;
use super::{Candidate, MutantKind};
use crate::Language;
use crate::calls::Call;
use crate::tree::Node;

/// Functions with the same signature and the opposite effect.
const OPPOSITE_FUNCTIONS: &[[&str; 2]] = &[
    ["min", "max"],
    ["Min", "Max"],
    ["any", "all"],
    ["some", "every"],
    ["floor", "ceil"],
    ["lower", "upper"],
    ["lstrip", "rstrip"],
    ["startswith", "endswith"],
    ["startsWith", "endsWith"],
    ["starts_with", "ends_with"],
    ["HasPrefix", "HasSuffix"],
    ["TrimPrefix", "TrimSuffix"],
    ["ToLower", "ToUpper"],
    ["toLowerCase", "toUpperCase"],
    ["to_lowercase", "to_uppercase"],
    ["to_ascii_lowercase", "to_ascii_uppercase"],
    ["trim_start", "trim_end"],
    ["is_some", "is_none"],
    ["is_ok", "is_err"],
    ["checked_add", "checked_sub"],
    ["saturating_add", "saturating_sub"],
    ["wrapping_add", "wrapping_sub"],
];

pub(super) fn list_candidates(node: Node) -> Vec<Candidate> {
    match node.kind() {
        "binary_expression"
        | "binary_operator"
        | "boolean_operator"
        | "comparison_operator"
        | "augmented_assignment"
        | "augmented_assignment_expression"
        | "compound_assignment_expr"
        | "assignment_statement"
        | "assignment_expression"
        | "update_expression"
        | "inc_statement"
        | "dec_statement"
        | "range_expression" => {
            let operators = node.children().filter(|child| !child.is_named());
            operators.flat_map(|operator| list_replacements(node, operator)).collect()
        }
        "token_tree" => {
            let operators = node.children().filter(|token| is_macro_operator(*token));
            operators.flat_map(|operator| list_replacements(node, operator)).collect()
        }
        "not_operator" | "unary_operator" | "unary_expression" => Vec::from_iter(remove_unary_operator(node)),
        "slice" | "slice_expression" => {
            let bounds = node.named_children().filter(|bound| bound.field() != "operand" && !bound.is_literal());
            bounds.map(increment_bound).collect()
        }
        _ => Vec::from_iter(Call::from_node(node).and_then(mutate_call)),
    }
}

fn list_replacements(expression: Node, operator: Node) -> Vec<Candidate> {
    let has_string_operand =
        [operator.previous_sibling(), operator.next_sibling()].into_iter().flatten().any(Node::is_string);
    if has_string_operand && matches!(operator.text(), "+" | "+=" | "%" | "*") {
        return Vec::new();
    }
    if operator.text() == "??" {
        // JavaScript forbids mixing `??` with the other logical operators.
        return vec![Candidate::new(MutantKind::Operator, expression, expression.get_child_text("left"))];
    }
    let mut candidates = Vec::new();
    if let Some(opposite) = get_opposite_operator(operator) {
        candidates.push(replace_operator(MutantKind::Operator, expression, operator, opposite));
    }
    if let Some(adjacent) = get_boundary_operator(operator) {
        candidates.push(replace_operator(MutantKind::Boundary, expression, operator, adjacent));
    }
    candidates
}

/// Replaces the whole `expression` if it fits on one line, which makes the mutant readable in a report.
fn replace_operator(kind: MutantKind, expression: Node, operator: Node, replacement: &str) -> Candidate {
    if expression.line() != expression.end_line() || expression.kind() == "token_tree" {
        return Candidate::new(kind, operator, replacement);
    }
    let text = expression.file().get_text();
    let mut left = text[expression.start()..operator.start()].to_owned();
    let right = &text[operator.end()..expression.end()];
    // Rust reads `as usize < limit` as the start of generic arguments.
    if expression.language() == Language::Rust && replacement.starts_with('<') && left.contains(" as ") {
        left = format!("({}) ", left.trim_end());
    }
    // Keeps `a+-b` from becoming `a--b`.
    let separator = if right.starts_with(['+', '-', '*', '/', '&']) { " " } else { "" };
    Candidate::new(kind, expression, format!("{left}{replacement}{separator}{right}"))
}

fn get_opposite_operator(operator: Node) -> Option<&'static str> {
    let opposite = match operator.text() {
        "==" => "!=",
        "!=" => "==",
        "===" => "!==",
        "!==" => "===",
        "<" => ">=",
        "<=" => ">",
        ">" => "<=",
        ">=" => "<",
        "is" => "is not",
        "is not" => "is",
        "in" if operator.language() == Language::Python => "not in",
        "not in" => "in",
        "and" => "or",
        "or" => "and",
        "&&" => "||",
        "||" => "&&",
        "+" => "-",
        "-" | "*" => "+",
        "/" | "//" | "%" | "**" => "*",
        "&" | "^" => "|",
        "|" | "&^" => "&",
        "<<" => ">>",
        ">>" | ">>>" => "<<",
        "++" => "--",
        "--" => "++",
        "+=" => "-=",
        "-=" | "*=" => "+=",
        "/=" | "//=" | "%=" => "*=",
        "&=" | "^=" => "|=",
        "|=" => "&=",
        "<<=" => ">>=",
        ">>=" => "<<=",
        "||=" | "??=" => "&&=",
        "&&=" => "||=",
        _ => return None,
    };
    Some(opposite)
}

fn get_boundary_operator(operator: Node) -> Option<&'static str> {
    match operator.text() {
        "<" => Some("<="),
        "<=" => Some("<"),
        ">" => Some(">="),
        ">=" => Some(">"),
        ".." if operator.next_sibling().is_some() => Some("..="),
        "..=" => Some(".."),
        _ => None,
    }
}

/// Whether `token`, among the unparsed arguments of a Rust macro, is a binary operator. Spaces on both sides
/// distinguish it from a generic bracket, a reference or a dereference.
fn is_macro_operator(token: Node) -> bool {
    let text = token.file().get_text();
    let is_spaced = text[..token.start()].ends_with(' ') && text[token.end()..].starts_with(' ');
    is_spaced && matches!(token.text(), "==" | "!=" | "<" | "<=" | ">" | ">=" | "&&" | "+" | "-" | "*" | "/" | "%")
}

fn remove_unary_operator(expression: Node) -> Option<Candidate> {
    let operator = expression.children().next()?;
    let operand = expression.get_only_child()?;
    // In `!function () {}()` the operator only marks an expression.
    let is_removable =
        matches!(operator.text(), "not" | "!" | "-" | "~") && expression.parent_kind() != "expression_statement";
    is_removable.then(|| Candidate::new(MutantKind::Operator, expression, operand.text()))
}

fn increment_bound(bound: Node) -> Candidate {
    Candidate::new(MutantKind::Boundary, bound, format!("{} + 1", format_operand(bound)))
}

fn mutate_call(call: Call) -> Option<Candidate> {
    let name = call.get_name_node()?;
    if call.node.language() == Language::Python && name.text() == "range" {
        let stop = call.list_arguments().into_iter().take(2).next_back()?;
        let is_expression = !matches!(stop.kind(), "list_splat" | "dictionary_splat" | "keyword_argument");
        return is_expression.then(|| increment_bound(stop));
    }
    let pair = OPPOSITE_FUNCTIONS.iter().find(|pair| pair.contains(&name.text()))?;
    let opposite = pair.iter().find(|function| **function != name.text())?;
    Some(Candidate::new(MutantKind::Operator, name, *opposite))
}
