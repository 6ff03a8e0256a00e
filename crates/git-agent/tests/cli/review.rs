//! The plan and the independent review. The script plays the planner, the worker and the reviewer in turn.

use agent_testkit::{Project, ScriptedModel, Step, say, shell};
use serde_json::{Value, json};

use crate::support::*;
use crate::verification::{ADD_MULTIPLY, MULTIPLY_ASSERTION, add_test, create_calculator, create_command};

const WORKER_SUMMARY: &str = "Trust me, it is right.";

fn deliver_reviewed(project: &Project, task: &str, script: &[Step]) -> Delivered {
    deliver_with(create_command(project, &["do", task]).env_remove("GIT_AGENT_REVIEW"), script)
}

fn reply_with_plan(extra_fields: Value) -> Step {
    let mut plan = json!({"kind": "feature", "requirements": ["multiply returns the product"]});
    plan.as_object_mut().unwrap().extend(extra_fields.as_object().unwrap().clone());
    say(&format!("```json\n{plan}\n```"))
}

fn reply_with_review(is_implemented: bool, tests: &[&str]) -> Step {
    say(&json!({"requirements": [{"number": 1, "implemented": is_implemented, "tests": tests}]}).to_string())
}

/// The plan, and a worker whose `multiply` is wrong for a negative factor.
fn create_flawed_start() -> Vec<Step> {
    let work = format!("{}; {}", ADD_MULTIPLY.replace("a * b", "a * abs(b)"), add_test("multiply", MULTIPLY_ASSERTION));
    vec![reply_with_plan(json!({})), shell(&work), say(WORKER_SUMMARY)]
}

#[test]
fn a_reproduced_failure_goes_back_and_is_fixed_or_disputed() {
    let project = create_calculator();
    let negative_test = add_test("negative", "self.assertEqual(calc.multiply(2, -3), -6)");
    let review = [shell(&negative_test), reply_with_review(true, &["test_multiply"])];
    let start = [&create_flawed_start()[..], &review].concat();

    let disputed = deliver_reviewed(&project, "Add multiply", &start).is("needs-review");
    assert!(disputed.field("reason").contains("reviewer's test: test_calc.T.test_negative"), "{}", disputed.report);
    assert!(disputed.model.heard("user")[1].contains("+    def test_negative(self):"));
    let review_request = disputed.model.requests()[3].body.to_string();
    assert!(review_request.contains("a * abs(b)") && !review_request.contains(WORKER_SUMMARY), "{review_request}");
    assert!(!project.git(&["show", disputed.field("branch")]).contains("+    def test_negative"));
    assert_eq!(
        (&disputed.report["review_usage"]["requests"], &disputed.report["usage"]["requests"]),
        (&3.into(), &6.into())
    );
    run(&mut create_command(&project, &["verify", disputed.field("branch")])).exits(3).says("objected");

    let fixed =
        deliver_reviewed(&project, "Add multiply", &[&start[..], &[shell("sed -i 's/abs(b)/b/' calc.py")]].concat());
    let row = fixed.is("verified").report["proof"]["rows"][0].take();
    assert_eq!(
        (&row["requirement"], &row["test"]),
        (&"multiply returns the product".into(), &"test_calc.T.test_multiply".into())
    );
}

#[test]
fn what_the_program_cannot_reproduce_changes_nothing() {
    let project = create_calculator();
    let approval = || reply_with_review(true, &["test_multiply"]);
    for review in [
        vec![say("This is badly broken.")],
        vec![shell("sed -i 's/a + b/0/' calc.py"), approval()],
        vec![shell("echo 'import missing_module' >test_review.py"), approval()],
        vec![shell(&add_test("passing", "self.assertEqual(calc.multiply(1, 1), 1)")), approval()],
    ] {
        let done = deliver_reviewed(&project, "Add multiply", &[create_flawed_start(), review].concat()).is("verified");
        assert_eq!(
            (done.each("files", "path"), &done.report["refinements"]),
            (vec!["calc.py", "test_calc.py"], &0.into())
        );
    }
}

#[test]
fn a_requirement_goes_back_once_and_blocks_only_if_it_is_not_implemented() {
    let project = create_calculator();
    for (is_implemented, expected_outcome) in [(true, "verified"), (false, "needs-review")] {
        let script = [create_flawed_start(), vec![reply_with_review(is_implemented, &["test_invented"])]].concat();
        let done = deliver_reviewed(&project, "Add multiply", &script).is(expected_outcome);
        let messages = done.model.heard("user");
        assert!(messages.len() == 2 && messages[1].contains("multiply returns the product"), "{messages:?}");
        assert!(done.report["proof"]["rows"][0]["test"].is_null());
    }
}

#[test]
fn a_changed_expectation_passes_only_if_the_plan_intends_it() {
    let project = create_calculator();
    let work = shell("sed -i 's/return 10/return 9/' calc.py; sed -i 's/, 10)/, 9)/' test_calc.py");
    for (subject, expected_outcome) in [("clamp", "verified"), ("export", "needs-review")] {
        let plan =
            reply_with_plan(json!({"intended_changes": [{"description": "the limit is 9", "subjects": [subject]}]}));
        let done = deliver_reviewed(&project, "Lower the limit", &[plan, work.clone()]).is(expected_outcome);
        let change = &done.report["proof"]["changed_expectations"][0];
        assert!(
            change["old"].as_str().unwrap().ends_with("10)") && change["new"].as_str().unwrap().ends_with("9)"),
            "{change}"
        );
        run(&mut create_command(&project, &["verify", done.field("branch")])).exits(done.ran.code.unwrap());
    }
}

#[test]
fn no_plan_lets_a_failing_test_be_edited_to_match_a_wrong_fix() {
    let project = create_calculator();
    project.write("calc.py", project.read("calc.py").replace("a + b", "a - b"));
    project.commit();
    let plan =
        reply_with_plan(json!({"intended_changes": [{"description": "add no longer subtracts", "subjects": ["add"]}]}));
    let work = shell("sed -i 's/a - b/a * b/' calc.py; sed -i 's/3), 5)/3), 6)/' test_calc.py");
    let done = deliver_reviewed(&project, "Fix add", &[plan, work]).is("needs-review");
    assert_eq!(done.each("findings", "rule").last(), Some(&"test-changed"));
}

#[test]
fn the_review_model_plans_and_reviews() {
    let plan = reply_with_plan(json!({"kind": "docs"}));
    let reviewer = ScriptedModel::start([plan, reply_with_review(true, &[])]);
    let project = create_calculator();
    let mut command = create_command(&project, &["do", "Write a README"]);
    command.env_remove("GIT_AGENT_REVIEW").env("GIT_AGENT_REVIEW_MODEL", reviewer.spec());
    let done = deliver_with(&mut command, &[shell("echo Adds. >README.md")]).is("verified");
    assert_eq!((reviewer.requests().len(), done.model.requests().len()), (2, 2));
    assert_eq!(done.report["proof"]["kind"], "docs");
}
