use askama::Template;
use axum::extract::State;
use axum::response::Response;
use axum_extra::extract::Query;
use itertools::Itertools;

use crate::base::error::Result;
use crate::jobs::compare;
use crate::jobs::compare::{Comparison, Selection, SharedNodes};
use crate::jobs::list::JobSummary;
use crate::web::app::App;
use crate::web::pages::{Frame, download, render};

const GROUPS_SHOWN: usize = 50;

#[derive(Template)]
#[template(path = "jobs/compare.html")]
struct Page {
    frame: Frame,
    comparison: Comparison,
}

pub async fn show(
    mut frame: Frame,
    State(app): State<App>,
    Query(selection): Query<Selection>,
) -> Result<Response> {
    let comparison = compare::compare(&app.db, &app.names, &selection).await?;
    frame.cluster = frame.clusters.iter().find(|cluster| cluster.name == comparison.cluster).cloned();
    let page = Page { frame, comparison };
    if page.frame.wants_csv() { page.csv() } else { render(&page) }
}

impl Page {
    fn jobs(&self, run_ids: &[i64]) -> Vec<&JobSummary> {
        self.comparison.jobs.iter().filter(|job| run_ids.contains(&job.run_id)).collect()
    }

    fn offenders_url(&self) -> String {
        let newest = self.comparison.jobs.last().map(|job| job.at + chrono::TimeDelta::seconds(1));
        self.frame.cluster_url(format_args!("/offenders?to={}", download::time(newest, chrono_tz::UTC)))
    }

    fn csv(&self) -> Result<Response> {
        let ids = |run_ids: &[i64]| self.jobs(run_ids).iter().map(|job| &job.job_id).join(" ");
        let row = |group: &SharedNodes| {
            [
                group.nodes.hostlist.clone(),
                group.nodes.count.to_string(),
                ids(&group.run_ids),
                ids(&group.origin_run_ids),
                group.min_passing_jobs.to_string(),
                group.max_passing_jobs.to_string(),
            ]
        };
        let columns =
            ["nodes", "node_count", "jobs", "arose_here_in", "min_passing_jobs", "max_passing_jobs"];
        download::csv("shared-nodes", columns, self.comparison.groups.iter().map(row))
    }
}
