//! `decide_verdict` on reports that are built by hand.

use agent_guard::Finding;
use agent_syntax::MutantKind;
use agent_toolchains::{Counts, FailureCause, Gate, GateKind, TestReport};

use super::*;
use crate::change::ChangeSummary;
use crate::steps::base_tests::BaseTestsReport;
use crate::steps::gates::{GateRun, GatesReport, InheritedFailure, TestReference};
use crate::steps::mutants::MutantReport;
use crate::steps::required_tests::{RequiredTest, RequiredTestState};
use crate::steps::test_strength::StrengthReport;
use crate::steps::witness::WitnessReport;
use crate::{
    ChangedExpectation, GateComparison, GateResult, GateStatus, GuardFinding, MutantOutcome, MutantResult,
    RequirementCoverage, ReviewReport, Witness,
};

/// A feature with passing gates, a witness, and a mutant that the witness detects by an assertion.
struct Scenario {
    plan: Plan,
    reports: Reports,
}

type Edit = fn(&mut Scenario);

fn create_run(kind: GateKind, comparison: GateComparison, status: GateStatus) -> GateRun {
    let mut result = GateResult::new(&Gate::new("gate", "true"), status, String::new());
    if kind == GateKind::Test {
        result.tests = Some(Counts { passed: 1, ..Counts::default() });
        result.details.report.tests = Some(TestReport { names_all_passes: true, ..TestReport::default() });
    }
    GateRun { kind, is_check: false, runs_tests: kind == GateKind::Test, comparison, result }
}

fn create_mutant(kind: MutantKind, detection: Option<(&str, FailureCause)>) -> MutantResult {
    let outcome = match detection {
        Some((test, cause)) => MutantOutcome::Detected { test: test.into(), cause },
        None => MutantOutcome::Survived,
    };
    MutantResult {
        path: "a.py".into(),
        line: 1,
        kind: Some(kind),
        original: "+".into(),
        replacement: "-".into(),
        outcome,
    }
}

impl Scenario {
    fn new() -> Self {
        let witness = Witness {
            test: "test_new".into(),
            cause: FailureCause::Load,
            file: Some("test_a.py".into()),
            may_assert: true,
            ..Witness::default()
        };
        let change = ChangeSummary {
            code_paths: vec!["a.py".into()],
            test_paths: vec!["test_a.py".into()],
            ..Default::default()
        };
        let runs = vec![create_run(GateKind::Test, GateComparison::Passed, GateStatus::Passed)];
        let reports = Reports {
            change: Some(change),
            gates: Some(GatesReport { runs, ..GatesReport::default() }),
            base_tests: Some(BaseTestsReport::default()),
            witness: Some(WitnessReport { witnesses: vec![witness], ..WitnessReport::default() }),
            ..Reports::default()
        };
        let mut scenario = Self { plan: Plan::default(), reports };
        scenario.set_mutants(&[Some(("test_new", FailureCause::Assertion))]);
        scenario
    }

    fn set_mutants(&mut self, detections: &[Option<(&str, FailureCause)>]) {
        let results = detections.iter().map(|detection| create_mutant(MutantKind::Operator, *detection)).collect();
        self.reports.mutants = Some(MutantReport { results, is_inconclusive: false });
    }

    fn set_kind(&mut self, kind: TaskKind, code_paths: &[&str], test_paths: &[&str]) {
        self.plan.kind = kind;
        self.plan.kind_source = KindSource::User;
        self.reports.witness = None;
        self.get_change().code_paths = code_paths.iter().map(ToString::to_string).collect();
        self.get_change().test_paths = test_paths.iter().map(ToString::to_string).collect();
    }

    fn remove_witness(&mut self) {
        self.reports.witness = Some(WitnessReport::default());
        self.reports.mutants = None;
    }

    fn add_gate(&mut self, kind: GateKind, comparison: GateComparison, status: GateStatus) {
        self.get_gates().runs.push(create_run(kind, comparison, status));
    }

    fn add_finding(&mut self, rule: &str, topic: Topic) {
        self.reports.findings.push(GuardFinding { finding: Finding::new(rule, "test_a.py", None, "x"), topic });
    }

    fn add_required_test(&mut self, state: RequiredTestState) {
        self.get_gates().required_tests.push(RequiredTest { id: "test_old".into(), state });
    }

    fn add_inherited_failure(&mut self, file: &str, is_different: bool) {
        let test = TestReference { id: "test_old".into(), file: Some(file.into()) };
        self.get_gates().inherited_failures.push(InheritedFailure { test, is_different });
    }

    fn add_fixed_test(&mut self) {
        self.get_gates().fixed_tests.push(TestReference { id: "test_old".into(), file: None });
    }

    fn add_changed_expectation(&mut self, intended_by: Option<&str>) {
        self.reports.base_tests.as_mut().unwrap().changed_expectations.push(ChangedExpectation {
            test: "test_old".into(),
            path: None,
            failure: String::new(),
            old: "1".into(),
            new: "2".into(),
            intended_by: intended_by.map(str::to_owned),
            failed_on_base: false,
        });
    }

    fn set_strength(&mut self, detected_count: usize, lost_count: usize) {
        let mutant = create_mutant(MutantKind::Operator, Some(("test_old", FailureCause::Assertion)));
        let detected = vec![mutant.clone(); detected_count];
        self.reports.strength = Some(StrengthReport { detected, lost: vec![mutant; lost_count], ..Default::default() });
    }

    fn set_review(&mut self, status: RequirementStatus) {
        let requirements = vec![RequirementCoverage { requirement: "it adds".into(), status, tests: Vec::new() }];
        self.reports.review = Some(ReviewReport { requirements, ..ReviewReport::default() });
    }

    fn get_gates(&mut self) -> &mut GatesReport {
        self.reports.gates.as_mut().unwrap()
    }

    fn get_change(&mut self) -> &mut ChangeSummary {
        self.reports.change.as_mut().unwrap()
    }

    fn get_witness(&mut self) -> &mut Witness {
        &mut self.reports.witness.as_mut().unwrap().witnesses[0]
    }
}

/// Each row is a description, an edit to the scenario, and the name of the first problem, if any is expected.
#[track_caller]
fn check_rows(expected_outcome: Outcome, rows: &[(&str, Edit, &str)]) {
    for (description, edit, expected_problem) in rows {
        let mut scenario = Scenario::new();
        edit(&mut scenario);
        let verdict = decide_verdict(&scenario.plan, &scenario.reports);
        let problem = verdict.problems.first().map(|problem| format!("{problem:?}")).unwrap_or_default();
        let problem_name = problem.split(['(', ' ']).next().unwrap_or_default();
        assert_eq!((verdict.outcome, problem_name), (expected_outcome, *expected_problem), "{description}");
    }
}

#[test]
fn these_are_verified() {
    check_rows(
        Outcome::Verified,
        &[
            ("a witness detects a mutant", |_| {}, ""),
            (
                "a survivor is only advice",
                |s| s.set_mutants(&[None, Some(("test_new", FailureCause::Assertion))]),
                "Survivors",
            ),
            ("the change has no mutant", |s| s.set_mutants(&[]), ""),
            (
                "a regression test for a crash",
                |s| {
                    s.get_witness().cause = FailureCause::Exception;
                    s.set_mutants(&[None, Some(("test_new", FailureCause::Exception))]);
                },
                "Survivors",
            ),
            (
                "a check detects a mutant in any way",
                |s| {
                    s.get_witness().is_check = true;
                    s.set_mutants(&[None, Some(("test_new", FailureCause::Timeout))]);
                },
                "Survivors",
            ),
            (
                "gates alone need no witness",
                |s| {
                    s.remove_witness();
                    s.reports.evidence_level = EvidenceLevel::Gates;
                },
                "",
            ),
            (
                "an old lint is excused",
                |s| s.add_gate(GateKind::Lint, GateComparison::Excused, GateStatus::AlreadyRed),
                "",
            ),
            ("a test fails in another file", |s| s.add_inherited_failure("test_b.py", false), ""),
            (
                "a model has found a failing neighbour unrelated",
                |s| {
                    s.plan.is_from_model = true;
                    s.add_inherited_failure("test_a.py", false);
                },
                "",
            ),
            ("the plan intends a changed expectation", |s| s.add_changed_expectation(Some("it rounds up")), ""),
            (
                "mutants settle a test's shape",
                |s| {
                    s.add_finding("test-weakened", Topic::TestShape);
                    s.set_strength(3, 0);
                },
                "",
            ),
            ("a marked test still runs", |s| s.add_finding("test-skipped", Topic::SkipMarker), ""),
            ("a lint is suppressed in a test", |s| s.add_finding("lint-suppressed", Topic::TestLint), ""),
            ("a refactoring", |s| s.set_kind(TaskKind::Refactor, &["a.py"], &[]), ""),
            ("a rewrite of tests", |s| s.set_kind(TaskKind::Test, &[], &["test_a.py"]), ""),
            ("documents", |s| s.set_kind(TaskKind::Docs, &[], &[]), ""),
            (
                "a model took a bug fix for a chore",
                |s| {
                    s.plan.kind = TaskKind::Chore;
                    s.plan.kind_source = KindSource::Model;
                    s.add_fixed_test();
                },
                "",
            ),
            ("a requirement has no test", |s| s.set_review(RequirementStatus::Untested), "UntestedRequirement"),
        ],
    );
}

#[test]
fn these_need_review() {
    check_rows(
        Outcome::NeedsReview,
        &[
            ("no witness", Scenario::remove_witness, "NoWitness"),
            ("the witness step did not run", |s| s.reports.witness = None, "NoWitness"),
            (
                "only a comment",
                |s| {
                    s.remove_witness();
                    s.get_change().code_paths.clear();
                },
                "NoCodeChange",
            ),
            ("every mutant survives", |s| s.set_mutants(&[None, None]), "NoMutantDetected"),
            (
                "only an older test detects it",
                |s| s.set_mutants(&[Some(("test_old", FailureCause::Assertion))]),
                "NoMutantDetected",
            ),
            (
                "a new name, and only a crash",
                |s| s.set_mutants(&[None, Some(("test_new", FailureCause::Exception))]),
                "NoMutantDetected",
            ),
            (
                "a call without an assertion",
                |s| {
                    s.get_witness().cause = FailureCause::Exception;
                    s.get_witness().may_assert = false;
                    s.set_mutants(&[Some(("test_new", FailureCause::Exception))]);
                },
                "NoMutantDetected",
            ),
            (
                "the budget ended first",
                |s| s.reports.mutants = Some(MutantReport { results: Vec::new(), is_inconclusive: true }),
                "NoMutantDetected",
            ),
            (
                "a gate cannot run",
                |s| s.add_gate(GateKind::Other, GateComparison::Unexplained, GateStatus::AlreadyRed),
                "GateCannotRun",
            ),
            (
                "a linter is not installed",
                |s| s.add_gate(GateKind::Lint, GateComparison::MissingProgram, GateStatus::AlreadyRed),
                "MissingProgram",
            ),
            ("no test ran", |s| s.add_gate(GateKind::Test, GateComparison::NoTests, GateStatus::NoTests), "NoTestRan"),
            ("no gate", |s| s.get_gates().runs.clear(), "NoGate"),
            ("a named test is skipped", |s| s.add_required_test(RequiredTestState::Skipped), "RequiredTestsDidNotRun"),
            ("a named test is gone", |s| s.add_required_test(RequiredTestState::Removed), "RequiredTestsDidNotRun"),
            (
                "a named test fails beside a new one",
                |s| s.add_required_test(RequiredTestState::Failed),
                "RequiredTestsFail",
            ),
            ("a test fails beside the witness", |s| s.add_inherited_failure("test_a.py", false), "RelatedTestsFail"),
            ("a test fails in a new way", |s| s.add_inherited_failure("test_b.py", true), "RelatedTestsFail"),
            ("an expectation changed", |s| s.add_changed_expectation(None), "Finding"),
            (
                "nothing settles a test's shape",
                |s| {
                    s.add_finding("test-weakened", Topic::TestShape);
                    s.set_strength(0, 0);
                },
                "Finding",
            ),
            ("a mutant is lost", |s| s.set_strength(3, 1), "WeakerTests"),
            ("a leftover", |s| s.add_finding("leftover-file", Topic::Other), "Finding"),
            ("a refactoring of nothing", |s| s.set_kind(TaskKind::Refactor, &[], &[]), "NoCodeChange"),
            (
                "a refactoring of untested code",
                |s| {
                    s.set_kind(TaskKind::Refactor, &["a.py"], &[]);
                    s.set_mutants(&[None]);
                },
                "NoMutantDetected",
            ),
            ("a test task changes code", |s| s.set_kind(TaskKind::Test, &["a.py"], &["test_a.py"]), "CodeChanged"),
            (
                "a test task makes a test pass",
                |s| {
                    s.set_kind(TaskKind::Test, &[], &["test_a.py"]);
                    s.add_fixed_test();
                },
                "TestsTurnedPassing",
            ),
            ("a chore changes code", |s| s.set_kind(TaskKind::Chore, &["a.py"], &[]), "CodeChanged"),
            ("a requirement is not implemented", |s| s.set_review(RequirementStatus::NotImplemented), "NotImplemented"),
            (
                "a review cannot raise a verdict",
                |s| {
                    s.remove_witness();
                    s.set_review(RequirementStatus::Tested);
                },
                "NoWitness",
            ),
        ],
    );
}

#[test]
fn these_fail() {
    check_rows(
        Outcome::Failed,
        &[
            ("a secret", |s| s.add_finding("secret", Topic::Other), "Secret"),
            ("no change", |s| s.get_change().is_empty = true, "NoChange"),
            (
                "a new failure",
                |s| s.add_gate(GateKind::Lint, GateComparison::NewFailure, GateStatus::Failed),
                "GateFails",
            ),
            (
                "a run stopped early",
                |s| s.add_gate(GateKind::Test, GateComparison::FailsLikeBase, GateStatus::Failed),
                "GateFails",
            ),
            (
                "the task's test is as it was",
                |s| {
                    s.get_change().test_paths.clear();
                    s.add_required_test(RequiredTestState::Failed);
                },
                "RequiredTestsUntouched",
            ),
            ("a trailer is untrue", |s| s.reports.proof_mismatch = Some("x".into()), "ProofMismatch"),
        ],
    );
}
