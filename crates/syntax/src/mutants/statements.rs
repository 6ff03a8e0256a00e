//! Deletes a statement from a function body.

use super::expressions::is_in_function_body;
use super::rust_results::{ResultType, find_result_type};
use super::{Candidate, MutantKind};
use crate::Language;
use crate::calls::Call;
use crate::tree::Node;

pub(super) fn create_candidate(node: Node) -> Option<Candidate> {
    if !is_deletable(node) || !is_in_function_body(node) {
        return None;
    }
    // In a compiled language the statement stays as dead code, so that its variables and imports stay used.
    let text = node.text();
    let replacement = match node.language() {
        Language::Python => "pass".to_owned(),
        Language::JavaScript => "{}".to_owned(),
        Language::TypeScript | Language::Tsx => format!("{{ if (false as boolean) {{ {text} }} }}"),
        Language::Java => format!("{{ if (false) {{ {text} }} }}"),
        Language::Rust | Language::Go => format!("if false {{ {text} }}"),
    };
    Some(Candidate::new(MutantKind::Statement, node, replacement))
}

/// Whether the named children of `node` are a sequence of statements.
pub(super) fn is_block(node: Node) -> bool {
    matches!(
        node.kind(),
        "block"
            | "statement_block"
            | "statement_list"
            | "constructor_body"
            | "switch_case"
            | "switch_default"
            | "switch_block_statement_group"
    )
}

fn is_deletable(node: Node) -> bool {
    let is_loop_header = matches!(node.field(), "initializer" | "condition" | "update");
    match node.kind() {
        _ if is_loop_header => false,
        "raise_statement" | "delete_statement" | "break_statement" | "continue_statement" => true,
        "defer_statement" | "go_statement" | "send_statement" | "inc_statement" | "dec_statement" => {
            node.parent_kind() == "statement_list"
        }
        "assignment_statement" => node.get_child_text("left") != "_",
        "throw_statement" => node.language().is_dynamic() || is_early_exit(node),
        "return_statement" => is_early_exit(node),
        "expression_statement" => node.get_only_child().is_some_and(has_side_effect),
        // A Rust expression that ends a block or a match arm without a semicolon.
        _ if node.language() == Language::Rust => {
            let is_jump_arm =
                node.parent_kind() == "match_arm" && matches!(node.kind(), "break_expression" | "continue_expression");
            is_jump_arm || matches!(find_result_type(node), Some(ResultType::Unit)) && has_side_effect(node)
        }
        _ => false,
    }
}

fn has_side_effect(expression: Node) -> bool {
    if let Some(call) = Call::from_node(expression) {
        // A JavaScript constructor must call `super`, and an immediately invoked function may hold definitions.
        let callee = expression.get_child("function").map(Node::strip_parentheses);
        return !callee.is_some_and(|callee| callee.kind() == "super" || callee.is_function())
            && call.get_name() != "require";
    }
    match expression.kind() {
        "await" | "await_expression" | "try_expression" | "yield" | "yield_expression" | "update_expression" => true,
        "augmented_assignment" | "augmented_assignment_expression" | "compound_assignment_expr" => true,
        "break_expression" | "continue_expression" => true,
        "return_expression" => is_early_exit(expression),
        "assignment_expression" => !expression.language().is_dynamic(),
        "unary_expression" => matches!(expression.get_child_text("operator"), "delete" | "<-"),
        _ => false,
    }
}

/// Whether the function has code to run if the `exit` statement is removed.
fn is_early_exit(exit: Node) -> bool {
    let mut child = exit;
    for parent in exit.ancestors().take_while(|node| !node.is_function()) {
        let is_loop =
            ["for_", "while_", "loop_", "do_", "enhanced_for_"].iter().any(|prefix| parent.kind().starts_with(prefix));
        if is_loop || is_block(parent) && child.next_siblings().any(Node::is_named) {
            return true;
        }
        child = parent;
    }
    false
}
