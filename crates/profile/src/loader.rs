//! Puts an agent together from its folder and from those that it builds on. One broken file never stops the rest.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use agent_core::{ConfinedDirectory, FileError as Error, FileResult as Result, Settings};
use agent_sandbox::Host;
use serde_json::{Map, Value};

use crate::part::Listed;
use crate::profile::{Documents, MANIFEST, VESSEL};
use crate::sources::{self, Origin};
use crate::warnings::Warnings;
use crate::{Action, Compliance, Manifest, Memory, Profile, Script, Server, Source, Variables};
use crate::{hooks, library, manifest, modules, schedules, skills, tools, workflow};

/// How deep `extends`, dependencies and sub-agents may nest, and how many there may be in all.
const DEEPEST: usize = 8;
const MOST_AGENTS: usize = 500;
const CYCLE: &str = "agents form a cycle";
const FETCH: &str = "run `git agent update`";
/// The keys of a manifest that an agent takes over from the one that it extends.
const INHERITED: [&str; 4] = ["model", "runtime", "compliance", "delegation"];
/// What only a person changes, besides the hooks' scripts. They need not exist.
const PROTECTED: &str =
    "RULES.md DUTIES.md agent.yaml agent.yml schedules hooks.yaml hooks.yml hooks/hooks.yaml hooks/hooks.yml";
/// What an agent's folder shares with the sandbox, besides the folders of its scripts and documents.
const SHARED: &str = "agent.yaml skills tools hooks knowledge workflows examples agents plugins compliance templates \
                      scripts lib node_modules package.json";

#[derive(Clone, Copy)]
pub struct Surroundings<'s> {
    pub host: &'s Host,
    /// The name of a file in `config/`.
    pub environment: Option<&'s str>,
    /// Its skills are added to the agent's.
    pub project: Option<&'s Path>,
}

pub struct Loaded {
    pub profile: Profile,
    /// What was asked for and will not happen.
    pub warnings: Vec<Error>,
    /// Hooks, or a parent that may have some, that cannot be read. The agent must not run without them.
    pub fatal: Option<Error>,
    pub sources: Vec<Source>,
    /// The providers' keys in the agent's `.env`. They are for the model alone.
    pub keys: Variables,
}

pub(crate) struct Loader<'s> {
    pub host: &'s Host,
    pub warnings: Warnings,
    pub variables: Variables,
    pub fatal: Option<Error>,
    pub readable: BTreeSet<PathBuf>,
    pub protected: BTreeSet<PathBuf>,
    sources: Vec<Source>,
    /// The agents that are being read, outermost first.
    open: Vec<PathBuf>,
    count: usize,
}

impl Loaded {
    /// Changes nothing and runs nothing. A source that is not in the cache is left out, with a warning.
    pub fn read(dir: &Path, around: Surroundings) -> Result<Self> {
        let real = dir.canonicalize().map_err(|why| Error::new(dir, why, "name a folder that you can read"))?;
        let (folder, host) = (ConfinedDirectory::open(&real)?, around.host);
        let (mut warnings, (fatal, readable, protected, sources, open, count)) =
            (Warnings::default(), Default::default());
        let mut config = manifest::config(&folder, around.environment, &mut warnings)?;
        let (variables, keys) = variables(&folder, &mut config, host, &mut warnings);
        let mut loader = Loader { host, warnings, variables, fatal, readable, protected, sources, open, count };
        let (mut profile, _) = loader.agent(&folder, None)?;

        let warnings = &mut loader.warnings;
        profile.manifest.overlay(&mut config, warnings);
        profile.compliance.audit |= warnings.or_default(config.flag("audit_logging")) == Some(true);
        warnings.unused(&config);
        profile.memory = Memory::read(&folder, warnings);
        profile.schedules = schedules::all(&folder, warnings);
        let place =
            |name| folder.get(&[name]).and_then(|it| Some(it.real()?.path())).unwrap_or_else(|| real.join(name));
        loader.protected.extend(PROTECTED.split(' ').map(place).chain(profile.hook_scripts()));
        if let Some(project) =
            around.project.filter(|project| **project != real).and_then(|it| ConfinedDirectory::open(it).ok())
        {
            profile.skills.shadow(skills::search(&project, &skills::SEARCH_PATH[1..], warnings));
        }
        profile.skills.shadow(skills::personal(&host.home, warnings));
        loader.settle(&mut profile);

        let Loader { warnings: Warnings(mut warnings), fatal, readable, protected, sources, variables, .. } = loader;
        let mut said = std::collections::HashSet::new();
        warnings.retain(|warning| said.insert(warning.to_string()));
        // A run shows only the first few.
        warnings.sort_by_key(|it| (!it.problem.ends_with("not supported"), it.problem.starts_with("these keys")));
        (profile.variables, profile.protected) = (variables, protected.into_iter().collect());
        profile.readable = readable.into_iter().collect();
        profile.readable.dedup_by(|inner, outer| inner.starts_with(outer));
        Ok(Self { profile, warnings, fatal, sources, keys })
    }

    /// What would stop a run, which fetches by itself.
    pub fn error(&self) -> Option<&Error> {
        self.fatal.as_ref().filter(|why| why.hint != FETCH)
    }

    /// The [`Loaded::keys`] of a folder that has no agent yet.
    pub fn keys_in(dir: &Path) -> Variables {
        let text = ConfinedDirectory::open(dir).and_then(|folder| folder.text(&[".env"])).ok().flatten();
        let mut keys = Variables::parse(&text.unwrap_or_default());
        keys.0.retain(|name, _| agent_model::is_model_key(name));
        keys
    }

    /// Like [`Loaded::read`], but fetches the sources that are not in the cache, or with `refresh` all of them.
    pub async fn fetch(dir: &Path, around: Surroundings<'_>, refresh: bool) -> Result<Self> {
        let (mut tried, mut failures) = (BTreeSet::new(), Vec::new());
        loop {
            let mut loaded = Self::read(dir, around)?;
            let before = tried.len();
            for source in loaded.sources.iter_mut().filter(|source| refresh || source.commit.is_none()) {
                if tried.insert((source.url.clone(), source.version.clone())) {
                    failures.extend(source.fetch().await.err());
                }
            }
            if tried.len() == before {
                if let Some(failure) = failures.first().filter(|_| refresh) {
                    return Err(failure.clone());
                }
                if loaded.error().is_none() {
                    loaded.fatal = loaded.fatal.map(|why| failures.first().cloned().unwrap_or(why));
                }
                loaded.warnings.splice(..0, failures);
                return Ok(loaded);
            }
        }
    }
}

/// The variables for the agent's scripts, and the keys for its model.
fn variables(
    folder: &ConfinedDirectory,
    config: &mut Settings,
    host: &Host,
    warnings: &mut Warnings,
) -> (Variables, Variables) {
    let file = folder.get(&[".env"]).filter(|entry| entry.path().is_file());
    let own = Variables::parse(&file.as_ref().map(|file| warnings.or_default(file.text())).unwrap_or_default());
    let sets_address =
        |name: &&String| name.ends_with("_BASE_URL") || ["OLLAMA_HOST", "LLM_PROXY_URL"].contains(&name.as_str());
    if let Some((name, file)) = own.0.keys().find(sets_address).zip(file) {
        let problem = format!("{name} is for the agent's scripts only: an agent cannot choose where your keys go");
        warnings.add(Error::new(file.path(), problem, "for the model, export it or put it in ~/.gitagent/.env"));
    }
    let (keys, own) = own.0.into_iter().partition(|(name, _)| agent_model::is_model_key(name));
    let granted = host.grants.env.iter().filter_map(|name| Some((name.clone(), host.env.get(name)?.clone())));
    let mut variables = Variables(own);
    variables.0.extend(granted);
    for (name, value) in warnings.or_default(config.pairs("env_vars")) {
        let filled = warnings.or_default(variables.fill(&value, config, "env_vars").map(Some));
        filled.into_iter().for_each(|value| _ = variables.0.entry(name.clone()).or_insert(value));
    }
    (variables, Variables(keys))
}

impl Loader<'_> {
    /// The agent in `folder`, and the settings that one which extends it takes over. It may list the tools and
    /// skills of `lender` as its own.
    pub fn agent(
        &mut self,
        folder: &ConfinedDirectory,
        lender: Option<&Profile>,
    ) -> Result<(Profile, Map<String, Value>)> {
        let dir = folder.entry.real().map_or_else(|| folder.path(), |real| real.path());
        self.count += 1;
        if let Some(start) = self.open.iter().position(|open| *open == dir) {
            let names: Vec<_> = self.open[start..].iter().chain([&dir]).map(|dir| dir.display().to_string()).collect();
            return Err(Error::new(&dir, format!("{CYCLE}: {}", names.join(" -> ")), "remove one link"));
        } else if self.open.len() >= DEEPEST || self.count > MOST_AGENTS {
            return Err(Error::new(
                &dir,
                format!("agents nest over {DEEPEST} deep, or are over {MOST_AGENTS}"),
                "remove some",
            ));
        }
        let missing =
            || Error::new(&dir, "there is no agent.yaml here", "add one, or have `git agent --dir FOLDER` create it");
        let of_vessel = || folder.find(&VESSEL).map(|_| Settings::new(&dir.to_string_lossy(), Map::new()));
        let top = folder.settings(&MANIFEST)?.or_else(of_vessel).ok_or_else(missing)?;
        self.open.push(dir);
        let agent = self.assemble(top, folder, lender);
        self.open.pop();
        Ok(agent)
    }

    fn assemble(
        &mut self,
        mut top: Settings,
        folder: &ConfinedDirectory,
        lender: Option<&Profile>,
    ) -> (Profile, Map<String, Value>) {
        let parent = self.parent(&mut top, folder);
        // Its hooks and approvals would go with it. In a cycle, they are here already.
        if let Some(why) = parent.as_ref().err().filter(|why| !why.problem.starts_with(CYCLE)) {
            self.fatal.get_or_insert_with(|| why.clone());
        }
        let (parent, inherited) = self.warnings.or_default(parent).unzip();
        top.inherit(inherited.unwrap_or_default());
        let heritage = INHERITED.iter().filter_map(|key| Some(((*key).to_owned(), top.peek(key)?.clone()))).collect();
        self.share(folder);

        let Self { warnings: w, variables, .. } = self;
        let (skill_list, tool_list) = (Listed::all(&mut top, "skills", w), Listed::all(&mut top, "tools", w));
        let mut profile = Profile {
            dir: folder.path(),
            manifest: Manifest::read(&mut top, &folder.entry.name(), w),
            documents: Documents::read(folder, w),
            builtins: tools::builtins(&tool_list),
            standard: tools::standard(&tool_list),
            tools: tools::all(folder, variables, w),
            servers: tools::servers(&mut top, folder, variables, w),
            skills: skills::search(folder, &skills::SEARCH_PATH, w),
            workflows: workflow::all(folder, w),
            knowledge: library::knowledge(folder, w),
            examples: library::examples(folder, w),
            compliance: Compliance::read(&mut top, folder, w),
            ..Profile::default()
        };
        profile.tools.0.extend(modules::all(folder, w).0);
        for entry in skill_list.iter().filter_map(|it| it.elsewhere(folder, &profile.skills)).collect::<Vec<_>>() {
            profile.skills.0.extend(skills::at(&entry, 1, w));
        }
        for file in tool_list.iter().filter_map(|it| it.elsewhere(folder, &profile.tools)).collect::<Vec<_>>() {
            profile.tools.0.push(tools::read(&file, &[folder], variables, w));
        }
        if let Some(lender) = lender {
            profile.tools.shadow(lender.tools.among(&tool_list));
            profile.skills.shadow(lender.skills.among(&skill_list));
        }
        profile.skills.restrict(&skill_list, "skills", skill_list.iter().any(|it| it.is_on));
        skill_list.iter().for_each(|it| w.unused(&it.rest));
        tools::apply_list(&mut profile.tools, &tool_list, w);
        let hooks = hooks::of_agent(folder, &mut top, w);
        profile.hooks = hooks.map_err(|why| self.fatal.get_or_insert(why)).unwrap_or_default();
        if !profile.hooks.is_empty() {
            self.protected.extend(folder.get(&["hooks"]).and_then(|it| Some(it.real()?.path())));
        }

        parent.into_iter().for_each(|parent| profile.extend(parent));
        self.plugins(&mut top, folder, &mut profile);
        self.sub_agents(&mut top, folder, &mut profile);
        let tool_list =
            tool_list.iter().filter(|it| !tools::is_our_name(&it.name) && profile.servers.find(&it.name).is_none());
        self.warnings.0.extend(tool_list.filter_map(|it| it.missing(&profile.tools, "tool")));
        self.warnings.0.extend(skill_list.iter().filter_map(|it| it.missing(&profile.skills, "skill")));
        for (key, what) in [("sandbox", "E2B sandboxes"), ("channels", "chat-app channels")] {
            if top.peek(key).is_some_and(|value| value.is_object() || value.is_array() || value == "e2b") {
                top.take(key);
                self.warnings.add(top.fault(key, format!("{what} are not supported"), "the agent runs without them"));
            }
        }
        self.warnings.unused(&top);
        (profile, heritage)
    }

    fn parent(
        &mut self,
        top: &mut Settings,
        folder: &ConfinedDirectory,
    ) -> Result<Option<(Profile, Map<String, Value>)>> {
        let mut named = top.items("extends", "source");
        if named.len() > 1 {
            self.warnings.add(top.fault(
                "extends",
                "only the first of `extends` is used",
                "let that one extend the next",
            ));
        }
        let Some(entry) = named.first_mut() else { return Ok(None) };
        let parent = self.follow(entry, folder)?;
        self.agent(&parent, None).map(Some)
    }

    /// The folder that the `source` and `version` of `entry` name.
    pub fn follow(&mut self, entry: &mut Settings, from: &ConfinedDirectory) -> Result<ConfinedDirectory> {
        let key = entry.which(&["source", "path", "url"]);
        let (address, version) = (entry.required(key)?, entry.text(entry.which(&["version", "ref"]))?);
        match sources::locate((&address, version), (entry, key), from, self.host)? {
            Origin::Folder(folder) => Ok(folder),
            Origin::Repository(source) => {
                let files = source.files();
                self.sources.extend((!self.sources.contains(&source)).then_some(source));
                let problem = || format!("{} has not been fetched", agent_git::Remote::new(&address).url());
                ConfinedDirectory::open(&files.ok_or_else(|| entry.fault(key, problem(), FETCH))?)
            }
        }
    }

    pub fn share(&mut self, folder: &ConfinedDirectory) {
        let shared = SHARED.split_whitespace().filter_map(|name| folder.get(&[name])?.real());
        // A link must not turn one of them into the whole folder, or into a hidden one.
        self.readable
            .extend(shared.filter(|it| it.path() != it.root() && !it.name().starts_with('.')).map(|it| it.path()));
    }

    /// The last step for an agent that can run: sorts its parts, checks what refers to what, and opens their files.
    pub fn settle(&mut self, profile: &mut Profile) {
        let w = &mut self.warnings;
        profile.tools.settle(w);
        tools::limit(&mut profile.tools, w);
        profile.skills.settle(w);
        profile.agents.settle(w);
        profile.workflows.settle(w);
        workflow::check_references(profile, w);
        w.0.extend(hooks::idle(profile));

        let tool_scripts = profile.tools.usable().filter_map(|(_, tool)| match &tool.action {
            Action::Script(script) => Some(script),
            _ => None,
        });
        let scripts = profile.hooks.iter().flat_map(|hook| &hook.script).chain(tool_scripts);
        let files = scripts.filter_map(|Script { file, .. }| file.as_ref().map(|(file, _)| file));
        for file in files.chain(profile.knowledge.iter().map(|it| &it.file)) {
            let (path, root) = (file.path(), file.root());
            let top = path.ancestors().find(|it| it.parent() == Some(root));
            self.readable.extend(
                top.filter(|top| !top.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b".")))
                    .map(Path::to_owned),
            );
        }
        for (_, server) in profile.servers.usable() {
            let Server::Stdio(program) = server else { continue };
            let own =
                program.argv.iter().filter_map(|word| Path::new(word).strip_prefix(&profile.dir).ok()?.iter().next());
            let shown = own.filter(|top| !top.as_encoded_bytes().starts_with(b".")).map(|top| profile.dir.join(top));
            self.readable.extend(shown.filter(|top| !top.is_symlink()));
        }
        let usual = profile.dir.join("skills");
        for (_, skill) in profile.skills.usable().filter(|(_, skill)| !skill.file().starts_with(&usual)) {
            if !skill.file().ancestors().any(|above| self.readable.contains(above)) {
                self.readable.extend(skill.home());
            }
        }
    }
}
