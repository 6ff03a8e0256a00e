//! Syntax trees of source files. Reads text only: it runs nothing, and knows nothing of git, gates or verdicts.

mod assertions;
mod calls;
mod comments;
mod data_literals;
mod definitions;
mod hash;
mod language;
mod mutants;
mod respace;
mod strings;
mod test_items;
mod tokens;
mod tree;

pub use comments::append_as_comments;
pub use definitions::{Definition, DefinitionKind};
pub use language::Language;
pub use mutants::{Mutant, MutantKind};
pub use tokens::{Token, TokenKind};
pub use tree::{MAX_NESTING_DEPTH, MAX_SOURCE_BYTES, SourceFile};
