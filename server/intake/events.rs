//! Node events from the body of a request.

use std::io::Read;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::{ClusterName, EventKind, EventRecord};
use rapsheet_ingest::nodes::{Hostlist, NodeName};
use rapsheet_ingest::receipt::Receipt;
use serde::Deserialize;
use utoipa::ToSchema;

use super::Intake;
use crate::base::error::{Error, Result};
use crate::base::limits::Limits;
use crate::base::ndjson::{Batches, Layout, RecordError, Records, require_all_stored};
use crate::clusters;
use crate::clusters::Cluster;
use crate::nodes::events::{FieldError, NodeEvent, RecordedBy};
use crate::nodes::{action, events};

/// How many events are stored at a time.
const BATCH_EVENTS: usize = 2000;

/// What was done to or reported of nodes.
#[derive(Deserialize, ToSchema)]
pub struct EventRequest {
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

/// Records the one event that `body` holds as JSON.
pub async fn record_one(
    intake: &Intake,
    cluster: &ClusterName,
    node: NodeName,
    body: impl Read + Send + 'static,
    by: RecordedBy<'_>,
) -> Result<NodeEvent> {
    action::check_is_one_name(&node).map_err(Error::BadInput)?;
    let mut records = Records::new(body, intake.limits.max_record_size);
    let (_, request) = tokio::task::spawn_blocking(move || records.whole::<EventRequest>()).await???;
    check_kind(by.is_staff, request.kind).map_err(Error::Forbidden)?;
    let cluster = clusters::ensure(&intake.db, cluster).await?;
    let recorded = events::record(&intake.db, &intake.names, &cluster, by, &[request.on(node)]).await?.pop();
    recorded.ok_or_else(|| Error::Conflict("the event was deleted as it was recorded".into()))
}

/// Takes one record, or one a line. Good lines are stored beside bad ones.
pub async fn record_many(
    intake: &Intake,
    cluster: &Cluster,
    body: impl Read + Send + 'static,
    is_ndjson: bool,
    by: RecordedBy<'_>,
) -> Result<Receipt> {
    let (limits, is_staff) = (intake.limits.clone(), by.is_staff);
    let layout = if is_ndjson { Layout::Lines(BATCH_EVENTS) } else { Layout::Single };
    let records = Records::new(body, limits.max_record_size);
    let mut batches = Batches::read(records, layout, move |request: EventRequest| {
        check_nodes(&limits, &request.node)
            .map_err(|reason| RecordError::Invalid { field: "node", reason })?;
        check_kind(is_staff, request.kind)
            .map_err(|reason| RecordError::Forbidden { field: "kind", reason })?;
        let hosts = request.node.len();
        Ok((request, hosts))
    });
    while let Some(requests) = batches.next_batch().await? {
        store(intake, cluster, requests, by, &mut batches).await?;
    }
    require_all_stored(batches.finish().await?)
}

async fn store(
    Intake { db, names, .. }: &Intake,
    cluster: &Cluster,
    requests: Vec<(u64, EventRequest)>,
    by: RecordedBy<'_>,
    batches: &mut Batches<EventRequest>,
) -> Result<()> {
    let samples = requests.iter().filter_map(|(_, request)| Some(request.on(request.node.hosts().next()?)));
    let errors = events::field_errors(db, &samples.collect_vec()).await?;
    let mut records = Vec::new();
    for ((line, request), error) in requests.into_iter().zip(errors) {
        if let Some(FieldError { field, reason }) = error {
            batches.report(line, Err(RecordError::Invalid { field, reason }))?;
            continue;
        }
        for node in request.node.hosts().collect_vec() {
            records.push(request.on(node));
            if records.len() == BATCH_EVENTS {
                events::store(db, names, cluster, by, &std::mem::take(&mut records)).await?;
            }
        }
        batches.report(line, Ok(()))?;
    }
    events::store(db, names, cluster, by, &records).await?;
    Ok(())
}

fn check_nodes(limits: &Limits, nodes: &Hostlist) -> Result<(), String> {
    if nodes.is_empty() {
        return Err("give a node or a hostlist".into());
    }
    limits.check_hosts(nodes)?;
    nodes.hosts().try_for_each(|host| action::check_is_one_name(&host))
}

fn check_kind(is_staff: bool, kind: EventKind) -> Result<(), String> {
    if is_staff || matches!(kind, EventKind::Fault | EventKind::Drained | EventKind::Returned) {
        return Ok(());
    }
    Err(format!("the role upload records only fault, drained and returned, not {kind}"))
}
