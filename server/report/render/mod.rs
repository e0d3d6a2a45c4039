//! The report's formats. They take their tables from `tables`, so they cannot disagree.

mod cases;
pub mod credits;
pub mod html;
pub mod mail;
mod markdown;
mod outline;
mod table;
mod tables;
mod xlsx;

use anyhow::Context;
use askama::Template;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use itertools::Itertools;
use strum::VariantArray;

use super::{Period, Report, Request, failures};
use crate::base::error::{Error, Result};
use crate::base::text::cells;
use crate::base::text::format::segment;

/// The HTML file has its styles inside, and needs nothing else.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'";

/// It prints as its files' extension.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString, VariantArray)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Format {
    Html,
    #[strum(to_string = "md", serialize = "markdown")]
    Md,
    Csv,
    Xlsx,
    Json,
}

impl Format {
    pub fn parse(text: &str) -> Result<Self> {
        text.trim().parse().map_err(|_| {
            Error::BadInput(format!(
                "{text:?} is no format: give one of {}",
                Self::VARIANTS.iter().join(", ")
            ))
        })
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Html => "text/html; charset=utf-8",
            Self::Md => "text/markdown; charset=utf-8",
            Self::Csv => "text/csv; charset=utf-8",
            Self::Xlsx => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
            Self::Json => "application/json",
        }
    }
}

impl Request<'_> {
    /// The report as a file to download.
    pub async fn download(&self, format: Format) -> Result<Response> {
        let write: fn(&Report) -> anyhow::Result<Vec<u8>> = match format {
            Format::Csv => return Ok(self.response(format, self.csv().await?)),
            Format::Html => |report| Ok(html::File::new(report).render()?.into()),
            Format::Md => |report| Ok(markdown::Markdown(report).to_string().into()),
            Format::Xlsx => xlsx::workbook,
            Format::Json => |report| serde_json::to_vec_pretty(report).context("writing JSON"),
        };
        let report = self.report(format).await?;
        let file = tokio::task::spawn_blocking(move || write(&report)).await??;
        Ok(self.response(format, file))
    }

    fn response(&self, format: Format, file: Vec<u8>) -> Response {
        let stem = file_stem(self.cluster.name.as_str(), &self.period);
        let place = if matches!(format, Format::Html | Format::Json) { "inline" } else { "attachment" };
        let disposition = format!("{place}; filename=\"{}.{format}\"", segment(stem));
        let headers = [
            (CONTENT_TYPE, format.media_type()),
            (CONTENT_DISPOSITION, &disposition),
            (CONTENT_SECURITY_POLICY, POLICY),
        ];
        (headers, file).into_response()
    }

    /// It holds only the failures, so the rest of the model is not worked out.
    async fn csv(&self) -> Result<Vec<u8>> {
        self.wait_for_blames().await?;
        let (failures, zone) = (failures::of(self, Format::Csv).await?, self.period.time_zone);
        tokio::task::spawn_blocking(move || {
            let rows = failures.iter().map(|failure| tables::failure(failure).map(|cell| cell.exact(zone)));
            Ok(cells::csv(tables::FAILURE_COLUMNS, rows)?)
        })
        .await?
    }
}

fn file_stem(cluster: &str, period: &Period) -> String {
    format!("{cluster}-{}", period.name.replace("..", "-to-"))
}
