//! Local times, and what `from` and `to` mean, wherever they are asked for.

use std::str::FromStr;

use chrono::{
    DateTime, Datelike, Days, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeDelta, TimeZone, Utc,
};
use chrono_tz::Tz;
use serde::{Deserialize, Deserializer, de};

use super::params;

/// When a zone's clocks show this time. Of a time that they repeat, it is the first. One that they skip is
/// read as if they had not changed yet.
pub fn instant(local: NaiveDateTime, zone: Tz) -> DateTime<Utc> {
    match local.and_local_timezone(zone).earliest() {
        Some(at) => at.to_utc(),
        None => (local - zone.offset_from_utc_datetime(&(local - Days::new(1))).fix()).and_utc(),
    }
}

pub fn day_start(day: NaiveDate, zone: Tz) -> DateTime<Utc> {
    instant(day.and_time(NaiveTime::MIN), zone)
}

/// One end of a stretch of time.
#[derive(Debug, Clone, Copy)]
pub enum TimeBound {
    /// The whole of this day in the cluster's zone.
    Day(NaiveDate),
    Moment(DateTime<Utc>),
}

impl TimeBound {
    pub fn start(self, zone: Tz) -> DateTime<Utc> {
        match self {
            Self::Day(day) => day_start(day, zone),
            Self::Moment(moment) => moment,
        }
    }

    /// A day ends `short_by` before the next one starts, for a reader that includes the end.
    pub fn end(self, zone: Tz, short_by: TimeDelta) -> DateTime<Utc> {
        match self {
            Self::Day(day) => day_start(day + Days::new(1), zone) - short_by,
            Self::Moment(moment) => moment,
        }
    }

    /// For `deserialize_with`. A form sends a blank for a field that was left alone.
    pub fn unless_blank<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Self>, D::Error> {
        params::filled(&String::deserialize(deserializer)?)
            .map(str::parse)
            .transpose()
            .map_err(de::Error::custom)
    }
}

impl FromStr for TimeBound {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text.parse::<NaiveDate>(), params::moment(text)) {
            (Ok(day), _) if (1..=9999).contains(&day.year()) => Ok(Self::Day(day)),
            (_, Some(moment)) if (1..=9999).contains(&moment.year()) => Ok(Self::Moment(moment)),
            _ => Err("give a date or a time with its zone, as in 2026-01-31 or 2026-01-31T14:05:00Z"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_local_time_has_one_instant() {
        for (local, zone, expected) in [
            ("2026-07-01T12:00:00", Tz::Europe__Zurich, "2026-07-01T10:00:00Z"),
            ("2026-03-29T02:30:00", Tz::Europe__Zurich, "2026-03-29T01:30:00Z"),
            ("2026-10-25T02:30:00", Tz::Europe__Zurich, "2026-10-25T00:30:00Z"),
            ("2024-09-08T00:00:00", Tz::America__Santiago, "2024-09-08T04:00:00Z"),
        ] {
            assert_eq!(
                instant(local.parse().unwrap(), zone),
                expected.parse::<DateTime<Utc>>().unwrap(),
                "{local}"
            );
        }
    }
}
