//! Reads and makes trees and commits without a work tree, and brings a change into the user's.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::attributes::{Attributes, is_attributes_file};
use crate::command::records;
use crate::{Error, Oid, Repo, Result};

/// What becomes of one path in a new tree.
pub enum Edit<'e> {
    /// As it is in this tree, which may be not at all.
    AsIn(&'e Oid),
    /// The real content, which goes through the path's clean filter. An executable file stays one.
    Text(String),
}

impl Repo {
    /// `tree` with `edits` made.
    pub async fn edit_tree(&self, tree: &Oid, edits: Vec<(String, Edit<'_>)>) -> Result<Oid> {
        if edits.is_empty() {
            return Ok(tree.clone());
        }
        let folder = tempfile::tempdir().map_err(Error::at(std::env::temp_dir()))?;
        let git = self.git.clone().config(&["core.splitIndex=false", "core.sparseCheckout=false"]);
        let git = git.env("GIT_INDEX_FILE", folder.path().join("index"));
        git.run(&["read-tree", tree.as_str()]).await?;
        let texts = edits.iter().filter(|(_, edit)| matches!(edit, Edit::Text(_)));
        let text_paths: Vec<_> = texts.map(|(path, _)| PathBuf::from(path)).collect();
        let attributes = Attributes::read_from_index(&git, &text_paths).await?;
        let (mut listings, mut orders) = (HashMap::new(), Vec::new());
        for (path, edit) in edits {
            let entry = match edit {
                Edit::Text(text) => {
                    let listing =
                        git.run(&["ls-files", "--stage", "-z", "--", &format!(":(top,literal){path}")]).await?;
                    let mode = if listing.starts_with(b"100755") { "100755" } else { "100644" };
                    format!("{mode} {}", self.encode(&attributes, Path::new(&path), text.as_bytes()).await?)
                }
                Edit::AsIn(other) => {
                    if !listings.contains_key(other.as_str()) {
                        listings.insert(other.as_str(), self.entries(other).await?);
                    }
                    listings[other.as_str()]
                        .get(&path)
                        .cloned()
                        .unwrap_or_else(|| format!("0 {}", "0".repeat(tree.0.len())))
                }
            };
            orders.push(format!("{entry}\t{path}\0"));
        }
        // What goes must go first, since a folder may take its place.
        orders.sort_by_key(|order| !order.starts_with("0 "));
        git.feed(&["update-index", "--replace", "-z", "--index-info"], orders.concat().as_bytes()).await?;
        git.line(&["write-tree"]).await.map(Oid)
    }

    /// The mode, type and id at each path.
    async fn entries(&self, tree: &Oid) -> Result<HashMap<String, String>> {
        let listing = self.git.run(&["ls-tree", "-r", "-z", tree.as_str()]).await?;
        let entries = records(&listing).filter_map(|record| record.to_str().ok()?.split_once('\t'));
        Ok(entries.map(|(entry, path)| (path.to_owned(), entry.to_owned())).collect())
    }

    /// The change from one tree or commit to another, for a person to read.
    pub async fn patch(&self, from: &str, to: &str) -> Result<String> {
        self.git.line(&["diff-tree", "-r", "-p", "-M", "--no-ext-diff", "--no-textconv", from, to]).await
    }

    /// Only if it is at `from`, where `None` is a ref that does not exist.
    pub async fn move_ref(&self, name: &str, from: Option<&Oid>, to: &Oid) -> Result<()> {
        self.git.run(&["update-ref", name, to.as_str(), from.map_or("", Oid::as_str)]).await.map(drop)
    }

    /// Only if it still points to `commit`.
    pub async fn delete_ref(&self, name: &str, commit: &Oid) -> Result<()> {
        self.git.run(&["update-ref", "-d", name, commit.as_str()]).await.map(drop)
    }

    pub async fn message(&self, commit: &Oid) -> Result<String> {
        self.git.line(&["log", "-1", "--no-show-signature", "--format=%B", commit.as_str(), "--"]).await
    }

    /// The commit that last changed a line of the user's file. `None` if it is uncommitted.
    pub async fn blame(&self, path: &str, line: usize) -> Result<Option<Oid>> {
        let range = format!("-L{line},{line}");
        let said = self.git.line(&["blame", "--porcelain", "-w", &range, "--", path]).await?;
        let commit = said.split(' ').next().filter(|id| id.bytes().any(|digit| digit != b'0'));
        Ok(commit.map(|id| Oid(id.to_owned())))
    }

    /// Makes the change from `from` to `to` in the user's files, all of it or none, after a snapshot for `undo`.
    /// The index stays as it is.
    pub async fn apply(&self, from: &str, to: &str) -> Result<()> {
        let diff =
            ["diff-tree", "-r", "-p", "--binary", "--no-ext-diff", "--no-textconv", "--end-of-options", from, to];
        let patch = self.git.run(&diff).await?;
        self.git.feed(&["apply", "--whitespace=nowarn", "--check"], &patch).await?;
        let changed = ["diff-tree", "-r", "-z", "--name-only", "--end-of-options", from, to];
        let changed = self.git.paths(&changed).await?;
        self.keep_snapshot(&self.snapshot().await?, "do --apply").await?;
        self.need_room_for(to, &changed).await?;
        self.git.feed(&["apply", "--whitespace=nowarn"], &patch).await?;
        if changed.iter().any(|path| is_attributes_file(path))
            && let Some(commit) = self.resolve(to).await?
        {
            self.smudge_applied_files(&commit, &changed).await?;
        }
        Ok(())
    }
}
