//! Text as words.

use std::ops::Range;
use std::sync::LazyLock;

use foldhash::HashSet;

/// Any task or any failure has these, so they show no likeness.
const COMMON: &str = "a about after again all also always an and any are as at be because been before being both but by \
    can could did do does don each else for from had has have how i if in into is it its just may me more most must my \
    need never new no not now of on once one only or other our out over please s should so some still such t than that \
    the their them then there these they this those to too up us very was we were what when where which while who why \
    will with without would you your add ask assert bug change check code error exit expect fail failure file fix gate \
    get got implement line make pass red run set src stay task test update use want work write";

/// In scripts without spaces, each sign counts as a word.
fn stands_alone(c: char) -> bool {
    matches!(c, '\u{2e80}'..='\u{9fff}')
}

/// Runs of letters and digits.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    runs(text, false)
}

/// The same, with `camelCase` taken apart.
pub(crate) fn pieces(text: &str) -> impl Iterator<Item = &str> {
    runs(text, true)
}

#[inline(always)]
fn runs(mut text: &str, has_humps: bool) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        // Most are a space and then small letters, and need no decoding.
        let start = usize::from(text.starts_with(' '));
        let end = start + text.bytes().skip(start).take_while(u8::is_ascii_lowercase).count();
        let is_plain = end > start && text.as_bytes().get(end).is_none_or(|next| *next < b'0');
        let run = if is_plain { start..end } else { first_run(text, has_humps)? };
        let word = &text[run.clone()];
        text = &text[run.end..];
        Some(word)
    })
}

fn first_run(text: &str, has_humps: bool) -> Option<Range<usize>> {
    let mut signs = text.char_indices();
    let (start, mut last) = signs.find(|(_, c)| c.is_alphanumeric())?;
    let is_past = |(_, c): &(usize, char)| {
        let last = std::mem::replace(&mut last, *c);
        let is_hump = has_humps && c.is_ascii_uppercase() && last.is_ascii_lowercase();
        !c.is_alphanumeric() || is_hump || stands_alone(last) || stands_alone(*c)
    };
    Some(start..signs.find(is_past).map_or(text.len(), |(at, _)| at))
}

/// Puts `word` in `lower`, in lower case.
pub(crate) fn lower<'l>(word: &str, lower: &'l mut String) -> &'l str {
    lower.clear();
    if word.is_ascii() {
        lower.push_str(word);
        lower.make_ascii_lowercase();
    } else {
        lower.extend(word.chars().flat_map(char::to_lowercase));
    }
    lower
}

/// A word in lower case without its English endings, so that `parser`, `parsed` and `parsing` meet.
pub(crate) fn stem(word: &str) -> &str {
    let strip = |word: &'_ str, endings: &[&str]| {
        let rest = endings.iter().find_map(|ending| word.strip_suffix(ending).filter(|rest| rest.len() > 2));
        rest.map_or(word.len(), str::len)
    };
    let word = if word.ends_with("ss") { word } else { &word[..strip(word, &["s"])] };
    let word = &word[..strip(word, &["ing", "ed", "er"])];
    match word.as_bytes() {
        [_, _, .., one, other] if one == other && one.is_ascii_lowercase() => &word[..word.len() - 1],
        _ => &word[..strip(word, &["ie", "e", "y", "i"])],
    }
}

pub(crate) fn is_common(stem_of_word: &str) -> bool {
    static STEMS: LazyLock<HashSet<&str>> = LazyLock::new(|| COMMON.split_whitespace().map(stem).collect());
    STEMS.contains(stem_of_word)
}
