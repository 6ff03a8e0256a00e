//! `doctor`: each thing that a run needs, tried for real.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agent_core::Events;
use agent_fleet::{Fleet, Freshness, Options};
use agent_model::{Constraints, Endpoint, Error as ModelError, Message, Request, ToolSpec};
use agent_sandbox::{Confinement, Exit, Policy, Sandbox};
use agent_verify::{Outcome, RunContext};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::diagnosis::Diagnosis;
use crate::cli::view::{self, board, text};
use crate::failure::Failure;
use crate::settings::{Settings, existing};
use crate::station;

const OLDEST_GIT: [u32; 2] = [2, 38];
/// A local model may first have to be loaded.
const PATIENCE: Duration = Duration::from_secs(180);

pub async fn run(settings: &Settings, repo: Option<String>, quick: bool) -> ExitCode {
    let (mut found, scanner) = (Vec::new(), settings.scanner());
    let mut show = |diagnosis: Diagnosis| {
        let diagnosis = diagnosis.redacted(&scanner);
        view::print(&if settings.flags.json { String::new() } else { diagnosis.text() });
        found.push(diagnosis);
    };
    show(git().await);
    show(file(settings));
    show(agent(settings));
    let chosen = async {
        let (manifest, keys) =
            settings.agent_at_hand().ok().flatten().map(|it| (it.profile.manifest, it.keys)).unwrap_or_default();
        model(settings.models_for(&keys).endpoint(&manifest).await?.0).await
    };
    show(Diagnosis::of("model", chosen.await));
    show(sandbox(settings).await.unwrap_or_else(|why| Diagnosis::failed("sandbox", why)));
    match open(settings, repo.as_deref()).await {
        Ok(Some(fleet)) => remote(&fleet).await.into_iter().for_each(&mut show),
        Ok(None) => {
            show(Diagnosis::warning("project", "this folder is in no repository\nhint: run it in one, or pass --repo"))
        }
        Err(why) => show(Diagnosis::failed("remote", why)),
    }
    if let Ok(repo) = settings.repo(repo.as_deref().map(Path::new)).await {
        show(gates(settings, &repo, quick).await.unwrap_or_else(|why| Diagnosis::failed("gates", why)));
    }
    let is_well = !found.iter().any(Diagnosis::has_failed);
    view::print_either(settings, &json!({"ok": is_well, "checks": found}), String::new);
    ExitCode::from(u8::from(!is_well))
}

fn unheard(settings: &Settings) -> Events {
    Events::new(settings.scanner(), drop)
}

pub async fn git() -> Diagnosis {
    let is_enough = |version: &str| version.split('.').map_while(|it| it.parse::<u32>().ok()).ge(OLDEST_GIT);
    match agent_git::version().await {
        Ok(old) if !is_enough(&old) => {
            let [major, minor] = OLDEST_GIT;
            Diagnosis::failed("git", format!("{old} is too old for a fleet\nhint: install {major}.{minor} or later"))
        }
        version => Diagnosis::of("git", version),
    }
}

fn file(settings: &Settings) -> Diagnosis {
    let (written, path) = (&settings.config.written, &settings.config.written.path);
    let Ok(found) = path.metadata() else { return Diagnosis::ok("settings", "from the environment") };
    let text = agent_core::Settings::yaml(&written.clone().entries());
    if found.mode() & 0o044 != 0 && !settings.scanner().find(&text).is_empty() {
        let path = path.display();
        return Diagnosis::failed(
            "settings",
            format!("other users can read the secrets in {path}\nhint: chmod 600 {path}"),
        );
    }
    match settings.config.warnings.first() {
        Some(warning) => Diagnosis::warning("settings", format!("{warning}\nhint: correct or remove them")),
        None => Diagnosis::ok("settings", path.display()),
    }
}

fn agent(settings: &Settings) -> Diagnosis {
    let hint = "\nhint: `git agent check` lists what is wrong";
    match (settings.agent_at_hand(), settings.unfetched_vessel()) {
        (Err(why), _) => Diagnosis::failed("agent", why),
        (_, Some(vessel)) => {
            let hint = "`git agent bootstrap` clones or creates it";
            Diagnosis::warning("agent", format!("there is none in {} yet\nhint: {hint}", vessel.display()))
        }
        (Ok(None), _) => Diagnosis::ok("agent", "one is created on first use"),
        (Ok(Some(loaded)), _) => match (loaded.error(), loaded.warnings.len()) {
            (Some(why), _) => Diagnosis::failed("agent", why),
            (_, 0) => {
                Diagnosis::ok("agent", format!("{} in {}", loaded.profile.manifest.name, loaded.profile.dir.display()))
            }
            (_, count) => Diagnosis::warning("agent", format!("it has {}{hint}", text::plural(count, "warning"))),
        },
    }
}

/// One short request, with a tool on offer.
pub async fn model(endpoint: Endpoint) -> Result<String, Failure> {
    let (model, began) = (agent_model::connect(endpoint)?, Instant::now());
    let parameters = json!({"type": "object", "properties": {"text": {"type": "string"}}});
    let request = Request {
        system: "Be brief.",
        messages: &[Message::User("Say OK.".into())],
        tools: &[ToolSpec { name: "note".into(), description: "Keeps a note.".into(), parameters }],
        constraints: &Constraints { max_tokens: Some(16), ..Constraints::default() },
    };
    let hint = "hint: check the address and the network, and try again";
    loop {
        match tokio::time::timeout(PATIENCE, model.attempt(request, &mut |_| {})).await {
            Ok(Ok(_)) => return Ok(format!("{} answered in {}", model.name(), text::duration(began.elapsed()))),
            // It has refused a constraint, which is now left out.
            Ok(Err(ModelError::Passing { retry_after: Some(Duration::ZERO), .. }))
                if began.elapsed().as_secs() < 10 => {}
            Ok(Err(why @ (ModelError::Final { .. } | ModelError::Refused(_) | ModelError::Unavailable { .. }))) => {
                return Err(Failure::usage(why));
            }
            Ok(Err(why)) => return Err(Failure::fault(format!("{why}\n{hint}"))),
            Err(_) => {
                return Err(Failure::fault(format!(
                    "{} gave no answer in {}\n{hint}",
                    model.name(),
                    text::duration(PATIENCE)
                )));
            }
        }
    }
}

/// A command must be able to write its own folder, and not the one beside it.
pub async fn sandbox(settings: &Settings) -> Result<Diagnosis, Failure> {
    let unusable =
        |why| Failure::usage(format!("{}: {why}\nhint: set XDG_CACHE_HOME to move it", settings.host.cache.display()));
    let folder =
        std::fs::create_dir_all(&settings.host.cache).and_then(|()| tempfile::tempdir_in(&settings.host.cache));
    let folder = folder.map_err(unusable)?;
    let (outside, inside) = (existing(folder.path())?, existing(folder.path())?.join("work"));
    let policy = Policy::new(&inside, inside.join("downloads"), inside.join("builds"));
    let sandbox = Sandbox::new(&settings.host, policy).map_err(Failure::usage)?;
    let confinement = sandbox.start().await.map_err(Failure::usage)?;
    let ran = sandbox.run(": >mine; (: >../theirs)", PATIENCE, &CancellationToken::new()).await;
    sandbox.stop().await;
    let has_run = matches!(ran.map_err(Failure::fault)?.exit, Exit::Code(_)) && inside.join("mine").exists();
    Ok(match confinement {
        Confinement::None => Diagnosis::warning("sandbox", "commands are not confined\nhint: leave out --no-sandbox"),
        _ if !has_run || outside.join("theirs").exists() => {
            Diagnosis::failed("sandbox", "it does not keep a command to its folder\nhint: leave out --allow-write")
        }
        Confinement::Landlock => Diagnosis::ok("sandbox", "landlock, since user namespaces are denied"),
        other => Diagnosis::ok("sandbox", json!(other).as_str().unwrap_or_default()),
    })
}

/// `None` if no project is here or named.
pub async fn open(settings: &Settings, repo: Option<&str>) -> Result<Option<Arc<Fleet>>, Failure> {
    open_with(settings, repo, settings.config.fleet.state_remote.clone()).await
}

pub async fn open_with(
    settings: &Settings,
    repo: Option<&str>,
    state_remote: Option<String>,
) -> Result<Option<Arc<Fleet>>, Failure> {
    let here = existing(settings.dir())?;
    let Some(project) = repo.or(agent_git::Repo::root_above(&here).and_then(Path::to_str)) else { return Ok(None) };
    let usual = station::options(settings, &Default::default(), &unheard(settings), &CancellationToken::new());
    Ok(Some(Fleet::open(project, Options { state_remote, ..usual }, Freshness::Preferred).await?))
}

/// The remote, the right to push, the forge, and the workflow.
pub async fn remote(fleet: &Fleet) -> Vec<Diagnosis> {
    let place = format!("{} of {}", fleet.base(), fleet.remote().unwrap_or("this repository, which has no remote"));
    let mut found = vec![match fleet.try_fetching().await {
        Ok(false) => Diagnosis::warning("remote", format!("there is no {place}\nhint: push it, or set base_branch")),
        fetched => Diagnosis::of("remote", fetched.map(|_| place)),
    }];
    if found[0].has_failed() || fleet.remote().is_none() {
        return found;
    }
    found.push(Diagnosis::of("permissions", fleet.try_pushing().await.map(|()| "it may push".into())));
    let Some(server) = fleet.server() else {
        found.push(Diagnosis::ok("forge", "none, so deliveries are branches"));
        return found;
    };
    let standing = match fleet.try_forge().await {
        Ok(standing) => standing,
        Err(why @ agent_fleet::Error::Usage(_)) => return [found, vec![Diagnosis::warning("forge", why)]].concat(),
        Err(why) => return [found, vec![Diagnosis::failed("forge", why)]].concat(),
    };
    let user = standing.user.map(|user| format!(", as {user}")).unwrap_or_default();
    found.push(Diagnosis::ok("forge", format!("{} on {:?}{user}", server.repo, server.kind)));
    if let Some(routine) = fleet.routine(agent_deploy::CYCLE_FILE).await {
        let said = board::routine(&routine);
        found.push(match standing.lets_actions_open_pulls {
            _ if routine.state != "active" => {
                Diagnosis::failed("workflow", format!("{said}\nhint: enable it under Actions"))
            }
            Some(false) => {
                let hint = format!("{}, unless it has an app or GIT_AGENT_TOKEN", agent_forge::ALLOW_PULLS);
                Diagnosis::warning(
                    "workflow",
                    format!("{said}, and its own token may not open pull requests\nhint: {hint}"),
                )
            }
            _ => Diagnosis::ok("workflow", said),
        });
    }
    found
}

async fn gates(settings: &Settings, repo: &agent_git::Repo, quick: bool) -> Result<Diagnosis, Failure> {
    let watch = || RunContext { events: unheard(settings), cancel: CancellationToken::new() };
    let gates = agent_delivery::list_gates(&settings.host, repo, watch()).await?.gates;
    let names = Vec::from_iter(gates.iter().map(|gate| gate.name.as_str())).join(", ");
    if gates.is_empty() {
        let hint = "name some under `gates:` in .git-agent.yaml";
        return Ok(Diagnosis::warning("gates", format!("there is none, so each delivery needs review\nhint: {hint}")));
    } else if quick {
        return Ok(Diagnosis::ok("gates", format!("{names}, not run")));
    }
    view::show_note(&format!("running the gates: {names}"));
    let checked = agent_delivery::run_gates(&settings.host, repo, watch()).await?;
    let red = checked.evidence.gates.iter().filter(|gate| gate.is_failed()).map(|gate| gate.name.as_str());
    let (red, hint) = (Vec::from_iter(red).join(", "), "`git agent gates` shows the output");
    Ok(match checked.outcome {
        Outcome::Verified => Diagnosis::ok("gates", format!("{names} passed")),
        Outcome::Failed => Diagnosis::failed("gates", format!("red: {red}\nhint: {hint}")),
        _ => Diagnosis::warning("gates", format!("{}\nhint: {hint}", checked.reason.unwrap_or_default())),
    })
}
