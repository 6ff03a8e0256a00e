//! Has a model map each requirement to a test that ran, and try to write a test that the change fails.

use agent_core::one_line;
use agent_git::Oid;
use agent_toolchains::{TestCase, TestId};
use agent_verify::{
    Evidence, Plan, RequirementCoverage, RequirementStatus, ReviewReport, TaskWorktree, Verification, Verifier,
};
use serde::Deserialize;

use super::{Request, Reviewer, UnusableAnswer};
use crate::Result;

const MAX_TURNS: u32 = 25;
const MAX_DIFF_BYTES: usize = 60_000;
const MAX_LISTED_WITNESS_COUNT: usize = 40;
const TOOLS: [&str; 5] = ["read", "search", "edit", "write", "cli"];

const INSTRUCTIONS: &str = r#"You review a change that someone else made for a task. Its tests pass. Find out whether it does all that the task asks. You work in a scratch copy that has the change; only tests that you add are kept. Paths are relative to the project.
1. For each requirement, find the code that implements it and a test that checks it.
2. Look for an input for which the change contradicts the task: a missed requirement, a wrong boundary, an edge case, a behaviour that it broke. The faults that no test detects show where the tests are thin. If you find one, add a test for it in the project's style, where the project's runner finds it, and see it fail. The program runs it again, and only then tells the author. Assert only what the task states or what worked before: no style, and no wishes of your own. If you find none, add no test.
Your last reply is one JSON object, with an entry for each numbered requirement:
{"requirements": [{"number": 1, "implemented": true, "tests": ["id or name of each test of the author or the project that checks it"]}]}
"implemented" is false only if the change does not attempt the requirement. Show any other defect by a test."#;

#[derive(Debug, Deserialize)]
struct ReviewAnswer {
    requirements: Vec<RequirementAnswer>,
}

#[derive(Debug, Deserialize)]
struct RequirementAnswer {
    number: usize,
    implemented: bool,
    #[serde(default)]
    tests: Vec<String>,
}

impl Reviewer {
    /// `worktree` must hold the tree of `verification`, and does again afterwards.
    pub async fn review_change(
        &mut self,
        worktree: &mut TaskWorktree,
        verifier: &Verifier,
        verification: &Verification,
        base_tree: &Oid,
    ) -> Result<ReviewReport> {
        let tree = &verification.tree;
        let requirements = list_requirements(&verifier.plan);
        let diff = worktree.get_repo().patch(base_tree.as_str(), tree.as_str()).await?;
        let prompt = build_prompt(&verifier.plan, &requirements, &verifier.collect_evidence(verification), &diff);
        let request =
            Request { label: "review", instructions: INSTRUCTIONS, prompt, tools: &TOOLS, max_turns: MAX_TURNS };
        let answer = self.request_answer::<ReviewAnswer>(worktree, request).await?;
        let edited_tree = worktree.record_scratch_tree().await?;

        let results = || verification.reports.list_gate_runs().map(|(result, _)| result);
        let passed_tests: Vec<_> = results().flat_map(|result| result.list_passes()).collect();
        // For a runner that names no tests, the gate stands for them.
        let unnamed_gate = results().find(|result| result.tests.is_none() && is_test_gate(verifier, &result.name));
        let fallback_test = unnamed_gate.map(|result| result.name.as_str());
        let mut report = ReviewReport::default();
        match answer.and_then(|answer| map_requirements(&requirements, &answer, &passed_tests, fallback_test)) {
            Ok(coverage) => {
                report.requirements = coverage;
                report.counterexample =
                    verifier.reproduce_counterexample(worktree, verification, tree, &edited_tree).await?;
            }
            Err(error) => report.notes.push(format!("the review was not used: {error}")),
        }
        worktree.prepare_tree(tree.clone()).await?;
        Ok(report)
    }
}

fn is_test_gate(verifier: &Verifier, name: &str) -> bool {
    use agent_toolchains::GateKind::{Other, Test};
    verifier.list_base_results().any(|(gate, _)| gate.name == name && matches!(gate.kind, Test | Other))
}

/// Without a list, the task as a whole is the one requirement.
fn list_requirements(plan: &Plan) -> Vec<String> {
    if plan.requirements.is_empty() { vec![one_line(&plan.task_text, 200)] } else { plan.requirements.clone() }
}

fn build_prompt(plan: &Plan, requirements: &[String], evidence: &Evidence, diff: &str) -> String {
    let proof = evidence.proof.clone().unwrap_or_default();
    let mut prompt = format!("Task ({}):\n{}\n\nRequirements:\n", proof.kind, plan.task_text);
    for (index, requirement) in requirements.iter().enumerate() {
        prompt += &format!("{}. {requirement}\n", index + 1);
    }
    let mut add_section = |title: &str, lines: Vec<String>| {
        if !lines.is_empty() {
            prompt += &format!("\n{title}:\n- {}\n", lines.join("\n- "));
        }
    };
    add_section(
        "Commands that ran",
        evidence.gates.iter().map(|gate| format!("`{}`: {}", gate.command, gate.status)).collect(),
    );
    add_section(
        "Tests that fail without the change",
        proof.witnesses.iter().take(MAX_LISTED_WITNESS_COUNT).cloned().collect(),
    );
    add_section("Faults that no test detects", proof.survivors.iter().map(ToString::to_string).collect());
    let changed_expectations = proof.changed_expectations.iter().take(MAX_LISTED_WITNESS_COUNT);
    add_section(
        "Tests whose expectation changed; check that the task asks for that",
        changed_expectations
            .map(|change| format!("{}: `{}` became `{}`", change.test, change.old, change.new))
            .collect(),
    );
    let shown_diff = &diff[..diff.floor_char_boundary(MAX_DIFF_BYTES)];
    prompt += &format!("\nThe change:\n{shown_diff}");
    if shown_diff.len() < diff.len() {
        let paths: Vec<_> = evidence.files.iter().map(|file| file.path.as_str()).take(200).collect();
        prompt += &format!("\n[The diff is cut here. All its files: {}]", paths.join(", "));
    }
    prompt
}

/// A test counts only if it ran and passed. An answer that leaves a requirement out is unusable.
fn map_requirements(
    requirements: &[String],
    answer: &ReviewAnswer,
    passed_tests: &[(&TestId, &TestCase)],
    fallback_test: Option<&str>,
) -> Result<Vec<RequirementCoverage>, UnusableAnswer> {
    let mut coverage = Vec::new();
    for (index, requirement) in requirements.iter().enumerate() {
        let entry = answer.requirements.iter().find(|entry| entry.number == index + 1);
        let entry = entry.ok_or(UnusableAnswer::Malformed)?;
        let mut tests: Vec<_> = entry.tests.iter().filter_map(|name| find_test(name, passed_tests)).collect();
        tests.dedup();
        if passed_tests.is_empty() && !entry.tests.is_empty() {
            tests.extend(fallback_test.map(str::to_owned));
        }
        let status = if !entry.implemented {
            RequirementStatus::NotImplemented
        } else if tests.is_empty() {
            RequirementStatus::Untested
        } else {
            RequirementStatus::Tested
        };
        coverage.push(RequirementCoverage { requirement: requirement.clone(), status, tests });
    }
    Ok(coverage)
}

/// By id, else by the end of an id, else by the test's own name at the end of `reference`.
fn find_test(reference: &str, passed_tests: &[(&TestId, &TestCase)]) -> Option<TestId> {
    let reference = reference.trim();
    let ends_with_word = |text: &str, end: &str| {
        let prefix = text.strip_suffix(end).filter(|_| !end.is_empty());
        prefix.is_some_and(|prefix| !prefix.ends_with(|c: char| c.is_alphanumeric() || c == '_'))
    };
    let find = |is_match: &dyn Fn(&str, &TestCase) -> bool| passed_tests.iter().find(|(id, case)| is_match(id, case));
    let test = find(&|id, _| id == reference)
        .or_else(|| find(&|id, _| ends_with_word(id, reference)))
        .or_else(|| find(&|_, case| ends_with_word(reference, &case.name)));
    test.map(|(id, _)| (*id).clone())
}

#[cfg(test)]
mod tests {
    use agent_toolchains::TestOutcome;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_requirement_is_tested_only_by_a_test_that_passed() {
        let id = "tests/test_a.py::test_sum[2]".to_owned();
        let case = TestCase { name: "test_sum".into(), file: "tests/test_a.py".into(), outcome: TestOutcome::Passed };
        for (entry, expected) in [
            (json!({"number": 1, "implemented": true, "tests": [id]}), Ok(RequirementStatus::Tested)),
            (
                json!({"number": 1, "implemented": true, "tests": ["test_a.py::test_sum"]}),
                Ok(RequirementStatus::Tested),
            ),
            (json!({"number": 1, "implemented": true, "tests": ["my_test_sum", ""]}), Ok(RequirementStatus::Untested)),
            (json!({"number": 1, "implemented": false, "tests": [id]}), Ok(RequirementStatus::NotImplemented)),
            (json!({"number": 2, "implemented": false}), Err(UnusableAnswer::Malformed)),
        ] {
            let answer = serde_json::from_value(json!({"requirements": [entry]})).unwrap();
            let coverage = map_requirements(&["sums".into()], &answer, &[(&id, &case)], None);
            assert_eq!(coverage.map(|coverage| coverage[0].status), expected, "{entry}");
        }
    }
}
