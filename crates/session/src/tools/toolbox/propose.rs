//! `propose`: the model writes files for its own agent, and the program tries them and puts them on a branch.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agent_model::ToolSpec;
use agent_profile::{
    Acceptance, Action, AgentRepo, Loaded, Part, Profile, REGISTRY, STANDARD, Scope, Surroundings, Tool,
};
use agent_sandbox::{Host, Program};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::history::clip;
use crate::modules::{load_modules, run_apart};
use crate::tools::{Context, Failure, essence};

const MODULES: &str = "src/tools/";
const MOST_FILES: usize = 20;
const MOST_EXAMPLES: usize = 20;
const LARGEST: usize = 200_000;
/// In one session.
const MOST_PROPOSALS: usize = 5;
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Default, Deserialize)]
pub(crate) struct Propose {
    pub title: String,
    #[serde(default)]
    pub why: String,
    /// `None` removes one.
    pub files: BTreeMap<String, Option<String>>,
    #[serde(default)]
    pub examples: Vec<Example>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Example {
    #[serde(skip_serializing_if = "Option::is_none")]
    tool: Option<String>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    args: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    files: BTreeMap<String, String>,
    expect: Value,
}

pub(super) fn spec() -> ToolSpec {
    let about = "Proposes a change to yourself, which works from the next run once it is accepted. A tool is the file \
        src/tools/NAME.mjs, with `export const schema = {description, parameters}` (JSON Schema) and \
        `export function run(args)`. A skill is skills/NAME/SKILL.md, with `name` and `description` in its front matter. \
        Each tool, and each skill with scripts, needs an example. Examples run in an empty folder, with no network.";
    let (text, texts) = (json!({"type": "string"}), json!({"type": "object", "description": "each path's text"}));
    let example = json!({"type": "object", "required": ["expect"], "properties": {
        "tool": text,
        "args": {"type": "object"},
        "command": {"type": "string", "description": "in place of tool; your files are in $AGENT_DIR"},
        "files": texts,
        "expect": {"description": "the whole output"},
    }});
    let properties =
        json!({"title": text, "why": text, "files": texts, "examples": {"type": "array", "items": example}});
    crate::tools::spec("propose", about, &["title", "files"], properties)
}

impl Propose {
    pub(super) async fn run(self, context: Context<'_>) -> Result<String, Failure> {
        self.offer(context).await.map_err(|why| Failure::Retry(format!("Nothing was proposed: {why}")))
    }

    async fn offer(mut self, Context { role, options, workspace, .. }: Context<'_>) -> Result<String, String> {
        self.files = self.files.into_iter().map(|(path, text)| (path.trim_start_matches("./").into(), text)).collect();
        self.check(options.events.scanner())?;
        if role.notes().proposals >= MOST_PROPOSALS {
            return Err(format!("one session makes {MOST_PROPOSALS} proposals at most."));
        }
        let said = |why: agent_core::FileError| why.one_line();
        let agent = AgentRepo::open(&role.root.dir).await.map_err(said)?;
        let draft = agent.draft(&self.with_registry(&agent).await?).await.map_err(said)?;
        let (export, host) = (agent.export(&draft.1).await.map_err(said)?, workspace.host());
        let local = |text: String| text.replace(&format!("{}/", export.dir.display()), "");
        let mut candidate = Loaded::read(&export.dir, Surroundings { host, environment: None, project: None })
            .map_err(said)
            .map_err(local)?
            .profile;
        // Code that nobody has read gets none of the agent's secrets.
        candidate.variables = Default::default();
        load_modules(&mut candidate, host).await;
        let tools = self.touched_tools(&candidate, &role.root);
        self.try_out(&candidate, &tools, host).await.map_err(local)?;

        let scope = self.scope(&agent, (&candidate, &role.root), &tools).await;
        let title = agent_core::one_line(&self.title, 100);
        let examples = self.examples.iter().map(|it| format!("\nPassed: {}", json!(it)));
        let body: String = [self.why.trim().to_owned() + "\n"].into_iter().chain(examples).collect();
        let words = title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).take(5);
        let name = format!("{:.40}", Vec::from_iter(words).join("-").to_ascii_lowercase());
        let name = if name.is_empty() { "change" } else { &name };
        let proposal = agent.propose(name, &draft, [&title, body.trim()], scope).await.map_err(said)?;
        role.notes().proposals += 1;
        if options.extensions.acceptance == Acceptance::Tested && scope == Scope::NewTools {
            match agent.accept(&proposal, "the rule `tested`").await {
                Ok(_) => {
                    options.events.note(format!("accepted by your rule: {title}"));
                    return Ok(
                        "Its examples passed, and it is accepted. It works from the next run, not in this one.".into()
                    );
                }
                Err(why) => options.events.warn(format!("{} is not accepted: {}", proposal.name, why.one_line())),
            }
        }
        options.events.note(format!("proposed: {title}; `git agent proposal show {}`", proposal.name));
        Ok(format!("It is proposed as {}, and works from the next run after a person accepts it.", proposal.name))
    }

    fn check(&self, scanner: &agent_secrets::Scanner) -> Result<(), String> {
        let is_plain = |path: &str| {
            path.split('/').all(|it| !it.is_empty() && !it.starts_with('.') && !it.contains(char::is_control))
        };
        let is_refused =
            |path: &&String| !is_plain(path) || path.to_lowercase().starts_with("memory/") || agent_guard::is_ci(path);
        let all = format!("{}\n{}\n{}\n", self.title, self.why, json!(self.examples));
        let all: String = [&all]
            .into_iter()
            .chain(self.files.keys())
            .chain(self.files.values().flatten())
            .map(|it| format!("{it}\n"))
            .collect();
        if let Some(path) = self.files.keys().find(is_refused) {
            Err(format!("{path} must be a plain path within your agent, and not hidden, in memory/ or for CI."))
        } else if self.title.trim().is_empty() || self.files.is_empty() {
            Err("it needs a `title` and `files`.".into())
        } else if self.files.len() > MOST_FILES || self.examples.len() > MOST_EXAMPLES || all.len() > LARGEST {
            Err(format!("it may have {MOST_FILES} files, {MOST_EXAMPLES} examples and {} kB.", LARGEST / 1000))
        } else {
            scanner.find(&all).first().map_or(Ok(()), |secret| Err(format!("it holds a secret ({}).", secret.kind)))
        }
    }

    /// The files, and `skills.yml` with each module among them.
    async fn with_registry(&self, agent: &AgentRepo) -> Result<Vec<(String, Option<String>)>, String> {
        let paths = REGISTRY.map(|name| format!("{}{name}", agent.prefix));
        let read = async {
            let head = agent.repo.head().await?;
            agent.repo.texts(paths.iter().map(|path| (&head, path.as_str())).collect()).await
        };
        let texts = read.await.map_err(|why| why.to_string())?;
        let at = texts.iter().position(|text| !text.is_empty()).unwrap_or_default();
        let (mut files, mut registry) = (self.files.clone(), texts[at].clone());
        for path in self.files.iter().filter(|(_, text)| text.is_some()).map(|(path, _)| path) {
            let name = path.strip_prefix(MODULES).and_then(|it| it.strip_suffix(".mjs")).filter(|it| !it.contains('/'));
            name.into_iter().for_each(|name| registry = agent_profile::register(&registry, name, path));
        }
        if registry != texts[at] {
            files.entry(REGISTRY[at].into()).or_insert(Some(registry));
        }
        Ok(files.into_iter().collect())
    }

    fn paths(&self, agent: &Profile) -> Vec<PathBuf> {
        self.files.keys().map(|path| agent.dir.join(path)).collect()
    }

    /// The tools that have a file among these, or that they register.
    fn touched_tools<'p>(&self, candidate: &'p Profile, now: &Profile) -> Vec<&'p Part<Tool>> {
        let paths = self.paths(candidate);
        let is_touched = |part: &&Part<Tool>| {
            let script =
                if let Ok(Tool { action: Action::Script(script), .. }) = &part.state { script.path() } else { None };
            let is_registry = REGISTRY.iter().any(|name| part.path.ends_with(name));
            is_registry && paths.contains(&part.path) && !now.tools.0.iter().any(|known| known.name == part.name)
                || script.is_some_and(|script| paths.contains(&script))
                || paths.iter().any(|path| {
                    if is_registry { path.file_stem() == Some(part.stem.as_ref()) } else { *path == part.path }
                })
        };
        candidate.tools.0.iter().filter(is_touched).collect()
    }

    async fn try_out(&self, candidate: &Profile, tools: &[&Part<Tool>], host: &Arc<Host>) -> Result<(), String> {
        let only = if let [only] = tools { Some(only.name.as_str()) } else { None };
        let tool_of = |it: &Example| it.tool.as_deref().or(only).filter(|_| it.command.is_none()).map(str::to_owned);
        for tool in tools {
            tool.state.as_ref().map_err(String::clone)?;
            if !self.examples.iter().filter_map(tool_of).any(|name| tool.answers_to(&name)) {
                return Err(format!("the tool {} needs an example.", tool.name));
            }
        }
        for path in
            self.files.iter().filter(|(path, text)| path.starts_with("skills/") && text.is_some()).map(|(path, _)| path)
        {
            let is_its =
                |skill: &&Part<_>| skill.path.parent().is_some_and(|home| candidate.dir.join(path).starts_with(home));
            let skill = candidate
                .skills
                .0
                .iter()
                .find(is_its)
                .ok_or_else(|| format!("{path} is in no folder with a SKILL.md."))?;
            skill.state.as_ref().map_err(String::clone)?;
            if !path.ends_with(".md") && !self.examples.iter().any(|it| it.command.is_some()) {
                return Err(format!("the skill {} needs an example with a `command`.", skill.name));
            }
        }
        for (number, example) in (1..).zip(&self.examples) {
            example
                .run(tool_of(example), candidate, host)
                .await
                .map_err(|why| format!("example {number} failed: {why}"))?;
        }
        Ok(())
    }

    /// A rule may accept only what adds, and can neither replace a tool nor reach into a hook.
    async fn scope(&self, agent: &AgentRepo, (candidate, now): (&Profile, &Profile), tools: &[&Part<Tool>]) -> Scope {
        let hooks = Vec::from_iter(candidate.hooks.iter().flat_map(|hook| &hook.script).filter_map(|it| it.folder()));
        for path in self.files.keys() {
            if !["tools/", MODULES, "skills/"].iter().any(|place| path.starts_with(place))
                || hooks.iter().any(|folder| candidate.dir.join(path).starts_with(folder))
                || !matches!(agent.repo.resolve(&format!("HEAD:{}{path}", agent.prefix)).await, Ok(None))
            {
                return Scope::Other;
            }
        }
        let replaces = |tool: &&Part<Tool>| {
            now.tools.find(&tool.name).is_some() || STANDARD.iter().any(|it| tool.answers_to(it.0))
        };
        match self.files.keys().any(|path| Path::new(path).starts_with("skills")) {
            _ if tools.iter().any(replaces) => Scope::Other,
            true => Scope::NewSkills,
            false if tools.is_empty() => Scope::Other,
            false => Scope::NewTools,
        }
    }
}

impl Example {
    async fn run(&self, tool: Option<String>, agent: &Profile, host: &Arc<Host>) -> Result<(), String> {
        let (program, input) = match (tool, &self.command) {
            (_, Some(line)) => (
                Program { env: vec![("AGENT_DIR".into(), agent.dir.display().to_string())], ..Program::shell(line) },
                Value::Null,
            ),
            (Some(name), _) => match agent.tools.get("tool", &name)?.1 {
                Tool { action: Action::Script(script), schema, .. } => {
                    (script.program()?, schema.check(self.args.clone())?)
                }
                _ => return Err(format!("{name} is no script, so it cannot be tried in the sandbox.")),
            },
            _ => return Err("it names no `tool` or `command`.".into()),
        };
        let expected = agent_profile::workflow::as_text(&self.expect);
        if self.expect.is_null() || expected.trim().is_empty() {
            return Err("it has no `expect`, so it shows nothing.".into());
        }
        let output =
            run_apart(agent, host, program, &format!("{input}\n"), &Vec::from_iter(self.files.clone()), PATIENCE)
                .await?;
        let json = |text: &str| serde_json::from_str::<Value>(text).ok();
        let is_expected =
            |text: &str| text.trim() == expected.trim() || json(text).is_some() && json(text) == json(&expected);
        match is_expected(&output) || is_expected(&essence(&output)) {
            true => Ok(()),
            false => Err(format!("the output is {}, not {}.", json!(clip(output.trim(), 1_000)), json!(expected))),
        }
    }
}
