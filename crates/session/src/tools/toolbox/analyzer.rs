//! `code-analyzer`: what a project defines and uses, how large it is, and where it changes most.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::Read;
use std::sync::{Mutex, PoisonError};

use agent_model::ToolSpec;
use agent_sandbox::Program;
use serde::Deserialize;
use serde_json::json;

use super::definitions::defined;
use crate::files::Files;
use crate::tools::{Context, Failure, clip, declared, on_files, search};

const LINES_SHOWN: usize = 200;
const LONGEST_LINE: usize = 160;
const FILES_SHOWN: usize = 20;
const LARGEST_FILE: u64 = 2 << 20;
const COMMITS: usize = 1_000;

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Analyzer {
    #[serde(default)]
    action: Action,
    #[serde(default)]
    path: String,
    #[serde(default)]
    name: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    #[default]
    Outline,
    Definitions,
    References,
    Size,
    Hotspots,
}

pub(super) fn spec() -> ToolSpec {
    let (action, text) =
        (super::actions(&["outline", "definitions", "references", "size", "hotspots"]), json!({"type": "string"}));
    let about = "For a file or a folder: all that it defines, where a name is defined or used, its lines of code, or the \
                 files that change most. Comments and strings do not count.";
    crate::tools::spec("code-analyzer", about, &[], json!({"action": action, "path": text, "name": text}))
}

impl Analyzer {
    pub(super) async fn run(self, context: Context<'_>) -> Result<String, Failure> {
        let found = match self.action {
            Action::Hotspots => return self.hot_spots(context).await,
            Action::Size => on_files(context, move |files| self.size(files)).await,
            _ => on_files(context, move |files| self.lines(files)).await,
        };
        Ok(found?.text)
    }

    /// What `read` makes of each file's path and text, in the order of the paths.
    fn each<T: Send>(
        &self,
        files: &Files,
        read: impl Fn(&str, &str) -> Option<T> + Sync,
    ) -> Result<Vec<(String, T)>, String> {
        let found = Mutex::new(Vec::new());
        search::walk(files, &self.path, || {
            |path: &std::path::Path, open: &search::Opener| {
                let (path, mut text) = (path.to_string_lossy(), String::new());
                let is_read = agent_guard::code_of(&path, "").is_some()
                    && open()
                        .and_then(|file| file.take(LARGEST_FILE).read_to_string(&mut text))
                        .is_ok_and(|size| (size as u64) < LARGEST_FILE);
                if let Some(result) = is_read.then(|| read(&path, text.trim_start_matches('\u{feff}'))).flatten() {
                    found.lock().unwrap_or_else(PoisonError::into_inner).push((path.into_owned(), result));
                }
                true
            }
        })?;
        let mut found = found.into_inner().unwrap_or_else(PoisonError::into_inner);
        found.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(found)
    }

    fn lines(&self, files: &Files) -> Result<String, String> {
        let name = self.name.rsplit(['.', ':']).next().unwrap_or_default().trim().trim_end_matches("()");
        if name.is_empty() && self.action != Action::Outline {
            return Err("It needs a `name`.".into());
        }
        let is_wanted = |path: &str, code: &str| match self.action {
            Action::Outline => defined(path, code).is_some(),
            _ if !code.split(|c: char| !c.is_alphanumeric() && !"_$".contains(c)).any(|word| word == name) => false,
            action => (defined(path, code) == Some(name)) == (action == Action::Definitions),
        };
        let found = self.each(files, |path, text| {
            let code = agent_guard::code_of(path, Some(text).filter(|text| text.contains(name))?)?;
            let mut lines = (1..).zip(code.lines().zip(text.lines())).filter(|(_, (code, _))| is_wanted(path, code));
            let show = |(number, (_, line)): (usize, (_, &str))| {
                format!("{number}:{}", clip(line.trim_end().as_bytes(), LONGEST_LINE))
            };
            Some((Vec::from_iter(lines.by_ref().take(LINES_SHOWN).map(show)), lines.count()))
        })?;
        let total: usize = found.iter().map(|(_, (lines, more))| lines.len() + more).sum();
        let shown =
            found.iter().flat_map(|(path, (lines, _))| lines.iter().map(move |line| format!("{path}:{line}\n")));
        let ending = match total.saturating_sub(LINES_SHOWN) {
            _ if total == 0 => "Nothing was found.".into(),
            0 => String::new(),
            more => format!("[{more} more. Narrow it with `path`.]"),
        };
        Ok(shown.take(LINES_SHOWN).chain([ending]).collect())
    }

    fn size(&self, files: &Files) -> Result<String, String> {
        let count = |path: &str, text: &str| {
            Some(agent_guard::code_of(path, text)?.lines().filter(|it| !it.trim().is_empty()).count())
        };
        let (sizes, mut kinds) = (self.each(files, count)?, HashMap::new());
        for (path, lines) in &sizes {
            *kinds.entry(path.rsplit(['.', '/']).next().unwrap_or_default().to_owned()).or_default() += lines;
        }
        let (files, lines) = (sizes.len(), kinds.values().sum::<usize>());
        Ok(format!("{lines} lines of code in {files} files\nBy kind:\n{}The largest:\n{}", top(kinds), top(sizes)))
    }

    /// In the sandbox, since the model may have written to the repository that it sees.
    async fn hot_spots(&self, context: Context<'_>) -> Result<String, Failure> {
        let flags = format!(
            "git --literal-pathspecs log -{COMMITS} -z --no-merges --no-renames --relative --name-only --format= --"
        );
        let argv =
            flags.split(' ').chain([if self.path.is_empty() { "." } else { &self.path }]).map(Into::into).collect();
        let program = Program { argv, dir: None, env: Vec::new() };
        let (log, mut changes) =
            (declared::output_of(program, "", context.options.command_timeout, context).await?, HashMap::new());
        log.split('\0')
            .filter(|path| !path.is_empty())
            .for_each(|path| *changes.entry(path.to_owned()).or_default() += 1);
        changes.retain(|path, _| context.workspace.files.for_reading(path).is_ok_and(|place| place.path.exists()));
        Ok(format!("Changes in the last {COMMITS} commits:\n{}", top(changes)))
    }
}

fn top(counts: impl IntoIterator<Item = (String, usize)>) -> String {
    let mut counts = Vec::from_iter(counts.into_iter().map(|(name, count)| (Reverse(count), name)));
    counts.sort();
    counts.iter().take(FILES_SHOWN).map(|(count, name)| format!("{} {name}\n", count.0)).collect()
}
