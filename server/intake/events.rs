//! Node events from the body of a request.

use std::io::Read;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::{ClusterName, EventKind, EventRecord};
use rapsheet_ingest::nodes::{Hostlist, NodeName};
use serde::Deserialize;
use utoipa::ToSchema;

use super::Intake;
use super::ndjson::{Line, Records};
use crate::base::error::{Error, LineError, Receipt, Result};
use crate::clusters;
use crate::clusters::Cluster;
use crate::nodes::events::{FieldError, NodeEvent, RecordedBy};
use crate::nodes::{action, events};

/// A batch is stored once it has this many events, or this many bytes of them.
const BATCH_EVENTS: usize = 2000;
const BATCH_BYTES: usize = 16 << 20;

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
    check_kind(by, request.kind).map_err(Error::Forbidden)?;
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
    let mut unread = Some(Records::new(body, intake.limits.max_record_size));
    let (mut receipt, mut forbidden) = (Receipt::default(), 0);
    while let Some(records) = unread {
        let lines;
        (lines, unread) = tokio::task::spawn_blocking(move || next_batch(records, is_ndjson)).await??;
        let mut check = |(line, request): (u64, EventRequest)| {
            let refusal = |field: &str, reason| LineError { line, field: Some(field.into()), reason };
            check_nodes(intake, &request.node).map_err(|reason| refusal("node", reason))?;
            if let Err(reason) = check_kind(by, request.kind) {
                forbidden += 1;
                return Err(refusal("kind", reason));
            }
            Ok((line, request))
        };
        let (requests, errors): (Vec<_>, Vec<_>) =
            lines.into_iter().map(|line| line.and_then(&mut check)).partition_result();
        errors.into_iter().for_each(|error| receipt.refuse(error));
        store(intake, cluster, requests, by, &mut receipt).await?;
    }
    if forbidden > 0 && (receipt.stored, receipt.error_count) == (0, forbidden) {
        return Err(Error::Forbidden(receipt.to_string()));
    }
    receipt.into_result()
}

async fn store(
    Intake { db, names, .. }: &Intake,
    cluster: &Cluster,
    requests: Vec<(u64, EventRequest)>,
    by: RecordedBy<'_>,
    receipt: &mut Receipt,
) -> Result<()> {
    let samples = requests.iter().filter_map(|(_, request)| Some(request.on(request.node.hosts().next()?)));
    let errors = events::field_errors(db, &samples.collect_vec()).await?;
    let mut records = Vec::new();
    for ((line, request), error) in requests.into_iter().zip(errors) {
        if let Some(FieldError { field, reason }) = error {
            receipt.refuse(LineError { line, field: Some(field.into()), reason });
            continue;
        }
        for node in request.node.hosts().collect_vec() {
            records.push(request.on(node));
            if records.len() == BATCH_EVENTS {
                events::store(db, names, cluster, by, &std::mem::take(&mut records)).await?;
            }
        }
        receipt.stored += 1;
    }
    events::store(db, names, cluster, by, &records).await?;
    Ok(())
}

type Lines = Vec<Line<EventRequest>>;

/// Blocks. Gives the reader back unless it has ended.
fn next_batch<R: Read>(mut records: Records<R>, is_ndjson: bool) -> Result<(Lines, Option<Records<R>>)> {
    if !is_ndjson {
        return Ok((vec![records.whole()?], None));
    }
    let (mut lines, mut bytes) = (Vec::new(), 0);
    while lines.len() < BATCH_EVENTS && bytes < BATCH_BYTES {
        let Some(line) = records.next_line()? else { return Ok((lines, None)) };
        lines.push(line);
        bytes += records.last_size();
    }
    Ok((lines, Some(records)))
}

fn check_nodes(intake: &Intake, nodes: &Hostlist) -> Result<(), String> {
    if nodes.is_empty() {
        return Err("give a node or a hostlist".into());
    }
    intake.limits.check_hosts(nodes)?;
    nodes.hosts().try_for_each(|host| action::check_is_one_name(&host))
}

fn check_kind(by: RecordedBy<'_>, kind: EventKind) -> Result<(), String> {
    if by.is_staff || matches!(kind, EventKind::Fault | EventKind::Drained | EventKind::Returned) {
        return Ok(());
    }
    Err(format!("the role upload records only fault, drained and returned, not {kind}"))
}
