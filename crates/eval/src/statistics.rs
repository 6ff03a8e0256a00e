//! What a few cases can show. Every interval is a 95 % one.

use serde::Serialize;

use crate::Attempt;

const Z: f64 = 1.96;
/// Student's t for 1 to 10 degrees of freedom. Beyond them, a formula is right to two digits.
const T: [f64; 10] = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23];
const SIGNIFICANT: f64 = 0.05;

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Estimate {
    pub mean: f64,
    /// `None` with only one case.
    pub margin: Option<f64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Standing {
    pub name: String,
    pub solved: usize,
    /// Wilson's, for the share of such tasks that it solves.
    pub interval: [f64; 2],
    /// For one case.
    pub tokens: Estimate,
    pub cost_usd: Option<Estimate>,
    pub seconds: Estimate,
}

/// The second contender against the first, case by case.
#[derive(Debug, Clone, Serialize)]
pub struct Difference {
    /// The cases that only the second solved, and only the first.
    pub won: usize,
    pub lost: usize,
    /// How often equals would differ by this much or more: the exact sign test, two-sided.
    pub p: f64,
    pub tokens: Estimate,
    pub seconds: Estimate,
    /// It solves more beyond chance; or it solves some, loses none, and takes fewer tokens beyond chance.
    pub is_better: bool,
    pub is_worse: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct Comparison {
    pub contenders: Vec<Standing>,
    pub difference: Option<Difference>,
}

impl Estimate {
    fn of(values: impl Iterator<Item = f64>) -> Self {
        let values = Vec::from_iter(values);
        let (count, freedom) = (values.len() as f64, values.len() as f64 - 1.0);
        let mean = values.iter().sum::<f64>() / count;
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / freedom;
        let t = |at: usize| T.get(at).copied().unwrap_or(Z + 2.6 / freedom);
        Self { mean, margin: values.len().checked_sub(2).map(|at| t(at) * (variance / count).sqrt()) }
    }
}

fn wilson(solved: usize, cases: usize) -> [f64; 2] {
    let (solved, cases) = (solved as f64, cases as f64);
    let spread = Z * (solved * (cases - solved) / cases + Z * Z / 4.0).sqrt();
    [-spread, spread].map(|side| ((solved + Z * Z / 2.0 + side) / (cases + Z * Z)).clamp(0.0, 1.0))
}

fn sign_test(won: usize, lost: usize) -> f64 {
    let (all, mut chance, mut tail) = (won + lost, 0.5_f64.powi((won + lost) as i32), 0.0);
    for k in 0..=won.min(lost) {
        tail += chance;
        chance *= (all - k) as f64 / (k + 1) as f64;
    }
    (2.0 * tail).min(1.0)
}

impl Comparison {
    /// `table` has at least one row, each with an attempt for each of `names`.
    pub fn of(names: &[String], table: &[Vec<Attempt>]) -> Self {
        let standing = |(at, name): (usize, &String)| {
            let own = || table.iter().map(move |row| &row[at]);
            let solved = own().filter(|it| it.solved).count();
            let costs: Option<Vec<_>> = own().map(|it| it.cost_usd).collect();
            Standing {
                name: name.clone(),
                solved,
                interval: wilson(solved, table.len()),
                tokens: Estimate::of(own().map(|it| it.tokens as f64)),
                cost_usd: costs.map(|costs| Estimate::of(costs.into_iter())),
                seconds: Estimate::of(own().map(|it| it.seconds)),
            }
        };
        Self {
            contenders: names.iter().enumerate().map(standing).collect(),
            difference: (names.len() == 2).then(|| Difference::of(table)),
        }
    }
}

impl Difference {
    fn of(table: &[Vec<Attempt>]) -> Self {
        let only = |at: usize| table.iter().filter(|row| row[at].solved && !row[1 - at].solved).count();
        let (won, lost) = (only(1), only(0));
        let (p, tokens) =
            (sign_test(won, lost), Estimate::of(table.iter().map(|row| row[1].tokens as f64 - row[0].tokens as f64)));
        let is_cheaper = {
            let fewer = |at: usize| table.iter().filter(|row| row[at].tokens < row[1 - at].tokens).count();
            fewer(1) > fewer(0) && sign_test(fewer(1), fewer(0)) < SIGNIFICANT && tokens.mean < 0.0
        };
        Self {
            won,
            lost,
            p,
            tokens,
            seconds: Estimate::of(table.iter().map(|row| row[1].seconds - row[0].seconds)),
            is_better: won > lost && p < SIGNIFICANT
                || lost == 0 && is_cheaper && table.iter().any(|row| row[1].solved),
            is_worse: lost > won && p < SIGNIFICANT,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_figures_are_those_of_the_textbooks() {
        assert_eq!(format!("{:.3?}", [wilson(8, 10), wilson(0, 5)]), "[[0.490, 0.943], [0.000, 0.434]]");
        assert_eq!(format!("{:.4?}", [sign_test(9, 1), sign_test(0, 5), sign_test(0, 0)]), "[0.0215, 0.0625, 1.0000]");
        let estimate = Estimate::of([2.0, 4.0, 6.0].into_iter());
        assert_eq!(format!("{:.1} {:.2?}", estimate.mean, estimate.margin), "4.0 Some(4.97)");
    }

    #[test]
    fn few_cases_show_nothing_and_giving_up_cheaply_is_no_gain() {
        let is_better = |cases: usize, solved: [bool; 2], tokens: [u64; 2]| {
            let row = Vec::from_iter([0, 1].map(|at| Attempt {
                solved: solved[at],
                tokens: tokens[at],
                ..Attempt::default()
            }));
            Difference::of(&vec![row; cases]).is_better
        };
        assert!(is_better(6, [false, true], [1, 9]) && !is_better(5, [false, true], [1, 9]));
        assert!(is_better(6, [true, true], [9, 1]) && !is_better(2, [true, true], [9, 1]));
        assert!(!is_better(6, [true, false], [9, 1]) && !is_better(6, [false, false], [9, 1]));
    }
}
