//! Sub-agents: folders and Markdown files under `agents/`, and dependencies.

use std::sync::Arc;

use agent_core::{ConfinedDirectory, Entry, FileResult as Result, Settings};

use crate::loader::Loader;
use crate::markdown::{Document, summarise};
use crate::part::Listed;
use crate::profile::MANIFEST;
use crate::warnings::Warnings;
use crate::{Manifest, Part, Parts, Profile, skills, tools};

#[derive(Debug, Clone)]
pub struct SubAgent {
    pub description: String,
    pub mode: Delegation,
    /// When it should be used, for the model to judge.
    pub triggers: Vec<String>,
    pub profile: Arc<Profile>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delegation {
    /// The model decides.
    Auto,
    /// Only when the user has named it.
    Explicit,
    /// A router chooses who takes each prompt.
    Router,
}

impl SubAgent {
    /// Takes on what the `delegation` in `place` says.
    fn obey(&mut self, place: &mut Settings, warnings: &mut Warnings) {
        let mut section = warnings.or_default(delegation(place));
        self.mode = warnings.or_default(mode(&mut section)).unwrap_or(self.mode);
        self.triggers.extend(warnings.or_default(section.list("triggers")).iter().map(|it| summarise(it)));
    }
}

fn delegation(place: &mut Settings) -> Result<Settings> {
    let value = place.take("delegation").map(|it| if it.is_string() { serde_json::json!({"mode": it}) } else { it });
    place.as_section("delegation", value)
}

fn mode(section: &mut Settings) -> Result<Option<Delegation>> {
    let Some(word) = section.text("mode")? else { return Ok(None) };
    match word.to_ascii_lowercase().as_str() {
        "auto" => Ok(Some(Delegation::Auto)),
        "explicit" => Ok(Some(Delegation::Explicit)),
        "router" => Ok(Some(Delegation::Router)),
        _ => Err(section.wrong("mode", "auto, explicit or router")),
    }
}

impl Loader<'_> {
    pub fn sub_agents(&mut self, top: &mut Settings, folder: &ConfinedDirectory, profile: &mut Profile) {
        let mut policy = self.warnings.or_default(delegation(top));
        let usual = self.warnings.or_default(mode(&mut policy)).unwrap_or(Delegation::Auto);
        let mut list = Listed::all(top, "agents", &mut self.warnings);
        let mut own = Parts::default();
        for entry in self.warnings.or_default(folder.inner("agents")).iter().flat_map(ConfinedDirectory::entries) {
            own.0.extend(self.sub_agent(&entry, profile, usual));
        }
        for entry in list.iter().filter_map(|listed| listed.elsewhere(folder, &own)).collect::<Vec<_>>() {
            own.0.extend(self.sub_agent(&entry, profile, usual));
        }
        for entry in top.named_items("dependencies", "name", "source") {
            let added = self.dependency(entry, folder, profile, &mut own, usual);
            self.warnings.or_default(added);
        }
        own.shadow(std::mem::take(&mut profile.agents));
        for listed in &mut list {
            self.warnings.0.extend(listed.missing(&own, "sub-agent"));
            let Some(Part { state: Ok(agent), .. }) = own.0.iter_mut().find(|part| listed.names(part)) else {
                continue;
            };
            if let Some(description) = &listed.description {
                agent.description = summarise(description);
            }
            agent.obey(&mut listed.rest, &mut self.warnings);
        }
        own.restrict(&list, "agents", false);
        profile.agents = own;

        let router = self.warnings.or_default(policy.text("router"));
        if usual == Delegation::Router {
            let found = profile
                .agents
                .get("sub-agent", router.as_deref().unwrap_or("router"))
                .map(|(name, _)| Some(name.to_owned()));
            profile.router =
                self.warnings.or_default(found.map_err(|why| policy.fault("router", why, "name one under `router`")));
        }
        self.warnings.unused(&policy);
    }

    fn sub_agent(&mut self, entry: &Entry, parent: &Profile, mode: Delegation) -> Option<Part<SubAgent>> {
        if !entry.may_be_folder() {
            let (stem, extension) = entry.stem_and_extension();
            return (extension == "md").then(|| from_markdown(stem, entry, parent, mode, &mut self.warnings));
        }
        let folder = self.warnings.or_default(entry.list().map(Some))?;
        Some(self.in_folder(entry.name(), &folder, Some(parent), mode))
    }

    fn in_folder(
        &mut self,
        stem: String,
        folder: &ConfinedDirectory,
        lender: Option<&Profile>,
        mode: Delegation,
    ) -> Part<SubAgent> {
        // Its broken hooks stop only itself.
        let outer = self.fatal.take();
        let mut loaded = self.agent(folder, lender).map(|(profile, _)| profile);
        loaded.iter_mut().for_each(|profile| self.settle(profile));
        let broken = std::mem::replace(&mut self.fatal, outer);
        Part::read(stem, folder.path(), &mut self.warnings, |name, _| {
            let profile = loaded?;
            name.clone_from(&profile.manifest.name);
            let description = summarise(&profile.manifest.description);
            broken.map_or(Ok(SubAgent { description, mode, triggers: Vec::new(), profile: Arc::new(profile) }), Err)
        })
    }

    /// An agent becomes a sub-agent. Anything else lends its skills.
    fn dependency(
        &mut self,
        mut entry: Settings,
        from: &ConfinedDirectory,
        profile: &mut Profile,
        agents: &mut Parts<SubAgent>,
        mode: Delegation,
    ) -> Result<()> {
        if entry.peek(entry.which(&["source", "path", "url"])).is_none() {
            return Err(entry.fault("source", "a dependency has no `source`", "give it a git URL or a path"));
        }
        let (name, mount) = (entry.text("name")?, entry.text("mount")?);
        let folder = self.follow(&mut entry, from)?;
        let mounted = mount.as_deref().and_then(|mount| mount.trim_end_matches('/').rsplit('/').next());
        let stem = mounted.map(str::to_owned).or(name.clone()).unwrap_or_else(|| folder.entry.name());
        if folder.find(&MANIFEST).is_none()
            || mount.is_some_and(|mount| mount.trim_start_matches("./").starts_with("skills"))
        {
            let mut found = skills::search(&folder, &skills::SEARCH_PATH, &mut self.warnings);
            found.0.extend(folder.get(&["SKILL.md"]).map(|file| skills::read(stem, file, &mut self.warnings)));
            if found.0.is_empty() {
                return Err(entry.fault(
                    "source",
                    "this dependency has no agent.yaml and no skills",
                    "correct its `source`",
                ));
            }
            profile.skills.shadow(found);
        } else if !agents.0.iter().any(|part| part.path == folder.path()) {
            let mut part = self.in_folder(stem, &folder, None, mode);
            part.name = name.unwrap_or(part.name);
            agents.0.push(part);
        }
        Ok(())
    }
}

/// It has its parent's tools, skills and rules, and the file's body in place of a soul.
fn from_markdown(
    stem: String,
    file: &Entry,
    parent: &Profile,
    mode: Delegation,
    warnings: &mut Warnings,
) -> Part<SubAgent> {
    Part::read(stem, file.path(), warnings, |name, warnings| {
        let mut document = Document::read(file, warnings)?;
        let description = document.summary(warnings);
        let Document { mut front, body } = document;
        let mut manifest = Manifest::read(&mut front, name, warnings);
        manifest.model = manifest.model.filter(|model| model != "inherit");
        name.clone_from(&manifest.name);
        let key = front.which(&["tools", "allowed-tools"]);
        let list = Listed::all(&mut front, key, warnings);
        let mut profile = Profile {
            dir: parent.dir.clone(),
            manifest,
            // A list here is all that it may use.
            builtins: (!list.is_empty()).then(|| tools::builtins(&list).unwrap_or_default()),
            standard: tools::standard(&list),
            tools: parent.tools.clone(),
            servers: parent.servers.clone(),
            skills: parent.skills.clone(),
            knowledge: parent.knowledge.clone(),
            ..Profile::default()
        };
        profile.tools.restrict(&list, "tools", !list.is_empty());
        profile.servers.restrict(&list, "tools", !list.is_empty());
        profile.tools.settle(warnings);
        tools::limit(&mut profile.tools, warnings);
        (profile.documents.soul, profile.documents.rules) = (Some(body), parent.documents.rules.clone());
        let mut agent = SubAgent { description, mode, triggers: Vec::new(), profile: Arc::new(profile) };
        agent.obey(&mut front, warnings);
        warnings.unused(&front);
        Ok(agent)
    })
}
