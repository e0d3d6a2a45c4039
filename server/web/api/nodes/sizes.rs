//! How large nodes are.

use axum::Json;
use axum::extract::{Path, State};
use rapsheet_ingest::job::NodeSize;
use rapsheet_ingest::receipt::Receipt;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::events::require_recorder;
use crate::base::error::Result;
use crate::cases::credits::sizes;
use crate::clusters;
use crate::web::app::App;
use crate::web::auth::Caller;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(state_sizes))
}

/// State how many CPUs and GPUs nodes have
///
/// Credits then charge a job its part of a node. Nodes that are not yet known are passed over.
#[utoipa::path(put, path = "/clusters/{cluster}/node-sizes", tag = "nodes", responses((status = OK, body = Receipt)))]
async fn state_sizes(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Json(stated): Json<Vec<NodeSize>>,
) -> Result<Json<Receipt>> {
    require_recorder(&caller, &cluster)?;
    let cluster = clusters::get(&app.db, &cluster).await?;
    let directory = app.names.directory(&app.db, &cluster).await?;
    sizes::state(&app.db, &app.limits, &cluster, &directory, &stated).await.map(Json)
}
