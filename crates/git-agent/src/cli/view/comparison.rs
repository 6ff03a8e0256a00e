//! What `eval` has found. It is plain text, since a commit may carry it.

use agent_eval::{Comparison, Difference, Estimate, Standing};

use super::text;

fn figure(Estimate { mean, margin }: Estimate, digits: usize) -> String {
    format!("{mean:.digits$}{}", margin.map_or(String::new(), |margin| format!(" ± {margin:.digits$}")))
}

pub fn comparison(Comparison { contenders, difference }: &Comparison, cases: usize) -> String {
    let column = |it: &Standing| {
        let [low, high] = it.interval.map(|share| share * 100.0);
        [
            text::one_line(&it.name, 60),
            format!("{} of {cases} ({low:.0}–{high:.0} %)", it.solved),
            figure(it.tokens, 0),
            it.cost_usd.map_or("price unknown".into(), |cost| figure(cost, 4)),
            figure(it.seconds, 1),
        ]
    };
    let columns = Vec::from_iter(contenders.iter().map(column));
    let width = columns.iter().flatten().map(|cell| cell.chars().count()).max().unwrap_or_default();
    let line = |(row, label): (usize, &str)| {
        let cells: String = columns.iter().map(|column| format!("   {:<width$}", column[row])).collect();
        format!("{label:<14}{}\n", cells.trim_end())
    };
    let table: String =
        ["", "solved", "tokens a case", "dollars a case", "seconds a case"].into_iter().enumerate().map(line).collect();
    let verdict = difference.as_ref().map_or(
        String::new(),
        |Difference { won, lost, p, tokens, is_better, is_worse, .. }| {
            let finding = match (is_better, is_worse) {
                (true, _) => "It is better.",
                (_, true) => "It is worse.",
                _ => "These cases show no gain or loss beyond chance.",
            };
            format!(
                "The second wins {won} and loses {lost} (p = {p:.3}), and its tokens differ by {}. {finding}\n",
                figure(*tokens, 0)
            )
        },
    );
    format!("{table}\nRanges are 95 % intervals.\n{verdict}")
}
