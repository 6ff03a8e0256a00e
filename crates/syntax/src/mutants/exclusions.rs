//! Code that gets no mutants: documentation, types, imports, exports and logging.

use crate::Language;
use crate::calls::{Call, get_macro_name, is_import};
use crate::comments::is_documentation;
use crate::tree::Node;

const LOGGERS: &[&str] = &["log", "logger", "logging", "console", "slog", "klog", "glog", "logrus", "tracing"];
const LOG_LEVELS: &[&str] =
    &["trace", "debug", "info", "warn", "error", "log", "exception", "critical", "print", "fine", "severe"];
const RUST_LOG_MACROS: &[&str] = &["trace", "debug", "info", "warn", "error", "log", "event", "span", "dbg"];
/// Their arguments are resolved by the compiler.
const RUST_BUILD_MACROS: &[&str] =
    &["cfg", "env", "option_env", "include", "include_str", "include_bytes", "compile_error"];
/// Attributes of derive macros whose arguments determine behaviour.
const RUST_BEHAVIOR_ATTRIBUTES: &[&str] = &["error", "serde", "arg", "clap", "command", "strum", "display"];

/// Whether the whole subtree `node` is exempt from mutation.
pub(super) fn is_excluded(node: Node) -> bool {
    node.is_comment()
        || is_documentation(node)
        || is_import(node)
        || is_type(node)
        || is_declarative(node)
        || is_logging(node)
        || is_definition_condition(node)
}

fn is_type(node: Node) -> bool {
    match node.kind() {
        "type" | "type_annotation" | "type_arguments" | "type_parameters" | "literal_type" | "array_type" => true,
        "type_alias_statement" | "type_alias_declaration" | "interface_declaration" if node.language().is_dynamic() => {
            true
        }
        "ambient_declaration" | "function_signature" | "template_literal_type" | "where_clause" => true,
        _ => matches!(node.get_child_text("function"), "TypeVar" | "typing.TypeVar" | "NewType" | "ParamSpec"),
    }
}

/// Whether `node` instructs the compiler or lists exports.
fn is_declarative(node: Node) -> bool {
    match node.kind() {
        "ERROR" | "export_clause" | "extern_modifier" | "token_tree_pattern" | "inner_attribute_item" => true,
        "annotation" | "marker_annotation" => node.get_child_text("name") == "SuppressWarnings",
        "attribute_item" => {
            let name = node.get_only_child().and_then(|attribute| attribute.children().next());
            !name.is_some_and(|name| RUST_BEHAVIOR_ATTRIBUTES.contains(&name.text()))
        }
        "token_tree" => get_macro_name(node).is_some_and(|name| RUST_BUILD_MACROS.contains(&name)),
        "expression_statement" => {
            let prefixes = ["__all__", "__slots__", "Object.defineProperty(exports", "\"use ", "'use "];
            prefixes.iter().any(|prefix| node.text().starts_with(prefix))
        }
        _ => false,
    }
}

fn is_logging(node: Node) -> bool {
    let expression = if node.kind() == "expression_statement" { node.get_only_child() } else { Some(node) };
    let Some(call) = expression.and_then(Call::from_node) else { return false };
    if call.node.kind() == "macro_invocation" {
        return RUST_LOG_MACROS.contains(&call.get_name());
    }
    let names: Vec<_> =
        call.list_names().iter().map(|name| name.trim_start_matches(['_', '#']).to_ascii_lowercase()).collect();
    let Some((method, receivers)) = names.split_last() else { return false };
    let has_logger = receivers.iter().any(|name| LOGGERS.contains(&name.as_str()) || name.ends_with("logger"));
    let is_console = receivers.first().is_some_and(|name| name == "console") && node.language().is_ecmascript();
    is_console || has_logger && (method == "msg" || LOG_LEVELS.iter().any(|level| method.starts_with(level)))
}

/// Whether `node` is a top-level condition that selects definitions, imports or exports, or guards an entry point.
fn is_definition_condition(node: Node) -> bool {
    if node.field() != "condition" || !node.language().is_dynamic() || node.find_enclosing_function().is_some() {
        return false;
    }
    let is_definition = |child: Node| {
        child.is_function() || is_import(child) || child.kind() == "class_definition" || child.text() == "exports"
    };
    let is_entry_point = node.language() == Language::Python && node.text().contains("__name__");
    is_entry_point || node.parent().is_some_and(|statement| statement.subtree().any(is_definition))
}
