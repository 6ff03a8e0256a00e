use agent_toolchains::{Completeness, Gate, GateOutput, GateReport, parse_gate_output};

use crate::support::{MemoryFiles, describe_report};

const DOCUMENT: &str = r#"<?xml version="1.0"?>
<testsuites><testsuite name="a.CalcTest">
  <testcase classname="a.CalcTest" name="flaky"><flakyFailure type="java.lang.AssertionError"/></testcase>
  <testcase classname="a.CalcTest" name="skips"><skipped/></testcase>
  <testcase classname="a.CalcTest$Sum" name="adds(int)[1]">
    <failure message="expected: &lt;3&gt;" type="org.opentest4j.AssertionFailedError"><![CDATA[
      at org.junit.Assertions.fail(Assertions.java:1)
      at a.CalcTest$Sum.adds(CalcTest.java:12)]]></failure>
  </testcase>
  <testcase classname="a.CalcTest" name="crashes()"><failure type="java.lang.NullPointerException"/></testcase>
  <testcase classname="calc" name="adds two numbers" file="./spec/calc.rb"><failure>1 &lt; 2</failure></testcase>
</testsuite></testsuites>"#;

fn parse_document(command: &str, document: &str) -> GateReport {
    let gate = Gate::new("check", command).with_junit("out.xml");
    let files = MemoryFiles::new(&[]);
    parse_gate_output(
        &gate,
        &GateOutput { text: "", exit_code: Some(1), junit_documents: &[document.to_owned()], files: &files },
    )
}

#[test]
fn a_document_names_each_test() {
    assert_eq!(
        describe_report(&parse_document("rspec", DOCUMENT)),
        "Complete, cause Unknown\n1 passed, 3 failed, 1 skipped\n\
         a.CalcTest$Sum.adds(int)[1] | adds | a.CalcTest | Assertion at CalcTest.java:12\n\
         a.CalcTest.crashes() | crashes | a.CalcTest | Exception at ?\n\
         a.CalcTest.flaky | flaky | a.CalcTest | Passed\n\
         a.CalcTest.skips | skips | a.CalcTest | Skipped\n\
         calc.adds two numbers | adds two numbers | spec/calc.rb | Assertion at ?\n"
    );
}

#[test]
fn a_fail_fast_option_or_a_truncated_document_is_not_complete() {
    assert_eq!(parse_document("rspec --fail-fast", DOCUMENT).completeness, Completeness::StoppedEarly);
    for length in (0..DOCUMENT.len()).step_by(7) {
        assert!(parse_document("rspec", &DOCUMENT[..length]).tests.unwrap().is_unfinished, "length {length}");
    }
}

#[test]
fn jvm_text_names_failures_without_junit_files() {
    let surefire = "[ERROR] a.CalcTest$Sum.adds -- Time elapsed: 0.01 s <<< FAILURE!\n\
                    org.opentest4j.AssertionFailedError: expected: <3>\n\tat a.CalcTest$Sum.adds(CalcTest.java:12)\n\n\
                    [ERROR] Tests run: 3, Failures: 1, Errors: 0, Skipped: 0\n";
    let gradle = "> Task :test FAILED\n\nCalcTest > adds() FAILED\n    \
                  org.opentest4j.AssertionFailedError at CalcTest.java:12\n\n3 tests completed, 1 failed\n";
    let cases = [
        ("mvn test", surefire, "a.CalcTest$Sum.adds | adds | a.CalcTest"),
        ("./gradlew test", gradle, "CalcTest > adds() | adds | CalcTest"),
    ];
    for (command, text, expected) in cases {
        let report = MemoryFiles::new(&[]).parse_output(&Gate::new("test", command), text, Some(1));
        assert_eq!(
            describe_report(&report),
            format!(
                "Complete, cause Unknown\n2 passed, 1 failed, 0 skipped, unnamed passes\n{expected} | Assertion at CalcTest.java:12\n"
            )
        );
    }
}
