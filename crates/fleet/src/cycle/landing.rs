//! The merge queue as a part of the cycle, and by itself.

use super::Cycle;
use crate::land::Lander;
use crate::{Landing, Result, Rule};

impl Cycle {
    /// Lands what `rule` allows, and puts that on the agents' records. It asks no model.
    pub async fn land(mut self, rule: Rule) -> Result<Landing> {
        self.shift.land = Some(rule);
        let survey = self.look().await?;
        self.settle(survey, false).await?;
        let (mut landing, result) = self.lander(rule).land().await;
        self.take_in_landing(&landing).await;
        self.reflect(0, jiff::Timestamp::now()).await;
        match result {
            Err(why) if landing.landed.is_empty() && landing.returned.is_empty() => return Err(why),
            result => landing.stopped = result.err().map(|why| why.one_line()).or(landing.stopped),
        }
        Ok(landing)
    }

    pub(super) fn lander(&self, rule: Rule) -> Lander {
        Lander::new(self.fleet.clone(), self.host.clone(), rule)
    }

    pub(super) async fn take_in_landing(&mut self, landing: &Landing) {
        self.report.landed.extend(landing.landed.iter().cloned());
        self.report.returned.extend(landing.returned.iter().cloned());
        let surveyed = if landing.commit.is_some() { self.fleet.survey().await } else { return };
        let Some(survey) = self.heed(surveyed) else { return };
        for project in self.fleet.projects().await {
            self.wind_up(&project, &survey).await;
        }
    }
}
