//! A pasted job on its way to being saved.

use std::sync::LazyLock;

use bstr::ByteSlice;
use chrono::{DateTime, Datelike, Month, NaiveDate, NaiveTime, TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::{ClusterName, JobRecord};
use rapsheet_ingest::nodes::{Hostlist, NodeName};
use rapsheet_ingest::ticket;
use regex::Regex;

use super::diagnose::Answer;
use super::wording;
use crate::base::error::{Error, Result};
use crate::base::time::instant;
use crate::intake::{Intake, paste};
use crate::nodes::Directory;

/// The most jobs of one ticket.
pub const MAX_JOBS: usize = 100;
pub const PASTED_LOG: &str = "pasted.txt";
const STAND_IN_PREFIX: &str = "pasted-";
const STAND_IN_DIGITS: usize = 6;
/// A date from another zone may lie this far ahead.
const SLACK: TimeDelta = TimeDelta::hours(36);

/// What the text gave and staff then typed. An empty field is unknown.
#[derive(Debug, Clone, Default)]
pub struct Draft {
    pub job_id: String,
    pub date: String,
    pub time: String,
    /// The date in its heading, which may lack the year.
    pub heading_date: String,
    pub user: String,
    pub name: String,
    pub nodes: String,
    pub file: String,
    /// None for a file that the browser holds.
    pub text: Option<String>,
    /// The bytes of a file. `text` only shows them, since a form would change their line ends.
    pub bytes: Option<Vec<u8>>,
    pub keep: bool,
}

pub fn stand_in(hash: blake3::Hash) -> String {
    format!("{STAND_IN_PREFIX}{}", &hash.to_hex()[..STAND_IN_DIGITS])
}

pub fn is_stand_in(job_id: &str) -> bool {
    let digits = job_id.strip_prefix(STAND_IN_PREFIX);
    digits.is_some_and(|digits| {
        digits.len() == STAND_IN_DIGITS && digits.bytes().all(|b| b.is_ascii_hexdigit())
    })
}

/// Ticks the jobs that failed, and dates each by its log or else its heading.
pub fn propose(reviews: &mut [(Draft, Answer)]) {
    let logged = |answer: &Answer| answer.diagnosis.diagnosis.logged_at;
    let full_date = |draft: &Draft, answer: &Answer| {
        logged(answer).map(|time| time.date()).or_else(|| heading_day(&draft.heading_date, None))
    };
    let dates = reviews.iter().filter_map(|(draft, answer)| full_date(draft, answer)).collect_vec();
    let alone = reviews.len() == 1;
    for (draft, answer) in reviews {
        let date = full_date(draft, answer).or_else(|| day_among(&draft.heading_date, &dates));
        draft.date = date.map(|date| date.to_string()).unwrap_or_default();
        draft.time = logged(answer).map(|time| time.format("%T").to_string()).unwrap_or_default();
        draft.keep = alone || answer.diagnosis.diagnosis.failed;
    }
}

impl Draft {
    pub fn of_part(file: &str, part: ticket::Job) -> Self {
        // The same text is the same job, however its lines end.
        let hash = blake3::hash(wording::words(&part.text).join(" ").as_bytes());
        let unnamed = Self::of_file(file, hash);
        Self {
            job_id: part.job_id.map_or(unnamed.job_id, |id| id.job().to_owned()),
            heading_date: part.date.unwrap_or_default(),
            text: Some(part.text),
            ..unnamed
        }
    }

    /// The jobs of a file that is small enough to travel in a form.
    pub fn of_bytes(file: &str, bytes: Vec<u8>) -> Vec<Self> {
        let parts = ticket::split(&bytes.to_str_lossy()).into_iter();
        let mut drafts = parts
            .map(|part| Self { bytes: Some(part.text.clone().into()), ..Self::of_part(file, part) })
            .collect_vec();
        if let [whole] = &mut drafts[..] {
            whole.bytes = Some(bytes);
        }
        drafts
    }

    pub fn of_file(file: &str, hash: blake3::Hash) -> Self {
        static ID_IN_NAME: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?:^slurm-|\.[oe])([0-9]+(?:_[0-9]+)?)(?:\.out|\.err)?$").expect("a valid pattern")
        });
        let job_id = ID_IN_NAME.captures(file).map_or_else(|| stand_in(hash), |found| found[1].to_owned());
        Self { job_id, file: file.into(), ..Self::default() }
    }

    /// What is saved as its log.
    pub fn content(self) -> Vec<u8> {
        self.bytes.or(self.text.map(String::into_bytes)).unwrap_or_default()
    }

    /// Whether a year is all that its date lacks.
    pub fn lacks_year(&self) -> bool {
        const A_LEAP_YEAR: i32 = 2000;
        self.date.is_empty() && heading_day(&self.heading_date, Some(A_LEAP_YEAR)).is_some()
    }

    /// Its facts but for the date, checked.
    pub fn record(&self, intake: &Intake, cluster: &ClusterName, directory: &Directory) -> Result<JobRecord> {
        let mut record = JobRecord {
            user: typed(&self.user).map(String::from),
            name: typed(&self.name).map(String::from),
            ..JobRecord::new(cluster.clone(), self.job_id.parse().map_err(Error::bad_input)?)
        };
        if let Some(allocation) = typed(&self.nodes) {
            record.node_count = node_count(allocation);
            if record.node_count.is_none() {
                record.nodes = Some(allocation.parse().map_err(Error::bad_input)?);
            }
        }
        paste::check(intake, &record)?;
        let is_word = |host: &NodeName| {
            let has = |kind: fn(char) -> bool| host.as_str().contains(kind);
            let is_numbered = has(char::is_alphabetic) && has(char::is_numeric);
            !is_numbered && !host.is_address() && directory.by_name(host).is_none()
        };
        let word = record.nodes.iter().flat_map(Hostlist::hosts).find(is_word);
        match word {
            Some(word) => Err(Error::BadInput(format!(
                "“{word}” is no node: write its allocation as a hostlist such as n[01-04], or as a number of nodes"
            ))),
            None => Ok(record),
        }
    }

    pub fn moment(&self, zone: chrono_tz::Tz, year: Option<i32>) -> Result<Option<DateTime<Utc>>> {
        let refuse = |what: &str| Error::BadInput(what.into());
        let date = typed(&self.date).map(str::parse::<NaiveDate>).transpose();
        let date = date.map_err(|_| refuse("write its date as 2016-08-24"))?;
        let time = typed(&self.time).map(str::parse::<NaiveTime>).transpose();
        let time = time.map_err(|_| refuse("write its time as 21:33"))?;
        let Some(date) = date.or_else(|| heading_day(&self.heading_date, year)) else { return Ok(None) };
        let at = instant(date.and_time(time.unwrap_or_default()), zone);
        if !(DateTime::UNIX_EPOCH..=Utc::now() + SLACK).contains(&at) {
            return Err(refuse("its date must lie between 1970 and today"));
        }
        Ok(Some(at))
    }
}

fn typed(field: &str) -> Option<&str> {
    Some(field.trim()).filter(|text| !text.is_empty())
}

/// The number in `64` or `2,000 nodes`.
fn node_count(allocation: &str) -> Option<u32> {
    static COUNT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)^(\d+|\d{1,3}(?:[,.' ]\d{3})+) *(?:nodes?)?$").expect("a valid pattern")
    });
    COUNT.captures(allocation)?[1]
        .replace(|c: char| !c.is_ascii_digit(), "")
        .parse()
        .ok()
        .filter(|&count| count > 0)
}

/// The day that a heading without a year must mean, given the dates of the ticket's other jobs.
fn day_among(heading: &str, others: &[NaiveDate]) -> Option<NaiveDate> {
    const NEAR: TimeDelta = TimeDelta::days(120);
    let near = |&other: &NaiveDate| {
        let years = other.year() - 1..=other.year() + 1;
        years.filter_map(|year| heading_day(heading, Some(year))).find(|&day| (day - other).abs() <= NEAR)
    };
    others.iter().filter_map(near).all_equal_value().ok()
}

/// The day that a heading names, in `year` if it names none. Nothing if it could be two days.
fn heading_day(date: &str, year: Option<i32>) -> Option<NaiveDate> {
    let words = date.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let month = words.clone().find_map(|word| word.get(..3)?.parse::<Month>().ok());
    let numbers =
        words.filter_map(|word| word.trim_end_matches(char::is_alphabetic).parse().ok()).collect_vec();
    let full = |year: u32| if year < 100 { year + 2000 } else { year }.cast_signed();
    match (month.map(|month| month.number_from_month()), &numbers[..]) {
        (Some(month), &[day]) => NaiveDate::from_ymd_opt(year?, month, day),
        (Some(month), &[day, year]) | (None, &[year @ 1000..=9999, month, day]) => {
            NaiveDate::from_ymd_opt(full(year), month, day)
        }
        (None, &[first, second, year]) => {
            let readings = [(first, second), (second, first)].into_iter();
            readings
                .filter_map(|(day, month)| NaiveDate::from_ymd_opt(full(year), month, day))
                .all_equal_value()
                .ok()
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_year_comes_only_from_dates_nearby() {
        let day = |text: &str| text.parse::<NaiveDate>().unwrap();
        assert_eq!(day_among("28 Dec", &[day("2017-01-03")]), Some(day("2016-12-28")));
        assert_eq!(day_among("1 July", &[day("2017-01-03")]), None);
        assert_eq!(day_among("5 Jan", &[day("2017-01-03"), day("2018-01-03")]), None);
    }

    #[test]
    fn a_heading_gives_a_day_only_if_it_is_certain() {
        for (heading, year, day) in [
            ("1 Sept", Some(2016), Some("2016-09-01")),
            ("1 Sept", None, None),
            ("24th August 2016", Some(1999), Some("2016-08-24")),
            ("March 4, 2021", None, Some("2021-03-04")),
            ("2021-02-03", None, Some("2021-02-03")),
            ("24.08.16", None, Some("2016-08-24")),
            ("8/24/2016", None, Some("2016-08-24")),
            ("3/4/2016", None, None),
            ("31 Feb", Some(2016), None),
            ("", Some(2016), None),
        ] {
            assert_eq!(heading_day(heading, year).map(|day| day.to_string()).as_deref(), day, "{heading}");
        }
    }
}
