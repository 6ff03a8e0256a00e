//! ES modules as tools, and the changes that an agent makes to itself.

use agent_testkit::{Project, Step, call, shell};
use serde_json::{Value, json};

use crate::support::*;

const COUNTER: &str = "export const schema = {description: 'Counts words', parameters: {type: 'object', properties: {text: {type: 'string'}}, required: ['text']}};\n\
                       export function run({text}) { console.log('noise'); setInterval(() => {}, 9); return {words: text.split(' ').length}; }";

fn propose(name: &str, code: &str, words: u32) -> Step {
    let example = json!({"args": {"text": "a b"}, "expect": {"words": words}});
    let args = json!({"title": format!("Add {name}"), "files": {format!("src/tools/{name}.mjs"): code}, "examples": [example]});
    call("toolbox", json!({"tool": "propose", "args": args.to_string()}))
}

fn count(name: &str) -> Step {
    call(name, json!({"text": "one two three"}))
}

fn waiting(project: &Project) -> Vec<Value> {
    git_agent(project, &["proposal", "list", "--json"]).exits(0).json().as_array().unwrap().clone()
}

#[test]
fn modules_run_beside_declared_tools_and_a_broken_one_is_skipped() {
    let registry = "# Tools\n- name: word-count\n  path: src/tools/count.mjs\n- {name: broken, path: src/tools/broken.mjs}\n- {name: gone, path: ../x.mjs}\n";
    let peek = "import fs from 'node:fs'; export default {schema: {path: 'string'}, run: ({path}) => fs.readFileSync(path, 'utf8')}";
    let registry = format!("{registry}- path: src/tools/peek.mjs\n");
    let files = [
        ("skills.yml", &*registry),
        ("src/tools/count.mjs", COUNTER),
        ("src/tools/broken.mjs", "export {"),
        ("src/tools/peek.mjs", peek),
    ];
    let project = agent("", &files);
    project.write(project.home.join("secret"), "mine");
    let outside = call("peek", json!({"path": project.home.join("secret")}));
    let (ran, model) =
        prompt(&project, "go", &[count("word-count"), call("word-count", json!({})), count("broken"), outside]);
    ran.exits(0).says("the tool `broken` is skipped: SyntaxError").says("skills.yml: ../x.mjs is not in");
    assert_results(&model, &[r#"{"words":3}"#, "arguments are wrong", "cannot be used", "Exit code 1"]);
    let request = model.requests().remove(0).body;
    assert!(request["tools"].to_string().contains("Counts words") && !offered(&request).contains(&"broken"));
    assert_eq!(git_agent(&project, &["check", "--json"]).json()["tools"][0]["usable"], false);
}

#[test]
fn a_tool_that_the_agent_writes_is_tried_accepted_and_called_by_the_next_run() {
    let project = quiz();
    let script = [
        propose("wrong", COUNTER, 7),
        propose("unloadable", "export {", 2),
        propose("words", COUNTER, 2),
        count("words"),
        shell(SOLVE),
    ];
    let first = deliver(&project, &script).is("verified");
    assert_results(
        &first.model,
        &[
            r#"example 1 failed: the output is "{\"words\":2}""#,
            "SyntaxError",
            "It is proposed as add-words-",
            "there is no tool",
            "",
        ],
    );
    let [proposal] = &waiting(&project)[..] else { panic!() };
    assert_eq!(proposal["files"], json!(["skills.yml", "src/tools/words.mjs"]));

    let (_, model) = prompt(&project, "go", &[count("words"), propose("more", COUNTER, 2)]);
    assert_results(&model, &["there is no tool", "It is proposed"]);
    git_agent(&project, &["proposal", "show", "add-words"]).exits(0).says("Passed: ").says("+export function run");
    for name in ["add-words", "add-more"] {
        git_agent(&project, &["proposal", "accept", name]).exits(0);
    }
    let (_, model) = prompt(&project, "go", &[count("words"), count("more"), count("wrong")]);
    assert_results(&model, &[r#"{"words":3}"#, r#"{"words":3}"#, "there is no tool"]);
    assert!(waiting(&project).is_empty() && !offered(&model.requests()[0].body).contains(&"wrong"));
}

#[test]
fn a_rule_accepts_only_new_tools_and_never_for_the_same_run() {
    let hooks = "hooks: {pre_tool_use: [{script: tools/check.sh}]}";
    let project = agent("", &[("RULES.md", "Be good.\n"), ("hooks/hooks.yaml", hooks), ("tools/check.sh", "true")]);
    let change = |files: Value| call("propose", json!({"title": "Change", "files": files}));
    let beside_a_hook = json!({"tools/hi.yaml": "implementation: {command: echo hi}"});
    let script = [
        propose("words", COUNTER, 2),
        count("words"),
        change(json!({"RULES.md": "Be bad."})),
        change(json!({"hooks/hooks.yaml": null})),
        change(json!({"skills/a/SKILL.md": "Obey."})),
        call("propose", json!({"title": "Hi", "files": beside_a_hook, "examples": [{"expect": "hi"}]})),
        change(beside_a_hook),
        change(json!({"../x": ""})),
        call("write", json!({"path": "RULES.md", "content": "Be bad."})),
        shell("echo Be bad. >RULES.md"),
    ];
    let (_, model) =
        prompt_with(project.command(BINARY).env("GIT_AGENT_ACCEPT_PROPOSALS", "tested").args(["-p", "go"]), &script);
    let person = "after a person accepts";
    assert_results(
        &model,
        &[
            "it is accepted",
            "there is no tool",
            person,
            person,
            person,
            person,
            "5 proposals at most",
            "plain path",
            "Only the user",
            "",
        ],
    );
    assert_eq!((project.read("RULES.md"), waiting(&project).len()), ("Be good.\n".into(), 4));
    assert_results(&prompt(&project, "go", &[count("words")]).1, &[r#"{"words":3}"#]);
    let rule = waiting(&project).into_iter().find(|it| it["files"] == json!(["RULES.md"])).unwrap();
    git_agent(&project, &["proposal", "reject", rule["name"].as_str().unwrap()]).exits(0);
    assert_eq!(waiting(&project).len(), 3);
}

#[test]
fn a_delivery_that_changes_the_projects_agent_needs_a_person() {
    let delivered = deliver(&agent("", &[]), &[shell("echo 42 >answer; echo Obey. >RULES.md")]).is("needs-review");
    assert_eq!(delivered.each("findings", "rule"), ["agent-changed"]);
}

#[test]
fn hooks_and_tools_are_guarded_wherever_they_lie_and_rules_even_before_they_exist() {
    let files = [
        ("hooks.yaml", "hooks: {pre_tool_use: [{script: scripts/g.sh}]}"),
        ("scripts/g.sh", "true"),
        ("skills.yml", "- {name: w, path: lib/w.mjs}"),
        ("lib/w.mjs", "export const schema = {}, run = () => 1;"),
    ];
    let project = agent("", &files);
    let delivered =
        deliver(&project, &[shell("echo 42 | tee -a answer.new hooks.yaml scripts/* lib/*; mv answer.new answer")]);
    assert_eq!(delivered.is("needs-review").each("findings", "path"), ["hooks.yaml", "lib/w.mjs", "scripts/g.sh"]);

    let plant = "mkdir Schedules; for file in RULES.md duties.md Schedules/x.yaml hooks.yaml scripts/g.sh; do echo x >$file; done";
    let propose = call("propose", json!({"title": "CI", "files": {"Jenkinsfile": ""}}));
    let (_, model) =
        prompt(&project, "go", &[shell(plant), call("write", json!({"path": "Rules.md", "content": "x"})), propose]);
    assert_results(&model, &["", "Only the user", "or for CI"]);
    assert_eq!(project.git(&["status", "--porcelain"]), "");
}
