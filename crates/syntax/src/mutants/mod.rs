//! Small changes to code that a test of that code should detect.
//!
//! Each generator module proposes candidates for one node. This module assigns them to lines and ranks them.

mod abort;
mod apply;
mod conditions;
mod exclusions;
mod expressions;
mod literals;
mod operators;
mod returns;
mod rust_results;
mod statements;
mod values;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::SourceFile;
use crate::test_items::is_within;
use crate::tokens::is_token;
use crate::tree::Node;

/// The limit for one line, not counting its `Abort` mutant.
const MAX_ALTERNATIVES: usize = 5;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Mutant {
    /// The 1-based line that the mutant tests. The replaced text may start on another line.
    pub line: usize,
    pub kind: MutantKind,
    /// The replaced text. Empty if the mutant only inserts text.
    pub original: String,
    pub replacement: String,
    range: Range<usize>,
    /// A declaration that must follow the file's text for the mutant to compile.
    appended_code: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MutantKind {
    ReturnValue,
    Condition,
    Boundary,
    Operator,
    Literal,
    Value,
    Statement,
    /// Raises or panics. Detecting it shows only that a test executes the line.
    Abort,
}

impl MutantKind {
    /// Lower for a kind that is more likely to compile and to be detected.
    fn get_rank(self) -> u8 {
        match self {
            Self::Condition => 0,
            Self::ReturnValue => 1,
            Self::Statement => 2,
            Self::Operator => 3,
            Self::Boundary => 4,
            Self::Literal => 5,
            Self::Value => 6,
            Self::Abort => 7,
        }
    }
}

impl Mutant {
    /// Returns the byte range of `original` in the file.
    pub fn get_range(&self) -> Range<usize> {
        self.range.clone()
    }
}

/// A mutant that has not been selected yet.
struct Candidate {
    mutant: Mutant,
    /// Whether it is tried only after the other candidates of its line.
    is_fallback: bool,
}

impl Candidate {
    /// Replaces `node`.
    fn new(kind: MutantKind, node: Node, replacement: impl Into<String>) -> Self {
        Self::for_range(kind, node, node.range(), replacement)
    }

    /// Replaces `range`, and belongs to the line of `node`.
    fn for_range(kind: MutantKind, node: Node, range: Range<usize>, replacement: impl Into<String>) -> Self {
        let mutant = Mutant {
            line: node.line(),
            kind,
            original: node.file().get_text()[range.clone()].to_owned(),
            replacement: replacement.into(),
            range,
            appended_code: String::new(),
        };
        Self { mutant, is_fallback: false }
    }

    fn into_fallback(self) -> Self {
        Self { is_fallback: true, ..self }
    }
}

impl SourceFile {
    /// Lists the mutants of the code on `lines` (1-based), ordered by line and best first within a line.
    pub fn list_mutants(&self, lines: &BTreeSet<usize>) -> Vec<Mutant> {
        let test_ranges = self.list_test_ranges();
        let is_mutable = |node: Node| {
            let overlaps_lines = lines.range(node.line()..=node.end_line()).next().is_some();
            overlaps_lines && !is_within(&test_ranges, node) && !exclusions::is_excluded(node)
        };
        let mut candidates_by_line: BTreeMap<usize, Vec<Candidate>> = BTreeMap::new();
        let mut tokens_by_line: BTreeMap<usize, Vec<Node>> = BTreeMap::new();
        for node in self.get_root().walk(|node| is_mutable(node) && !is_token(node)).filter(|node| is_mutable(*node)) {
            for candidate in list_candidates(node) {
                candidates_by_line.entry(candidate.mutant.line).or_default().push(candidate);
            }
            if is_token(node) && !node.text().chars().all(|character| "()[]{},;:\r\n".contains(character)) {
                tokens_by_line.entry(node.line()).or_default().push(node);
            }
        }
        let mut mutants = Vec::new();
        for &line in lines {
            let tokens = tokens_by_line.remove(&line).unwrap_or_default();
            let mut candidates = candidates_by_line.remove(&line).unwrap_or_default();
            if candidates.iter().all(|candidate| candidate.is_fallback)
                && let Some(token) = tokens.first()
            {
                candidates.extend(list_enclosing_candidates(*token));
            }
            let mut selected = select_mutants(candidates);
            selected.extend(tokens.into_iter().find_map(abort::create_candidate).map(|candidate| candidate.mutant));
            mutants.extend(selected.into_iter().map(|mutant| Mutant { line, ..mutant }));
        }
        mutants
    }
}

fn list_candidates(node: Node) -> Vec<Candidate> {
    let mut candidates = operators::list_candidates(node);
    if node.is_named() {
        candidates.extend(conditions::list_candidates(node));
        candidates.extend(returns::list_candidates(node));
        candidates.extend(statements::create_candidate(node));
        candidates.extend(literals::list_candidates(node));
        candidates.extend(values::list_candidates(node));
    }
    candidates.retain(|candidate| candidate.mutant.original != candidate.mutant.replacement);
    candidates
}

/// Lists the candidates that replace a multi-line expression or statement around `token`, innermost first.
fn list_enclosing_candidates(token: Node) -> Vec<Candidate> {
    let enclosing_nodes = token.ancestors().take_while(|node| !statements::is_block(*node) && !node.is_function());
    let mut candidates: Vec<_> =
        enclosing_nodes.filter(|node| node.line() < token.line()).flat_map(list_candidates).collect();
    candidates.retain(|candidate| candidate.mutant.range.contains(&token.start()));
    candidates
}

/// Selects the best candidates of one line, taking one of each kind before a second of any kind.
fn select_mutants(mut candidates: Vec<Candidate>) -> Vec<Mutant> {
    candidates.sort_by_key(|candidate| candidate.is_fallback);
    let mut counts_by_kind: HashMap<MutantKind, usize> = HashMap::new();
    let mut ranked = BTreeMap::new();
    for Candidate { mutant, is_fallback } in candidates {
        let count = counts_by_kind.entry(mutant.kind).or_default();
        *count += 1;
        let round = *count + usize::from(is_fallback);
        ranked.insert((round, is_fallback, mutant.kind.get_rank()), mutant);
    }
    let mut selected: Vec<Mutant> = Vec::new();
    for mutant in ranked.into_values() {
        let is_duplicate =
            selected.iter().any(|other| other.range == mutant.range && other.replacement == mutant.replacement);
        if !is_duplicate && selected.len() < MAX_ALTERNATIVES {
            selected.push(mutant);
        }
    }
    selected
}
