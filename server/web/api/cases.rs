//! Cases, and what staff do to them.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::assessments::Freshness;
use crate::base::error::Result;
use crate::base::paging::{List, Paging};
use crate::base::time::TimeBound;
use crate::cases::read::{Case, CaseFilter, Entry};
use crate::cases::scorecard::Scorecard;
use crate::cases::steps::{Change, Opening};
use crate::clusters;
use crate::clusters::Cluster;
use crate::web::app::App;
use crate::web::auth::{Caller, Permission};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_cases, open_case))
        .routes(routes!(get_case, change_case))
        .routes(routes!(undo_case_steps))
        .routes(routes!(get_scorecard))
}

async fn with_current_cases(app: &App, cluster: &str) -> Result<Cluster> {
    let cluster = clusters::get(&app.db, cluster).await?;
    app.sources.cases.catch_up(&cluster, Freshness::Current).await?;
    Ok(cluster)
}

#[derive(Serialize, ToSchema)]
struct CaseView {
    #[serde(flatten)]
    case: Case,
    /// The newest 1,000 entries, newest first.
    timeline: Vec<Entry>,
}

async fn view(app: &App, cluster: &Cluster, id: i64) -> Result<Json<CaseView>> {
    let cases = &app.sources.cases;
    cases.catch_up(cluster, Freshness::Current).await?;
    let case = cases.get(cluster, id).await?;
    Ok(Json(CaseView { timeline: cases.timeline(cluster, &case).await?, case }))
}

/// List a cluster's cases
///
/// Open and closed ones, the highest number first.
#[utoipa::path(get, path = "/clusters/{cluster}/cases", tag = "cases", params(CaseFilter, Paging),
    responses((status = OK, body = List<Case>)))]
async fn list_cases(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(filter): Query<CaseFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Case>>> {
    caller.require(Permission::Read)?;
    app.sources.cases.list(&with_current_cases(&app, &cluster).await?, &filter, &paging).await.map(Json)
}

/// Open a case
///
/// 409 if these nodes have one that is open or out.
#[utoipa::path(post, path = "/clusters/{cluster}/cases", tag = "cases", request_body = Opening,
    responses((status = OK, body = CaseView)))]
async fn open_case(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Json(opening): Json<Opening>,
) -> Result<Json<CaseView>> {
    caller.require(Permission::Record)?;
    let cluster = with_current_cases(&app, &cluster).await?;
    view(&app, &cluster, app.sources.cases.open(&cluster, &app.limits, &opening, &caller.name).await?).await
}

/// Read a case with its timeline
#[utoipa::path(get, path = "/clusters/{cluster}/cases/{id}", tag = "cases",
    responses((status = OK, body = CaseView)))]
async fn get_case(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, id)): Path<(String, i64)>,
) -> Result<Json<CaseView>> {
    caller.require(Permission::Read)?;
    view(&app, &clusters::get(&app.db, &cluster).await?, id).await
}

/// Change a case, add a note, or take a step
#[utoipa::path(patch, path = "/clusters/{cluster}/cases/{id}", tag = "cases", request_body = Change,
    responses((status = OK, body = CaseView)))]
async fn change_case(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, id)): Path<(String, i64)>,
    Json(change): Json<Change>,
) -> Result<Json<CaseView>> {
    caller.require(Permission::Record)?;
    let cluster = with_current_cases(&app, &cluster).await?;
    app.sources.cases.change(&cluster, &[(id, change)], &caller.name).await?;
    view(&app, &cluster, id).await
}

/// Undo the steps of one request
///
/// `batch` is in the timeline. The node events that they recorded are deleted too.
#[utoipa::path(delete, path = "/clusters/{cluster}/case-steps/{batch}", tag = "cases",
    responses((status = NO_CONTENT)))]
async fn undo_case_steps(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, batch)): Path<(String, i64)>,
) -> Result<StatusCode> {
    caller.require(Permission::Record)?;
    app.sources.cases.undo(&clusters::get(&app.db, &cluster).await?, batch, &caller.name).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Quarter {
    /// The last of its 90 days. By default that of the cluster's newest job.
    #[serde(default, deserialize_with = "TimeBound::unless_blank")]
    #[param(value_type = Option<String>)]
    to: Option<TimeBound>,
}

/// Read how our advice has turned out, and the cluster's reliability
///
/// It waits for the history to be replayed, which after a large import takes minutes.
#[utoipa::path(get, path = "/clusters/{cluster}/scorecard", tag = "cases", params(Quarter),
    responses((status = OK, body = Scorecard)))]
async fn get_scorecard(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(quarter): Query<Quarter>,
) -> Result<Json<Scorecard>> {
    caller.require(Permission::Read)?;
    let cluster = clusters::get(&app.db, &cluster).await?;
    let to = quarter.to.map(|to| to.start(cluster.time_zone));
    app.sources.cases.scorecard(&cluster, to, Freshness::Current).await.map(Json)
}
