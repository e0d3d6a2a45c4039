use askama::Template;
use axum::extract::State;
use axum::response::Response;
use axum_extra::extract::Query;
use itertools::Itertools;
use rapsheet_ingest::job::JobState;
use strum::VariantArray;

use crate::base::error::Result;
use crate::base::paging::Paging;
use crate::dashboard::blame;
use crate::dashboard::blame::Recency;
use crate::jobs::list;
use crate::jobs::list::{Filter, JobSummary, Listing, SORTED_ON_A_PAGE};
use crate::web::app::App;
use crate::web::pages::parts::{PAGE_LENGTH, cell};
use crate::web::pages::{Frame, download, render};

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
) -> Result<Response> {
    if let Some(cluster) = &frame.cluster {
        filter.cluster = Some(cluster.name.to_string());
    }
    blame::wait_for_list(&app.sources, &filter, Recency::PAGE).await?;
    if frame.wants_csv() {
        return csv(&list::export(&app.db, &app.names, &app.limits, &filter).await?);
    }
    paging.limit.get_or_insert(PAGE_LENGTH);
    let listing =
        list::list(&app.db, &app.names, &app.limits, &filter, &paging, Some(list::SORTED_ON_A_PAGE)).await?;
    render(&Page { frame, listing, sort: filter.order() })
}

impl Page<'_> {
    fn is_filtered(&self) -> bool {
        let filters = [
            "from",
            "to",
            "user",
            "name",
            "node",
            "origin",
            "state",
            "failed",
            "domain",
            "blame",
            "signature",
            "variant",
            "q",
        ];
        filters.iter().any(|name| !self.frame.param(name).is_empty())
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

fn csv(jobs: &[JobSummary]) -> Result<Response> {
    #[rustfmt::skip]
    let columns = [
        "cluster", "job_id", "run_id", "user", "name", "node_count", "started_at", "ended_at", "at", "state",
        "exit_code", "domain", "signature_id", "signature", "origin", "origin_count", "node_hours_lost", "cause",
        "blame", "blame_reason",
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
            download::time(job.started_at),
            download::time(job.ended_at),
            download::time(job.at),
            cell(job.state),
            cell(job.exit_code),
            cell(failure.map(|failure| failure.domain)),
            cell(failure.map(|failure| &failure.signature_id)),
            cell(failure.map(|failure| &failure.title)),
            cell(failure.map(|failure| failure.origin.iter().join(","))),
            cell(failure.map(|failure| failure.origin_count)),
            cell(failure.and_then(|failure| failure.node_hours).map(|hours| format!("{hours:.2}"))),
            cell(failure.map(|failure| &failure.text)),
            cell(failure.map(|failure| failure.blame)),
            cell(failure.map(|failure| &failure.blame_reason)),
        ]
    };
    download::csv("jobs", columns, jobs.iter().map(row))
}
