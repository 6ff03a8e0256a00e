//! Projects as people really lay them out, with other faults than the task's.

use agent_testkit::{Project, shell};

use crate::support::*;
use crate::verification::create_command;

/// A test for each of `names`, which passes once there is such a file; and one that always passes.
fn suite(names: &[&str]) -> String {
    let test = |name: &&str| format!("test('{name}', () => require('fs').statSync('{name}'));\n");
    format!(
        "const test = require('node:test');\ntest('other', () => {{}});\n{}",
        String::from_iter(names.iter().map(test))
    )
}

#[test]
fn a_linter_that_was_red_and_a_lock_file_that_setup_rewrites_stay_out_of_a_change() {
    let scripts =
        r#"{"scripts": {"test": "node --test && npm run lint", "lint": "echo untidy; false", "postinstall": "true"}}"#;
    let project = Project::committed(&[
        ("package.json", scripts),
        ("package-lock.json", "{}"),
        ("a.test.js", &suite(&["weeks"])),
    ]);
    let done = deliver_with(project.command(BINARY).args(["do", "fix weeks"]), &[shell("echo $PYTEST_ADDOPTS >weeks")])
        .is("verified");
    assert_eq!(
        (done.each("files", "path"), done.each("gates", "status")),
        (vec!["weeks"], vec!["already-red", "passed"])
    );
    assert_eq!(project.git(&["show", &format!("{}:weeks", done.field("branch"))]), "");
}

#[test]
fn a_test_that_still_fails_beside_the_witness_needs_review() {
    let project = quiz_with("gates: {test: node --test}", &[("a.test.js", &suite(&["compile-odd", "compile-third"]))]);
    let done = deliver_with(&mut create_command(&project, &["do", "off by one"]), &[shell("touch compile-third")]);
    let done = done.is("needs-review");
    assert!(done.field("reason").ends_with("may be the task's own: a.test.js > compile-odd"), "{}", done.report);
    assert_eq!(done.report["refinements"], 1);
}

#[test]
fn an_old_lerna_links_its_packages_and_a_missing_program_is_named() {
    let project = Project::committed(&[("package.json", r#"{"scripts": {"test": "no-such-runner"}}"#)]);
    let done = deliver(&project, &[shell("touch a")]).is("failed");
    assert!(done.field("reason").contains("no-such-runner: ") && done.field("reason").contains("`setup:`"));
    project.write("lerna.json", "{}");
    git_agent(&project, &["gates", "--list"]).says("lerna bootstrap");
}
