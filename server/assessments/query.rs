use chrono::{DateTime, TimeDelta, Utc};
use chrono_tz::Tz;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::base::error::{Error, Result};
use crate::base::time::TimeBound;

pub const DEFAULT_DAYS: u32 = 60;
const MAX_DAYS: u32 = 3660;

/// Which window to assess. Extract it as a `Query` of its own.
#[derive(Debug, Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Query {
    /// The window's end: a time, or a date for the end of that day in the cluster's zone. Later jobs
    /// and events are left out. By default the cluster's newest job or fault.
    #[serde(default, deserialize_with = "TimeBound::unless_blank")]
    #[param(value_type = Option<String>)]
    pub to: Option<TimeBound>,
    /// Its length: 60 unless given, and at most 3,660.
    #[param(minimum = 1)]
    pub days: Option<u32>,
    /// Permits an answer that was computed up to this many seconds ago.
    pub max_age: Option<u64>,
}

/// What tells the assessments of one cluster apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Extent {
    pub to: Option<DateTime<Utc>>,
    pub days: u32,
}

impl Extent {
    /// The one that the exclude list, alerts and most pages show.
    pub fn is_usual(self) -> bool {
        self == Self { to: None, days: DEFAULT_DAYS }
    }
}

impl Query {
    pub(super) fn extent(&self, zone: Tz) -> Result<Extent> {
        let to = self.to.map(|to| to.end(zone, TimeDelta::seconds(1)));
        match self.days.unwrap_or(DEFAULT_DAYS) {
            days @ 1..=MAX_DAYS => Ok(Extent { to, days }),
            _ => Err(Error::BadInput(format!("`days` must be from 1 to {MAX_DAYS}"))),
        }
    }
}
