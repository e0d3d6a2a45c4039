use std::collections::HashMap;

use askama::Template;
use axum::extract::State;
use axum::http::Uri;
use axum::response::Response;
use axum_extra::extract::Query;
use chrono_tz::Tz;
use strum::VariantArray;

use crate::base::error::Result;
use crate::base::paging::{List, Paging};
use crate::base::text::format;
use crate::dashboard::signatures;
use crate::dashboard::signatures::{Filter, Listing, Status, Summary, Trend};
use crate::report::charts::Sparkline;
use crate::signatures::Signature;
use crate::web::app::App;
use crate::web::pages::parts::{PAGE_LENGTH, action_url, status_label};
use crate::web::pages::{Frame, download, render};
use crate::web::parameters;

#[derive(Template)]
#[template(path = "signatures/list.html")]
struct Page<'a> {
    frame: Frame,
    list: List<Summary>,
    by_status: HashMap<Status, usize>,
    sort: &'a str,
    /// The signature for which one to merge into is being chosen.
    merging: Option<Signature>,
}

pub async fn list(
    frame: Frame,
    State(app): State<App>,
    Query(filter): Query<Filter>,
    Query(mut paging): Query<Paging>,
    uri: Uri,
) -> Result<Response> {
    parameters::check_page::<Filter>(&uri, &["merge"])?;
    if frame.wants_csv() {
        return csv(signatures::list(&app.sources, &filter).await?.signatures, frame.zone());
    }
    let Listing { signatures, by_status } = signatures::list(&app.sources, &filter).await?;
    let merging = match frame.param("merge") {
        id if id.is_empty() || !frame.may_record() => None,
        id => Some(crate::signatures::get(&app.db, id).await?.signature),
    };
    paging.limit.get_or_insert(PAGE_LENGTH);
    render(&Page { frame, list: paging.slice(signatures)?, by_status, sort: filter.order(), merging })
}

impl Page<'_> {
    fn tabs(&self) -> Vec<(&Status, usize)> {
        Status::VARIANTS
            .iter()
            .map(|status| (status, self.by_status.get(status).copied().unwrap_or(0)))
            .collect()
    }

    fn is_filtered(&self) -> bool {
        ["status", "domain", "q", "cursor"].iter().any(|name| !self.frame.param(name).is_empty())
    }
}

fn sparkline(trend: &Trend) -> Sparkline {
    let jobs = format::count(trend.daily.iter().sum::<u32>(), "job");
    Sparkline::new(format!("{jobs} since {}", trend.first_day.format("%-d %b %Y")), &trend.daily)
}

fn csv(signatures: Vec<Summary>, zone: Tz) -> Result<Response> {
    let columns =
        ["id", "title", "domain", "status", "job_count", "first_seen", "last_seen", "has_known_fix"];
    let row = |signature: Summary| {
        [
            signature.id,
            signature.title.clone(),
            signature.domain.to_string(),
            signature.status.to_string(),
            signature.trend.job_count.to_string(),
            download::time(signature.trend.first_seen, zone),
            download::time(signature.trend.last_seen, zone),
            signature.has_known_fix.to_string(),
        ]
    };
    download::csv("signatures", columns, signatures.into_iter().map(row))
}
