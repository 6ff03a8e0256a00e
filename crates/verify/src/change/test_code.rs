//! Which tests a change adds, edits or removes, by their syntax trees.

use std::collections::{BTreeSet, HashSet};

use agent_syntax::{Definition, DefinitionKind, SourceFile};

use super::{Change, ChangedFile};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Old,
    New,
}

/// The tests, fixtures and helpers in one version of the changed files.
pub(crate) struct TestDefinitions {
    entries: Vec<Entry>,
}

struct Entry {
    definition: Definition,
    file_index: usize,
    text: String,
    /// The other version has no such definition, or this one uses or lies within a definition of which that holds.
    is_changed: bool,
}

impl Change {
    pub(crate) fn list_test_definitions(&self, side: Side) -> TestDefinitions {
        let other_side = if side == Side::Old { Side::New } else { Side::Old };
        let other_entries = self.list_test_entries(other_side);
        // Paths are not compared, so a definition that only moved is unchanged.
        let other_keys: HashSet<_> =
            other_entries.iter().map(|entry| (entry.definition.name.as_str(), entry.definition.hash)).collect();
        let mut entries = self.list_test_entries(side);
        for entry in &mut entries {
            entry.is_changed = !other_keys.contains(&(entry.definition.name.as_str(), entry.definition.hash));
        }
        while mark_dependents(&mut entries) {}
        TestDefinitions { entries }
    }

    /// The names that source files define after the change and not before it, tests within them included.
    pub(crate) fn list_new_source_names(&self) -> BTreeSet<String> {
        let list_names = |side: Side| -> BTreeSet<String> {
            let source_files = self.list_files().filter(|file| !file.is_test);
            let definitions =
                source_files.filter_map(|file| file.get_syntax(side)).flat_map(SourceFile::list_definitions);
            definitions.map(|definition| definition.name).collect()
        };
        &list_names(Side::New) - &list_names(Side::Old)
    }

    /// The distinct literal values in the changed test files.
    pub(crate) fn list_test_data(&self, side: Side) -> BTreeSet<String> {
        let mut literals = BTreeSet::new();
        for file in self.list_files() {
            let Some(syntax) = file.get_syntax(side) else { continue };
            if file.is_test_on(side) {
                literals.append(&mut syntax.list_data_literals(None));
            } else {
                literals.append(&mut syntax.list_data_literals(Some(&syntax.list_test_ranges())));
            }
        }
        literals
    }

    fn list_test_entries(&self, side: Side) -> Vec<Entry> {
        let mut entries = Vec::new();
        for (file_index, file) in self.list_files().enumerate() {
            let Some(syntax) = file.get_syntax(side) else { continue };
            for definition in syntax.list_definitions() {
                if file.is_test_on(side) || definition.is_test_only {
                    let is_container = matches!(definition.kind, DefinitionKind::Suite | DefinitionKind::Type);
                    let text = if is_container { "" } else { &syntax.get_text()[definition.range.clone()] };
                    entries.push(Entry { text: text.to_owned(), definition, file_index, is_changed: false });
                }
            }
        }
        entries
    }
}

impl<'a> ChangedFile<'a> {
    fn get_syntax(&self, side: Side) -> Option<&'a SourceFile> {
        if side == Side::Old { self.old_syntax } else { self.new_syntax }
    }

    fn is_test_on(&self, side: Side) -> bool {
        if side == Side::Old { self.was_test } else { self.is_test }
    }
}

/// Marks the entries that use a changed one or lie within one. Returns whether it marked any.
fn mark_dependents(entries: &mut [Entry]) -> bool {
    let is_container = |entry: &Entry| matches!(entry.definition.kind, DefinitionKind::Suite | DefinitionKind::Type);
    let changed_entries = || entries.iter().filter(|entry| entry.is_changed);
    let changed_names: HashSet<_> = changed_entries().map(|entry| &entry.definition.name).collect();
    let changed_containers: Vec<_> = changed_entries().filter(|entry| is_container(entry)).collect();
    let is_dependent = |entry: &Entry| {
        let encloses_entry = |container: &&Entry| {
            container.file_index == entry.file_index
                && container.definition.range.contains(&entry.definition.range.start)
        };
        // A class mentions its methods, and a new method changes none of the others.
        let uses_changed_name =
            !is_container(entry) && entry.definition.identifiers.iter().any(|name| changed_names.contains(name));
        uses_changed_name || changed_containers.iter().any(encloses_entry)
    };
    let indices: Vec<_> =
        (0..entries.len()).filter(|index| !entries[*index].is_changed && is_dependent(&entries[*index])).collect();
    for index in &indices {
        entries[*index].is_changed = true;
    }
    !indices.is_empty()
}

impl TestDefinitions {
    pub fn list_changed_names(&self) -> BTreeSet<&str> {
        self.entries.iter().filter(|entry| entry.is_changed).map(|entry| entry.definition.name.as_str()).collect()
    }

    /// The changed functions that assert, that nothing calls, and whose names are no templates.
    pub fn list_changed_test_names(&self) -> BTreeSet<&str> {
        let used_names: HashSet<_> = self
            .entries
            .iter()
            .flat_map(|entry| entry.definition.identifiers.iter().filter(|name| **name != entry.definition.name))
            .collect();
        let changed_definitions = self.entries.iter().filter(|entry| entry.is_changed).map(|entry| &entry.definition);
        let is_test = |definition: &&Definition| {
            definition.kind == DefinitionKind::Function
                && definition.has_assertion
                && !used_names.contains(&definition.name)
                && !definition.name.contains(['$', '%', '+'])
        };
        changed_definitions.filter(is_test).map(|definition| definition.name.as_str()).collect()
    }

    /// What the changed definitions mention, themselves or through the helpers that they use.
    pub fn list_changed_identifiers(&self) -> BTreeSet<&str> {
        let changed_entries = self.entries.iter().filter(|entry| entry.is_changed && !entry.text.is_empty());
        let mut identifiers: BTreeSet<_> =
            changed_entries.flat_map(|entry| &entry.definition.identifiers).map(String::as_str).collect();
        let helpers: Vec<_> =
            self.entries.iter().filter(|entry| identifiers.contains(entry.definition.name.as_str())).collect();
        identifiers.extend(helpers.iter().flat_map(|entry| &entry.definition.identifiers).map(String::as_str));
        identifiers
    }

    /// The source of the tests called `name`, and of the definitions that they use.
    pub fn get_source(&self, name: &str) -> String {
        self.list_test_and_helpers(name).iter().flat_map(|entry| [entry.text.as_str(), "\n"]).collect()
    }

    /// False only if a test called `name` is here, and neither it nor a helper that it uses has an assertion.
    pub fn may_assert(&self, name: &str) -> bool {
        let entries = self.list_test_and_helpers(name);
        entries.is_empty() || entries.iter().any(|entry| entry.definition.has_assertion)
    }

    /// The same for any changed definition, for a runner that names no tests.
    pub fn may_any_assert(&self) -> bool {
        let names = self.list_changed_names();
        names.is_empty() || names.into_iter().any(|name| self.may_assert(name))
    }

    fn list_test_and_helpers(&self, name: &str) -> Vec<&Entry> {
        let mut entries: Vec<_> = self.entries.iter().filter(|entry| entry.definition.name == name).collect();
        let identifiers: HashSet<_> = entries.iter().flat_map(|entry| &entry.definition.identifiers).collect();
        let is_helper = |entry: &&Entry| entry.definition.name != name && identifiers.contains(&entry.definition.name);
        entries.extend(self.entries.iter().filter(is_helper));
        entries
    }
}
