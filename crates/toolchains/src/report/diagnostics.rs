//! The output of compilers, type checkers, formatters and linters.

use std::collections::BTreeSet;

use agent_core::pattern;

use super::Diagnostic;
use super::noise::{is_noise, is_underline, normalize_line};
use super::runner_report::truncate_line;
use crate::paths::resolve_printed_path;

const MAX_ENTRY_COUNT: usize = 50_000;
const NOT_FORMATTED: &str = "it is not formatted";

#[derive(Default)]
pub(super) struct ParsedDiagnostics {
    pub diagnostics: Vec<Diagnostic>,
    pub unparsed_lines: BTreeSet<String>,
}

/// What the lines after the current one may belong to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Context<'a> {
    None,
    /// Indented lines continue the last diagnostic or note.
    Details,
    /// ESLint and XO list diagnostics under the name of their file.
    FileSection(&'a str),
    Diff,
}

struct Parser<'a> {
    directory: &'a str,
    context: Context<'a>,
    parsed: ParsedDiagnostics,
}

/// `directory` is the working directory of the tool that printed `text`.
pub(super) fn parse_diagnostics(text: &str, directory: &str) -> ParsedDiagnostics {
    // rustfmt resets the character set after each coloured line, with an escape sequence that is not a colour code.
    let text = text.replace("\x1b(B", "");
    // npm prints the name and the text of a script before it runs it.
    let text = pattern!(r"(?m)^> (\S+@\S* )?[\w:.-]+( /.*)?\n> .*$").replace_all(&text, "");
    let mut parser = Parser { directory, context: Context::None, parsed: ParsedDiagnostics::default() };
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    for (index, line) in lines.iter().enumerate() {
        if parser.parsed.diagnostics.len() + parser.parsed.unparsed_lines.len() >= MAX_ENTRY_COUNT {
            // The count differs between runs that have different faults beyond the limit.
            parser.parsed.unparsed_lines.insert(format!("{} more lines were not parsed", lines.len() - index));
            break;
        }
        parser.parse_line(line, lines.get(index + 1).copied().unwrap_or_default());
    }

    let mut parsed = parser.parsed;
    // A failed build also prints warnings, which did not fail it.
    if parsed.diagnostics.iter().any(|diagnostic| diagnostic.message.starts_with("error")) {
        parsed.diagnostics.retain(|diagnostic| !diagnostic.message.starts_with("warning: "));
    }
    // With `GOFLAGS=-v`, Go prints the import path of each package that is not in its build cache.
    if parsed.diagnostics.iter().any(|diagnostic| diagnostic.path.ends_with(".go")) {
        parsed.unparsed_lines.retain(|line| line.ends_with(".go") || !pattern!(r"^[\w./~-]+$").is_match(line));
    }
    parsed.diagnostics.dedup();
    parsed
}

impl<'a> Parser<'a> {
    fn parse_line(&mut self, line: &'a str, next_line: &'a str) {
        if self.parse_diff_line(line, next_line) || self.parse_file_section_line(line, next_line) {
            return;
        }
        if self.parse_diagnostic(line, next_line) {
            self.context = Context::Details;
            return;
        }
        // Maven prefixes every line, also the indented ones.
        let is_indented = line.strip_prefix("[ERROR] ").unwrap_or(line).starts_with([' ', '\t']);
        if (is_indented && self.context == Context::Details) || is_underline(next_line) {
            return;
        }
        if is_noise(line) {
            self.context = if is_note(line) { Context::Details } else { self.context };
            return;
        }
        self.context = Context::None;
        self.parsed.unparsed_lines.insert(normalize_line(line));
    }

    /// rustfmt, and the unified diffs of Black, Ruff and gofmt.
    fn parse_diff_line(&mut self, line: &str, next_line: &str) -> bool {
        if let Some(captures) = pattern!(r"^Diff in (.+?)(?::| at line )(\d+):$").captures(line) {
            self.add_diagnostic(&captures[1], &captures[2], NOT_FORMATTED);
        } else if line.starts_with("--- ")
            && let Some(captures) = pattern!(r"^\+\+\+ ([^\t]+?)(:after)?(\t.*)?$").captures(next_line)
        {
            self.add_diagnostic(&captures[1], "", NOT_FORMATTED);
        } else if self.context != Context::Diff || !line.starts_with([' ', '+', '-', '@', '\\']) {
            return false;
        }
        self.context = Context::Diff;
        true
    }

    fn parse_file_section_line(&mut self, line: &'a str, next_line: &str) -> bool {
        let entry = pattern!(r"^\s+(?:([✖⚠]) +)?(\d+):\d+\s+((?:(error|warning)\s)?.*)$");
        let is_entry = |captures: &regex::Captures| captures.get(1).is_some() || captures.get(4).is_some();
        if let Some(captures) = entry.captures(line).filter(is_entry) {
            let Context::FileSection(path) = self.context else { return false };
            let message = captures[3].split_whitespace().collect::<Vec<_>>().join(" ");
            self.add_diagnostic(path, &captures[2], &message);
            return true;
        }
        if entry.captures(next_line).as_ref().is_some_and(is_entry) {
            if let Some(heading) = pattern!(r"^\s*(\S.*\.\w+)(?::\d+:\d+)?$").captures(line) {
                self.context = Context::FileSection(heading.get(1).map_or("", |path| path.as_str()));
            }
            // Otherwise the line continues the message of the previous entry.
            return matches!(self.context, Context::FileSection(_));
        }
        false
    }

    fn parse_diagnostic(&mut self, line: &str, next_line: &str) -> bool {
        // rustc, Ruff and Oxlint print the location below the message.
        let location_below = pattern!(r"^\s*(?:--> |[╭,][─-]\[)([^:]+):(\d+):\d+\]?$");
        // gcc, javac, Go, mypy, flake8, tsc and Maven print it before the message.
        let location_before = pattern!(
            r"^(?:\[ERROR\] |vet: |e: |  )?([^\s:(]+\.[A-Za-z]\w*)[:(]\[?(\d+)(?:[:,]\d+)?[\])]?(?::| -)? (.+)$"
        );
        let biome_header = pattern!(r"^(\S+\.\w+)(?::(\d+):\d+)? (\S+) .*━━$");
        let unformatted_file = pattern!(
            r"^(?:[Ww]ould reformat:? (.+)|\[warn\] (\S.*\.\w+|\S+)|ERROR: (.+) Imports are incorrectly sorted.*)$"
        );
        let file_error =
            pattern!(r"^(?:\[error\] )?([^\s:]+\.[A-Za-z]\w*): ((?:error|\w+Error): .*?)(?: \((\d+):\d+\))?$");

        if let Some(captures) = location_below.captures(next_line) {
            if !is_note(line) && !pattern!(r"^\s*\d*\s*\|").is_match(line) {
                self.add_diagnostic(&captures[1], &captures[2], line);
            }
        } else if let Some(captures) = biome_header.captures(line) {
            let message = format!("{}: {}", &captures[3], next_line.trim().trim_start_matches(['×', '!', 'i', ' ']));
            self.add_diagnostic(&captures[1], captures.get(2).map_or("", |number| number.as_str()), &message);
        } else if let Some(captures) = location_before.captures(line) {
            // An indented location is related information, except in the output of Pyright.
            let is_related = line.starts_with(' ') && !pattern!(r"^(error|warning): ").is_match(&captures[3]);
            if captures[3].starts_with("in ") || is_related {
                return false;
            }
            if !captures[3].starts_with("note:") {
                self.add_diagnostic(&captures[1], &captures[2], &captures[3]);
            }
        } else if let Some(captures) = file_error.captures(line) {
            self.add_diagnostic(&captures[1], captures.get(3).map_or("", |number| number.as_str()), &captures[2]);
        } else if let Some(captures) = unformatted_file.captures(line) {
            let path = captures.iter().skip(1).flatten().next().map_or("", |path| path.as_str());
            self.add_diagnostic(path, "", NOT_FORMATTED);
        } else {
            return false;
        }
        true
    }

    fn add_diagnostic(&mut self, path: &str, line_number: &str, message: &str) {
        // A message such as `already defined on line 3` must not change when lines are added above.
        let message = pattern!(r"\bline \d+").replace_all(truncate_line(message.trim()), "line N");
        self.parsed.diagnostics.push(Diagnostic {
            path: resolve_printed_path(self.directory, path),
            line: line_number.parse().ok(),
            message: message.into_owned(),
        });
    }
}

/// Whether `line` starts a block of indented details that is no diagnostic.
fn is_note(line: &str) -> bool {
    pattern!(r"^(note|help|info)\b|^\w+ ━━|^Errors +Files$").is_match(line)
}
