//! A signature's course over time.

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

/// How often a signature occurred.
#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = SignatureCourse)]
pub struct Course {
    /// How many runs failed with it.
    pub job_count: i64,
    pub first_seen: Option<DateTime<Utc>>,
    pub last_seen: Option<DateTime<Utc>>,
    /// The first day of `trend`.
    pub trend_from: NaiveDate,
    /// Its failures on each day.
    pub trend: Vec<u32>,
}

impl Course {
    pub fn new<'a>(period: &Period, totals: impl IntoIterator<Item = &'a SignatureDay>) -> Self {
        let trend = vec![0; period.day_count() as usize];
        let mut course =
            Self { job_count: 0, first_seen: None, last_seen: None, trend_from: period.first_day, trend };
        for total in totals {
            course.job_count += total.failures;
            course.first_seen = course.first_seen.into_iter().chain([total.first_seen]).min();
            course.last_seen = course.last_seen.max(Some(total.last_seen));
            if let Some(day) = total.day {
                // Where clusters' zones differ, one may be a day ahead.
                let place = (day - period.first_day).num_days().min(i64::from(period.day_count()) - 1);
                course.trend[place as usize] += total.failures as u32;
            }
        }
        course
    }

    pub fn status(&self, muted: bool, resolved_at: Option<DateTime<Utc>>, newest: DateTime<Utc>) -> Status {
        match resolved_at {
            _ if muted => Status::Muted,
            Some(resolved) if self.last_seen > Some(resolved) => Status::BackAgain,
            Some(_) => Status::Resolved,
            None if self.first_seen > Some(newest - NEW_FOR) => Status::New,
            None => Status::Ongoing,
        }
    }
}
