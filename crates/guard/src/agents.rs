//! Changes to an agent that lives in the project. Only a person may let one land.

use std::path::{Path, PathBuf};

use agent_git::{Change, FileDiff};

use crate::Finding;
use agent_core::pattern;

pub struct Agents {
    pub homes: Vec<PathBuf>,
    /// Those of their hooks and tools, which may lie anywhere.
    pub scripts: Vec<PathBuf>,
}

impl Agents {
    /// Other programs have an `agent.yaml` too, so below the top it takes a soul or rules beside it.
    pub fn among(tracked: &[PathBuf]) -> Self {
        let homes = |names: [&'static str; 2]| {
            let is_it = move |path: &&PathBuf| {
                let own = path.as_os_str().as_encoded_bytes().rsplit(|sign| *sign == b'/').next().unwrap_or_default();
                names.iter().any(|name| own.eq_ignore_ascii_case(name.as_bytes()))
            };
            tracked.iter().filter(is_it).filter_map(|path| path.parent())
        };
        let is_agent = |home: &&Path| *home == Path::new("") || homes(["SOUL.md", "RULES.md"]).any(|it| it == *home);
        Self {
            homes: homes(["agent.yaml", "agent.yml"]).filter(is_agent).map(Path::to_owned).collect(),
            scripts: Vec::new(),
        }
    }

    pub fn inspect(&self, diff: &[FileDiff]) -> Vec<Finding> {
        let own = pattern!(
            r"(?i)^((agent|skills|hooks)\.ya?ml$|(soul|rules|duties|agents)\.md$|(hooks|compliance|schedules|skills|plugins|memory)/|agents/.*\.(md|ya?ml)$|(tools|config)/[^/]*\.ya?ml$)"
        );
        let is_own = |path: &str| {
            let mut inner = self.homes.iter().filter_map(|home| Path::new(path).strip_prefix(home).ok()?.to_str());
            inner.any(|it| own.is_match(it)) || self.scripts.iter().any(|script| script == Path::new(path))
        };
        let changed = diff
            .iter()
            .filter(|file| is_own(&file.path) || matches!(&file.change, Change::Renamed { from } if is_own(from)));
        changed.map(|file| Finding::new("agent-changed", &file.path, None, "it is part of an agent")).collect()
    }
}
