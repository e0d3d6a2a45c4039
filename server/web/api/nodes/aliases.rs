//! A site's own aliases and locations.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use rapsheet_ingest::receipt::Receipt;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::base::error::{Error, Result};
use crate::clusters;
use crate::intake::aliases;
use crate::intake::aliases::NodeStatement;
use crate::web::app::App;
use crate::web::auth::{Caller, Permission};
use crate::web::body::Upload;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(state_aliases)).routes(routes!(undo_alias))
}

/// State aliases and locations of nodes
///
/// One node a line. The histories of names that become one node merge.
#[utoipa::path(post, path = "/clusters/{cluster}/aliases", tag = "nodes",
    request_body(content((NodeStatement = "application/json"), (String = "application/x-ndjson"))),
    responses((status = OK, body = Receipt)))]
async fn state_aliases(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    body: Upload,
) -> Result<Json<Receipt>> {
    caller.require(Permission::Record)?;
    let cluster = clusters::ensure(&app.db, &cluster.parse().map_err(Error::bad_input)?).await?;
    Ok(Json(aliases::state_ndjson(&app.intake, &cluster, body, &caller.name).await?))
}

/// Undo a wrong alias
///
/// The name becomes a node of its own, with its own history. No later log joins the two again.
#[utoipa::path(delete, path = "/clusters/{cluster}/nodes/{node}/aliases/{alias}", tag = "nodes",
    responses((status = NO_CONTENT)))]
async fn undo_alias(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, node, alias)): Path<(String, String, String)>,
) -> Result<StatusCode> {
    caller.require(Permission::Record)?;
    aliases::undo(&app.intake, &clusters::get(&app.db, &cluster).await?, &node, &alias, &caller.name).await?;
    Ok(StatusCode::NO_CONTENT)
}
