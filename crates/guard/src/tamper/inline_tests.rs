//! Separates the test-only items of a Rust file from its other code.

use std::ops::Range;

use agent_syntax::SourceFile;

/// The two parts of a file. Each is empty, or has spaces in place of the other, so that byte offsets stay valid.
pub(super) struct SplitCode {
    pub tests: String,
    pub source: String,
}

/// Splits `code`, which is the Rust source `text` with its comments and strings replaced by spaces.
pub(super) fn split_code(text: &str, code: &str) -> SplitCode {
    let mut tests = replace_with_spaces(code);
    let mut source = code.to_owned();
    for range in list_test_ranges(text) {
        tests.replace_range(range.clone(), &code[range.clone()]);
        source.replace_range(range.clone(), &replace_with_spaces(&code[range]));
    }
    SplitCode { tests, source }
}

/// Whether the test-only items of two versions of a Rust file differ in more than whitespace.
pub(super) fn have_changed(old_text: &str, new_text: &str) -> bool {
    let join_test_code = |text: &str| -> String {
        list_test_ranges(text).into_iter().flat_map(|range| text[range].split_whitespace()).collect()
    };
    join_test_code(old_text) != join_test_code(new_text)
}

/// A file that exceeds the parser's limits has no test items, so tests that it had before count as removed.
fn list_test_ranges(text: &str) -> Vec<Range<usize>> {
    SourceFile::parse("lib.rs", text).map(|file| file.list_test_ranges()).unwrap_or_default()
}

fn replace_with_spaces(text: &str) -> String {
    text.bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }).collect()
}
