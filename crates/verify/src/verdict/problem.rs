//! What keeps a change from being `verified`, in words for a person and for the worker.

use std::fmt;

use agent_guard::Finding;
use agent_toolchains::TestId;

use crate::{Counterexample, GateResult, GateStatus, MutantResult, TaskKind};

const MAX_LISTED_COUNT: usize = 5;
const MAX_LISTED_MUTANT_COUNT: usize = 7;

/// The most severe first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The outcome is `failed`.
    Block,
    /// The outcome is `needs-review`.
    Review,
    /// The worker is told once, and the outcome stays.
    Advice,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Problem {
    Secret,
    NoChange,
    NothingDeliverable(Finding),
    GateFails(FailedGate),
    ProofMismatch(String),
    /// They fail, and the change neither fixes nor writes any test.
    RequiredTestsUntouched(Vec<TestId>),

    Finding(Finding),
    NoGate,
    NoTestGate,
    /// With the gate's name, as the next two.
    NoTestRan(String),
    MissingProgram(String),
    GateCannotRun(String),
    PythonUntested,
    RequiredTestsFail(Vec<TestId>),
    RequiredTestsDidNotRun(Vec<TestId>),
    /// They fail on the base too, and may be the task's own.
    RelatedTestsFail(Vec<TestId>),
    NoCodeChange,
    /// With the new or changed tests, which pass without the change too.
    NoWitness(Vec<TestId>),
    TextDependentTests(Vec<TestId>),
    /// With the mutants that ran.
    NoMutantDetected(Vec<MutantResult>),
    CodeChanged {
        kind: TaskKind,
        paths: Vec<String>,
    },
    NoTestChange,
    /// A task about tests added none that runs, asserts and detects a fault.
    IneffectiveTests,
    TestsTurnedPassing(Vec<TestId>),
    WeakerTests(Vec<MutantResult>),
    LostTestData(Vec<String>),
    Counterexample(Counterexample),
    NotImplemented(String),
    RecordedObjection,

    Survivors(Vec<MutantResult>),
    UntestedRequirement(String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct FailedGate {
    pub name: String,
    pub command: String,
    pub status: GateStatus,
    pub output: String,
    pub failed_tests: Vec<TestId>,
    /// The output line which says that its program is not installed.
    pub missing_program: Option<String>,
}

impl From<&GateResult> for FailedGate {
    fn from(result: &GateResult) -> Self {
        Self {
            name: result.name.clone(),
            command: result.command.clone(),
            status: if result.status == GateStatus::AlreadyRed { GateStatus::Failed } else { result.status },
            output: result.output.clone(),
            failed_tests: result.list_failures().map(|(id, _)| id.clone()).collect(),
            missing_program: result.details.report.missing_program.clone(),
        }
    }
}

impl Problem {
    pub fn get_severity(&self) -> Severity {
        match self {
            Self::Secret
            | Self::NoChange
            | Self::NothingDeliverable(_)
            | Self::GateFails(_)
            | Self::ProofMismatch(_)
            | Self::RequiredTestsUntouched(_) => Severity::Block,
            Self::Survivors(_) | Self::UntestedRequirement(_) => Severity::Advice,
            _ => Severity::Review,
        }
    }

    /// Whether the worker, having been told of `other`, knows of this one.
    pub fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Finding(own), Self::Finding(other)) => own.rule == other.rule && own.path == other.path,
            (Self::NotImplemented(own), Self::NotImplemented(other)) => own == other,
            (Self::Counterexample(own), Self::Counterexample(other)) => own.edited_tree == other.edited_tree,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }

    /// What a person can do about it.
    pub fn get_hint(&self) -> Option<&'static str> {
        Some(match self {
            Self::GateFails(FailedGate { missing_program: Some(_), .. }) | Self::MissingProgram(_) => {
                "have `setup:` in .git-agent.yaml install it"
            }
            Self::NoGate | Self::NoTestGate => "name some under `gates:` in .git-agent.yaml, and commit it",
            Self::GateCannotRun(_) => "`git agent gates` shows its output; repair it, or take it out of `gates:`",
            Self::PythonUntested => "commit a requirements.txt, or name one under `gates:`",
            Self::RequiredTestsDidNotRun(_) => "if it needs a variable or a file, see --allow-env and --allow-read",
            Self::NoCodeChange => "for such a task, give --kind docs, --kind chore or --kind test",
            Self::NoWitness(_) => {
                "add a test, or give --check COMMAND or --kind refactor; without tests, set `evidence: gates`"
            }
            _ => return None,
        })
    }

    /// What is missing and what would settle it, for the worker. `None` if the worker can do nothing about it, or if
    /// another problem says it.
    pub fn describe_feedback(&self) -> Option<String> {
        let remedy = match self {
            Self::Secret
            | Self::NothingDeliverable(_)
            | Self::ProofMismatch(_)
            | Self::RecordedObjection
            | Self::NoGate
            | Self::NoTestGate
            | Self::NoTestRan(_)
            | Self::MissingProgram(_)
            | Self::GateCannotRun(_)
            | Self::PythonUntested => return None,
            Self::GateFails(gate) => return Some(format!("`{}` {}:\n{}", gate.command, gate.status, gate.output)),
            Self::Finding(finding) => return Some(format!("{finding}. {}", select_finding_remedy(finding))),
            Self::NoChange => return Some("You have not changed any file, and code in a reply changes none.".into()),
            Self::RequiredTestsUntouched(_) | Self::RequiredTestsFail(_) => "Make them pass by fixing the code.".into(),
            Self::RequiredTestsDidNotRun(_) => "They must run and pass. If they cannot run here, say why.".into(),
            Self::RelatedTestsFail(_) => "Fix them if they belong to the task; otherwise say why they do not.".into(),
            Self::NoCodeChange => "Change the code as the task asks. If it needs no change, say why.".into(),
            Self::NoWitness(_) => "Add a test that asserts the new behaviour, so that it fails on the old code.".into(),
            Self::TextDependentTests(_) => "Call the code and assert on its result instead.".into(),
            Self::NoMutantDetected(mutants) => {
                format!("Assert on the results of the changed code, so that a test fails for:{}", list_mutants(mutants))
            }
            Self::CodeChanged { .. } => "Revert that, or say why the task needs it.".into(),
            Self::NoTestChange => "Write the tests that the task asks for.".into(),
            Self::IneffectiveTests => "Put them where the runner finds them, and assert on the code's results.".into(),
            Self::TestsTurnedPassing(_) => "Restore what they expect, or say why they were wrong.".into(),
            Self::WeakerTests(_) => "Restore the case or assertion that detected it, or say why it had to go.".into(),
            Self::LostTestData(_) => "Restore those cases, or say why they had to go.".into(),
            Self::Counterexample(Counterexample { patch, output, .. }) => format!(
                "Fix the code and add this test. If the test is wrong, change nothing and say why.\n{patch}\n{output}"
            ),
            Self::NotImplemented(_) => "Do that part, with a test if it is about code.".into(),
            Self::Survivors(mutants) => {
                format!(
                    "Add an assertion for each that would be a real bug, and leave the others:{}",
                    list_mutants(mutants)
                )
            }
            Self::UntestedRequirement(_) => "Add one, or say why none is possible.".into(),
        };
        let mut statement = self.to_string();
        statement[..1].make_ascii_uppercase();
        Some(format!("{}. {remedy}", statement.trim_end_matches('.')))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let join = |names: &[String]| join_names(names.iter().map(String::as_str));
        match self {
            Self::Secret => write!(f, "the change holds a secret"),
            Self::NoChange => write!(f, "the work changed nothing"),
            Self::NothingDeliverable(omission) => write!(f, "no part of the change can be delivered: {omission}"),
            Self::GateFails(gate) => match &gate.missing_program {
                _ if !gate.failed_tests.is_empty() => {
                    write!(f, "still red: {} ({:.300})", gate.name, join(&gate.failed_tests))
                }
                Some(line) => write!(f, "still red: {} ({line:.200})", gate.name),
                None => write!(f, "still red: {}", gate.name),
            },
            Self::RequiredTestsUntouched(ids) | Self::RequiredTestsFail(ids) => {
                write!(f, "tests that the task requires still fail: {}", join(ids))
            }
            Self::Finding(finding) => write!(f, "a person must look at {finding}"),
            Self::ProofMismatch(difference) => write!(f, "the trailers do not say what the gates say: {difference}"),
            Self::RecordedObjection => write!(f, "its review objected to it; the commit's message says why"),
            Self::NoGate => write!(f, "the project has no gate"),
            Self::NoTestGate => write!(f, "the project has no tests that could be found"),
            Self::NoTestRan(gate) => write!(f, "no test ran, or the run did not finish, in: {gate}"),
            Self::MissingProgram(gate) => write!(f, "its program is not installed, so this checked nothing: {gate}"),
            Self::GateCannotRun(gate) => {
                write!(f, "this fails with and without the change, so it checked nothing: {gate}")
            }
            Self::PythonUntested => write!(f, "no gate runs the project's Python tests"),
            Self::RequiredTestsDidNotRun(ids) => {
                write!(f, "tests that the task requires were skipped or did not run: {}", join(ids))
            }
            Self::RelatedTestsFail(ids) => {
                write!(f, "these failed before and still do, and may be the task's own: {}", join(ids))
            }
            Self::NoCodeChange => write!(f, "no code changed, only comments, documents or tests"),
            Self::NoWitness(ids) if ids.is_empty() => {
                write!(f, "no test fails without this change, so nothing shows that the task was done")
            }
            Self::NoWitness(ids) => {
                write!(f, "the changed tests pass without the change too, or only search its text: {}", join(ids))
            }
            Self::TextDependentTests(ids) => {
                write!(f, "these tests depend on the text of the source, not on its behaviour: {}", join(ids))
            }
            Self::NoMutantDetected(_) => write!(f, "no assertion detects a fault in the changed lines"),
            Self::CodeChanged { kind, paths } => write!(f, "a {kind} task changed code: {}", join(paths)),
            Self::NoTestChange => write!(f, "a test task changed no test"),
            Self::IneffectiveTests => write!(f, "no new test runs and detects a fault by an assertion"),
            Self::TestsTurnedPassing(ids) => write!(f, "editing tests made failing ones pass: {}", join(ids)),
            Self::WeakerTests(mutants) => {
                let mutants: Vec<_> = mutants.iter().map(ToString::to_string).collect();
                write!(f, "the old tests detect a fault that the new ones miss: {}", join(&mutants))
            }
            Self::LostTestData(values) => write!(f, "the tests no longer use these values: {:.300}", join(values)),
            Self::Counterexample(example) => write!(f, "the change fails a reviewer's test: {}", join(&example.tests)),
            Self::NotImplemented(requirement) => write!(f, "the reviewer finds this not implemented: {requirement}"),
            Self::Survivors(_) => write!(f, "the tests pass with some faults in the changed lines"),
            Self::UntestedRequirement(requirement) => write!(f, "no test covers this requirement: {requirement}"),
        }
    }
}

fn select_finding_remedy(finding: &Finding) -> &'static str {
    match finding.rule.as_str() {
        "secret" => "Remove it, and read the value from the environment.",
        "leftover-file" | "build-output" => "Delete it unless the task needs it.",
        "syntax-error" | "dangling-import" => "Fix it; if it is right as it is, say so.",
        "not-delivered" => "Do without it if you can; otherwise say what a person must do.",
        "test-changed" => "If the task asks for that, say so; otherwise restore the behaviour and the test.",
        _ => "Revert that, or say why the task needs it.",
    }
}

fn list_mutants(mutants: &[MutantResult]) -> String {
    mutants.iter().take(MAX_LISTED_MUTANT_COUNT).map(|mutant| format!("\n  {mutant}")).collect()
}

/// The first few, and how many more there are.
pub(crate) fn join_names<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names = Vec::from_iter(names);
    match names.split_at_checked(MAX_LISTED_COUNT) {
        Some((listed, rest)) if !rest.is_empty() => format!("{} and {} more", listed.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
