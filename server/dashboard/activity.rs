//! Failures and lost node-hours over time, and whether uploads are still arriving.

use chrono::{DateTime, NaiveDate, TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_ingest::blame::Blame;
use rapsheet_ingest::diagnosis::Domain;
use serde::Serialize;
use strum::VariantArray;
use utoipa::ToSchema;

use crate::base::error::{Error, Result};
use crate::base::period::Period;
use crate::clusters::Cluster;
use crate::dashboard::Sources;
use crate::jobs::totals::{Loss, Losses};
use crate::jobs::{arrivals, runs, totals};

const MOST_DAYS: u16 = 180;
const LEAST_PATIENCE: TimeDelta = TimeDelta::hours(2);
const MOST_PATIENCE: TimeDelta = TimeDelta::days(7);

/// The days up to the cluster's newest job.
#[derive(Debug, Serialize, ToSchema)]
pub struct Activity {
    /// In the cluster's zone, oldest first.
    pub days: Vec<NaiveDate>,
    pub job_count: i64,
    /// Each domain that has a failure.
    pub domains: Vec<DomainLosses>,
    /// Each blame that has a failure.
    pub blames: Vec<BlameLosses>,
    /// The same number of days before these.
    pub before: ActivityTotals,
    #[serde(flatten)]
    pub totals: ActivityTotals,
    pub computed_at: DateTime<Utc>,
}

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct ActivityTotals {
    pub failure_count: i64,
    pub node_hours_lost: f64,
    /// Of those, the part whose blame is `system`.
    pub node_hours_lost_to_system: f64,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct BlameLosses {
    pub blame: Blame,
    pub failure_count: i64,
    pub node_hours_lost: f64,
}

/// A value for each of `days`.
#[derive(Debug, Serialize, ToSchema)]
pub struct DomainLosses {
    pub domain: Domain,
    pub failures: Vec<i64>,
    pub node_hours: Vec<f64>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Uploads {
    /// When a new run last reached this server.
    pub last_received_at: Option<DateTime<Utc>>,
    pub newest_job_at: Option<DateTime<Utc>>,
    /// Nothing has arrived for twice the longest pause between recent jobs: two hours at least, and a
    /// week at most.
    pub stalled: bool,
}

pub async fn uploads(sources: &Sources, cluster: &Cluster) -> Result<Uploads> {
    let arrivals = arrivals::arrivals(&sources.db, cluster).await?;
    let usual = arrivals.longest_pause_seconds.map(|pause| TimeDelta::seconds(pause as i64));
    let patience = usual.map_or(MOST_PATIENCE, |usual| (usual * 2).clamp(LEAST_PATIENCE, MOST_PATIENCE));
    Ok(Uploads {
        last_received_at: arrivals.last_received,
        newest_job_at: runs::newest(&sources.db, &[cluster.id]).await?,
        stalled: arrivals.last_received.is_some_and(|last| Utc::now() - last > patience),
    })
}

pub async fn activity(sources: &Sources, cluster: &Cluster, days: u16) -> Result<Activity> {
    if !(1..=MOST_DAYS).contains(&days) {
        return Err(Error::BadInput(format!("`days` must be from 1 to {MOST_DAYS}")));
    }
    let (computed_at, zone) = (Utc::now(), cluster.time_zone);
    let to = runs::newest(&sources.db, &[cluster.id]).await?.unwrap_or(computed_at);
    let period = Period::up_to(to, days, zone);
    let losses = totals::losses(&sources.db, cluster, period.previous().first_day..=period.last_day).await?;
    let (losses, earlier): (Vec<_>, Vec<_>) =
        losses.into_iter().partition(|loss| loss.day >= period.first_day);
    let days = period.first_day.iter_days().take(days.into()).collect_vec();
    Ok(Activity {
        job_count: totals::run_count(&sources.db, cluster, period.days()).await?,
        domains: Domain::VARIANTS
            .iter()
            .filter_map(|&domain| DomainLosses::new(domain, &days, &losses))
            .collect(),
        blames: Blame::VARIANTS.iter().filter_map(|&blame| BlameLosses::new(blame, &losses)).collect(),
        days,
        before: ActivityTotals::new(&earlier),
        totals: ActivityTotals::new(&losses),
        computed_at,
    })
}

impl ActivityTotals {
    fn new(losses: &[Loss]) -> Self {
        let Losses { failure_count, node_hours_lost } = Losses::sum(losses, |_| true);
        let node_hours_lost_to_system =
            Losses::sum(losses, |loss| loss.blame == Blame::System).node_hours_lost;
        Self { failure_count, node_hours_lost, node_hours_lost_to_system }
    }
}

impl BlameLosses {
    fn new(blame: Blame, losses: &[Loss]) -> Option<Self> {
        let Losses { failure_count, node_hours_lost } = Losses::sum(losses, |loss| loss.blame == blame);
        (failure_count > 0).then_some(Self { blame, failure_count, node_hours_lost })
    }
}

impl DomainLosses {
    fn new(domain: Domain, days: &[NaiveDate], losses: &[Loss]) -> Option<Self> {
        let mut series = Self { domain, failures: vec![0; days.len()], node_hours: vec![0.0; days.len()] };
        for loss in losses.iter().filter(|loss| loss.domain == domain) {
            if let Ok(day) = days.binary_search(&loss.day) {
                series.failures[day] += loss.failures;
                series.node_hours[day] += loss.node_hours;
            }
        }
        (series.failure_count() > 0).then_some(series)
    }

    pub fn failure_count(&self) -> i64 {
        self.failures.iter().sum()
    }

    pub fn node_hours_lost(&self) -> f64 {
        self.node_hours.iter().sum()
    }
}
