//! `init`, `doctor`, man pages and completions.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use agent_testkit::{Gitea, Project, ScriptedModel, Step, say, shell};
use serde_json::Value;

use crate::support::*;
use crate::terminal::Terminal;

const CONFIG: &str = "../home/.git-agent/config.yaml";
const KEY: &str = "the-only-key-that-works";

/// It solves the quiz, for those who have [`KEY`].
fn keyed_model() -> ScriptedModel {
    ScriptedModel::serving(|_, request| match request.body["messages"].as_array().map_or(0, Vec::len) {
        _ if !request.head.contains(KEY) => Step::Http(401, "", r#"{"error": {"message": "Bad key"}}"#.into()),
        2 => shell(SOLVE),
        _ => say("Done."),
    })
}

/// Each check that is not well, with its status and mend.
fn ailing(report: &Value) -> Vec<String> {
    let checks = report["checks"].as_array().unwrap().iter().filter(|it| it["status"] != "ok");
    checks.map(|it| ["name", "status", "mend"].map(|key| it[key].as_str().unwrap()).join(": ")).collect()
}

#[test]
fn unattended_it_saves_only_what_works_and_the_next_command_needs_nothing_else() {
    let (project, model) = (quiz(), keyed_model());
    let init = |key| run(project.command(BINARY).args(["init", "-m", &model.spec()]).env("PROXY_API_KEY", key));
    init("a-key-that-has-expired").exits(2).says("Bad key");
    assert!(!project.has(CONFIG));
    let ran = init(KEY).exits(0).says("proxy:scripted answered");
    assert!(!ran.stderr.contains(KEY) && !ran.stdout.contains(KEY));
    assert_eq!(project.dir.join(CONFIG).metadata().unwrap().mode() & 0o777, 0o600);
    git_agent(&project, &["do", "fix the answer"]).exits(0).says("verified");
    git_agent(&project, &["init", "--workers", "3"]).exits(0);
    assert!(project.read(CONFIG).contains("max_parallel_agents: 3") && !project.has(format!("{CONFIG}.old1")));
    assert_eq!(project.git(&["status", "--porcelain"]), "");
}

#[test]
fn earlier_settings_are_kept_and_a_linked_file_gets_no_secret() {
    let (project, model) = (quiz(), keyed_model());
    let earlier = "\u{feff}# Mine\r\nLLM_Provider: anthropic\r\nllm_api_key: an-earlier-key\r\nbudget_usd: 2\r\n";
    project.write("../dotfiles/agent.yaml", earlier);
    std::fs::create_dir(project.home.join(".git-agent")).unwrap();
    std::os::unix::fs::symlink(project.root.join("dotfiles/agent.yaml"), project.dir.join(CONFIG)).unwrap();
    run(project.command(BINARY).args(["init", "-m", &model.spec()]).env("PROXY_API_KEY", KEY))
        .exits(0)
        .says("config.yaml.old1");
    assert_eq!([project.read("../dotfiles/agent.yaml"), project.read(format!("{CONFIG}.old1"))], [earlier; 2]);
    assert!(project.read(CONFIG).contains("budget_usd: 2"));
    git_agent(&project, &["models", "none"]).says("Using proxy:scripted");
    git_agent(&project, &["models", "none", "-m", "anthropic:claude-x"]).says("Using anthropic:claude-x");
    assert!(model.requests().iter().all(|request| !request.head.contains("an-earlier-key")));
}

#[test]
fn the_wizard_asks_again_after_a_wrong_key_and_a_wrong_token() {
    let (project, model, gitea) = (quiz(), keyed_model(), Gitea::start());
    let address = gitea.create_repo("shop");
    project.git(&["push", "-qf", &address.replace("://", &format!("://boss:{}@", gitea.token)), "main"]);
    project.git(&["remote", "add", "origin", &address]);
    let mut terminal = Terminal::start(project.command(BINARY).arg("init").env("OLLAMA_HOST", &model.url));
    for (key, sign) in [("a-key-that-has-expired", "Bad key"), (KEY, "answered")] {
        terminal.on(&["Provider", ": ", "Provider", ": "], "mine\n");
        terminal.on(&["Model"], "small\n");
        terminal.on(&["Address"], &format!("{}\n", model.url));
        terminal.secretly("Key", key);
        terminal.on(&[sign], if key == KEY { "" } else { "\n" });
    }
    terminal.secretly("Token for 127.0.0.1", "a-token-that-has-expired");
    terminal.on(&["Try again"], "\n");
    terminal.secretly("Token for 127.0.0.1", &gitea.token);
    terminal.on(&["as boss", "Tasks at once"], "many\n");
    terminal.on(&["no number"], "\n2\n");
    terminal.on(&["own repository"], "boss/tern\n");
    terminal.on(&["created the private repository boss/tern", "Saved in"], "");
    assert!(terminal.child.wait().unwrap().success());

    git_agent(&project, &["do", "--pr", "fix the answer"]).exits(0).says("/boss/shop/pulls/1");
    let holders = run(project.command("grep").args(["-rl", &gitea.token]).arg(&project.root)).stdout;
    assert_eq!(holders.trim(), project.home.join(".git-agent/config.yaml").to_str().unwrap());
    assert_eq!(ailing(&git_agent(&project, &["doctor", "--quick", "--json"]).exits(0).json()), [""; 0]);
    assert!(
        !project.git(&["ls-remote", &address.replace("://", &format!("://boss:{}@", gitea.token))]).contains("probe")
    );
}

#[test]
fn the_doctor_gives_each_fault_its_mend() {
    let (project, model) = (quiz(), keyed_model());
    project.git(&["clone", "-q", "--bare", ".", "../remote.git"]);
    project.git(&["remote", "add", "origin", "../remote.git"]);
    project.git(&["-C", "../remote.git", "config", "receive.hideRefs", "refs/agent"]);
    project.write(CONFIG, format!("{{llm_model: '{}', llm_api_key: a-key-that-has-expired}}", model.spec()));
    std::fs::set_permissions(project.dir.join(CONFIG), PermissionsExt::from_mode(0o644)).unwrap();
    let found = ailing(&git_agent(&project, &["doctor", "--json"]).exits(1).json());
    let expected = [
        "settings: failed: chmod 600",
        "model: failed: ",
        "permissions: failed: see that",
        "gates: failed: `git agent gates`",
    ];
    assert!(found.len() == 4 && found.iter().zip(expected).all(|(it, start)| it.starts_with(start)), "{found:#?}");

    let elsewhere = Project::plain(&[]);
    let mut doctor = elsewhere.command(BINARY);
    doctor.args(["doctor", "--no-sandbox", "-m", &model.spec()]).env("PROXY_API_KEY", KEY);
    run(&mut doctor).exits(0).says("! sandbox").says("! project");
    run(doctor.env("PATH", "/nowhere")).exits(1).says("mend: install git");
}

#[test]
fn git_finds_the_manual_beside_the_program_and_bash_completes_both_of_its_names() {
    let project = Project::plain(&[]);
    let (bin, path) = (project.root.join("bin"), format!("{}/bin:/usr/bin:/bin", project.root.display()));
    std::fs::create_dir(&bin).unwrap();
    run(project.command("cp").arg(BINARY).arg(&bin)).exits(0);
    let sh = |script: &str| run(project.command("/bin/bash").args(["-c", script]).env("PATH", &path)).exits(0);
    sh("git agent manual && git agent --help").says("git-agent-doctor");
    assert!(project.read("../share/man/man1/git-agent-deploy-actions.1").contains("dispatch"));
    let load = ". <(git-agent completions bash); cur=ku prev=deploy";
    sh(&format!("{load}; words=(git agent deploy ku) cword=3; _git_agent; echo $COMPREPLY")).says("kubernetes");
    sh("git-agent completions zsh; git-agent completions fish")
        .says("#compdef git-agent")
        .says("complete -c git-agent");
}

#[test]
fn a_saved_key_does_not_follow_to_another_server_and_an_empty_remote_is_no_obstacle() {
    let (project, first, second) = (quiz(), keyed_model(), keyed_model());
    project.git(&["init", "-q", "--bare", "../empty.git"]);
    project.git(&["remote", "add", "origin", "../empty.git"]);
    run(project.command(BINARY).args(["init", "-m", &first.spec()]).env("PROXY_API_KEY", KEY)).exits(0).says("push it");
    git_agent(&project, &["init", "-m", &second.spec()]).exits(2).says("Bad key");
    git_agent(&project, &["init", "--vessel", "tern"]).exits(2).says("OWNER/tern");
    git_agent(&project, &["run", "--base", "mian"]).exits(2).says("has no branch mian");
    git_agent(&project, &["schedule", "add", "late", "x", "--at", "2020-01-01T09:00"]).exits(2).says("is past");
}

#[test]
fn a_deployment_takes_along_addresses_and_limits_but_no_login() {
    let project = agent("model: openai:corp", &[]);
    let state = "https://0123456789abcdef0123456789abcdef01234567@git.corp.test:3000/a/state.git";
    project.write(CONFIG, format!("{{state_remote: '{state}', max_parallel_agents: 1, dispatch: ci.yml}}"));
    let deploy = |args: &[&str]| {
        let mut command = project.command(BINARY);
        command.envs([("OPENAI_BASE_URL", "https://gateway.corp.test:8443/v1"), ("OPENAI_API_KEY", KEY)]);
        run(command.arg("deploy").args(args).args(["--repo=a/shop", "--budget=2", "--allow-network", "--json"]))
    };
    for (place, own) in [("actions", ["--agent=.", ",ci.yml"]), ("kubernetes", [":3000}", ":8443}"])] {
        let files = deploy(&[place]).exits(0).json()["files"].to_string();
        let expected = ["gateway.corp.test:8443", "budget_usd: 2", "max_parallel_agents: 1", "--allow-network"];
        assert!(expected.iter().chain(&own).all(|it| files.contains(it)), "{files}");
        assert!(files.contains("https://git.corp.test:3000/a/state.git") && !files.contains(KEY), "{files}");
    }
    deploy(&["kubernetes", "--namespace=kube-system"]).exits(2).says("give the workers their own");
}
