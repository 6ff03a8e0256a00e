//! Asks each of an agent's ES modules for its schema, in a sandbox. The answers are kept until a module changes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agent_core::ConfinedDirectory;
use agent_profile::{Module, Profile};
use agent_sandbox::{Exit, Host, Policy, Program, Sandbox};
use futures_util::StreamExt;
use tokio_util::sync::CancellationToken;

const PATIENCE: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 4;

/// What it printed, or why it failed.
type Said = Result<String, String>;

/// Returns a warning for each one that is skipped.
pub async fn load_modules(agent: &mut Profile, host: &Arc<Host>) -> Vec<agent_core::FileError> {
    let (modules, mut answers) = (with_cache_files(agent, host), HashMap::new());
    let mut unknown = Vec::new();
    for (module, file) in modules {
        // One that failed may have lacked a package or a program that is there now.
        match cached(&file).filter(Result::is_ok) {
            Some(said) => _ = answers.insert(module.path, said),
            None => unknown.push((module, file)),
        }
    }
    let ask = |(module, file): (Module, PathBuf)| {
        let agent = &*agent;
        async move {
            let said = run_apart(agent, host, module.describe, "", &[], PATIENCE).await;
            // It only saves the next start some time.
            _ = file.parent().map(std::fs::create_dir_all);
            _ = std::fs::write(file, serde_json::json!(said).to_string());
            (module.path, said)
        }
    };
    let asked = Vec::from_iter(unknown.into_iter().map(ask));
    answers.extend(futures_util::stream::iter(asked).buffer_unordered(AT_ONCE).collect::<Vec<_>>().await);
    agent.complete_modules(&|module| answers.get(&module.path).cloned())
}

/// The same, by what earlier runs have found. It runs nothing.
pub fn recall_modules(agent: &mut Profile, host: &Host) -> Vec<agent_core::FileError> {
    let files: HashMap<_, _> = with_cache_files(agent, host).into_iter().map(|(it, file)| (it.path, file)).collect();
    agent.complete_modules(&|module| cached(files.get(&module.path)?))
}

fn cached(file: &Path) -> Option<Said> {
    serde_json::from_slice(&std::fs::read(file).ok()?).ok()
}

/// Each is named after all the code in the module's folder, which it may import.
fn with_cache_files(agent: &Profile, host: &Host) -> Vec<(Module, PathBuf)> {
    let digest = |dir: &Path| {
        let names =
            std::fs::read_dir(dir).into_iter().flatten().flatten().filter_map(|it| it.file_name().into_string().ok());
        let mut names = Vec::from_iter(names.filter(|name| name.ends_with("js") || name.ends_with(".json")));
        names.sort();
        let folder = ConfinedDirectory::open(dir).ok();
        let texts = names.iter().map(|name| folder.as_ref().and_then(|it| it.read(name).ok()));
        agent_secrets::fingerprint(format!("{:?}", Vec::from_iter(names.iter().zip(texts))))
    };
    let mut digests = HashMap::new();
    let named = |module: &Module| {
        let folder = module.path.parent().unwrap_or(&module.path);
        let code = digests.entry(folder.to_owned()).or_insert_with(|| digest(folder));
        let key = format!("{code} {:?} {:?}", module.path.file_name(), module.path.metadata().map(|it| it.len()));
        (module.clone(), host.cache.join("modules").join(agent_secrets::fingerprint(key)))
    };
    agent.modules().into_iter().map(named).collect()
}

/// Runs a program of the agent's in a new folder that holds only `files`, each a plain relative path and its text.
pub(crate) async fn run_apart(
    agent: &Profile,
    host: &Arc<Host>,
    mut program: Program,
    input: &str,
    files: &[(String, String)],
    patience: Duration,
) -> Said {
    let prepare = || {
        let folder = tempfile::tempdir()?;
        let work = folder.path().canonicalize()?.join("work");
        std::fs::create_dir(&work)?;
        let dir = cap_std::fs::Dir::open_ambient_dir(&work, cap_std::ambient_authority())?;
        files.iter().try_for_each(|(path, text)| agent_profile::replace(&dir, path, text.as_bytes()))?;
        Ok((folder, work))
    };
    let (_folder, work) = prepare().map_err(|why: std::io::Error| why.to_string())?;
    let mut policy = Policy::new(&work, work.with_file_name("downloads"), work.with_file_name("builds"));
    policy.readable.clone_from(&agent.readable);
    program.env.splice(..0, agent.variables.0.clone());
    let sandbox = Sandbox::new(host, policy).map_err(|why| why.to_string())?;
    let answer = sandbox.feed(program, input.as_bytes(), patience, &CancellationToken::new()).await;
    sandbox.stop().await;
    let answer = answer.map_err(|why| why.to_string())?;
    match answer.exit {
        Exit::Code(0) => Ok(answer.stdout.unwrap_or_default()),
        Exit::Code(code) if answer.stderr.trim().is_empty() => Err(format!("it ended with the code {code}")),
        Exit::Code(_) => Err(crate::history::clip(answer.stderr.trim(), 1_000)),
        _ => Err(format!("it did not end within {} s", patience.as_secs())),
    }
}
