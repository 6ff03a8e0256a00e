//! Replaces assigned values and arguments, unwraps calls, drops elements and changes exception types.

use super::expressions::{
    format_negation, format_null_substitute, format_operand, format_substitute, is_boolean_expression, is_definition,
    is_in_function_body,
};
use super::{Candidate, MutantKind};
use crate::Language;
use crate::calls::{Call, is_argument_list, is_import};
use crate::tree::Node;

/// Removing a call to one of these changes the type of the expression, or nothing at all.
const CONVERSIONS: &str = "clone iter iter_mut into_iter into collect unwrap expect to_string to_owned to_vec as_ref as_mut \
    as_str as_bytes len cap is_empty chars bytes map_err ok_or ok_or_else lock borrow make new super isinstance toString \
    size String Error";

pub(super) fn list_candidates(node: Node) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    candidates.extend(drop_element(node));
    candidates.extend(replace_enum_variant(node));
    if is_in_function_body(node) {
        candidates.extend(Call::from_node(node).and_then(unwrap_call));
        candidates.extend(replace_exception_type(node));
        candidates.extend(replace_value(node));
    }
    candidates
}

/// Replaces `node` if it is an assigned value or an argument.
fn replace_value(node: Node) -> Option<Candidate> {
    let parent = node.parent()?;
    let is_assigned = match parent.kind() {
        "assignment" | "assignment_expression" => node.field() == "right",
        "variable_declarator" | "keyword_argument" | "pair" | "let_declaration" | "field_initializer" => {
            node.field() == "value"
        }
        "expression_list" => parent.field() == "right" && node.language() == Language::Go,
        _ => false,
    };
    let is_argument = is_argument_list(parent) && is_positional(node);
    if !is_assigned && !is_argument || node.is_literal() || is_definition(node) {
        return None;
    }
    let replacement = match node.language() {
        _ if is_boolean_expression(node) => format_negation(node),
        language if language.is_dynamic() => format_null_substitute(node),
        Language::Rust if is_assigned => format_substitute(node, "Default::default()"),
        Language::Java if is_assigned => format_java_substitute(node, parent.parent()?.get_child_text("type"))?,
        _ => return None,
    };
    let mut candidate = Candidate::new(MutantKind::Value, node, replacement);
    candidate.is_fallback = is_argument || node.language() == Language::Rust;
    Some(candidate)
}

fn format_java_substitute(value: Node, declared_type: &str) -> Option<String> {
    match declared_type {
        "boolean" => Some(format_negation(value)),
        "int" | "long" | "float" | "double" => Some(format!("{} + 1", format_operand(value))),
        _ if declared_type.starts_with(char::is_uppercase) => Some("null".to_owned()),
        _ => None,
    }
}

fn is_positional(argument: Node) -> bool {
    !matches!(
        argument.kind(),
        "keyword_argument"
            | "list_splat"
            | "dictionary_splat"
            | "spread_element"
            | "variadic_argument"
            | "attribute_item"
    )
}

/// Replaces `x.method(..)` or `function(x)` with `x`.
fn unwrap_call(call: Call) -> Option<Candidate> {
    let node = call.node;
    let name = call.get_name_node()?;
    let is_statement = node.parent_kind().ends_with("_statement") && node.parent_kind() != "return_statement";
    let is_constructor = node.language() != Language::Go && name.text().starts_with(char::is_uppercase);
    if is_statement || is_constructor || CONVERSIONS.split(' ').any(|conversion| conversion == name.text()) {
        return None;
    }
    let mut candidate = match call.get_receiver().filter(|receiver| !is_namespace(*receiver)) {
        Some(receiver) if node.line() == name.line() => Candidate::new(MutantKind::Value, node, receiver.text()),
        Some(receiver) => {
            Candidate::for_range(MutantKind::Value, name, receiver.next_sibling()?.start()..node.end(), "")
        }
        None => replace_with_argument(call)?,
    };
    candidate.is_fallback |= !node.language().is_dynamic();
    Some(candidate)
}

fn replace_with_argument(call: Call) -> Option<Candidate> {
    let arguments = call.list_arguments();
    let argument = *arguments.first()?;
    let is_go = argument.language() == Language::Go;
    // Go has few methods on values: `strings.TrimPrefix(text, "a")` is its form of `text.trim_prefix("a")`.
    let has_other_inputs = arguments[1..].iter().any(|other| !is_go || !other.is_literal());
    if has_other_inputs || !is_positional(argument) || is_definition(argument) || argument.is_literal() {
        return None;
    }
    let mut candidate = Candidate::new(MutantKind::Value, call.node, format_operand(argument));
    if is_go && let Some(package) = call.get_receiver() {
        let is_use = |node: &Node| node.is_identifier() && node.text() == package.text();
        let is_only_use = argument.file().get_root().subtree().filter(is_use).nth(1).is_none();
        if is_only_use {
            candidate.mutant.appended_code = format!("\nvar _ = {}\n", call.node.get_child_text("function"));
        }
    }
    Some(candidate)
}

/// Whether `receiver` is a module, a class or the current object, which is no plausible result of its own method.
fn is_namespace(receiver: Node) -> bool {
    let first_name = receiver.text().split('.').next().unwrap_or_default();
    if matches!(receiver.text(), "self" | "cls" | "this" | "super" | "super()") {
        return true;
    }
    if receiver.text().contains('(') {
        return false;
    }
    let mut imports = receiver.file().get_root().children().filter(|node| is_import(*node));
    let is_separator = |character: char| !character.is_alphanumeric() && character != '_';
    let is_imported = imports.any(|import| import.text().split(is_separator).any(|word| word == first_name));
    first_name.starts_with(char::is_uppercase) || is_imported && receiver.language() != Language::Rust
}

/// Removes `element` and its comma from a collection literal.
fn drop_element(element: Node) -> Option<Candidate> {
    let collection = element.parent()?;
    let is_droppable = match collection.kind() {
        "list" | "set" | "dictionary" | "array" | "array_initializer" | "literal_value" => true,
        "array_expression" => collection.get_child("length").is_none() && element.kind() != "attribute_item",
        // Without its last comma a tuple becomes a parenthesised expression.
        "tuple" => collection.named_children().nth(2).is_some() || element.next_sibling()?.text() == ")",
        "object" => is_in_function_body(element) && element.kind() != "method_definition",
        _ => false,
    };
    if !is_droppable || element.subtree().any(is_definition) {
        return None;
    }
    let comma = element.next_sibling().filter(|next| next.text() == ",");
    let candidate =
        Candidate::for_range(MutantKind::Value, element, element.start()..comma.unwrap_or(element).end(), "");
    let has_own_line = element.line() != collection.line();
    Some(if has_own_line { candidate } else { candidate.into_fallback() })
}

/// Replaces Rust's `Kind::First` with another unit variant or constant of `Kind` that the file mentions.
fn replace_enum_variant(node: Node) -> Option<Candidate> {
    let is_variant = |path: Node| {
        let is_value = !matches!(path.field(), "function" | "path" | "type" | "name" | "macro" | "argument");
        path.kind() == "scoped_identifier"
            && is_value
            && path.get_child_text("name").starts_with(char::is_uppercase)
            && path.get_child_text("path").starts_with(char::is_uppercase)
    };
    if node.language() != Language::Rust || !is_variant(node) || node.parent_kind().ends_with("pattern") {
        return None;
    }
    let is_alternative = |other: &Node| {
        is_variant(*other) && other.get_child_text("path") == node.get_child_text("path") && other.text() != node.text()
    };
    let scope = node.ancestors().find(|scope| scope.kind() == "impl_item" && node.text().starts_with("Self::"));
    let alternative = scope.unwrap_or(node.file().get_root()).subtree().find(is_alternative)?;
    Some(Candidate::new(MutantKind::Value, node, alternative.text()))
}

fn replace_exception_type(node: Node) -> Option<Candidate> {
    let parent = node.parent()?;
    let is_constructed = matches!(node.field(), "function" | "constructor" | "type");
    let is_raised = is_constructed && matches!(parent.parent_kind(), "raise_statement" | "throw_statement");
    let is_caught = parent.kind() == "except_clause" && node.field() == "value" && node.kind() != "as_pattern"
        || parent.parent_kind() == "except_clause"
            && parent.kind() == "as_pattern"
            && node.previous_sibling().is_none();
    let replacement = match node.language() {
        _ if !is_raised && !is_caught => return None,
        Language::Python => "FloatingPointError",
        Language::Java => "ArithmeticException",
        _ => "EvalError",
    };
    Some(Candidate::new(MutantKind::Value, node, replacement))
}
