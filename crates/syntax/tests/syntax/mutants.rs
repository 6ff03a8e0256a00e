use std::collections::BTreeSet;

use agent_syntax::MutantKind::{self, *};

use crate::parse_source;

/// Wraps `code` in a function, so that it starts on line 2.
fn wrap_in_function(path: &str, code: &str) -> String {
    match path {
        "a.py" => format!("def f(a, b):\n    {code}\n"),
        "a.rs" => format!("fn f(a: u8) -> Option<u8> {{\n{code}\n}}\n"),
        "a.go" => format!("package a; import \"strings\"; func f(a int) (*T, error) {{\n{code}\n}}\n"),
        "A.java" => format!("class A {{ int f(int a) {{\n{code}\n}} }}\n"),
        _ => format!("function f(a, b) {{\n{code}\n}}\n"),
    }
}

/// Asserts that the last line of `code` has a mutant of `kind` whose result contains `expected`.
#[track_caller]
fn check_mutant(path: &str, code: &str, kind: MutantKind, expected: &str) {
    let file = parse_source(path, &wrap_in_function(path, code));
    let mutants = file.list_mutants(&BTreeSet::from([code.lines().count() + 1]));
    let is_found = mutants.iter().any(|mutant| mutant.kind == kind && file.apply_mutant(mutant).contains(expected));
    assert!(is_found, "{mutants:#?}");
}

#[test]
fn python_is_mutated() {
    check_mutant("a.py", "return a", ReturnValue, "return None");
    check_mutant("a.py", "return [x for x in a if x]", Condition, "if not x]");
    check_mutant("a.py", "return a < b", Boundary, "a <= b");
    check_mutant("a.py", "return a not in b", Operator, "a in b");
    check_mutant("a.py", "return f'{a} b'", Literal, "f'XX{a} b'");
    check_mutant("a.py", "a = b.strip()", Value, "a = b  #");
    check_mutant("a.py", "raise KeyError(a)", Statement, "pass");
    check_mutant("a.py", "a = b", Abort, "raise BaseException(\"mutant\"); a = b");
    check_mutant("a.py", "a = '''x\n  y'''", Literal, "XXy");
}

#[test]
fn javascript_and_typescript_are_mutated() {
    check_mutant("a.js", "return a", ReturnValue, "return undefined");
    check_mutant("a.ts", "return a", ReturnValue, "undefined as any");
    check_mutant("a.js", "if (a &&\nb) {}", Condition, "!(a &&");
    check_mutant("a.js", "a = /x/g", Literal, "/(?!)(?:x)/g");
    check_mutant("a.js", "a = b ?? c", Operator, "a = b  //");
    check_mutant("a.js", "a.push(b);", Statement, "{}");
}

#[test]
fn rust_is_mutated() {
    check_mutant("a.rs", "Some(a)", ReturnValue, "if true { None } else { Some(a) }");
    check_mutant("a.rs", "Some(a)", ReturnValue, "Some(a + 1)");
    check_mutant("a.rs", "match a { _ => g(a) }", ReturnValue, "{ None }");
    check_mutant("a.rs", "if let A(b) = a { g(b); }", Condition, "{ if false { g(b); } }");
    check_mutant("a.rs", "g!(\"{}\", a + b);", Operator, "a - b");
    check_mutant("a.rs", "for b in 0..a {}", Boundary, "0..=a");
    check_mutant("a.rs", "let b = vec![0xffu8];", Literal, "0xfeu8");
    check_mutant("a.rs", "g(a)?; None", Statement, "if false { g(a)?; }");
}

#[test]
fn go_and_java_are_mutated() {
    check_mutant("a.go", "return b, nil", ReturnValue, "func(_ *T) (_ *T) { return }(b), nil");
    check_mutant("a.go", "return nil, nil", ReturnValue, "nil, struct{ error }{}");
    check_mutant("a.go", "b := strings.TrimSpace(a)", Value, "var _ = strings.TrimSpace");
    check_mutant("a.go", "defer g(a)", Statement, "if false { defer g(a) }");
    check_mutant("A.java", "return a;", ReturnValue, "return a + 1;");
    check_mutant("A.java", "this.b = a;", Statement, "if (false) { this.b = a; }");
}

#[test]
fn declarations_logging_and_tests_are_not_mutated() {
    for [path, text] in [
        ["a.py", "'''Doc.'''\nimport a\n__all__ = ['f']\nx: Literal[1]\nf = g\nif a:\n  import b\n"],
        ["a.js", "'use strict';\nconst a = require('a');\nmodule.exports = { a };\nconsole.log('a' + 1);"],
        ["a.ts", "import a from 'a';\ntype A = 1 | 'a';\nexport { a };\nexport * from 'b';"],
        ["a.rs", "#[cfg(feature = \"a\")]\nstruct A([u8; 4]);\n#[test]\nfn t() { assert!(1 < 2); }"],
    ] {
        assert_eq!(parse_source(path, text).list_mutants(&(1..10).collect()), [], "{text}");
    }
    for [path, code] in
        [["a.py", "self._logger.info('a', a + 1)"], ["a.rs", "log::warn!(\"a\");"], ["a.go", "log.Printf(\"a\")"]]
    {
        assert_eq!(parse_source(path, &wrap_in_function(path, code)).list_mutants(&BTreeSet::from([2])), [], "{code}");
    }
}

#[test]
fn a_multi_line_mutant_keeps_the_line_count() {
    let file = parse_source("a.py", "def f(a):\n    return g(\n        a,\n    )\nx = 1\n");
    let mutants = file.list_mutants(&BTreeSet::from([2]));
    let expected = "def f(a):\n    return None  # |     return g(\n# |         a,\n# |     )\nx = 1\n";
    assert_eq!(file.apply_mutant(&mutants[0]), expected);
}

#[test]
fn respacing_changes_only_the_given_lines() {
    let file = parse_source("a.py", "if a:\n    b=f'{c}'+d(1)\ne=1\n");
    assert_eq!(file.respace_lines(&BTreeSet::from([2])), "if a:\n    b = f'{c}' + d ( 1 )\ne=1\n");
}
