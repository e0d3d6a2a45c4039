//! Any part of a log, with its cause and fallout marked.

use std::borrow::Cow;
use std::sync::LazyLock;

use bstr::ByteSlice;
use itertools::Itertools;
use rapsheet_ingest::diagnosis::Diagnosis;
use rapsheet_ingest::hide_secrets;
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use utoipa::{IntoParams, ToSchema};

use super::detail::JobView;
use super::logs;
use super::logs::Log;
use crate::base::error::{Error, Result};

/// So many lines, and no more than so many bytes of them.
#[derive(Clone, Copy)]
struct Budget(i64, usize);

const PAGE: Budget = Budget(300, 50_000);
const ABOVE_FOCUS: Budget = Budget(40, 12_000);
const ABOVE_CAUSE: Budget = Budget(4, 2000);
const FROM_CAUSE: Budget = Budget(9, 6000);

/// Where in a log to read. With none of these: around its cause, else its start.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LineChoice {
    /// Around this line, counted from 1. A line past the end means the last.
    pub line: Option<i64>,
    /// From this line on.
    pub from: Option<i64>,
    /// Up to this line.
    pub to: Option<i64>,
}

/// Some hundred lines of a log.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = LogExcerpt)]
pub struct Excerpt {
    pub lines: Vec<LogLine>,
    /// The line that it is centred on.
    pub focus: Option<i64>,
    /// The `to` of the lines before, if there are any.
    pub previous: Option<i64>,
    /// The `from` of the lines after, if there are any.
    pub next: Option<i64>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct LogLine {
    pub number: i64,
    /// Without colour codes or secrets, and with other control characters made visible.
    pub text: String,
    /// The line is longer than this.
    pub shortened: bool,
    pub mark: Option<Mark>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = LogMark)]
pub enum Mark {
    Cause,
    /// The first of the errors of one kind that followed.
    Fallout,
}

/// A log, with the diagnosis of its run.
pub struct MarkedLog<'a> {
    pub log: Log,
    diagnosis: &'a Diagnosis,
}

impl<'a> MarkedLog<'a> {
    pub async fn open(db: &PgPool, job: &'a JobView, name: &str) -> Result<Self> {
        let log = logs::get(db, job.run_id, name).await?;
        log.require_bytes()?;
        Ok(Self { log, diagnosis: &job.diagnosis.diagnosis })
    }

    pub fn cause_line(&self) -> Option<i64> {
        let cause =
            self.diagnosis.cause.as_ref().filter(|cause| cause.file.as_ref() == Some(&self.log.name))?;
        cause.line.map(u64::cast_signed)
    }

    pub async fn excerpt(&self, db: &PgPool, place: &LineChoice) -> Result<Excerpt> {
        let within = |line: i64| line.min(self.log.line_count).max(1);
        let (focus, lines) = match (place.line.map(within), place.from.map(within), place.to.map(within)) {
            (None, Some(from), None) => (None, self.down_from(db, from, PAGE).await?),
            (None, None, Some(to)) => (None, self.up_to(db, to, PAGE).await?),
            (line, None, None) => {
                let focus = line.or(self.cause_line());
                (focus, self.around(db, focus.unwrap_or(1), ABOVE_FOCUS, PAGE).await?)
            }
            _ => return Err(Error::BadInput("give only one of `line`, `from` and `to`".into())),
        };
        Ok(Excerpt {
            focus,
            previous: lines.first().map(|first| first.number - 1).filter(|&line| line > 0),
            next: lines.last().map(|last| last.number + 1).filter(|&line| line <= self.log.line_count),
            lines: self.show(&lines),
        })
    }

    /// The few lines around the cause, which those may see who may not read whole logs.
    pub async fn context(&self, db: &PgPool) -> Result<Vec<LogLine>> {
        let Some(cause) = self.cause_line() else { return Ok(Vec::new()) };
        Ok(self.show(&self.around(db, cause, ABOVE_CAUSE, FROM_CAUSE).await?))
    }

    async fn around(&self, db: &PgPool, line: i64, above: Budget, below: Budget) -> Result<Vec<logs::Line>> {
        let mut lines = self.up_to(db, line - 1, above).await?;
        lines.extend(self.down_from(db, line, below).await?);
        Ok(lines)
    }

    async fn down_from(
        &self,
        db: &PgPool,
        first: i64,
        Budget(count, bytes): Budget,
    ) -> Result<Vec<logs::Line>> {
        let lines = logs::lines(db, &self.log, first, count as usize).await?;
        Ok(Self::fitting(lines.into_iter(), bytes))
    }

    async fn up_to(&self, db: &PgPool, last: i64, Budget(count, bytes): Budget) -> Result<Vec<logs::Line>> {
        if last < 1 {
            return Ok(Vec::new());
        }
        let count = count.min(last);
        let mut lines = logs::lines(db, &self.log, last - count + 1, count as usize).await?;
        if lines.last().is_none_or(|line| line.number != last) {
            // A line of many megabytes stood in the way.
            lines = logs::lines(db, &self.log, last, 1).await?;
        }
        Ok(Self::fitting(lines.into_iter().rev(), bytes).into_iter().rev().collect())
    }

    /// The first line, and those after it that start within so many bytes.
    fn fitting(lines: impl Iterator<Item = logs::Line>, bytes: usize) -> Vec<logs::Line> {
        let mut used = 0;
        let has_room = |line: &logs::Line| {
            let fits = used < bytes;
            used += line.bytes.len();
            fits
        };
        lines.take_while(has_room).collect()
    }

    /// Secrets are sought in all the lines at once, because a private key takes many.
    pub fn show(&self, lines: &[logs::Line]) -> Vec<LogLine> {
        let text = lines.iter().map(|line| printable(&line.bytes)).join("\n");
        let show = |(line, text): (&logs::Line, &str)| LogLine {
            number: line.number,
            mark: self.mark(line.number, text),
            text: text.into(),
            shortened: line.shortened,
        };
        lines.iter().zip(hide_secrets(&text).split('\n')).map(show).collect()
    }

    fn mark(&self, number: i64, text: &str) -> Option<Mark> {
        let below_cause = self.cause_line().and_then(|cause| usize::try_from(number - cause).ok());
        // Other ranks may print between the lines of a cause, so a later one must also hold its text.
        let is_cause = below_cause.zip(self.diagnosis.cause.as_ref()).is_some_and(|(offset, cause)| {
            offset == 0 || cause.text.lines().nth(offset).is_some_and(|printed| text.contains(printed.trim()))
        });
        let mut fallout = self.diagnosis.fallout.iter();
        let is_fallout =
            fallout.any(|first| first.line == number.cast_unsigned() && first.file == self.log.name);
        is_cause.then_some(Mark::Cause).or(is_fallout.then_some(Mark::Fallout))
    }
}

pub(super) fn without_colours(bytes: &[u8]) -> Cow<'_, [u8]> {
    static COLOUR_CODE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\x1b[\[(][0-?]*[ -/]*[@-~]").expect("a valid pattern"));
    COLOUR_CODE.replace_all(bytes, b"")
}

fn printable(bytes: &[u8]) -> String {
    const CONTROL_PICTURES: u32 = 0x2400;
    let visible = |c: char| match c {
        '\0'..' ' if c != '\t' => char::from_u32(CONTROL_PICTURES + c as u32).unwrap_or(c),
        _ => c,
    };
    without_colours(bytes).to_str_lossy().trim_end_matches('\r').chars().map(visible).collect()
}
