//! What people bring from the tools that this one replaces, and that would have no effect without a word.

use std::path::Path;

use agent_core::ConfinedDirectory;
use agent_profile::Profile;

use super::Config;

const OF_FREE_AGENT: [&str; 4] =
    ["FREE_AGENT_GENERATOR", "FREE_AGENT_ALLOW_FALLBACK", "FREE_AGENT_TIER", "FREE_AGENT_QUALITY"];

impl Config {
    /// Adds a warning for each that is among the variables or in the folder `here`.
    pub fn note_leftovers(&mut self, here: &Path) {
        let value = |name: &str| self.env.get(name).map(String::as_str).filter(|value| !value.is_empty());
        let has = |name: &str| here.join(name).exists();
        let set = OF_FREE_AGENT.into_iter().filter(|name| value(name).is_some());
        let mut found: Vec<_> = set.map(|name| format!("{name} has no effect; choose a model with --model")).collect();
        let is_of_flux = || {
            ConfinedDirectory::open(here)
                .and_then(|it| it.read("config.yaml"))
                .is_ok_and(|it| it.contains("llm_provider"))
        };
        let others = [
            (
                value("FREE_AGENT_GATE_MODE").is_some_and(|mode| !["strict", "lenient"].contains(&mode)),
                "FREE_AGENT_GATE_MODE has no effect unless it is lenient",
            ),
            (
                self.model.is_none() && has("config.yaml") && is_of_flux(),
                "./config.yaml is not read, since a project could plant it; if it is yours, set GIT_AGENT_CONFIG=config.yaml",
            ),
            (
                self.vessel.is_none() && has("vessel/IDENTITY.md"),
                "./vessel is not used; if it is yours, give its path as `vessel_repo` in your settings",
            ),
            (
                has("skills.yml") && !Profile::exists_in(here),
                "skills.yml has no effect without an agent.yaml beside it; `git agent --dir .` adds one",
            ),
        ];
        found.extend(others.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning.to_owned()));
        self.warnings.extend(found);
    }
}
