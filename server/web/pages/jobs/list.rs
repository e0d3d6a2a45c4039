use std::fmt::Display;

use askama::Template;
use axum::extract::State;
use axum::http::Uri;
use axum::response::Response;
use axum_extra::extract::Query;
use chrono_tz::Tz;
use itertools::Itertools;
use rapsheet_ingest::job::JobState;
use strum::VariantArray;
use utoipa::IntoParams;

use crate::base::error::Result;
use crate::base::paging::Paging;
use crate::base::text::format::segment;
use crate::dashboard::blame;
use crate::dashboard::blame::Recency;
use crate::jobs::list;
use crate::jobs::list::folded::{Listing, REACH};
use crate::jobs::list::{ArraySummary, Filter, JobSummary, folded};
use crate::web::app::App;
use crate::web::pages::parts::{PAGE_LENGTH, cell};
use crate::web::pages::{Frame, download, render};
use crate::web::parameters;

/// How many signatures and nodes an opened array shows.
const ARRAY_LINES: usize = 8;

#[derive(Template)]
#[template(path = "jobs/list.html")]
struct Page<'a> {
    frame: Frame,
    listing: Listing,
    sort: &'a str,
}

pub async fn list(
    frame: Frame,
    State(app): State<App>,
    Query(mut filter): Query<Filter>,
    Query(mut paging): Query<Paging>,
    uri: Uri,
) -> Result<Response> {
    parameters::check_page::<Filter>(&uri, &["deleted"])?;
    if let Some(cluster) = &frame.cluster {
        filter.cluster = Some(cluster.name.to_string());
    }
    let filter = blame::with_cited_runs(&app.sources, &filter, Recency::PAGE).await?;
    blame::wait_for_list(&app.sources, &filter, Recency::PAGE).await?;
    if frame.wants_csv() {
        return csv(&list::export(&app.db, &app.names, &app.limits, &filter).await?, frame.zone());
    }
    paging.limit.get_or_insert(PAGE_LENGTH);
    let listing = folded::list(&app.db, &app.names, &app.limits, &filter, &paging).await?;
    render(&Page { frame, listing, sort: filter.order() })
}

impl Page<'_> {
    fn is_filtered(&self) -> bool {
        let names = Filter::into_params(|| None).into_iter().map(|parameter| parameter.name);
        self.has_any(names.filter(|name| name != "cluster" && name != "sort"))
    }

    fn has_any(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
        names.into_iter().any(|name| !self.frame.param(name.as_ref()).is_empty())
    }

    fn array_at(&self, job: &JobSummary) -> Option<&ArraySummary> {
        self.listing.arrays.get(&job.run_id)
    }

    /// The array's runs that have this value.
    fn tasks_url(&self, job: &JobSummary, array: &ArraySummary, filter: &str, value: impl Display) -> String {
        format!("{}&{filter}={}", self.frame.jobs_url(&job.cluster, "job", &array.job_id), segment(value))
    }

    fn unfiltered_url(&self) -> String {
        if self.frame.cluster.is_some() { self.frame.cluster_url("/jobs") } else { self.frame.url("/jobs") }
    }

    /// The ids and titles to choose from: the one that is chosen, and those on this page.
    fn signatures(&self) -> Vec<(&str, &str)> {
        let chosen =
            self.listing.signature_title.as_deref().map(|title| (self.frame.param("signature"), title));
        let failures = self.listing.list.items.iter().filter_map(|job| job.failure.as_ref());
        let shown = failures.map(|failure| (&*failure.signature_id, &*failure.title));
        chosen.into_iter().chain(shown).unique_by(|&(id, _)| id).sorted_by_key(|&(_, title)| title).collect()
    }
}

fn csv(jobs: &[JobSummary], zone: Tz) -> Result<Response> {
    #[rustfmt::skip]
    let columns = [
        "cluster", "job_id", "run_id", "user", "name", "node_count", "started_at", "ended_at", "at", "state",
        "exit_code", "domain", "signature_id", "signature", "origin", "origin_count", "node_hours_lost", "cause",
        "blame", "blame_reason", "partition", "account",
    ];
    let row = |job: &JobSummary| {
        let failure = job.failure.as_ref();
        [
            job.cluster.to_string(),
            job.job_id.clone(),
            job.run_id.to_string(),
            cell(job.user.as_ref()),
            cell(job.name.as_ref()),
            cell(job.node_count),
            download::time(job.started_at, zone),
            download::time(job.ended_at, zone),
            download::time(job.at, zone),
            cell(job.state),
            cell(job.exit_code),
            cell(failure.map(|failure| failure.domain)),
            cell(failure.map(|failure| &failure.signature_id)),
            cell(failure.map(|failure| &failure.title)),
            cell(failure.map(|failure| failure.origin.iter().chain(&failure.more_origins).join(","))),
            cell(failure.map(|failure| failure.origin_count)),
            cell(failure.and_then(|failure| failure.node_hours).map(|hours| format!("{hours:.2}"))),
            cell(failure.map(|failure| &failure.text)),
            cell(failure.map(|failure| failure.blame)),
            cell(failure.map(|failure| &failure.blame_reason)),
            cell(job.partition.as_ref()),
            cell(job.account.as_ref()),
        ]
    };
    download::csv("jobs", columns, jobs.iter().map(row))
}
