//! The hours of the day in which tasks are started.

use std::str::FromStr;

use jiff::Timestamp;

/// In UTC. The end is not included, and may lie past midnight.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Hours(Option<(i64, i64)>);

impl FromStr for Hours {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let hour = |text: &str| text.trim().trim_end_matches(":00").parse().ok().filter(|hour| (0..=24).contains(hour));
        match text.split_once(['-', '–']).and_then(|(from, to)| hour(from).zip(hour(to))) {
            _ if text.trim().eq_ignore_ascii_case("always") => Ok(Self(None)),
            Some((from, to)) if from != to => Ok(Self(Some((from, to)))),
            _ => Err("`always`, or two different hours in UTC, such as 9-17 or 22-6"),
        }
    }
}

impl Hours {
    /// Why no task may be started, if none may.
    pub(super) fn closed(self, now: Timestamp) -> Option<String> {
        let ((from, to), hour) = (self.0?, now.as_second().rem_euclid(86_400) / 3_600);
        let is_open = if from < to { (from..to).contains(&hour) } else { hour >= from || hour < to };
        (!is_open).then(|| format!("it is outside work_hours ({from}-{to} UTC)"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_is_left_out_and_a_night_shift_passes_midnight() {
        let open = |hours: &str| -> Vec<i64> {
            let hours: Hours = hours.parse().unwrap();
            (0..24).filter(|hour| hours.closed(Timestamp::from_second(hour * 3_600 + 59).unwrap()).is_none()).collect()
        };
        assert_eq!((open("9-12"), open("22:00 - 2")), (vec![9, 10, 11], vec![0, 1, 22, 23]));
        assert_eq!((open("Always").len(), open("0-24").len()), (24, 24));
        assert!(["9", "9-9", "9-25", "9:30-17"].iter().all(|text| text.parse::<Hours>().is_err()));
    }
}
