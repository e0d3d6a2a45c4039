//! Lists as CSV files.

use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use chrono::SecondsFormat;
use chrono_tz::Tz;
use rapsheet_ingest::hide_secrets;

use crate::base::error::Result;
use crate::base::text::cells;
use crate::base::text::format::{Moment, segment};

/// A table to download as `<name>.csv`, with its secrets masked.
pub fn csv<const N: usize>(
    name: &str,
    columns: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<Response> {
    let disposition = format!("attachment; filename=\"{}.csv\"", segment(name));
    let headers = [(CONTENT_TYPE, "text/csv; charset=utf-8"), (CONTENT_DISPOSITION, &disposition)];
    let rows = rows.into_iter().map(|row| row.map(|cell| hide_secrets(&cell).into_owned()));
    Ok((headers, cells::csv(columns, rows)?).into_response())
}

/// A time as the pages show it, with its offset from UTC; or a blank.
pub fn time(at: impl Moment, zone: Tz) -> String {
    let local = at.moment().map(|at| at.with_timezone(&zone));
    local.map_or_else(String::new, |at| at.to_rfc3339_opts(SecondsFormat::Secs, true))
}
