//! A gate's command as a tree of steps.

use super::arguments::Arguments;
use super::wrappers::Prefix;
use crate::paths::join_path;
use crate::toolchain::Runner;
use crate::{GateKind, ProjectFiles};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct CommandPlan {
    pub source: String,
    pub(super) root: Sequence,
}

/// Chains that run one after another. The nodes of a chain are joined by `&&`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Sequence {
    pub chains: Vec<Vec<Node>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Node {
    Step(Step),
    Subshell(Sequence),
    /// `prefix` ends in `sh -c` or its like.
    ShellCall {
        prefix: Prefix,
        script: Sequence,
    },
}

/// A command whose exit code can be observed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Step {
    pub source: String,
    pub role: Role,
    /// The working directory, relative to the project.
    pub directory: String,
    /// The runners that it starts, also through recipes and scripts.
    pub runner_uses: Vec<RunnerUse>,
    pub inner_steps: InnerSteps,
    /// Set if the step starts one runner whose arguments can be edited.
    pub(super) invocation: Option<Box<Invocation>>,
}

/// Ordered so that the role of several steps together is their maximum.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// Checks nothing: `cd`, `echo`, `mkdir`.
    Auxiliary,
    Build,
    Lint,
    Unknown,
    Test,
}

/// Whether a failure inside a step can keep other commands inside it from running.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum InnerSteps {
    AllRun,
    /// If `last_runner` reports, the last command ran.
    StopAtFailure {
        last_runner: Option<&'static dyn Runner>,
    },
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct RunnerUse {
    pub runner: &'static dyn Runner,
    pub directory: String,
    /// Whether its arguments, as they are written, turn on a fail-fast mode that its output does not show.
    pub may_stop_silently: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Invocation {
    pub runner: &'static dyn Runner,
    /// Ends in the program and its subcommand.
    pub prefix: Prefix,
    pub arguments: Arguments,
    pub redirections: Vec<String>,
}

impl CommandPlan {
    /// With `files`, follows package scripts, recipes and shell scripts.
    pub fn analyze(command: &str, files: Option<&dyn ProjectFiles>) -> Self {
        Self { source: command.to_owned(), root: super::analysis::analyze_command(command, files) }
    }

    /// The steps that are not auxiliary, in order. A step's marker has its index in this list.
    pub fn list_steps(&self) -> Vec<&Step> {
        self.root.list_steps()
    }

    /// The whole command as one step.
    pub fn summarize(&self) -> Step {
        self.root.summarize(&self.source, "")
    }

    /// `Other` if the programs do not determine the kind.
    pub fn get_kind(&self) -> GateKind {
        match self.root.get_role() {
            Role::Build => GateKind::Build,
            Role::Lint => GateKind::Lint,
            Role::Test => GateKind::Test,
            Role::Auxiliary | Role::Unknown => GateKind::Other,
        }
    }

    /// The default JUnit files of the command's runner, if it has exactly one runner.
    pub fn find_junit_glob(&self) -> Option<String> {
        let [only] = &self.summarize().runner_uses[..] else { return None };
        Some(join_path(&only.directory, only.runner.get_junit_glob()?))
    }
}

impl Role {
    pub(super) fn from_kind(kind: GateKind) -> Self {
        match kind {
            GateKind::Build => Self::Build,
            GateKind::Lint => Self::Lint,
            GateKind::Test => Self::Test,
            GateKind::Other => Self::Unknown,
        }
    }
}

impl Step {
    pub(super) fn new(source: &str, role: Role, directory: &str) -> Self {
        Self {
            source: source.to_owned(),
            role,
            directory: directory.to_owned(),
            runner_uses: Vec::new(),
            inner_steps: InnerSteps::AllRun,
            invocation: None,
        }
    }

    /// Whether the step's runner gets the arguments that turn fail-fast off and name each test.
    pub fn is_rewritten(&self) -> bool {
        self.invocation.is_some()
    }
}

impl Node {
    /// The steps that are not auxiliary, in order.
    pub fn list_steps(&self) -> Vec<&Step> {
        match self {
            Self::Step(step) if step.role == Role::Auxiliary => Vec::new(),
            Self::Step(step) => vec![step],
            Self::Subshell(script) | Self::ShellCall { script, .. } => script.list_steps(),
        }
    }
}

impl Sequence {
    pub fn from_chain(chain: Vec<Node>) -> Self {
        Self { chains: vec![chain] }
    }

    pub fn list_steps(&self) -> Vec<&Step> {
        self.chains.iter().flatten().flat_map(Node::list_steps).collect()
    }

    pub fn get_role(&self) -> Role {
        self.list_steps().iter().map(|step| step.role).max().unwrap_or(Role::Auxiliary)
    }

    /// One step, written `source`, that runs this sequence where its commands can be neither edited nor observed.
    pub fn summarize(&self, source: &str, directory: &str) -> Step {
        let steps = self.list_steps();
        let mut summary = Step::new(source, self.get_role(), directory);
        summary.runner_uses = steps.iter().flat_map(|step| step.runner_uses.clone()).collect();
        summary.inner_steps = match steps[..] {
            [] => InnerSteps::AllRun,
            [only] => only.inner_steps,
            _ if steps.iter().any(|step| step.inner_steps == InnerSteps::Unknown) => InnerSteps::Unknown,
            [.., last] if self.may_stop_at_failure() => {
                InnerSteps::StopAtFailure { last_runner: find_distinct_runner(last, &summary.runner_uses) }
            }
            _ => InnerSteps::AllRun,
        };
        summary
    }

    fn may_stop_at_failure(&self) -> bool {
        let has_several_steps =
            |chain: &Vec<Node>| chain.iter().filter(|node| !node.list_steps().is_empty()).count() > 1;
        let may_stop = |node: &Node| match node {
            Node::Step(step) => {
                step.inner_steps != InnerSteps::AllRun
                    || agent_core::pattern!(r"\bset +-\w*e|\berrexit\b|\bexit\b").is_match(&step.source)
            }
            Node::Subshell(script) | Node::ShellCall { script, .. } => script.may_stop_at_failure(),
        };
        self.chains.iter().any(has_several_steps) || self.chains.iter().flatten().any(may_stop)
    }
}

/// The runner of `step`, if no other entry of `all_uses` has the same runner.
fn find_distinct_runner(step: &Step, all_uses: &[RunnerUse]) -> Option<&'static dyn Runner> {
    let runner = match (step.inner_steps, &step.runner_uses[..]) {
        (InnerSteps::AllRun, [only]) => only.runner,
        (InnerSteps::StopAtFailure { last_runner }, _) => last_runner?,
        _ => return None,
    };
    let use_count = all_uses.iter().filter(|other| other.runner == runner).count();
    (use_count == 1).then_some(runner)
}
