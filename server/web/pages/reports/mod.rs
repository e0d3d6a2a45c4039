//! A cluster's reports, and where they are sent.

mod deliveries;

use askama::Template;
use axum::Router;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use axum::routing::{get, post};
use chrono::Utc;

use super::{Frame, render};
use crate::base::error::{Error, Result};
use crate::base::text::format::segment;
use crate::dashboard::blame;
use crate::dashboard::blame::Recency;
use crate::jobs::runs;
use crate::report::render::html::Article;
use crate::report::{Format, Options, Period, Report, ReportTotals, Request};
use crate::web::app::App;

const WEEKS_LISTED: u64 = 12;
const DOWNLOADS: [(Format, &str); 5] = [
    (Format::Html, "HTML"),
    (Format::Md, "Markdown"),
    (Format::Xlsx, "Excel"),
    (Format::Csv, "CSV"),
    (Format::Json, "JSON"),
];

pub fn routes() -> Router<App> {
    Router::new()
        .route("/clusters/{cluster}/reports", get(index))
        .route("/clusters/{cluster}/reports/{week}", get(show))
        .route("/admin/deliveries", get(deliveries::show).post(deliveries::add))
        .route("/admin/deliveries/{id}", get(deliveries::edit).post(deliveries::change))
        .route("/admin/deliveries/{id}/test", post(deliveries::test))
        .route("/admin/deliveries/{id}/remove", post(deliveries::remove))
}

#[derive(Template)]
#[template(path = "report/index.html")]
struct IndexPage {
    frame: Frame,
    /// Newest first.
    weeks: Vec<ReportTotals>,
}

#[derive(Template)]
#[template(path = "report/page.html")]
struct ReportPage {
    frame: Frame,
    report: Report,
}

impl ReportPage {
    fn url_of(&self, period: Period) -> String {
        let query = if self.report.anonymous { "?anonymous=true" } else { "" };
        self.frame.cluster_url(format_args!("/reports/{}{query}", period.name))
    }
}

async fn index(frame: Frame, State(app): State<App>) -> Result<Response> {
    let (cluster, now) = (frame.cluster()?, Utc::now());
    if !frame.param("from").is_empty() {
        let range = format!("{}..{}", frame.param("from"), frame.param("to"));
        Period::parse(&range, cluster.time_zone, now).map_err(|why| Error::in_field("from", why))?;
        return Ok(frame.redirect(format_args!("/clusters/{}/reports/{}", cluster.name, segment(range))));
    }
    let newest = match frame.param("until") {
        "" => Period::week_of(runs::newest(&app.db, &[cluster.id]).await?.unwrap_or(now), cluster.time_zone),
        week => Period::parse(week, cluster.time_zone, now)?,
    };
    blame::wait(&app.sources, std::slice::from_ref(cluster), Recency::PAGE).await?;
    let mut weeks = ReportTotals::of_each(&app.db, cluster, newest.weeks_to_its_end(WEEKS_LISTED)).await?;
    weeks.reverse();
    render(&IndexPage { frame, weeks })
}

async fn show(
    frame: Frame,
    State(app): State<App>,
    Path((_, week)): Path<(String, String)>,
    Query(options): Query<Options>,
) -> Result<Response> {
    let request = Request::new(&app.sources, frame.cluster()?, &week, options.anonymous)?;
    if let Some(format) = options.format()? {
        return request.download(format).await;
    }
    let report = request.within_dashboard().report(Format::Html).await?;
    render(&ReportPage { frame, report })
}
