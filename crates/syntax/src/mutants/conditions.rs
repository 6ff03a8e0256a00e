//! Negates a condition, or forces it to a constant.

use super::expressions::{format_negation, format_operand, format_substitute};
use super::{Candidate, MutantKind};
use crate::Language;
use crate::tree::Node;

pub(super) fn list_candidates(node: Node) -> Vec<Candidate> {
    if !is_condition(node) {
        return Vec::new();
    }
    if matches!(node.kind(), "let_condition" | "let_chain") {
        return list_pattern_candidates(node);
    }
    let condition = match node.kind() {
        "expression_statement" => node.get_only_child().unwrap_or(node),
        _ => node.strip_parentheses(),
    };
    let operand = format_operand(condition);
    let [always_false, always_true] = match node.language() {
        Language::Python => ["and False", "or True"],
        // Without the cast, the compiler reports unreachable code.
        Language::TypeScript | Language::Tsx => ["&& (false as boolean)", "|| (true as boolean)"],
        _ => ["&& false", "|| true"],
    };
    let create = |replacement: String| Candidate::new(MutantKind::Condition, condition, replacement);
    let mut candidates = vec![create(format_negation(condition))];
    if condition.is_boolean() {
        return candidates;
    }
    candidates.push(create(format!("{operand} {always_false}")));
    let is_loop = ["while", "for", "do"].iter().any(|keyword| node.parent_kind().starts_with(keyword));
    if !is_loop {
        candidates.push(create(format!("{operand} {always_true}")));
    }
    candidates
}

fn is_condition(node: Node) -> bool {
    let Some(parent) = node.parent() else { return false };
    match parent.kind() {
        "switch_expression" => false,
        "if_clause" | "guard" => true,
        "conditional_expression" => node.previous_sibling().is_some_and(|previous| previous.text() == "if"),
        "for_statement" if node.language() == Language::Go => {
            !matches!(node.kind(), "block" | "for_clause" | "range_clause")
        }
        // The case of a Go `switch` without a value.
        "expression_list" if parent.parent_kind() == "expression_case" => {
            node.ancestors().nth(2).is_some_and(|switch| switch.get_child("value").is_none())
        }
        _ => node.field() == "condition" && node.kind() != "empty_statement",
    }
}

/// Makes Rust's `if let` or `while let` behave as if the pattern did not match.
fn list_pattern_candidates(condition: Node) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    if condition.get_child_text("pattern").starts_with("Some(")
        && let Some(value) = condition.get_child("value")
        && !value.text().starts_with("&mut")
    {
        let none = if value.kind() == "reference_expression" { "&None" } else { "None" };
        candidates.push(Candidate::new(MutantKind::Condition, value, format_substitute(value, none)));
    }
    if let Some(parent) = condition.parent()
        && parent.get_child("alternative").is_none()
        && let Some(block) = parent.get_child("consequence")
    {
        let replacement = format!("{{ if false {} }}", block.text());
        candidates.push(Candidate::for_range(MutantKind::Condition, condition, block.range(), replacement));
    }
    // Compiles only from edition 2024.
    candidates.push(
        Candidate::new(MutantKind::Condition, condition, format!("{} && false", condition.text())).into_fallback(),
    );
    candidates
}
