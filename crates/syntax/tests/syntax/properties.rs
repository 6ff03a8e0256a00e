use std::collections::BTreeSet;

use agent_syntax::{MutantKind, SourceFile};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use crate::parse_source;

/// Paths and contents.
const SAMPLES: &[[&str; 2]] = &[
    ["sample.py", include_str!("samples/sample.py")],
    ["sample.jsx", include_str!("samples/sample.jsx")],
    ["sample.ts", include_str!("samples/sample.ts")],
    ["sample.rs", include_str!("samples/sample.rs")],
    ["sample.go", include_str!("samples/sample.go")],
    ["Sample.java", include_str!("samples/Sample.java")],
];

fn list_all_lines(text: &str) -> BTreeSet<usize> {
    (1..=text.lines().count()).collect()
}

#[test]
fn every_mutant_parses_changes_the_hash_and_keeps_the_original_text() {
    for [path, text] in SAMPLES {
        let file = parse_source(path, text);
        let mutants = file.list_mutants(&list_all_lines(text));
        for mutant in &mutants {
            let mutated = file.apply_mutant(mutant);
            assert_ne!(parse_source(path, &mutated).hash_code(), file.hash_code(), "{mutant:?}");
            assert!(text.lines().all(|line| mutated.contains(line)), "{mutant:?}");
        }
        for [first, second] in mutants.array_windows() {
            assert!(first.line < second.line || first.line == second.line && first.kind != MutantKind::Abort);
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn respacing_keeps_the_hash([path, text] in select(SAMPLES), lines in prop::collection::btree_set(1..14_usize, 8..12), uses_crlf: bool) {
        let text = if uses_crlf { text.replace('\n', "\r\n") } else { text.to_owned() };
        let file = parse_source(path, &text);
        let respaced = file.respace_lines(&lines);
        prop_assert_ne!(&respaced, &text);
        prop_assert_eq!(parse_source(path, &respaced).hash_code(), file.hash_code());
    }

    #[test]
    fn malformed_text_causes_no_panic([path, text] in select(SAMPLES), start: Index, length in 0..40_usize, noise in "[\"'`(){}é\u{feff}\r\n\\\\#/]{0,4}") {
        let start = start.index(text.len());
        let text = [&text[..start], &noise, &text[text.len().min(start + length)..]].concat();
        let file = SourceFile::parse(path, &text).unwrap();
        let lines = list_all_lines(&text);
        file.list_definitions();
        file.list_tokens();
        file.list_data_literals(None);
        file.respace_lines(&lines);
        parse_source("a.rs", "fn f() {}").replace_test_items(&file);
        for mutant in file.list_mutants(&lines).iter().step_by(40) {
            file.apply_mutant(mutant);
        }
    }
}
