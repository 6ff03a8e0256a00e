use crate::parse_source;

#[test]
fn rust_test_items_are_found_at_any_depth() {
    let expected = [
        "#[cfg(test)] use a::{b};",
        "/// Doc\n#[ignore]\n#[tokio::test(start_paused = true)]\nasync fn a() {}",
        "#[cfg(all(unix, test))] mod tests { #[test] fn b() { g(\"}\"); } }",
        "#[cfg(test)] fn c() {}",
    ];
    let [import, function, module, method] = expected;
    let text = format!(
        "{import}\n{function}\nmod m {{ {module} impl S {{ {method} }} }}\n\
         #[cfg(any(test, unix))] fn d() {{ #[cfg(test)] e(); }} #[cfg(not(test))] fn f() {{}} // #[test]"
    );
    let ranges = parse_source("a.rs", &text).list_test_ranges();
    assert_eq!(Vec::from_iter(ranges.into_iter().map(|range| &text[range])), expected);
}

#[test]
fn rust_test_items_are_replaced_in_their_modules() {
    for [text, other_text, expected] in [
        [
            "mod a { #[test] fn t() { 1; } fn f() {} }",
            "mod a { #[test] fn t() { 2; } }",
            "mod a { #[test] fn t() { 2; } fn f() {} }",
        ],
        ["mod a { fn f() {} }", "mod a { #[test] fn t() {} }", "mod a { fn f() {} \n#[test] fn t() {}\n}"],
        ["fn f() {} #[test] fn t() {}", "mod a { #[test] fn t() {} }", "fn f() {} "],
        ["mod a;", "#[cfg(test)] #[macro_use] mod m;", "\n#[cfg(test)] #[macro_use] mod m;\nmod a;"],
        ["#[test] fn t() {} fn f() {}", "fn g() {} #[test] fn t() {}", "#[test] fn t() {} fn f() {}"],
    ] {
        assert_eq!(parse_source("a.rs", text).replace_test_items(&parse_source("a.rs", other_text)), expected);
    }
}

#[test]
fn data_literals_omit_titles_and_messages() {
    for [path, text] in [
        [
            "a.py",
            "@mark.parametrize('x', [1_000], ids=['id'])\ndef test(x):\n  'Doc'\n  assert f(x) == b'data', 'message'\n",
        ],
        ["a.js", "require('a'); it('title', () => { assert.equal(f(1_000n), /data/, 'message') })"],
        ["a.rs", "#[test] fn t() { assert_eq!(f(1_000u32).expect(\"a\").0, r#\"data\"#, \"message\"); }"],
        [
            "a.go",
            "package a\nimport \"b\"\nfunc T() { c := []C{{name: \"n\", in: 1_000}}; t.Run(\"a\", func() { f(`data`); t.Errorf(\"m\") }) }",
        ],
        ["A.java", "class A { @DisplayName(\"a\") void t() { assertEquals(\"data\", f(1_000L), \"message\"); } }"],
    ] {
        let file = parse_source(path, text);
        assert_eq!(Vec::from_iter(file.list_data_literals(None)), ["1000", "data"], "{path}");
        assert!(file.list_data_literals(Some(&[])).is_empty());
    }
}
