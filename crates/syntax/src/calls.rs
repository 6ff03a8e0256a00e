//! One view of a call in every language.

use crate::tree::Node;

/// A function call, method call or Rust macro invocation.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub node: Node<'a>,
}

impl<'a> Call<'a> {
    pub fn from_node(node: Node<'a>) -> Option<Self> {
        let is_call = matches!(node.kind(), "call" | "call_expression" | "method_invocation" | "macro_invocation");
        is_call.then_some(Self { node })
    }

    /// Lists the names along the callee from left to right: `["a", "b", "c"]` for `a.b(x).c(y)`.
    pub fn list_names(self) -> Vec<&'a str> {
        let mut names = Vec::new();
        let mut next = Some(self.node);
        while let Some(node) = next {
            if node.is_leaf() || node.is_literal() {
                names.push(node.text());
                break;
            }
            names.extend(get_member_name(node).map(Node::text));
            next = ["function", "macro", "object", "operand", "value", "path"]
                .iter()
                .find_map(|field| node.get_child(field));
        }
        names.reverse();
        names
    }

    /// Returns the last name of the callee.
    pub fn get_name_node(self) -> Option<Node<'a>> {
        let callee = self.get_callee();
        if callee.is_identifier() { Some(callee) } else { get_member_name(callee) }
    }

    pub fn get_name(self) -> &'a str {
        self.get_name_node().map_or("", Node::text)
    }

    /// Returns `x` for `x.method()`.
    pub fn get_receiver(self) -> Option<Node<'a>> {
        let callee = self.get_callee();
        ["object", "operand", "value"].iter().find_map(|field| callee.get_child(field))
    }

    /// Empty for a macro invocation, whose arguments are not parsed.
    pub fn list_arguments(self) -> Vec<Node<'a>> {
        match self.node.get_child("arguments") {
            Some(list) if is_argument_list(list) => list.named_children().collect(),
            Some(argument) => vec![argument],
            None => Vec::new(),
        }
    }

    /// Java has no node for the callee, so there it is the call itself.
    fn get_callee(self) -> Node<'a> {
        self.node.get_child("function").or_else(|| self.node.get_child("macro")).unwrap_or(self.node)
    }

    /// Returns the title if this is a JavaScript test or suite, such as `it("title", () => {})`.
    pub fn get_test_title(self) -> Option<Node<'a>> {
        if !self.node.language().is_ecmascript() {
            return None;
        }
        let arguments = self.list_arguments();
        let title = *arguments.first()?;
        let has_callback = arguments.iter().skip(1).any(|argument| argument.is_function());
        let names = self.list_names();
        let is_test_function = |name: &&str| TEST_FUNCTIONS.contains(name) || SUITE_FUNCTIONS.contains(name);
        let is_test = if names.first().is_some_and(is_test_function) {
            has_callback || title.is_string() && !matches!(self.get_name(), "each" | "for")
        } else {
            // As in `t.test(..)` and `QUnit.test(..)`, but not `pattern.test(text)`.
            has_callback && names.get(1).is_some_and(is_test_function)
        };
        is_test.then_some(title)
    }

    pub fn is_test_suite(self) -> bool {
        self.list_names().iter().any(|name| SUITE_FUNCTIONS.contains(name))
    }
}

const TEST_FUNCTIONS: &[&str] = &["it", "test", "specify", "xit", "xtest", "fit"];
const SUITE_FUNCTIONS: &[&str] = &["describe", "suite", "context", "xdescribe", "fdescribe"];

pub(crate) fn is_argument_list(node: Node) -> bool {
    matches!(node.kind(), "arguments" | "argument_list")
}

fn get_member_name<'a>(node: Node<'a>) -> Option<Node<'a>> {
    match node.kind() {
        "attribute" => node.get_child("attribute"),
        "member_expression" => node.get_child("property"),
        "field_expression" | "selector_expression" | "field_access" => node.get_child("field"),
        "scoped_identifier" | "method_invocation" => node.get_child("name"),
        _ => None,
    }
}

/// Returns the name of the Rust macro whose arguments are `token_tree`, also if it is nested in another macro.
pub(crate) fn get_macro_name<'a>(token_tree: Node<'a>) -> Option<&'a str> {
    let exclamation_mark = token_tree.previous_sibling().filter(|node| node.text() == "!")?;
    exclamation_mark.previous_sibling()?.text().rsplit("::").next()
}

/// Whether `node` imports or re-exports a module.
pub(crate) fn is_import(node: Node) -> bool {
    match node.kind() {
        "import_statement" | "import_from_statement" | "future_import_statement" | "import_declaration" => true,
        "use_declaration" | "extern_crate_declaration" | "package_clause" | "package_declaration" => true,
        "export_statement" => node.get_child("source").is_some(),
        _ => {
            let callee = node.get_child_text("function");
            matches!(callee, "require" | "import" | "__import__" | "importlib.import_module")
        }
    }
}
