//! Turns written times into instants, across changes of daylight saving.

use std::cell::Cell;

use chrono::{DateTime, MappedLocalTime, TimeDelta, Utc};
use chrono_tz::Tz;
use itertools::{Itertools, iproduct};

use super::dates::{self, DateOrder, Written};
use super::fields::{Field, Fields};
use super::{quoted, values};

type Instant = DateTime<Utc>;

/// The instants that a written time can mean, earliest first: none for a missing time, and two in the
/// hour that repeats when clocks go back.
pub type Readings = Vec<Instant>;

pub struct Clock {
    zone: Tz,
    date_order: Option<DateOrder>,
    guesses: Cell<u64>,
    has_used_zone: Cell<bool>,
}

impl Clock {
    pub fn new(zone: Tz, date_order: Option<DateOrder>) -> Self {
        Self { zone, date_order, guesses: Cell::new(0), has_used_zone: Cell::new(false) }
    }

    /// How often a row left it open which of two readings was meant.
    pub fn guesses(&self) -> u64 {
        self.guesses.get()
    }

    pub fn has_used_zone(&self) -> bool {
        self.has_used_zone.get()
    }

    pub fn readings(&self, fields: &Fields, field: Field) -> Result<Readings, String> {
        Ok(fields.read(field, |text| self.parse(text))?.unwrap_or_default())
    }

    pub fn parse(&self, text: &str) -> Result<Readings, String> {
        let local = match dates::parse(text, self.date_order)? {
            Written::Never => return Ok(Vec::new()),
            Written::Instant(instant) => return Ok(vec![instant]),
            Written::Local(local) => local,
        };
        self.has_used_zone.set(true);
        match local.and_local_timezone(self.zone) {
            MappedLocalTime::Single(time) => Ok(vec![time.to_utc()]),
            MappedLocalTime::Ambiguous(first, second) => Ok(vec![first.to_utc(), second.to_utc()]),
            MappedLocalTime::None => Err(format!(
                "{} does not exist in {}, where clocks skipped it: is that the right time zone?",
                quoted(text),
                self.zone
            )),
        }
    }

    /// A row's start and end. In the repeated hour, the readings count that come after the submission,
    /// are in order, and lie as far apart as the elapsed time says.
    pub fn span(
        &self,
        starts: &Readings,
        fields: &Fields,
    ) -> Result<(Option<Instant>, Option<Instant>), String> {
        let ends = self.readings(fields, Field::EndedAt)?;
        let first = (starts.first().copied(), ends.first().copied());
        if starts.len() < 2 && ends.len() < 2 {
            return Ok(first);
        }
        let submitted = self.readings(fields, Field::SubmittedAt).unwrap_or_default().first().copied();
        let elapsed = fields.get(Field::Elapsed).and_then(values::duration);
        let or_missing =
            |readings: &Readings| readings.iter().copied().map(Some).pad_using(1, |_| None).collect_vec();
        let best = iproduct!(or_missing(starts), or_missing(&ends))
            .filter(|&(start, end)| [submitted, start, end].iter().flatten().is_sorted())
            .min_set_by_key(|&(start, end)| match (start, end, elapsed) {
                (Some(start), Some(end), Some(elapsed)) => (end - start - elapsed).abs(),
                _ => TimeDelta::zero(),
            });
        if best.len() != 1 {
            self.guesses.update(|guesses| guesses + 1);
        }
        Ok(best.first().copied().unwrap_or(first))
    }
}
