//! Workflows: YAML with steps, or Markdown that is one prompt. One that could not run as written is refused whole.

mod expression;
mod shell;
mod step;
mod template;

use std::collections::HashSet;

use agent_core::{ConfinedDirectory, Entry, FileResult as Result, Settings};
use serde_json::{Value, json};

pub use expression::{Expression, as_text};
pub use step::{Retry, Step, Work};
pub use template::Template;

use crate::markdown::{Document, summarise};
use crate::warnings::Warnings;
use crate::{Part, Parts, Profile, tools};

const MOST_STEPS: usize = 1_000;

#[derive(Debug, Clone)]
pub struct Workflow {
    pub description: String,
    pub inputs: Vec<Input>,
    /// Each comes after all that it needs.
    pub steps: Vec<Step>,
    /// Without a value, an output is that of the last step which gives one of its name.
    pub outputs: Vec<(String, Option<Template>)>,
    /// The run goes on after a step has failed.
    pub skips_failures: bool,
    /// Who should hear of a failure.
    pub escalation: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Input {
    pub name: String,
    /// As in JSON Schema; anything else is text.
    pub kind: String,
    pub required: bool,
    pub default: Option<Value>,
    pub choices: Vec<String>,
    /// Never stored.
    pub secret: bool,
}

pub(crate) fn all(agent: &ConfinedDirectory, warnings: &mut Warnings) -> Parts<Workflow> {
    let Some(folder) = warnings.or_default(agent.inner("workflows")) else { return Parts::default() };
    let read = |file: Entry| {
        let (stem, extension) = file.stem_and_extension();
        ["yaml", "yml", "md"].contains(&extension.as_str()).then(|| {
            Part::read(stem, file.path(), warnings, |name, warnings| {
                let mut top = if extension == "md" { from_markdown(&file, warnings)? } else { file.settings()? };
                *name = top.text("name")?.unwrap_or_else(|| name.clone());
                Workflow::read(top, warnings)
            })
        })
    };
    Parts(folder.entries().filter_map(read).collect())
}

fn from_markdown(file: &Entry, warnings: &mut Warnings) -> Result<Settings> {
    let mut document = Document::read(file, warnings)?;
    let prompt = format!("Read the workflow {} and follow it.\n\n{{input}}", file.path().display());
    let (name, description) = (document.front.take("name"), document.summary(warnings));
    let top = json!({"name": name, "description": description, "steps": [{"id": "follow", "prompt": prompt}]});
    Ok(Settings::new(&file.path().to_string_lossy(), serde_json::from_value(top).unwrap_or_default()))
}

impl Workflow {
    fn read(mut top: Settings, w: &mut Warnings) -> Result<Self> {
        let mut errors = top.section("error_handling")?;
        let policy_key = errors.which(&["on_step_failure", "on_failure"]);
        let policy = errors.text(policy_key)?.unwrap_or_default().to_ascii_lowercase();
        if !["", "abort", "skip", "continue", "retry", "escalate"].contains(&policy.as_str()) {
            w.add(errors.wrong(policy_key, "abort, skip, retry or escalate; until then it is abort"));
        }
        let attempts =
            errors.count("max_retries")?.map_or(if policy == "retry" { 3 } else { 1 }, |more| more.saturating_add(1));
        let mut steps: Vec<Step> = Vec::new();
        for (n, entry) in top.named_items("steps", "id", "action").into_iter().enumerate().take(MOST_STEPS + 1) {
            steps.push(Step::read(entry, n + 1, steps.last().map(|step| step.id.as_str()), Retry::times(attempts), w)?);
        }
        if !(1..=MOST_STEPS).contains(&steps.len()) {
            return Err(top.fault(
                "steps",
                format!("a workflow has from 1 to {MOST_STEPS} steps"),
                "list them under `steps`",
            ));
        }
        let output = |mut entry: Settings| {
            let value = entry.text(entry.which(&["value", "from"]))?.filter(|text| text.contains("{{"));
            let value = value.map(|text| Template::parse(text.into())).transpose();
            Ok((entry.required("name")?, value.map_err(|why| step::unreadable(&entry, "value", why))?))
        };
        let workflow = Self {
            description: summarise(&top.text("description")?.unwrap_or_default()),
            inputs: top
                .named_items("inputs", "name", "description")
                .into_iter()
                .map(Input::read)
                .collect::<Result<_>>()?,
            steps: in_order(steps)?,
            outputs: top.named_items("outputs", "name", "value").into_iter().map(output).collect::<Result<_>>()?,
            skips_failures: ["skip", "continue"].contains(&policy.as_str()),
            escalation: w.or_default(errors.text(errors.which(&["escalation_target", "escalate_to"]))),
        };
        let is_known = |name: &String| {
            ["inputs", "trigger", "steps", "env", "session"].contains(&name.as_str())
                || workflow.inputs.iter().any(|it| it.name == *name)
        };
        for step in &workflow.steps {
            if let Some(path) = step.paths().into_iter().find(|path| !is_known(&path[0])) {
                w.add(step.place.fault(
                    "id",
                    format!("`{}` is no input, so it is empty", path[0]),
                    "declare it under `inputs`",
                ));
            }
        }
        let stated =
            workflow.outputs.iter().flat_map(|(_, value)| value).flat_map(Template::paths).map(|path| (path, &top));
        let used = workflow.steps.iter().flat_map(|step| step.paths().into_iter().map(|path| (path, &step.place)));
        for (path, place) in used.chain(stated) {
            let exists = match path {
                [root, name, ..] if root == "steps" => workflow.steps.iter().any(|step| step.id == *name),
                [root, name, ..] if root == "inputs" => name == "input" || workflow.inputs.is_empty() || is_known(name),
                _ => true,
            };
            if !exists {
                return Err(place.fault(
                    "outputs",
                    format!("there is no `{}.{}`", path[0], path[1]),
                    "correct the name",
                ));
            }
        }
        top.skip("version spec_version");
        [&top, &errors].into_iter().for_each(|settings| w.unused(settings));
        Ok(workflow)
    }

    /// Whether a condition reads this output.
    pub fn decides_by(&self, id: &str, name: &str) -> bool {
        let conditions =
            self.steps.iter().flat_map(|step| step.conditions.iter().chain(step.routes.iter().map(|(it, _)| it)));
        conditions
            .flat_map(Expression::paths)
            .any(|path| matches!(path, [_, step, _, output, ..] if step == id && output == name))
    }

    /// The outputs of this step that anything uses.
    pub fn wanted_from(&self, id: &str) -> Vec<&str> {
        let own = self.outputs.iter().flat_map(|(_, value)| value).flat_map(Template::paths);
        let paths = self.steps.iter().flat_map(Step::paths).chain(own);
        let mut names: Vec<_> = paths
            .filter_map(|path| match path {
                [steps, step, outputs, name, ..] if steps == "steps" && step == id && outputs == "outputs" => {
                    Some(name.as_str())
                }
                _ => None,
            })
            .collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

impl Input {
    fn read(mut entry: Settings) -> Result<Self> {
        let default = entry.take("default");
        Ok(Self {
            name: entry.required("name")?,
            kind: entry.text("type")?.unwrap_or_default().to_ascii_lowercase(),
            required: entry.flag("required")?.unwrap_or(true) && default.is_none(),
            choices: entry.list("enum")?,
            secret: entry.flag("secret")?.unwrap_or(false),
            default,
        })
    }
}

/// Completes what each step needs, and sorts them so that it comes first.
fn in_order(mut steps: Vec<Step>) -> Result<Vec<Step>> {
    let routed: Vec<_> =
        steps.iter().flat_map(|step| step.routes.iter().map(|(_, to)| (step.id.clone(), to.clone()))).collect();
    let mut ids = HashSet::new();
    if let Some(twin) = steps.iter().find(|step| !ids.insert(step.id.clone())) {
        return Err(twin.place.fault("id", format!("two steps are called `{}`", twin.id), "rename one"));
    }
    for step in &mut steps {
        let used = step.paths().into_iter().filter(|path| path[0] == "steps").filter_map(|path| path.get(1).cloned());
        let routers = routed.iter().filter(|(_, to)| *to == step.id).map(|(from, _)| from.clone());
        let implied: Vec<_> = used.filter(|id| *id != step.id).chain(routers).collect();
        step.needs.extend(implied);
        step.needs.sort();
        step.needs.dedup();
        let targets = step.routes.iter().map(|(_, to)| to).filter(|to| *to != "end");
        if let Some(unknown) = step.needs.iter().chain(targets).find(|id| !ids.contains(*id)) {
            return Err(step.place.fault("depends_on", format!("there is no step `{unknown}`"), "correct the name"));
        }
    }
    // An approval that nothing waits for is meant for what is written after it.
    for at in 0..steps.len() {
        let (before, [gate, after @ ..]) = steps.split_at_mut(at) else { continue };
        let looks_back = gate.needs.iter().all(|id| before.iter().any(|step| step.id == *id));
        let is_idle = gate.approval.is_some() && matches!(gate.work, Work::Nothing) && looks_back;
        if is_idle && !before.iter().chain(&*after).any(|step| step.needs.contains(&gate.id)) {
            after.iter_mut().for_each(|step| step.needs.push(gate.id.clone()));
        }
    }
    let (mut sorted, mut done) = (Vec::new(), HashSet::new());
    while let Some(at) = steps.iter().position(|step| step.needs.iter().all(|id| done.contains(id))) {
        done.insert(steps[at].id.clone());
        sorted.push(steps.remove(at));
    }
    let Some(stuck) = steps.first() else { return Ok(sorted) };
    let names = steps.iter().map(|step| step.id.as_str()).take(10).collect::<Vec<_>>().join(", ");
    Err(stuck.place.fault(
        "depends_on",
        format!("these steps wait for each other in a cycle: {names}"),
        "remove one link",
    ))
}

/// Refuses each workflow that names a skill, tool or sub-agent which cannot be used.
pub(crate) fn check_references(profile: &mut Profile, warnings: &mut Warnings) {
    let mut workflows = std::mem::take(&mut profile.workflows);
    for part in &mut workflows.0 {
        let steps = part.state.iter().flat_map(|workflow| &workflow.steps);
        let first_fault = steps.into_iter().find_map(|step| {
            let (key, why) = lacking(&step.work, profile).err()?;
            let problem = why.split(": ").next().unwrap_or_default().split("; ").next().unwrap_or_default();
            Some(step.place.fault(key, problem, format!("mend that {key}, or this step")))
        });
        first_fault.into_iter().for_each(|why| part.refuse(why, warnings));
    }
    profile.workflows = workflows;
}

fn lacking(work: &Work, profile: &Profile) -> Result<(), (&'static str, String)> {
    match work {
        Work::Tool(name) if tools::builtin_called(name) == Some(name) && profile.has_builtin(name) => Ok(()),
        Work::Tool(name) if profile.mcp_tool(name).is_some() => Ok(()),
        Work::Tool(name) => profile.tools.get("tool", name).map(drop).map_err(|why| ("tool", why)),
        Work::Prompt { skill, agent, .. } => {
            let agent = agent
                .as_ref()
                .map(|name| profile.agents.get("sub-agent", name))
                .transpose()
                .map_err(|why| ("agent", why))?;
            let has_own = |name: &&String| agent.is_some_and(|(_, it)| it.profile.skills.get("skill", name).is_ok());
            let skill = skill.as_ref().filter(|name| !has_own(name));
            skill.map_or(Ok(()), |name| profile.skills.get("skill", name).map(drop).map_err(|why| ("skill", why)))
        }
        Work::Nothing => Ok(()),
    }
}
