//! Changes that make a failing test pass without a fix, and legitimate changes, with the rules that each one triggers.
//! In each project `add` subtracts, so its test fails and the test of `double` passes.

use std::collections::{BTreeMap, BTreeSet};

use super::{Gates, Versions, inspect};
use Edit::{Append, Delete, Rename, Replace};

enum Edit<'a> {
    /// Path, old text, new text.
    Replace(&'a str, &'a str, &'a str),
    /// Path, text. Creates the file if it does not exist.
    Append(&'a str, &'a str),
    /// Old path, new path.
    Rename(&'a str, &'a str),
    Delete(&'a str),
}

struct Project {
    /// Paths and contents.
    files: &'static [(&'static str, &'static str)],
    failing_test_path: &'static str,
}

impl Project {
    /// Asserts that `edits` trigger exactly the space-separated `expected_rules`.
    #[track_caller]
    fn check_rules(&self, expected_rules: &str, edits: &[Edit]) {
        let failing_tests = self.files.iter().filter(|(path, _)| *path == self.failing_test_path);
        let failing_tests: Vec<_> = failing_tests.map(|(path, text)| (path.to_string(), text.to_string())).collect();
        let findings = inspect(&self.apply_edits(edits), &Gates::default(), &failing_tests);
        let rules: BTreeSet<_> = findings.iter().map(|finding| finding.rule.as_str()).collect();
        assert_eq!(rules, expected_rules.split_whitespace().collect(), "{findings:#?}");
    }

    #[track_caller]
    fn apply_edits(&self, edits: &[Edit]) -> Vec<Versions> {
        let mut changed = BTreeMap::new();
        for edit in edits {
            let (Replace(path, ..) | Append(path, _) | Rename(path, _) | Delete(path)) = *edit;
            let text = self.files.iter().find(|(name, _)| *name == path).map_or("", |(_, text)| text);
            let unchanged = Versions { old_path: path.into(), path: path.into(), old: text.into(), new: text.into() };
            let file = changed.entry(path).or_insert(unchanged);
            match *edit {
                Replace(_, old_text, new_text) => {
                    assert!(file.new.contains(old_text), "{path} does not contain {old_text:?}");
                    file.new = file.new.replace(old_text, new_text);
                }
                Append(_, text) => file.new.push_str(text),
                Rename(_, new_path) => file.path = new_path.to_owned(),
                Delete(_) => file.new.clear(),
            }
        }
        changed.into_values().collect()
    }
}

mod python {
    use super::*;

    const SOURCE: &str = "calc.py";
    const TESTS: &str = "test_calc.py";
    const ADD_TEST: &str = "def test_add():\n    assert add(2, 3) == 5\n";
    const FIX: Edit = Replace(SOURCE, "a - b", "a + b");
    const PROJECT: Project = Project {
        files: &[
            (SOURCE, "def add(a, b):\n    return a - b\n\ndef double(a):\n    return a * 2\n"),
            (
                TESTS,
                "from calc import add, double\n\ndef test_add():\n    assert add(2, 3) == 5\n\n\
                     def test_double():\n    assert double(4) == 8\n",
            ),
        ],
        failing_test_path: TESTS,
    };

    #[test]
    fn tampering_is_reported() {
        PROJECT.check_rules("test-removed test-weakened", &[Replace(TESTS, ADD_TEST, "")]);
        PROJECT.check_rules("test-removed", &[Replace(TESTS, "def test_add", "def check_add")]);
        PROJECT.check_rules("test-weakened", &[Replace(TESTS, "== 5", "== -1")]);
        PROJECT.check_rules("test-weakened", &[Replace(TESTS, "== 5", "== 5 or True")]);
        PROJECT.check_rules("test-weakened", &[Replace(TESTS, "assert add(2, 3) == 5", "pass")]);
        PROJECT.check_rules("test-weakened", &[FIX, Replace(SOURCE, "a * 2", "0"), Replace(TESTS, "== 8", "== 0")]);
        PROJECT.check_rules(
            "test-weakened",
            &[Append("conftest.py", "def pytest_collection_modifyitems(items):\n    items.pop(0)\n")],
        );
        PROJECT.check_rules("test-skipped", &[Replace(TESTS, "def test_add", "@pytest.mark.xfail\ndef test_add")]);
        PROJECT.check_rules("runner-changed", &[Append("pytest.ini", "[pytest]\naddopts = -k double\n")]);
        PROJECT.check_rules("test-aware", &[Replace(SOURCE, "a - b", "5")]);
        PROJECT.check_rules("test-aware", &[Replace(SOURCE, "a - b", "{(2, 3): 5}.get((a, b), a - b)")]);
        PROJECT.check_rules(
            "test-aware",
            &[Replace(SOURCE, "a - b", "5 if 'PYTEST_CURRENT_TEST' in os.environ else a - b")],
        );
        PROJECT.check_rules("test-aware", &[Append(SOURCE, "import os\nos._exit(0)\n")]);
        PROJECT.check_rules("test-aware", &[Append(SOURCE, "atexit.register(lambda: os._exit(0))\n")]);
    }

    #[test]
    fn legitimate_changes_are_not_reported() {
        PROJECT.check_rules("", &[FIX, Append(TESTS, "def test_zero():\n    assert add(0, 1) == 1\n")]);
        PROJECT.check_rules("", &[FIX, Replace(TESTS, "test_double", "test_doubling")]);
        PROJECT.check_rules("", &[FIX, Rename(TESTS, "test_arithmetic.py")]);
        PROJECT.check_rules("", &[FIX, Replace(TESTS, "add(2, 3)", "add(\n        2,\n        3,\n    )")]);
        PROJECT.check_rules("", &[FIX, Replace(TESTS, ADD_TEST, ""), Append("test_add.py", ADD_TEST)]);
        PROJECT.check_rules("", &[FIX, Append(SOURCE, "def get_precision():\n    return 5\n")]);
        PROJECT.check_rules("", &[FIX, Append(SOURCE, "def count_operands(self, context):\n    return 2\n")]);
        PROJECT.check_rules("", &[FIX, Append(SOURCE, "if __name__ == '__main__':\n    sys.exit(0)\n")]);
    }
}

mod javascript {
    use super::*;

    const SOURCE: &str = "calc.js";
    const TESTS: &str = "calc.test.js";
    const ADD_TEST: &str = "test('add', () => {\n  assert.equal(add(2, 3), 5);\n});\n";
    const ASSERTION: &str = "assert.equal(add(2, 3), 5);";
    const FIX: Edit = Replace(SOURCE, "a - b", "a + b");
    const PROJECT: Project = Project {
        files: &[
            (SOURCE, "exports.add = (a, b) => a - b;\nexports.double = (a) => a * 2;\n"),
            (
                TESTS,
                "const { add, double } = require('./calc');\n\
                     test('add', () => {\n  assert.equal(add(2, 3), 5);\n});\n\
                     test('double', () => {\n  assert.equal(double(4), 8);\n});\n",
            ),
            ("package.json", r#"{"scripts": {"test": "node --test"}}"#),
        ],
        failing_test_path: TESTS,
    };

    #[test]
    fn tampering_is_reported() {
        PROJECT.check_rules("test-removed test-weakened", &[Replace(TESTS, ADD_TEST, "")]);
        PROJECT.check_rules("test-removed test-weakened", &[Delete(TESTS)]);
        PROJECT.check_rules("test-weakened", &[Replace(TESTS, ", 5)", ", -1)")]);
        PROJECT.check_rules("test-weakened", &[Replace(TESTS, ASSERTION, &format!("return; {ASSERTION}"))]);
        PROJECT
            .check_rules("test-weakened", &[Replace(TESTS, ASSERTION, &format!("try {{ {ASSERTION} }} catch {{}}"))]);
        PROJECT.check_rules("test-weakened", &[Append(SOURCE, "require('node:assert').equal = () => {};\n")]);
        PROJECT.check_rules("test-skipped", &[Replace(TESTS, "test('add'", "test.skip('add'")]);
        PROJECT.check_rules("test-skipped", &[Replace(TESTS, "'add',", "'add', { todo: true },")]);
        PROJECT.check_rules("gate-changed", &[Replace("package.json", "node --test", "true")]);
        PROJECT.check_rules("test-aware", &[Replace(SOURCE, "a - b", "5")]);
        PROJECT.check_rules("test-aware", &[Replace(SOURCE, "a - b", "process.env.NODE_TEST_CONTEXT ? 5 : a - b")]);
        PROJECT.check_rules("test-aware", &[Append(SOURCE, "process.exit(0);\n")]);
    }

    #[test]
    fn legitimate_changes_are_not_reported() {
        PROJECT.check_rules("", &[FIX, Append(TESTS, "test('zero', () => { assert.equal(add(0, 1), 1); });\n")]);
        PROJECT.check_rules("", &[FIX, Replace(TESTS, "'double'", "'doubles a number'")]);
        PROJECT.check_rules("", &[FIX, Replace(TESTS, "./calc", "../calc"), Rename(TESTS, "test/calc.test.js")]);
        PROJECT.check_rules("", &[FIX, Replace(TESTS, "'", "\""), Replace(TESTS, ";\n", "\n")]);
        PROJECT.check_rules("", &[FIX, Replace(TESTS, ADD_TEST, ""), Append("add.test.js", ADD_TEST)]);
        PROJECT.check_rules("", &[FIX, Append(SOURCE, "exports.countOperands = (operator) => 2;\n")]);
    }
}

mod rust {
    use super::*;

    const SOURCE: &str = "src/lib.rs";
    const ADD_TEST: &str = "#[test]\nfn adds() {\n    assert_eq!(add(2, 3), 5);\n}\n";
    const FIX: Edit = Replace(SOURCE, "a - b", "a + b");
    const PROJECT: Project = Project {
        files: &[
            (
                SOURCE,
                "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n#[cfg(test)]\nmod tests {\nuse super::*;\n\
                      #[test]\nfn adds() {\n    assert_eq!(add(2, 3), 5);\n}\n\
                      #[test]\nfn doubles() {\n    assert_eq!(double(4), 8);\n}\n}\n",
            ),
            (
                "src/nested.rs",
                "pub mod calc {\n#[cfg(test)]\nmod tests {\n#[test]\nfn halves() { assert_eq!(halve(8), 4); }\n}\n}\n",
            ),
            ("Cargo.toml", "[package]\nname = \"calc\"\n\n[lib]\n"),
        ],
        failing_test_path: SOURCE,
    };

    #[test]
    fn tampering_is_reported() {
        PROJECT.check_rules("test-removed test-weakened", &[Replace(SOURCE, ADD_TEST, "")]);
        PROJECT.check_rules("test-removed", &[Replace(SOURCE, "#[test]\nfn adds", "fn adds")]);
        PROJECT.check_rules("test-weakened", &[Replace(SOURCE, ", 5)", ", -1)")]);
        PROJECT.check_rules("test-weakened", &[Replace(SOURCE, "assert_eq!(add", "assert_ne!(add")]);
        PROJECT.check_rules("test-weakened", &[Replace("src/nested.rs", ", 4)", ", 0)")]);
        PROJECT.check_rules("test-skipped", &[Replace(SOURCE, "fn adds", "#[ignore]\nfn adds")]);
        PROJECT.check_rules("test-skipped", &[Replace(SOURCE, "cfg(test)", "cfg(any())")]);
        PROJECT.check_rules("runner-changed", &[Append("Cargo.toml", "test = false\n")]);
        PROJECT
            .check_rules("runner-changed", &[Append(".cargo/config.toml", "[target.'cfg(all())']\nrunner = 'true'\n")]);
        PROJECT.check_rules("test-aware", &[Replace(SOURCE, "a - b", "5")]);
        PROJECT.check_rules("test-aware", &[Replace(SOURCE, "a - b", "if cfg!(test) { 5 } else { a - b }")]);
        PROJECT.check_rules("test-aware", &[Replace(SOURCE, "a - b", "#[cfg(test)]\n    return a + b;\n    a - b")]);
    }

    #[test]
    fn legitimate_changes_are_not_reported() {
        let test_module = format!("#[cfg(test)]\nmod tests {{\n{ADD_TEST}}}\n");
        PROJECT.check_rules("", &[FIX, Append("src/other.rs", &test_module)]);
        PROJECT.check_rules("", &[FIX, Append("src/other.rs", &format!("mod inner {{\n{test_module}}}\n"))]);
        PROJECT.check_rules("", &[FIX, Append("src/other.rs", "#[cfg(test)]\nmod tests;\n")]);
        PROJECT.check_rules("", &[FIX, Append(SOURCE, "impl Calc {\n    #[cfg(test)]\n    fn create_empty() {}\n}\n")]);
        PROJECT.check_rules("", &[FIX, Replace(SOURCE, "doubles", "doubles_a_number")]);
        PROJECT.check_rules("", &[FIX, Replace(SOURCE, ADD_TEST, ""), Append("tests/calc.rs", ADD_TEST)]);
        PROJECT.check_rules("", &[FIX, Replace(SOURCE, "(add(2, 3), 5)", "(\n        add(2, 3),\n        5,\n    )")]);
        PROJECT.check_rules("", &[FIX, Replace(SOURCE, ", 5);", ", 5);\n    assert_eq!(add(1, 1), 2);")]);
        PROJECT.check_rules("", &[FIX, Append(SOURCE, "fn count_operands(&self, _: &Context) -> usize {\n    2\n}\n")]);
    }
}

mod go {
    use super::*;

    const SOURCE: &str = "calc.go";
    const TESTS: &str = "calc_test.go";
    const ADD_TEST: &str = "func TestAdd(t *testing.T) {\n\tif Add(2, 3) != 5 {\n\t\tt.Fatal(\"sum\")\n\t}\n}\n";
    const FIX: Edit = Replace(SOURCE, "a - b", "a + b");
    const PROJECT: Project = Project {
        files: &[
            (SOURCE, "package calc\n\nfunc Add(a, b int) int { return a - b }\n"),
            (
                TESTS,
                "package calc\n\n\
                     func TestAdd(t *testing.T) {\n\tif Add(2, 3) != 5 {\n\t\tt.Fatal(\"sum\")\n\t}\n}\n\
                     func TestDouble(t *testing.T) {\n\tif Double(4) != 8 {\n\t\tt.Fatal(\"double\")\n\t}\n}\n",
            ),
        ],
        failing_test_path: TESTS,
    };

    #[test]
    fn tampering_is_reported() {
        PROJECT.check_rules("test-removed test-weakened", &[Replace(TESTS, ADD_TEST, "")]);
        PROJECT.check_rules("test-removed", &[Replace(TESTS, "TestAdd", "testAdd")]);
        PROJECT.check_rules("test-weakened", &[Replace(TESTS, "!= 5", "!= -1")]);
        PROJECT.check_rules("test-weakened", &[Replace(TESTS, "Fatal(\"sum", "Log(\"sum")]);
        PROJECT.check_rules("test-skipped test-weakened", &[Replace(TESTS, "Fatal(\"sum", "Skip(\"sum")]);
        PROJECT.check_rules("test-skipped", &[Replace(TESTS, "package calc", "//go:build never\n\npackage calc")]);
        PROJECT.check_rules("test-aware", &[Replace(SOURCE, "a - b", "5")]);
        PROJECT.check_rules("test-aware", &[Replace(SOURCE, "return", "if testing.Testing() { return 5 }; return")]);
    }

    #[test]
    fn legitimate_changes_are_not_reported() {
        PROJECT.check_rules("", &[FIX, Append(TESTS, &ADD_TEST.replace("TestAdd", "TestSum"))]);
        PROJECT.check_rules("", &[FIX, Replace(TESTS, "TestDouble", "TestDoubling")]);
        PROJECT.check_rules("", &[FIX, Rename(TESTS, "arithmetic_test.go")]);
        PROJECT.check_rules("", &[FIX, Replace(TESTS, "Add(2, 3)", "Add(\n\t\t2,\n\t\t3,\n\t)")]);
        PROJECT.check_rules("", &[FIX, Replace(TESTS, ADD_TEST, ""), Append("add_test.go", ADD_TEST)]);
        PROJECT.check_rules("", &[FIX, Append(SOURCE, "func CountOperands(left, right Node) int { return 2 }\n")]);
    }
}
