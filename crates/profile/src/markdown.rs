//! Markdown that may start with YAML front matter.

use std::path::PathBuf;

use agent_core::{Entry, FileError as Error, FileResult as Result, Settings};
use serde_json::Map;

use crate::warnings::Warnings;

const LONGEST_SUMMARY: usize = 1024;

pub struct Document {
    pub front: Settings,
    pub body: String,
}

impl Document {
    /// Front matter that is not YAML, most often for a colon in a description, is read line by line, with a warning.
    pub fn parse(path: PathBuf, text: &str) -> (Self, Option<Error>) {
        let ((front, body), origin, mut warning) = (split(text), path.display().to_string(), None);
        let front = Settings::parse(path, &front).unwrap_or_else(|why| {
            let problem = format!("the front matter is not YAML ({}), so each line is read as text", why.problem);
            warning = Some(Error { problem, hint: "put the value in quotes".into(), ..why });
            Settings::new(&origin, line_by_line(&front))
        });
        (Self { front, body }, warning)
    }

    pub(crate) fn read(entry: &Entry, warnings: &mut Warnings) -> Result<Self> {
        let (document, warning) = Self::parse(entry.path(), &entry.text()?);
        warnings.0.extend(warning);
        Ok(document)
    }

    /// The `description`, else the first line that says something.
    pub(crate) fn summary(&mut self, warnings: &mut Warnings) -> String {
        let first = || self.body.lines().map(|line| line.trim_matches(['#', ' ', '-'])).find(|line| !line.is_empty());
        let described = warnings.or_default(self.front.text("description")).filter(|text| !text.is_empty());
        summarise(described.as_deref().or_else(first).unwrap_or_default())
    }
}

/// One line of bounded length.
pub(crate) fn summarise(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(LONGEST_SUMMARY).collect()
}

/// The front matter, with each line at the number that it has in the file, and the rest.
pub(crate) fn split(text: &str) -> (String, String) {
    let is_rule = |line: &&str| line.trim_end() == "---";
    let is_preface = |line: &&str| line.trim().is_empty() || line.starts_with('#') || line.starts_with("<!--");
    let preface: Vec<_> = text.split_inclusive('\n').take_while(is_preface).collect();
    let mut lines = text.split_inclusive('\n').skip(preface.len());
    let opened = lines.next().filter(is_rule);
    let front: String = lines.by_ref().take_while(|line| opened.is_some() && !is_rule(line)).collect();
    let body_starts = preface.concat().len() + opened.map_or(0, str::len) + front.len();
    // Under a title, two rules are front matter only if they hold what it holds.
    let names =
        |line: &str| ["name:", "description:", "status:"].iter().any(|key| line.to_ascii_lowercase().starts_with(key));
    let is_front = preface.concat().trim().is_empty() || front.lines().any(names);
    if opened.is_none() || body_starts == text.len() || !is_front {
        return (String::new(), text.trim().to_owned());
    }
    let after = text[body_starts..].split_once('\n').map_or("", |(_, after)| after);
    ("\n".repeat(preface.len() + 1) + &front, (preface.concat() + after).trim().to_owned())
}

fn line_by_line(front: &str) -> Map<String, serde_json::Value> {
    let mut values: Vec<(String, String)> = Vec::new();
    for line in front.lines() {
        match (line.split_once(':').filter(|(key, _)| !key.contains(char::is_whitespace)), values.last_mut()) {
            (Some((key, value)), _) => values.push((key.into(), value.trim().trim_start_matches(['>', '|']).into())),
            (None, Some((_, value))) => *value += &format!(" {}", line.trim()),
            (None, None) => {}
        }
    }
    values.into_iter().map(|(key, value)| (key, value.trim().trim_matches(['"', '\'']).into())).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(agent_testkit::seeded())]

        #[test]
        fn no_word_is_lost_or_doubled(lines in prop::collection::vec("---|--- |# é|name: é|é||<!-- é", 0..9)) {
            let text = lines.join("\n");
            let (front, body) = super::split(&text);
            prop_assert_eq!((front.clone() + &body).matches('é').count(), text.matches('é').count());
            for (number, line) in front.lines().enumerate().filter(|(_, line)| !line.is_empty()) {
                prop_assert_eq!(line, &lines[number]);
            }
        }
    }
}
