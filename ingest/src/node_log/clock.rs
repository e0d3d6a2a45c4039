//! The time stamps of syslog, the journal and `dmesg`.

use std::sync::LazyLock;

use bstr::ByteSlice;
use chrono::{DateTime, Datelike, MappedLocalTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};
use chrono_tz::Tz;
use regex::Regex;

/// A line may be this much later than its log, since the zone may be wrong.
const AHEAD: TimeDelta = TimeDelta::days(1);
/// A node whose clock was never set counts from 1970, or from its firmware's first day.
const FIRST_YEAR: i32 = 2001;

/// How each month's name starts, in English, German, French, Spanish, Italian, Portuguese and Dutch.
const MONTHS: [&[&str]; 12] = [
    &["jan", "ene", "gen"],
    &["feb", "fév", "fev"],
    &["mar", "mär", "mrz", "mrt"],
    &["apr", "avr", "abr"],
    &["may", "mai", "mag", "mei"],
    &["jun", "juin", "giu"],
    &["jul", "juil", "lug"],
    &["aug", "aoû", "ago"],
    &["sep", "set"],
    &["oct", "okt", "ott", "out"],
    &["nov"],
    &["dec", "dez", "déc", "dic"],
];

/// A time as it is written.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stamp {
    Instant(DateTime<Utc>),
    Local(NaiveDateTime),
    NoYear {
        month: u32,
        day: u32,
        time: NaiveTime,
    },
    /// In the minute of the line before, as `dmesg -H` has it.
    Delta,
    /// Since boot, in a language that is not read, or missing.
    Unknown,
}

/// The stamp that starts a syslog or journal line, and what follows it.
pub fn leading(text: &[u8]) -> Option<(Stamp, &[u8])> {
    iso(text).or_else(|| month_first(text)).or_else(|| seconds(text)).or_else(|| with_zone_name(text))
}

/// What `dmesg` has between its brackets.
pub fn bracketed(inner: &[u8]) -> Option<Stamp> {
    static CTIME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:\S+ +)?([^\s0-9]+|[0-9]+[^\s0-9]+) *([0-9]{1,2}) ([0-9]{2}:[0-9]{2})(:[0-9]{2})?(?: ([0-9]{4}))?(?: <.*>)?$")
            .expect("a valid pattern")
    });
    let inner = inner.trim_ascii();
    if inner.contains(&b'.') && inner.iter().all(|byte| b"0123456789.+<> ".contains(byte)) {
        return Some(if inner.starts_with(b"+") { Stamp::Delta } else { Stamp::Unknown });
    }
    if let Some((stamp, [])) = iso(inner) {
        return Some(stamp);
    }
    let parts = CTIME.captures(inner.to_str().ok()?)?;
    let stamp = || {
        let (month, day) = (month(parts[1].as_bytes())?, parts[2].parse().ok()?);
        let time =
            [&parts[3], parts.get(4).map_or(":00", |seconds| seconds.as_str())].concat().parse().ok()?;
        Some(match parts.get(5) {
            Some(year) => {
                Stamp::Local(NaiveDate::from_ymd_opt(year.as_str().parse().ok()?, month, day)?.and_time(time))
            }
            None => Stamp::NoYear { month, day, time },
        })
    };
    Some(stamp().unwrap_or(Stamp::Unknown))
}

fn month(name: &[u8]) -> Option<u32> {
    if let Some(digits) = name.strip_suffix("月".as_bytes()) {
        return digits.to_str().ok()?.parse().ok();
    }
    let starts =
        |start: &&str| name.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start.as_bytes()));
    (1..).zip(MONTHS).find(|(_, names)| names.iter().any(starts)).map(|(month, _)| month)
}

fn digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

/// A number of exactly `width` digits, and then `end`.
fn number<'t>(text: &'t [u8], width: usize, end: &[u8]) -> Option<(u32, &'t [u8])> {
    let (number, rest) = text.split_at_checked(width)?;
    let add = |sum: u32, &digit| Some(sum * 10 + char::from(digit).to_digit(10)?);
    Some((number.iter().try_fold(0, add)?, rest.strip_prefix(end)?))
}

/// As microseconds.
fn fraction(text: &[u8]) -> (u32, &[u8]) {
    let [b'.' | b',', rest @ ..] = text else { return (0, text) };
    let (digits, rest) = digits(rest);
    ((0..6).fold(0, |sum, at| sum * 10 + digits.get(at).map_or(0, |digit| u32::from(digit - b'0'))), rest)
}

fn time_of_day(text: &[u8]) -> Option<(NaiveTime, &[u8])> {
    let (hour, rest) = number(text, 2, b":")?;
    let (minute, rest) = number(rest, 2, b":")?;
    let (second, rest) = number(rest, 2, b"")?;
    let (micros, rest) = fraction(rest);
    Some((NaiveTime::from_hms_micro_opt(hour, minute, second.min(59), micros)?, rest))
}

fn iso(text: &[u8]) -> Option<(Stamp, &[u8])> {
    let (year, rest) = number(text, 4, b"-")?;
    let (month, rest) = number(rest, 2, b"-")?;
    let (day, rest) = number(rest, 2, b"T").or_else(|| number(rest, 2, b" "))?;
    let (time, rest) = time_of_day(rest)?;
    let local = NaiveDate::from_ymd_opt(year.cast_signed(), month, day)?.and_time(time);
    match rest {
        [b'Z', rest @ ..] => Some((Stamp::Instant(local.and_utc()), rest)),
        [sign @ (b'+' | b'-'), rest @ ..] => {
            let (hours, rest) = number(rest, 2, b":").or_else(|| number(rest, 2, b""))?;
            let (minutes, rest) = number(rest, 2, b"").unwrap_or((0, rest));
            let offset = TimeDelta::minutes((hours * 60 + minutes).into());
            Some((Stamp::Instant((local - if *sign == b'+' { offset } else { -offset }).and_utc()), rest))
        }
        _ => Some((Stamp::Local(local), rest)),
    }
}

/// `Jan  1 14:30:00`, perhaps with a year before the time.
fn month_first(text: &[u8]) -> Option<(Stamp, &[u8])> {
    let (name, rest) = text.split_once_str(" ").filter(|(name, _)| name.len() <= 12)?;
    let rest = rest.trim_ascii_start();
    let (day, rest) = number(rest, 2, b" ").or_else(|| number(rest, 1, b" "))?;
    let (year, rest) = number(rest, 4, b" ").map_or((None, rest), |(year, rest)| (Some(year), rest));
    let (time, rest) = time_of_day(rest)?;
    let stamp = month(name).and_then(|month| match year {
        Some(year) => {
            Some(Stamp::Local(NaiveDate::from_ymd_opt(year.cast_signed(), month, day)?.and_time(time)))
        }
        None => Some(Stamp::NoYear { month, day, time }),
    });
    Some((stamp.unwrap_or(Stamp::Unknown), rest))
}

/// The journal's `short-unix`.
fn seconds(text: &[u8]) -> Option<(Stamp, &[u8])> {
    let (whole, rest) =
        Some(digits(text)).filter(|(whole, rest)| whole.len() == 10 && rest.starts_with(b"."))?;
    let (micros, rest) = fraction(rest);
    Some((Stamp::Instant(DateTime::from_timestamp(whole.to_str().ok()?.parse().ok()?, micros * 1000)?), rest))
}

/// The journal's `short-full`: `Wed 2024-01-31 14:30:00 CET`. Only UTC's name means one zone.
fn with_zone_name(text: &[u8]) -> Option<(Stamp, &[u8])> {
    let (_weekday, rest) =
        text.split_once_str(" ").filter(|(name, _)| name.len() <= 4 && !name.ends_with(b":"))?;
    let (Stamp::Local(local), [b' ', rest @ ..]) = iso(rest)? else { return None };
    let (zone, rest) = rest.split_at(rest.find_byte(b' ')?);
    Some((
        if matches!(zone, b"UTC" | b"GMT") { Stamp::Instant(local.and_utc()) } else { Stamp::Local(local) },
        rest,
    ))
}

/// Turns the stamps of one log into instants.
pub struct Clock {
    zone: Tz,
    latest: DateTime<Utc>,
    previous: Option<DateTime<Utc>>,
}

impl Clock {
    pub fn new(zone: Tz, as_of: DateTime<Utc>) -> Self {
        Self { zone, latest: as_of.checked_add_signed(AHEAD).unwrap_or(as_of), previous: None }
    }

    pub fn previous(&self) -> Option<DateTime<Utc>> {
        self.previous
    }

    pub fn read(&mut self, stamp: Stamp) -> Option<DateTime<Utc>> {
        let instant = match stamp {
            Stamp::Instant(instant) => Some(instant),
            Stamp::Local(local) => self.place(local),
            Stamp::NoYear { month, day, time } => (0..=4).find_map(|back| {
                let date = NaiveDate::from_ymd_opt(self.latest.year() - back, month, day)?;
                self.place(date.and_time(time)).filter(|&instant| instant <= self.latest)
            }),
            Stamp::Delta => self.previous,
            Stamp::Unknown => None,
        };
        self.previous = instant.filter(|&instant| instant <= self.latest && instant.year() >= FIRST_YEAR);
        self.previous
    }

    fn place(&self, local: NaiveDateTime) -> Option<DateTime<Utc>> {
        match local.and_local_timezone(self.zone).map(|time| time.to_utc()) {
            MappedLocalTime::Single(time) => Some(time),
            // In the hour that repeats, a log that seems to go back has reached the second pass.
            MappedLocalTime::Ambiguous(first, second) => {
                let went_back = self.previous.is_some_and(|before| before - first > TimeDelta::minutes(5));
                Some(if went_back { second } else { first })
            }
            // A node that missed the change of clocks. It is still in this year.
            MappedLocalTime::None => self.place(local + TimeDelta::hours(1)),
        }
    }
}
