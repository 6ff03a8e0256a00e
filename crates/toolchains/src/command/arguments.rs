//! Edits the arguments of a test runner. Words that are not edited keep their quoting and expansions.

use super::syntax::{Word, join_words};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Arguments {
    words: Vec<Word>,
    /// The separator (`--`, or Go's `-args`) and the words after it.
    trailing_words: Vec<Word>,
    /// Options from the runner's configuration files.
    configured_flags: Vec<&'static str>,
}

impl Arguments {
    pub(super) fn new(words: &[Word], configured_flags: Vec<&'static str>) -> Self {
        let separator_index = words.iter().position(|word| word.value == "--" || word.value == "-args");
        let (words, trailing_words) = words.split_at(separator_index.unwrap_or(words.len()));
        Self { words: words.to_vec(), trailing_words: trailing_words.to_vec(), configured_flags }
    }

    pub(super) fn to_source(&self) -> String {
        join_words(&[self.words.as_slice(), &self.trailing_words].concat())
    }

    /// The words before the separator.
    pub fn list_values(&self) -> impl Iterator<Item = &str> {
        self.words.iter().map(|word| word.value.as_str())
    }

    /// Whether the command line or the configuration has one of the options `names`, with or without `=value`.
    pub fn has_option(&self, names: &[&str]) -> bool {
        let mut values = self.list_values().chain(self.configured_flags.iter().copied());
        values.any(|value| is_option(value, names))
    }

    /// Adds `value` before the separator.
    pub fn push(&mut self, value: &str) {
        self.words.push(Word::from_value(value));
    }

    /// Adds `value` unless the command line has it.
    pub fn ensure_flag(&mut self, value: &str) {
        if !self.list_values().any(|existing| existing == value) {
            self.push(value);
        }
    }

    pub fn insert(&mut self, index: usize, value: &str) {
        self.words.insert(index, Word::from_value(value));
    }

    /// Adds `value` after the separator, which is added if there is none.
    pub fn push_trailing(&mut self, value: &str) {
        if self.trailing_words.is_empty() {
            self.trailing_words.push(Word::from_value("--"));
        }
        self.trailing_words.push(Word::from_value(value));
    }

    pub fn remove_trailing(&mut self, names: &[&str]) {
        self.trailing_words.retain(|word| !is_option(&word.value, names));
    }

    /// Removes `--name` and `--name=value`.
    pub fn remove_flags(&mut self, names: &[&str]) {
        self.words.retain(|word| !is_option(&word.value, names));
    }

    /// Removes `--name value` and `--name=value`.
    pub fn remove_options(&mut self, names: &[&str]) {
        self.remove_options_with(names, |_| true);
    }

    /// Removes `--name`, `--name=value`, and `--name value` if `is_value` accepts the value.
    pub fn remove_options_with(&mut self, names: &[&str], is_value: impl Fn(&str) -> bool) {
        let mut follows_option = false;
        self.words.retain(|word| {
            let is_removed = is_option(&word.value, names) || (follows_option && is_value(&word.value));
            follows_option = names.contains(&word.value.as_str());
            !is_removed
        });
    }

    /// Replaces each word for which `edit` returns a new value.
    pub fn replace_values(&mut self, edit: impl Fn(&str) -> Option<String>) {
        for word in &mut self.words {
            if let Some(value) = edit(&word.value) {
                *word = Word::from_value(&value);
            }
        }
    }

    /// Removes the file and package operands. A word after an option that is not in `flags_without_value` may be the
    /// value of that option, so it stays.
    pub fn remove_operands(&mut self, flags_without_value: &[&str]) {
        let mut may_be_value = false;
        self.words.retain(|word| {
            let value = word.value.as_str();
            let is_kept = may_be_value || value.starts_with('-');
            may_be_value = value.starts_with('-')
                && !value.contains('=')
                && !value.starts_with("--no-")
                && !flags_without_value.contains(&value);
            is_kept
        });
    }

    /// Adds a relative path as an operand that cannot be read as an option.
    pub fn push_path(&mut self, path: &str) {
        if path.starts_with('-') {
            self.ensure_flag(&format!("./{path}"));
        } else {
            self.ensure_flag(path);
        }
    }
}

fn is_option(value: &str, names: &[&str]) -> bool {
    names.contains(&value.split('=').next().unwrap_or(value))
}
