//! All that an agent consists of, and what it takes over from one that it extends.

use std::path::{Path, PathBuf};

use agent_core::{ConfinedDirectory, Entry};

use crate::plugins::Plugin;
use crate::warnings::Warnings;
use crate::workflow::Workflow;
use crate::{Compliance, Hook, Manifest, Memory, Parts, Reference, Schedule, Server, Skill, SubAgent, Tool, Variables};

pub(crate) const MANIFEST: [&str; 2] = ["agent.yaml", "agent.yml"];
/// A vessel of flux-git-agent's has these in place of a manifest.
pub(crate) const VESSEL: [&str; 3] = ["IDENTITY.md", "CAREER.md", "STATE.md"];

#[derive(Debug, Clone, Default)]
pub struct Profile {
    pub dir: PathBuf,
    pub manifest: Manifest,
    pub(crate) documents: Documents,
    /// `None` leaves all of them on.
    pub builtins: Option<Vec<&'static str>>,
    /// The standard tools that are named, and whether each is on.
    pub(crate) standard: Vec<(&'static str, bool)>,
    pub tools: Parts<Tool>,
    pub servers: Parts<Server>,
    pub skills: Parts<Skill>,
    pub workflows: Parts<Workflow>,
    pub agents: Parts<SubAgent>,
    /// The sub-agent that chooses who takes each prompt.
    pub router: Option<String>,
    pub plugins: Parts<Plugin>,
    /// In the order in which they run.
    pub hooks: Vec<Hook>,
    pub knowledge: Vec<Reference>,
    pub examples: Vec<Entry>,
    pub compliance: Compliance,
    pub memory: Memory,
    pub schedules: Parts<Schedule>,
    /// For its scripts and servers. Like the two lists below, these are set on the outermost agent, for all within it.
    pub variables: Variables,
    /// The files and folders that the model and the scripts need to read, wherever the work is done.
    pub readable: Vec<PathBuf>,
    /// Those that the model must not change.
    pub protected: Vec<PathBuf>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Documents {
    pub soul: Option<String>,
    /// Its own, and then those of each agent that it extends.
    pub rules: Vec<String>,
    duties: Option<String>,
    agents: Option<String>,
}

impl Documents {
    pub fn read(folder: &ConfinedDirectory, warnings: &mut Warnings) -> Self {
        let [soul, duties, agents] =
            ["SOUL.md", "DUTIES.md", "AGENTS.md"].map(|it| warnings.or_default(folder.text(&[it])));
        let is_vessel = soul.is_none() && folder.find(&MANIFEST).is_none();
        let soul = if is_vessel { warnings.or_default(folder.text(&VESSEL[..1])) } else { soul };
        Self { soul, rules: warnings.or_default(folder.text(&["RULES.md"])).into_iter().collect(), duties, agents }
    }

    pub fn texts(&self) -> impl Iterator<Item = &String> {
        self.soul.iter().chain(&self.rules).chain(&self.duties).chain(&self.agents)
    }
}

impl Profile {
    /// Whether `dir` is plainly an agent, though nobody has said so.
    pub fn exists_in(dir: &Path) -> bool {
        let is_agent = |it: ConfinedDirectory| {
            it.find(&MANIFEST).is_some() || VESSEL[..2].iter().all(|name| it.find(&[name]).is_some())
        };
        MANIFEST.iter().any(|name| dir.join(name).exists()) || ConfinedDirectory::open(dir).is_ok_and(is_agent)
    }

    /// The files that its hooks and tools run.
    pub fn scripts(&self) -> Vec<PathBuf> {
        let of_tool =
            |(_, tool): (_, &crate::Tool)| if let crate::Action::Script(it) = &tool.action { it.path() } else { None };
        self.hook_scripts().chain(self.tools.usable().filter_map(of_tool)).collect()
    }

    pub(crate) fn hook_scripts(&self) -> impl Iterator<Item = PathBuf> {
        self.hooks.iter().filter_map(|hook| hook.script.as_ref().ok()?.path())
    }

    /// Whether `dir` loads as an agent, once the user names it as one.
    pub fn loads_from(dir: &Path) -> bool {
        ConfinedDirectory::open(dir).is_ok_and(|it| it.find(&MANIFEST).or(it.find(&VESSEL)).is_some())
    }

    /// The same agent, with its rules, hooks and tools, under another name. A `prompt` takes the place of its soul.
    pub fn playing(&self, name: &str, role: Option<&str>, prompt: Option<&str>) -> Self {
        let mut profile = self.clone();
        profile.manifest.name = name.to_owned();
        profile.manifest.role = role.unwrap_or(&self.manifest.role).to_owned();
        let stated = prompt.map(str::to_owned).or(profile.documents.soul.take());
        let parts: Vec<_> = role.map(|role| format!("Your role: {role}.")).into_iter().chain(stated).collect();
        profile.documents.soul = (!parts.is_empty()).then(|| parts.join("\n\n"));
        profile
    }

    pub fn has_builtin(&self, name: &str) -> bool {
        self.builtins.as_ref().is_none_or(|names| names.contains(&name))
    }

    /// For an item of [`crate::STANDARD`]. An agent that is restricted, or that names some, has only those it names.
    pub fn has_standard(&self, (name, needed): (&str, &str)) -> bool {
        let unasked = || {
            ["cli", "read", "write", needed].iter().all(|it| self.has_builtin(it))
                && !self.standard.iter().any(|(_, is_on)| *is_on)
        };
        self.standard.iter().find(|(own, _)| *own == name).map_or_else(unasked, |(_, is_on)| *is_on)
    }

    /// The server and the tool that `SERVER__TOOL` names.
    pub fn mcp_tool<'n>(&self, name: &'n str) -> Option<(&str, &'n str)> {
        let name = name.strip_prefix("mcp__").unwrap_or(name);
        self.servers.usable().find_map(|(server, _)| Some((server, name.strip_prefix(server)?.strip_prefix("__")?)))
    }

    /// What is its own shadows the parent's. Memory and schedules are never inherited.
    pub(crate) fn extend(&mut self, parent: Self) {
        let (own, theirs) = (&mut self.documents, parent.documents);
        own.soul = own.soul.take().or(theirs.soul);
        own.duties = own.duties.take().or(theirs.duties);
        own.agents = own.agents.take().or(theirs.agents);
        own.rules.extend(theirs.rules);
        self.builtins = self.builtins.take().into_iter().chain(parent.builtins).reduce(|a, b| [a, b].concat());
        self.standard.extend(parent.standard);
        self.tools.shadow(parent.tools);
        self.servers.shadow(parent.servers);
        self.skills.shadow(parent.skills);
        self.workflows.shadow(parent.workflows);
        self.agents.shadow(parent.agents);
        self.plugins.shadow(parent.plugins);
        self.hooks.splice(..0, parent.hooks);
        self.knowledge.extend(parent.knowledge);
        self.examples.extend(parent.examples);
    }
}
