//! Rust keeps tests in the files that they test. This module separates the two.

use std::ops::Range;

use crate::tree::Node;
use crate::{Language, SourceFile};

/// An item that is compiled only for tests.
struct TestItem<'a> {
    node: Node<'a>,
    /// Includes attributes and doc comments.
    range: Range<usize>,
    /// The enclosing modules, impl blocks and traits, outermost first.
    path: Vec<String>,
}

struct Edit {
    range: Range<usize>,
    replacement: String,
}

impl SourceFile {
    /// Lists, in order, the byte ranges of Rust's test-only items with their attributes and doc comments.
    /// Empty for other languages.
    pub fn list_test_ranges(&self) -> Vec<Range<usize>> {
        list_test_items(self).into_iter().map(|item| item.range).collect()
    }

    /// Returns the text with the test-only items of `other` in place of its own. Each goes into the inline module or
    /// impl block with the same path, and is dropped if there is none.
    pub fn replace_test_items(&self, other: &SourceFile) -> String {
        let mut old_items = list_test_items(self);
        let new_items = list_test_items(other);
        let is_same = |(old, new): (&TestItem, &TestItem)| old.path == new.path && old.get_text() == new.get_text();
        if old_items.len() == new_items.len() && old_items.iter().zip(&new_items).all(is_same) {
            return self.get_text().to_owned();
        }
        if new_items.first().is_some_and(|item| item.node.parent().is_none()) {
            return other.get_text().to_owned();
        }
        let mut edits = Vec::new();
        for item in &new_items {
            let text = item.get_text();
            if let Some(index) = old_items.iter().position(|old| old.has_same_name(item)) {
                edits.push(Edit { range: old_items.remove(index).range, replacement: text.to_owned() });
            } else if let Some(offset) = find_insertion_offset(self, item) {
                edits.push(Edit { range: offset..offset, replacement: format!("\n{text}\n") });
            }
        }
        edits.extend(old_items.into_iter().map(|item| Edit { range: item.range, replacement: String::new() }));
        apply_edits(self.get_text(), edits)
    }
}

impl TestItem<'_> {
    fn get_text(&self) -> &str {
        &self.node.file().get_text()[self.range.clone()]
    }

    fn has_same_name(&self, other: &TestItem) -> bool {
        self.path == other.path && format_item_name(self.node) == format_item_name(other.node)
    }
}

/// Whether `node` lies in one of `ranges`, which are sorted and disjoint.
pub(crate) fn is_within(ranges: &[Range<usize>], node: Node) -> bool {
    let index = ranges.partition_point(|range| range.end <= node.start());
    ranges.get(index).is_some_and(|range| range.start <= node.start() && node.end() <= range.end)
}

fn list_test_items(file: &SourceFile) -> Vec<TestItem<'_>> {
    if file.get_language() != Language::Rust {
        return Vec::new();
    }
    let root = file.get_root();
    if has_inner_test_attribute(root) {
        return vec![TestItem { node: root, range: 0..file.get_text().len(), path: Vec::new() }];
    }
    let mut items = Vec::new();
    for node in walk_items(root).filter(|node| is_test_item(*node)) {
        let start = list_attributes(node).first().map_or(node.start(), |first| first.start());
        let semicolon = node.next_sibling().filter(|next| next.kind() == "empty_statement");
        let end = semicolon.unwrap_or(node).end();
        items.push(TestItem { node, range: start..end, path: get_item_path(node) });
    }
    items
}

/// Visits the items at any module depth, but nothing inside a function or a test-only item.
fn walk_items<'a>(root: Node<'a>) -> impl Iterator<Item = Node<'a>> {
    root.walk(move |node| node == root || node.kind() == "declaration_list" || is_scope(node) && !is_test_item(node))
}

fn is_scope(node: Node) -> bool {
    matches!(node.kind(), "mod_item" | "impl_item" | "trait_item" | "foreign_mod_item")
}

fn is_test_item(node: Node) -> bool {
    if !node.is_named() || node.is_comment() || node.kind() == "attribute_item" {
        return false;
    }
    list_attributes(node).into_iter().any(is_test_attribute)
        || node.kind() == "mod_item" && node.get_child("body").is_some_and(has_inner_test_attribute)
}

fn has_inner_test_attribute(body: Node) -> bool {
    body.children().any(|child| child.kind() == "inner_attribute_item" && is_test_attribute(child))
}

/// Lists, in order, the attributes, decorators and doc comments that are siblings of `item` and apply to it.
pub(crate) fn list_attributes<'a>(item: Node<'a>) -> Vec<Node<'a>> {
    let is_attribute = |node: &Node| matches!(node.kind(), "attribute_item" | "decorator");
    let mut attributes: Vec<_> = item
        .previous_siblings_and_comments()
        .take_while(|node| is_attribute(node) || node.is_comment())
        .filter(|node| is_attribute(node) || node.get_child("outer").is_some())
        .collect();
    attributes.reverse();
    attributes
}

fn is_test_attribute(item: Node) -> bool {
    let Some(attribute) = item.named_children().find(|child| child.kind() == "attribute") else { return false };
    let path = attribute.children().next().map_or("", Node::text);
    match path.rsplit("::").next().unwrap_or(path).trim() {
        "cfg" => attribute.get_child("arguments").is_some_and(requires_test),
        "test" | "rstest" | "test_case" | "test_matrix" | "bench" | "quickcheck" | "proptest" => true,
        name => name.ends_with("_test"),
    }
}

/// Whether the `cfg` `predicate` contains `test`, directly or nested only in `all(..)`.
fn requires_test(predicate: Node) -> bool {
    let is_conjunction =
        |node: Node| node == predicate || node.previous_sibling().is_some_and(|name| name.text() == "all");
    predicate.walk(is_conjunction).any(|node| node.is_identifier() && node.text() == "test")
}

fn get_item_path(item: Node) -> Vec<String> {
    let mut path: Vec<_> = item.ancestors().filter(|node| is_scope(*node)).map(format_item_name).collect();
    path.reverse();
    path
}

fn format_item_name(item: Node) -> String {
    let name = match item.kind() {
        "impl_item" => format!("{} for {}", item.get_child_text("trait"), item.get_child_text("type")),
        _ => item.get_child_text("name").to_owned(),
    };
    format!("{} {name}", item.kind())
}

/// Returns the offset in `file` for `item`, or `None` if `file` lacks its module. A macro is visible only after its
/// definition, so items that define macros go first and all others last.
fn find_insertion_offset(file: &SourceFile, item: &TestItem) -> Option<usize> {
    let root = file.get_root();
    let body = if item.path.is_empty() {
        root
    } else {
        walk_items(root).find(|node| node.kind() == "declaration_list" && get_item_path(*node) == item.path)?
    };
    let defines_macros = item.node.kind() == "macro_definition"
        || list_attributes(item.node).iter().any(|attribute| attribute.text().contains("macro_use"));
    let first_item = body.named_children().find(|child| !matches!(child.kind(), "inner_attribute_item" | "shebang"));
    if defines_macros && let Some(first_item) = first_item {
        return Some(list_attributes(first_item).first().unwrap_or(&first_item).start());
    }
    if body == root { Some(file.get_text().len()) } else { body.children().last().map(Node::start) }
}

fn apply_edits(text: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|edit| (edit.range.start, edit.range.end));
    let mut result = String::new();
    let mut offset = 0;
    for edit in edits {
        result.push_str(&text[offset..edit.range.start.max(offset)]);
        result.push_str(&edit.replacement);
        offset = edit.range.end.max(offset);
    }
    result.push_str(&text[offset..]);
    result
}
