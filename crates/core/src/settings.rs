//! A mapping from a YAML, JSON or TOML file, read as forgivingly as people write it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use crate::lines::{self, Step};
use crate::{FileError, FileResult};

/// Its keys are taken one by one, so that what is left can be reported.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub path: PathBuf,
    /// The way here from the top of the file.
    trail: Vec<Step>,
    source: Arc<str>,
    values: Map<String, Value>,
}

/// Whether two keys or names are the same but for letter case, `-`, `_` and spaces.
pub fn alike(a: &str, b: &str) -> bool {
    letters(a).eq(letters(b))
}

fn letters(text: &str) -> impl Iterator<Item = u8> {
    text.bytes().filter(|byte| !b"-_ ".contains(byte)).map(|byte| byte.to_ascii_lowercase())
}

/// Mappings merge deeply; anything else in `over` replaces what is in `base`.
pub fn merge(base: &mut Map<String, Value>, over: Map<String, Value>) {
    let mut spellings: HashMap<Vec<u8>, String> =
        base.keys().rev().map(|key| (letters(key).collect(), key.clone())).collect();
    for (key, value) in over.into_iter().filter(|(_, value)| !value.is_null()) {
        let known = spellings.entry(letters(&key).collect()).or_insert(key);
        match (base.entry(known.as_str()).or_insert(Value::Null), value) {
            (Value::Object(inner), Value::Object(over)) => merge(inner, over),
            (earlier, value) => *earlier = value,
        }
    }
}

impl Settings {
    /// Settings that come from elsewhere than a file. `origin` is what messages call the place.
    pub fn new(origin: &str, values: Map<String, Value>) -> Self {
        Self { path: origin.into(), values, ..Self::default() }
    }

    pub fn parse(path: PathBuf, text: &str) -> FileResult<Self> {
        Self::parse_or_list(path, text, None)
    }

    /// A file that is only a list counts as that list under `key`.
    pub fn parse_or_list(path: PathBuf, text: &str, key: Option<&str>) -> FileResult<Self> {
        // JSON is YAML too.
        let parsed = if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml")) {
            toml::from_str(text)
                .map_err(|why| (why.span().map(|at| text[..at.start].split('\n').count()), why.message().into()))
        } else {
            serde_saphyr::from_str_with_options(
                text,
                serde_saphyr::options! { strict_booleans: true, with_snippet: false },
            )
            .map_err(|why| (why.location().map(|at| at.line() as usize), why.to_string()))
        };
        let values = match parsed {
            Ok(Value::Object(values)) => values,
            Ok(Value::Null) => Map::new(),
            Ok(list @ Value::Array(_)) if let Some(key) = key => Map::from_iter([(key.into(), list)]),
            Ok(_) => {
                return Err(FileError::new(
                    path,
                    "it is not a set of `key: value` lines",
                    "write one setting on each line",
                ));
            }
            Err((line, why)) => return Err(FileError { line, ..FileError::new(path, why, "correct that line") }),
        };
        Ok(Self { path, trail: Vec::new(), source: text.into(), values })
    }

    /// As a file.
    pub fn yaml(values: &Map<String, Value>) -> String {
        serde_saphyr::to_string(values).expect("it has only text keys")
    }

    /// Removes `key`, however it is spelled. An empty value counts as absent.
    pub fn take(&mut self, key: &str) -> Option<Value> {
        let found = self.values.keys().find(|found| alike(found, key))?.clone();
        self.values.shift_remove(&found).filter(|value| !value.is_null())
    }

    /// The first of `keys` that is here, or the first of them if none is. For a setting with several names.
    pub fn which<'k>(&self, keys: &[&'k str]) -> &'k str {
        keys.iter().find(|key| self.peek(key).is_some()).unwrap_or(&keys[0])
    }

    /// The value at a dotted path, left in place.
    pub fn peek(&self, path: &str) -> Option<&Value> {
        fn step<'v>(map: &'v Map<String, Value>, key: &str) -> Option<&'v Value> {
            map.iter().find(|(found, _)| alike(found, key)).map(|(_, value)| value)
        }
        let mut keys = path.split('.');
        let first = step(&self.values, keys.next()?)?;
        keys.try_fold(first, |value, key| step(value.as_object()?, key)).filter(|value| !value.is_null())
    }

    /// Passes over keys that describe and ask for nothing.
    pub fn skip(&mut self, keys: &str) {
        keys.split_whitespace().for_each(|key| drop(self.take(key)));
    }

    pub fn text(&mut self, key: &str) -> FileResult<Option<String>> {
        self.take(key).map(|value| self.as_text(key, value)).transpose()
    }

    /// YAML reads `1.0` and `true` as other things than the text that was meant.
    pub fn as_text(&self, key: &str, value: Value) -> FileResult<String> {
        match value {
            Value::String(text) => Ok(text.trim().to_owned()),
            Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
            _ => Err(self.wrong(key, "a piece of text")),
        }
    }

    pub fn flag(&mut self, key: &str) -> FileResult<Option<bool>> {
        self.take(key).map(|value| as_flag(&value).ok_or_else(|| self.wrong(key, "true or false"))).transpose()
    }

    pub fn number(&mut self, key: &str, range: std::ops::RangeInclusive<f64>) -> FileResult<Option<f64>> {
        let Some(text) = self.text(key)? else { return Ok(None) };
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.map(Some).ok_or_else(|| self.wrong(key, &format!("a number from {} to {}", range.start(), range.end())))
    }

    pub fn count(&mut self, key: &str) -> FileResult<Option<u32>> {
        let Some(text) = self.text(key)? else { return Ok(None) };
        let count = text.parse().ok().filter(|count| *count > 0);
        count.map(Some).ok_or_else(|| self.wrong(key, "a whole number above 0, in digits only"))
    }

    /// Seconds, or a time with its unit.
    pub fn duration(&mut self, key: &str) -> FileResult<Option<Duration>> {
        let Some(text) = self.text(key)? else { return Ok(None) };
        let with_unit = || text.parse::<jiff::SignedDuration>().ok().map(|time| time.as_secs_f64());
        let seconds = text.parse().ok().or_else(with_unit).filter(|seconds| *seconds > 0.0 && *seconds < 1e9);
        let wrong = || self.wrong(key, "a number of seconds, or a time such as 5m");
        seconds.map(|seconds| Some(Duration::from_secs_f64(seconds))).ok_or_else(wrong)
    }

    /// A single item counts as a list of one.
    pub fn list(&mut self, key: &str) -> FileResult<Vec<String>> {
        let text = |item| self.as_text(key, item).map_err(|_| self.wrong(key, "a list of names or texts"));
        let items = self.peek_items(key).into_iter().map(text).collect();
        self.take(key);
        items
    }

    fn peek_items(&self, key: &str) -> Vec<Value> {
        self.peek(key).map_or(Vec::new(), |value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]))
    }

    /// Names with texts, such as variables or headers.
    pub fn pairs(&mut self, key: &str) -> FileResult<Vec<(String, String)>> {
        let mut section = self.section(key)?;
        let entries = section.entries().into_iter().filter(|(_, value)| !value.is_null());
        entries.map(|(name, value)| Ok((name.clone(), section.as_text(&name, value)?))).collect()
    }

    /// Each mapping of a list. A plain item counts as a mapping of `main` to it, and a single item as a list of one.
    pub fn items(&mut self, key: &str, main: &str) -> Vec<Self> {
        let item = |(n, value)| self.item([Step::Key(key.into()), Step::Item(n)], value, main);
        let items = self.peek_items(key).into_iter().enumerate().filter(|(_, it)| !it.is_null()).map(item).collect();
        self.take(key);
        items
    }

    /// Like `items`, but a mapping is a list too: each of its keys becomes the `main` of an item, and a
    /// plain value its `plain`.
    pub fn named_items(&mut self, key: &str, main: &str, plain: &str) -> Vec<Self> {
        if !self.peek(key).is_some_and(Value::is_object) {
            return self.items(key, main);
        }
        let entries = self.take(key).and_then(|value| serde_json::from_value::<Map<_, _>>(value).ok());
        let item = |(name, value): (String, Value)| {
            let mut item = self.item([Step::Key(key.into()), Step::Key(name.clone())], value, plain);
            item.take(main);
            item.values.insert(main.into(), name.into());
            item
        };
        entries.into_iter().flatten().map(item).collect()
    }

    fn item(&self, way: [Step; 2], value: Value, main: &str) -> Self {
        let values = if let Value::Object(values) = value { values } else { Map::from_iter([(main.into(), value)]) };
        self.below(&way, values)
    }

    /// The mapping under `key`; an empty one if it is absent.
    pub fn section(&mut self, key: &str) -> FileResult<Self> {
        let value = self.take(key);
        self.as_section(key, value)
    }

    pub fn as_section(&self, key: &str, value: Option<Value>) -> FileResult<Self> {
        let values = match value {
            Some(Value::Object(values)) => values,
            Some(value) if !is_empty(&value) => return Err(self.wrong(key, "indented `name: value` lines")),
            _ => Map::new(),
        };
        Ok(self.below(&[Step::Key(key.into())], values))
    }

    fn below(&self, way: &[Step], values: Map<String, Value>) -> Self {
        Self { path: self.path.clone(), trail: [&self.trail, way].concat(), source: self.source.clone(), values }
    }

    /// Removes every entry, in the order of the file.
    pub fn entries(&mut self) -> Map<String, Value> {
        std::mem::take(&mut self.values)
    }

    pub fn keys(&self) -> Vec<String> {
        self.values.keys().cloned().collect()
    }

    /// Takes on whatever of `base` is not set here.
    pub fn inherit(&mut self, mut base: Map<String, Value>) {
        merge(&mut base, self.entries());
        self.values = base;
    }

    /// The full names of the keys that nobody took, unless their values ask for nothing.
    pub fn unused(&self) -> impl Iterator<Item = String> {
        self.values.iter().filter(|(_, value)| !is_empty(value)).map(|(key, _)| self.full_name(key))
    }

    pub fn complaint_about_unused(&self) -> Option<FileError> {
        let (first, _) = self.values.iter().find(|(_, value)| !is_empty(value))?;
        let names = self.unused().take(20).collect::<Vec<_>>().join(", ");
        Some(self.fault(first, format!("these keys have no effect: {names}"), "correct or remove them"))
    }

    fn full_name(&self, key: &str) -> String {
        let keys =
            self.trail.iter().filter_map(|step| if let Step::Key(key) = step { Some(key.as_str()) } else { None });
        keys.chain([key]).collect::<Vec<_>>().join(".")
    }

    /// At the line of `key`, which may be a dotted path; else at the nearest line above it that is there.
    pub fn fault(&self, key: &str, problem: impl ToString, hint: impl Into<String>) -> FileError {
        let way = self.trail.iter().cloned().chain(key.split('.').map(|key| Step::Key(key.into())));
        FileError { line: lines::find(&self.source, way), ..FileError::new(&self.path, problem, hint) }
    }

    pub fn wrong(&self, key: &str, expected: &str) -> FileError {
        self.fault(key, format!("`{}` has the wrong kind of value", self.full_name(key)), format!("give it {expected}"))
    }

    pub fn required(&mut self, key: &str) -> FileResult<String> {
        let text = self.text(key)?.filter(|text| !text.is_empty());
        text.ok_or_else(|| self.fault(key, format!("`{}` is missing", self.full_name(key)), "add it"))
    }
}

pub fn as_flag(value: &Value) -> Option<bool> {
    match value.to_string().trim_matches('"').trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

pub fn is_empty(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty)
}
