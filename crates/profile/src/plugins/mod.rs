//! Plugins: folders that add tools, skills, hooks and a prompt to an agent that lists them.

mod manage;

use agent_core::{ConfinedDirectory, FileError as Error, FileResult as Result, Settings};
use serde_json::{Map, Value};

pub use manage::{create, install, remove, set_enabled};

use crate::loader::Loader;
use crate::{Action, Part, Parts, Profile, Script, Variables, hooks, skills, tools};

/// The GitClaw release whose plugins these are, for `engine`.
const ENGINE: semver::Version = semver::Version::new(2, 0, 0);
const FILES: [&str; 2] = ["plugin.yaml", "plugin.yml"];

#[derive(Debug, Clone, Default)]
pub struct Plugin {
    pub version: String,
    pub description: String,
    pub(crate) prompt: String,
}

impl Loader<'_> {
    pub fn plugins(&mut self, top: &mut Settings, agent: &ConfinedDirectory, profile: &mut Profile) {
        let (mut own, agents_tools) = (Parts::default(), profile.tools.0.len());
        for mut entry in top.named_items("plugins", "name", "enabled") {
            let Some(name) = self.warnings.or_default(entry.required("name").map(Some)) else { continue };
            let mut part =
                Part { stem: name.clone(), name, path: entry.path.clone(), state: Err("it is disabled".into()) };
            if self.warnings.or_default(entry.flag("enabled")) != Some(false) {
                let loaded = self.find_plugin(&part.name, &mut entry, agent).and_then(|folder| {
                    part.path = folder.path();
                    self.plugin(&folder, entry, profile, agents_tools)
                });
                match loaded {
                    Ok(plugin) => part.state = Ok(plugin),
                    Err(why) => part.refuse(why, &mut self.warnings),
                }
            }
            own.0.push(part);
        }
        own.shadow(std::mem::take(&mut profile.plugins));
        profile.plugins = own;
    }

    fn find_plugin(
        &mut self,
        name: &str,
        entry: &mut Settings,
        agent: &ConfinedDirectory,
    ) -> Result<ConfinedDirectory> {
        check_name(name).map_err(|why| entry.fault("name", why, "rename it"))?;
        let within = |place: &str| agent.entry.join(&format!("{place}/{name}")).real().map(|it| it.list());
        let personal = |brand| self.host.home.join(brand).join("plugins").join(name).canonicalize().ok();
        let installed = within("plugins").or_else(|| {
            [".gitagent", ".gitclaw"].into_iter().find_map(personal).map(|it| ConfinedDirectory::open(&it))
        });
        match installed.or_else(|| within(".gitagent/plugins")) {
            Some(folder) => folder,
            None if entry.peek("source").is_some() => self.follow(entry, agent),
            None => Err(entry.fault(
                "source",
                format!("the plugin `{name}` is not in plugins/"),
                "add it, or give its `source`",
            )),
        }
    }

    /// The profile's tools from `earlier` on are those of other plugins.
    fn plugin(
        &mut self,
        folder: &ConfinedDirectory,
        mut entry: Settings,
        profile: &mut Profile,
        earlier: usize,
    ) -> Result<Plugin> {
        let missing = || Error::new(folder.path(), "there is no plugin.yaml here", "add one");
        // It may hold hooks, so a file that cannot be read stops the run.
        let top = folder.settings(&FILES).inspect_err(|why| _ = self.fatal.get_or_insert(why.clone()));
        let (mut top, w) = (top?.ok_or_else(missing)?, &mut self.warnings);
        let engine =
            w.or_default(top.text("engine")).and_then(|it| semver::Version::parse(it.strip_prefix(">=")?.trim()).ok());
        if engine > Some(ENGINE) {
            return Err(top.fault(
                "engine",
                format!("it needs a later engine than {ENGINE}"),
                "use an earlier version of it",
            ));
        }
        if top.take("entry").is_some() {
            w.add(top.fault(
                "entry",
                "a JavaScript `entry` is not supported",
                "only the plugin's declared parts are loaded",
            ));
        }
        let config = config(&mut top, &mut entry, &self.variables, w);
        let mut provides = top.section("provides")?;
        let mut tools = if provides.flag("tools")? == Some(true) {
            tools::all(folder, &self.variables, w)
        } else {
            Parts::default()
        };
        if let Some(taken) =
            tools.0.iter().find_map(|tool| profile.tools.0[earlier..].iter().find(|it| it.name == tool.name))
        {
            let problem = format!("its tool `{}` has the name of {}", taken.name, taken.path.display());
            return Err(top.fault("provides", problem, "disable one of the two plugins"));
        }
        let mut hooks =
            hooks::under(&mut provides, &[folder], w).inspect_err(|why| _ = self.fatal.get_or_insert(why.clone()))?;
        let configure = |script: &mut Script| script.program.env.push(("PLUGIN_CONFIG".into(), config.to_string()));
        for script in hooks.iter_mut().flat_map(|hook| &mut hook.script) {
            configure(script);
            script.program.dir = Some(folder.path());
        }
        for tool in tools.0.iter_mut().flat_map(|tool| &mut tool.state) {
            if let Action::Script(script) = &mut tool.action {
                configure(script);
            }
        }
        let prompt = w.or_default(provides.text("prompt")).map(|file| w.or_default(folder.entry.join(&file).text()));
        if w.or_default(provides.flag("skills")) == Some(true) {
            profile.skills.shadow(skills::search(folder, &["skills"], w));
        }
        let [version, description] =
            ["version", "description"].map(|key| w.or_default(top.text(key)).unwrap_or_default());
        top.skip("id name author license");
        entry.skip("source version");
        [&top, &provides, &entry].into_iter().for_each(|settings| w.unused(settings));
        self.readable.insert(folder.path());
        self.protected.extend((!hooks.is_empty()).then(|| folder.path()));
        profile.tools.0.extend(tools.0);
        profile.hooks.extend(hooks);
        Ok(Plugin { version, description, prompt: prompt.unwrap_or_default() })
    }
}

/// Each setting from the manifest, else from its variable, else its default.
fn config(top: &mut Settings, entry: &mut Settings, variables: &Variables, w: &mut crate::warnings::Warnings) -> Value {
    let (mut given, mut declared) = (w.or_default(entry.section("config")), w.or_default(top.section("config")));
    let mut values: Map<_, _> = given.entries();
    for (key, value) in &mut values {
        if let Value::String(text) = value {
            *value = w.or_default(variables.fill(text, &given, key).map(Value::from));
        }
    }
    values.retain(|_, value| !value.is_null());
    let mut required = w.or_default(declared.list("required"));
    for mut property in declared.named_items("properties", "name", "default") {
        let [name, variable, kind] =
            ["name", "env", "type"].map(|key| w.or_default(property.text(key)).unwrap_or_default());
        let value = values
            .get(&name)
            .cloned()
            .or(variables.0.get(&variable).map(|it| it.as_str().into()))
            .or(property.take("default"));
        let typed = |value: Value| {
            value
                .as_str()
                .filter(|_| ["number", "boolean"].contains(&kind.as_str()))
                .and_then(|it| it.parse().ok())
                .unwrap_or(value)
        };
        required.extend((w.or_default(property.flag("required")) == Some(true)).then(|| name.clone()));
        values.extend(value.map(|value| (name, typed(value))));
    }
    for name in required.iter().filter(|name| !values.contains_key(*name)) {
        w.add(entry.fault("config", format!("the plugin needs `{name}`"), "set it under its `config`"));
    }
    values.into()
}

fn check_name(name: &str) -> Result<(), String> {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    is_plain.then_some(()).ok_or_else(|| format!("`{name}` is not a plain name for a plugin"))
}
