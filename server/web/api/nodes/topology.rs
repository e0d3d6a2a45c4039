//! A cluster's switches.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use rapsheet_ingest::topology::TopologyReceipt;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::base::error::{Error, Result};
use crate::base::paging::{List, Paging};
use crate::clusters;
use crate::nodes::topology;
use crate::nodes::topology::SwitchView;
use crate::web::app::App;
use crate::web::auth::{Caller, Permission};
use crate::web::body::Upload;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(replace_topology, get_topology, delete_topology))
}

/// Replace a cluster's topology
///
/// The body is `topology.conf`, `topology.yaml`, or the output of `scontrol show topology` or
/// `ibnetdiscover`. If any of it cannot be read, the old topology stays.
#[utoipa::path(put, path = "/clusters/{cluster}/topology", tag = "nodes",
    request_body(content = String, content_type = "text/plain"),
    responses((status = OK, body = TopologyReceipt)))]
async fn replace_topology(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    body: Upload,
) -> Result<Json<TopologyReceipt>> {
    caller.require(Permission::Record)?;
    let (name, limits) = (cluster.parse().map_err(Error::bad_input)?, app.limits.clone());
    let checked = tokio::task::spawn_blocking(move || topology::read(body, &limits)).await??;
    let cluster = clusters::ensure(&app.db, &name).await?;
    topology::replace(&app.db, &cluster, checked, &caller.name).await.map(Json)
}

/// List a cluster's switches
///
/// Each switch, block or ring that has nodes attached directly, by name.
#[utoipa::path(get, path = "/clusters/{cluster}/topology", tag = "nodes", params(Paging),
    responses((status = OK, body = List<SwitchView>)))]
async fn get_topology(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<SwitchView>>> {
    caller.require(Permission::Read)?;
    topology::list(&app.db, &clusters::get(&app.db, &cluster).await?, &paging).await.map(Json)
}

/// Delete a cluster's topology
#[utoipa::path(delete, path = "/clusters/{cluster}/topology", tag = "nodes", responses((status = NO_CONTENT)))]
async fn delete_topology(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
) -> Result<StatusCode> {
    caller.require(Permission::Record)?;
    topology::delete(&app.db, &clusters::get(&app.db, &cluster).await?, &caller.name).await?;
    Ok(StatusCode::NO_CONTENT)
}
