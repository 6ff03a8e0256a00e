//! Replaces the value that a function returns.

use super::expressions::{
    format_negation, format_null_substitute, format_operand, format_substitute, is_boolean_expression, is_definition,
    is_null,
};
use super::{Candidate, Mutant, MutantKind, rust_results};
use crate::Language;
use crate::tree::Node;

pub(super) fn list_candidates(node: Node) -> Vec<Candidate> {
    let mut candidates = list_replacements(node);
    let one_sided_candidates: Vec<_> =
        candidates.iter().flat_map(|candidate| list_one_sided(node.language(), &candidate.mutant)).collect();
    candidates.extend(one_sided_candidates);
    candidates
}

/// A test that checks only one result of a predicate detects its negation, but not both constants. One that checks
/// only an upper bound detects `+ 1`, but not `- 1`.
fn list_one_sided(language: Language, mutant: &Mutant) -> Vec<Candidate> {
    let value = &mutant.original;
    let is_negation = |text: &str| text.starts_with('!') || text.starts_with("not ");
    let replacements = if let Some(operand) = mutant.replacement.strip_suffix(" + 1") {
        vec![format!("{operand} - 1")]
    } else if !is_negation(&mutant.replacement) {
        Vec::new()
    } else if language == Language::Python {
        vec![format!("({value}) or True"), format!("({value}) and False")]
    } else {
        vec![format!("({value}) || true"), format!("({value}) && false")]
    };
    let create_candidate =
        |replacement| Candidate { mutant: Mutant { replacement, ..mutant.clone() }, is_fallback: false };
    replacements.into_iter().map(create_candidate).collect()
}

fn list_replacements(node: Node) -> Vec<Candidate> {
    let replacements = match node.language() {
        Language::Rust => return rust_results::list_candidates(node),
        Language::Go => list_go_replacements(node),
        _ if !is_returned(node) => Vec::new(),
        Language::Java => list_java_replacements(node),
        _ => list_dynamic_replacements(node),
    };
    replacements.into_iter().map(|replacement| Candidate::new(MutantKind::ReturnValue, node, replacement)).collect()
}

fn is_returned(node: Node) -> bool {
    match node.parent_kind() {
        "return_statement" => true,
        "yield" | "yield_expression" => node.previous_sibling().is_some_and(|keyword| keyword.text() == "yield"),
        "lambda" | "arrow_function" | "lambda_expression" => {
            node.field() == "body" && !super::statements::is_block(node)
        }
        _ => false,
    }
}

fn list_dynamic_replacements(value: Node) -> Vec<String> {
    let function = value.find_enclosing_function();
    if is_definition(value) || function.is_some_and(|function| names_local_definition(function, value)) {
        return Vec::new();
    }
    if value.is_boolean() {
        // `None` would be equivalent to `False` for most callers.
        return Vec::new();
    }
    let annotation = function.map_or("", |function| function.get_child_text("return_type"));
    let declared_type = annotation.trim_start_matches([':', ' ']);
    let inner = value.strip_parentheses();
    let is_arithmetic = matches!(inner.get_child_text("operator"), "-" | "*" | "/" | "//" | "**");
    let same_type_value = match inner.kind() {
        _ if is_null(value) => None,
        _ if is_boolean_expression(value) || matches!(declared_type, "bool" | "boolean") => {
            Some(format_negation(value))
        }
        _ if is_arithmetic || matches!(declared_type, "int" | "float" | "number") => {
            Some(format!("{} + 1", format_operand(value)))
        }
        _ if matches!(declared_type, "str" | "string") => Some(format!("{} + \"XX\"", format_operand(value))),
        "list" | "list_comprehension" | "array" if inner.named_children().next().is_some() => {
            Some(format_substitute(value, "[]"))
        }
        "dictionary" | "dictionary_comprehension" if inner.named_children().next().is_some() => Some("{}".to_owned()),
        _ => None,
    };
    let mut replacements = Vec::from_iter(same_type_value);
    replacements.push(format_null_substitute(value));
    replacements
}

/// Whether `value` names a function or class that `function` defines, as a decorator's `return wrapper` does.
fn names_local_definition(function: Node, value: Node) -> bool {
    let defines_value = |node: Node| {
        let is_named_definition = node.is_function() || matches!(node.kind(), "class_definition" | "class_declaration");
        node != function && is_named_definition && node.get_child_text("name") == value.text()
    };
    value.is_identifier() && function.subtree().any(defines_value)
}

fn list_java_replacements(value: Node) -> Vec<String> {
    let declared_type = value.find_enclosing_function().map_or("", |function| function.get_child_text("type"));
    let operand = format_operand(value);
    let type_name = declared_type.split('<').next().unwrap_or_default();
    let empty_value = match type_name {
        _ if is_boolean_expression(value) => return vec![format_negation(value)],
        "boolean" | "Boolean" => return vec![format_negation(value)],
        "int" | "long" | "float" | "double" => return vec![format!("{operand} + 1")],
        "byte" | "short" | "char" => return vec![format!("({type_name}) ({operand} + 1)")],
        "String" => Some(format!("{operand} + \"XX\"")),
        "Optional" => Some("java.util.Optional.empty()".to_owned()),
        "List" | "Collection" | "Iterable" => Some("new java.util.ArrayList<>()".to_owned()),
        "Set" => Some("new java.util.HashSet<>()".to_owned()),
        "Map" => Some("new java.util.HashMap<>()".to_owned()),
        _ => None,
    };
    let mut replacements = Vec::from_iter(empty_value);
    if !is_null(value) {
        replacements.push("null".to_owned());
    }
    replacements
}

fn list_go_replacements(value: Node) -> Vec<String> {
    let Some(list) =
        value.parent().filter(|list| list.kind() == "expression_list" && list.parent_kind() == "return_statement")
    else {
        return Vec::new();
    };
    let types = value.find_enclosing_function().map(list_go_result_types).unwrap_or_default();
    if types.len() > 1 && list.get_only_child().is_some() {
        return vec![format_go_zero_values(&types, value)];
    }
    let index = list.named_children().position(|child| child == value);
    let Some(&result_type) = index.and_then(|index| types.get(index)) else { return Vec::new() };
    let operand = format_operand(value);
    let is_numeric =
        matches!(result_type.trim_end_matches(char::is_numeric), "int" | "uint" | "float" | "byte" | "rune");
    let is_empty_literal = value.get_child_text("body") == "{}";
    match result_type {
        _ if value.is_literal() || is_empty_literal => Vec::new(),
        // A non-nil error that needs no import.
        "error" if is_null(value) => vec!["struct{ error }{}".to_owned()],
        _ if is_null(value) => Vec::from_iter(result_type.strip_prefix('*').map(|pointee| format!("new({pointee})"))),
        "bool" => vec![format_negation(value)],
        "string" => vec![format!("{operand} + \"XX\"")],
        _ if is_numeric => vec![format!("{operand} + 1")],
        _ => vec![format_go_zero_values(&[result_type], value)],
    }
}

fn list_go_result_types<'a>(function: Node<'a>) -> Vec<&'a str> {
    let Some(result) = function.get_child("result") else { return Vec::new() };
    if result.kind() != "parameter_list" {
        return vec![result.text()];
    }
    let mut types = Vec::new();
    for declaration in result.named_children() {
        let name_count = declaration.named_children().filter(|child| child.field() == "name").count();
        types.extend(std::iter::repeat_n(declaration.get_child_text("type"), name_count.max(1)));
    }
    types
}

/// Returns a call that consumes `value`, so that its variables and imports stay used, and yields zero values.
fn format_go_zero_values(types: &[&str], value: Node) -> String {
    let parameters = types.iter().map(|name| format!("_ {name}")).collect::<Vec<_>>().join(", ");
    format!("func({parameters}) ({parameters}) {{ return }}({})", value.text())
}
