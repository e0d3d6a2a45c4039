//! Nodes' logs from the body of a request.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytes;
use itertools::Itertools;
use rapsheet_ingest::node_log::{Class, Entry, Options, Reader, Sighting, Storm, Storms, Writer};
use rapsheet_ingest::nodes::NodeName;
use rapsheet_ingest::receipt::{LineError, Receipt};
use serde::Serialize;
use tokio::sync::mpsc;
use utoipa::ToSchema;

use super::{Intake, node_faults};
use crate::base::error::{Error, Result};
use crate::clusters::Cluster;
use crate::nodes::{gpus, lines};

/// Bounds the memory of an upload, and how long it holds up those of jobs.
const BATCH: usize = 1000;

/// What became of a node's log. `stored` counts the lines that mean something, and the GPUs named.
#[derive(Default, Serialize, ToSchema)]
pub struct NodeLogReceipt {
    #[serde(flatten)]
    receipt: Receipt,
    /// Faults that make a suspect at most, since nothing proves who wrote them. See `trust_kernel_tag`.
    unproven_faults: u64,
    /// Lines whose time cannot be known. They become no event and explain no job.
    undated: u64,
}

#[derive(Default)]
struct Batch {
    storms: Storms,
    sightings: Vec<Sighting>,
}

/// Stores the lines that mean something. If some name no node, the others are stored all the same.
pub async fn store_node_log(
    intake: &Intake,
    cluster: &Cluster,
    options: Options,
    body: impl Read + Send + 'static,
    by: &str,
) -> Result<NodeLogReceipt> {
    let (sender, mut batches) = mpsc::channel(1);
    let catalogue = intake.catalogue.clone();
    let reader = tokio::task::spawn_blocking(move || {
        let mut body = DecodeReaderBytes::new(body);
        let (mut batch, mut outcome) = (Batch::default(), NodeLogReceipt::default());
        for found in Reader::new(&catalogue, options, &mut body).flatten_ok() {
            let found = found.map_err(unreadable)?;
            outcome.take(found.number, found.entry, &mut batch);
            // If nobody receives it, the request has already failed.
            if batch.storms.count() + batch.sightings.len() >= BATCH
                && sender.blocking_send(std::mem::take(&mut batch)).is_err()
            {
                break;
            }
        }
        sender.blocking_send(batch).ok();
        // The body holds the upload's place among those in progress.
        Ok::<_, Error>((outcome, body))
    });
    while let Some(Batch { storms, sightings }) = batches.recv().await {
        store(intake, cluster, storms.finish(), sightings, by).await?;
    }
    let (outcome, _body) = reader.await??;
    if outcome.receipt.error_count > 0 { Err(Error::BadLines(outcome.receipt)) } else { Ok(outcome) }
}

fn unreadable(error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::InvalidData { Error::bad_input(error) } else { error.into() }
}

impl NodeLogReceipt {
    fn take(&mut self, line: u64, entry: Entry, batch: &mut Batch) {
        if entry.node().is_none() {
            let reason = "the line names no node: give `node`".into();
            return self.receipt.refuse(LineError { line, field: None, reason });
        }
        self.receipt.stored += 1;
        match entry {
            Entry::Gpu(sighting) => batch.sightings.push(sighting),
            Entry::Line(line) => {
                self.unproven_faults +=
                    u64::from(line.class == Class::Fault && line.writer == Writer::Unproven);
                self.undated += u64::from(line.at.is_none());
                batch.storms.add(line);
            }
        }
    }
}

async fn store(
    Intake { db, names, catalogue, .. }: &Intake,
    cluster: &Cluster,
    storms: Vec<Storm>,
    sightings: Vec<Sighting>,
    by: &str,
) -> Result<()> {
    if storms.is_empty() && sightings.is_empty() {
        return Ok(());
    }
    let mut directory = names.directory(db, cluster).await?;
    let named = storms.iter().map(|storm| &storm.first.node).chain(sightings.iter().map(|gpu| &gpu.node));
    let unknown = named
        .flatten()
        .unique()
        .filter(|name| directory.find(name.as_str()).is_none())
        .cloned()
        .collect_vec();
    if !unknown.is_empty() {
        names.ensure(db, cluster, &unknown).await?;
        directory = names.directory(db, cluster).await?;
    }
    let find = |name: &Option<NodeName>| directory.find(name.as_ref()?.as_str());
    let storms = storms.into_iter().filter_map(|storm| Some((find(&storm.first.node)?, storm))).collect();
    let sightings = sightings.into_iter().filter_map(|gpu| Some((find(&gpu.node)?, gpu))).collect_vec();

    let mut tx = db.begin().await?;
    sqlx::query!("select pg_advisory_xact_lock(hashtext('node lines'), $1)", cluster.id)
        .execute(&mut *tx)
        .await?;
    gpus::record(&mut tx, cluster.id, &sightings).await?;
    let faults = lines::store::storms(&mut tx, catalogue, cluster.id, by, storms).await?;
    node_faults::queue_runs_near(&mut tx, cluster.id, &faults).await?;
    Ok(tx.commit().await?)
}
