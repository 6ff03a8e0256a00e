//! The fleet as a person looks at it: what has landed, what became of one task, and who is there. It only reads.

mod chronicle;
mod roster;
mod story;

pub use chronicle::{Chronicle, Landed};
pub use roster::{Peer, Quarters, roster};
pub use story::{Moment, Story};
