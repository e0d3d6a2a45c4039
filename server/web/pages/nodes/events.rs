//! Recording what was done to nodes, and the list of it.

use std::collections::HashMap;

use askama::Template;
use axum::Form;
use axum::extract::{Path, Query, State};
use axum::http::Uri;
use axum::response::Response;
use rapsheet_ingest::nodes::Hostlist;

use crate::assessments;
use crate::assessments::Assessment;
use crate::base::error::Result;
use crate::base::paging::{List, Paging};
use crate::base::text::format::segment;
use crate::clusters::Cluster;
use crate::nodes::action::{Action, Recording, ResolvedNodes};
use crate::nodes::events::{EventFilter, NodeEvent};
use crate::nodes::{action, events};
use crate::web::app::App;
use crate::web::auth::Permission;
use crate::web::pages::{Frame, download, render};
use crate::web::parameters;

const MOST_SIGNATURES: usize = 100;

#[derive(Template)]
#[template(path = "nodes/events.html")]
struct Page<'a> {
    frame: &'a Frame,
    cluster: &'a Cluster,
    assessment: &'a Assessment,
    list: List<NodeEvent>,
    /// By the id of each event that was recorded for several nodes at once.
    node_counts: HashMap<i64, i64>,
    action: Action,
    /// The form has come back for staff to agree to these.
    unconfirmed: Option<ResolvedNodes>,
}

pub async fn page(
    State(app): State<App>,
    frame: Frame,
    Query(filter): Query<EventFilter>,
    Query(paging): Query<Paging>,
    uri: Uri,
) -> Result<Response> {
    parameters::check_page::<EventFilter>(&uri, &["nodes", "recorded", "undo", "undone"])?;
    if frame.wants_csv() {
        return csv(&app, frame.cluster()?, &filter).await;
    }
    let list = events::list(&app.db, &app.names, frame.cluster()?, &filter, &paging).await?;
    let action = Action { nodes: frame.param("nodes").into(), ..Action::default() };
    show(&app, &frame, list, action, None).await
}

pub async fn record(State(app): State<App>, frame: Frame, Form(action): Form<Action>) -> Result<Response> {
    let (caller, cluster) = (frame.require(Permission::Record)?, frame.cluster()?);
    match action::record(&app.db, &app.names, &app.limits, cluster, &caller.name, &action).await? {
        Recording::Done { nodes, undo } => {
            let (name, page, count) = (&cluster.name, page_of(&nodes), nodes.len());
            let undo = undo.map(|id| format!("&undo={id}")).unwrap_or_default();
            Ok(frame.redirect(format_args!("/clusters/{name}/{page}?recorded={count}{undo}")))
        }
        Recording::Unconfirmed(resolved) => {
            let (filter, paging) = (EventFilter::default(), Paging::default());
            let list = events::list(&app.db, &app.names, cluster, &filter, &paging).await?;
            show(&app, &frame, list, action, Some(resolved)).await
        }
    }
}

pub async fn delete(
    State(app): State<App>,
    frame: Frame,
    Path((_, id)): Path<(String, i64)>,
) -> Result<Response> {
    let (caller, cluster) = (frame.require(Permission::Record)?, frame.cluster()?);
    let node = events::delete(&app.db, &app.names, cluster, None, id, &caller.name).await?.node;
    Ok(frame.redirect(format_args!("/clusters/{}/nodes/{}", cluster.name, segment(node))))
}

pub async fn undo(
    State(app): State<App>,
    frame: Frame,
    Path((_, id)): Path<(String, i64)>,
) -> Result<Response> {
    let (caller, cluster) = (frame.require(Permission::Record)?, frame.cluster()?);
    let nodes = events::undo(&app.db, &app.names, cluster, id, &caller.name).await?;
    Ok(frame.redirect(format_args!("/clusters/{}/{}?undone={}", cluster.name, page_of(&nodes), nodes.len())))
}

/// The page of the cluster that shows these nodes' events.
fn page_of(nodes: &Hostlist) -> String {
    if nodes.len() == 1 { format!("nodes/{}", segment(nodes)) } else { "events".into() }
}

async fn show(
    app: &App,
    frame: &Frame,
    list: List<NodeEvent>,
    action: Action,
    unconfirmed: Option<ResolvedNodes>,
) -> Result<Response> {
    let cluster = frame.cluster()?;
    let assessment = app.assessments.usual(cluster, assessments::Freshness::Stored).await?;
    let node_counts = events::node_counts(&app.db, &list.items).await?;
    render(&Page { frame, cluster, assessment: &assessment, list, node_counts, action, unconfirmed })
}

async fn csv(app: &App, cluster: &Cluster, filter: &EventFilter) -> Result<Response> {
    let rows = events::all(&app.db, &app.names, cluster, filter).await?.into_iter().map(|event| {
        let (at, signature) =
            (download::time(event.at, cluster.time_zone), event.signature.unwrap_or_default());
        [event.node.to_string(), event.kind.to_string(), at, event.note, signature, event.recorded_by]
    });
    let columns = ["node", "kind", "at", "note", "signature", "recorded_by"];
    download::csv(&format!("{}-events", cluster.name), columns, rows)
}

impl Page<'_> {
    fn node_count(&self, event: &NodeEvent) -> Option<i64> {
        self.node_counts.get(&event.id).copied()
    }

    /// The ids and titles of the signatures that an action may be for.
    fn signatures(&self) -> Vec<(&str, &str)> {
        let seen = self.assessment.conclusions.iter().enumerate();
        let offered =
            seen.filter(|(at, seen)| *at < MOST_SIGNATURES || seen.signature_id == self.action.signature);
        offered.map(|(_, seen)| (seen.signature_id.as_str(), seen.title.as_str())).collect()
    }
}
