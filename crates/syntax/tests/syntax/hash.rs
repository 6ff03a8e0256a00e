use agent_syntax::{Language, MAX_NESTING_DEPTH, SourceFile, TokenKind, append_as_comments};

use crate::parse_source;

#[test]
fn formatting_does_not_change_the_hash() {
    for [path, old_text, new_text] in [
        ["a.py", "", "# comment\n\"\"\"Docstring.\"\"\"\n"],
        [
            "a.py",
            "def f(a):\n  return a, 'it\\'s'\n",
            "\u{feff}def f(a,):\r\n    '''Doc.'''\r\n    return ((a), \"it's\")\r\n",
        ],
        ["a.py", "from a import b\nx = f'{b} c'", "from a import (\n  b,\n)\nx = \\\n f\"{b} c\";"],
        ["a.js", "const f = x => { return 'a' }", "/** Doc */\nconst f = (x) => {\n  return (\"a\");\n};"],
        ["a.ts", "interface A { a: 1, b: 2 }", "interface A {\n  a: 1;\n  b: 2;\n}"],
        ["a.tsx", "x = <a>\n b\n</a>", "x = (\n  <a>\n    b\n  </a>\n);"],
        ["a.rs", "fn f() { g!(1, 2); }", "/// Doc\nfn f() {\n g!(1, 2,);\n}\n#[cfg(test)]\nmod tests {}"],
        ["a.go", "package a\nfunc f() { g(1); h() }", "// Doc\npackage a\n\nfunc f() {\n\tg(\n1,\n)\n\th()\n}\n"],
        ["A.java", "class A { int a = (1); }", "/** Doc */ class A {\n int a = 1;\n}"],
    ] {
        assert_eq!(parse_source(path, old_text).hash_code(), parse_source(path, new_text).hash_code(), "{new_text}");
    }
}

#[test]
fn behavior_changes_the_hash() {
    for [path, old_text, new_text] in [
        ["a.py", "if a:\n  b()\n  c()\n", "if a:\n  b()\nc()\n"],
        ["a.py", "x = (a + b) * c", "x = a + b * c"],
        ["a.py", "x = (1,)", "x = (1)"],
        ["a.py", "x[1,]", "x[1]"],
        ["a.py", "x = r'\\n'", "x = '\\n'"],
        ["a.py", "x = f'{a} {b}'", "x = f'{a}  {b}'"],
        ["a.py", "#!/bin/python2\n", "#!/bin/python3\n"],
        ["a.js", "x = [a,,]", "x = [a,]"],
        ["a.js", "for (a;;) {}", "for (;a;) {}"],
        ["a.js", "function f() { return a }", "function f() { return\na }"],
        ["a.rs", "fn f() { g() }", "fn f() { g(); }"],
        ["a.rs", "#[cfg(not(test))] fn f() {}", ""],
        ["a.rs", "macro_rules! m { ($($a:tt),*) => {} }", "macro_rules! m { ($($a:tt);*) => {} }"],
        ["a.go", "//go:build linux\n\npackage a", "package a"],
        ["a.go", "package a\n// #define A 1\nimport \"C\"", "package a\n// #define A 2\nimport \"C\""],
    ] {
        assert_ne!(parse_source(path, old_text).hash_code(), parse_source(path, new_text).hash_code(), "{new_text}");
    }
}

#[test]
fn unknown_languages_and_deep_nesting_are_rejected() {
    assert!(SourceFile::parse("a.txt", "").is_none());
    let nested = format!("x = {}{}", "[".repeat(MAX_NESTING_DEPTH * 20), "]".repeat(MAX_NESTING_DEPTH * 20));
    assert!(SourceFile::parse("a.js", &nested).is_none());
}

#[test]
fn tokens_omit_documentation() {
    let tokens = parse_source("a.py", "'''Doc.'''\nx = 'a b'  # comment\n").list_tokens();
    let actual: Vec<_> = tokens.iter().map(|token| (token.kind, token.text.as_str(), token.line)).collect();
    assert_eq!(actual, [(TokenKind::Identifier, "x", 2), (TokenKind::Other, "=", 2), (TokenKind::Literal, "'a b'", 2)]);
}

#[test]
fn appended_comments_are_not_directives() {
    assert_eq!(append_as_comments(Language::Go, "package a", &["go:embed a\nb"]), "package a\n// | go:embed a b\n");
    assert_eq!(append_as_comments(Language::Python, "", &["coding: x"]), "\n\n# | coding: x\n");
    assert_eq!(append_as_comments(Language::Java, "", &["\\u000a"]), "// | \\ u000a\n");
}
