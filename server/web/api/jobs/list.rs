use axum::Json;
use axum::extract::{Path, State};
use axum_extra::extract::Query;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::assessments::Freshness;
use crate::base::error::Result;
use crate::base::paging::{List, Paging};
use crate::clusters;
use crate::dashboard::blame::Recency;
use crate::dashboard::job::JobTriage;
use crate::dashboard::{blame, job};
use crate::jobs::compare;
use crate::jobs::compare::{Comparison, Selection};
use crate::jobs::detail::RunChoice;
use crate::jobs::list::{Filter, JobSummary};
use crate::web::app::App;
use crate::web::auth::{Caller, Permission};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(list_jobs)).routes(routes!(compare_jobs)).routes(routes!(triage_job))
}

/// List runs, of one cluster or of all
///
/// An `owner` gets only their own.
#[utoipa::path(get, path = "/jobs", tag = "jobs", params(Filter, Paging, Recency),
    responses((status = OK, body = List<JobSummary>)))]
async fn list_jobs(
    State(app): State<App>,
    caller: Caller,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
    Query(recency): Query<Recency>,
) -> Result<Json<List<JobSummary>>> {
    Ok(Json(caller.reach(Permission::Read)?.jobs(&app.sources, &filter, &paging, recency).await?))
}

/// Find the nodes that runs share, and which of those also ran passing jobs
#[utoipa::path(get, path = "/compare", tag = "jobs", params(Selection),
    responses((status = OK, body = Comparison)))]
async fn compare_jobs(
    State(app): State<App>,
    caller: Caller,
    Query(selection): Query<Selection>,
) -> Result<Json<Comparison>> {
    caller.require(Permission::Read)?;
    let mut comparison = compare::compare(&app.db, &app.names, &selection).await?;
    blame::refresh(&app.sources, comparison.jobs.iter_mut().collect(), Recency::default()).await?;
    Ok(Json(comparison))
}

/// Read the lines around a job's cause, its known fixes, similar jobs and a reply to its owner
#[utoipa::path(get, path = "/clusters/{cluster}/jobs/{job}/triage", tag = "jobs", params(RunChoice),
    responses((status = OK, body = JobTriage)))]
async fn triage_job(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, job)): Path<(String, String)>,
    Query(choice): Query<RunChoice>,
) -> Result<Json<JobTriage>> {
    caller.require(Permission::Read)?;
    let cluster = clusters::get(&app.db, &cluster).await?;
    let job = blame::job(&app.sources, &cluster, &job, choice, Recency::default()).await?;
    let mut triage = job::get(&app.sources, &cluster, &job, Freshness::Current).await?;
    blame::refresh(&app.sources, triage.similar.iter_mut().collect(), Recency::default()).await?;
    Ok(Json(triage))
}
