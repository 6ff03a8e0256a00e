//! The named definitions of a file.

use std::collections::{BTreeSet, HashSet};
use std::ops::{Range, RangeInclusive};

use crate::assertions::{is_assertion, is_panic};
use crate::calls::{Call, is_import};
use crate::comments::is_documentation;
use crate::hash::hash_nodes;
use crate::test_items::{is_within, list_attributes};
use crate::tree::Node;
use crate::{Language, SourceFile, strings};

/// `hash`, `identifiers` and `has_assertion` cover the definition's own code, without nested listed definitions.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Definition {
    pub name: String,
    /// With the enclosing scopes: `Class.method`, `module::Type::method`, `<Type as Trait>::method`, `suite > title`.
    pub qualified_name: String,
    pub kind: DefinitionKind,
    /// 1-based.
    pub lines: RangeInclusive<usize>,
    /// Includes decorators and attributes.
    pub range: Range<usize>,
    /// Ignores the same differences as [`SourceFile::hash_code`].
    pub hash: u64,
    /// The identifiers that it mentions, other than the one that declares its name.
    pub identifiers: BTreeSet<String>,
    /// Whether it lies in [`SourceFile::list_test_ranges`].
    pub is_test_only: bool,
    pub has_assertion: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum DefinitionKind {
    Function,
    Type,
    Variable,
    Suite,
}

/// A name that a node declares.
struct Declaration<'a> {
    node: Node<'a>,
    name_node: Node<'a>,
    kind: DefinitionKind,
}

impl SourceFile {
    /// Lists, in order, the functions, methods, types, non-local variables, Rust item-level macros and JavaScript tests.
    pub fn list_definitions(&self) -> Vec<Definition> {
        let declarations: Vec<_> = self.get_root().subtree().flat_map(list_declarations).collect();
        let root_indices: HashSet<_> =
            declarations.iter().flat_map(|declaration| list_roots(declaration.node)).map(|root| root.index).collect();
        let test_ranges = self.list_test_ranges();
        declarations.iter().map(|declaration| create_definition(declaration, &root_indices, &test_ranges)).collect()
    }
}

fn create_definition(
    declaration: &Declaration,
    root_indices: &HashSet<usize>,
    test_ranges: &[Range<usize>],
) -> Definition {
    let roots = list_roots(declaration.node);
    let first = roots[0];
    let last = roots[roots.len() - 1];
    let is_nested = |node: Node| root_indices.contains(&node.index) && !roots.contains(&node);
    let is_test_only = is_within(test_ranges, declaration.node);
    let mut identifiers = BTreeSet::new();
    let mut has_assertion = false;
    for node in roots.iter().flat_map(|root| root.walk(|node| !is_nested(node) && !is_documentation(node))) {
        if is_nested(node) {
            continue;
        }
        if node.is_identifier() && node != declaration.name_node {
            identifiers.insert(node.text().to_owned());
        }
        has_assertion = has_assertion || is_assertion(node) || is_test_only && is_panic(node);
    }
    Definition {
        name: format_name(declaration.name_node),
        qualified_name: format_qualified_name(declaration),
        kind: declaration.kind,
        lines: first.line()..=last.end_line(),
        range: first.start()..last.end(),
        hash: hash_nodes(&roots, &is_nested),
        identifiers,
        is_test_only,
        has_assertion,
    }
}

/// Lists the sibling nodes that make up the definition `node`: its attributes, then its whole statement.
fn list_roots<'a>(node: Node<'a>) -> Vec<Node<'a>> {
    let mut statement = node;
    while let Some(parent) = statement.parent() {
        let is_wrapper = match parent.kind() {
            "decorated_definition" | "export_statement" | "expression_statement" | "ambient_declaration" => true,
            "await_expression" => true,
            "lexical_declaration"
            | "variable_declaration"
            | "field_declaration"
            | "constant_declaration"
            | "type_declaration"
            | "const_declaration"
            | "var_declaration" => parent.named_children().filter(|child| child.kind() == node.kind()).nth(1).is_none(),
            _ => false,
        };
        if !is_wrapper {
            break;
        }
        statement = parent;
    }
    let mut roots = list_attributes(statement);
    roots.push(statement);
    roots
}

fn list_declarations<'a>(node: Node<'a>) -> Vec<Declaration<'a>> {
    if let Some(call) = Call::from_node(node)
        && let Some(title) = call.get_test_title()
    {
        let kind = if call.is_test_suite() { DefinitionKind::Suite } else { DefinitionKind::Function };
        return vec![Declaration { node, name_node: title, kind }];
    }
    let Some(kind) = classify_definition(node) else { return Vec::new() };
    let is_local_scope =
        |scope: Node| scope.is_function() || matches!(scope.kind(), "static_initializer" | "for_statement");
    if node.ancestors().any(is_local_scope) {
        return Vec::new();
    }
    list_name_nodes(node).into_iter().map(|name_node| Declaration { node, name_node, kind }).collect()
}

fn classify_definition(node: Node) -> Option<DefinitionKind> {
    match node.kind() {
        "function_definition"
        | "function_declaration"
        | "generator_function_declaration"
        | "method_definition"
        | "function_item"
        | "function_signature_item"
        | "macro_definition"
        | "method_declaration"
        | "constructor_declaration"
        | "compact_constructor_declaration" => Some(DefinitionKind::Function),
        "class_definition"
        | "class_declaration"
        | "abstract_class_declaration"
        | "interface_declaration"
        | "enum_declaration"
        | "record_declaration"
        | "annotation_type_declaration"
        | "type_alias_declaration"
        | "type_alias_statement"
        | "struct_item"
        | "enum_item"
        | "union_item"
        | "trait_item"
        | "type_item"
        | "type_spec"
        | "type_alias" => Some(DefinitionKind::Type),
        "const_item" | "static_item" | "const_spec" | "var_spec" => Some(DefinitionKind::Variable),
        "macro_invocation" => {
            let container = node.ancestors().find(|ancestor| ancestor.kind() != "expression_statement")?;
            matches!(container.kind(), "source_file" | "declaration_list").then_some(DefinitionKind::Function)
        }
        "variable_declarator" | "field_definition" | "public_field_definition" => {
            classify_value(node.get_child("value"))
        }
        "assignment" | "assignment_expression" => classify_value(node.get_child("right")),
        "pair" if node.language().is_ecmascript() => {
            classify_value(node.get_child("value")).filter(|kind| *kind != DefinitionKind::Variable)
        }
        _ if node.field() == "value" && node.parent_kind() == "export_statement" => classify_value(Some(node)),
        _ => None,
    }
}

/// Classifies a definition by the `value` that is assigned to it. An import defines nothing.
fn classify_value(value: Option<Node>) -> Option<DefinitionKind> {
    match value.map(Node::strip_parentheses) {
        Some(value) if value.is_function() => Some(DefinitionKind::Function),
        Some(value) if value.kind() == "class" => Some(DefinitionKind::Type),
        Some(value) if is_import(value) => None,
        _ => Some(DefinitionKind::Variable),
    }
}

fn list_name_nodes<'a>(node: Node<'a>) -> Vec<Node<'a>> {
    if node.kind() == "macro_invocation" {
        let mut tokens = node.children().last().into_iter().flat_map(Node::children);
        return Vec::from_iter(tokens.find(|token| token.is_identifier()).or_else(|| node.get_child("macro")));
    }
    if node.field() == "value" && node.parent_kind() == "export_statement" {
        // The keyword `default`.
        return Vec::from_iter(node.previous_sibling());
    }
    let mut names = Vec::new();
    for target in node.named_children().filter(|child| matches!(child.field(), "name" | "left" | "key" | "property")) {
        match target.kind() {
            "member_expression" => names.extend(target.get_child("property")),
            "attribute" => names.extend(target.get_child("attribute")),
            "subscript" | "subscript_expression" => {}
            kind if kind.contains("pattern") && !target.is_leaf() => {
                names.extend(target.subtree().filter(|name| name.is_identifier() && name.field() != "key"));
            }
            _ => names.push(target),
        }
    }
    names
}

fn format_name(name_node: Node) -> String {
    if name_node.is_string() {
        strings::normalize_content(name_node, strings::get_content(name_node))
    } else {
        name_node.text().to_owned()
    }
}

fn format_qualified_name(declaration: &Declaration) -> String {
    let node = declaration.node;
    let mut names = vec![format_name(declaration.name_node)];
    names.extend(find_owner_name(node).map(str::to_owned));
    names.extend(node.ancestors().filter_map(format_scope_name));
    names.reverse();
    match node.language() {
        Language::Rust => names.join("::"),
        _ if Call::from_node(node).is_some() => names.join(" > "),
        _ => names.join("."),
    }
}

/// Returns the receiver type of a Go method, or the object whose property a JavaScript assignment defines.
fn find_owner_name<'a>(node: Node<'a>) -> Option<&'a str> {
    if let Some(receiver) = node.get_child("receiver") {
        return receiver.subtree().find(|child| child.kind() == "type_identifier").map(Node::text);
    }
    let owner = node.get_child("left")?.get_child("object")?.text().trim_end_matches(".prototype");
    if matches!(owner, "module" | "exports" | "module.exports") { None } else { Some(owner) }
}

fn format_scope_name(scope: Node) -> Option<String> {
    match scope.kind() {
        "mod_item" | "internal_module" => Some(scope.get_child_text("name").to_owned()),
        "impl_item" => {
            let type_name = scope.get_child_text("type").split('<').next().unwrap_or_default();
            match scope.get_child("trait") {
                Some(implemented) => Some(format!("<{type_name} as {}>", implemented.text())),
                None => Some(type_name.to_owned()),
            }
        }
        _ => list_declarations(scope).first().map(|declaration| format_name(declaration.name_node)),
    }
}
