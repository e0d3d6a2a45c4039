//! My jobs.

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use axum_extra::extract::Query;
use rapsheet_ingest::job::JobId;

use super::job::blame_label;
use crate::base::error::{Error, Result};
use crate::base::paging::{List, Paging};
use crate::base::params::parsed;
use crate::base::text::format::segment;
use crate::dashboard::blame::Recency;
use crate::dashboard::owner::{Reach, why};
use crate::jobs::detail::RunChoice;
use crate::jobs::list::{Filter, JobSummary};
use crate::web::app::App;
use crate::web::auth::Permission;
use crate::web::pages::frame::OpenToOwners;
use crate::web::pages::parts::PAGE_LENGTH;
use crate::web::pages::{Frame, render};

/// Each with its query.
const TABS: [(&str, &str); 3] =
    [("All", ""), ("Failed", "failed=true"), ("Because of the machine", "blame=system")];

#[derive(Template)]
#[template(path = "owner/jobs.html")]
struct Page {
    frame: Frame,
    user: String,
    jobs: List<JobSummary>,
}

pub async fn show(
    OpenToOwners(frame): OpenToOwners,
    State(app): State<App>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let reach = frame.reach(Permission::Read)?;
    if let Some(path) = job_sought(&app, &frame, &reach).await? {
        return Ok(frame.redirect(path));
    }
    let given = |name| Some(frame.param(name).to_owned());
    let filter = Filter {
        cluster: frame.cluster.as_ref().map(|cluster| cluster.name.to_string()),
        failed: parsed("failed", &given("failed"))?,
        blame: parsed("blame", &given("blame"))?,
        q: given("q"),
        ..Filter::default()
    };
    let paging = Paging { limit: paging.limit.or(Some(PAGE_LENGTH)), ..paging };
    let jobs = reach.jobs(&app.sources, &filter, &paging, Recency::PAGE).await?;
    let user = frame.caller.as_ref().and_then(|caller| caller.user.clone()).unwrap_or_default();
    render(&Page { frame, user, jobs })
}

/// The page of their job, if its id is what they typed into the search box.
async fn job_sought(app: &App, frame: &Frame, reach: &Reach) -> Result<Option<String>> {
    let Ok(id) = frame.param("q").parse::<JobId>() else { return Ok(None) };
    for cluster in frame.cluster.iter().chain(&frame.clusters) {
        match why::answer(&app.sources, reach, cluster, id.job(), RunChoice::default(), Recency::PAGE).await {
            Ok(_) => return Ok(Some(format!("/clusters/{}/jobs/{}", cluster.name, segment(id.job())))),
            Err(Error::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}

impl Page {
    fn is_on_tab(&self, query: &str) -> bool {
        let (name, value) = query.split_once('=').unwrap_or_default();
        ["failed", "blame"].into_iter().all(|it| self.frame.param(it) == if it == name { value } else { "" })
    }

    fn is_filtered(&self) -> bool {
        !self.is_on_tab("") || !self.frame.param("q").is_empty()
    }
}
