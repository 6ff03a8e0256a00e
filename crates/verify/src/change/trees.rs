//! The trees that mix a change with its base.

use std::path::Path;

use agent_git::{Edit, Oid, Repo};
use agent_syntax::{Language, SourceFile, append_as_comments};
use agent_toolchains::{is_lock_file, is_manifest};

use super::renames::apply_renames;
use super::{Change, ChangedFile};
use crate::{Rename, Result};

/// Which version of the manifests and lock files a tree with the base's code gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manifests {
    /// New tests may need a new dependency.
    Changed,
    Base,
}

impl Change {
    /// The new code with exactly the base's tests, in which `renames` are made.
    pub async fn build_tree_with_base_tests(&self, repo: &Repo, renames: &[Rename]) -> Result<Oid> {
        let mut edits = Vec::new();
        for file in self.list_files() {
            let versions = file.versions;
            let renamed_text = apply_renames(&versions.old, renames);
            if file.is_test && versions.path != versions.old_path {
                edits.push((versions.path.clone(), Edit::AsIn(&self.base_tree)));
            }
            if file.was_test && renamed_text == versions.old {
                edits.push((versions.old_path.clone(), Edit::AsIn(&self.base_tree)));
            } else if file.was_test {
                edits.push((versions.old_path.clone(), Edit::Text(renamed_text)));
            } else if file.may_have_inline_tests()
                && !versions.new.is_empty()
                && let Some(new_syntax) = file.new_syntax
                && let Some(old_syntax) = SourceFile::parse(&versions.path, &renamed_text)
            {
                let text = new_syntax.replace_test_items(&old_syntax);
                if text != versions.new {
                    edits.push((versions.path.clone(), Edit::Text(text)));
                }
            }
        }
        Ok(repo.edit_tree(&self.tree, edits).await?)
    }

    /// The base's code with the new tests.
    pub async fn build_tree_with_base_code(&self, repo: &Repo, manifests: Manifests) -> Result<Oid> {
        let edits = self.list_files().flat_map(|file| self.list_code_reverts(file, manifests));
        Ok(repo.edit_tree(&self.tree, edits.collect()).await?)
    }

    /// The same, with the added lines of each source file as comments at its end. A test that only searches the source
    /// for those lines passes on this tree, and so is no witness.
    pub(crate) async fn build_witness_tree(&self, repo: &Repo, manifests: Manifests) -> Result<Oid> {
        let mut edits = Vec::new();
        for file in self.list_files() {
            let mut reverts = self.list_code_reverts(file, manifests);
            if let Some(language) = Language::from_path(&file.versions.path)
                && !file.versions.old.is_empty()
                && file.versions.path == file.versions.old_path
                && let [(_, edit)] = &mut reverts[..]
            {
                let text = if let Edit::Text(text) = edit { text.as_str() } else { &file.versions.old };
                let added_lines: Vec<_> = file.diff.added.iter().map(|(_, line)| line.as_str()).collect();
                *edit = Edit::Text(append_as_comments(language, text, &added_lines));
            }
            edits.append(&mut reverts);
        }
        Ok(repo.edit_tree(&self.tree, edits).await?)
    }

    /// The new tree with other text, but the same behaviour, on each changed line of code, and with the removed lines
    /// as comments. A test that fails on this tree reads the source text.
    pub(crate) async fn build_respaced_tree(&self, repo: &Repo) -> Result<Oid> {
        let mut edits = Vec::new();
        for file in self.list_code_files().filter(|file| !file.versions.new.is_empty()) {
            let path = &file.versions.path;
            let (Some(syntax), Some(language)) = (file.new_syntax, Language::from_path(path)) else { continue };
            let removed_lines: Vec<_> = file.diff.removed.iter().map(String::as_str).collect();
            let text = syntax.respace_lines(&file.list_added_line_numbers());
            edits.push((path.clone(), Edit::Text(append_as_comments(language, &text, &removed_lines))));
        }
        Ok(repo.edit_tree(&self.tree, edits).await?)
    }

    /// `tree` with this change's version of each test that it touches.
    pub(crate) async fn overlay_tests(&self, repo: &Repo, tree: &Oid) -> Result<Oid> {
        let mut edits = Vec::new();
        for file in self.list_files().filter(|file| file.diff.change != agent_git::Change::Deleted) {
            let path = &file.versions.path;
            if file.is_test {
                edits.push((path.clone(), Edit::AsIn(&self.tree)));
            } else if file.may_have_inline_tests()
                && let Some(tests) = file.new_syntax
                && let [text] = &repo.texts(vec![(tree, path)]).await?[..]
                && !text.is_empty()
                && let Some(code) = SourceFile::parse(path, text)
            {
                edits.push((path.clone(), Edit::Text(code.replace_test_items(tests))));
            }
        }
        Ok(repo.edit_tree(tree, edits).await?)
    }

    fn list_code_reverts(&self, file: ChangedFile, manifests: Manifests) -> Vec<(String, Edit<'_>)> {
        let versions = file.versions;
        if file.may_have_inline_tests()
            && !versions.old.is_empty()
            && !versions.new.is_empty()
            && versions.path == versions.old_path
            && let (Some(old_syntax), Some(new_syntax)) = (file.old_syntax, file.new_syntax)
        {
            return vec![(versions.path.clone(), Edit::Text(old_syntax.replace_test_items(new_syntax)))];
        }
        let is_dependency_file = |path: &str| is_manifest(Path::new(path)) || is_lock_file(Path::new(path));
        let mut paths = Vec::new();
        if !file.was_test {
            paths.push(&versions.old_path);
        }
        if !file.is_test && versions.path != versions.old_path {
            paths.push(&versions.path);
        }
        paths.retain(|path| manifests == Manifests::Base || !is_dependency_file(path));
        paths.into_iter().map(|path| (path.clone(), Edit::AsIn(&self.base_tree))).collect()
    }
}
