//! One step of a workflow, in any of its dialects.

use std::time::Duration;

use agent_core::{FileError as Error, FileResult as Result, Settings};
use serde_json::{Value, json};

use super::{Expression, Template};
use crate::warnings::Warnings;

const MOST_ATTEMPTS: u32 = 10;

#[derive(Debug, Clone)]
pub struct Step {
    pub id: String,
    /// Those that it names, and those whose outputs it uses.
    pub needs: Vec<String>,
    /// It is skipped unless all of them hold.
    pub conditions: Vec<Expression>,
    /// What to ask a person first.
    pub approval: Option<Template>,
    pub work: Work,
    pub inputs: Template,
    /// The names of its outputs, each with its value if the workflow states that.
    pub outputs: Vec<(String, Option<Template>)>,
    /// The first that holds chooses which of the steps that they name runs.
    pub routes: Vec<(Expression, String)>,
    /// The workflow ends here, with these outputs.
    pub ends_with: Option<Template>,
    pub retry: Retry,
    /// The step as it is written, by which a resumed run sees whether it has changed.
    pub written: Value,
    pub(super) place: Settings,
}

#[derive(Debug, Clone)]
pub enum Work {
    Prompt {
        text: Template,
        skill: Option<String>,
        agent: Option<String>,
    },
    Tool(String),
    /// Only an approval, a route or an end.
    Nothing,
}

#[derive(Debug, Clone, Copy)]
pub struct Retry {
    pub attempts: u32,
    delay: Duration,
    doubles: bool,
}

impl Retry {
    pub(super) fn times(attempts: u32) -> Self {
        Self { attempts: attempts.min(MOST_ATTEMPTS), delay: Duration::from_secs(1), doubles: false }
    }

    /// The pause after this many failures.
    pub fn pause(self, failures: u32) -> Duration {
        self.delay * if self.doubles { 1 << (failures - 1) } else { failures }
    }

    fn read(step: &mut Settings, usual: Self) -> Result<Self> {
        let value = step.take("retry").map(|it| if it.is_number() { json!({"max_attempts": it}) } else { it });
        let mut retry = step.as_section("retry", value)?;
        let attempts = retry.count("max_attempts")?.map_or(usual.attempts, |attempts| attempts.min(MOST_ATTEMPTS));
        let delay = retry.duration(retry.which(&["delay", "delay_seconds"]))?.unwrap_or(usual.delay);
        Ok(Self {
            attempts,
            delay,
            doubles: retry.text("backoff")?.is_some_and(|it| it.eq_ignore_ascii_case("exponential")),
        })
    }
}

impl Step {
    /// `previous` is the step before it, which one without an `id` follows.
    pub(super) fn read(
        mut step: Settings,
        number: usize,
        previous: Option<&str>,
        retry: Retry,
        w: &mut Warnings,
    ) -> Result<Self> {
        let written = step.clone().entries().into();
        let named = step.text(step.which(&["id", "name"]))?;
        let needs_key = step.which(&["depends_on", "needs"]);
        let follows = previous.filter(|_| written_without_id(&written) && step.peek(needs_key).is_none());
        let needs = [step.list(needs_key)?, follows.map(str::to_owned).into_iter().collect()].concat();
        let (mut skill, agent, tool) = (step.text("skill")?, step.text("agent")?, step.text("tool")?);
        let [action, prompt, description, message, kind] =
            ["action", "prompt", "description", "message", "type"].map(|key| step.text(key));
        let action = action?.filter(|it| !["skill", "tool", "agent", "control"].contains(&it.as_str()));
        let words = [action.or(description?), prompt?, message?].into_iter().flatten().collect::<Vec<_>>().join("\n\n");

        let mut compliance = step.section("compliance")?;
        let is_gate = skill.take_if(|name| name == "__approval_gate__").is_some()
            || kind?.is_some_and(|it| it.to_lowercase().contains("approv"));
        let asks =
            [compliance.flag("requires_approval")?, compliance.flag("approval_gate")?, step.flag("requires_approval")?];
        let question = compliance.text("approval_message")?.unwrap_or_else(|| words.clone());
        if step.take("channel").or(compliance.take("approval_channel")).is_some() {
            w.add(step.fault("channel", "chat-app channels are not supported", "approvals are asked at the terminal"));
        }
        let (conditions, routes) = conditions(&mut step)?;
        let ends_with = ending(&mut step)?;
        let inputs = step.take(step.which(&["inputs", "args", "with"])).unwrap_or(json!({}));
        let retry = Retry::read(&mut step, retry)?;
        let outputs = step.named_items("outputs", "name", "value").into_iter().map(output).collect::<Result<_>>()?;
        let template = |key: &str, value: Value| Template::parse(value).map_err(|why| unreadable(&step, key, why));
        let work = match tool {
            None if is_gate && skill.is_none() && agent.is_none() => Work::Nothing,
            Some(tool) if skill.is_none() && agent.is_none() => Work::Tool(tool),
            None if skill.is_none() && agent.is_none() && (words.is_empty() || !routes.is_empty()) => Work::Nothing,
            tool => {
                let advice = tool.map_or(String::new(), |tool| format!("\n\nUse the tool `{tool}`."));
                Work::Prompt { text: template("prompt", (words + &advice).into())?, skill, agent }
            }
        };
        let approval =
            (is_gate || asks.contains(&Some(true))).then(|| template("message", question.into())).transpose()?;
        if matches!(work, Work::Nothing) && approval.is_none() && routes.is_empty() && ends_with.is_none() {
            return Err(step.fault(
                "action",
                "this step has nothing to do",
                "give it an `action`, `prompt`, `skill`, `tool` or `agent`",
            ));
        }
        let inputs = template("inputs", inputs)?;
        step.skip("name sod_role");
        compliance.skip("audit_level");
        [&step, &compliance].into_iter().for_each(|settings| w.unused(settings));
        let id = named.unwrap_or_else(|| format!("step-{number}"));
        Ok(Self {
            id,
            needs,
            conditions,
            approval,
            work,
            inputs,
            outputs,
            routes,
            ends_with,
            retry,
            written,
            place: step,
        })
    }

    /// Every path that its expressions read.
    pub fn paths(&self) -> Vec<&[String]> {
        let text = if let Work::Prompt { text, .. } = &self.work { Some(text) } else { None };
        let stated = self.outputs.iter().filter_map(|(_, value)| value.as_ref());
        let templates =
            [&self.inputs].into_iter().chain(text).chain(&self.approval).chain(&self.ends_with).chain(stated);
        let expressions = self.conditions.iter().chain(self.routes.iter().map(|(condition, _)| condition));
        templates.flat_map(Template::paths).chain(expressions.flat_map(Expression::paths)).collect()
    }

    /// As in GitClaw's flows, a step without an `id` is told the results of all before it.
    pub fn hears_all(&self) -> bool {
        written_without_id(&self.written)
    }
}

fn written_without_id(written: &Value) -> bool {
    !written.as_object().is_some_and(|fields| fields.keys().any(|key| key.eq_ignore_ascii_case("id")))
}

pub(super) fn unreadable(place: &Settings, key: &str, why: String) -> Error {
    place.fault(key, why, "use paths, literals, comparisons, &&, || and !")
}

/// A value that holds an expression or names a file is stated; any other only describes what the step must give.
fn output(mut entry: Settings) -> Result<(String, Option<Template>)> {
    let is_stated = |text: &String| text.contains("{{") || text.contains('.') && !text.contains(' ');
    let value = entry.text("value")?.filter(is_stated).map(|text| Template::parse(text.into()));
    Ok((entry.required("name")?, value.transpose().map_err(|why| unreadable(&entry, "value", why))?))
}

type Routes = Vec<(Expression, String)>;

fn conditions(step: &mut Settings) -> Result<(Vec<Expression>, Routes)> {
    let (mut conditions, mut routes) = (Vec::new(), Vec::new());
    for mut entry in
        ["conditions", "condition", "if", "when", "trigger_when"].into_iter().flat_map(|key| step.items(key, "if"))
    {
        let text = entry
            .text("if")?
            .ok_or_else(|| entry.fault("if", "this condition is not an expression", "write ${{ … }}"))?;
        // As in `${{ a }} == 'b'`, the braces may stand around a part, or be left out.
        let bare = text.replace("${{", "(").replace("{{", "(").replace("}}", ")");
        let expression = Expression::parse(&bare).map_err(|why| unreadable(&entry, "if", why.replace(&bare, &text)))?;
        match entry.text("then")? {
            Some(target) => routes.push((expression, target)),
            None => conditions.push(expression),
        }
    }
    Ok((conditions, routes))
}

fn ending(step: &mut Settings) -> Result<Option<Template>> {
    let mut ends_with = None;
    for mut entry in step.items("then", "terminate") {
        let outputs = entry.take("terminate").filter(|it| it.is_object() || it == "end" || it == "terminate");
        let outputs =
            outputs.ok_or_else(|| entry.fault("then", "`then` can only `terminate`", "make this a step of its own"))?;
        let outputs = Template::parse(if outputs.is_object() { outputs } else { json!({}) });
        ends_with = Some(outputs.map_err(|why| unreadable(&entry, "terminate", why))?);
    }
    Ok(ends_with)
}
