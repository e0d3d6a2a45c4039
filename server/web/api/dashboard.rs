//! The overview, the map, a node's history and the search box.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::assessments::Freshness;
use crate::base::error::Result;
use crate::base::paging::{List, MAX_INNER_LIST, Paging};
use crate::clusters::Cluster;
use crate::dashboard::map::NodeBrief;
use crate::dashboard::node::NodeHistory;
use crate::dashboard::overview::{ClusterSummary, Overview, OverviewOptions};
use crate::dashboard::search::{Search, SearchResults};
use crate::dashboard::{map, node, overview, search};
use crate::nodes::delete;
use crate::report::ticket;
use crate::web::app::App;
use crate::web::auth::{Caller, Permission};
use crate::{assessments, clusters};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(summarize_clusters))
        .routes(routes!(get_overview))
        .routes(routes!(list_nodes))
        .routes(routes!(get_node, delete_node))
        .routes(routes!(get_vendor_ticket))
        .routes(routes!(search_everything))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct NodeFilter {
    /// Only the nodes of this cabinet.
    cabinet: Option<String>,
}

/// Sum up every cluster
#[utoipa::path(get, path = "/overview", tag = "clusters", params(Paging),
    responses((status = OK, body = List<ClusterSummary>)))]
async fn summarize_clusters(
    State(app): State<App>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<List<ClusterSummary>>> {
    caller.require(Permission::Read)?;
    let List { items, next } = paging.slice(clusters::all(&app.db).await?)?;
    Ok(Json(List { items: overview::summaries(&app.sources, &items, Freshness::Current).await?, next }))
}

/// See what needs attention on a cluster
#[utoipa::path(get, path = "/clusters/{cluster}/overview", tag = "clusters", params(OverviewOptions),
    responses((status = OK, body = Overview)))]
async fn get_overview(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(options): Query<OverviewOptions>,
) -> Result<Json<Overview>> {
    let cluster = readable(&app, &caller, &cluster).await?;
    Ok(Json(overview::overview(&app.sources, &cluster, &options, Freshness::Current).await?))
}

/// List nodes with their places and the evidence against them
///
/// Cabinet by cabinet, as the machine map draws them.
#[utoipa::path(get, path = "/clusters/{cluster}/nodes", tag = "nodes",
    params(NodeFilter, assessments::Query, Paging), responses((status = OK, body = List<NodeBrief>)))]
async fn list_nodes(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(filter): Query<NodeFilter>,
    Query(window): Query<assessments::Query>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<NodeBrief>>> {
    let cluster = readable(&app, &caller, &cluster).await?;
    let assessment = app.assessments.get(&cluster, &window, assessments::Freshness::Current).await?;
    let directory = app.names.directory(&app.db, &cluster).await?;
    let groups = map::groups(&directory, &assessment, filter.cabinet.as_deref())?;
    Ok(Json(paging.slice(groups.into_iter().flat_map(|group| group.nodes))?))
}

/// Read a node's history
///
/// By any of its names. A script that walks the nodes of a busy cluster should give `max_age`, which
/// applies to the window, standing and finding alone.
#[utoipa::path(get, path = "/clusters/{cluster}/nodes/{node}", tag = "nodes", params(assessments::Query),
    responses((status = OK, body = NodeHistory)))]
async fn get_node(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, node)): Path<(String, String)>,
    Query(window): Query<assessments::Query>,
) -> Result<Json<NodeHistory>> {
    let cluster = readable(&app, &caller, &cluster).await?;
    Ok(Json(history(&app, &cluster, &node, &window).await?))
}

/// Delete a mistyped node
///
/// With its events and its own log's lines. One that a job names is refused.
#[utoipa::path(delete, path = "/clusters/{cluster}/nodes/{node}", tag = "nodes",
    responses((status = NO_CONTENT)))]
async fn delete_node(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, node)): Path<(String, String)>,
) -> Result<StatusCode> {
    caller.require(Permission::Record)?;
    let cluster = clusters::get(&app.db, &cluster).await?;
    delete::delete(&app.db, &app.names, &cluster, &node, &caller.name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Write a node's vendor ticket
///
/// Plain text, without user names or paths.
#[utoipa::path(get, path = "/clusters/{cluster}/nodes/{node}/ticket", tag = "nodes", params(assessments::Query),
    responses((status = OK, body = String, content_type = "text/plain")))]
async fn get_vendor_ticket(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, node)): Path<(String, String)>,
    Query(window): Query<assessments::Query>,
) -> Result<String> {
    let cluster = readable(&app, &caller, &cluster).await?;
    ticket::write(&app.sources, &cluster, &history(&app, &cluster, &node, &window).await?).await
}

/// Find jobs, nodes, a user, signatures, events or an error
#[utoipa::path(get, path = "/search", tag = "jobs", params(Search),
    responses((status = OK, body = SearchResults)))]
async fn search_everything(
    State(app): State<App>,
    caller: Caller,
    Query(wanted): Query<Search>,
) -> Result<Json<SearchResults>> {
    caller.require(Permission::Read)?;
    Ok(Json(search::search(&app.sources, &wanted, Freshness::Current).await?))
}

async fn readable(app: &App, caller: &Caller, cluster: &str) -> Result<Cluster> {
    caller.require(Permission::Read)?;
    clusters::get(&app.db, cluster).await
}

async fn history(
    app: &App,
    cluster: &Cluster,
    node: &str,
    window: &assessments::Query,
) -> Result<NodeHistory> {
    let assessment = app.assessments.get(cluster, window, assessments::Freshness::Current).await?;
    node::history(&app.sources, cluster, &assessment, node, MAX_INNER_LIST).await
}
