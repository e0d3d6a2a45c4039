//! Node events: recording, listing and deleting them.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::{EventKind, EventRecord};
use rapsheet_ingest::nodes::{Hostlist, NodeName};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::base::error::{Error, LineError, Receipt, Result};
use crate::base::paging::{List, Paging};
use crate::clusters;
use crate::intake::ndjson::{Line, Records};
use crate::nodes::events::{EventFilter, NodeEvent, Objection};
use crate::nodes::{action, events};
use crate::web::app::App;
use crate::web::auth::{Caller, Permission};
use crate::web::body::Upload;

/// A batch is stored once it has this many events, or this many bytes of them.
const BATCH_EVENTS: usize = 2000;
const BATCH_BYTES: usize = 16 << 20;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(record_node_event, list_node_events))
        .routes(routes!(delete_node_event))
        .routes(routes!(record_events, list_events))
        .routes(routes!(get_event, delete_event))
        .routes(routes!(undo_event))
}

/// What was done to or reported of nodes.
#[derive(Deserialize, ToSchema)]
struct EventRequest {
    /// A node by any of its names, or a hostlist. Not read where the path names the node.
    #[serde(default, alias = "nodes")]
    node: Hostlist,
    kind: EventKind,
    /// The time of sending if missing.
    at: Option<DateTime<Utc>>,
    /// The reason, the fault's message or the remark.
    note: Option<String>,
    /// The id of the signature that the action was for.
    signature: Option<String>,
    /// Who did it, where that is not who records it.
    done_by: Option<String>,
}

impl EventRequest {
    fn on(&self, node: NodeName) -> EventRecord {
        let (note, signature) = (self.note.clone(), self.signature.clone());
        EventRecord { node, kind: self.kind, at: self.at, note, signature, done_by: self.done_by.clone() }
    }
}

fn require_recorder(caller: &Caller, cluster: &str) -> Result<()> {
    caller.require_on(Permission::Upload, cluster)?;
    match &caller.user {
        Some(user) => Err(Error::Forbidden(format!("this token only writes the jobs of {user}"))),
        None => Ok(()),
    }
}

fn require_kind(caller: &Caller, kind: EventKind) -> Result<()> {
    let is_automatic = matches!(kind, EventKind::Fault | EventKind::Drained | EventKind::Returned);
    if is_automatic && !caller.may(Permission::Record) {
        return Ok(());
    }
    caller.require(Permission::Record).map_err(|_| {
        Error::Forbidden(format!(
            "the role {} records only fault, drained and returned, not {kind}",
            caller.role
        ))
    })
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
    require_recorder(&caller, &cluster)?;
    let node = node.parse().map_err(Error::bad_input)?;
    action::check_is_one_name(&node).map_err(Error::BadInput)?;
    let mut records = Records::new(body, app.limits.max_record_size);
    let line = tokio::task::spawn_blocking(move || records.whole::<EventRequest>()).await??;
    let (_, request) = line.map_err(|error| {
        let mut receipt = Receipt::default();
        receipt.refuse(error);
        Error::BadLines(receipt)
    })?;
    require_kind(&caller, request.kind)?;
    let cluster = clusters::ensure(&app.db, &cluster.parse().map_err(Error::bad_input)?).await?;
    let recorded =
        events::record(&app.db, &app.names, &cluster, &caller.name, &[request.on(node)]).await?.pop();
    let event = recorded.ok_or_else(|| Error::Conflict("the event was deleted as it was recorded".into()))?;
    caller.did(format!("recorded {} for {} on {}", event.kind, event.node, cluster.name));
    Ok(Json(event))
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
    require_recorder(&caller, &cluster)?;
    let cluster = clusters::ensure(&app.db, &cluster.parse().map_err(Error::bad_input)?).await?;
    let mut unread =
        Some(Body { is_ndjson: body.is_ndjson, records: Records::new(body, app.limits.max_record_size) });
    let (mut receipt, mut forbidden) = (Receipt::default(), 0);
    while let Some(body) = unread {
        let lines;
        (lines, unread) = tokio::task::spawn_blocking(move || body.next_batch()).await??;
        let mut requests = Vec::new();
        for line in lines {
            match line.and_then(|line| check_nodes(&app, line)) {
                Err(error) => receipt.refuse(error),
                Ok((line, request)) => match require_kind(&caller, request.kind) {
                    Ok(()) => requests.push((line, request)),
                    Err(refusal) => {
                        forbidden += 1;
                        receipt.refuse(LineError {
                            line,
                            field: Some("kind".into()),
                            reason: refusal.to_string(),
                        });
                    }
                },
            }
        }
        let samples =
            requests.iter().filter_map(|(_, request)| Some(request.on(request.node.hosts().next()?)));
        let objections = events::objections(&app.db, &samples.collect_vec()).await?;
        let mut records = Vec::new();
        for ((line, request), objection) in requests.into_iter().zip(objections) {
            if let Some(Objection { field, reason }) = objection {
                receipt.refuse(LineError { line, field: Some(field.into()), reason });
                continue;
            }
            for node in request.node.hosts().collect_vec() {
                records.push(request.on(node));
                if records.len() == BATCH_EVENTS {
                    events::store(&app.db, &app.names, &cluster, &caller.name, &std::mem::take(&mut records))
                        .await?;
                }
            }
            receipt.stored += 1;
        }
        events::store(&app.db, &app.names, &cluster, &caller.name, &records).await?;
    }
    caller.did(format!("recorded {} lines of node events on {}", receipt.stored, cluster.name));
    if forbidden > 0 && (receipt.stored, receipt.error_count) == (0, forbidden) {
        return Err(Error::Forbidden(receipt.to_string()));
    }
    receipt.into_result().map(Json)
}

struct Body {
    records: Records<Upload>,
    is_ndjson: bool,
}

impl Body {
    /// Blocks. Gives the body back unless it has ended.
    fn next_batch(mut self) -> Result<(Vec<Line<EventRequest>>, Option<Self>)> {
        if !self.is_ndjson {
            return Ok((vec![self.records.whole()?], None));
        }
        let (mut lines, mut bytes) = (Vec::new(), 0);
        while lines.len() < BATCH_EVENTS && bytes < BATCH_BYTES {
            let Some(line) = self.records.next_line()? else { return Ok((lines, None)) };
            lines.push(line);
            bytes += self.records.last_size();
        }
        Ok((lines, Some(self)))
    }
}

fn check_nodes(app: &App, (line, request): (u64, EventRequest)) -> Line<EventRequest> {
    let refusal = |reason| LineError { line, field: Some("node".into()), reason };
    if request.node.is_empty() {
        return Err(refusal("give a node or a hostlist".into()));
    }
    app.limits.check_hosts(&request.node).map_err(refusal)?;
    request.node.hosts().try_for_each(|host| action::check_is_one_name(&host)).map_err(refusal)?;
    Ok((line, request))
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
    Ok(Json(events::get(&app.db, &app.names, &clusters::get(&app.db, &cluster).await?, id).await?))
}

/// Delete an event
#[utoipa::path(delete, path = "/clusters/{cluster}/events/{id}", tag = "events", responses((status = NO_CONTENT)))]
async fn delete_event(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, id)): Path<(String, i64)>,
) -> Result<StatusCode> {
    caller.require(Permission::Record)?;
    let event = events::delete(&app.db, &app.names, &clusters::get(&app.db, &cluster).await?, id).await?;
    caller
        .did(format!("deleted the event {} of {} on {cluster}, dated {}", event.kind, event.node, event.at));
    Ok(StatusCode::NO_CONTENT)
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
    let (event, nodes) =
        action::undo(&app.db, &app.names, &clusters::get(&app.db, &cluster).await?, id).await?;
    caller.did(format!("deleted the event {} of {nodes} on {cluster}, dated {}", event.kind, event.at));
    Ok(StatusCode::NO_CONTENT)
}

/// Delete an event of one node
#[utoipa::path(delete, path = "/clusters/{cluster}/nodes/{node}/events/{id}", tag = "events",
    responses((status = NO_CONTENT)))]
async fn delete_node_event(
    State(app): State<App>,
    caller: Caller,
    Path((name, node, id)): Path<(String, String, i64)>,
) -> Result<StatusCode> {
    caller.require(Permission::Record)?;
    let cluster = clusters::get(&app.db, &name).await?;
    let event = events::get(&app.db, &app.names, &cluster, id).await?;
    let directory = app.names.directory(&app.db, &cluster).await?;
    if directory.find(&node).is_none_or(|node| node.name != event.node) {
        return Err(Error::NotFound(format!("{node:?} has no event {id}")));
    }
    delete_event(State(app), caller, Path((name, id))).await
}
