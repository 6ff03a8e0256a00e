//! A board that lives in your own program: `cargo run --example fleet -- "fix the date parser" "add --quiet"`

use std::sync::Arc;

use git_agent::Failure;
use git_agent::fleet::{Board, BoxFuture, Fleet, FleetOptions, Item, Listing, Result, Worked};

struct Arguments(Arc<Listing>);

impl Board for Arguments {
    fn name(&self) -> String {
        "the arguments".into()
    }

    fn read(&self) -> BoxFuture<'_, Result<Arc<Listing>>> {
        Box::pin(async { Ok(self.0.clone()) })
    }

    fn worked<'b>(&'b self, result: &'b Worked) -> BoxFuture<'b, ()> {
        let place = result.pull.as_ref().or(result.branch.as_ref()).or(result.reason.as_ref());
        Box::pin(async move { println!("{}: {} {}", result.title, result.outcome, place.map_or("", String::as_str)) })
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::result::Result<(), Failure> {
    let items = std::env::args().skip(1).map(|title| Item { title, ..Item::default() }).collect();
    let board = Arc::new(Arguments(Arc::new(Listing { items, ..Listing::default() })));
    let fleet = Fleet::new(FleetOptions { custom_boards: vec![board], budget_usd: Some(1.0), ..Default::default() })?;
    fleet.run().await.map(drop)
}
