//! The search box. What names one thing leads straight to it.

use askama::Template;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Redirect, Response};
use itertools::{Itertools, chain};
use rapsheet_ingest::job::ClusterName;

use crate::assessments::Freshness;
use crate::base::error::Result;
use crate::dashboard::search;
use crate::dashboard::search::{Search, SearchResults};
use crate::web::app::App;
use crate::web::pages::{Frame, render};

#[derive(Template)]
#[template(path = "dashboard/search.html")]
struct Page {
    frame: Frame,
    wanted: Search,
    found: SearchResults,
}

pub async fn page(State(app): State<App>, frame: Frame, Query(wanted): Query<Search>) -> Result<Response> {
    let found = search::search(&app.sources, &wanted, Freshness::Stored).await?;
    let page = Page { frame, wanted, found };
    match page.only_match() {
        Some(url) => Ok(Redirect::to(&url).into_response()),
        None => render(&page),
    }
}

impl Page {
    /// The one thing that matches on the reader's cluster or, if nothing does there, on any.
    fn only_match(&self) -> Option<String> {
        let (frame, found) = (&self.frame, &self.found);
        let jobs = found
            .jobs
            .iter()
            .map(|job| (&job.cluster, Some(frame.job_url(&job.cluster, &job.job_id, job.run_id))));
        let nodes = found.nodes.iter().map(|of| {
            let is_one = of.nodes.len() == 1 && of.unknown_count == 0;
            (&of.cluster, is_one.then(|| frame.node_url(&of.cluster, &of.nodes[0].name)))
        });
        let users =
            found.users.iter().map(|of| (&of.cluster, Some(frame.jobs_url(&of.cluster, "user", &of.user))));
        let (here, elsewhere): (Vec<_>, Vec<_>) =
            chain!(jobs, nodes, users).partition(|(of, _)| self.is_here(of));
        if here.is_empty() { elsewhere } else { here }.into_iter().exactly_one().ok()?.1
    }

    fn is_here(&self, cluster: &ClusterName) -> bool {
        self.frame.cluster.as_ref().is_some_and(|here| here.name == *cluster)
    }

    fn clusters_with_errors(&self) -> Vec<&ClusterName> {
        self.found.errors.iter().map(|job| &job.cluster).unique().collect()
    }
}
