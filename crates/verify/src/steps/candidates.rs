//! Mutants that have not run yet, and the trees that they make.

use std::collections::BTreeMap;

use agent_core::one_line;
use agent_git::{Edit, Oid};
use agent_syntax::{Language, Mutant, MutantKind, SourceFile};

use super::hunks::HunkRevert;
use crate::{MutantOutcome, MutantResult, Result, TaskWorktree};

const MAX_SHOWN_CHARS: usize = 80;

pub(super) struct Candidate<'a> {
    pub path: &'a str,
    pub line: usize,
    source: CandidateSource<'a>,
}

enum CandidateSource<'a> {
    Syntax { file: &'a SourceFile, mutant: Mutant },
    Hunk(HunkRevert),
}

impl<'a> Candidate<'a> {
    pub fn from_mutant(path: &'a str, file: &'a SourceFile, mutant: Mutant) -> Self {
        Self { path, line: mutant.line, source: CandidateSource::Syntax { file, mutant } }
    }

    pub fn from_hunk(path: &'a str, revert: HunkRevert) -> Self {
        Self { path, line: revert.line, source: CandidateSource::Hunk(revert) }
    }

    /// A hunk of a file that has a grammar, and so has mutants too.
    pub fn is_statement_revert(&self) -> bool {
        matches!(self.source, CandidateSource::Hunk(_)) && Language::from_path(self.path).is_some()
    }

    pub fn is_abort(&self) -> bool {
        matches!(&self.source, CandidateSource::Syntax { mutant, .. } if mutant.kind == MutantKind::Abort)
    }

    pub async fn apply_to_tree(&self, worktree: &TaskWorktree, tree: &Oid) -> Result<Oid> {
        self.write_text(worktree, tree, self.build_text()).await
    }

    /// The same, but tests within the mutated file stay as `tree` has them.
    pub async fn apply_under_tests(&self, worktree: &TaskWorktree, tree: &Oid) -> Result<Oid> {
        let mut text = self.build_text();
        let tree_text = worktree.get_repo().texts(vec![(tree, self.path)]).await?.concat();
        if let (Some(code), Some(tests)) =
            (SourceFile::parse(self.path, &text), SourceFile::parse(self.path, &tree_text))
        {
            text = code.replace_test_items(&tests);
        }
        self.write_text(worktree, tree, text).await
    }

    fn build_text(&self) -> String {
        match &self.source {
            CandidateSource::Syntax { file, mutant } => file.apply_mutant(mutant),
            CandidateSource::Hunk(revert) => revert.text.clone(),
        }
    }

    async fn write_text(&self, worktree: &TaskWorktree, tree: &Oid, text: String) -> Result<Oid> {
        Ok(worktree.get_repo().edit_tree(tree, vec![(self.path.to_owned(), Edit::Text(text))]).await?)
    }

    pub fn create_result(&self, outcome: MutantOutcome) -> MutantResult {
        let (kind, original, replacement) = match &self.source {
            CandidateSource::Syntax { mutant, .. } => (Some(mutant.kind), &mutant.original, &mutant.replacement),
            CandidateSource::Hunk(revert) => (None, &revert.new_lines, &revert.old_lines),
        };
        MutantResult {
            path: self.path.to_owned(),
            line: self.line,
            kind,
            original: one_line(original, MAX_SHOWN_CHARS),
            replacement: one_line(replacement, MAX_SHOWN_CHARS),
            outcome,
        }
    }
}

/// Reorders `candidates` so that each line's first comes before any line's second. The lines keep their order.
pub(super) fn interleave_lines(candidates: Vec<Candidate>) -> Vec<Candidate> {
    let mut counts = BTreeMap::<_, usize>::new();
    let mut ranked = Vec::new();
    for candidate in candidates {
        let count = counts.entry((candidate.path, candidate.line)).or_default();
        ranked.push((*count, candidate));
        *count += 1;
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, candidate)| candidate).collect()
}
