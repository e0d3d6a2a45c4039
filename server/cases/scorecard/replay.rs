//! What rapsheet would have said at past moments, from only what had happened by each.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use chrono::{DateTime, Days, NaiveDate, SubsecRound, TimeDelta, Utc};
use itertools::{Itertools, chain};
use rapsheet_findings::Component;
use serde::{Deserialize, Serialize};
use sqlx::types::Json;

use crate::assessments::{DEFAULT_DAYS, Finding, Freshness, Query};
use crate::base::error::Result;
use crate::base::period::Period;
use crate::base::time::{TimeBound, day_start};
use crate::cases::read::Case;
use crate::cases::{Cases, Source};
use crate::clusters;
use crate::clusters::Cluster;
use crate::nodes::Directory;

/// Beyond so many of the newest, a drain or a naming is judged by the end of the day before.
const MOST_EXTRA_MOMENTS: usize = 200;
const REST: Duration = Duration::from_secs(600);
const WINDOW: Days = Days::new(DEFAULT_DAYS as u64);
const SECOND: TimeDelta = TimeDelta::seconds(1);
/// A day in which the clocks go back.
const LONGEST_DAY: TimeDelta = TimeDelta::hours(25);

/// A finding at one moment.
#[derive(Serialize, Deserialize)]
pub struct Sighting {
    pub name_ids: Vec<i32>,
    pub first_seen: DateTime<Utc>,
    pub last_seen: DateTime<Utc>,
    #[serde(default)]
    pub components: Vec<Component>,
    /// The failed runs behind it that may be new since the moment before.
    pub runs: Vec<(i64, DateTime<Utc>)>,
}

pub struct Replay {
    pub at: DateTime<Utc>,
    pub findings: Json<Vec<Sighting>>,
}

/// The worker's round. It starts with its rest, so that a server that has just started has other work first.
pub async fn replay_all(cases: Cases) -> Result<()> {
    tokio::time::timeout(REST, cases.replay_wanted.notified()).await.ok();
    let mut outcome = Ok(());
    for cluster in clusters::all(&cases.db).await? {
        let replayed = async {
            cases.catch_up(&cluster, Freshness::Stored).await?;
            let period = cases.quarter(&cluster, None).await?;
            // The weekly report's quarter starts a few days earlier.
            let last_week = Period::week_of(period.last_moment(), cluster.time_zone).previous();
            for period in [period, cases.quarter(&cluster, Some(last_week.last_moment())).await?] {
                cases.replay(&cluster, &period, &cases.alive_at(&cluster, period.from).await?).await?;
            }
            Ok(())
        };
        outcome = outcome.and(replayed.await);
    }
    outcome
}

impl Cases {
    /// Has each moment assessed that has not been, or whose history has changed since.
    pub(super) async fn replay(&self, cluster: &Cluster, period: &Period, cases: &[Case]) -> Result<()> {
        let stored = sqlx::query!(
            "select at, fingerprint from replays where cluster_id = $1 and at >= $2 and at < $3",
            cluster.id,
            period.from,
            period.to
        );
        let stored: HashMap<_, _> =
            stored.map(|row| (row.at, row.fingerprint)).fetch_all(&self.db).await?.into_iter().collect();
        let marks = self.marks(cluster, period).await?;
        for at in self.moments(cluster, period, cases).await? {
            let last = at.with_timezone(&cluster.time_zone).date_naive();
            let covered =
                marks.iter().filter(|(day, _)| day.is_none_or(|day| (last - WINDOW..=last).contains(&day)));
            let fingerprint = covered.fold(0_i64, |sum, &(_, mark)| sum.wrapping_add(mark));
            if stored.get(&at) == Some(&fingerprint) {
                continue;
            }
            let query = Query { to: Some(TimeBound::Moment(at)), ..Query::default() };
            let assessment = self.assessments.get(cluster, &query, Freshness::Current).await?;
            let directory = self.names.directory(&self.db, cluster).await?;
            let findings =
                assessment.findings.iter().map(|it| Sighting::new(it, &directory, at)).collect_vec();
            let store = sqlx::query!(
                "insert into replays (cluster_id, at, fingerprint, findings) values ($1, $2, $3, $4)
                 on conflict (cluster_id, at) do update set fingerprint = $3, findings = $4",
                cluster.id,
                at,
                fingerprint,
                Json(findings) as _,
            );
            store.execute(&self.db).await?;
        }
        Ok(())
    }

    /// Those that are stored, oldest first, and how many are not.
    pub(super) async fn replays(
        &self,
        cluster: &Cluster,
        period: &Period,
        cases: &[Case],
    ) -> Result<(Vec<Replay>, usize)> {
        let moments = Vec::from_iter(self.moments(cluster, period, cases).await?);
        let query = sqlx::query_as!(
            Replay,
            r#"select at, findings as "findings: Json<Vec<Sighting>>" from replays
               where cluster_id = $1 and at = any($2) order by at"#,
            cluster.id,
            &moments,
        );
        let replays = query.fetch_all(&self.db).await?;
        let left = moments.len() - replays.len();
        Ok((replays, left))
    }

    /// For each day that the period's windows cover, a number that changes with its history. The topology has
    /// no day.
    async fn marks(&self, cluster: &Cluster, period: &Period) -> Result<Vec<(Option<NaiveDate>, i64)>> {
        let query = sqlx::query!(
            r#"select day, sum(mark)::bigint as "mark!"
               from (select day, runs as mark from current_run_days where cluster_id = $1
                     union all
                     select day, failures * hashtext(signature_id) from current_failure_days where cluster_id = $1
                     union all
                     select (at at time zone $5)::date, hashtext(id::text) from node_events
                     where cluster_id = $1 and kind <> 'note' and at >= $2::date - 1 and at < $4
                     union all
                     select (at at time zone $5)::date, hashtext('change' || id) from site_changes where cluster_id = $1
                    ) as marks
               where day between $2 and $3 group by day
               union all
               select null, coalesce(sum(hashtext(name || ' ' || hostlist)), 0) from switches where cluster_id = $1"#,
            cluster.id,
            period.first_day - WINDOW,
            period.last_day,
            period.to,
            cluster.time_zone.name(),
        );
        Ok(query.map(|row| (row.day, row.mark)).fetch_all(&self.db).await?)
    }

    /// The end of each day on which something failed, the second before each hardware drain, and when each
    /// case was named.
    async fn moments(
        &self,
        cluster: &Cluster,
        period: &Period,
        cases: &[Case],
    ) -> Result<BTreeSet<DateTime<Utc>>> {
        let zone = cluster.time_zone;
        let days = sqlx::query_scalar!(
            r#"select day as "day!" from current_failure_days where cluster_id = $1 and day between $2 and $3
               union
               select day from (select $2::date + generate_series(0, $3::date - $2::date) as day) as days
               where (select true from node_events
                      where cluster_id = $1 and kind = 'fault' and at >= day::timestamp at time zone $4
                        and at < (day + 1)::timestamp at time zone $4
                      order by at limit 1)"#,
            cluster.id,
            period.first_day,
            period.last_day,
            zone.name(),
        );
        let days = days.fetch_all(&self.db).await?;
        let day_ends = days.iter().map(|&day| day_start(day + Days::new(1), zone) - SECOND);
        let drains = cases.iter().flat_map(Case::hardware_outages).map(|outage| outage.from - SECOND);
        let named = cases.iter().filter(|case| case.source != Source::Incident);
        let named = named.filter_map(|case| Some(case.record.evidence.as_ref()?.named_at));
        let is_past = |at: &DateTime<Utc>| (period.from..period.passed_until()).contains(at);
        let extra = chain(drains, named).filter(is_past).k_largest(MOST_EXTRA_MOMENTS);
        Ok(chain(day_ends.filter(is_past), extra).map(|at| at.trunc_subsecs(0)).collect())
    }
}

impl Sighting {
    fn new(finding: &Finding, directory: &Directory, at: DateTime<Utc>) -> Self {
        let recent = finding.runs.iter().filter(|run| at - run.at <= LONGEST_DAY);
        Self {
            name_ids: finding
                .hostlist
                .hosts()
                .filter_map(|name| Some(directory.by_name(&name)?.name_ids[0]))
                .collect(),
            first_seen: finding.first_seen,
            last_seen: finding.last_seen,
            components: finding.components(),
            runs: recent.map(|run| (run.run_id, run.at)).collect(),
        }
    }
}
