//! What `rapsheet why` asks.

use axum::Json;
use axum::extract::{Path, Query, State};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::base::error::{Error, Result};
use crate::clusters;
use crate::clusters::Cluster;
use crate::dashboard::blame::Recency;
use crate::dashboard::owner::why::JobAnswer;
use crate::dashboard::owner::{Reach, why};
use crate::jobs::detail::RunChoice;
use crate::web::app::App;
use crate::web::auth::{Caller, Permission};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(explain_job)).routes(routes!(explain_last_failure))
}

/// Say why a job ended, in words for its owner
///
/// The id of an array or a heterogeneous job stands for all its parts. A job that has not arrived gets a 404.
#[utoipa::path(get, path = "/clusters/{cluster}/jobs/{job}/why", tag = "jobs", params(RunChoice, Recency),
    responses((status = OK, body = JobAnswer)))]
async fn explain_job(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, job)): Path<(String, String)>,
    Query(choice): Query<RunChoice>,
    Query(recency): Query<Recency>,
) -> Result<Json<JobAnswer>> {
    let (reach, cluster) = reach_on(&app, &caller, &cluster).await?;
    Ok(Json(why::answer(&app.sources, &reach, &cluster, &job, choice, recency).await?))
}

/// Say why an owner's last failed job ended
#[utoipa::path(get, path = "/clusters/{cluster}/why", tag = "jobs", params(Recency),
    responses((status = OK, body = JobAnswer)))]
async fn explain_last_failure(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(recency): Query<Recency>,
) -> Result<Json<JobAnswer>> {
    let (reach, cluster) = reach_on(&app, &caller, &cluster).await?;
    Ok(Json(why::last_failure(&app.sources, &reach, &cluster, recency).await?))
}

async fn reach_on(app: &App, caller: &Caller, cluster: &str) -> Result<(Reach, Cluster)> {
    let reach = caller.reach(Permission::Read)?;
    caller.require_on(Permission::ReadExclude, cluster)?;
    let missing = || Error::NotFound(format!("No job of a cluster named {cluster:?} has arrived yet."));
    Ok((reach, clusters::find(&app.db, cluster).await?.ok_or_else(missing)?))
}
