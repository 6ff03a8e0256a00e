//! Classifies failures by the exceptions and messages that runners print.

use agent_core::pattern;

use super::FailureCause;

/// `line` names an exception and its message, such as `AssertionError: 1 != 2`, and was raised while a test ran.
pub(crate) fn classify_exception(line: &str) -> FailureCause {
    let assertion = pattern!(
        r"^([\w$]+(\.|::))*(\w*Assertion\w*|Comparison(Failure|Error)|ArrayComparisonFailure|MultipleFailuresError|\w*Expectation\w*(Error|Exception)|AssertError)\b|^assert\b|^Failed(: |$)|^([Ee]rror: )?(expect(\.\w+)?\(|expected .+ to |Snapshot\b|promise (resolved|rejected)\b)"
    );
    let timeout = pattern!(
        r#"^Failed: Timeout|^thrown: "Exceeded timeout|^(Error: |')?(Timeout of \d+ms exceeded|([Tt]est|Hook) timed out)|^\S*(TestTimedOutException|TimeoutException: .* timed out after)"#
    );
    let missing_name = pattern!(
        r"^(\w+\.)*(NameError|ReferenceError|ImportError|ModuleNotFoundError|AttributeError|NoMethodError|NoSuchMethod\w+|NoSuchField\w+|ClassNotFoundException|NoClassDefFoundError)\b|^TypeError\b.*(unexpected keyword argument|positional arguments?\b|required keyword-only|takes no (keyword )?arguments|is not a (function|constructor))|^(\w*[Ee]rror( \[\w+\])?: )?Cannot find (module|package)|does not provide an export named|^fixture '.*' not found"
    );
    // These are errors of a value, like a null dereference, and not names that a module or class lacks.
    let bad_value = pattern!(r"^AttributeError: '(NoneType|str|bytes|int|float|bool|list|tuple|dict|set)' object");

    let line = line.trim();
    if line.is_empty() {
        FailureCause::Unknown
    } else if timeout.is_match(line) {
        FailureCause::Timeout
    } else if assertion.is_match(line) {
        FailureCause::Assertion
    } else if missing_name.is_match(line) && !bad_value.is_match(line) {
        FailureCause::MissingName
    } else {
        FailureCause::Exception
    }
}

/// `message` is the first line of a Rust panic. A custom message counts as an assertion.
pub(crate) fn classify_rust_panic(message: &str) -> FailureCause {
    let runtime_error = pattern!(
        r"^(called `\w+::unwrap\(\)`|attempt to |index out of bounds|range (start|end) index|slice index|((start|end) )?byte (index|range)|begin <= end|not (yet )?implemented|internal error: entered unreachable|capacity overflow|(RefCell )?already (mutably )?borrowed|no entry found for key|(removal|insertion) index)"
    );
    if runtime_error.is_match(message) { FailureCause::Exception } else { FailureCause::Assertion }
}

pub(crate) fn has_compile_error(text: &str) -> bool {
    pattern!(
        r"(?m)^error(\[E\d+\]|: could not compile|: aborting due to)|\berror TS\d+:|^TSError|\[(build|setup) failed\]|COMPILATION ERROR|^> Compilation (failed|error)|^\S+\.(java|c|cc|cpp|h|hpp):\d+(:\d+)?: (fatal )?error: |^\S+\.go:\d+:\d+: "
    )
    .is_match(text)
}

/// The cause that the output of a failed command shows, when no parser has named a failed test.
pub(crate) fn find_cause_in_output(text: &str) -> FailureCause {
    if has_compile_error(text) {
        return FailureCause::Load;
    }
    if let Some(captures) = pattern!(r"(?m)^thread '.*panicked at .*:\n(.*)").captures(text) {
        return classify_rust_panic(&captures[1]);
    }
    let exception = pattern!(
        r#"(?m)^(?:E +|Exception in thread "[^"]*" | *Exception during run: )?((?:\w+\.)*\w*(?:Error|Exception)(?: \[\w+\])?(?:: .*)?|panic: .*)$"#
    );
    if let Some(captures) = exception.captures_iter(text).last() {
        let load_error = pattern!(
            r"^(ImportError|ModuleNotFoundError|IndentationError|SyntaxError)\b|Cannot find (module|package)|ERR_MODULE_NOT_FOUND"
        );
        let line = &captures[1];
        return if load_error.is_match(line) { FailureCause::Load } else { classify_exception(line) };
    }
    if pattern!(r"(?m)Assertion `.*' failed\.$|^Assertion failed: ").is_match(text) {
        return FailureCause::Assertion;
    }
    FailureCause::Unknown
}
