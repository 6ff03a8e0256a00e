//! `deploy` and `new`.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use agent_deploy::{File, Kubernetes};
use agent_fleet::{Fleet, Rule};
use serde_json::json;
use url::Url;

use super::doctor;
use crate::cli::view::{self, Workers, text::harmless};
use crate::deployment::{Packed, Rhythm, found};
use crate::failure::Failure;
use crate::settings::Settings;
use crate::station;

#[derive(Debug, Clone, clap::Subcommand)]
pub enum Command {
    /// Write two workflows into the project: one works through the board, and one verifies deliveries
    Actions {
        #[command(flatten)]
        workflow: Workflow,
        #[command(flatten)]
        work: Work,
    },
    /// Print the manifests for workers under the restricted Pod Security level
    Kubernetes {
        #[command(flatten)]
        cluster: Cluster,
        #[command(flatten)]
        work: Work,
    },
}

#[derive(Debug, Clone, clap::Args)]
pub struct Work {
    /// Tasks at once in each job or pod [default: its cores, but at most 4]
    #[arg(long, value_name = "N")]
    workers: Option<usize>,
    /// Land deliveries as they come, as for `run`
    #[arg(long, value_name = "RULE", value_parser = rule)]
    land: Option<Option<String>>,
    /// Replace files that differ
    #[arg(long)]
    force: bool,
}

#[derive(Debug, Clone, clap::Args)]
pub struct Workflow {
    /// When it runs beside events, in UTC [default: every hour]
    #[arg(long, value_parser = cron)]
    cron: Option<String>,
    /// Runners that work side by side
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,
    /// The address of git-agent's repository, which runners install from [default: that of this release]
    #[arg(long, value_name = "URL")]
    source: Option<Url>,
    /// A workflow of yours to start on each delivery, such as ci.yml. It needs the trigger workflow_dispatch
    #[arg(long, value_name = "FILE", value_parser = workflow)]
    dispatch: Vec<String>,
}

#[derive(Debug, Clone, clap::Args)]
pub struct Cluster {
    /// Built from git-agent's Dockerfile, with your project's toolchain [default: git-agent:VERSION]
    #[arg(long)]
    image: Option<String>,
    /// One for the workers alone, since the manifests set its security level
    #[arg(long, default_value = "git-agent", value_parser = label)]
    namespace: String,
    /// Pods that work side by side
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u16).range(1..=1000))]
    replicas: u16,
    /// Make a CronJob that runs at these times, in UTC, in place of a Deployment
    #[arg(long, value_parser = cron)]
    cron: Option<String>,
    /// A private range that pods may reach, such as your forge's
    #[arg(long, value_name = "CIDR", value_parser = range)]
    reach: Vec<String>,
    /// Write them to this file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(Debug, Clone, clap::Args)]
pub struct New {
    /// NAME or OWNER/NAME [default owner: fleet_org, else you]
    name: String,
    /// backend, frontend, product-manager, reviewer, or an agent's repository to copy
    #[arg(long, default_value = "backend")]
    template: String,
    #[command(flatten)]
    workflow: Workflow,
}

fn rule(text: &str) -> Result<String, &'static str> {
    text.parse::<Rule>().map(|_| text.into())
}

fn cron(text: &str) -> Result<String, &'static str> {
    let is_plain = text.split_whitespace().count() == 5
        && text.chars().all(|c| c.is_ascii_digit() || " *,-/".contains(c))
        && !text.split_whitespace().last().is_some_and(|weekdays| weekdays.contains('7'));
    (is_plain && text.parse::<croner::Cron>().is_ok())
        .then(|| text.into())
        .ok_or("give five fields of numbers, with 0 for Sunday, such as \"17 * * * *\"")
}

fn workflow(text: &str) -> Result<String, &'static str> {
    let name = text.trim_start_matches(".github/workflows/");
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    (is_plain && name.ends_with("ml")).then(|| name.into()).ok_or("give the name of its file, such as ci.yml")
}

fn label(text: &str) -> Result<String, &'static str> {
    let is_plain = text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    let fits = is_plain && (1..64).contains(&text.len()) && text.trim_matches('-') == text;
    if text == "default" || text.starts_with("kube-") {
        return Err("its other pods would be restricted too; give the workers their own");
    }
    fits.then(|| text.into()).ok_or("give up to 63 small letters, digits and inner dashes")
}

fn range(text: &str) -> Result<String, &'static str> {
    let read =
        text.split_once('/').and_then(|(address, bits)| address.parse::<IpAddr>().ok().zip(bits.parse::<u8>().ok()));
    let fits = read.is_some_and(|(address, bits)| bits <= if address.is_ipv4() { 32 } else { 128 });
    fits.then(|| text.into()).ok_or("give a range such as 10.1.0.0/16")
}

impl Workflow {
    fn rhythm(self) -> Rhythm {
        let source = self.source.map(|url| url.as_str().trim_end_matches('/').to_owned());
        Rhythm { cron: self.cron, jobs: self.jobs.into(), source, dispatch: self.dispatch }
    }
}

pub async fn run(settings: &Settings, command: Command, repo: Option<String>) -> Result<(), Failure> {
    let (Command::Actions { work, .. } | Command::Kubernetes { work, .. }) = command.clone();
    let (mut packed, repo) = (Packed::of(settings).await?, repo.as_deref().map(crate::config::without_login));
    if let Some(folder) = repo.as_ref().filter(|repo| Path::new(repo).exists()) {
        return Err(Failure::usage(format!("{folder} is a folder of this machine\nhint: give --repo an address")));
    }
    packed.arguments.extend(work.workers.map(station::workers).transpose()?.map(|count| format!("--workers={count}")));
    packed.arguments.extend(work.land.map(|rule| rule.map_or("--land".into(), |rule| format!("--land={rule}"))));
    let (files, is_saved) = match command {
        Command::Actions { workflow, .. } => {
            let root = settings.repo(None).await?.root().to_owned();
            let fleet = doctor::open_with(settings, None, None)
                .await?
                .ok_or_else(|| Failure::usage("its path is not UTF-8"))?;
            let is_agent = agent_profile::Profile::exists_in(&root);
            if let Some(repo) = repo {
                packed.arguments.push(format!("--repo={repo}"));
                packed
                    .arguments
                    .extend((is_agent && !packed.values.contains_key("vessel_repo")).then(|| "--agent=.".into()));
            }
            for file in &workflow.dispatch {
                let text = std::fs::read_to_string(root.join(".github/workflows").join(file)).unwrap_or_default();
                let lacking = || format!("There is no workflow {file} with the trigger workflow_dispatch yet.");
                packed.todo.extend((!text.contains("workflow_dispatch")).then(lacking));
            }
            let files = packed.workflows(fleet.base(), workflow.rhythm())?;
            save(&root, &files, work.force)?;
            remind_of_memory(&mut packed, is_agent);
            packed.todo.push("Commit and push these files.".into());
            (files.into(), true)
        }
        Command::Kubernetes { cluster, .. } => {
            let fleet = if repo.is_some() { None } else { doctor::open_with(settings, None, None).await? };
            let path = cluster.out.clone();
            let text = manifests(&mut packed, cluster, repo, fleet.as_deref());
            let files = vec![File { path: path.as_ref().map_or("-".into(), |it| it.display().to_string()), text }];
            packed.screen(&files)?;
            path.is_some().then(|| save(Path::new(""), &files, work.force)).transpose()?;
            (files, path.is_some())
        }
    };
    view::print_either(settings, &json!({"files": files, "todo": packed.todo}), || {
        files.iter().map(|file| if is_saved { format!("Wrote {}\n", file.path) } else { file.text.clone() }).collect()
    });
    show_todo(settings, "Still to do", &packed.todo);
    Ok(())
}

fn remind_of_memory(packed: &mut Packed, project_is_agent: bool) {
    if !project_is_agent && !packed.values.contains_key("vessel_repo") {
        packed.todo.push(
            "The agent forgets between runs, unless `vessel_repo` names a repository or the project has an agent.yaml."
                .into(),
        );
    }
}

fn manifests(packed: &mut Packed, cluster: Cluster, repo: Option<String>, fleet: Option<&Fleet>) -> String {
    let Cluster { image, namespace, replicas, cron, reach: ranges, .. } = cluster;
    let server = fleet.and_then(Fleet::server);
    // A pod has a token, and no key for ssh.
    let on_the_web = |address: &str| match server {
        Some(server) if !address.starts_with("http") => {
            format!("{}://{}/{}.git", server.api.scheme(), server.host(), server.repo)
        }
        _ => address.to_owned(),
    };
    let repo = repo.or(fleet.and_then(Fleet::remote).map(on_the_web).filter(|address| !address.starts_with('/')));
    let named = packed.places().chain(repo.as_deref()).filter_map(|place| place.parse::<Url>().ok());
    let ports = packed.servers.iter().cloned().chain(named).filter_map(|url| url.port()).collect();
    let variables = packed.secrets().into_iter().chain([server.map_or("GIT_TOKEN", |it| it.variable)]);
    let variables = Vec::from_iter(variables.chain(repo.is_none().then_some("GIT_AGENT_REPO"))).join(", ");
    let secret = format!("kubectl -n {namespace} create secret generic git-agent --from-env-file=FILE");
    packed.todo.push(format!("Put {variables} in a file, and after applying these: {secret}"));
    packed.todo.extend(image.is_none().then(|| "Build and push an image, and name it with --image.".into()));
    packed.todo.extend(
        ranges.is_empty().then(|| "If the forge or the model has a private address, allow it with --reach.".into()),
    );
    remind_of_memory(packed, fleet.is_some_and(|it| agent_profile::Profile::exists_in(it.repo().root())));
    Kubernetes { namespace, image, repo, pods: replicas.into(), cron, ports, ranges }.manifests(&packed.luggage())
}

/// All of them, or none if one would replace other text.
fn save(root: &Path, files: &[File], force: bool) -> Result<(), Failure> {
    let differs = |file: &&File| std::fs::read(root.join(&file.path)).is_ok_and(|there| there != file.text.as_bytes());
    if let Some(file) = files.iter().find(differs).filter(|_| !force) {
        return Err(Failure::usage(format!("{} is there, and differs\nhint: pass --force to replace it", file.path)));
    }
    for File { path, text } in files {
        // A project's links could lead anywhere.
        if let Some(link) = Path::new(path).ancestors().find(|it| !root.is_empty() && root.join(it).is_symlink()) {
            return Err(Failure::usage(format!("{} is a link\nhint: remove it", link.display())));
        }
        let place = root.join(path);
        let written =
            place.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&place, text));
        written.map_err(|why| Failure::usage(format!("{path}: {why}\nhint: make it writable")))?;
    }
    Ok(())
}

fn show_todo(settings: &Settings, heading: &str, todo: &[String]) {
    if !settings.flags.json {
        let lines = todo.iter().map(|step| format!("  - {}\n", harmless(step)));
        view::print_progress(&format!("\n{heading}:\n{}", String::from_iter(lines)));
    }
}

pub async fn new(
    settings: &Settings,
    New { name, template, workflow }: New,
    repo: Option<String>,
) -> Result<(), Failure> {
    let events = Workers::events(settings.scanner());
    let agent = found(settings, [&name, &template], repo.as_deref(), workflow.rhythm(), &events).await?;
    if !agent.left_out.is_empty() {
        view::show_warning(&format!("the template's CI files are left out: {}", agent.left_out.join(", ")));
    }
    view::print_either(settings, &agent, || {
        let (name, url) = (&agent.name, &agent.url);
        let on_its_board = format!("git agent task add \"TITLE\" --repo {url}\n  git agent run --repo {url}");
        format!(
            "Created {name} at {url}\n\nOn its own board:\n  {on_its_board}\nIn any project:\n  git agent init --vessel {url}\n"
        )
    });
    show_todo(settings, "Before its workflow can run", &agent.todo);
    Ok(())
}
