//! The hours that accounts lost to the system, and batches of them.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::assessments::Freshness;
use crate::base::error::Result;
use crate::base::paging::{List, Paging};
use crate::cases::credits;
use crate::cases::credits::batches::{Approval, Batch};
use crate::cases::credits::{AccountCredit, Policy, RunCredit, RunFilter, Span, batches};
use crate::clusters;
use crate::clusters::Cluster;
use crate::dashboard::blame;
use crate::dashboard::blame::Recency;
use crate::report::{Format, render};
use crate::web::app::App;
use crate::web::auth::{Caller, Permission};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_credits))
        .routes(routes!(list_credited_runs))
        .routes(routes!(get_credit_policy, set_credit_policy))
        .routes(routes!(approve_credits, list_credit_batches))
        .routes(routes!(export_credit_batch))
}

async fn with_blames(app: &App, cluster: &str, recency: Recency) -> Result<Cluster> {
    let cluster = clusters::get(&app.db, cluster).await?;
    blame::wait(&app.sources, std::slice::from_ref(&cluster), recency).await?;
    credits::lines::catch_up(&app.db, Freshness::Current).await?;
    Ok(cluster)
}

#[derive(Serialize, ToSchema)]
struct Credits {
    items: Vec<AccountCredit>,
    next: Option<String>,
    /// Stands for all that is due, on every page.
    fingerprint: String,
}

/// List the accounts that lost work to the system
///
/// The largest loss first.
#[utoipa::path(get, path = "/clusters/{cluster}/credits", tag = "credits", params(Span, Paging, Recency),
    responses((status = OK, body = Credits)))]
async fn list_credits(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(span): Query<Span>,
    Query(paging): Query<Paging>,
    Query(recency): Query<Recency>,
) -> Result<Json<Credits>> {
    caller.require(Permission::Read)?;
    let accounts = credits::accounts(&app.db, &with_blames(&app, &cluster, recency).await?, span).await?;
    let fingerprint = batches::fingerprint(&accounts);
    let List { items, next } = paging.slice(accounts)?;
    Ok(Json(Credits { items, next, fingerprint }))
}

/// List the runs behind the credits
///
/// Corrections first, then the newest.
#[utoipa::path(get, path = "/clusters/{cluster}/credits/runs", tag = "credits",
    params(Span, RunFilter, Paging, Recency), responses((status = OK, body = List<RunCredit>)))]
async fn list_credited_runs(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(span): Query<Span>,
    Query(filter): Query<RunFilter>,
    Query(paging): Query<Paging>,
    Query(recency): Query<Recency>,
) -> Result<Json<List<RunCredit>>> {
    caller.require(Permission::Read)?;
    let cluster = with_blames(&app, &cluster, recency).await?;
    credits::runs(&app.db, &cluster, span, &filter, &paging).await.map(Json)
}

/// Read the cap on a run's credit
#[utoipa::path(get, path = "/clusters/{cluster}/credits/policy", tag = "credits",
    responses((status = OK, body = Policy)))]
async fn get_credit_policy(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
) -> Result<Json<Policy>> {
    caller.require(Permission::Read)?;
    credits::policy(&app.db, &clusters::get(&app.db, &cluster).await?).await.map(Json)
}

/// Set the cap on a run's credit
#[utoipa::path(put, path = "/clusters/{cluster}/credits/policy", tag = "credits", request_body = Policy,
    responses((status = OK, body = Policy)))]
async fn set_credit_policy(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Json(policy): Json<Policy>,
) -> Result<Json<Policy>> {
    caller.require(Permission::Record)?;
    credits::set_policy(&app.db, &clusters::get(&app.db, &cluster).await?, &policy, &caller.name).await?;
    Ok(Json(policy))
}

/// Approve all that is due as a batch
///
/// 409 if nothing is. It changes no allocation.
#[utoipa::path(post, path = "/clusters/{cluster}/credits/batches", tag = "credits", request_body = Approval,
    responses((status = OK, body = Batch)))]
async fn approve_credits(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Json(approval): Json<Approval>,
) -> Result<Json<Batch>> {
    caller.require(Permission::Record)?;
    let cluster = with_blames(&app, &cluster, Recency::default()).await?;
    batches::approve(&app.db, &cluster, &approval, &caller.name).await.map(Json)
}

/// List the approved batches
///
/// Newest first.
#[utoipa::path(get, path = "/clusters/{cluster}/credits/batches", tag = "credits", params(Paging),
    responses((status = OK, body = List<Batch>)))]
async fn list_credit_batches(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Batch>>> {
    caller.require(Permission::Read)?;
    paging.slice(batches::all(&app.db, &clusters::get(&app.db, &cluster).await?).await?).map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Export {
    /// `csv` (the default) or `xlsx`.
    format: Option<String>,
}

/// Export a batch
#[utoipa::path(get, path = "/clusters/{cluster}/credits/batches/{id}", tag = "credits", params(Export),
    responses((status = OK, content(
        (String = "text/csv"),
        ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet")))))]
async fn export_credit_batch(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, id)): Path<(String, i64)>,
    Query(export): Query<Export>,
) -> Result<Response> {
    caller.require(Permission::Read)?;
    let format = export.format.as_deref().map_or(Ok(Format::Csv), Format::parse)?;
    render::credits::download(&app.db, &clusters::get(&app.db, &cluster).await?, id, format).await
}
