//! How our advice has turned out on a cluster, and the figures that centres report upward.

mod advice;
mod reliability;
mod replay;

use chrono::{DateTime, Utc};
use reliability::Figure;
pub use reliability::Unit;
pub use replay::replay_all;
use serde::Serialize;
use utoipa::ToSchema;

use self::advice::Advice;
use super::read::Case;
use super::{Cases, credits};
use crate::assessments::Freshness;
use crate::base::error::Result;
use crate::base::period::Period;
use crate::clusters::Cluster;
use crate::jobs::runs;

/// The quarter is shown as three stretches of so many days.
const STRETCH_DAYS: u16 = 30;
/// Fewer events than these give no rate, and no median.
const FEWEST_FOR_RATE: usize = 10;
const FEWEST_FOR_MEDIAN: usize = 5;

#[derive(Serialize, ToSchema)]
pub struct Scorecard {
    /// 90 days.
    pub period: Period,
    /// Moments of the period that the worker has yet to judge. Until it has, `advice` is incomplete.
    pub moments_left: usize,
    pub advice: Advice,
    /// The three stretches of 30 days that each figure's trend covers, oldest first.
    pub stretches: Vec<Period>,
    pub figures: Vec<Figure>,
}

/// So many of so many.
#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
pub struct Tally {
    pub count: usize,
    pub of: usize,
    /// From 0 to 1. Null for fewer than ten.
    pub share: Option<f64>,
}

impl Tally {
    fn new(count: usize, of: usize) -> Self {
        Self { count, of, share: (of >= FEWEST_FOR_RATE).then(|| count as f64 / of as f64) }
    }
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let count = values.len();
    (count >= FEWEST_FOR_MEDIAN).then(|| f64::midpoint(values[(count - 1) / 2], values[count / 2]))
}

fn hours(from: DateTime<Utc>, to: DateTime<Utc>) -> f64 {
    (to - from).as_seconds_f64() / 3600.0
}

impl Cases {
    /// Of the quarter that ends on the day of `to`, or else with the newest job. A current one waits until all
    /// of it is replayed.
    pub async fn scorecard(
        &self,
        cluster: &Cluster,
        to: Option<DateTime<Utc>>,
        freshness: Freshness,
    ) -> Result<Scorecard> {
        let fleet_size = self.catch_up(cluster, freshness).await?.window.fleet_size;
        credits::lines::catch_up(&self.db, freshness).await?;
        let period = self.quarter(cluster, to).await?;
        let judge_advice = async {
            let cases = self.alive_at(cluster, period.from).await?;
            if freshness == Freshness::Current {
                self.replay(cluster, &period, &cases).await?;
            }
            let (replays, moments_left) = self.replays(cluster, &period, &cases).await?;
            let directory = self.names.directory(&self.db, cluster).await?;
            let advice = advice::of(&self.db, cluster, &directory, &period, &replays, &cases).await?;
            Ok((cases, advice, moments_left))
        };
        let ((cases, advice, moments_left), days) =
            tokio::try_join!(judge_advice, reliability::Days::of(&self.db, cluster, &period))?;
        let last = Period::up_to(period.last_moment(), STRETCH_DAYS, cluster.time_zone);
        let stretches = vec![last.previous().previous(), last.previous(), last];
        let figures = reliability::figures(&days, &period, &stretches, &advice, &cases, fleet_size);
        Ok(Scorecard { period, moments_left, advice, stretches, figures })
    }

    async fn quarter(&self, cluster: &Cluster, to: Option<DateTime<Utc>>) -> Result<Period> {
        let newest = runs::newest(&self.db, &[cluster.id]).await?;
        let end = to.or(newest).unwrap_or_else(Utc::now).clamp(DateTime::UNIX_EPOCH, Utc::now());
        Ok(Period::up_to(end, 3 * STRETCH_DAYS, cluster.time_zone))
    }
}

impl Case {
    /// When it was taken out of service for a fault of its hardware.
    fn hardware_outages(&self) -> impl Iterator<Item = &super::record::Outage> {
        self.record.progress.outages.iter().filter(|_| self.record.progress.is_hardware)
    }
}
