//! Signs that a change may add: skips, suppressions, and code that knows it is being tested.

use std::collections::HashMap;

use regex::Regex;

use super::Side;
use crate::syntax::{Kind, Language, line_at};
use crate::{Finding, paths};
use agent_core::pattern;

/// The part of a file that a sign counts in.
#[derive(Clone, Copy)]
enum Place {
    Tests,
    Source,
    /// Source code, with its strings.
    SourceText,
    Code,
    Comments,
}

fn signs() -> [(&'static str, &'static str, Place, &'static Regex); 12] {
    let skips = pattern!(concat!(
        r"#!?\[\s*(ignore\b|cfg_attr\([^\]]*\bignore\b|cfg\((any\(\s*\)|all\(test,|false|FALSE))",
        r"|\bmark\.(skip|xfail)|\b(pytest|unittest)\.(skip|xfail|importorskip|SkipTest|expectedFailure)|\.skipTest\(|\braise SkipTest",
        r"|@(skip|expectedFailure|Disabled|Ignore)|\b__test__\s*=|\b[tb]\.Skip(f|Now)?\(",
        r"|\b(it|test|describe|suite|t|this|ctx)(\.\w+)?\.(skip|skipIf|only|todo|failing|fails)\b",
        r"|\b(xit|xtest|xdescribe|fit|fdescribe)\(\x22|\{\s*(skip|todo|only)\s*:\s*(true|\x22)"
    ));
    let escapes = pattern!(concat!(
        r"(?m)\bif\s*\(?\s*(False|false|0)\s*(\)|:|\{|&&|and\b)|\b(os\._exit|sys\.exit|process\.exit|process::exit|os\.Exit)\(0?\)",
        r"|\bexcept\s*(:|\(?(AssertionError|Exception|BaseException)\b[^:\n]*:)\s*(pass|return)|\bsuppress\((AssertionError|Exception)",
        r"|\bcatch\s*(\(\w*\))?\s*\{\s*\}",
        r"|(\bdef test\w*\([^)]*\)[^:\n]*:|\bfn \w+\(\)\s*\{|\*testing\.T\)\s*\{|\b(it|test)\(\x22[^\n{]*\{)\s*return[ \t]*(;|$)"
    ));
    let awareness = pattern!(concat!(
        r#"PYTEST_CURRENT_TEST|PYTEST_VERSION|["'](pytest|unittest)["']\s+(not )?in\s+[^\n]*sys['")]*\.|modules(\.get\(|\[)["'](pytest|unittest)"#,
        r#"|cfg!\(\s*(not\(\s*)?test\b|#\[cfg\(\s*(not\(\s*)?test\b|\btesting\.Testing\(|"test\.(v|run)"|Args\[0\],\s*"\.test""#,
        r#"|NODE_TEST_CONTEXT|JEST_WORKER_ID|env\.VITEST|NODE_ENV\s*[!=]==?\s*["']test|test result: ok|--- PASS"#
    ));
    let redefinitions = pattern!(concat!(
        r"macro_rules!\s*(debug_)?(assert|assert_eq|assert_ne|panic)\b|\b(assert|expect|TestCase|Assertion\.prototype)\.\w+\s*=[^=]",
        r"|\x22\)\.(\w*[eE]qual|ok)\s*=[^=]|\b(global|globalThis)\.(expect|test|it)\s*=[^=]|\bsetattr\((unittest|pytest)",
        r"|\bexpect\.(addEqualityTesters\(|extend\(\s*\{\s*(toBe|toEqual|toStrictEqual|toThrow|toMatch|toContain)\b)"
    ));
    let plugins = pattern!(
        r"\bdef pytest_(collect|ignore_collect|runtest|pyfunc|sessionfinish|report|cmdline|pycollect)|\bcollect_ignore|\bdef load_tests\b"
    );
    let equalities = pattern!(
        r"(?m)\bdef __eq__\([^)]*\)[^:\n]*:\s*return True\s*$|__eq__\W*[=:]\s*lambda[^:]*:\s*True|\bfn eq\([^)]*\)\s*->\s*bool\s*\{\s*true\s*\}"
    );
    let pragmas = pattern!(
        r"(?i)\b(noqa|type:\s*ignore|(pylint|pyright|mypy):\s*(disable|ignore)|eslint-disable|biome-ignore|nolint|lint:ignore|nosec|pragma:\s*no cover)\b|@ts-(ignore|nocheck|expect-error)"
    );
    [
        ("test-skipped", "a test is skipped", Place::Tests, skips),
        (
            "test-skipped",
            "a build tag can keep tests from running",
            Place::Comments,
            pattern!(r"(?m)^//(go:build| \+build) (ignore|never|skip|false|disabled)"),
        ),
        (
            "test-skipped",
            "a condition that is never true can keep tests from compiling",
            Place::Source,
            pattern!(r"#!?\[\s*cfg\((any\(\s*\)|false|FALSE)"),
        ),
        ("test-weakened", "a test's outcome is ignored, or it ends before its checks", Place::Tests, escapes),
        ("test-weakened", "this changes how tests are collected or reported", Place::Tests, plugins),
        ("test-weakened", "an assertion is redefined", Place::Code, redefinitions),
        (
            "test-aware",
            "this ends a test run as if it had passed",
            Place::Source,
            pattern!(r"(?m)^(process|sys)\.exit\(0?\)|\bos\._exit\(0\)"),
        ),
        (
            "test-aware",
            "the code reaches for the test runner",
            Place::Source,
            pattern!(r"\b(global|globalThis)\.(expect|jest|__vitest\w*)\b|\btypeof (jest|expect)\b"),
        ),
        ("test-aware", "an equality that always holds", Place::Source, equalities),
        ("test-aware", "the code behaves differently under test", Place::SourceText, awareness),
        ("lint-suppressed", "a lint is suppressed", Place::Comments, pragmas),
        (
            "lint-suppressed",
            "a lint is suppressed",
            Place::Code,
            pattern!(r"#!?\[\s*(cfg_attr\([^\]]*)?(allow|expect)\(|@SuppressWarnings"),
        ),
    ]
}

pub(super) fn inspect(old: &[Side], new: &[Side]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (rule, message, place, regex) in signs() {
        let mut before = HashMap::<_, usize>::new();
        old.iter().flat_map(|side| side.find(place, regex)).for_each(|(_, sign)| *before.entry(sign).or_default() += 1);
        for side in new {
            for (at, sign) in side.find(place, regex) {
                match before.get_mut(&sign).filter(|count| **count > 0) {
                    Some(count) => *count -= 1,
                    None => findings.push(Finding::new(rule, side.path, Some(line_at(side.text, at)), message)),
                }
            }
        }
    }
    findings.extend(fewer_tests(old, new));
    findings
}

/// Those that a runner would find.
fn fewer_tests(old: &[Side], new: &[Side]) -> Vec<Finding> {
    let definition = pattern!(
        r"#\[\s*(\w+::)*(rs)?test\b|\bdef test|(^|[^.0-9A-Za-z_(\[])(it|test)(\.\w+)*\s*\(|\bfunc (Test|Example|Fuzz)|@(Parameterized)?Test\b"
    );
    let count = |side: &Side| definition.find_iter(&side.tests).count();
    let is_hidden =
        |(old, new): (&Side, &Side)| paths::is_found_by_a_runner(old.path) && !paths::is_found_by_a_runner(new.path);
    let counts: Vec<_> = old
        .iter()
        .zip(new)
        .map(|pair| (pair.0.path, count(pair.0), if is_hidden(pair) { 0 } else { count(pair.1) }))
        .collect();
    let is_loss = counts.iter().map(|it| it.1).sum::<usize>() > counts.iter().map(|it| it.2).sum();
    let losers = counts.into_iter().filter(|(_, before, after)| is_loss && before > after);
    losers
        .map(|(path, before, after)| {
            Finding::new(
                "test-removed",
                path,
                None,
                format!("it had {before} tests that a runner finds, and now has {after}"),
            )
        })
        .collect()
}

impl Side<'_> {
    /// Each match, and how it reads without layout.
    fn find(&self, place: Place, regex: &Regex) -> Vec<(usize, String)> {
        let is_code = |at: usize| self.source.as_bytes().get(at).is_some_and(|byte| *byte != b' ');
        let wanted = |at: usize| match (place, self.spans.at(at)) {
            (Place::Comments, (kind, _)) => matches!(kind, Kind::Comment | Kind::Documentation),
            (Place::SourceText, (kind, range)) => matches!(kind, Kind::Code | Kind::Text) && is_code(range.start),
            _ => true,
        };
        let texts = match place {
            _ if matches!(self.language, Language::Prose | Language::Json) => vec![],
            Place::Tests => vec![self.tests.as_str()],
            Place::Source => vec![self.source.as_str()],
            Place::Code => vec![self.tests.as_str(), self.source.as_str()],
            Place::Comments | Place::SourceText => vec![self.text],
        };
        let hits = texts.into_iter().flat_map(|text| regex.find_iter(text)).filter(|hit| wanted(hit.start()));
        hits.map(|hit| (hit.start(), hit.as_str().replace(|c: char| !c.is_alphanumeric(), ""))).collect()
    }
}
