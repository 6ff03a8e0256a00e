//! Does one step: its approval, then its work, with retries.

use agent_core::Event;
use agent_profile::workflow::{Step, Work, Workflow, as_text};
use agent_session::{Failure, Question, Session, Stop, essence};
use serde_json::{Map, Value, json};

use crate::{Status, StepRecord};

/// The outputs that every step has: all that it said.
const WHOLE: [&str; 3] = ["text", "result", "output"];
/// Bytes of each earlier result that go into a prompt unasked.
const HEARD: usize = 8_000;

/// The record, and what must end the whole run, if anything does.
pub(crate) async fn perform(
    step: &Step,
    workflow: &Workflow,
    scope: Value,
    session: &Session,
) -> (StepRecord, Option<Stop>) {
    let mut record =
        StepRecord { id: step.id.clone(), status: Status::Failed, outputs: json!({}), error: None, attempts: 0 };
    let (events, cancel) = (&session.options.events, &session.options.cancel);
    if let Some(message) = &step.approval {
        let question = Question {
            id: step.id.clone(),
            subject: format!("step {}", step.id),
            details: describe(step, message.text(&scope), &scope),
        };
        match session.approve(question).await {
            Ok(Ok(())) => {}
            Ok(Err(why)) => return (StepRecord { status: Status::Denied, error: Some(why.into()), ..record }, None),
            Err(stop) => return (StepRecord { error: Some(stop.to_string()), ..record }, Some(stop)),
        }
    }
    let command = match &step.work {
        Work::Prompt { skill, agent, .. } => agent.iter().chain(skill).cloned().collect::<Vec<_>>().join(" "),
        Work::Tool(name) => name.clone(),
        Work::Nothing => String::new(),
    };
    events.emit(Event::StepStart { name: step.id.clone(), command });
    let stop = loop {
        record.attempts += 1;
        let failure = match attempt(step, workflow, &scope, session).await {
            Ok(outputs) => {
                (record.status, record.outputs, record.error) = (Status::Done, outputs, None);
                break None;
            }
            Err(failure) => failure,
        };
        let reason = record.error.insert(failure.to_string()).lines().next().unwrap_or_default().to_owned();
        match failure {
            Failure::Stop(Stop::ModelUnavailable { .. }) if record.attempts < step.retry.attempts => {}
            Failure::Stop(stop) => break Some(stop),
            _ if record.attempts >= step.retry.attempts => break None,
            _ => {}
        }
        let pause = step.retry.pause(record.attempts);
        let reason = format!("{}: {reason}", step.id);
        events.emit(Event::Retry { reason, attempt: record.attempts, wait_ms: pause.as_millis() as u64 });
        if cancel.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
            break Some(Stop::Cancelled);
        }
    };
    events.redact_within(&mut record.outputs);
    let status = record.error.clone().unwrap_or_else(|| "done".into());
    events.emit(Event::StepEnd { name: step.id.clone(), status, passed: record.status == Status::Done });
    (record, stop)
}

/// All that a person approves with a step.
fn describe(step: &Step, message: String, scope: &Value) -> Value {
    let mut details = json!({"message": message, "inputs": step.inputs.fill(scope)});
    match &step.work {
        Work::Prompt { text, .. } if text.text(scope) != message => details["prompt"] = text.text(scope).into(),
        Work::Tool(name) => details["tool"] = name.as_str().into(),
        _ => {}
    }
    details.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| value != "" && *value != json!({})));
    details
}

async fn attempt(step: &Step, workflow: &Workflow, scope: &Value, session: &Session) -> Result<Value, Failure> {
    // A stated output that only points at itself is one that the step must give.
    let is_own = |path: &&[String]| path[0] == "steps" && path.get(1) == Some(&step.id);
    let stated = || step.outputs.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
    let is_fixed = |name: &str| stated().any(|(known, value)| known == name && !value.paths().iter().any(is_own));
    let used: Vec<_> = workflow.wanted_from(&step.id).into_iter().filter(|name| !is_fixed(name)).collect();
    let declared =
        step.outputs.iter().map(|(name, _)| name.as_str()).filter(|name| !is_fixed(name) && !used.contains(name));
    let wanted: Vec<_> = declared.chain(used.iter().copied()).filter(|name| !WHOLE.contains(name)).collect();

    let (text, mut outputs) = match &step.work {
        Work::Nothing => (String::new(), Map::from_iter([("approved".into(), step.approval.is_some().into())])),
        Work::Tool(name) => {
            let output = session.call(&step.id, name, arguments(step, name, scope)?).await?;
            (essence(&output), fields(&output))
        }
        Work::Prompt { agent, .. } => {
            let answer = session.hand_over(&step.id, agent.as_deref(), prompt(step, &wanted, scope, session)?).await?;
            (answer.clone(), last_object(&answer))
        }
    };
    // An answer that is no object is the one output, unless a model's prose would then decide a condition.
    let is_prose = matches!(step.work, Work::Prompt { .. }) && text.trim().contains(char::is_whitespace);
    if let ([only], true) = (&wanted[..], outputs.is_empty())
        && !(is_prose && workflow.decides_by(&step.id, only))
    {
        outputs.insert((*only).into(), text.parse().unwrap_or_else(|_| text.as_str().into()));
    }
    WHOLE.iter().for_each(|name| _ = outputs.entry(*name).or_insert_with(|| text.as_str().into()));
    // A tool may leave a field out to say something. A model that does so has not done its work.
    if let Some(missing) =
        used.iter().find(|name| !outputs.contains_key(**name) && matches!(step.work, Work::Prompt { .. }))
    {
        return Err(Failure::Retry(format!("the reply has no output `{missing}`")));
    }
    if stated().next().is_some() {
        let mut scope = scope.clone();
        scope["steps"][&step.id] = json!({"outputs": outputs});
        outputs.extend(stated().map(|(name, value)| (name.clone(), value.fill(&scope))));
    }
    Ok(outputs.into())
}

fn arguments(step: &Step, tool: &str, scope: &Value) -> Result<Map<String, Value>, Failure> {
    let Value::Object(mut arguments) = step.inputs.fill(scope) else {
        return Err(Failure::Retry("its `inputs` are not a mapping".into()));
    };
    if let Some(command) = step.inputs.field("command").filter(|_| tool == "cli") {
        arguments.insert("command".into(), command.command(scope).map_err(|why| Failure::Retry(why.into()))?.into());
    }
    Ok(arguments)
}

fn prompt(step: &Step, wanted: &[&str], scope: &Value, session: &Session) -> Result<String, Failure> {
    let Work::Prompt { text, skill, agent } = &step.work else { return Ok(String::new()) };
    let own = &session.options.profile;
    let theirs =
        agent.as_ref().and_then(|name| own.agents.get("sub-agent", name).ok()).map(|(_, agent)| &agent.profile);
    let skill = skill.as_ref().map(|name| theirs.unwrap_or(own).skill_text(name).or_else(|_| own.skill_text(name)));
    let mut parts: Vec<_> = skill.transpose().map_err(Failure::Retry)?.into_iter().collect();
    parts.push(format!("This is the step `{}` of a workflow. {}", step.id, text.text(scope)));

    let inputs = Some(step.inputs.fill(scope)).filter(|inputs| *inputs != json!({}));
    // A step that names no inputs gets the workflow's, and the results of what it waited for.
    let is_heard = |id: &String| step.hears_all() || inputs.is_none() && step.needs.contains(id);
    for (id, earlier) in scope["steps"].as_object().into_iter().flatten().filter(|(id, _)| is_heard(id)) {
        let result = as_text(&earlier["outputs"]["text"]);
        parts.extend(
            (!result.is_empty())
                .then(|| format!("Result of `{id}`:\n{}", &result[..result.floor_char_boundary(HEARD)])),
        );
    }
    let inputs = inputs.as_ref().unwrap_or(&scope["inputs"]);
    parts.extend((*inputs != json!({})).then(|| format!("Inputs: {inputs}")));
    parts.extend(
        (!wanted.is_empty())
            .then(|| format!("End your reply with a JSON object that has the keys {}.", wanted.join(", "))),
    );
    Ok(parts.join("\n\n"))
}

/// Of a tool's output, with those of its `result` if that is an object.
fn fields(output: &str) -> Map<String, Value> {
    let own: Map<_, _> = serde_json::from_str(output).unwrap_or_default();
    own.get("result").and_then(Value::as_object).cloned().unwrap_or_default().into_iter().chain(own).collect()
}

/// The last JSON object in a reply that is not part of another.
fn last_object(reply: &str) -> Map<String, Value> {
    let (mut found, mut rest) = (Map::new(), reply);
    while let Some(at) = rest.find('{') {
        let mut objects = serde_json::Deserializer::from_str(&rest[at..]).into_iter();
        let length =
            objects.next().and_then(Result::ok).map(|object| found = object).map_or(1, |()| objects.byte_offset());
        rest = &rest[at + length..];
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    #[test]
    fn outputs_are_the_last_whole_object_of_a_reply() {
        let reply = "fn a() { 1 } {\"n\": 1}\n```json\n{\"n\": {\"deep\": \"}\"}}\n```\nDone {";
        assert_eq!(Value::from(super::last_object(reply)), json!({"n": {"deep": "}"}}));
    }
}
