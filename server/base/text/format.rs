//! Numbers, times and path segments as pages and reports print them. `templates/macros.html` wraps these.

use std::fmt::Display;

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use chrono_tz::Tz;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
pub use rapsheet_findings::wording::{Quantity, count, list, number};

/// Text as one segment of a path, or one value of a query.
pub fn segment(text: impl Display) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(&text.to_string(), RESERVED).to_string()
}

/// At most this many characters and an ellipsis, ending with a whole word if it has one.
pub fn shortened(text: &str, most: usize) -> String {
    let Some((end, _)) = text.char_indices().nth(most) else { return text.into() };
    let blank = text[..text.ceil_char_boundary(end + 1)].rfind(char::is_whitespace);
    format!("{}…", text[..blank.unwrap_or(end)].trim_end_matches([' ', ',', ';', ':']))
}

/// A part of a whole, as in `4.2%`.
pub fn percent(part: impl Quantity, whole: impl Quantity) -> String {
    if whole.value() == 0.0 { "–".into() } else { number(100.0 * part.value() / whole.value()) + "%" }
}

/// A span in its two largest units, as in `3 h 20 min`.
pub fn duration(seconds: impl Quantity) -> String {
    let span = TimeDelta::seconds(seconds.value().max(0.0) as i64);
    match (span.num_days(), span.num_hours() % 24, span.num_minutes() % 60, span.num_seconds() % 60) {
        (0, 0, 0, seconds) => format!("{seconds} s"),
        (0, 0, minutes, seconds) => format!("{minutes} min {seconds} s"),
        (0, hours, minutes, _) => format!("{hours} h {minutes} min"),
        (days, hours, ..) => format!("{days} d {hours} h"),
    }
}

/// A time that may be missing, behind however many references a template puts before it.
pub trait Moment {
    fn moment(&self) -> Option<DateTime<Utc>>;
}

impl Moment for DateTime<Utc> {
    fn moment(&self) -> Option<DateTime<Utc>> {
        Some(*self)
    }
}

impl<T: Moment> Moment for Option<T> {
    fn moment(&self) -> Option<DateTime<Utc>> {
        self.as_ref()?.moment()
    }
}

impl<T: Moment> Moment for &T {
    fn moment(&self) -> Option<DateTime<Utc>> {
        (*self).moment()
    }
}

/// A time in each form that a page prints.
pub struct Time(DateTime<Tz>);

impl Time {
    pub fn of(at: impl Moment, zone: Tz) -> Option<Self> {
        Some(Self(at.moment()?.with_timezone(&zone)))
    }

    pub fn iso(&self) -> String {
        self.0.to_utc().to_rfc3339_opts(SecondsFormat::Secs, true)
    }

    pub fn full(&self) -> String {
        self.0.format("%Y-%m-%d %H:%M %Z").to_string()
    }

    pub fn date(&self) -> String {
        self.0.format("%-d %b %Y").to_string()
    }

    /// How long ago if that is within a month, else the date.
    pub fn ago(&self) -> String {
        let age = Utc::now() - self.0.to_utc();
        match age.num_minutes() {
            ..0 => self.full(),
            0 => "just now".into(),
            minutes @ 1..60 => format!("{minutes} min ago"),
            _ if age.num_hours() < 48 => format!("{} h ago", age.num_hours()),
            _ if age.num_days() <= 30 => format!("{} days ago", age.num_days()),
            _ => self.date(),
        }
    }
}

/// What a column's header says and does, given its first order and the list's: `name` or `-name`.
pub struct SortHeader {
    /// The value of `aria-sort`, if the list is sorted by this column.
    pub state: Option<&'static str>,
    /// The order that a click asks for.
    pub next: String,
}

impl SortHeader {
    pub fn new(first: &str, current: impl Display) -> Self {
        let (column, current) = (first.trim_start_matches('-'), current.to_string());
        match current.strip_suffix(column) {
            Some("") => Self { state: Some("ascending"), next: format!("-{column}") },
            Some("-") => Self { state: Some("descending"), next: column.into() },
            _ => Self { state: None, next: first.into() },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_segment_cannot_leave_its_place() {
        assert_eq!(segment("25+1/../a?b#c d[3].srv"), "25%2B1%2F..%2Fa%3Fb%23c%20d%5B3%5D.srv");
    }

    #[test]
    fn text_is_cut_at_a_word() {
        let cut = [3, 8, 9, 13].map(|most| shortened("größe, is off", most));
        assert_eq!(cut, ["grö…", "größe…", "größe, is…", "größe, is off"]);
    }

    #[test]
    fn a_time_shows_its_zone() {
        let at: DateTime<Utc> = "2016-08-08T22:33:04Z".parse().unwrap();
        let time = Time::of(at, chrono_tz::Europe::Zurich).unwrap();
        assert_eq!(
            [time.full(), time.ago(), time.iso()],
            ["2016-08-09 00:33 CEST", "9 Aug 2016", "2016-08-08T22:33:04Z"]
        );
    }

    #[test]
    fn a_header_turns_the_order_round() {
        let next = |current| SortHeader::new("-hours", current).next;
        assert_eq!([next("-hours"), next("hours"), next("node_hours")], ["hours", "-hours", "-hours"]);
    }
}
