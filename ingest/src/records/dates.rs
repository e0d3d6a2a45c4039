//! The spellings of a date and a time of day.

use std::sync::LazyLock;

use chrono::{DateTime, FixedOffset, Month, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};
use itertools::Itertools;
use regex::Regex;

use super::quoted;
use super::values::SLURM_NO_VALUE;

/// Which number comes first in a date such as 01/02/2024.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum DateOrder {
    /// It is 1 February.
    DayFirst,
    /// It is 2 January.
    MonthFirst,
}

impl DateOrder {
    /// The order that the dates in the cells of `text` prove, if they agree.
    pub(super) fn shown_by(text: &str) -> Option<Self> {
        static DATE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?m)(?:^|[,;|\t\r]) ?"?([0-9]{1,2})[/-]([0-9]{1,2})[/-][0-9]{2}"#)
                .expect("a valid pattern")
        });
        let proofs = DATE
            .captures_iter(text)
            .filter_map(|date| Self::proven_by(date[1].parse().ok()?, date[2].parse().ok()?));
        proofs.dedup().exactly_one().ok()
    }

    fn proven_by(first: u32, second: u32) -> Option<Self> {
        match (first > 12, second > 12) {
            (true, false) => Some(Self::DayFirst),
            (false, true) => Some(Self::MonthFirst),
            _ => None,
        }
    }
}

/// A time as it was written.
pub enum Written {
    Instant(DateTime<Utc>),
    Local(NaiveDateTime),
    /// Slurm's numbers for a time that has not come.
    Never,
}

pub fn parse(text: &str, order: Option<DateOrder>) -> Result<Written, String> {
    static PARTS: LazyLock<Regex> = LazyLock::new(|| {
        let time = r"([0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?)\s*([ap]m)?";
        let zone = r"(z|utc|gmt)?([+-][0-9]{2}(?::?[0-9]{2})?)?";
        Regex::new(&format!(r"(?i)^(.+?)(?:(?:t|,?\s+){time}\s*{zone}(\s[0-9]{{4}})?)?$"))
            .expect("a valid pattern")
    });
    let invalid = || format!("{} is no time: write it as 2024-01-31T14:30:00", quoted(text));
    if let Ok(number) = text.replacen(',', ".", 1).parse() {
        return from_number(number).ok_or_else(invalid);
    }
    // Slurm's own form, which is nearly every time that is ever read.
    if text.find('-') == Some(4)
        && let Ok(local) = text.parse()
    {
        return Ok(Written::Local(local));
    }
    let parts = PARTS.captures(text).ok_or_else(invalid)?;
    let part = |index| parts.get(index).map(|part| part.as_str());
    let date = date(&[&parts[1], part(6).unwrap_or_default()].concat(), order)?.ok_or_else(invalid)?;
    let time = part(2).map_or(Some(NaiveTime::MIN), |time| time_of_day(time, part(3)));
    let local = date.and_time(time.ok_or_else(invalid)?);
    let offset = match (part(4), part(5)) {
        (None, None) => return Ok(Written::Local(local)),
        (_, offset) => format!("{:0<5}", offset.unwrap_or("+")).parse::<FixedOffset>().ok(),
    };
    let instant = offset.and_then(|offset| local.and_local_timezone(offset).single());
    Ok(Written::Instant(instant.ok_or_else(invalid)?.to_utc()))
}

/// Seconds or milliseconds since 1970, or a spreadsheet's days since 1900. The ranges do not overlap.
fn from_number(number: f64) -> Option<Written> {
    let instant = |millis: f64| DateTime::from_timestamp_millis(millis.round() as i64).map(Written::Instant);
    match number {
        0.0 => Some(Written::Never),
        _ if (SLURM_NO_VALUE..=SLURM_NO_VALUE + 1).contains(&(number as i64)) => Some(Written::Never),
        3e4..8e4 => {
            let day_zero = NaiveDate::from_ymd_opt(1899, 12, 30)?.and_time(NaiveTime::MIN);
            Some(Written::Local(day_zero + TimeDelta::seconds((number * 86_400.0).round() as i64)))
        }
        1e8..5e9 => instant(number * 1e3),
        1e11..5e12 => instant(number),
        _ => None,
    }
}

fn time_of_day(time: &str, half_of_day: Option<&str>) -> Option<NaiveTime> {
    let time = if time.len() <= "hh:mm".len() { format!("{time}:00") } else { time.to_owned() };
    match half_of_day {
        Some(half) => NaiveTime::parse_from_str(&format!("{time} {half}"), "%I:%M:%S%.f %p").ok(),
        None => time.parse().ok(),
    }
}

/// `None` if it is no date; an error if it could be two.
fn date(text: &str, order: Option<DateOrder>) -> Result<Option<NaiveDate>, String> {
    let words = text.split(['-', '/', '.', ',', ' ']).filter(|word| !word.is_empty());
    let Some((first, second, third)) =
        words.skip_while(|word| word.parse::<chrono::Weekday>().is_ok()).collect_tuple()
    else {
        return Ok(None);
    };
    let month_named = |word: &str| word.parse::<Month>().ok().map(|month| month.number_from_month());
    let (year, month, day) = match (first.parse::<u32>(), second.parse::<u32>()) {
        _ if first.len() == 4 && month_named(first).is_none() => (first, second, third),
        (Err(_), _) => (third, first, second),
        (_, Err(_)) => (third, second, first),
        (Ok(a), Ok(b)) => {
            let dotted = (text.contains('.') || a == b).then_some(DateOrder::DayFirst);
            match dotted.or(order).or(DateOrder::proven_by(a, b)) {
                Some(DateOrder::DayFirst) => (third, second, first),
                Some(DateOrder::MonthFirst) => (third, first, second),
                None if a > 12 => return Ok(None),
                None => {
                    return Err(format!(
                        "{} may have the day or the month first: say which with --date-order",
                        quoted(text)
                    ));
                }
            }
        }
    };
    let build = || {
        let century = match year.len() {
            2 => 2000,
            4 => 0,
            _ => return None,
        };
        let month = month.parse().ok().or_else(|| month_named(month))?;
        NaiveDate::from_ymd_opt(century + year.parse::<i32>().ok()?, month, day.parse().ok()?)
    };
    Ok(build())
}
