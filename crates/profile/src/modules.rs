//! Tools that are ES modules, registered in `skills.yml`. What one takes is known only once it has run.

use std::path::PathBuf;
use std::sync::Arc;

use agent_core::{ConfinedDirectory, FileError as Error, FileResult as Result, Settings};
use agent_sandbox::Program;
use serde_json::{Value, json};

use crate::markdown::summarise;
use crate::warnings::Warnings;
use crate::{Action, Part, Parts, Profile, Schema, Script, Tool, USUAL_TIMEOUT, tools};

pub const REGISTRY: [&str; 2] = ["skills.yml", "skills.yaml"];
const RUNNER: &str = include_str!("module.mjs");
const LISTS: [&str; 2] = ["skills", "tools"];

#[derive(Debug, Clone)]
pub struct Module {
    pub path: PathBuf,
    /// Prints its `schema`.
    pub describe: Program,
}

pub(crate) fn all(agent: &ConfinedDirectory, warnings: &mut Warnings) -> Parts<Tool> {
    let Some(file) = agent.get(&REGISTRY) else { return Parts::default() };
    let parsed = file.text().and_then(|text| Settings::parse_or_list(file.path(), &text, Some(LISTS[0])));
    let mut top = warnings.or_default(parsed);
    let entries = top.named_items(top.which(&LISTS), "name", "path");
    top.skip("version");
    warnings.unused(&top);
    Parts(entries.into_iter().map(|entry| read(entry, agent, warnings)).collect())
}

fn read(mut entry: Settings, agent: &ConfinedDirectory, warnings: &mut Warnings) -> Part<Tool> {
    let stem = entry.clone().text("path").ok().flatten().map(|path| agent.entry.join(&path).stem_and_extension().0);
    let stem = warnings.or_default(entry.text("name")).or(stem).unwrap_or_default();
    Part::read(stem, entry.path.clone(), warnings, |name, warnings| {
        *name = tools::fit_name(name, &entry)?;
        let path = entry.required("path")?;
        let missing =
            || entry.fault("path", format!("{} is not in the agent's folder", summarise(&path)), "correct the path");
        let file = agent.entry.join(&path.replace('\\', "/")).real().filter(|it| it.is_file()).ok_or_else(missing)?;
        let program = |mode: &str| Program {
            argv: ["node", "--input-type=module", "-e", RUNNER, mode, &file.path().to_string_lossy()]
                .map(Into::into)
                .into(),
            dir: None,
            env: vec![("AGENT_DIR".into(), agent.path().display().to_string())],
        };
        let script =
            Script::of(program("run"), file.clone()).map_err(|why| entry.fault("path", why, "make it readable"))?;
        let mut flag = |key| Ok::<_, Error>(entry.flag(key)?.unwrap_or(false));
        let tool = Tool {
            read_only: flag("read_only")?,
            requires_confirmation: flag("requires_confirmation")?,
            compliance_sensitive: flag("compliance_sensitive")?,
            description: summarise(&entry.text("description")?.unwrap_or_default()),
            timeout: entry.duration("timeout")?.unwrap_or(USUAL_TIMEOUT),
            schema: Schema::new(Value::Null).expect("an empty one is valid"),
            module: Some(Module { path: file.path(), describe: program("describe") }),
            action: Action::Script(script),
        };
        warnings.unused(&entry);
        Ok(tool)
    })
}

impl Tool {
    /// Takes on a module's `schema`: JSON Schema itself, or an object that holds one beside a description.
    fn learn(&mut self, name: &str, exported: &str) -> Result<(), String> {
        let mut exported: Value =
            serde_json::from_str(exported).map_err(|why| format!("its `schema` is no JSON: {why}"))?;
        exported = exported.get("function").filter(|it| it.is_object()).cloned().unwrap_or(exported);
        let mut own = exported.as_object().cloned().unwrap_or_default();
        let about = own.get("description").and_then(Value::as_str).unwrap_or(name);
        self.description = if self.description.is_empty() { summarise(about) } else { self.description.clone() };
        own.retain(|key, value| !(["name", "description", "version"].contains(&key.as_str()) && value.is_string()));
        let holders = ["parameters", "input_schema", "inputSchema", "input", "inputs", "params", "args"];
        let inner = holders.iter().find_map(|key| {
            own.get(*key)
                .filter(|it| it.is_array() || it["type"] == "object" || it.is_object() && !it["type"].is_string())
        });
        self.schema =
            Schema::new(inner.cloned().unwrap_or(json!(own))).map_err(|why| format!("its `schema` is wrong: {why}"))?;
        Ok(())
    }
}

impl Profile {
    /// Those of its sub-agents too.
    pub fn modules(&self) -> Vec<&Module> {
        let theirs = self.agents.usable().flat_map(|(_, agent)| agent.profile.modules());
        self.tools.usable().filter_map(|(_, tool)| tool.module.as_ref()).chain(theirs).collect()
    }

    /// `said` gives what a module's `describe` printed or why it failed, if that is known. Returns a warning for each
    /// that cannot be used.
    pub fn complete_modules(&mut self, said: &dyn Fn(&Module) -> Option<Result<String, String>>) -> Vec<Error> {
        let mut warnings = Warnings::default();
        for part in &mut self.tools.0 {
            let Ok(tool) = &mut part.state else { continue };
            let Some((module, answer)) = tool.module.clone().and_then(|it| said(&it).map(|answer| (it, answer))) else {
                continue;
            };
            if let Err(why) = answer.and_then(|exported| tool.learn(&part.name, &exported)) {
                let problem = format!("the tool `{}` is skipped: {why}", part.name);
                part.refuse(Error::new(module.path, problem, "mend it, or take it out of skills.yml"), &mut warnings);
            }
        }
        let agents = self.agents.0.iter_mut().flat_map(|part| &mut part.state);
        for agent in agents.filter(|agent| !agent.profile.modules().is_empty()) {
            warnings.0.extend(Arc::make_mut(&mut agent.profile).complete_modules(said));
        }
        warnings.0
    }
}

/// `registry` with the module at `path` in it.
pub fn register(registry: &str, name: &str, path: &str) -> String {
    if registry
        .split(|c: char| c.is_whitespace() || "\"',}".contains(c))
        .any(|word| word.trim_start_matches("./") == path)
    {
        return registry.to_owned();
    }
    let indent = registry
        .lines()
        .find_map(|line| line.split_once("- ").filter(|it| it.0.trim().is_empty()))
        .unwrap_or_default()
        .0;
    let earlier = registry.trim_end().trim_end_matches("[]").trim_end();
    format!("{earlier}\n{indent}- name: {}\n{indent}  path: {}\n", json!(name), json!(path)).trim_start().to_owned()
}
