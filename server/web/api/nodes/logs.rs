//! Nodes' own logs, their GPUs, and the running jobs that have stalled.

use axum::Json;
use axum::extract::{Path, Query, State};
use chrono::{DateTime, Datelike, TimeDelta, Utc};
use chrono_tz::Tz;
use rapsheet_ingest::job::QuietJob;
use rapsheet_ingest::node_log::Options;
use rapsheet_ingest::nodes::NodeName;
use rapsheet_ingest::receipt::Receipt;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::events::require_recorder;
use crate::base::error::{Error, Result};
use crate::base::paging::{List, Paging};
use crate::clusters;
use crate::intake::{NodeLogReceipt, store_node_log, store_quiet_jobs};
use crate::jobs::stalls;
use crate::jobs::stalls::Stall;
use crate::nodes::gpus::Gpu;
use crate::nodes::lines::{LineFilter, NodeLine};
use crate::nodes::{action, gpus, lines};
use crate::web::app::App;
use crate::web::auth::{Caller, Permission};
use crate::web::body::Upload;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(upload_node_log, list_node_lines))
        .routes(routes!(get_gpu))
        .routes(routes!(report_quiet_jobs))
        .routes(routes!(list_stalls))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct LogFacts {
    /// The node of lines that name none, as those of `dmesg` and `nvidia-smi`.
    #[param(value_type = Option<String>)]
    node: Option<NodeName>,
    /// The zone of times that carry none; the cluster's unless given.
    #[param(value_type = Option<String>)]
    time_zone: Option<Tz>,
    /// When the log was last written, which gives a year to times that have none; now unless given.
    as_of: Option<DateTime<Utc>>,
    /// Believe the tag `kernel:` in syslog lines that show no facility. Only for a log that users cannot write
    /// to with `logger -t kernel`.
    trust_kernel_tag: Option<bool>,
}

fn given_or_now(name: &str, time: Option<DateTime<Utc>>) -> Result<DateTime<Utc>> {
    match time {
        Some(time) if time.year() < 1970 || time > Utc::now() + TimeDelta::days(1) => {
            Err(Error::BadInput(format!("{name}: give a time from 1970 up to a day from now")))
        }
        time => Ok(time.unwrap_or_else(Utc::now)),
    }
}

/// Upload nodes' logs
///
/// Syslog, the journal, `dmesg` or the output of `nvidia-smi`, as the raw body. Only lines that mean something
/// are kept. Faults become events, unless they are under another program's tag; a storm or a resend is one.
#[utoipa::path(post, path = "/clusters/{cluster}/node-logs", tag = "nodes", params(LogFacts),
    request_body(content = String, content_type = "text/plain"), responses((status = OK, body = NodeLogReceipt)))]
async fn upload_node_log(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(facts): Query<LogFacts>,
    body: Upload,
) -> Result<Json<NodeLogReceipt>> {
    let by = require_recorder(&caller, &cluster)?;
    facts.node.iter().try_for_each(action::check_is_one_name).map_err(Error::BadInput)?;
    let as_of = given_or_now("as_of", facts.as_of)?;
    let cluster = clusters::ensure(&app.db, &cluster.parse().map_err(Error::bad_input)?).await?;
    let options = Options {
        node: facts.node,
        zone: facts.time_zone.unwrap_or(cluster.time_zone),
        as_of,
        trust_kernel_tag: facts.trust_kernel_tag.unwrap_or(false),
    };
    store_node_log(&app.intake, &cluster, options, body, by.name).await.map(Json)
}

/// List what nodes logged
///
/// Newest first, with each storm once.
#[utoipa::path(get, path = "/clusters/{cluster}/node-logs", tag = "nodes", params(LineFilter, Paging),
    responses((status = OK, body = List<NodeLine>)))]
async fn list_node_lines(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(filter): Query<LineFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<NodeLine>>> {
    caller.require(Permission::Read)?;
    let cluster = clusters::get(&app.db, &cluster).await?;
    let directory = app.names.directory(&app.db, &cluster).await?;
    lines::list(&app.db, &cluster, &directory, &filter, &paging).await.map(Json)
}

/// Read a GPU's history
///
/// By its UUID or its serial.
#[utoipa::path(get, path = "/clusters/{cluster}/gpus/{gpu}", tag = "nodes", responses((status = OK, body = Gpu)))]
async fn get_gpu(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, gpu)): Path<(String, String)>,
) -> Result<Json<Gpu>> {
    caller.require(Permission::Read)?;
    let cluster = clusters::get(&app.db, &cluster).await?;
    gpus::get(&app.db, &cluster, &*app.names.directory(&app.db, &cluster).await?, &gpu).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Watch {
    /// When the jobs were looked at; now unless given.
    at: Option<DateTime<Utc>>,
    /// For how many seconds the list is to be believed; 600 unless given.
    valid_for: Option<u32>,
}

/// Report the running jobs that have gone quiet
///
/// The collector's whole list, one job a line. A stall that it no longer lists is over.
#[utoipa::path(put, path = "/clusters/{cluster}/quiet-jobs", tag = "jobs", params(Watch),
    request_body(content = QuietJob, content_type = "application/x-ndjson"), responses((status = OK, body = Receipt)))]
async fn report_quiet_jobs(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(watch): Query<Watch>,
    body: Upload,
) -> Result<Json<Receipt>> {
    require_recorder(&caller, &cluster)?;
    let at = given_or_now("at", watch.at)?;
    let until = at + TimeDelta::seconds(watch.valid_for.unwrap_or(600).into());
    let cluster = clusters::ensure(&app.db, &cluster.parse().map_err(Error::bad_input)?).await?;
    store_quiet_jobs(&app.intake, &cluster, body, at, until).await.map(Json)
}

/// List the running jobs that have stalled
///
/// The costliest 1,000, those first.
#[utoipa::path(get, path = "/clusters/{cluster}/stalls", tag = "jobs", params(Paging),
    responses((status = OK, body = List<Stall>)))]
async fn list_stalls(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Stall>>> {
    caller.require(Permission::Read)?;
    let cluster = clusters::get(&app.db, &cluster).await?;
    paging.slice(stalls::current(&app.db, cluster.id).await?).map(Json)
}
