//! Tasks landed, time to land, and spend, by day.

use agent_fleet::overview::Chronicle;
use agent_fleet::{Spend, Status};
use axum::Json;
use axum::extract::{Query, State};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Shared;

const DAY: i64 = 24 * 60 * 60;

#[derive(serde::Deserialize)]
pub struct Span {
    days: Option<u32>,
    /// The viewer's time zone, in minutes east of UTC.
    #[serde(default)]
    offset: i16,
}

#[derive(Clone, Default)]
struct Tally {
    landed: usize,
    /// From the first claim to the landing, where that is known.
    seconds: Vec<i64>,
    spent: Spend,
}

impl Tally {
    fn row(mut self) -> Value {
        self.seconds.sort_unstable();
        let middle = |at: usize| self.seconds.get(at / 2).copied();
        let count = self.seconds.len();
        let median = middle(count.saturating_sub(1)).zip(middle(count)).map(|(low, high)| low.midpoint(high));
        json!({"landed": self.landed, "median_seconds": median, "spent": self.spent})
    }
}

/// A task's spend counts on the day that it landed, or else last changed.
pub async fn show(State(site): Shared, Query(Span { days, offset }): Query<Span>) -> Json<Value> {
    let (now, count) = (site.now(), days.unwrap_or(30).clamp(1, Chronicle::DAYS) as usize);
    let day_of = |time: Timestamp| (time.as_second() + i64::from(offset) * 60).div_euclid(DAY);
    let first = day_of(Timestamp::now()) + 1 - count as i64;
    let landed = now.landed.iter().map(|it| (it.at, it.spent, Some(it.started)));
    let open =
        now.tasks.iter().enumerate().filter(|(at, it)| it.status != Status::Done || now.landing_of(*at).is_none());
    let (mut by_day, mut total) = (vec![Tally::default(); count], Tally::default());
    for (time, spent, landing) in landed.chain(open.filter_map(|(_, it)| Some((it.changed?, it.spent, None)))) {
        let Some(day) = usize::try_from(day_of(time) - first).ok().and_then(|at| by_day.get_mut(at)) else { continue };
        for tally in [day, &mut total] {
            (tally.landed, tally.spent) = (tally.landed + usize::from(landing.is_some()), tally.spent + spent);
            tally.seconds.extend(landing.flatten().map(|started| time.duration_since(started).as_secs().max(0)));
        }
    }
    let dated = |(tally, day): (Tally, i64)| {
        let mut row = tally.row();
        row["date"] = Timestamp::from_second(day * DAY).unwrap_or_default().strftime("%F").to_string().into();
        row
    };
    let days = Value::from_iter(by_day.into_iter().zip(first..).map(dated));
    Json(json!({"days": days, "total": total.row(), "budget": site.options.budget}))
}
