//! Measures agents on a project's own history. Knows nothing of flags, terminals or how an agent is put together.

mod case;
mod contest;
mod history;
mod statistics;

pub use case::EvalCase;
pub use contest::{Attempt, Contender, Contest, Player};
pub use history::{Sieve, cases};
pub use statistics::{Comparison, Difference, Estimate, Standing};
