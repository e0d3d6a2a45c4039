//! Changes to some nodes or to a whole cluster.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::base::error::{Error, Result};
use crate::base::paging::{List, Paging};
use crate::clusters;
use crate::nodes::changes;
use crate::nodes::changes::{Change, ChangeRequest};
use crate::web::app::App;
use crate::web::auth::{Caller, Permission};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(record_change, list_changes)).routes(routes!(delete_change))
}

/// Record a change
///
/// Such as a new driver on some nodes, or a new default module. The same time, note and nodes are one change.
#[utoipa::path(post, path = "/clusters/{cluster}/changes", tag = "events",
    request_body = ChangeRequest, responses((status = OK, body = Change)))]
async fn record_change(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Json(request): Json<ChangeRequest>,
) -> Result<Json<Change>> {
    caller.require(Permission::Record)?;
    let cluster = clusters::ensure(&app.db, &cluster.parse().map_err(Error::bad_input)?).await?;
    changes::record(&app.db, &app.names, &app.limits, &cluster, &request, &caller.name).await.map(Json)
}

/// List a cluster's changes
///
/// Newest first.
#[utoipa::path(get, path = "/clusters/{cluster}/changes", tag = "events", params(Paging),
    responses((status = OK, body = List<Change>)))]
async fn list_changes(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Change>>> {
    caller.require(Permission::Read)?;
    changes::list(&app.db, &clusters::get(&app.db, &cluster).await?, &paging).await.map(Json)
}

/// Delete a change
#[utoipa::path(delete, path = "/clusters/{cluster}/changes/{id}", tag = "events", responses((status = NO_CONTENT)))]
async fn delete_change(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, id)): Path<(String, i64)>,
) -> Result<StatusCode> {
    caller.require(Permission::Record)?;
    changes::delete(&app.db, &clusters::get(&app.db, &cluster).await?, id, &caller.name).await?;
    Ok(StatusCode::NO_CONTENT)
}
