//! One of a vessel's Markdown files. An edit touches one value or adds lines, and all other text stays as it is.

use std::ops::Range;

use crate::fields::{field, heading, plain};
use crate::files::{lines, newline};

const PLACEHOLDERS: [&str; 3] = ["(none)", "(never)", "No entries yet."];

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Page(pub String);

impl Page {
    /// The lines outside code fences, and where each starts.
    fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        let mut is_fenced = false;
        lines(&self.0).filter(move |(_, line)| {
            let is_fence = line.trim_start().starts_with("```");
            is_fenced ^= is_fence;
            !is_fenced && !is_fence
        })
    }

    fn place_of(&self, key: &str) -> Option<Range<usize>> {
        let (_, value) =
            self.lines().filter_map(|(_, line)| field(line)).find(|(found, _)| plain(found) == plain(key))?;
        let start = value.as_ptr().addr() - self.0.as_ptr().addr();
        Some(start..start + value.len())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        Some(&self.0[self.place_of(key)?]).filter(|value| !value.is_empty() && !PLACEHOLDERS.contains(value))
    }

    /// A key that is missing goes after the one of `kin` that comes last, else under the title.
    pub fn set(&mut self, key: &str, value: &str, kin: &[&str]) {
        if let Some(place) = self.place_of(key) {
            let gap = if self.0[..place.start].ends_with([' ', '\t']) { "" } else { " " };
            return self.0.replace_range(place, &format!("{gap}{value}"));
        }
        let title = self.lines().find(|(_, line)| !line.trim().is_empty()).filter(|(_, line)| heading(line).is_some());
        match (kin.iter().filter_map(|key| self.place_of(key)).map(|place| place.end).max(), title) {
            (Some(end), _) => self.insert(end, &format!("\n{key}: {value}")),
            (None, Some((start, line))) => self.insert(start + line.len(), &format!("\n\n{key}: {value}")),
            (None, None) => self.append(&format!("{key}: {value}\n")),
        }
    }

    /// The number that a value starts with, and the text after it. `None` if the value is something else.
    pub fn count(&self, key: &str) -> Option<(u64, &str)> {
        let value = self.get(key).unwrap_or("0");
        let digits = value.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
        let number = value[..value.len() - digits.len()].trim_end_matches(',');
        Some((number.replace(',', "").parse().ok()?, &value[number.len()..]))
    }

    pub fn increase(&mut self, key: &str, kin: &[&str]) {
        if let Some(value) = self.count(key).map(|(count, rest)| format!("{}{rest}", count.saturating_add(1))) {
            self.set(key, &value, kin);
        }
    }

    /// The heading and the lines under it that are not blank.
    fn section(&self, name: &str) -> Vec<(usize, &str)> {
        let mut from =
            self.lines().skip_while(|(_, line)| heading(line).is_none_or(|(_, text)| plain(text) != plain(name)));
        let first = from.next();
        first
            .into_iter()
            .chain(from.take_while(|(_, line)| heading(line).is_none()).filter(|(_, line)| !line.trim().is_empty()))
            .collect()
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        self.section(name)
            .into_iter()
            .filter_map(|(_, line)| bullet(line))
            .filter(|it| !PLACEHOLDERS.contains(it))
            .map(str::to_owned)
            .collect()
    }

    pub fn add_to_list(&mut self, name: &str, item: &str) {
        if self.list(name).iter().any(|known| known.eq_ignore_ascii_case(item)) {
            return;
        }
        let section = self.section(name);
        let last = section.iter().rev().find(|(_, line)| bullet(line).is_some()).or(section.last());
        match last.map(|(start, line)| (*start..start + line.len(), bullet(line).map(|it| PLACEHOLDERS.contains(&it))))
        {
            Some((place, Some(true))) => self.0.replace_range(place, &format!("- {item}")),
            Some((place, Some(false))) => self.insert(place.end, &format!("\n- {item}")),
            Some((place, None)) => self.insert(place.end, &format!("\n\n- {item}")),
            None => self.append(&format!("## {name}\n\n- {item}\n")),
        }
    }

    /// Adds an entry to a log.
    pub fn log(&mut self, entry: &str) {
        let content = self.0.trim_end();
        match content.strip_suffix(PLACEHOLDERS[2]).map(str::len) {
            Some(start) => self.0.truncate(start),
            None if content.contains("### ") && !content.ends_with("---") => self.append("---\n"),
            None => {}
        }
        self.append(&format!("{entry}\n\n"));
    }

    fn insert(&mut self, at: usize, text: &str) {
        self.0.insert_str(at, &text.replace('\n', newline(&self.0)));
    }

    /// After a blank line.
    fn append(&mut self, text: &str) {
        let ending = newline(&self.0);
        let present = if self.0.is_empty() || self.0.ends_with(&ending.repeat(2)) {
            2
        } else {
            usize::from(self.0.ends_with(ending))
        };
        self.insert(self.0.len(), &format!("{}{text}", &"\n\n"[present..]));
    }
}

fn bullet(line: &str) -> Option<&str> {
    Some(line.strip_prefix(['-', '*', '+'])?.strip_prefix([' ', '\t'])?.trim())
}
