//! The variables that an agent may use: its own, and those that the user granted by name. Never any other.

use std::collections::BTreeMap;

use agent_core::{FileResult as Result, Settings};

#[derive(Clone, Default)]
pub struct Variables(pub BTreeMap<String, String>);

impl std::fmt::Debug for Variables {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

impl Variables {
    /// Reads a `.env` file. Nothing in a value is expanded.
    pub fn parse(text: &str) -> Self {
        let pair = |line: &str| {
            let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
            let (name, value) = (name.trim(), value.trim());
            let quoted =
                ['"', '\''].into_iter().find_map(|quote| Some(value.strip_prefix(quote)?.rsplit_once(quote)?.0));
            let value = quoted.unwrap_or_else(|| value.split(" #").next().unwrap_or_default().trim_end());
            let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            is_name.then(|| (name.to_owned(), value.to_owned()))
        };
        Self(text.lines().filter_map(pair).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Fills in each `${NAME}`, `${NAME:-default}` and `${{ env.NAME }}` of `text`, which stands at `key`.
    pub(crate) fn fill(&self, text: &str, place: &Settings, key: &str) -> Result<String> {
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            let Some((inner, after)) = after.split_once(if after.starts_with('{') { "}}" } else { "}" }) else { break };
            let inner = inner.trim_start_matches('{').trim();
            let inner =
                ["env.", "env:", "secrets."].iter().find_map(|start| inner.strip_prefix(start)).unwrap_or(inner);
            let (name, default) = inner.split_once(":-").map_or((inner, None), |(name, default)| (name, Some(default)));
            let value = self.0.get(name).map(String::as_str).or(default).ok_or_else(|| {
                let hint = format!("pass --allow-env {name}, or put it in the agent's .env");
                place.fault(key, format!("it needs the variable {name}, which was not granted"), hint)
            })?;
            filled.extend([before, value]);
            rest = after;
        }
        Ok(filled + rest)
    }

    /// Takes the names with texts at `key`, filled in.
    pub(crate) fn pairs(&self, place: &mut Settings, key: &str) -> Result<Vec<(String, String)>> {
        place.pairs(key)?.into_iter().map(|(name, value)| Ok((name, self.fill(&value, place, key)?))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_as_a_shell_would_but_expands_nothing() {
        let read = Variables::parse("# a=b\nexport A = 1 # one\nB=\"x # y\" # z\nC='${A}'\n\nnot a line\nD=a=b#c");
        assert_eq!(read.0.values().collect::<Vec<_>>(), ["1", "x # y", "${A}", "a=b#c"]);
        let fill = |text| read.fill(text, &Settings::default(), "k").map_err(|why| why.hint);
        assert_eq!(fill("${A}${{ env.C }} ${E:-e} $A ${").unwrap(), "1${A} e $A ${");
        assert!(fill("${HOME}").unwrap_err().contains("--allow-env HOME"));
    }
}
