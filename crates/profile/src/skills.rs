//! Skills, by the Agent Skills specification: a folder with a `SKILL.md`. The body is read when it is needed.

use std::path::{Path, PathBuf};

use agent_core::settings::alike;
use agent_core::{ConfinedDirectory, Entry, FileError as Error, FileResult as Result};

use crate::markdown::{self, Document};
use crate::prompt::escape;
use crate::warnings::Warnings;
use crate::{Part, Parts, Profile, tools};

/// By falling priority.
pub(crate) const SEARCH_PATH: [&str; 4] = ["skills", ".agents/skills", ".claude/skills", ".github/skills"];
const MOST: usize = 20_000;
/// So many are read on several threads.
const SHARED_FROM: usize = 100;

#[derive(Debug, Clone)]
pub struct Skill {
    pub description: String,
    /// The tools that it says it uses, by our names. This grants nothing.
    pub tools: Vec<String>,
    /// Set on a skill that GitClaw learned.
    pub confidence: Option<f64>,
    file: Entry,
}

impl Skill {
    pub fn file(&self) -> PathBuf {
        self.file.path()
    }

    /// Its folder, with links resolved; or only its file, if it has no folder to itself.
    pub(crate) fn home(&self) -> Option<PathBuf> {
        let file = self.file.real()?;
        let has_folder = self.file.name().eq_ignore_ascii_case("SKILL.md") && file.name() == self.file.name();
        file.path().ancestors().nth(usize::from(has_folder)).map(Path::to_owned)
    }
}

pub(crate) fn search(root: &ConfinedDirectory, places: &[&str], warnings: &mut Warnings) -> Parts<Skill> {
    let mut skills = Parts::default();
    for place in places {
        let found =
            place.split('/').try_fold(Some(root.clone()), |above, name| above.map_or(Ok(None), |it| it.inner(name)));
        let Some(folder) = warnings.or_default(found) else { continue };
        skills.shadow(Parts(all_in(&folder, 2, warnings)));
    }
    skills
}

/// The user's own. Each may be a link to anywhere.
pub(crate) fn personal(home: &Path, warnings: &mut Warnings) -> Parts<Skill> {
    let entries = std::fs::read_dir(home.join(".agents/skills")).into_iter().flatten().flatten();
    let folders = entries.filter_map(|entry| ConfinedDirectory::open(&entry.path().canonicalize().ok()?).ok());
    Parts(
        folders
            .filter_map(|folder| folder.get(&["SKILL.md"]).map(|file| read(folder.entry.name(), file, warnings)))
            .collect(),
    )
}

fn all_in(folder: &ConfinedDirectory, depth: usize, warnings: &mut Warnings) -> Vec<Part<Skill>> {
    if folder.entries().nth(MOST).is_some() {
        warnings.add(Error::new(folder.path(), format!("only the first {MOST} skills are read"), "remove some"));
    }
    let entries: Vec<_> = folder.entries().take(MOST).collect();
    let read = |share: &[Entry]| {
        let mut warnings = Warnings::default();
        (share.iter().flat_map(|entry| at(entry, depth, &mut warnings)).collect::<Vec<_>>(), warnings)
    };
    let threads =
        if entries.len() < SHARED_FROM { 1 } else { std::thread::available_parallelism().map_or(1, usize::from) };
    let mut shares = entries.chunks(entries.len().div_ceil(threads).max(SHARED_FROM / 2));
    let (first, mut found) = (shares.next().unwrap_or_default(), Vec::new());
    std::thread::scope(|scope| {
        let others: Vec<_> = shares.map(|share| scope.spawn(|| read(share))).collect();
        for (skills, more) in [read(first)].into_iter().chain(others.into_iter().flat_map(|thread| thread.join())) {
            found.extend(skills);
            warnings.0.extend(more.0);
        }
    });
    found
}

/// The skill at `entry`, or those of a folder that groups some.
pub(crate) fn at(entry: &Entry, depth: usize, warnings: &mut Warnings) -> Vec<Part<Skill>> {
    let usual = entry.join("SKILL.md");
    if usual.is_file() {
        return vec![read(entry.name(), usual, warnings)];
    } else if !entry.may_be_folder() {
        let (stem, extension) = entry.stem_and_extension();
        let is_skill = extension == "md" && entry.text().is_ok_and(|text| !markdown::split(&text).0.is_empty());
        return is_skill.then(|| read(stem, entry.clone(), warnings)).into_iter().collect();
    }
    let folder = entry.list();
    let found = match folder.as_ref().map(|folder| (folder, folder.get(&["SKILL.md"]))) {
        Ok((_, Some(file))) => vec![read(entry.name(), file, warnings)],
        Ok((folder, None)) if depth > 1 => all_in(folder, depth - 1, warnings),
        _ => Vec::new(),
    };
    if found.is_empty() && depth > 1 {
        warnings.add(folder.err().unwrap_or_else(|| Error::new(entry.path(), "there is no SKILL.md here", "add one")));
    }
    found
}

pub(crate) fn read(stem: String, file: Entry, warnings: &mut Warnings) -> Part<Skill> {
    Part::read(stem, file.path(), warnings, |name, warnings| {
        let mut document = Document::read(&file, warnings)?;
        let front = &mut document.front;
        let given = warnings.or_default(front.text("name")).filter(|given| !given.is_empty());
        let length = |key| front.peek(key).and_then(|value| value.as_str()).map(|text| text.chars().count());
        let mut breach = |key, problem: String, hint| warnings.add(front.fault(key, problem, hint));
        match &given {
            Some(given) if given.len() > 64 || given.contains(char::is_whitespace) => {
                breach(
                    "name",
                    format!("`name` is not one word of at most 64 letters, so it is `{name}`"),
                    "correct it",
                );
            }
            Some(given) => {
                if !alike(given, name) {
                    breach("name", format!("`name` is not that of its folder, `{name}`"), "make them the same");
                }
                name.clone_from(given);
            }
            None => {}
        }
        if length("description").is_none_or(|length| length == 0) {
            breach(
                "description",
                "there is no `description`, so its first line serves".into(),
                "add one as front matter",
            );
        }
        for (key, most) in [("description", 1024), ("compatibility", 500)] {
            if length(key) > Some(most) {
                breach(key, format!("`{key}` is over {most} characters"), "shorten it");
            }
        }
        let tools = tool_names(&warnings.or_default(front.list("allowed-tools")).join(" "));
        let confidence = warnings.or_default(front.number("confidence", 0.0..=1.0));
        let description = document.summary(warnings);
        if description.is_empty() {
            return Err(Error::new(file.path(), "it is empty", "write the skill, or remove it"));
        }
        Ok(Skill { description, tools, confidence, file })
    })
}

/// From such as `Bash(git add:*), Read`.
pub(crate) fn tool_names(list: &str) -> Vec<String> {
    let outside = list.split(')').map(|part| part.split('(').next().unwrap_or_default());
    let mut names = Vec::new();
    for word in outside.flat_map(|part| part.split([' ', ','])).filter(|word| !word.is_empty()) {
        let name = tools::builtin_called(word).unwrap_or(word).to_owned();
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

impl Profile {
    /// The body of a skill, wrapped for a prompt.
    pub fn skill_text(&self, name: &str) -> Result<String, String> {
        let (name, skill) = self.skills.get("skill", name)?;
        let (_, body) = markdown::split(&skill.file.text().map_err(|why| why.to_string())?);
        let dir = skill.file().parent().map(|dir| escape(&dir.to_string_lossy())).unwrap_or_default();
        let tools =
            if skill.tools.is_empty() { String::new() } else { format!("\nIts tools: {}", skill.tools.join(", ")) };
        Ok(format!("<skill name=\"{}\" baseDir=\"{dir}\">\n{body}\n</skill>{tools}", escape(name)))
    }

    /// `prompt`, with a `/skill:NAME` at its start replaced by that skill.
    pub fn expand(&self, prompt: &str) -> Result<String, String> {
        let Some(rest) = prompt.trim_start().strip_prefix("/skill:") else { return Ok(prompt.to_owned()) };
        let (name, text) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        Ok(format!("{}\n\n{}", self.skill_text(name)?, text.trim()).trim_end().to_owned())
    }
}
