//! The figures that centres report upward, each with its definition and its trend.

use chrono::NaiveDate;
use itertools::Itertools;
use serde::Serialize;
use sqlx::PgPool;
use utoipa::ToSchema;

use super::advice::Advice;
use super::{FEWEST_FOR_RATE, hours, median};
use crate::base::error::Result;
use crate::base::period::Period;
use crate::base::text::format::{count, duration, number, percent};
use crate::cases::read::Case;
use crate::clusters::Cluster;
use crate::jobs::totals;
use crate::jobs::totals::Losses;

const JOB_SIZES: [usize; 5] = [1, 8, 64, 512, 4096];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = FigureUnit)]
pub enum Unit {
    Number,
    /// From 0 to 1.
    Share,
    Hours,
}

#[derive(Serialize, ToSchema)]
pub struct Figure {
    /// `failure_rate`, `share_lost`, `time_to_detect`, `time_to_repair`, or as in `time_to_failure_64`.
    pub id: String,
    pub name: String,
    pub definition: &'static str,
    pub unit: Unit,
    /// Of the whole period.
    #[serde(flatten)]
    pub reading: Reading,
    /// Of each stretch.
    pub trend: Vec<Reading>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = FigureReading)]
pub struct Reading {
    /// Null where there is too little to go on.
    pub value: Option<f64>,
    /// The counts that it rests on.
    pub basis: String,
}

impl Figure {
    pub fn shown(&self, reading: &Reading) -> String {
        match (reading.value, self.unit) {
            (None, _) => "too few".into(),
            (Some(value), Unit::Number) => number(value),
            (Some(value), Unit::Share) => percent(value, 1),
            (Some(value @ 240.0..), Unit::Hours) => count((value / 24.0).round(), "day"),
            (Some(value), Unit::Hours) => duration(value * 3600.0),
        }
    }
}

/// What ran in some days, and what the system killed of it.
struct Exposure {
    node_hours: f64,
    system: Losses,
    /// There are enough failures, and the jobs that passed are on record too.
    has_rates: bool,
}

impl Exposure {
    fn reading(&self, value: f64) -> Reading {
        let (failures, days) = (self.system.failure_count, (self.node_hours / 24.0).round());
        Reading {
            value: self.has_rates.then_some(value),
            basis: format!("{} in {}", count(failures, "failure"), count(days, "node-day")),
        }
    }
}

struct FailedDay {
    day: NaiveDate,
    failures: i64,
    system_failures: i64,
    system_node_hours: f64,
}

/// The system's failures are the runs that credits list.
async fn failed_days(db: &PgPool, cluster: &Cluster, period: &Period) -> Result<Vec<FailedDay>> {
    let query = sqlx::query_as!(
        FailedDay,
        r#"select day as "day!", sum(failures)::bigint as "failures!", sum(of_system)::bigint as "system_failures!",
                  sum(hours) as "system_node_hours!"
           from (select day, failures, 0 as of_system, 0 as hours from current_failure_days
                 where cluster_id = $1 and day between $2 and $3
                 union all
                 select (at at time zone $6)::date, 0, count(*), sum(held_hours) from credit_lines
                 where cluster_id = $1 and at >= $4 and at < $5 and is_lost group by 1) as days
           group by day"#,
        cluster.id,
        period.first_day,
        period.last_day,
        period.from,
        period.to,
        cluster.time_zone.name(),
    );
    Ok(query.fetch_all(db).await?)
}

/// What failed and what ran on each day.
pub struct Days {
    failed: Vec<FailedDay>,
    work: Vec<totals::Work>,
}

impl Days {
    pub async fn of(db: &PgPool, cluster: &Cluster, period: &Period) -> Result<Self> {
        let failed = failed_days(db, cluster, period).await?;
        Ok(Self { failed, work: totals::work(db, cluster, period.days()).await? })
    }
}

pub fn figures(
    Days { failed, work }: &Days,
    period: &Period,
    stretches: &[Period],
    advice: &Advice,
    cases: &[Case],
    fleet_size: usize,
) -> Vec<Figure> {
    let exposure = |period: &Period| {
        let work = || work.iter().filter(|day| period.days().contains(&day.day));
        let (runs, node_hours) =
            work().fold((0, 0.0), |(runs, hours), day| (runs + day.runs, hours + day.node_hours));
        let failed = || failed.iter().filter(|day| period.days().contains(&day.day));
        let failures: i64 = failed().map(|day| day.failures).sum();
        let system = Losses {
            failure_count: failed().map(|day| day.system_failures).sum(),
            node_hours_lost: failed().fold(0.0, |sum, day| sum + day.system_node_hours),
        };
        let has_rates = system.failure_count >= FEWEST_FOR_RATE as i64 && runs > failures && node_hours > 0.0;
        Exposure { node_hours, system, has_rates }
    };
    let figure = |id: &str, name: &str, unit, definition, read: &dyn Fn(&Period) -> Reading| Figure {
        id: id.into(),
        name: name.into(),
        definition,
        unit,
        reading: read(period),
        trend: stretches.iter().map(read).collect(),
    };
    let middle = |hours: Vec<f64>, noun| Reading { basis: count(hours.len(), noun), value: median(hours) };
    let mut figures = vec![
        figure(
            "failure_rate",
            "System failures per 1,000 node-days",
            Unit::Number,
            "Runs whose blame is the system's, over the node-days that all runs held.",
            &|period| {
                let it = exposure(period);
                it.reading(24_000.0 * it.system.failure_count as f64 / it.node_hours)
            },
        ),
        figure(
            "share_lost",
            "Share of node-hours lost",
            Unit::Share,
            "The whole node-hours of those runs, over those of all runs.",
            &|period| {
                let it = exposure(period);
                let basis = format!(
                    "{} of {}",
                    number(it.system.node_hours_lost),
                    count(it.node_hours.round(), "node-hour")
                );
                Reading { basis, ..it.reading(it.system.node_hours_lost / it.node_hours) }
            },
        ),
        figure(
            "time_to_detect",
            "Time to detect",
            Unit::Hours,
            "The median time from a finding's first failure to its being raised.",
            &|period| {
                let named = advice.findings.iter().filter(|it| !it.is_older && period.contains(it.named_at));
                middle(named.map(|finding| hours(finding.first_seen, finding.named_at)).collect(), "finding")
            },
        ),
        figure(
            "time_to_repair",
            "Time to repair",
            Unit::Hours,
            "The median time from a hardware drain to the repair or return, among those that have ended.",
            &|period| {
                let outages = cases.iter().flat_map(Case::hardware_outages);
                let ended =
                    outages.filter_map(|it| Some(hours(it.from, it.to.filter(|&to| period.contains(to))?)));
                middle(ended.collect_vec(), "outage")
            },
        ),
    ];
    figures.extend(JOB_SIZES.into_iter().filter(|&size| size <= fleet_size.max(1)).map(|size| {
        figure(
            &format!("time_to_failure_{size}"),
            &format!("Expected time to failure on {}", count(size, "node")),
            Unit::Hours,
            "Node-hours run for each system failure, over the job's nodes.",
            &|period| {
                let it = exposure(period);
                it.reading(it.node_hours / it.system.failure_count as f64 / size as f64)
            },
        )
    }));
    figures
}
