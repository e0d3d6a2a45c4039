//! Signatures that fail far more jobs than usual, and not just one user's.

use std::ops::RangeInclusive;

use chrono::{DateTime, TimeDelta, Utc};
use sqlx::PgPool;

use crate::base::database::begin_without_time_limit;
use crate::base::error::Result;
use crate::clusters::Cluster;

/// The usual level is that of so many days before, of which enough must have had jobs.
const USUAL_DAYS: i32 = 28;
const FEWEST_USUAL_DAYS: i64 = 7;
const FEWEST_FAILURES: i64 = 10;
/// Anyone's array can fail a thousand times, so these tests leave out the two users with the most.
const FEWEST_OF_OTHERS: i64 = 4;
const TIMES_USUAL: f64 = 4.0;

/// A signature's failures since some time.
pub struct Count {
    pub id: String,
    pub failures: i64,
    pub users: i64,
    /// Without the two users who had the most.
    failures_of_others: i64,
    pub first_seen: DateTime<Utc>,
    pub last_seen: DateTime<Utc>,
    /// Its mean for a day that had jobs.
    pub usual: f64,
    usual_days: i64,
    /// How many times the usual number of jobs the cluster now runs.
    load: f64,
}

impl Count {
    fn is_spike(&self) -> bool {
        let expected = self.usual * self.load.max(1.0);
        self.usual_days >= FEWEST_USUAL_DAYS
            && self.failures >= FEWEST_FAILURES
            && self.failures_of_others >= FEWEST_OF_OTHERS
            && self.failures_of_others as f64 >= TIMES_USUAL * expected
    }
}

/// The spikes of the day up to `now`. An incident has its own alert, so what failed during one is left out,
/// and so is what arrived after `assessed_at` and may yet prove to be one.
pub async fn find(
    db: &PgPool,
    cluster: &Cluster,
    now: DateTime<Utc>,
    assessed_at: DateTime<Utc>,
    incidents: &[RangeInclusive<DateTime<Utc>>],
) -> Result<Vec<Count>> {
    let since = now - TimeDelta::days(1);
    let (starts, ends): (Vec<_>, Vec<_>) = incidents.iter().map(|span| (*span.start(), *span.end())).unzip();
    let query = sqlx::query_file_as!(
        Count,
        "server/delivery/alerts/spikes.sql",
        cluster.id,
        since,
        since.with_timezone(&cluster.time_zone).date_naive(),
        USUAL_DAYS,
        assessed_at,
        &starts,
        &ends,
    );
    let counts = query.fetch_all(&mut *begin_without_time_limit(db).await?).await?;
    Ok(counts.into_iter().filter(Count::is_spike).collect())
}
