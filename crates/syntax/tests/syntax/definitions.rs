use crate::parse_source;

/// `expected` holds `Kind qualified_name`, followed by ` asserts` if the definition has an assertion.
#[track_caller]
fn check_definitions(path: &str, text: &str, expected: &[&str]) {
    let mut actual = Vec::new();
    for definition in parse_source(path, text).list_definitions() {
        let suffix = if definition.has_assertion { " asserts" } else { "" };
        actual.push(format!("{:?} {}{suffix}", definition.kind, definition.qualified_name));
    }
    assert_eq!(actual, expected);
}

#[test]
fn python_definitions_are_listed() {
    check_definitions(
        "a.py",
        "A, B = 1, 2\nclass T:\n  size = 1\n  @mark\n  def test(self):\n    def local(): pass\n    self.assertTrue(1)\n",
        &["Variable A", "Variable B", "Type T", "Variable T.size", "Function T.test asserts"],
    );
}

#[test]
fn javascript_definitions_are_listed() {
    check_definitions(
        "a.js",
        "const a = require('a'), f = () => /a/.test('b'); exports.g = function () {}; A.prototype.h = () => {};\n\
         const o = { m() {}, n: () => {} }; class C { x = 1; y() {} } export default function () {}",
        &[
            "Function f",
            "Function g",
            "Function A.h",
            "Variable o",
            "Function o.m",
            "Function o.n",
            "Type C",
            "Variable C.x",
            "Function C.y",
            "Function default",
        ],
    );
    check_definitions(
        "a.ts",
        "describe('s', () => { it.each([1])('a', (x) => { expect(x).toBe(1) }); test('b', (t) => { t.test('c', () => t.is(1, 1)) }) })",
        &["Suite s", "Function s > a asserts", "Function s > b", "Function s > b > c asserts"],
    );
}

#[test]
fn rust_definitions_are_listed() {
    check_definitions(
        "a.rs",
        "struct S; impl<T> A for S<T> { fn f() { panic!() } } mod m { const C: u8 = 1; test!(name, 1); }\n\
         #[test] fn t() { panic!() } #[test] #[should_panic] fn u() {}",
        &[
            "Type S",
            "Function <S as A>::f",
            "Variable m::C",
            "Function m::name",
            "Function t asserts",
            "Function u asserts",
        ],
    );
}

#[test]
fn go_and_java_definitions_are_listed() {
    check_definitions(
        "a.go",
        "package a\nvar a, b = 1, 2\ntype S struct{}\nfunc (s *S) F() error { return fmt.Errorf(e.Error()) }\n\
         func TestF(t *testing.T) { t.Fatal() }\nfunc Example() {\n\tf()\n\t// Output: 1\n}\n",
        &["Variable a", "Variable b", "Type S", "Function S.F", "Function TestF asserts", "Function Example asserts"],
    );
    check_definitions(
        "A.java",
        "class A { int size = 1; @Test void adds() { int local = 1; assertEquals(1, local); } }",
        &["Type A", "Variable A.size", "Function A.adds asserts"],
    );
}

#[test]
fn a_definition_excludes_nested_definitions() {
    let old = parse_source("a.py", "class A(Base):\n  @cached\n  def f(self): return one\n").list_definitions();
    let new = parse_source("a.py", "class A(Base):\n  @cached\n  def f(self): return two\n").list_definitions();
    assert_eq!(old[0].hash, new[0].hash);
    assert_ne!(old[1].hash, new[1].hash);
    assert_eq!(old[1].lines, 2..=3);
    assert_eq!(Vec::from_iter(&old[1].identifiers), ["cached", "one", "self"]);
}
