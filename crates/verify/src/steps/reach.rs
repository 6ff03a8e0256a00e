//! Finds the code that a set of tests reaches. Names in the syntax trees say what may be reached, and an error raised at
//! the start of a function shows whether it is.

use std::collections::{BTreeMap, BTreeSet};

use agent_syntax::{Definition, DefinitionKind, Language, MutantKind, SourceFile, TokenKind};
use agent_toolchains::ProjectFiles;

use super::candidates::Candidate;
use crate::plan::list_words;

/// Names are followed this far from the tests.
const MAX_DEPTH: usize = 5;
const MAX_LINES_PER_IDENTIFIER: usize = 6;
const MAX_READ_FILE_COUNT: usize = 5_000;
const MAX_PARSED_FILE_COUNT: usize = 200;

pub(super) struct ParsedFile {
    path: String,
    syntax: SourceFile,
    definitions: Vec<Definition>,
}

/// A function or variable of the project.
pub(super) struct SourceItem<'a> {
    file: &'a ParsedFile,
    pub definition: &'a Definition,
    /// 0 for one that a test names.
    pub depth: usize,
}

/// Yields the items that the tests name, then those that the reached ones name, and so on.
pub(super) struct ReachSearch<'a> {
    unvisited: Vec<SourceItem<'a>>,
    /// Each name with the depth of the items that it leads to.
    names: Vec<(&'a str, usize)>,
}

/// Parses the source files that names lead to from `test_identifiers`.
pub(super) fn parse_related_files(project: &dyn ProjectFiles, test_identifiers: &BTreeSet<&str>) -> Vec<ParsedFile> {
    let is_source = |path: &&str| {
        Language::from_path(path).is_some()
            && !agent_guard::is_test(path)
            && !agent_core::pattern!(r"(^|/)(examples?|bench\w*|docs?|vendor|dist|fuzz)/|\.d\.[cm]?ts$").is_match(path)
    };
    let paths =
        project.list_paths().iter().filter_map(|path| path.to_str()).filter(is_source).take(MAX_READ_FILE_COUNT);
    let mut unparsed: Vec<_> = paths.filter_map(|path| Some((path, project.read_text(path).ok()?))).collect();
    let mut files = Vec::new();
    let mut names: BTreeSet<String> = test_identifiers.iter().map(|name| (*name).to_owned()).collect();
    for _ in 0..MAX_DEPTH {
        let mentions_name = |(_, text): &mut (&str, String)| list_words(text).any(|word| names.contains(word));
        let related: Vec<_> =
            unparsed.extract_if(.., mentions_name).take(MAX_PARSED_FILE_COUNT - files.len()).collect();
        for (path, text) in related {
            let Some(syntax) = SourceFile::parse(path, &text) else { continue };
            let mut definitions = syntax.list_definitions();
            definitions.retain(|definition| !definition.is_test_only);
            files.push(ParsedFile { path: path.to_owned(), syntax, definitions });
        }
        let definitions = files.iter().flat_map(|file| &file.definitions);
        let named_definitions: Vec<_> = definitions.filter(|definition| names.contains(&definition.name)).collect();
        names.extend(named_definitions.into_iter().flat_map(|definition| definition.identifiers.clone()));
    }
    files
}

/// The mutants of the lines that have one of `identifiers`. A rarer identifier comes first, and a common one is left out.
pub(super) fn list_candidates_with_identifiers<'a>(
    files: &'a [ParsedFile],
    identifiers: &BTreeSet<&str>,
) -> Vec<Candidate<'a>> {
    let mut locations = BTreeMap::<String, BTreeSet<(usize, usize)>>::new();
    for (file_index, file) in files.iter().enumerate() {
        for token in file.syntax.list_tokens() {
            if token.kind == TokenKind::Identifier && identifiers.contains(token.text.as_str()) {
                locations.entry(token.text).or_default().insert((file_index, token.line));
            }
        }
    }
    let mut line_sets: Vec<_> =
        locations.into_values().filter(|lines| lines.len() <= MAX_LINES_PER_IDENTIFIER).collect();
    line_sets.sort_by_key(BTreeSet::len);
    let mut candidates = Vec::new();
    for (file_index, line) in line_sets.into_iter().flatten() {
        let file = &files[file_index];
        let mutants = file.syntax.list_mutants(&[line].into());
        candidates.extend(mutants.into_iter().map(|mutant| Candidate::from_mutant(&file.path, &file.syntax, mutant)));
    }
    candidates
}

impl<'a> ReachSearch<'a> {
    pub fn new(files: &'a [ParsedFile], test_identifiers: &BTreeSet<&'a str>) -> Self {
        let list_items = |file: &'a ParsedFile| {
            // A type's lines are those of its members.
            let definitions = file.definitions.iter().filter(|definition| definition.kind != DefinitionKind::Type);
            definitions.map(move |definition| SourceItem { file, definition, depth: 0 })
        };
        Self {
            unvisited: files.iter().flat_map(list_items).collect(),
            names: test_identifiers.iter().map(|name| (*name, 0)).collect(),
        }
    }

    /// The nearest item that has not been yielded.
    pub fn take_next_item(&mut self) -> Option<SourceItem<'a>> {
        let depths =
            self.unvisited.iter().enumerate().filter_map(|(index, item)| Some((self.find_depth(item)?, index)));
        let (depth, index) = depths.min().filter(|(depth, _)| *depth < MAX_DEPTH)?;
        Some(SourceItem { depth, ..self.unvisited.remove(index) })
    }

    pub fn mark_reached(&mut self, item: &SourceItem<'a>) {
        self.names.extend(item.definition.identifiers.iter().map(|name| (name.as_str(), item.depth + 1)));
    }

    /// Operators, constructors and trait methods are called without their names, so a type leads to its members.
    fn find_depth(&self, item: &SourceItem) -> Option<usize> {
        let Definition { name, qualified_name, .. } = item.definition;
        let measure = |(known_name, depth): &(&str, usize)| {
            if known_name == name {
                Some(*depth)
            } else {
                let is_member =
                    qualified_name.contains(known_name) && list_words(qualified_name).any(|word| word == *known_name);
                is_member.then_some(depth + 1)
            }
        };
        self.names.iter().filter_map(measure).min()
    }
}

impl<'a> SourceItem<'a> {
    pub fn list_candidates(&self) -> Vec<Candidate<'a>> {
        let mutants = self.file.syntax.list_mutants(&self.definition.lines.clone().collect());
        mutants.into_iter().map(|mutant| Candidate::from_mutant(&self.file.path, &self.file.syntax, mutant)).collect()
    }

    /// `None` for a variable, which counts as reached.
    pub fn find_entry_abort(&self) -> Option<Candidate<'a>> {
        if self.definition.kind != DefinitionKind::Function {
            return None;
        }
        let mutants = self.file.syntax.list_mutants(&self.definition.lines.clone().collect());
        let abort = mutants.into_iter().find(|mutant| mutant.kind == MutantKind::Abort)?;
        Some(Candidate::from_mutant(&self.file.path, &self.file.syntax, abort))
    }
}
