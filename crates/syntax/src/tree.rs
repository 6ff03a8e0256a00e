//! The syntax tree, copied from tree-sitter into a vector in pre-order.
//!
//! A subtree is a contiguous slice and a parent is one lookup away, so no traversal needs recursion.

use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use crate::Language;

/// `SourceFile::parse` rejects a longer text.
pub const MAX_SOURCE_BYTES: usize = 4 << 20;
/// `SourceFile::parse` rejects a deeper tree.
pub const MAX_NESTING_DEPTH: usize = 1000;
/// Error recovery can take quadratic time on text that is not source code.
const PARSE_TIMEOUT: Duration = Duration::from_secs(30);

/// The text of a source file and its syntax tree.
#[derive(Clone)]
pub struct SourceFile {
    language: Language,
    text: String,
    nodes: Vec<NodeData>,
    has_syntax_errors: bool,
}

#[derive(Clone)]
struct NodeData {
    kind: &'static str,
    field: &'static str,
    range: Range<usize>,
    line: usize,
    end_line: usize,
    parent: Option<usize>,
    previous_sibling: Option<usize>,
    /// The index after the last descendant.
    end_index: usize,
}

impl SourceFile {
    /// Parses `text`, tolerating syntax errors. Returns `None` if `path` has no grammar, if `text` exceeds
    /// [`MAX_SOURCE_BYTES`] or [`MAX_NESTING_DEPTH`], or if the parser times out.
    pub fn parse(path: &str, text: &str) -> Option<Self> {
        Self::parse_as(Language::from_path(path)?, text)
    }

    pub(crate) fn parse_as(language: Language, text: &str) -> Option<Self> {
        if text.len() > MAX_SOURCE_BYTES {
            return None;
        }
        let tree = run_parser(language, text)?;
        let nodes = copy_nodes(&tree, language, text)?;
        Some(Self { language, text: text.to_owned(), nodes, has_syntax_errors: tree.root_node().has_error() })
    }

    pub fn get_text(&self) -> &str {
        &self.text
    }

    pub fn get_language(&self) -> Language {
        self.language
    }

    /// Whether the grammar rejects part of the text. A compiler that is newer than the grammar may accept it.
    pub fn has_syntax_errors(&self) -> bool {
        self.has_syntax_errors
    }

    pub(crate) fn get_root(&self) -> Node<'_> {
        Node { file: self, index: 0 }
    }
}

impl std::fmt::Debug for SourceFile {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "SourceFile({:?}, {} bytes)", self.language, self.text.len())
    }
}

fn run_parser(language: Language, text: &str) -> Option<tree_sitter::Tree> {
    let mut parser = tree_sitter::Parser::new();
    parser.set_language(language.get_grammar()).ok()?;
    let start = Instant::now();
    let mut check_timeout = |_: &tree_sitter::ParseState| {
        if start.elapsed() > PARSE_TIMEOUT { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = tree_sitter::ParseOptions::new().progress_callback(&mut check_timeout);
    let mut read_bytes = |offset: usize, _| text.as_bytes().get(offset..).unwrap_or_default();
    parser.parse_with_options(&mut read_bytes, None, Some(options))
}

/// Returns `None` if `tree` is deeper than `MAX_NESTING_DEPTH`.
fn copy_nodes(tree: &tree_sitter::Tree, language: Language, text: &str) -> Option<Vec<NodeData>> {
    let grammar = language.get_grammar();
    let mut nodes = Vec::new();
    let mut ancestors = Vec::new();
    let mut previous_sibling = None;
    let mut cursor = tree.walk();
    loop {
        let node = cursor.node();
        let kind = if node.is_named() { grammar.node_kind_for_id(node.kind_id()) } else { None };
        let field = cursor.field_id().and_then(|id| grammar.field_name_for_id(id.get()));
        nodes.push(NodeData {
            kind: kind.unwrap_or_default(),
            field: field.unwrap_or_default(),
            range: text.floor_char_boundary(node.start_byte())..text.floor_char_boundary(node.end_byte()),
            line: node.start_position().row + 1,
            end_line: node.end_position().row + 1,
            parent: ancestors.last().copied(),
            previous_sibling,
            end_index: nodes.len() + 1,
        });
        let mut index = nodes.len() - 1;
        if cursor.goto_first_child() {
            ancestors.push(index);
            if ancestors.len() > MAX_NESTING_DEPTH {
                return None;
            }
            previous_sibling = None;
            continue;
        }
        while !cursor.goto_next_sibling() {
            let Some(parent) = ancestors.pop() else { return Some(nodes) };
            cursor.goto_parent();
            nodes[parent].end_index = nodes.len();
            index = parent;
        }
        previous_sibling = Some(index);
    }
}

/// A node of a `SourceFile`. Navigation skips comments unless it says otherwise.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    file: &'a SourceFile,
    /// The position in pre-order.
    pub index: usize,
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl<'a> Node<'a> {
    fn data(self) -> &'a NodeData {
        &self.file.nodes[self.index]
    }

    fn with_index(self, index: usize) -> Self {
        Self { file: self.file, index }
    }

    pub fn file(self) -> &'a SourceFile {
        self.file
    }

    pub fn language(self) -> Language {
        self.file.language
    }

    /// The name of the grammar rule. Empty for keywords and punctuation.
    pub fn kind(self) -> &'static str {
        self.data().kind
    }

    /// The role of this node in its parent. Empty if the grammar names none.
    pub fn field(self) -> &'static str {
        self.data().field
    }

    pub fn range(self) -> Range<usize> {
        self.data().range.clone()
    }

    pub fn start(self) -> usize {
        self.data().range.start
    }

    pub fn end(self) -> usize {
        self.data().range.end
    }

    /// The 1-based line on which the node starts.
    pub fn line(self) -> usize {
        self.data().line
    }

    pub fn end_line(self) -> usize {
        self.data().end_line
    }

    pub fn text(self) -> &'a str {
        &self.file.text[self.range()]
    }

    pub fn parent(self) -> Option<Self> {
        self.data().parent.map(|index| self.with_index(index))
    }

    pub fn parent_kind(self) -> &'static str {
        self.parent().map_or("", Node::kind)
    }

    /// From the parent up to the root.
    pub fn ancestors(self) -> impl Iterator<Item = Node<'a>> {
        std::iter::successors(self.parent(), |node| node.parent())
    }

    /// This node and its descendants in pre-order, including comments.
    pub fn subtree(self) -> impl Iterator<Item = Node<'a>> {
        (self.index..self.data().end_index).map(move |index| self.with_index(index))
    }

    /// Like `subtree`, but omits the descendants of each node for which `should_descend` is false.
    pub fn walk(self, should_descend: impl Fn(Node<'a>) -> bool) -> impl Iterator<Item = Node<'a>> {
        std::iter::successors(Some(self), move |node| {
            let index = if should_descend(*node) { node.index + 1 } else { node.data().end_index };
            (index < self.data().end_index).then(|| self.with_index(index))
        })
    }

    pub fn contains(self, other: Self) -> bool {
        (self.index..self.data().end_index).contains(&other.index)
    }

    /// The named children, keywords and punctuation.
    pub fn children(self) -> impl Iterator<Item = Node<'a>> {
        let first_child = (!self.is_leaf()).then(|| self.with_index(self.index + 1));
        std::iter::successors(first_child, |node| node.next_sibling_or_comment()).filter(|node| !node.is_comment())
    }

    pub fn named_children(self) -> impl Iterator<Item = Node<'a>> {
        self.children().filter(|node| node.is_named())
    }

    pub fn get_child(self, field: &str) -> Option<Self> {
        self.children().find(|child| child.field() == field)
    }

    /// Returns the text of the child in `field`, or an empty string.
    pub fn get_child_text(self, field: &str) -> &'a str {
        self.get_child(field).map_or("", Node::text)
    }

    /// Returns the named child if there is exactly one.
    pub fn get_only_child(self) -> Option<Self> {
        let mut children = self.named_children();
        let first = children.next();
        if children.next().is_some() { None } else { first }
    }

    fn next_sibling_or_comment(self) -> Option<Self> {
        let index = self.data().end_index;
        (index < self.parent()?.data().end_index).then(|| self.with_index(index))
    }

    pub fn next_sibling(self) -> Option<Self> {
        self.next_siblings().next()
    }

    pub fn next_siblings(self) -> impl Iterator<Item = Node<'a>> {
        std::iter::successors(self.next_sibling_or_comment(), |node| node.next_sibling_or_comment())
            .filter(|node| !node.is_comment())
    }

    pub fn previous_sibling(self) -> Option<Self> {
        self.previous_siblings_and_comments().find(|node| !node.is_comment())
    }

    /// Nearest first.
    pub fn previous_siblings_and_comments(self) -> impl Iterator<Item = Node<'a>> {
        let get_previous = |node: &Self| node.data().previous_sibling.map(|index| node.with_index(index));
        std::iter::successors(get_previous(&self), get_previous)
    }

    /// Returns the expression inside any enclosing parentheses.
    pub fn strip_parentheses(self) -> Self {
        let mut node = self;
        while node.kind() == "parenthesized_expression"
            && let Some(inner) = node.get_only_child()
        {
            node = inner;
        }
        node
    }

    pub fn is_named(self) -> bool {
        !self.kind().is_empty()
    }

    pub fn is_leaf(self) -> bool {
        self.data().end_index == self.index + 1
    }

    pub fn is_comment(self) -> bool {
        matches!(self.kind(), "comment" | "line_comment" | "block_comment" | "html_comment" | "line_continuation")
    }

    pub fn is_identifier(self) -> bool {
        let is_name = self.kind().contains("identifier") || self.kind() == "label_name";
        is_name && self.is_leaf()
    }

    pub fn is_number(self) -> bool {
        let kind = self.kind();
        matches!(kind, "integer" | "float" | "number" | "int_literal" | "float_literal" | "imaginary_literal")
            || kind.ends_with("integer_literal")
            || kind.ends_with("floating_point_literal")
    }

    pub fn is_string(self) -> bool {
        matches!(
            self.kind(),
            "string" | "template_string" | "string_literal" | "raw_string_literal" | "interpreted_string_literal"
        )
    }

    pub fn is_character(self) -> bool {
        matches!(self.kind(), "char_literal" | "rune_literal" | "character_literal")
    }

    pub fn is_boolean(self) -> bool {
        matches!(self.kind(), "true" | "false" | "boolean_literal")
    }

    pub fn is_literal(self) -> bool {
        self.is_number() || self.is_string() || self.is_character() || self.is_boolean() || self.kind() == "regex"
    }

    /// A function, method, constructor or closure.
    pub fn is_function(self) -> bool {
        matches!(
            self.kind(),
            "function_definition"
                | "lambda"
                | "function_declaration"
                | "function_expression"
                | "generator_function"
                | "generator_function_declaration"
                | "arrow_function"
                | "method_definition"
                | "function_item"
                | "closure_expression"
                | "method_declaration"
                | "func_literal"
                | "constructor_declaration"
                | "compact_constructor_declaration"
                | "lambda_expression"
        )
    }

    pub fn find_enclosing_function(self) -> Option<Self> {
        self.ancestors().find(|node| node.is_function())
    }
}
