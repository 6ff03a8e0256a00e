//! Replaces the result of a Rust function, closure, block or match arm, guided by the declared type.

use super::expressions::{format_negation, format_operand, format_substitute, is_boolean_expression};
use super::{Candidate, MutantKind};
use crate::calls::Call;
use crate::tree::Node;

const DEFAULT_VALUE: &str = "Default::default()";

/// The type that the context of an expression requires.
#[derive(Clone, Copy)]
pub(super) enum ResultType<'a> {
    Unit,
    Declared(Node<'a>),
    Inferred,
}

pub(super) fn list_candidates(node: Node) -> Vec<Candidate> {
    let mut declared_type = match find_result_type(node) {
        None | Some(ResultType::Unit) => return Vec::new(),
        Some(ResultType::Declared(declared_type)) => Some(declared_type),
        Some(ResultType::Inferred) => None,
    };
    let mut candidates = Vec::new();
    let mut next_value = Some(node);
    // For `Ok(Some(x))`, mutates the whole expression, then `Some(x)`, then `x`.
    while let Some(value) = next_value {
        for replacement in list_replacements(value, declared_type) {
            let may_not_compile = replacement.contains(DEFAULT_VALUE);
            let mut candidate = Candidate::new(MutantKind::ReturnValue, value, replacement);
            candidate.is_fallback = may_not_compile;
            candidates.push(candidate);
        }
        next_value = get_wrapped_value(value);
        declared_type = declared_type.and_then(get_first_type_argument);
    }
    candidates
}

/// Returns `None` unless `node` is an innermost expression whose value leaves a block, a match arm or a function.
pub(super) fn find_result_type<'a>(node: Node<'a>) -> Option<ResultType<'a>> {
    let is_result = match node.parent_kind() {
        "return_expression" => true,
        "match_arm" | "closure_expression" => matches!(node.field(), "value" | "body"),
        "block" => is_last_in_block(node) && !is_statement(node),
        _ => false,
    };
    if !is_result || is_control_flow(node) {
        return None;
    }
    let mut child = node;
    for parent in node.ancestors() {
        match parent.kind() {
            "return_expression" => return parent.find_enclosing_function().map(get_return_type),
            "function_item" | "closure_expression" => return Some(get_return_type(parent)),
            "for_expression" | "while_expression" | "loop_expression" => return Some(ResultType::Unit),
            "block" if !is_last_in_block(child) => return Some(ResultType::Unit),
            "expression_statement" if parent.text().ends_with(';') => return Some(ResultType::Unit),
            "let_declaration" => {
                return Some(parent.get_child("type").map_or(ResultType::Inferred, ResultType::Declared));
            }
            "block" | "unsafe_block" | "expression_statement" | "if_expression" | "else_clause" => {}
            "match_arm" | "match_block" | "match_expression" => {}
            _ => break,
        }
        child = parent;
    }
    Some(ResultType::Inferred)
}

fn is_last_in_block(node: Node) -> bool {
    node.next_sibling().is_some_and(|next| next.text() == "}")
}

fn is_statement(node: Node) -> bool {
    ["_statement", "_declaration", "_item", "_definition"].iter().any(|suffix| node.kind().ends_with(suffix))
}

/// Whether `node` diverges, or takes its value from expressions that are mutated themselves.
fn is_control_flow(node: Node) -> bool {
    match node.kind() {
        "block" | "unsafe_block" | "if_expression" | "match_expression" | "closure_expression" | "async_block" => true,
        "for_expression" | "while_expression" | "loop_expression" => true,
        "return_expression" | "break_expression" | "continue_expression" => true,
        _ => matches!(node.get_child_text("macro"), "panic" | "unreachable" | "todo" | "unimplemented"),
    }
}

fn get_return_type<'a>(function: Node<'a>) -> ResultType<'a> {
    match function.get_child("return_type") {
        Some(declared_type) => ResultType::Declared(declared_type),
        None if function.kind() == "closure_expression" => ResultType::Inferred,
        None => ResultType::Unit,
    }
}

fn get_wrapped_value<'a>(value: Node<'a>) -> Option<Node<'a>> {
    let call = Call::from_node(value).filter(|call| matches!(call.get_name(), "Ok" | "Some"))?;
    call.list_arguments().first().copied()
}

fn get_first_type_argument<'a>(declared_type: Node<'a>) -> Option<Node<'a>> {
    declared_type.get_child("type_arguments")?.named_children().find(|argument| argument.kind() != "lifetime")
}

/// Returns the last path segment without generic arguments, such as `Result` for `io::Result<T>`.
fn get_type_name<'a>(declared_type: Node<'a>) -> &'a str {
    if declared_type.kind() == "reference_type" {
        return match declared_type.get_child("type") {
            Some(referent) if referent.text() == "str" => "&str",
            Some(referent) if referent.kind() == "array_type" => "&[]",
            _ => "&",
        };
    }
    let path = declared_type.text().split('<').next().unwrap_or_default();
    path.rsplit("::").next().unwrap_or(path)
}

fn is_integer_type(name: &str) -> bool {
    let width = name.strip_prefix(['i', 'u']);
    matches!(width, Some("8" | "16" | "32" | "64" | "128" | "size"))
}

fn list_replacements(value: Node, declared_type: Option<Node>) -> Vec<String> {
    if value.is_literal() || value.kind() == "unit_expression" {
        return Vec::new();
    }
    let type_name = declared_type.map_or("", get_type_name);
    let constructor = value.get_child_text("function");
    let operand = format_operand(value);
    let substitute = |replacement: &str| format_substitute(value, replacement);
    let inner_value = declared_type.and_then(get_first_type_argument).map_or(DEFAULT_VALUE, get_empty_value);
    match type_name {
        _ if type_name == "bool" || is_boolean_expression(value) => vec![format_negation(value)],
        _ if is_integer_type(type_name) => vec![format!("{operand} + 1"), substitute("0")],
        "f32" | "f64" => vec![format!("{operand} + 1.0"), substitute("0.0")],
        _ if value.text() == "None" => vec![format!("Some({inner_value})")],
        _ if constructor == "Some" => vec![substitute("None")],
        _ if constructor == "Ok" => Vec::new(),
        "Result" if declared_type.and_then(get_first_type_argument).is_none() => {
            vec![substitute("Ok(Default::default())")]
        }
        _ if type_name == "Result" || constructor == "Err" => vec![substitute(&format!("Ok({inner_value})"))],
        "String" => vec![substitute("String::from(\"XX\")")],
        "&str" => vec![substitute("\"XX\"")],
        "Ordering" => vec![format!("{operand}.reverse()")],
        "impl Iterator" => vec![format!("{operand}.skip(1)")],
        "&" | "!" => Vec::new(),
        _ => vec![substitute(declared_type.map_or(DEFAULT_VALUE, get_empty_value))],
    }
}

fn get_empty_value(declared_type: Node) -> &'static str {
    match get_type_name(declared_type) {
        name if is_integer_type(name) => "0",
        "()" => "()",
        "bool" => "false",
        "String" => "String::new()",
        "&str" => "\"\"",
        "&[]" => "&[]",
        "Vec" => "Vec::new()",
        "Option" => "None",
        _ => DEFAULT_VALUE,
    }
}
