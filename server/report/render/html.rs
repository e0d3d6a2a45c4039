//! The report as HTML: the same article in a file of its own and in the dashboard.

use askama::Template;
use rapsheet_ingest::diagnosis::Domain;
use strum::VariantArray;

use super::outline::{Block, Section};
use super::table::{Cell, Table};
use super::{outline, tables};
use crate::assessments::Status;
use crate::report::Report;
use crate::report::charts::{StackedBars, colour};

const STYLE: &str = include_str!("../../../static/report.css");

/// Prints as an `<article>`, which `static/report.css` styles.
#[derive(Template)]
#[template(path = "report/article.html")]
pub struct Article<'a> {
    report: &'a Report,
    figures: Table<'a>,
    sections: Vec<Section<'a>>,
}

/// Needs no other file, and no script.
#[derive(Template)]
#[template(path = "report/file.html")]
pub struct File<'a> {
    article: Article<'a>,
}

impl<'a> Article<'a> {
    pub fn new(report: &'a Report) -> Self {
        Self { report, figures: tables::figures(report), sections: outline::sections(report) }
    }
}

impl<'a> File<'a> {
    pub fn new(report: &'a Report) -> Self {
        Self { article: Article::new(report) }
    }
}

/// The domains that any of these charts shows.
fn legend(charts: &[StackedBars]) -> Vec<Domain> {
    let is_shown =
        |&domain: &Domain| charts.iter().flat_map(|chart| &chart.series).any(|it| it.domain == domain);
    Domain::VARIANTS.iter().copied().filter(is_shown).collect()
}

fn tone(status: &Status) -> &'static str {
    match status {
        Status::New => "info",
        Status::Relapsed => "bad",
        Status::Continuing | Status::Gone => "",
    }
}

fn swatch(domain: &Domain) -> String {
    let fill = colour(*domain);
    format!(
        r#"<svg width="9" height="9" aria-hidden="true"><rect width="9" height="9" rx="2" fill="{fill}"/></svg>"#
    )
}
