//! `eval`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use agent_core::Events;
use agent_delivery::{Adapter, VerificationOptions};
use agent_eval::{Comparison, Contender, Contest, Player, Sieve};
use agent_git::{Oid, Repo};
use agent_profile::{Acceptance, AgentRepo, Export, Proposal, Scope};
use agent_session::SessionOptions;
use agent_toolchains::Gate;
use agent_verify::RunContext;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::cli::commands::cancel_on_signal;
use crate::cli::view::{self, Workers};
use crate::failure::Failure;
use crate::settings::{Settings, Work};

/// These lead out of the contest: to the answer on the forge, to people, or to a lasting change.
const LEFT_OUT: [&str; 6] = ["github", "issue-manager", "pull-request", "notification", "propose", "scheduler"];

#[derive(Debug, Clone, clap::Args)]
pub struct Flags {
    /// Up to two revisions of the agent's repository [default: HEAD]. To compare models, give --model A,B
    #[arg(value_name = "REVISION", num_args = 0..=2)]
    revisions: Vec<String>,
    /// Compare the agent without and with this proposal, and add the result to it
    #[arg(long, value_name = "NAME", conflicts_with = "revisions")]
    proposal: Option<String>,
    /// Ask no model: score each case's true patch and an empty one
    #[arg(long, conflicts_with_all = ["revisions", "proposal"])]
    check: bool,
    /// How many cases to build
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=1000))]
    cases: u16,
    /// How many commits to look through
    #[arg(long, value_name = "N", default_value_t = 200)]
    depth: usize,
    /// Only commits that change this
    #[arg(long = "path", value_name = "PATH")]
    paths: Vec<String>,
    /// The command that runs the tests [default: each commit's gates]
    #[arg(long, value_name = "COMMAND")]
    test: Option<String>,
}

/// The contenders, and the files that they need.
#[derive(Default)]
struct Field {
    contenders: Vec<Contender>,
    exports: Vec<Export>,
    exposed: Vec<PathBuf>,
    proposal: Option<(AgentRepo, Proposal)>,
}

pub async fn run(settings: &mut Settings, flags: Flags, repo: Option<&Path>) -> Result<ExitCode, Failure> {
    let (project, events) = (settings.repo(repo).await?, Workers::events(settings.scanner()));
    project.head().await.map_err(Failure::usage)?;
    let known = |name: &str, player| Contender { name: name.into(), player };
    let field = match flags.check {
        true => Field {
            contenders: vec![known("empty patch", Player::EmptyPatch), known("true patch", Player::TruePatch)],
            ..Field::default()
        },
        false => Field::of(settings, &flags, &project, &events).await?,
    };
    if settings.host.grants.network && !flags.check {
        events.warn("with the network open, a model may find the answers");
    }
    let (watch, host) = (RunContext { events, cancel: CancellationToken::new() }, &settings.host);
    cancel_on_signal(watch.cancel.clone())?;
    let adapter = Adapter { gates: flags.test.map(|command| vec![Gate::new("test", command)]), ..Adapter::default() };
    let sieve =
        Sieve { count: flags.cases.into(), depth: flags.depth, paths: flags.paths, adapter, exposed: field.exposed };
    let cases = agent_eval::cases(host, &project, &sieve, &watch).await?;
    if cases.is_empty() && !watch.cancel.is_cancelled() {
        let hint = "look further back with --depth, or name the tests' command with --test";
        return Err(Failure::fault(format!("no commit has tests that fail without it and pass with it\nhint: {hint}")));
    }
    let (table, stopped) = Contest::new(host, &project, &field.contenders, watch).run(&cases).await;
    if table.is_empty() {
        return Err(stopped.map_or(Failure::fault("cancelled"), Failure::fault));
    }
    let comparison = Comparison::of(&Vec::from_iter(field.contenders.iter().map(|it| it.name.clone())), &table);
    let (mut report, mut said) = (json!(comparison), view::comparison(&comparison, table.len()));
    let row = |(case, attempts): (&agent_eval::EvalCase, _)| json!({"commit": case.commit, "task": case.task, "tests": case.tests, "attempts": attempts});
    (report["cases"], report["stopped"]) =
        (cases.iter().zip(&table).map(row).collect(), json!(stopped.as_ref().map(ToString::to_string)));
    if let Some(why) = &stopped {
        view::show_warning(&format!("only {} of {} cases were finished: {why}", table.len(), cases.len()));
    } else if let Some((agent, proposal)) = &field.proposal {
        agent.annotate(proposal, &format!("agent: eval on {} cases\n\n{said}", table.len())).await?;
        let is_better = comparison.difference.as_ref().is_some_and(|it| it.is_better);
        let is_earned =
            is_better && settings.config.fleet.acceptance == Acceptance::Better && proposal.scope != Scope::Other;
        if is_earned {
            agent.accept(&agent.proposal(&proposal.name).await?, "the rule `better`").await?;
        }
        said +=
            if is_earned { "The proposal is accepted by your rule.\n" } else { "The proposal carries this result.\n" };
        report["accepted"] = is_earned.into();
    }
    view::print_either(settings, &report, || said);
    let is_sound = !flags.check || table.iter().all(|row| !row[0].solved && row[1].solved);
    Ok(if stopped.is_none() && is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Field {
    async fn of(settings: &mut Settings, flags: &Flags, project: &Repo, events: &Events) -> Result<Self, Failure> {
        let named = settings.flags.model.take();
        let models = Vec::from_iter(named.iter().flat_map(|names| names.split(',')).map(|name| name.trim().to_owned()));
        let dir = super::agent(settings, Work::Delivery).await?.dir;
        let agent = AgentRepo::open(&dir).await?;
        let proposal = if let Some(name) = &flags.proposal { Some(agent.proposal(name).await?) } else { None };
        let revisions = revisions(&agent, flags, proposal.as_ref()).await?;
        if models.len() > 2 || models.len() > 1 && proposal.is_some() {
            return Err(Failure::usage("there are too many models\nhint: compare two, or a proposal on one"));
        } else if flags.revisions.is_empty()
            && agent.repo.uncommitted().await?.iter().any(|it| it.starts_with(&agent.prefix))
        {
            events.note("the agent is measured as it is committed");
        }
        let mut field = Self::default();
        for at in 0..revisions.len().max(models.len()) {
            let ((revision, tree), model) = (&revisions[at % revisions.len()], models.get(at).or(models.first()));
            let export = agent.export(tree).await?;
            // Its keys and variables are in no commit.
            _ = std::fs::copy(dir.join(".env"), export.dir.join(".env"));
            settings.models.flag = model.cloned();
            let (mut session, agent_models) = settings
                .agent_at((export.dir.clone(), None), None, project.root(), Work::Delivery, events.clone())
                .await?;
            session.extensions.disallowed_tools.extend(LEFT_OUT.map(String::from));
            let verification = settings.build_verification_options(&agent_models, &session)?;
            field.enter(session, verification, (revision, models.len() > 1), (&agent, &export), project);
            field.exports.push(export);
        }
        Ok(Self { proposal: proposal.map(|proposal| (agent, proposal)), ..field })
    }

    fn enter(
        &mut self,
        mut session: SessionOptions,
        verification: VerificationOptions,
        (revision, names_model): (&str, bool),
        (agent, export): (&AgentRepo, &Export),
        project: &Repo,
    ) {
        if let Some(Contender { player: Player::Agent(first, _), .. }) = self.contenders.first() {
            session.budget = first.budget.clone();
        }
        if agent.repo.root() == project.root() {
            let inner = session.profile.readable.iter().filter_map(|path| path.strip_prefix(&export.dir).ok());
            self.exposed.extend(inner.map(|path| Path::new(&agent.prefix).join(path)));
        }
        let name = if names_model { format!("{revision} on {}", session.model.name()) } else { revision.to_owned() };
        self.contenders.push(Contender { name, player: Player::Agent(Box::new(session), verification) });
    }
}

/// Each one's name and tree.
async fn revisions(
    agent: &AgentRepo,
    flags: &Flags,
    proposal: Option<&Proposal>,
) -> Result<Vec<(String, Oid)>, Failure> {
    if let Some(Proposal { head, tree, conflicts, .. }) = proposal {
        let conflict =
            || Failure::usage("the proposal conflicts with the agent\nhint: merge its branch by hand, or reject it");
        return conflicts
            .is_empty()
            .then(|| vec![("as it is".into(), head.clone()), ("proposed".into(), tree.clone())])
            .ok_or_else(conflict);
    }
    let mut found = Vec::new();
    for name in flags.revisions.iter().map(String::as_str).chain(flags.revisions.is_empty().then_some("HEAD")) {
        let missing = || {
            Failure::usage(format!(
                "{}: there is no revision {name}\nhint: name a branch, a tag or a commit of the agent",
                agent.repo.root().display()
            ))
        };
        found.push((name.to_owned(), agent.repo.resolve(&format!("{name}^{{tree}}")).await?.ok_or_else(missing)?));
    }
    Ok(found)
}
