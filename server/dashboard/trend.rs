//! A signature's trend over time.

use chrono::{DateTime, NaiveDate, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::base::period::Period;
use crate::jobs::totals::SignatureDay;

const NEW_FOR: TimeDelta = TimeDelta::days(7);

/// Where a signature stands, in the order in which it needs attention.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = SignatureStatus)]
pub enum Status {
    /// It was resolved, and a later job met it.
    BackAgain,
    /// First seen within 7 days of the newest job.
    New,
    Ongoing,
    Resolved,
    Muted,
}

impl Status {
    pub fn of(
        muted: bool,
        resolved_at: Option<DateTime<Utc>>,
        last_seen: Option<DateTime<Utc>>,
        is_new: bool,
    ) -> Self {
        match resolved_at {
            _ if muted => Self::Muted,
            Some(resolved) if last_seen > Some(resolved) => Self::BackAgain,
            Some(_) => Self::Resolved,
            None if is_new => Self::New,
            None => Self::Ongoing,
        }
    }
}

/// How often a signature occurred.
#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = SignatureCourse)]
pub struct Trend {
    /// How many runs failed with it.
    pub job_count: i64,
    pub first_seen: Option<DateTime<Utc>>,
    pub last_seen: Option<DateTime<Utc>>,
    /// The first day of `trend`.
    #[serde(rename = "trend_from")]
    pub first_day: NaiveDate,
    /// Its failures on each day.
    #[serde(rename = "trend")]
    pub daily: Vec<u32>,
}

impl Trend {
    pub fn new<'a>(period: &Period, totals: impl IntoIterator<Item = &'a SignatureDay>) -> Self {
        let daily = vec![0; period.day_count() as usize];
        let mut trend =
            Self { job_count: 0, first_seen: None, last_seen: None, first_day: period.first_day, daily };
        for total in totals {
            trend.job_count += total.failures;
            trend.first_seen = trend.first_seen.into_iter().chain([total.first_seen]).min();
            trend.last_seen = trend.last_seen.max(Some(total.last_seen));
            if let Some(day) = total.day {
                // Where clusters' zones differ, one may be a day ahead.
                let place = (day - period.first_day).num_days().min(i64::from(period.day_count()) - 1);
                trend.daily[place as usize] += total.failures as u32;
            }
        }
        trend
    }

    pub fn status(&self, muted: bool, resolved_at: Option<DateTime<Utc>>, newest: DateTime<Utc>) -> Status {
        Status::of(muted, resolved_at, self.last_seen, self.first_seen > Some(newest - NEW_FOR))
    }
}
