//! The entries of a Markdown file that people edit too. What the program knows of one ends its line, as JSON in a comment.

use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const OPENING: &str = "<!-- ";
/// A line with this is an entry wherever it stands, so that an unclosed block hides none.
const OURS: &str = "<!-- {";
const CLOSING: &str = "-->";

pub(crate) struct Entry<'f> {
    /// In the file, with the last line's ending.
    pub span: Range<usize>,
    /// Without its bullet. It may have further lines.
    pub text: &'f str,
    /// Empty if it was written by hand.
    pub facts: &'f str,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    v: u32,
    #[serde(flatten)]
    facts: T,
}

impl<'f> Entry<'f> {
    fn at(file: &'f str, span: Range<usize>) -> Self {
        let whole = without_bullet(file[span.clone()].trim());
        // Ours is the last of its line, and holds no `<`. So no text can pass for it.
        let first = whole.split('\n').next().unwrap_or_default();
        let ours = |at: &usize| first[*at..].strip_prefix(OPENING).is_some_and(|rest| rest.starts_with('{'));
        let (text, facts) = match first.rmatch_indices('<').map(|(at, _)| at).find(ours) {
            Some(at) => (&first[..at], &first[at + OPENING.len()..]),
            None => (whole, ""),
        };
        Self { span, text: text.trim_end(), facts }
    }

    /// `None` if they are damaged or of a later version. The entry is then left alone, since its project is unknown.
    pub fn facts<T: DeserializeOwned + Default>(&self) -> Option<T> {
        if self.facts.is_empty() {
            return Some(T::default());
        }
        let read: Versioned<T> = serde_json::from_str(self.facts.split(CLOSING).next()?).ok()?;
        (read.v == VERSION).then_some(read.facts)
    }

    /// Whether it can be written again as one line, with nothing lost.
    pub fn is_plain(&self, file: &str) -> bool {
        let is_closed = self.facts.is_empty() || self.facts.trim_end().ends_with(CLOSING);
        is_closed && !file[self.span.clone()].trim_end().contains('\n')
    }
}

fn without_bullet(line: &str) -> &str {
    let unnumbered = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let signs: &[char] = if unnumbered.len() < line.len() { &['.', ')'] } else { &['-', '*', '+'] };
    unnumbered.strip_prefix(signs).filter(|rest| rest.starts_with([' ', '\t'])).map_or(line, str::trim_start)
}

/// Each line is one, but for headings and rules. Indented lines and blocks of code belong to the entry above them.
pub(crate) fn entries(file: &str) -> impl Iterator<Item = Entry<'_>> {
    let mut at = file.len() - file.trim_start_matches('\u{feff}').len();
    let mut lines = file[at..].split_inclusive('\n').peekable();
    std::iter::from_fn(move || {
        loop {
            let (start, line) = (at, lines.next()?);
            at += line.len();
            let mut is_code = line.starts_with("```");
            let is_heading = line.starts_with('#') && line.trim_start_matches('#').starts_with(' ');
            if !is_code && (is_heading || !line.contains(char::is_alphanumeric)) {
                continue;
            }
            let goes_on = |line: &str, is_code: bool| {
                let is_indented = line.starts_with([' ', '\t']) && !line.trim().is_empty();
                (is_code || is_indented || line.starts_with("```")) && !line.contains(OURS)
            };
            while let Some(more) = lines.next_if(|next| goes_on(next, is_code)) {
                is_code ^= more.starts_with("```");
                at += more.len();
            }
            return Some(Entry::at(file, start..at));
        }
    })
}

/// `file` in parts of about `size` bytes, which have the same entries as the whole.
pub(crate) fn parts(mut file: &str, size: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let past = file.ceil_char_boundary(size);
        let next = file[past..].find('\n').map_or(file.len(), |at| past + at);
        let cut = file[next..].find(OURS).and_then(|at| file[..next + at].rfind('\n'));
        let part;
        (part, file) = file.split_at(cut.map_or(file.len(), |at| at + 1));
        (!part.is_empty()).then_some(part)
    })
}

/// The numbers of the lines whose entries are left alone.
pub fn unreadable(file: &str) -> Vec<usize> {
    let (mut line, mut counted) = (1, 0);
    let number = |entry: Entry| {
        line += file[counted..entry.span.start].matches('\n').count();
        counted = entry.span.start;
        line
    };
    entries(file).filter(|entry| crate::Lesson::of(entry).is_none()).map(number).collect()
}

pub(crate) fn newline(file: &str) -> &'static str {
    if file.split('\n').next().is_some_and(|first| first.ends_with('\r')) { "\r\n" } else { "\n" }
}

/// With the line ending that `file` has.
pub(crate) fn line(text: &str, facts: impl Serialize, file: &str) -> String {
    let json = serde_json::to_string(&Versioned { v: VERSION, facts }).expect("it has only text keys");
    let json = json.replace('<', "\\u003c").replace('>', "\\u003e");
    format!("- {text} {OPENING}{json} {CLOSING}{}", newline(file))
}

/// `file`, ready for a further line.
pub(crate) fn opened(file: &str, title: &str) -> String {
    match file {
        "" => format!("# {title}\n\n"),
        _ if file.ends_with('\n') => file.to_owned(),
        _ => format!("{file}{}", newline(file)),
    }
}
