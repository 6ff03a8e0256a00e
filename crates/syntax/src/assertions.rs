//! Recognises the assertions of common test libraries.

use crate::Language;
use crate::calls::{Call, get_macro_name};
use crate::tree::Node;

const PYTHON_FUNCTIONS: &[&str] = &["raises", "warns", "deprecated_call", "fail", "failIf", "failUnless", "expect"];

/// The functions of `node:assert`, and the methods on the test context of AVA, tap and tape.
const JAVASCRIPT_FUNCTIONS: &str = "ok notOk is not true false truthy falsy fail equal equals notEqual deepEqual \
    deepEquals notDeepEqual strictEqual notStrictEqual deepStrictEqual notDeepStrictEqual same notSame strictSame like \
    match doesNotMatch regex notRegex throws throwsAsync notThrows notThrowsAsync doesNotThrow rejects doesNotReject \
    resolves snapshot matchSnapshot error ifError has type";

const GO_FAILURE_METHODS: &[&str] = &["Error", "Errorf", "Fatal", "Fatalf", "Fail", "FailNow"];
const TESTIFY_SUITE_METHODS: &[&str] =
    &["Equal", "NotEqual", "True", "False", "Nil", "NotNil", "NoError", "Contains", "Len"];

/// Whether `node` itself is an assertion.
pub(crate) fn is_assertion(node: Node) -> bool {
    match node.kind() {
        "assert_statement" => true,
        "raise_statement" | "throw_statement" => node.text().contains("AssertionError"),
        "property_identifier" => node.text() == "should",
        "attribute_item" => node.text().contains("should_panic"),
        "element_value_pair" => node.get_child_text("key") == "expected",
        "token_tree" => get_macro_name(node).is_some_and(|name| name.contains("assert")),
        "comment" if node.language() == Language::Go => {
            let text = node.text().trim_start_matches(['/', '*', ' ']).to_ascii_lowercase();
            text.starts_with("output:") || text.starts_with("unordered output:")
        }
        _ => Call::from_node(node).is_some_and(is_assertion_call),
    }
}

/// Whether `node` holds the arguments of a Rust macro that panics, which in a test is an assertion.
pub(crate) fn is_panic(node: Node) -> bool {
    node.kind() == "token_tree" && matches!(get_macro_name(node), Some("panic" | "unreachable"))
}

fn is_assertion_call(call: Call) -> bool {
    let names = call.list_names();
    if names.iter().any(|name| name.trim_start_matches('_').to_ascii_lowercase().starts_with("assert")) {
        return true;
    }
    let first_name = names.first().copied().unwrap_or_default();
    let name = call.get_name();
    match call.node.language() {
        Language::Python => PYTHON_FUNCTIONS.contains(&name),
        Language::Rust => matches!(name, "unwrap_err" | "expect_err"),
        Language::Java => matches!(name, "fail" | "expectThrows") || name.starts_with("verify"),
        Language::Go => {
            is_go_failure_call(call)
                || matches!(first_name, "require" | "is" | "qt" | "Expect" | "So")
                || names.iter().any(|name| matches!(*name, "Require" | "Expect"))
                || matches!(first_name, "s" | "suite") && TESTIFY_SUITE_METHODS.contains(&name)
        }
        _ => {
            let has_test_receiver = names.len() == 1 || matches!(first_name, "t" | "tt" | "st" | "tap" | "test");
            names.iter().any(|name| name.starts_with("expect") || *name == "should")
                || has_test_receiver && JAVASCRIPT_FUNCTIONS.split(' ').any(|function| function == name)
        }
    }
}

/// Whether `call` is `t.Errorf(..)` or similar, as opposed to `fmt.Errorf(..)` or `err.Error()`.
pub(crate) fn is_go_failure_call(call: Call) -> bool {
    let receiver = call.get_receiver().map_or("", Node::text);
    let is_test_context =
        matches!(receiver.rsplit('.').next(), Some("t" | "tt" | "tb" | "b" | "f" | "c" | "T" | "T()"));
    is_test_context && GO_FAILURE_METHODS.contains(&call.get_name())
}
