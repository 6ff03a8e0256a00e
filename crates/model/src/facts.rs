//! A model's limits and prices. The built-in ones are rig's catalogue, which derives from models.dev (MIT).

use agent_core::Usage;
use rig_core::catalog::{Catalog, ModelSpec};
use serde::Serialize;

use crate::providers::PROVIDERS;

/// `None` means unknown, never zero or free.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Facts {
    /// Tokens in a request and its reply together.
    pub context: Option<u64>,
    pub max_output: Option<u64>,
    pub price: Option<Price>,
}

/// US dollars for a million tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
}

impl Price {
    pub fn of(&self, usage: &Usage) -> f64 {
        let fresh = usage.input_tokens.saturating_sub(usage.cache_read_tokens).saturating_sub(usage.cache_write_tokens);
        let parts = [
            (fresh, self.input),
            (usage.output_tokens, self.output),
            (usage.cache_read_tokens, self.cache_read),
            (usage.cache_write_tokens, self.cache_write),
        ];
        parts.iter().map(|(tokens, price)| *tokens as f64 * price / 1e6).sum()
    }

    /// Returns the higher of the two prices for each kind of token.
    pub(crate) fn max(self, other: Self) -> Self {
        Self {
            input: self.input.max(other.input),
            output: self.output.max(other.output),
            cache_read: self.cache_read.max(other.cache_read),
            cache_write: self.cache_write.max(other.cache_write),
        }
    }

    pub(crate) fn scale(self, factor: f64) -> Self {
        Self {
            input: self.input * factor,
            output: self.output * factor,
            cache_read: self.cache_read * factor,
            cache_write: self.cache_write * factor,
        }
    }
}

impl Facts {
    /// These facts, with any gaps filled from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            context: self.context.or(other.context),
            max_output: self.max_output.or(other.max_output),
            price: self.price.or(other.price),
        }
    }
}

impl From<&ModelSpec> for Facts {
    fn from(spec: &ModelSpec) -> Self {
        let price = crate::pricing::get_listed_price(spec, 0);
        Self { context: spec.context_window.map(u64::from), max_output: spec.max_output_tokens.map(u64::from), price }
    }
}

/// Every current model that can call tools, as `provider:id`.
pub fn catalogue() -> Vec<(String, Facts)> {
    let usable = Catalog::builtin().iter().filter(|spec| spec.tools && !spec.deprecated);
    let row = |spec: &ModelSpec| {
        let provider = PROVIDERS.iter().find(|provider| provider.vendor == spec.provider.vendor())?;
        Some((format!("{}:{}", provider.name, spec.id), spec.into()))
    };
    usable.filter_map(row).collect()
}
