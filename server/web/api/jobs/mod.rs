//! Job records: uploading, reading, correcting and deleting them.

pub mod excerpts;
pub mod list;
pub mod logs;
mod why;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use rapsheet_ingest::job::JobRecord;
use rapsheet_ingest::receipt::Receipt;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::base::error::Result;
use crate::dashboard::blame;
use crate::dashboard::blame::Recency;
use crate::intake::{CorrectionRequest, Writer, correct};
use crate::jobs::detail;
use crate::jobs::detail::{JobView, RunChoice};
use crate::web::app::App;
use crate::web::auth::{Caller, Permission};
use crate::web::body::Upload;
use crate::{clusters, intake};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(upload_jobs))
        .routes(routes!(get_job, delete_job))
        .routes(routes!(correct_job, withdraw_correction))
        .merge(why::routes())
}

impl From<Caller> for Writer {
    fn from(Caller { cluster, user, .. }: Caller) -> Self {
        Self { cluster, user, zone_assumed: false }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Provenance {
    /// The times had no zone, and the sender assumed one. A record then corrects a run that it repeats
    /// but for a zone's offset, unless that run's times came with their own.
    #[serde(default)]
    zone_assumed: bool,
}

#[derive(Serialize, ToSchema)]
struct JobsStored {
    #[serde(flatten)]
    receipt: Receipt,
    /// Given for a single record.
    #[serde(skip_serializing_if = "Option::is_none")]
    job_id: Option<String>,
    /// Given for a single record.
    #[serde(skip_serializing_if = "Option::is_none")]
    run_id: Option<i64>,
}

/// Upload job records
///
/// One record as JSON, or any number as NDJSON. Good lines are stored; if any is bad, a 422 lists
/// each in `errors`. Sending a record again changes nothing.
#[utoipa::path(post, path = "/jobs", tag = "jobs", params(Provenance),
    request_body(content((JobRecord = "application/json"), (String = "application/x-ndjson"))),
    responses((status = OK, body = JobsStored)))]
async fn upload_jobs(
    State(app): State<App>,
    caller: Caller,
    Query(Provenance { zone_assumed }): Query<Provenance>,
    body: Upload,
) -> Result<Json<JobsStored>> {
    caller.require(Permission::Upload)?;
    let writer = Writer { zone_assumed, ..caller.into() };
    if body.is_ndjson {
        let receipt = intake::store_ndjson(&app.intake, body, writer).await?;
        return Ok(Json(JobsStored { receipt, job_id: None, run_id: None }));
    }
    let stored = intake::store_json(&app.intake, body, writer).await?;
    let receipt = Receipt { stored: 1, ..Receipt::default() };
    Ok(Json(JobsStored { receipt, job_id: Some(stored.job_id), run_id: Some(stored.run_id) }))
}

/// Read a job
///
/// If other runs may change its blame, this waits until they have been weighed. An `owner` reads only their own
/// runs, without what staff or other users wrote.
#[utoipa::path(get, path = "/clusters/{cluster}/jobs/{job}", tag = "jobs", params(RunChoice, Recency),
    responses((status = OK, body = JobView)))]
async fn get_job(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, job)): Path<(String, String)>,
    Query(choice): Query<RunChoice>,
    Query(recency): Query<Recency>,
) -> Result<Json<JobView>> {
    let reach = caller.reach(Permission::Read)?;
    let cluster = clusters::get(&app.db, &cluster).await?;
    Ok(Json(reach.job(&app.sources, &cluster, &job, choice, recency).await?))
}

/// Delete a job
///
/// Deletes every run with its logs, or only the one that `run` names.
#[utoipa::path(delete, path = "/clusters/{cluster}/jobs/{job}", tag = "jobs", params(RunChoice),
    responses((status = NO_CONTENT)))]
async fn delete_job(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, job)): Path<(String, String)>,
    Query(choice): Query<RunChoice>,
) -> Result<StatusCode> {
    caller.require(Permission::Manage)?;
    let cluster = clusters::get(&app.db, &cluster).await?;
    intake::delete_job(&app.intake, &cluster, &job, choice, &caller.name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Correct a job's origin, domain or blame
///
/// The findings follow, and the correction outlasts later uploads and reanalyses.
#[utoipa::path(put, path = "/clusters/{cluster}/jobs/{job}/correction", tag = "jobs", params(RunChoice),
    request_body = CorrectionRequest, responses((status = OK, body = JobView)))]
async fn correct_job(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, job)): Path<(String, String)>,
    Query(choice): Query<RunChoice>,
    Json(request): Json<CorrectionRequest>,
) -> Result<Json<JobView>> {
    set_correction(&app, &caller, &cluster, &job, choice, Some(request)).await
}

/// Withdraw a job's correction
#[utoipa::path(delete, path = "/clusters/{cluster}/jobs/{job}/correction", tag = "jobs", params(RunChoice),
    responses((status = OK, body = JobView)))]
async fn withdraw_correction(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, job)): Path<(String, String)>,
    Query(choice): Query<RunChoice>,
) -> Result<Json<JobView>> {
    set_correction(&app, &caller, &cluster, &job, choice, None).await
}

async fn set_correction(
    app: &App,
    caller: &Caller,
    cluster: &str,
    job: &str,
    choice: RunChoice,
    request: Option<CorrectionRequest>,
) -> Result<Json<JobView>> {
    caller.require(Permission::Record)?;
    let cluster = clusters::get(&app.db, cluster).await?;
    let run = detail::run_of(&app.db, &cluster, job, choice).await?;
    correct(&app.intake, &cluster, run.id, request, &caller.name).await?;
    Ok(Json(
        blame::job(&app.sources, &cluster, job, RunChoice { run: Some(run.id) }, Recency::default()).await?,
    ))
}
