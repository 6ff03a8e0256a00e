//! `go test`. A test's id is `import/path::TestName/subtest`.

use std::borrow::Cow;

use agent_core::pattern;

use super::output;
use crate::command::Arguments;
use crate::report::{RunnerOutput, RunnerReport};
use crate::toolchain::{Runner, SelectedTest};

const FLAGS_WITHOUT_VALUE: [&str; 7] = ["-v", "-race", "-short", "-cover", "-json", "-trimpath", "-a"];
const FAIL_FAST_FLAGS: [&str; 3] = ["-failfast", "--failfast", "-test.failfast"];

pub(super) struct GoTest;

impl Runner for GoTest {
    fn name(&self) -> &'static str {
        "go test"
    }

    fn match_command(&self, program: &str, arguments: &[&str]) -> Option<usize> {
        (program == "go" && arguments.first() == Some(&"test")).then_some(1)
    }

    fn has_signature(&self, text: &str) -> bool {
        pattern!(r#"(?m)^(ok  |FAIL|\?   )\t\S+[\t ]([0-9.]+s|\(cached\)|\[)|^\{"Time":.*"Action":"start","Package":"#)
            .is_match(text)
    }

    fn parse_output(&self, output: &RunnerOutput) -> Option<RunnerReport> {
        output::parse_output(output)
    }

    fn render_output<'a>(&self, text: &'a str) -> Cow<'a, str> {
        Cow::Owned(output::render_events(text))
    }

    fn may_stop_silently(&self, arguments: Option<&Arguments>) -> bool {
        arguments.is_none_or(|arguments| arguments.has_option(&FAIL_FAST_FLAGS))
    }

    fn name_each_test(&self, arguments: &mut Arguments) {
        arguments.ensure_flag("-json");
    }

    fn disable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&FAIL_FAST_FLAGS);
    }

    fn enable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.push("-failfast");
    }

    fn select_tests(&self, arguments: &mut Arguments, tests: &[SelectedTest]) -> bool {
        // This is the package of files that were named on the command line, and has no import path.
        if tests.iter().any(|test| test.case.file == "command-line-arguments") {
            return false;
        }
        arguments.remove_operands(&FLAGS_WITHOUT_VALUE);
        if !tests.iter().any(SelectedTest::is_whole_file) {
            let mut names: Vec<String> = tests.iter().map(|test| regex::escape(&test.case.name)).collect();
            names.sort();
            names.dedup();
            arguments.remove_options(&["-run", "--run"]);
            arguments.push(&format!("-run=^({})$", names.join("|")));
        }
        for test in tests {
            arguments.push_path(&test.case.file);
        }
        true
    }
}
