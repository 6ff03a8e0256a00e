//! Token counts and cost of model requests.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// Tokens and cost, of one request or the sum of several.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Those read from a cache and written to one included.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    /// `None` unless the price of every request is known.
    pub cost_usd: Option<f64>,
    /// `cost_usd` includes a request to a model whose price is a conservative estimate.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cost_is_estimate: bool,
    pub requests: u64,
}

impl Usage {
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(other.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
        let so_far = if self.requests == 0 { Some(0.0) } else { self.cost_usd };
        self.cost_usd = so_far.zip(other.cost_usd).map(|(a, b)| a + b);
        self.cost_is_estimate |= other.cost_is_estimate;
        self.requests += other.requests;
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut total = Self::default();
        parts.filter(|part| *part != Self::default()).for_each(|part| total += part);
        total
    }
}
