use std::time::Duration;

use agent_core::ConfinedDirectory;
use agent_profile::{Scaffold, scaffold};
use agent_testkit::Project;

use crate::{read, warnings};

fn load(manifest: impl AsRef<[u8]>) -> Result<agent_profile::Profile, String> {
    let project = Project::plain(&[]);
    project.write("agent.yaml", manifest);
    let loaded = crate::read_in(&project, None).map_err(|why| why.to_string())?;
    loaded.warnings.first().map_or(Ok(loaded.profile), |why| Err(why.to_string()))
}

#[test]
fn a_manifest_reads_the_same_however_it_was_saved() {
    let clean = "name: no\nversion: 1.0\nmodel:\n  preferred: ollama:m\nruntime:\n  max_turns: 7\n  timeout: 9\n";
    let expected = load(clean).unwrap().manifest;
    assert_eq!((&*expected.name, &*expected.version, expected.model.as_deref()), ("no", "1.0", Some("ollama:m")));
    assert_eq!((expected.max_turns, expected.timeout), (Some(7), Some(Duration::from_secs(9))));
    for variant in [
        format!("\u{feff}# My agent\n\n---\n{clean}\n\n").replace('\n', "\r\n"),
        clean.replace("runtime", "Runtime").replace("max_turns: 7", "Max-Turns: '7'"),
        clean.replace("\n  preferred:", ""),
        clean.replace("preferred: ollama:m", "provider: ollama\n  name: m").replace("9", "9s"),
    ] {
        assert_eq!(load(&variant).unwrap().manifest, expected, "{variant}");
    }
}

#[test]
fn a_bad_manifest_names_the_file_the_cause_and_the_mend() {
    let nested = format!("a: {}", "[".repeat(100_000));
    let huge = "#".repeat(2 << 20);
    let cases: [(&[u8], &str); 7] = [
        (b"name: a\n  b: [", "agent.yaml:2:"),
        (b"runtime:\n  max_turns: many", "agent.yaml:2: `runtime.max_turns`"),
        (b"model:\n  constraints:\n    temperature: 9", "from 0 to 2"),
        (b"Just a title", "key: value"),
        (b"\xFF\xFEn\0a\0", "UTF-8"),
        (nested.as_bytes(), "line"),
        (huge.as_bytes(), "1 MB"),
    ];
    for (manifest, cause) in cases {
        let message = load(manifest).unwrap_err();
        assert!(
            message.contains("agent.yaml") && message.contains(cause) && message.contains("hint:"),
            "{message:.300}"
        );
    }
}

#[test]
fn keys_without_effect_are_reported() {
    assert!(load("author: x\nskills: []\nextends: null\nmodel:\n  fallback: []").is_ok());
    let project =
        Project::plain(&[("agent.yaml", "tools: [cli, capture_photo]\nruntime:\n  max_turn: 3\n  timeout: soon")]);
    let expected = [
        "agent.yaml:1: the tool `capture_photo` is not supported",
        "agent.yaml:4: `runtime.timeout`",
        "agent.yaml:3: these keys have no effect: runtime.max_turn",
    ];
    let said = warnings(&project);
    assert!(said.len() == 3 && said.iter().zip(expected).all(|(said, start)| said.starts_with(start)), "{said:#?}");
}

#[test]
fn an_environment_overlays_the_default_and_an_unknown_one_is_refused() {
    let project = Project::plain(&[
        ("agent.yaml", "model: ollama:own"),
        ("config/default.yaml", "model_override: ollama:default\ntimeout_override: 5\nenv_vars: {A: one, B: two}"),
        ("config/Prod.yml", "model_override: ollama:prod\naudit_logging: true\nenv_vars: {B: '${A:-x}3'}"),
    ]);
    assert_eq!(read(&project).profile.manifest.model.unwrap(), "ollama:default");
    let profile = crate::read_in(&project, Some("prod")).unwrap().profile;
    assert_eq!(
        (profile.manifest.model.unwrap(), profile.manifest.timeout.unwrap().as_secs()),
        ("ollama:prod".into(), 5)
    );
    assert!(profile.compliance.audit && profile.variables.iter().eq([("A", "one"), ("B", "one3")]));
    assert!(crate::read_in(&project, Some("../agent")).err().unwrap().hint.contains("Prod, default"));
}

#[test]
fn the_prompt_holds_each_document_once_and_none_from_outside() {
    let agent = Project::plain(&[
        ("agent.yaml", "name: ada"),
        ("soul.md", "\u{feff}Soul\r\n"),
        ("RULES.md", "Rules"),
        ("AGENTS.md", "Own"),
    ]);
    let project = Project::plain(&[("AGENTS.md", "Project")]);
    let prompt = |dir| read(&agent).profile.prompt(Some(&ConfinedDirectory::open(dir)?), dir);
    assert_eq!(prompt(&project.dir).unwrap(), "# ada v0.1.0\n\nSoul\n\nRules\n\nOwn\n\nProject");
    assert!(prompt(&agent.dir).unwrap().ends_with("Rules\n\nOwn"));

    agent.write("../home/key", "hunter2");
    std::os::unix::fs::symlink("../home/key", agent.dir.join("DUTIES.md")).unwrap();
    assert!(!prompt(&project.dir).unwrap().contains("hunter2") && warnings(&agent)[0].starts_with("DUTIES.md"));
}

#[tokio::test]
async fn the_scaffold_commits_its_own_files_and_no_others() {
    let project = Project::committed(&[("SOUL.md", "Mine"), ("a", "1")]);
    project.write("staged", "1");
    project.git(&["add", "staged"]);
    project.write("a", "2");
    project.write("untracked", "1");
    let before = project.git(&["status", "--porcelain"]);
    let kind = Scaffold::InPlace { model: Some("ollama:a\"b") };
    assert!(scaffold(&project.dir, kind).await.unwrap().is_some());
    assert_eq!(project.git(&["show", "--name-only", "--format="]), "agent.yaml\nmemory/MEMORY.md");
    assert_eq!((project.git(&["status", "--porcelain"]), project.read("SOUL.md")), (before, "Mine".into()));
    let agent_profile::Loaded { profile, warnings, .. } = read(&project);
    assert_eq!((profile.manifest.model.as_deref(), warnings.len()), (Some("ollama:a\"b"), 0));
    assert_eq!(scaffold(&project.dir, kind).await.unwrap(), None);
}

#[tokio::test]
async fn anothers_index_lock_is_waited_for_and_never_removed() {
    let project = Project::committed(&[]);
    project.write(".git/index.lock", "");
    let note = scaffold(&project.dir, Scaffold::InPlace { model: None }).await.unwrap().unwrap();
    assert!(note.contains("left uncommitted") && project.has(".git/index.lock"), "{note}");

    let release = async {
        tokio::time::sleep(Duration::from_millis(200)).await;
        std::fs::remove_file(project.dir.join(".git/index.lock")).unwrap();
    };
    let inner = project.dir.join("inner");
    tokio::join!(scaffold(&inner, Scaffold::InPlace { model: None }), release).0.unwrap();
    assert!(project.git(&["show", "--name-only"]).contains("inner/agent.yaml"));
}
