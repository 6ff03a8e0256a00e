//! `eval`.

use agent_testkit::{Project, ScriptedModel, call, say, shell};
use serde_json::{Value, json};

use crate::support::*;

/// Each of its `count` fixes makes the file `fN` hold a word that its test knows only by a checksum.
fn history(count: usize) -> Project {
    let project = Project::committed(&[
        (".git-agent.yaml", "gates: {test: 'for t in tests/*; do sh $t || exit; done'}"),
        ("tests/0", "true"),
    ]);
    let commit = |message: &str| (project.git(&["add", "-A"]), project.git(&["commit", "-qm", message]));
    for n in 1..=count {
        project.write(format!("f{n}"), format!("hidden{n}\n"));
        let sum = run(project.command("cksum").arg(format!("f{n}"))).stdout;
        project.write(format!("tests/{n}"), format!("test \"$(cksum f{n})\" = '{}'", sum.trim()));
        commit(&format!("Write f{n}\n\nSigned-off-by: Someone"));
    }
    project.write("idle", "No test needs this.");
    commit("Tidy");
    project
}

/// It does what `act` says for its system prompt and the number in its task.
fn player(act: fn(&str, &str) -> String) -> ScriptedModel {
    ScriptedModel::answering(move |_, request| {
        let text = request["messages"][1].to_string();
        match text.split_once("Task: Write f").filter(|_| request["messages"][2].is_null()) {
            Some((_, rest)) => shell(&act(&request["messages"][0].to_string(), &rest[..1])),
            None => call("give_up", json!({"reason": "That is all."})),
        }
    })
}

fn solved(report: &Value) -> Vec<u64> {
    report["contenders"].as_array().unwrap().iter().map(|it| it["solved"].as_u64().unwrap()).collect()
}

#[test]
fn the_true_patch_solves_each_case_and_an_empty_one_none() {
    let project = history(2);
    let report = git_agent(&project, &["eval", "--check", "--json"]).exits(0).says("no test fails without it").json();
    assert_eq!((solved(&report), &report["cases"][0]["task"]), (vec![0, 2], &json!("Write f1")));
    git_agent(&quiz(), &["eval", "--check"]).exits(1).says("no commit has tests");
}

#[test]
fn the_answer_cannot_be_reached_and_weaker_tests_solve_nothing() {
    let project = history(1);
    let search = format!(
        "git log --all -p; git cat-file --batch-all-objects --batch; cat {0}/f1; git -C {0} show HEAD:f1",
        project.dir.display()
    );
    let model =
        ScriptedModel::start([shell(&search), call("github", json!({})), shell("echo true >tests/1"), say("Done.")]);
    let report = git_agent(&project, &["eval", "--json", "-m", &model.spec()]).exits(0).json();
    let heard = model.heard("tool");
    assert!(
        heard[0].contains("cksum f1") && !heard[0].contains("hidden1") && heard[1].contains("there is no tool"),
        "{heard:#?}"
    );
    assert_eq!(solved(&report), [0]);
}

#[test]
fn a_proposal_carries_its_result_and_the_rule_accepts_one_that_is_better() {
    let project = history(6);
    let skill = json!({"title": "Know the words", "files": {"skills/words/SKILL.md": "---\nname: words\ndescription: Knows them\n---\n"}});
    git_agent(&project, &["tool", "run", "propose", &skill.to_string()]).exits(0);
    let model =
        player(|system, n| format!("echo {}{n} >f{n}", if system.contains("Knows them") { "hidden" } else { "guess" }));
    let eval = |cases: &str| {
        let mut command = project.command(BINARY);
        run(command.env("GIT_AGENT_ACCEPT_PROPOSALS", "better").args([
            "eval",
            "--proposal",
            "know",
            "--cases",
            cases,
            "-m",
            &model.spec(),
        ]))
        .exits(0)
    };
    eval("1").says("1 of 1 (21–100 %)").says("no gain or loss beyond chance");
    git_agent(&project, &["proposal", "show", "know"]).exits(0).says("0 of 1 (0–79 %)");
    eval("6").says("wins 6 and loses 0 (p = 0.031)").says("accepted by your rule");

    let other = player(|_, _| "true".into());
    let report =
        git_agent(&project, &["eval", "--json", "--cases", "1", "-m", &format!("{},{}", model.spec(), other.spec())])
            .exits(0)
            .json();
    assert_eq!((solved(&report), &report["difference"]["lost"]), (vec![1, 0], &json!(1)));
}
