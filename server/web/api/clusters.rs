//! Clusters and their settings.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::base::error::{Error, Result};
use crate::base::paging::{List, Paging};
use crate::clusters;
use crate::clusters::{Cluster, ClusterSettings};
use crate::web::app::App;
use crate::web::auth::{Caller, Permission};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(list_clusters)).routes(routes!(
        get_cluster,
        update_cluster,
        delete_cluster
    ))
}

/// List clusters
#[utoipa::path(get, path = "/clusters", tag = "clusters", params(Paging),
    responses((status = OK, body = List<Cluster>)))]
async fn list_clusters(
    State(app): State<App>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Cluster>>> {
    caller.require(Permission::Read)?;
    Ok(Json(paging.slice(clusters::all(&app.db).await?)?))
}

/// Read a cluster's settings
#[utoipa::path(get, path = "/clusters/{cluster}", tag = "clusters", responses((status = OK, body = Cluster)))]
async fn get_cluster(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
) -> Result<Json<Cluster>> {
    caller.require_on(Permission::ReadExclude, &cluster)?;
    Ok(Json(clusters::get(&app.db, &cluster).await?))
}

/// Change a cluster's settings
///
/// A cluster that does not exist yet is created.
#[utoipa::path(patch, path = "/clusters/{cluster}", tag = "clusters", request_body = ClusterSettings,
    responses((status = OK, body = Cluster)))]
async fn update_cluster(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Json(settings): Json<ClusterSettings>,
) -> Result<Json<Cluster>> {
    let by = caller.as_admin()?;
    Ok(Json(clusters::update(&app.db, &cluster.parse().map_err(Error::bad_input)?, &settings, by).await?))
}

/// Delete a cluster with its jobs, logs, nodes and events
#[utoipa::path(delete, path = "/clusters/{cluster}", tag = "clusters", responses((status = NO_CONTENT)))]
async fn delete_cluster(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
) -> Result<StatusCode> {
    let by = caller.as_admin()?;
    clusters::delete(&app.db, &clusters::get(&app.db, &cluster).await?, by).await?;
    Ok(StatusCode::NO_CONTENT)
}
