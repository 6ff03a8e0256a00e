//! Table and property tests of the public API.

mod definitions;
mod hash;
mod mutants;
mod properties;
mod test_code;

use agent_syntax::SourceFile;

#[track_caller]
fn parse_source(path: &str, text: &str) -> SourceFile {
    let file = SourceFile::parse(path, text).expect("the text is within the parser's limits");
    assert!(!file.has_syntax_errors(), "syntax error in {path}:\n{text}");
    file
}
