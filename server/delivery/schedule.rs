//! When the report is mailed.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, Datelike, Days, NaiveTime, Utc, Weekday};
use chrono_tz::Tz;
use sqlx::PgPool;

use super::destinations::Destination;
use super::{DeliveryMessage, outbox};
use crate::base::error::{Error, Result};
use crate::base::time::instant;
use crate::clusters::Cluster;
use crate::report::Period;

/// A moment of each week on a cluster's clocks.
pub struct Schedule {
    day: Weekday,
    time: NaiveTime,
}

/// Queues the report whose time came last, so one that fell due while no server ran is still sent.
pub async fn queue(db: &PgPool, cluster: &Cluster, destinations: &[&Destination]) -> Result<()> {
    for destination in destinations {
        let Some(schedule) = &destination.settings.report else { continue };
        let due = schedule.parse::<Schedule>()?.latest(Utc::now(), cluster.time_zone);
        if due > destination.created_at.max(cluster.created_at) {
            let week = Period::week_of(due, cluster.time_zone).previous().name;
            let key = format!("report {} {week}", cluster.name);
            let message = DeliveryMessage::Report { cluster: cluster.name.to_string(), week };
            outbox::add(db, destination.id, &key, &message).await?;
        }
    }
    Ok(())
}

impl Schedule {
    fn latest(&self, now: DateTime<Utc>, zone: Tz) -> DateTime<Utc> {
        let today = now.with_timezone(&zone).date_naive();
        let day = today - Days::new(today.weekday().days_since(self.day).into());
        let moments = [day, day - Days::new(7)].map(|day| instant(day.and_time(self.time), zone));
        moments.into_iter().find(|&moment| moment <= now).unwrap_or_default()
    }
}

impl FromStr for Schedule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = |(day, time): (&str, &str)| {
            Some(Self { day: day.parse().ok()?, time: time.trim().parse().ok()? })
        };
        text.trim().split_once(' ').and_then(parse).ok_or_else(|| {
            Error::BadInput(format!(
                "{text:?} is no time for the report: give a day and a time, as in Mon 07:00"
            ))
        })
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.day, self.time.format("%H:%M"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_time_follows_the_clusters_clocks() {
        for (schedule, now, expected) in [
            ("Mon 07:00", "2026-03-23T06:00:00Z", "2026-03-23T06:00:00Z"),
            ("monday 7:00", "2026-03-30T04:59:59Z", "2026-03-23T06:00:00Z"),
            ("Mon 07:00", "2026-04-02T00:00:00Z", "2026-03-30T05:00:00Z"),
            ("Sun 02:30", "2026-03-29T12:00:00Z", "2026-03-29T01:30:00Z"),
            ("Sun 02:30", "2026-10-25T12:00:00Z", "2026-10-25T00:30:00Z"),
        ] {
            let latest =
                schedule.parse::<Schedule>().unwrap().latest(now.parse().unwrap(), Tz::Europe__Zurich);
            assert_eq!(latest, expected.parse::<DateTime<Utc>>().unwrap(), "{schedule} at {now}");
        }
    }
}
