//! The days that a report, a trend or a total covers.

use std::ops::RangeInclusive;

use chrono::{DateTime, Datelike, Days, NaiveDate, TimeDelta, Utc, Weekday};
use chrono_tz::Tz;
use serde::Serialize;
use utoipa::ToSchema;

use crate::base::error::{Error, Result};
use crate::base::time::day_start;

const FORMS: &str =
    "give an ISO week such as 2026-W31, `last`, `this`, or two dates such as 2026-07-01..2026-09-30";
const YEARS: RangeInclusive<i32> = 1970..=9998;
const MOST_DAYS: u32 = 3660;

/// Whole days in the cluster's time zone.
#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = ReportPeriod)]
pub struct Period {
    /// As in `2026-W31` or `2026-07-01..2026-09-30`.
    pub name: String,
    pub first_day: NaiveDate,
    pub last_day: NaiveDate,
    #[schema(value_type = String)]
    pub time_zone: Tz,
    pub from: DateTime<Utc>,
    /// The first moment after it.
    pub to: DateTime<Utc>,
}

impl Period {
    pub fn parse(text: &str, zone: Tz, now: DateTime<Utc>) -> Result<Self> {
        let refuse = |why: String| Error::BadInput(format!("{why}: {FORMS}"));
        let unreadable = || refuse(format!("{text:?} is no week or range of dates"));
        let typed = text.trim().to_lowercase();
        let (first, last) = match (typed.as_str(), typed.split_once("..")) {
            ("this", _) => return Ok(Self::week_of(now, zone)),
            ("last", _) => return Ok(Self::week_of(now, zone).previous()),
            (_, Some((first, last))) => date(first).zip(date(last)).ok_or_else(unreadable)?,
            (_, None) => {
                let (year, week) = year_and_week(&typed).ok_or_else(unreadable)?;
                let day = |weekday| NaiveDate::from_isoywd_opt(year, week, weekday);
                let days = day(Weekday::Mon).zip(day(Weekday::Sun));
                days.ok_or_else(|| refuse(format!("{year} has no week {week}")))?
            }
        };
        match Self::new(first, last, zone) {
            _ if last < first => Err(refuse(format!("{text:?} ends before it starts"))),
            period if period.day_count() > MOST_DAYS => {
                Err(refuse(format!("a report covers at most {MOST_DAYS} days")))
            }
            period => Ok(period),
        }
    }

    /// The ISO week that holds this moment.
    pub fn week_of(moment: DateTime<Utc>, zone: Tz) -> Self {
        let week = moment.with_timezone(&zone).date_naive().week(Weekday::Mon);
        Self::new(week.first_day(), week.last_day(), zone)
    }

    /// So many days, of which the last holds this moment.
    pub fn up_to(moment: DateTime<Utc>, days: u16, zone: Tz) -> Self {
        let last_day = moment.with_timezone(&zone).date_naive();
        Self::new(last_day - Days::new(u64::from(days) - 1), last_day, zone)
    }

    fn new(first_day: NaiveDate, last_day: NaiveDate, time_zone: Tz) -> Self {
        let (from, to) = (day_start(first_day, time_zone), day_start(last_day + Days::new(1), time_zone));
        let range =
            Self { name: format!("{first_day}..{last_day}"), first_day, last_day, time_zone, from, to };
        if range.is_week() { Self { name: first_day.format("%G-W%V").to_string(), ..range } } else { range }
    }

    pub fn is_week(&self) -> bool {
        self.first_day.weekday() == Weekday::Mon && self.day_count() == 7
    }

    pub fn days(&self) -> RangeInclusive<NaiveDate> {
        self.first_day..=self.last_day
    }

    pub fn day_count(&self) -> u32 {
        ((self.last_day - self.first_day).num_days() + 1).try_into().unwrap_or(0)
    }

    /// As many days, just before these.
    pub fn previous(&self) -> Self {
        let length = Days::new(self.day_count().into());
        Self::new(self.first_day - length, self.last_day - length, self.time_zone)
    }

    pub fn next(&self) -> Self {
        let length = Days::new(self.day_count().into());
        Self::new(self.first_day + length, self.last_day + length, self.time_zone)
    }

    /// Stretches of seven days, oldest first, of which the last ends with this period.
    pub fn weeks_to_its_end(&self, count: u64) -> Vec<Self> {
        let ends = (0..count).rev().map(|back| self.last_day - Days::new(7 * back));
        ends.map(|end| Self::new(end - Days::new(6), end, self.time_zone)).collect()
    }

    /// The last moment that the database can tell from `to`.
    pub fn last_moment(&self) -> DateTime<Utc> {
        self.to - TimeDelta::microseconds(1)
    }

    pub fn contains(&self, moment: DateTime<Utc>) -> bool {
        (self.from..self.to).contains(&moment)
    }

    /// Where the part of it that has passed ends.
    pub fn passed_until(&self) -> DateTime<Utc> {
        Utc::now().clamp(self.from, self.to)
    }

    /// The hours that have passed in it. A week in which the clocks change has 167 or 169.
    pub fn hours_passed(&self) -> f64 {
        (self.passed_until() - self.from).as_seconds_f64() / 3600.0
    }

    pub fn is_over(&self) -> bool {
        self.passed_until() == self.to
    }

    /// What a sentence calls it.
    pub fn noun(&self) -> &'static str {
        if self.is_week() { "week" } else { "period" }
    }

    /// As in "week 2026-W31", or else its dates.
    pub fn label(&self) -> String {
        if self.is_week() { format!("week {}", self.name) } else { self.dates() }
    }

    /// As in "27 July to 2 August 2026".
    pub fn dates(&self) -> String {
        let (first, last) = (self.first_day, self.last_day);
        let start = match (first.year() == last.year(), first.month() == last.month()) {
            _ if first == last => "",
            (true, true) => "%-d to ",
            (true, false) => "%-d %B to ",
            (false, _) => "%-d %B %Y to ",
        };
        format!("{}{}", first.format(start), last.format("%-d %B %Y"))
    }
}

fn date(text: &str) -> Option<NaiveDate> {
    text.trim().parse().ok().filter(|date: &NaiveDate| YEARS.contains(&date.year()))
}

fn year_and_week(text: &str) -> Option<(i32, u32)> {
    let (year, week) = text.split_once("-w").or_else(|| text.split_once('w'))?;
    Some((year.parse().ok().filter(|year| YEARS.contains(year))?, week.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use chrono_tz::Europe::Zurich;

    use super::*;

    /// In Zurich it is Monday already.
    fn parse(text: &str) -> Result<Period> {
        Period::parse(text, Zurich, "2021-01-03T23:30:00Z".parse().unwrap())
    }

    #[test]
    fn every_form_has_one_name() {
        for (typed, name, dates) in [
            ("this", "2021-W01", "4 to 10 January 2021"),
            (" Last", "2020-W53", "28 December 2020 to 3 January 2021"),
            ("2016w5", "2016-W05", "1 to 7 February 2016"),
            ("2018-12-31..2019-01-06", "2019-W01", "31 December 2018 to 6 January 2019"),
            ("2016-8-1 .. 2016-9-30", "2016-08-01..2016-09-30", "1 August to 30 September 2016"),
            ("2016-02-29..2016-02-29", "2016-02-29..2016-02-29", "29 February 2016"),
        ] {
            let period = parse(typed).unwrap();
            assert_eq!([period.dates(), period.name], [dates, name]);
        }
    }

    #[test]
    fn a_week_is_as_long_as_the_clocks_make_it() {
        let hours = ["2016-W12", "2016-W13", "2016-W43"].map(|week| parse(week).unwrap().hours_passed());
        assert_eq!(hours, [167.0, 168.0, 169.0]);
    }

    #[test]
    fn a_refusal_gives_its_cause_and_the_forms() {
        for (typed, cause) in [
            ("2016-W53", "2016 has no week 53"),
            ("2016-W00", "2016 has no week 0"),
            ("16-W31", "is no week"),
            ("2016-08-01", "is no week"),
            ("2015-02-29..2015-03-01", "is no week"),
            ("2016-08-09..2016-08-01", "ends before it starts"),
            ("2000-01-01..2020-01-01", "at most 3660 days"),
        ] {
            let message = parse(typed).unwrap_err().to_string();
            assert!(message.contains(cause) && message.ends_with(FORMS), "{message}");
        }
    }
}
