//! The literals that a test uses as inputs and expected values.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::assertions::is_go_failure_call;
use crate::calls::{Call, get_macro_name, is_argument_list, is_import};
use crate::comments::is_documentation;
use crate::tree::Node;
use crate::{Language, SourceFile, strings};

/// Keys and keyword arguments whose string value describes a test case.
const LABEL_KEYS: &[&str] =
    &["name", "desc", "description", "title", "label", "testname", "scenario", "msg", "reason", "comment"];

impl SourceFile {
    /// Lists the normalised values of the string, regex and number literals that start in `ranges` (`None`: anywhere).
    /// Omits docstrings, import paths, test titles, labels of test cases and assertion messages.
    pub fn list_data_literals(&self, ranges: Option<&[Range<usize>]>) -> BTreeSet<String> {
        let mut values = BTreeSet::new();
        for node in self.get_root().walk(|node| !is_metadata(node)) {
            let is_selected = ranges.is_none_or(|ranges| ranges.iter().any(|range| range.contains(&node.start())));
            if node.is_literal() && is_selected && !is_metadata(node) {
                values.extend(normalize_literal(node));
            }
        }
        values
    }
}

fn normalize_literal(literal: Node) -> Option<String> {
    if literal.is_string() || literal.is_character() {
        return Some(strings::normalize_content(literal, strings::get_content(literal)));
    }
    if literal.kind() == "regex" {
        return Some(literal.get_child_text("pattern").to_owned());
    }
    let is_tuple_index = literal.previous_sibling().is_some_and(|previous| previous.text() == ".");
    if !literal.is_number() || is_tuple_index {
        return None;
    }
    let number = literal.text().replace('_', "").to_ascii_lowercase();
    let suffixes: &[char] =
        if number.starts_with("0x") { &['u', 'i', 'l', 'n'] } else { &['u', 'i', 'l', 'n', 'f', 'd'] };
    number.split(suffixes).next().map(str::to_owned)
}

/// Whether nothing in the subtree `node` is test data.
fn is_metadata(node: Node) -> bool {
    if !node.is_named() {
        return false;
    }
    is_documentation(node) || is_import(node) || is_label(node) || is_message_argument(node) || is_rust_metadata(node)
}

fn is_label(node: Node) -> bool {
    let Some(parent) = node.parent() else { return false };
    match parent.kind() {
        "assert_statement" => node.previous_sibling().is_some_and(|previous| matches!(previous.text(), "," | ":")),
        "expression_statement" => node.is_string(),
        "annotation_argument_list" => parent.parent().is_some_and(|name| name.get_child_text("name") == "DisplayName"),
        "keyword_argument" => {
            let call = parent.ancestors().find_map(Call::from_node).map_or("", Call::get_name);
            let key = parent.get_child_text("name");
            matches!(key, "msg" | "reason")
                || matches!(key, "id" | "ids") && matches!(call, "parametrize" | "param" | "fixture")
        }
        "pair" | "keyed_element" | "field_initializer" => {
            let value = node.get_only_child().filter(|child| child.is_string()).unwrap_or(node);
            let key = parent.children().next().map_or("", Node::text).trim_matches(['"', '\'']).to_ascii_lowercase();
            node.field() == "value" && value.is_string() && LABEL_KEYS.contains(&key.as_str()) && is_table_row(parent)
        }
        _ => false,
    }
}

/// Whether the key-value `pair` belongs to an element of an array, as opposed to an argument or an expected value.
fn is_table_row(pair: Node) -> bool {
    let is_row_part = |node: &Node| {
        matches!(
            node.kind(),
            "object" | "dictionary" | "field_initializer_list" | "struct_expression" | "literal_value"
        )
    };
    let container = pair.ancestors().find(|node| !is_row_part(node));
    container.is_some_and(|node| matches!(node.kind(), "array" | "list" | "array_expression" | "literal_element"))
}

/// Whether `argument` is the title of a test or the message of an assertion.
fn is_message_argument(argument: Node) -> bool {
    let list = argument.parent().filter(|parent| is_argument_list(*parent));
    let Some(call) = list.and_then(Node::parent).and_then(Call::from_node) else { return false };
    let index = argument.previous_siblings_and_comments().filter(|node| node.text() == ",").take(4).count();
    let name = call.get_name();
    let is_text = argument.is_string();
    let is_trailing_message = is_text && count_assertion_operands(call).is_some_and(|count| index >= count);
    let is_description = match argument.language() {
        Language::Python => {
            index == 0 && matches!(name, "parametrize" | "skip" | "fail" | "subTest" | "skipTest" | "importorskip")
        }
        Language::Rust => matches!(name, "expect" | "expect_err"),
        Language::Go => {
            let is_titled = matches!(name, "Run" | "Log" | "Logf" | "Skip" | "Skipf" | "It" | "Describe");
            is_go_failure_call(call) || is_titled && index == 0 && !argument.is_function()
        }
        Language::Java => name == "fail",
        _ => index == 0 && (name == "fail" || call.get_test_title().is_some()),
    };
    is_trailing_message || is_description
}

/// Returns the number of arguments that precede the optional message of the assertion `call`.
fn count_assertion_operands(call: Call) -> Option<usize> {
    let name = call.get_name().to_ascii_lowercase();
    let receiver = call.get_receiver().map_or("", Node::text);
    let is_known = name.starts_with("assert") || matches!(receiver, "assert" | "require" | "t");
    if !is_known {
        return None;
    }
    let operand_count = match name.trim_start_matches("assert") {
        "" | "ok" | "notok" | "true" | "false" | "truthy" | "falsy" | "nil" | "notnil" | "null" | "notnull" => 1,
        "isnone" | "isnotnone" | "noerror" | "error" | "empty" => 1,
        "is" | "not" | "same" | "in" | "notin" | "contains" | "match" | "len" => 2,
        other if other.ends_with("equal") || other.ends_with("equals") => 2,
        _ => return None,
    };
    // Testify takes the test context as its first argument.
    Some(operand_count + usize::from(call.node.language() == Language::Go))
}

/// Whether `node` is a Rust attribute without test data, or part of a message in a macro's arguments.
fn is_rust_metadata(node: Node) -> bool {
    if node.kind() == "attribute" && node.language() == Language::Rust {
        let name = node.children().next().map_or("", Node::text);
        return !matches!(name, "case" | "test_case" | "values" | "should_panic") && !name.starts_with("case::");
    }
    let Some(arguments) = node.parent().filter(|parent| parent.kind() == "token_tree") else { return false };
    let operand_count = match get_macro_name(arguments)
        .map(|name| name.trim_start_matches("debug_").trim_start_matches("prop_"))
    {
        Some("assert") => 1,
        Some("assert_eq" | "assert_ne") => 2,
        Some("panic" | "unreachable" | "println" | "eprintln") => 0,
        Some(_) => return false,
        None => return arguments.previous_sibling().is_some_and(|name| matches!(name.text(), "expect" | "expect_err")),
    };
    // A comma may also separate generic arguments, so only a string starts the message.
    let comma_count =
        node.previous_siblings_and_comments().filter(|token| token.text() == ",").take(operand_count).count();
    let starts_argument = node.previous_sibling().is_some_and(|previous| matches!(previous.text(), "," | "("));
    node.is_string() && starts_argument && comma_count == operand_count
}
