//! The shapes of secrets. A rule's expression is compiled only once one of its keywords has been seen.

use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex::bytes::{Regex, RegexBuilder};

use crate::Secret;

struct Rule {
    kind: &'static str,
    keywords: &'static [&'static str],
    /// The secret is the first group. It starts and ends beside ASCII, and so on character boundaries.
    pattern: &'static str,
    /// Tells a real value from a placeholder of the same shape.
    is_real: fn(&[u8]) -> bool,
}

const fn issued(kind: &'static str, keywords: &'static [&'static str], pattern: &'static str) -> Rule {
    Rule { kind, keywords, pattern, is_real: |value| distinct(value) >= 10 }
}

const RULES: &[Rule] = &[
    issued(
        "private key",
        &["private key"],
        r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----((?:(?:\s|\\[rn])+(?:(?:[\w./-]+[:-])?[0-9]+[:\t-]|[+-])?(?:[A-Za-z0-9+/=]{16,}|[A-Z][\w-]+: [\w,-]+))+(?:\s+[A-Za-z0-9+/]+=+)?)",
    ),
    issued("AWS key", &["akia", "asia"], r"\b((?:AKIA|ASIA)[A-Z0-9]{16})\b"),
    issued("GitHub token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"], r"\b(gh[pousr]_[A-Za-z0-9]{30,})"),
    issued("GitHub token", &["github_pat_"], r"\b(github_pat_\w{40,})"),
    issued("GitLab token", &["glpat-"], r"\b(glpat-[\w-]{20,})"),
    Rule { kind: "API key", keywords: &["sk-"], pattern: r"\b(sk-[\w-]{20,})", is_real: has_random_run },
    issued("API key", &["gsk_", "xai-", "csk-"], r"\b((?:gsk_|xai-|csk-)[A-Za-z0-9]{40,})"),
    issued("Google key", &["aiza"], r"\b(AIza[\w-]{35})"),
    issued("Hugging Face token", &["hf_"], r"\b(hf_[A-Za-z0-9]{34,})"),
    issued("Slack token", &["xox"], r"\b(xox[abeprs]-[0-9][A-Za-z0-9-]{20,})"),
    issued("Slack webhook", &["hooks.slack.com"], r"hooks\.slack\.com/services/([A-Za-z0-9/]{40,})"),
    issued("Stripe key", &["k_live_"], r"\b([sr]k_live_[A-Za-z0-9]{20,})"),
    issued("npm token", &["npm_"], r"\b(npm_[A-Za-z0-9]{36})\b"),
    issued("PyPI token", &["pypi-age"], r"\b(pypi-AgE[\w-]{50,})"),
    issued("SendGrid key", &["sg."], r"\b(SG\.[\w-]{22}\.[\w-]{43})"),
    Rule {
        kind: "authorization header",
        keywords: &["authorization"],
        pattern: r#"(?i)authorization["']?\s*[:=]\s*["']?(?:bearer|basic|token) ([\w.+/=-]{20,})"#,
        is_real: has_random_run,
    },
    Rule {
        kind: "password in a URL",
        keywords: &["://"],
        pattern: r#"://[\w.%+-]*:([\w.%+~!*=-]{10,})@[\w-]+\.[A-Za-z]"#,
        is_real: |value| distinct(value) >= 8 && mixes_letters_and_digits(value) && !is_placeholder(value),
    },
    // A host without a dot is often a container with a throwaway password, so more is asked of this one.
    Rule {
        kind: "password in a URL",
        keywords: &["://"],
        pattern: r"://[\w.%+-]*:([\w.%+~!*=-]{16,})@",
        is_real: has_random_run,
    },
    // Shorter names are often public, as those of error trackers are.
    Rule {
        kind: "token in a URL",
        keywords: &["://"],
        pattern: r"://(\w{40,})@",
        is_real: |value| distinct(value) >= 10,
    },
    Rule {
        kind: "assigned secret",
        keywords: &["secret", "token", "passw", "api_key", "apikey", "api-key", "access_key"],
        pattern: r#"(?i)(?:secret|token|passw(?:or)?d|(?:api|access|secret)[_-]?key)["']?[ \t]*[:=][ \t]*["']?([\w+/=-]{24,})(?:["'\s]|$)"#,
        is_real: has_random_run,
    },
];

pub(crate) fn find(text: &str) -> Vec<Secret> {
    static COMPILED: [OnceLock<Regex>; RULES.len()] = [const { OnceLock::new() }; RULES.len()];
    static KEYWORDS: LazyLock<(AhoCorasick, Vec<usize>)> = LazyLock::new(|| {
        let (words, owners): (Vec<&str>, Vec<usize>) =
            RULES.iter().enumerate().flat_map(|(n, rule)| rule.keywords.iter().map(move |word| (*word, n))).unzip();
        let search = AhoCorasick::builder().ascii_case_insensitive(true).kind(Some(AhoCorasickKind::DFA)).build(words);
        (search.expect("the keywords are few and short"), owners)
    });

    let (keywords, owners) = &*KEYWORDS;
    let mut hit = [false; RULES.len()];
    keywords.find_overlapping_iter(text).for_each(|word| hit[owners[word.pattern()]] = true);
    let mut found = Vec::new();
    for (n, rule) in RULES.iter().enumerate().filter(|(n, _)| hit[*n]) {
        let regex = COMPILED[n]
            .get_or_init(|| RegexBuilder::new(rule.pattern).unicode(false).build().expect("each rule has a test"));
        let values = regex.captures_iter(text.as_bytes()).filter_map(|groups| groups.get(1));
        let real = values.filter(|value| (rule.is_real)(value.as_bytes()));
        found.extend(real.map(|value| Secret { kind: rule.kind, range: value.range() }));
    }
    found
}

fn distinct(value: &[u8]) -> usize {
    let mut seen = [false; 256];
    value.iter().filter(|byte| !std::mem::replace(&mut seen[usize::from(**byte)], true)).count()
}

fn mixes_letters_and_digits(value: &[u8]) -> bool {
    value.iter().any(u8::is_ascii_digit) && value.iter().any(u8::is_ascii_alphabetic)
}

fn is_placeholder(value: &[u8]) -> bool {
    let lower = String::from_utf8_lossy(value).to_ascii_lowercase();
    ["password", "example", "changeme", "placeholder", "dummy"].iter().any(|word| lower.contains(word))
}

/// Identifiers and slugs are made of words; a key has a long stretch that keeps switching between kinds of character.
pub(crate) fn has_random_run(value: &[u8]) -> bool {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    value.split(|byte| matches!(byte, b'-' | b'_' | b'.')).any(|run| {
        let starts_word = |pair: &[u8]| pair[0].is_ascii_uppercase() && pair[1].is_ascii_lowercase();
        let switches = run.windows(2).filter(|pair| class(&pair[0]) != class(&pair[1]) && !starts_word(pair)).count();
        run.len() >= 16 && distinct(run) >= 10 && mixes_letters_and_digits(run) && switches * 4 >= run.len().min(32)
    })
}
