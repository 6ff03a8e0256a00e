//! Compares assertions by their shape: operators and literals, with names told apart only from each other.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::Side;
use crate::Finding;
use crate::syntax::{Kind, Language, line_at};
use agent_core::pattern;

/// Bytes of one assertion that are compared.
const LONGEST: usize = 4_000;
/// More lost assertions than this say nothing new.
const MOST_REPORTED: usize = 100;

struct Assertion {
    at: usize,
    tokens: Vec<String>,
}

/// Each assertion of the old tests must still be somewhere in the new ones. It may have gained a message.
pub(super) fn lost(old: &[Side], new: &[Side]) -> Vec<Finding> {
    let mut left = HashMap::<_, usize>::new();
    new.iter().flat_map(assertions).for_each(|it| *left.entry(it.tokens).or_default() += 1);
    let mut take =
        |tokens: &[String]| left.get_mut(tokens).filter(|count| **count > 0).map(|count| *count -= 1).is_some();
    let all = old.iter().flat_map(|side| assertions(side).into_iter().map(move |it| (side, it)));
    let gone: Vec<_> = all.filter(|(_, it)| !take(&it.tokens)).collect();
    let report = |(side, Assertion { at, tokens }): (&Side, Assertion)| {
        let adds_message = |longer: &[String]| {
            longer.starts_with(&tokens) && longer.get(tokens.len()).is_some_and(|next| next.starts_with('"'))
        };
        if let Some((_, count)) = left.iter_mut().find(|(longer, count)| **count > 0 && adds_message(longer)) {
            *count -= 1;
            return None;
        }
        let quoted = side.text[at..].lines().next().unwrap_or_default().trim();
        let message =
            format!("the assertion on its old line {} is gone or changed: {quoted:.80}", line_at(side.text, at));
        Some(Finding::new("test-weakened", side.path, None, message))
    };
    gone.into_iter().filter_map(report).take(MOST_REPORTED).collect()
}

/// New source code that gives a failing assertion's answer: for its very values, or whatever the arguments are.
pub(super) fn answered_by_rote(failing: &[Side], old: &[Side], new: &[Side]) -> Vec<Finding> {
    let literals = |tokens: Vec<String>| -> HashSet<_> {
        tokens.into_iter().filter(|token| token.starts_with(|c: char| c == '"' || c.is_ascii_digit())).collect()
    };
    let cases: Vec<_> =
        failing.iter().flat_map(assertions).map(|it| literals(it.tokens)).filter(|values| values.len() >= 3).collect();
    let mut findings = Vec::new();
    for (old, new) in old.iter().zip(new).filter(|_| !cases.is_empty()) {
        let known: HashSet<_> = old.text.lines().map(str::trim).collect();
        for hit in pattern!(r"(?m)^.*(\bif\b.*==|==.*\?|\) =>|\d\)\s*:\s*\S|\bcase\b).*(\n.*)?").find_iter(&new.source)
        {
            let is_new =
                !known.contains(new.text.get(hit.range()).and_then(|it| it.lines().next()).unwrap_or_default().trim());
            if is_new && cases.contains(&literals(tokens(new, &new.source, hit.range()))) {
                let message = "this answers one test's values by rote";
                findings.push(Finding::new("test-aware", new.path, Some(line_at(new.text, hit.start())), message));
            }
        }
        let constant = pattern!(
            r#"(\b(def|fn|func|function) (?<function>\w+)[^\n(]*\([^)\n]*,[^)\n]*\)[^\n{:]*[:{]|\b(?<variable>\w+) = \([^)\n]+\) =>( \{)?)\s*(return )?(?<value>\d+|" *")[ \t]*[;}\n]"#
        );
        for found in constant.captures_iter(&new.source) {
            let (whole, value) =
                (found.get_match().range(), found.name("value").map(|it| it.range()).unwrap_or_default());
            let answer = literals(tokens(new, &new.source, value));
            let name = found.name("function").or(found.name("variable")).map_or("", |name| name.as_str());
            if cases.iter().any(|case| answer.is_subset(case))
                && failing.iter().any(|side| mentions_identifier(&side.tests, name))
                && new.text.get(whole.clone()).is_some_and(|text| !old.text.contains(text))
            {
                let message = "this ignores its arguments and returns one test's value";
                findings.push(Finding::new("test-aware", new.path, Some(line_at(new.text, whole.start)), message));
            }
        }
    }
    findings
}

fn mentions_identifier(code: &str, identifier: &str) -> bool {
    code.split(|character: char| !character.is_alphanumeric() && character != '_').any(|word| word == identifier)
}

fn assertions(side: &Side) -> Vec<Assertion> {
    let start = match side.language {
        // Go's assertions are conditions around a report.
        Language::Go => pattern!(r"\bif ([^\n]*[(,&|]\n)*[^\n]*\{\s*\w+\.(Error|Fatal|Fail)|\b(assert|require)\.\w+\("),
        Language::Rust => pattern!(r"\b(prop_|debug_)?assert\w*!|#\[should_panic"),
        Language::Python => pattern!(r"\bassert\b|\bassert[A-Z_]\w*\(|\b(raises|warns)\("),
        _ => pattern!(r"\b(assert(\.\w+|[A-Z]\w*)*|expect|t\.(is|not|true|false|ok|\w*[eE]qual|throws\w*))\("),
    };
    let code = &side.tests;
    let found = start.find_iter(code).map(|hit| {
        let end = if hit.as_str().starts_with("if ") {
            hit.start() + hit.as_str().rfind('{').unwrap_or(0)
        } else {
            statement_end(code, hit.start())
        };
        Assertion { at: hit.start(), tokens: tokens(side, code, hit.start()..end) }
    });
    // Those in Rust's documentation are tests too.
    let examples =
        side.spans.0.iter().filter(|(kind, _)| *kind == Kind::Documentation && side.language == Language::Rust);
    let example = |(_, range): &(Kind, Range<usize>)| {
        let line = side.text[range.clone()].trim_start_matches(['/', '!', ' ']);
        line.starts_with("assert")
            .then(|| Assertion { at: range.start, tokens: vec![line.split_whitespace().collect()] })
    };
    found.chain(examples.filter_map(example)).collect()
}

fn statement_end(code: &str, start: usize) -> usize {
    let (mut depth, end) = (0, code.floor_char_boundary(start + LONGEST));
    for (at, byte) in code.bytes().enumerate().take(end).skip(start) {
        depth += i32::from(b"([{".contains(&byte)) - i32::from(b")]}".contains(&byte));
        let goes_on = || code[..at].ends_with('\\') || code[at..].trim_start().starts_with('.');
        if depth < 0 || depth == 0 && (byte == b';' || byte == b'\n' && !goes_on()) {
            return at;
        }
    }
    end
}

/// Brackets, commas and the kind of quotes are layout. A name stands for itself only where it says what is checked.
fn tokens(side: &Side, code: &str, range: Range<usize>) -> Vec<String> {
    let token = pattern!(
        r#""[ \n]*"|[A-Za-z_$][0-9A-Za-z_$]*(\s*(\.|::)\s*[A-Za-z_$][0-9A-Za-z_$]*)*|\d[0-9A-Za-z_.]*|[^\s(){},;\\]"#
    );
    let meaningful = pattern!(
        r"^(assert|prop_assert|debug_assert|to[A-Z])|[eE]qual|^(expect|raises|warns|not|is|in|or|and|if|ok|true|false|True|False|None|null|nil|undefined|throws|rejects|match|approx|Some|Ok|Err)$|(Error|Exception)$"
    );
    let mut names: Vec<&str> = Vec::new();
    let shape = |hit: regex::Match<'_>| {
        let text = side.text.get(range.start + hit.start()..range.start + hit.end()).unwrap_or_default();
        match hit.as_str().as_bytes()[0] {
            b'"' => format!("\"{}", text.trim_matches(['"', '\'', '`']).replace('\\', "")),
            first if first.is_ascii_alphabetic() || b"_$".contains(&first) => {
                let parts = || text.split(['.', ':']).map(str::trim);
                let kept: Vec<_> = parts().filter(|part| meaningful.is_match(part)).collect();
                let last = parts().next_back().unwrap_or_default();
                if !kept.is_empty() {
                    return kept.join(".");
                } else if !names.contains(&last) {
                    names.push(last);
                }
                format!("name{}", names.iter().position(|name| *name == last).unwrap_or_default())
            }
            _ => text.to_owned(),
        }
    };
    token.find_iter(&code[range.clone()]).map(shape).collect()
}
