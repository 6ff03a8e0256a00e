//! Tells code from comments and strings. That is all the grammar that the rules need, and it works on a fragment too.

use std::ops::Range;

use crate::paths;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    Rust,
    Python,
    JavaScript,
    TypeScript,
    Go,
    /// Any other with `//` comments.
    Braces,
    /// Any other with `#` comments, settings included.
    Hashes,
    /// With `--` comments.
    Dashes,
    Markup,
    Json,
    Prose,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Code,
    Comment,
    /// A comment or string that documents, and so may hold examples.
    Documentation,
    Text,
}

impl Language {
    pub fn of(path: &str) -> Self {
        let name = paths::name(path).to_ascii_lowercase();
        match name.rsplit('.').next().unwrap_or_default() {
            "rs" => Self::Rust,
            "py" | "pyi" => Self::Python,
            "js" | "jsx" | "mjs" | "cjs" => Self::JavaScript,
            "ts" | "tsx" | "mts" | "cts" => Self::TypeScript,
            "go" => Self::Go,
            "c" | "h" | "cc" | "cpp" | "hpp" | "cs" | "java" | "kt" | "kts" | "scala" | "swift" | "dart" | "php"
            | "zig" | "gradle" | "groovy" | "proto" | "css" | "scss" | "less" | "vue" | "svelte" | "jsonc" => {
                Self::Braces
            }
            "sh" | "bash" | "zsh" | "rb" | "pl" | "r" | "ex" | "exs" | "yaml" | "yml" | "toml" | "cfg" | "ini"
            | "tf" | "mk" | "env" | "cmake" | "makefile" | "dockerfile" | "justfile" | "ps1" | "nix" => Self::Hashes,
            "sql" | "lua" | "hs" => Self::Dashes,
            "html" | "htm" | "xml" | "svg" => Self::Markup,
            "json" => Self::Json,
            _ => Self::Prose,
        }
    }

    fn has_slashes(self) -> bool {
        matches!(self, Self::Rust | Self::JavaScript | Self::TypeScript | Self::Go | Self::Braces)
    }
}

/// All that is not code, in order.
pub(crate) struct Spans(pub Vec<(Kind, Range<usize>)>);

impl Spans {
    pub fn of(text: &str, language: Language) -> Self {
        let (mut spans, mut at) = (Vec::new(), 0);
        let may_open = |byte: &u8| matches!(byte, b'/' | b'#' | b'"' | b'\'' | b'`' | b'<' | b'-' | b'*');
        while let Some(offset) = text.as_bytes()[at..].iter().position(may_open) {
            at += offset;
            let Some((kind, length)) = span(&text[..at], &text[at..], language) else {
                at += 1;
                continue;
            };
            spans.push((kind, at..at + length));
            at += length;
        }
        Self(spans)
    }

    /// The kind at a position, and the range of that comment or string.
    pub fn at(&self, position: usize) -> (Kind, Range<usize>) {
        let found = self.0.get(self.0.partition_point(|(_, range)| range.end <= position));
        found.filter(|(_, range)| range.contains(&position)).cloned().unwrap_or((Kind::Code, position..position))
    }
}

/// The comment or string at the start of `rest`, if there is one.
fn span(before: &str, rest: &str, language: Language) -> Option<(Kind, usize)> {
    use Language::*;
    let line = || rest.find('\n').unwrap_or(rest.len());
    let until = |start: usize, end: &str| rest[start..].find(end).map_or(rest.len(), |at| start + at + end.len());
    let previous = before.trim_end_matches([' ', '\t']).chars().next_back();
    let starts_line = previous.is_none_or(|c| c == '\n');
    let comment = |is_documentation| if is_documentation { Kind::Documentation } else { Kind::Comment };
    let is_script = matches!(language, JavaScript | TypeScript);
    Some(match (rest.as_bytes()[0], language) {
        (_, Prose) => return None,
        (b'<', Markup | Braces) if rest.starts_with("<!--") => (Kind::Comment, until(4, "-->")),
        (b'/', _) if language.has_slashes() && rest.starts_with("//") => {
            (comment(rest.starts_with("///") || rest.starts_with("//!")), line())
        }
        (b'/', _) if language.has_slashes() && rest.starts_with("/*") => {
            (comment(rest.starts_with("/**")), until(2, "*/"))
        }
        // A fragment may begin inside a block comment.
        (b'*', _) if language.has_slashes() && starts_line && rest.starts_with("* ") && is_in_a_block(before) => {
            (Kind::Documentation, line())
        }
        (b'/', _) if is_script && previous.is_none_or(|c| "(,=:[!&|?;\n".contains(c)) => {
            (Kind::Text, quoted(rest, b'/', false)?)
        }
        (b'#', Python) => (Kind::Comment, line()),
        (b'#', Hashes) if before.chars().next_back().is_none_or(char::is_whitespace) => (Kind::Comment, line()),
        (b'-', Dashes) if rest.starts_with("--") => (Kind::Comment, line()),
        (b'"' | b'\'', Python | Braces) if rest.starts_with("\"\"\"") || rest.starts_with("'''") => {
            (if starts_line || previous == Some('r') { Kind::Documentation } else { Kind::Text }, until(3, &rest[..3]))
        }
        (b'"', Rust) => {
            let fence = &before[before.trim_end_matches('#').len()..];
            let is_raw = before[..before.len() - fence.len()].ends_with('r');
            (Kind::Text, if is_raw { until(1, &format!("\"{fence}")) } else { quoted(rest, b'"', true)? })
        }
        // Else it starts a lifetime.
        (b'\'', Rust) => (
            Kind::Text,
            quoted(rest, b'\'', false)
                .filter(|end| rest[1..].starts_with('\\') || rest[..*end].chars().count() == 3)?,
        ),
        (b'`', Go) => (Kind::Text, until(1, "`")),
        (b'`', _) if is_script => (Kind::Text, quoted(rest, b'`', true)?),
        (quote @ (b'"' | b'\''), _) => (Kind::Text, quoted(rest, quote, false)?),
        _ => return None,
    })
}

/// Whether all lines so far start with a star.
fn is_in_a_block(before: &str) -> bool {
    before.lines().rev().take(50).all(|line| line.trim().is_empty() || line.trim_start().starts_with('*'))
}

/// The length of the string at the start of `rest`. `None` if it does not end.
fn quoted(rest: &str, quote: u8, spans_lines: bool) -> Option<usize> {
    // Bounded, so that a long line of stray quotes takes no more than linear time.
    let mut bytes = rest.bytes().enumerate().skip(1).take(if spans_lines { usize::MAX } else { 10_000 });
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'\n' if !spans_lines => return None,
            _ if byte == quote => return Some(at + 1),
            _ => {}
        }
    }
    None
}

/// `text` with comments and strings as spaces, but for a pair of quotes around each string. Every position stays.
pub(crate) fn blanked(text: &str, spans: &Spans) -> String {
    let mut bytes = text.as_bytes().to_vec();
    for (kind, range) in &spans.0 {
        bytes[range.clone()].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        if *kind == Kind::Text {
            (bytes[range.start], bytes[range.end - 1]) = (b'"', b'"');
        }
    }
    String::from_utf8(bytes).expect("whole characters were replaced")
}

/// The file without its comments and the content of its strings, each line in its place. `None` if it is no program.
pub fn code_of(path: &str, text: &str) -> Option<String> {
    let language = Language::of(path);
    let is_program = !matches!(language, Language::Markup | Language::Json | Language::Prose);
    is_program.then(|| blanked(text, &Spans::of(text, language)))
}

pub(crate) fn line_at(text: &str, position: usize) -> usize {
    text.as_bytes()[..position].iter().filter(|byte| **byte == b'\n').count() + 1
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_language_has_its_own_comments_and_strings() {
        for (path, text, code) in [
            ("a.rs", r##"f::<'a>('"', r#"a"b"#, "//") // c"##, r##"f::<'a>("",r#"","")"##),
            ("a.py", "'''doc'''\nx = a // b, '#' # c", r#"x=a//b,"""#),
            ("a.ts", "x = /'/.test(`a\nb`) / 2 /* c */", r#"x="".test("")/2"#),
            ("a.sh", "echo $# it's # c", "echo$#it's"),
            ("a.java", " * inside\n * more\nx\n * y", "x*y"),
        ] {
            assert_eq!(blanked(text, &Spans::of(text, Language::of(path))).replace([' ', '\n'], ""), code, "{path}");
        }
    }

    proptest! {
        #![proptest_config(agent_testkit::seeded())]

        #[test]
        fn blanking_any_text_moves_nothing(text in r#"([/*#"'`\\\n ré]|"""|<!--){0,30}"#, path in r"a\.(rs|py|ts|go|java|sh|html)") {
            prop_assert_eq!(blanked(&text, &Spans::of(&text, Language::of(&path))).len(), text.len());
        }
    }
}
