//! Folds the lines of passing tests into counts. All else that a runner prints stays.

use agent_core::pattern;

/// Fewer passes than this are worth seeing by name.
const FEWEST: usize = 20;

/// As libtest and unittest, nextest, pytest, Go, TAP, and Jest and its like write it.
fn is_pass(line: &str) -> bool {
    let pass =
        pattern!(r"\.\.\. ok$|^(PASS \[|--- PASS: |[✓✔√] )|^\S+::.* PASSED( +\[ *[0-9]+%\])?$|^ok [0-9]+ [^#]*$");
    // The pattern is built only once a line comes near it.
    ["ok", "PASS", "✓", "✔", "√"].iter().any(|sign| line.contains(sign)) && pass.is_match(line.trim())
}

pub(super) fn show_in(output: &str) -> bool {
    output.lines().any(is_pass)
}

/// `None` if too few tests have passed.
pub(super) fn fold(output: &str) -> Option<String> {
    output.lines().filter(|line| is_pass(line)).nth(FEWEST - 1)?;
    let (mut folded, mut starts, mut passes) = (String::new(), String::new(), 0);
    for line in output.split_inclusive('\n').chain([""]) {
        if is_pass(line) {
            passes += 1;
            starts.clear();
        } else if ["=== RUN ", "=== PAUSE ", "=== CONT "].iter().any(|start| line.starts_with(start)) {
            // Go says that a test starts, which matters only if it has more to say.
            starts += line;
        } else {
            folded.extend((passes > 0).then(|| format!("[{passes} passed]\n")));
            folded.extend([&std::mem::take(&mut starts), line]);
            passes = 0;
        }
    }
    Some(folded)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PASSES: [&str; 7] = [
        "test a::b ... ok\n",
        "test_a (m.Case.test_a) ... ok\r\n",
        "        PASS [   0.011s] (1/9) app a::b\n",
        "tests/test_a.py::test_b[1 2] PASSED          [ 50%]\n",
        "=== RUN   TestA\n--- PASS: TestA (0.00s)\n",
        "ok 7 - adds\n",
        "    ✓ adds (3 ms)\n",
    ];
    const OTHERS: [&str; 8] = [
        "test a::ok ... FAILED\n",
        "test a::b ... ignored\n",
        "tests/test_a.py::test_PASSED FAILED [ 50%]\n",
        "=== RUN   TestB\n    b_test.go:9: got 1\n--- FAIL: TestB (0.00s)\n",
        "not ok 8 - adds\n",
        "ok 9 - adds # SKIP\n",
        "test result: ok. 3 passed; 0 failed\n",
        "\n",
    ];

    proptest! {
        #![proptest_config(agent_testkit::seeded())]

        #[test]
        fn each_pass_is_counted_and_every_other_line_stays(picks in prop::collection::vec(0..15usize, 0..90)) {
            let pieces = Vec::from_iter(picks.iter().map(|at| [&PASSES[..], &OTHERS].concat()[*at]));
            let runs = pieces.chunk_by(|a, b| PASSES.contains(a) && PASSES.contains(b));
            let expected = runs.map(|run| if PASSES.contains(&run[0]) { format!("[{} passed]\n", run.len()) } else { run.concat() });
            let are_many = picks.iter().filter(|at| **at < PASSES.len()).count() >= FEWEST;
            prop_assert_eq!(fold(&pieces.concat()), are_many.then(|| expected.collect()));
        }
    }
}
