//! Declarative tools, in the dialect of the runtimes and that of the specification, and MCP servers.

use std::time::Duration;

use agent_core::settings::alike;
use agent_core::{ConfinedDirectory, Entry, FileError as Error, FileResult as Result, Settings};
use agent_sandbox::Program;
use serde_json::Value;

use crate::markdown::summarise;
use crate::part::Listed;
use crate::warnings::Warnings;
use crate::{Module, Part, Parts, Schema, Script, Variables};

/// Our name for each built-in tool, and what other runtimes call it.
const BUILTINS: [(&str, &str); 6] = [
    ("cli", "bash shell"),
    ("read", ""),
    ("search", "grep glob"),
    ("write", ""),
    ("edit", "multiedit"),
    ("memory", ""),
];
const RESERVED: [&str; 4] = ["give_up", "delegate", "mcp", "toolbox"];
/// The tools in the toolbox, each with the built-in one that an agent must have for it.
pub const STANDARD: [(&str, &str); 10] = [
    ("code-analyzer", "read"),
    ("file", "read"),
    ("github", "cli"),
    ("issue-manager", "cli"),
    ("notification", "cli"),
    ("ping", "cli"),
    ("propose", "write"),
    ("pull-request", "cli"),
    ("scheduler", "write"),
    ("todo-manager", "memory"),
];
const LEFT_OUT: [&str; 3] = ["task_tracker", "skill_learner", "capture_photo"];
/// Providers take 128 tools at most.
const MOST: usize = 100;
pub const USUAL_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug, Clone)]
pub struct Tool {
    pub description: String,
    pub schema: Schema,
    pub action: Action,
    pub timeout: Duration,
    pub read_only: bool,
    pub requires_confirmation: bool,
    pub compliance_sensitive: bool,
    pub module: Option<Module>,
}

#[derive(Debug, Clone)]
pub enum Action {
    Script(Script),
    /// `query` and `body` name arguments that are sent as just that.
    Http {
        method: String,
        address: Address,
        query: Option<String>,
        body: Option<String>,
    },
    /// The tool of the same name on this server.
    Mcp(Server),
}

#[derive(Clone)]
pub struct Address {
    pub url: String,
    pub headers: Vec<(String, String)>,
}

impl std::fmt::Debug for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an address, which may hold a key")
    }
}

#[derive(Debug, Clone)]
pub enum Server {
    Stdio(Program),
    Http(Address),
}

pub(crate) fn builtin_called(name: &str) -> Option<&'static str> {
    let fits = |(ours, others): &&(&str, &str)| others.split_whitespace().chain([*ours]).any(|it| alike(it, name));
    BUILTINS.iter().find(fits).map(|(ours, _)| *ours)
}

/// The built-in tools that a `tools` list leaves on: all of them, unless it names some. `read` brings `search`, and
/// `write` brings `edit`.
pub(crate) fn builtins(list: &[Listed]) -> Option<Vec<&'static str>> {
    let named = |is_on: bool| {
        let mut names: Vec<_> =
            list.iter().filter(|it| it.is_on == is_on).filter_map(|it| builtin_called(&it.name)).collect();
        for (one, other) in [("read", "search"), ("write", "edit")] {
            names.extend(names.contains(&one).then_some(other));
        }
        names
    };
    let (on, off) = (named(true), named(false));
    let all = BUILTINS.iter().map(|(name, _)| *name);
    (on.len() + off.len() > 0)
        .then(|| all.filter(|name| (on.is_empty() || on.contains(name)) && !off.contains(name)).collect())
}

/// The standard tools that a `tools` list names, and whether it leaves each on.
pub(crate) fn standard(list: &[Listed]) -> Vec<(&'static str, bool)> {
    let stated = |(name, _): &(&'static str, _)| Some((*name, list.iter().find(|it| alike(&it.name, name))?.is_on));
    STANDARD.iter().filter_map(stated).collect()
}

/// Applies the manifest's `tools`. A list that names none of the agent's own tools leaves them all on.
pub(crate) fn apply_list(tools: &mut Parts<Tool>, list: &[Listed], warnings: &mut Warnings) {
    tools.restrict(
        list,
        "tools",
        tools.0.iter().any(|tool| list.iter().any(|listed| listed.is_on && listed.names(tool))),
    );
    for listed in list {
        let mut rest = listed.rest.clone();
        if let Some(Part { state: Ok(tool), .. }) = tools.0.iter_mut().find(|tool| listed.names(tool)) {
            tool.requires_confirmation |= warnings.or_default(rest.flag("requires_confirmation")) == Some(true);
        }
        warnings.unused(&rest);
    }
    for listed in list.iter().filter(|listed| LEFT_OUT.contains(&listed.name.as_str())) {
        let problem = format!("the tool `{}` is not supported", listed.name);
        warnings.add(listed.rest.fault("name", problem, "the agent runs without it"));
    }
}

pub(crate) fn is_our_name(name: &str) -> bool {
    let is_standard = STANDARD.iter().any(|(ours, _)| alike(ours, name));
    builtin_called(name).is_some() || is_standard || RESERVED.contains(&name) || LEFT_OUT.contains(&name)
}

pub(crate) fn all(agent: &ConfinedDirectory, variables: &Variables, warnings: &mut Warnings) -> Parts<Tool> {
    let Some(folder) = warnings.or_default(agent.inner("tools")) else { return Parts::default() };
    let files = folder.entries().filter(|entry| ["yaml", "yml"].contains(&entry.stem_and_extension().1.as_str()));
    Parts(files.map(|file| read(&file, &[&folder, agent], variables, warnings)).collect())
}

pub(crate) fn limit(tools: &mut Parts<Tool>, warnings: &mut Warnings) {
    for tool in tools.0.iter_mut().filter(|tool| tool.state.is_ok()).skip(MOST) {
        let problem = format!("the agent has more than {MOST} tools");
        tool.refuse(Error::new(&tool.path, problem, "list those that you need under `tools` in agent.yaml"), warnings);
    }
}

pub(crate) fn read(
    file: &Entry,
    homes: &[&ConfinedDirectory],
    variables: &Variables,
    warnings: &mut Warnings,
) -> Part<Tool> {
    Part::read(file.stem_and_extension().0, file.path(), warnings, |name, warnings| {
        let mut top = file.settings()?;
        let given = top.text("name")?.filter(|given| !given.is_empty());
        *name = fit_name(given.as_ref().unwrap_or(name), &top)?;
        let mut how = match top.take("implementation") {
            Some(script @ Value::String(_)) => {
                top.as_section("implementation", Some(serde_json::json!({"script": script})))?
            }
            other => top.as_section("implementation", other)?,
        };
        let timeout = how.duration("timeout")?.or(top.duration("timeout")?).unwrap_or(USUAL_TIMEOUT);
        let action = action(&mut how, homes, variables)?;
        let key = top.which(&["input_schema", "parameters", "input", "inputs", "schema"]);
        let schema = Schema::new(top.take(key).unwrap_or_default());
        let schema = schema.map_err(|why| top.fault(key, format!("`{key}` is no JSON Schema: {why}"), "correct it"))?;
        let mut notes = top.section("annotations")?;
        let mut flag = |key| Ok::<_, Error>(notes.flag(key)?.or(top.flag(key)?).unwrap_or(false));
        let (read_only, requires_confirmation) = (flag("read_only")?, flag("requires_confirmation")?);
        let compliance_sensitive = flag("compliance_sensitive")?;
        let description = summarise(&top.text("description")?.unwrap_or_else(|| name.clone()));
        top.skip("version output_schema examples errors type tags author license metadata spec_version");
        notes.skip("idempotent cost");
        [&top, &how, &notes].into_iter().for_each(|settings| warnings.unused(settings));
        Ok(Tool {
            description,
            schema,
            action,
            timeout,
            read_only,
            requires_confirmation,
            compliance_sensitive,
            module: None,
        })
    })
}

/// In the only form that providers take.
pub(crate) fn fit_name(given: &str, place: &Settings) -> Result<String> {
    let name = format!("{:.64}", given.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"));
    if BUILTINS.iter().map(|(ours, _)| ours).chain(&RESERVED).any(|ours| *ours == name) {
        return Err(place.fault("name", format!("`{name}` is the name of a built-in tool"), "rename it"));
    }
    Ok(name)
}

fn action(how: &mut Settings, homes: &[&ConfinedDirectory], variables: &Variables) -> Result<Action> {
    match how.text("type")?.unwrap_or_default().to_ascii_lowercase().as_str() {
        "mcp_server" | "mcp" => server(how, homes[homes.len() - 1], variables).map(Action::Mcp),
        _ if how.peek("url").is_some() => {
            let method = how.text("method")?.map_or("POST".into(), |method| method.to_ascii_uppercase());
            if !["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"].contains(&method.as_str()) {
                return Err(how.wrong("method", "GET, POST, PUT, PATCH, DELETE or HEAD"));
            }
            Ok(Action::Http {
                method,
                address: address(how, variables)?,
                query: how.text("query")?,
                body: how.text("body")?,
            })
        }
        _ => {
            let none =
                how.fault("script", "the tool has nothing to run", "give `implementation` a `script` or a `url`");
            Script::read(how, homes).unwrap_or(Err(none)).map(Action::Script)
        }
    }
}

fn address(entry: &mut Settings, variables: &Variables) -> Result<Address> {
    let mut url = variables.fill(&entry.required("url")?, entry, "url")?;
    if let Some(base) = entry.text("base")? {
        let joined = url::Url::parse(&variables.fill(&base, entry, "base")?).and_then(|base| base.join(&url));
        url = joined.map_err(|_| entry.wrong("base", "a URL"))?.as_str().replace("%7B", "{").replace("%7D", "}");
    }
    if !url.starts_with("http://") && !url.starts_with("https://") {
        return Err(entry.wrong("url", "an address that starts with http:// or https://"));
    }
    Ok(Address { url, headers: variables.pairs(entry, "headers")? })
}

fn server(entry: &mut Settings, agent: &ConfinedDirectory, variables: &Variables) -> Result<Server> {
    if entry.peek("command").is_none() {
        return address(entry, variables).map(Server::Http);
    }
    let (mut argv, arguments) = (entry.list("command")?, entry.list("args")?);
    if let ([line], []) = (&argv[..], &arguments[..]) {
        argv = shlex::split(line).unwrap_or(argv);
    }
    let word = |word: String| {
        let word = variables.fill(&word, entry, "args")?;
        // The server runs in the project, which need not be the agent's folder.
        let own = word.contains(['/', '.']).then(|| agent.entry.join(&word).real().filter(Entry::is_file));
        Ok(own.flatten().map_or(word, |file| file.path().display().to_string()))
    };
    let argv = argv.into_iter().chain(arguments).map(word).collect::<Result<_>>()?;
    Ok(Server::Stdio(Program { argv, dir: None, env: variables.pairs(entry, "env")? }))
}

pub(crate) fn servers(
    top: &mut Settings,
    agent: &ConfinedDirectory,
    variables: &Variables,
    warnings: &mut Warnings,
) -> Parts<Server> {
    let read = |mut entry: Settings| {
        let name = warnings.or_default(entry.text("name")).unwrap_or_else(|| "server".into());
        Part::read(name, entry.path.clone(), warnings, |_, warnings| {
            let server = server(&mut entry, agent, variables)?;
            entry.skip("type transport description optional");
            warnings.unused(&entry);
            Ok(server)
        })
    };
    Parts(top.named_items("mcp_servers", "name", "url").into_iter().map(read).collect())
}
