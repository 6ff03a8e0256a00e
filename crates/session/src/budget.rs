//! One hard limit on money and tokens, for any number of sessions at once.
//!
//! Before a request goes out, the most that it can cost is reserved, and the reply is limited to what was reserved.

use std::pin::pin;
use std::sync::{Mutex, MutexGuard, PoisonError};

use agent_core::Usage;
use agent_model::Facts;
use tokio::sync::Notify;

/// A reply that must be shorter than this is not worth asking for.
const SHORTEST_REPLY: u64 = 256;
/// Taken as the longest reply of a model whose limit is unknown.
const LONGEST_IF_UNKNOWN: u64 = 64_000;
/// A limit that any model accepts. One that is too high is refused.
const SAFE_LIMIT: u64 = 8_192;

/// Amounts of both kinds. Money counts only where a price is known.
#[derive(Debug, Clone, Copy, Default)]
struct Amount {
    usd: f64,
    tokens: u64,
}

#[derive(Debug)]
pub struct Budget {
    limit: Amount,
    ledger: Mutex<Ledger>,
    freed: Notify,
}

#[derive(Debug, Default)]
struct Ledger {
    /// What was spent, and what is reserved.
    taken: Amount,
    open: usize,
}

/// Dropping it unsettled, as a cancelled request does, costs the prompt: the provider may well have billed that.
pub(crate) struct Reservation<'b> {
    budget: &'b Budget,
    reserved: Amount,
    spent: Amount,
    /// Set if the budget allows a shorter reply than the model could write.
    pub max_output: Option<u64>,
}

impl Budget {
    /// `None` is no limit.
    pub fn new(usd: Option<f64>, tokens: Option<u64>) -> Self {
        let limit = Amount { usd: usd.unwrap_or(f64::INFINITY), tokens: tokens.unwrap_or(u64::MAX) };
        Self { limit, ledger: Mutex::default(), freed: Notify::new() }
    }

    /// Forgets what was spent. Call it while no request is open.
    pub fn renew(&self) {
        self.ledger().taken = Amount::default();
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits while other requests hold what this one needs. The error names the limit that is used up.
    pub(crate) async fn reserve(
        &self,
        input: u64,
        wanted: Option<u64>,
        facts: Facts,
    ) -> Result<Reservation<'_>, String> {
        let price = facts.price.unwrap_or_default();
        let prompt = Amount { usd: input as f64 * price.input.max(price.cache_write) / 1e6, tokens: input };
        let longest = wanted.or(facts.max_output).unwrap_or(LONGEST_IF_UNKNOWN);
        loop {
            let mut freed = pin!(self.freed.notified());
            freed.as_mut().enable();
            {
                let mut ledger = self.ledger();
                let by_tokens = self.limit.tokens.saturating_sub(ledger.taken.tokens).saturating_sub(input);
                let money = self.limit.usd - ledger.taken.usd - prompt.usd;
                let by_money =
                    if money >= 0.0 && price.output == 0.0 { u64::MAX } else { (money * 1e6 / price.output) as u64 };
                let output = match longest.min(by_tokens).min(by_money) {
                    output if output < longest && wanted.or(facts.max_output).is_none() => output.min(SAFE_LIMIT),
                    output => output,
                };
                // Rather than be cut short, wait for what the others give back.
                if output == longest || ledger.open == 0 && output >= SHORTEST_REPLY {
                    let reserved =
                        Amount { usd: prompt.usd + output as f64 * price.output / 1e6, tokens: input + output };
                    ledger.taken =
                        Amount { usd: ledger.taken.usd + reserved.usd, tokens: ledger.taken.tokens + reserved.tokens };
                    ledger.open += 1;
                    return Ok(Reservation {
                        budget: self,
                        reserved,
                        spent: prompt,
                        max_output: (output < longest).then_some(output),
                    });
                } else if ledger.open == 0 {
                    return Err(if by_money < by_tokens {
                        format!("${}", self.limit.usd)
                    } else {
                        format!("{} tokens", self.limit.tokens)
                    });
                }
            }
            freed.await;
        }
    }
}

impl Reservation<'_> {
    /// `usage` is all zero for a request that was refused.
    pub fn settle(mut self, usage: &Usage) {
        self.spent = Amount { usd: usage.cost_usd.unwrap_or(0.0), tokens: usage.total_tokens() };
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut ledger = self.budget.ledger();
        ledger.taken.usd += self.spent.usd - self.reserved.usd;
        ledger.taken.tokens =
            ledger.taken.tokens.saturating_sub(self.reserved.tokens).saturating_add(self.spent.tokens);
        ledger.open -= 1;
        self.budget.freed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use agent_model::Price;

    use super::*;

    /// Four workers, each of whose replies is as long as it is allowed to be.
    async fn spend(budget: Budget, price: Option<Price>) -> (Usage, String) {
        let worker = async || {
            let mut total = Usage::default();
            loop {
                let reservation = match budget.reserve(1_000, Some(5_000), Facts { price, ..Facts::default() }).await {
                    Ok(reservation) => reservation,
                    Err(limit) => return (total, limit),
                };
                tokio::task::yield_now().await;
                let output_tokens = reservation.max_output.unwrap_or(5_000);
                let mut usage = Usage { input_tokens: 1_000, output_tokens, requests: 1, ..Usage::default() };
                usage.cost_usd = price.map(|price| price.of(&usage));
                reservation.settle(&usage);
                total += usage;
            }
        };
        let mut results = futures_util::future::join_all([(); 4].map(|()| worker())).await;
        let (mut total, limit) = results.remove(0);
        results.into_iter().filter(|(usage, _)| usage.requests > 0).for_each(|(usage, _)| total += usage);
        (total, limit)
    }

    #[tokio::test]
    async fn four_workers_use_a_dollar_up_and_no_more() {
        let price = Price { input: 3.0, output: 15.0, ..Price::default() };
        let (usage, limit) = spend(Budget::new(Some(1.0), Some(1_000_000)), Some(price)).await;
        assert!((0.99..=1.0).contains(&usage.cost_usd.unwrap()) && limit == "$1", "{usage:?}");
    }

    #[tokio::test]
    async fn without_a_price_the_tokens_are_the_limit() {
        let (usage, limit) = spend(Budget::new(Some(1.0), Some(100_000)), None).await;
        assert_eq!((usage.total_tokens(), limit.as_str()), (100_000, "100000 tokens"));
    }
}
