//! Asks a model what a task must show, before there is a change to be influenced by.

use agent_core::{one_line, pattern};
use agent_verify::{IntendedChange, KindSource, Plan, Rename, TaskKind, TaskWorktree, Verifier};
use serde::Deserialize;

use super::{Request, Reviewer, UnusableAnswer};
use crate::Result;

const MAX_LISTED_FAILURE_COUNT: usize = 40;
const MAX_REQUIREMENT_COUNT: usize = 12;
const MAX_INTENDED_CHANGE_COUNT: usize = 12;
const MAX_SUBJECT_COUNT: usize = 12;
const MAX_TEXT_CHARS: usize = 300;

const INSTRUCTIONS: &str = r#"You write the acceptance plan for a coding task that someone else will do. You have no tools. Reply with one JSON object and nothing else:
{"kind": "", "requirements": [], "required_tests": [], "excluded_tests": [], "intended_changes": [], "renames": []}
kind: feature, bugfix, refactor (code changes, behaviour does not), test (only tests change), docs, or chore (only manifests or settings change).
requirements: one short sentence for each observable behaviour that the task asks for. Add none of your own.
required_tests: the ids of those listed failing tests that this task must fix.
excluded_tests: tests that the task names only to say that they need not pass.
intended_changes: existing behaviour that the task alters or removes, so that existing tests of it may be edited. A fix alters the wrong behaviour, and a feature may accept what was rejected. Each is {"description": "", "subjects": []}. The subjects are function, option and type names, key words and old values; they are searched for in such a test and in the code that changed.
renames: identifiers that the task says to rename, each {"from": "", "to": ""}."#;

#[derive(Debug, Deserialize)]
struct PlanAnswer {
    kind: String,
    requirements: Vec<String>,
    #[serde(default)]
    required_tests: Vec<String>,
    #[serde(default)]
    excluded_tests: Vec<String>,
    #[serde(default)]
    intended_changes: Vec<IntendedChange>,
    #[serde(default)]
    renames: Vec<Rename>,
}

impl Reviewer {
    /// Completes the plan of `verifier`, whose baseline has run. `briefing` is what a further round is asked to do.
    /// Returns a note if the answer was not usable.
    pub async fn complete_plan(
        &mut self,
        worktree: &TaskWorktree,
        verifier: &mut Verifier,
        briefing: &str,
    ) -> Result<Option<String>> {
        let failures: Vec<_> = verifier.list_base_results().flat_map(|(_, result)| result.list_failures()).collect();
        let mut prompt = format!("Task:\n{}\n\n{briefing}", verifier.plan.task_text).trim_end().to_owned();
        prompt += if failures.is_empty() { "\n\nNo test fails yet." } else { "\n\nTests that fail before any change:" };
        for (id, failure) in failures.iter().take(MAX_LISTED_FAILURE_COUNT) {
            prompt += &format!("\n- {id}\n  {}", one_line(&failure.message, 160));
        }
        let failing_ids: Vec<_> = failures.iter().map(|(id, _)| (*id).clone()).collect();
        let request = Request { label: "plan", instructions: INSTRUCTIONS, prompt, tools: &[], max_turns: 1 };
        let answer = self.request_answer(worktree, request).await?;
        Ok(match answer.and_then(|answer| merge_answer(&verifier.plan, answer, &failing_ids)) {
            Ok(plan) => {
                verifier.plan = plan;
                None
            }
            Err(error) => Some(format!("the model's plan was not used: {error}")),
        })
    }
}

/// What the user stated wins over `answer`.
fn merge_answer(stated: &Plan, answer: PlanAnswer, failing_ids: &[String]) -> Result<Plan, UnusableAnswer> {
    let kind = answer.kind.trim().parse().ok().filter(|kind| *kind != TaskKind::Research);
    let kind = kind.ok_or(UnusableAnswer::Malformed)?;
    let shorten = |texts: &[String], max_count: usize| -> Vec<String> {
        let texts = texts.iter().map(|text| one_line(text, MAX_TEXT_CHARS));
        texts.filter(|text| !text.is_empty()).take(max_count).collect()
    };
    let requirements = shorten(&answer.requirements, MAX_REQUIREMENT_COUNT);
    if requirements.is_empty() {
        return Err(UnusableAnswer::Malformed);
    }
    let mut plan = stated.clone();
    plan.is_from_model = true;
    if plan.kind_source != KindSource::User {
        plan.kind = kind;
        plan.kind_source = KindSource::Model;
    }
    if plan.requirements.is_empty() {
        plan.requirements = requirements;
    }
    plan.required_tests = answer.required_tests.into_iter().filter(|id| failing_ids.contains(id)).collect();
    plan.excluded_tests = shorten(&answer.excluded_tests, MAX_LISTED_FAILURE_COUNT).into_iter().collect();
    for change in answer.intended_changes.iter().take(MAX_INTENDED_CHANGE_COUNT) {
        let description = one_line(&change.description, MAX_TEXT_CHARS);
        plan.intended_changes
            .push(IntendedChange { description, subjects: shorten(&change.subjects, MAX_SUBJECT_COUNT) });
    }
    let is_identifier = |name: &str| pattern!(r"^[A-Za-z_]\w{0,200}$").is_match(name);
    let valid_renames =
        answer.renames.into_iter().filter(|rename| is_identifier(&rename.from) && is_identifier(&rename.to));
    plan.renames = valid_renames.take(MAX_LISTED_FAILURE_COUNT).collect();
    Ok(plan)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn merge(stated: &Plan, answer: serde_json::Value) -> Result<Plan, UnusableAnswer> {
        merge_answer(stated, serde_json::from_value(answer).unwrap(), &["test_a".into()])
    }

    #[test]
    fn the_users_kind_and_checklist_win_and_only_failing_tests_can_be_required() {
        let answer = json!({"kind": "Docs", "requirements": ["guessed"], "required_tests": ["test_a", "invented"]});
        let stated = Plan::from_task("Fix it\n- [ ] stated", Some(TaskKind::Bugfix), Vec::new());
        let plan = merge(&stated, answer.clone()).unwrap();
        assert_eq!((plan.kind, plan.requirements), (TaskKind::Bugfix, vec!["stated".to_owned()]));
        assert_eq!(Vec::from_iter(plan.required_tests), ["test_a"]);
        let plan = merge(&Plan::from_task("Fix it", None, Vec::new()), answer).unwrap();
        assert_eq!((plan.kind, plan.requirements), (TaskKind::Docs, vec!["guessed".to_owned()]));
    }

    #[test]
    fn an_answer_without_a_kind_or_a_requirement_is_unusable() {
        for (kind, requirement) in [("", "a"), ("research", "a"), ("banana", "a"), ("feature", " ")] {
            let answer = json!({"kind": kind, "requirements": [requirement]});
            assert_eq!(merge(&Plan::default(), answer), Err(UnusableAnswer::Malformed), "{kind}");
        }
    }
}
