//! Node events: recording, listing and deleting them.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use rapsheet_ingest::receipt::Receipt;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::base::error::{Error, Result};
use crate::base::paging::{List, Paging};
use crate::clusters;
use crate::intake::events::{EventRequest, record_many, record_one};
use crate::nodes::events;
use crate::nodes::events::{EventFilter, NodeEvent, RecordedBy};
use crate::web::app::App;
use crate::web::auth::{Caller, Permission};
use crate::web::body::Upload;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(record_node_event, list_node_events))
        .routes(routes!(delete_node_event))
        .routes(routes!(record_events, list_events))
        .routes(routes!(get_event, delete_event))
        .routes(routes!(undo_event))
}

pub(super) fn require_recorder<'c>(caller: &'c Caller, cluster: &str) -> Result<RecordedBy<'c>> {
    caller.require_on(Permission::Upload, cluster)?;
    match &caller.user {
        Some(user) => Err(Error::Forbidden(format!("this token only writes the jobs of {user}"))),
        None => Ok(RecordedBy { name: &caller.name, is_staff: caller.may(Permission::Record) }),
    }
}

/// Record an event of one node
///
/// The same node, kind, time and note are one event.
#[utoipa::path(post, path = "/clusters/{cluster}/nodes/{node}/events", tag = "events",
    request_body = EventRequest, responses((status = OK, body = NodeEvent)))]
async fn record_node_event(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, node)): Path<(String, String)>,
    body: Upload,
) -> Result<Json<NodeEvent>> {
    let by = require_recorder(&caller, &cluster)?;
    let (node, cluster) =
        (node.parse().map_err(Error::bad_input)?, cluster.parse().map_err(Error::bad_input)?);
    record_one(&app.intake, &cluster, node, body, by).await.map(Json)
}

/// Record many events
///
/// One record as JSON, or any number as NDJSON, each for a node or a hostlist. Good lines are
/// stored; if any is bad, a 422 lists each in `errors`.
#[utoipa::path(post, path = "/clusters/{cluster}/events", tag = "events",
    request_body(content((EventRequest = "application/json"), (String = "application/x-ndjson"))),
    responses((status = OK, body = Receipt)))]
async fn record_events(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    body: Upload,
) -> Result<Json<Receipt>> {
    let by = require_recorder(&caller, &cluster)?;
    let cluster = clusters::ensure(&app.db, &cluster.parse().map_err(Error::bad_input)?).await?;
    let is_ndjson = body.is_ndjson;
    record_many(&app.intake, &cluster, body, is_ndjson, by).await.map(Json)
}

/// List a cluster's events
///
/// Newest first.
#[utoipa::path(get, path = "/clusters/{cluster}/events", tag = "events", params(EventFilter, Paging),
    responses((status = OK, body = List<NodeEvent>)))]
async fn list_events(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(filter): Query<EventFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<NodeEvent>>> {
    caller.require(Permission::Read)?;
    let cluster = clusters::get(&app.db, &cluster).await?;
    Ok(Json(events::list(&app.db, &app.names, &cluster, &filter, &paging).await?))
}

/// List a node's events
///
/// Newest first.
#[utoipa::path(get, path = "/clusters/{cluster}/nodes/{node}/events", tag = "events", params(Paging),
    responses((status = OK, body = List<NodeEvent>)))]
async fn list_node_events(
    app: State<App>,
    caller: Caller,
    Path((cluster, node)): Path<(String, String)>,
    paging: Query<Paging>,
) -> Result<Json<List<NodeEvent>>> {
    let filter = EventFilter { node: Some(node), ..EventFilter::default() };
    list_events(app, caller, Path(cluster), Query(filter), paging).await
}

/// Read an event
#[utoipa::path(get, path = "/clusters/{cluster}/events/{id}", tag = "events",
    responses((status = OK, body = NodeEvent)))]
async fn get_event(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, id)): Path<(String, i64)>,
) -> Result<Json<NodeEvent>> {
    caller.require(Permission::Read)?;
    let cluster = clusters::get(&app.db, &cluster).await?;
    let directory = app.names.directory(&app.db, &cluster).await?;
    events::get(&app.db, &cluster, &directory, id).await.map(Json)
}

/// Delete an event
#[utoipa::path(delete, path = "/clusters/{cluster}/events/{id}", tag = "events", responses((status = NO_CONTENT)))]
async fn delete_event(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, id)): Path<(String, i64)>,
) -> Result<StatusCode> {
    delete(&app, &caller, &cluster, None, id).await
}

/// Delete an event from all the nodes that it was recorded for at once
#[utoipa::path(post, path = "/clusters/{cluster}/events/{id}/undo", tag = "events",
    responses((status = NO_CONTENT)))]
async fn undo_event(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, id)): Path<(String, i64)>,
) -> Result<StatusCode> {
    caller.require(Permission::Record)?;
    events::undo(&app.db, &app.names, &clusters::get(&app.db, &cluster).await?, id, &caller.name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Delete an event of one node
#[utoipa::path(delete, path = "/clusters/{cluster}/nodes/{node}/events/{id}", tag = "events",
    responses((status = NO_CONTENT)))]
async fn delete_node_event(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, node, id)): Path<(String, String, i64)>,
) -> Result<StatusCode> {
    delete(&app, &caller, &cluster, Some(&node), id).await
}

async fn delete(
    app: &App,
    caller: &Caller,
    cluster: &str,
    node: Option<&str>,
    id: i64,
) -> Result<StatusCode> {
    caller.require(Permission::Record)?;
    let cluster = clusters::get(&app.db, cluster).await?;
    events::delete(&app.db, &app.names, &cluster, node, id, &caller.name).await?;
    Ok(StatusCode::NO_CONTENT)
}
