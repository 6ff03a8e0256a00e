//! Regular expressions that are part of the source code.

/// Compiles a constant regular expression on first use. `\b`, `\w` and `\d` are ASCII, which keeps it fast.
#[macro_export]
macro_rules! pattern {
    ($text:expr) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| $crate::compile_pattern($text));
        &*COMPILED
    }};
}

#[doc(hidden)]
pub fn compile_pattern(text: &str) -> regex::Regex {
    let ascii_text = text.replace(r"\b", r"(?-u:\b)").replace(r"\w", "[0-9A-Za-z_]").replace(r"\d", "[0-9]");
    regex::Regex::new(&ascii_text).expect("each pattern has a test")
}
