//! The search box. What names one thing leads straight to it.

use askama::Template;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Redirect, Response};
use itertools::{Itertools, chain};
use rapsheet_ingest::job::ClusterName;

use crate::assessments::Freshness;
use crate::base::error::Result;
use crate::base::text::format::segment;
use crate::dashboard;
use crate::dashboard::map::NodeBrief;
use crate::dashboard::search;
use crate::dashboard::search::{NodeMatches, Search, SearchResults};
use crate::web::app::App;
use crate::web::pages::nodes::map;
use crate::web::pages::{Frame, render};

#[derive(Template)]
#[template(path = "dashboard/search.html")]
struct Page {
    frame: Frame,
    wanted: Search,
    found: SearchResults,
}

pub async fn page(State(app): State<App>, frame: Frame, Query(wanted): Query<Search>) -> Result<Response> {
    // A bad order is refused here, since a template cannot.
    dashboard::map::sorted(Vec::new(), frame.param_or("sort", "name"))?;
    let found = search::search(&app.sources, &wanted, Freshness::Stored).await?;
    if frame.wants_csv() {
        let cluster = frame.cluster()?;
        let here = found.nodes.iter().filter(|of| of.cluster == cluster.name);
        return map::csv(cluster, &here.flat_map(|of| chain(&of.nodes, &of.more_nodes)).collect_vec());
    }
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
        let jobs = found.jobs.iter().map(|job| {
            (
                &job.cluster,
                found.unknown_jobs.is_empty().then(|| frame.job_url(&job.cluster, &job.job_id, job.run_id)),
            )
        });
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

    fn sort(&self) -> &str {
        self.frame.param_or("sort", "-concern")
    }

    /// As many as the API gives, in the reader's order.
    fn sorted<'a>(&self, of: &'a NodeMatches) -> Vec<&'a NodeBrief> {
        let all = chain(&of.nodes, &of.more_nodes).collect();
        dashboard::map::sorted(all, self.sort()).into_iter().flatten().take(of.nodes.len()).collect()
    }

    fn clusters_with_jobs(&self) -> Vec<&ClusterName> {
        self.found.jobs.iter().map(|job| &job.cluster).unique().collect()
    }

    fn found_nothing(&self) -> bool {
        let SearchResults { jobs, nodes, users, errors, signatures, events, .. } = &self.found;
        jobs.len() + nodes.len() + users.len() + errors.len() + signatures.len() + events.len() == 0
    }

    fn is_here(&self, cluster: &ClusterName) -> bool {
        self.frame.cluster.as_ref().is_some_and(|here| here.name == *cluster)
    }

    fn clusters_with_errors(&self) -> Vec<&ClusterName> {
        self.found.errors.iter().map(|job| &job.cluster).unique().collect()
    }
}
