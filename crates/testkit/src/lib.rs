//! A scripted model, temporary repositories and real servers. For tests only; it shares no code with the product.

mod model;
mod processes;
mod project;
mod relay;
mod servers;

pub use model::{Latch, Received, ScriptedModel, Step, call, calls, delta, say, shell};
pub use processes::{marker, running, wait_until};
pub use project::Project;
pub use relay::Relay;
pub use servers::{Gitea, Server, installed};

/// Property tests that are quick and give the same cases on every run.
pub fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(20_270_104);
    proptest::test_runner::Config { cases: 128, rng_seed, failure_persistence: None, ..Default::default() }
}
