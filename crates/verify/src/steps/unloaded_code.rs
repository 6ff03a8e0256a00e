//! Faults that passing gates cannot rule out, since no compiler reads these files and no test need load them.

use std::collections::BTreeSet;
use std::path::Path;

use agent_core::pattern;
use agent_guard::Finding;
use agent_syntax::{Language, SourceFile};
use agent_toolchains::ProjectFiles;

use crate::Change;
use crate::change::ChangedFile;
use crate::plan::list_words;

const MAX_READ_FILE_COUNT: usize = 5_000;

/// `files` must be those of the changed tree.
pub(super) fn report_faults(change: &Change, files: &dyn ProjectFiles) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut removals = Vec::new();
    for file in change.list_files().filter(|file| !file.is_test) {
        if has_new_syntax_error(file) {
            findings.push(Finding::new("syntax-error", &file.versions.path, None, "it no longer parses"));
        }
        let names = list_removed_names(file);
        if let Some(module) = Path::new(&file.versions.old_path).file_stem().and_then(|stem| stem.to_str())
            && !names.is_empty()
        {
            removals.push((module, names));
        }
    }
    if removals.is_empty() {
        return findings;
    }
    let paths = files.list_paths().iter().filter_map(|path| path.to_str()).filter(|path| is_interpreted(path));
    for path in paths.take(MAX_READ_FILE_COUNT) {
        let text = files.read_lossy(path);
        for (module, names) in &removals {
            if let Some(name) = find_imported_name(&text, module, names) {
                let message = format!("it imports `{name}`, which the change removes from {module}");
                findings.push(Finding::new("dangling-import", path, None, message));
            }
        }
    }
    findings
}

/// TypeScript is left to its compiler, which also knows newer syntax than the grammar does.
fn is_interpreted(path: &str) -> bool {
    matches!(Language::from_path(path), Some(Language::Python | Language::JavaScript))
}

fn has_new_syntax_error(file: ChangedFile) -> bool {
    let versions = file.versions;
    if versions.path.ends_with(".json") {
        let is_json =
            |text: &str| serde_json::from_str::<serde::de::IgnoredAny>(text.trim_start_matches('\u{feff}')).is_ok();
        return is_json(&versions.old) && !versions.new.is_empty() && !is_json(&versions.new);
    }
    let has_errors = |syntax: Option<&SourceFile>| syntax.is_some_and(SourceFile::has_syntax_errors);
    is_interpreted(&versions.path)
        && !versions.old.is_empty()
        && !has_errors(file.old_syntax)
        && has_errors(file.new_syntax)
}

/// Top-level names that the old version defines and the new one does not even mention.
fn list_removed_names(file: ChangedFile) -> BTreeSet<String> {
    let Some(old_syntax) = file.old_syntax.filter(|_| is_interpreted(&file.versions.old_path)) else {
        return BTreeSet::new();
    };
    // A file that is gone may have become a package, and a wildcard may bring any name back.
    if file.versions.new.is_empty() || pattern!(r"import \*|export \*|\.\.\.require").is_match(&file.versions.new) {
        return BTreeSet::new();
    }
    let remaining_words: BTreeSet<_> = list_words(&file.versions.new).collect();
    let definitions =
        old_syntax.list_definitions().into_iter().filter(|definition| definition.qualified_name == definition.name);
    definitions.map(|definition| definition.name).filter(|name| !remaining_words.contains(name.as_str())).collect()
}

fn find_imported_name<'a>(text: &'a str, module: &str, names: &BTreeSet<String>) -> Option<&'a str> {
    let python = pattern!(r"(?m)^\s*from\s+(?<module>[0-9A-Za-z_.]+)\s+import\s+(?<names>\([^)]*|.*)");
    let javascript =
        pattern!(r#"\{(?<names>[^{}]*)\}\s*(?:from\s*|=\s*require\()['"](?<module>\.[^'"]*?)(?:\.[cm]?js)?['"]"#);
    let mut imports = python.captures_iter(text).chain(javascript.captures_iter(text));
    imports.find_map(|import| {
        if import["module"].rsplit(['.', '/']).next() != Some(module) {
            return None;
        }
        let items = import.name("names")?.as_str().split(',');
        items.filter_map(|item| list_words(item).next()).find(|name| names.contains(*name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_import_of_the_name_from_its_module_counts() {
        for (text, expected) in [
            ("from shop import add_tax, get_fee", true),
            ("from .shop import (\n    add_tax,\n    get_fee as fee,\n)", true),
            ("import { get_fee } from './lib/shop.js';", true),
            ("const { get_fee: fee } = require('../shop');", true),
            ("from fees import get_fee", false),
            ("from shop import compute_fee as get_fee", false),
            ("import { get_fee } from 'shop';", false),
        ] {
            assert_eq!(find_imported_name(text, "shop", &["get_fee".into()].into()).is_some(), expected, "{text}");
        }
    }
}
