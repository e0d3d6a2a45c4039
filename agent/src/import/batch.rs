//! Gathers records into requests, and traces the server's refusals back to the file's lines.

use std::collections::HashMap;

use itertools::Itertools;
use rapsheet_ingest::job::ClusterName;
use rapsheet_ingest::receipt::Receipt;
use serde::Serialize;

use super::Import;
use super::lanes::{Lane, Lanes, Stopped};
use super::source::Source;
use super::summary::Count;
use crate::client::ClientError;

/// So that the server lists every record that it refuses.
const MAX_RECORDS: usize = Receipt::MAX_ERRORS;
/// With the record that crosses it, a batch mostly stays under the 1 MiB that many proxies allow.
const FULL_BYTES: usize = 900 << 10;

/// Where a record goes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Route {
    Jobs,
    Events(ClusterName),
    Aliases(ClusterName),
}

pub struct Batch {
    route: Route,
    ndjson: Vec<u8>,
    /// The file's line for each of the batch's.
    lines: Vec<u64>,
    zone_assumed: bool,
}

/// The batches that are not yet full.
pub struct Batches<'a> {
    lanes: &'a Lanes<Batch>,
    open: HashMap<(Lane, Route), Batch>,
    /// A time that was read so far carried no zone.
    pub zone_assumed: bool,
}

impl<'a> Batches<'a> {
    pub fn new(lanes: &'a Lanes<Batch>) -> Self {
        Self { lanes, open: HashMap::new(), zone_assumed: false }
    }

    pub fn add(
        &mut self,
        lane: Lane,
        route: Route,
        line: u64,
        record: &impl Serialize,
    ) -> Result<(), Stopped> {
        let key = (lane, route.clone());
        let mut batch = self.open.remove(&key).unwrap_or(Batch {
            route,
            ndjson: Vec::new(),
            lines: Vec::new(),
            zone_assumed: false,
        });
        batch.zone_assumed = self.zone_assumed;
        serde_json::to_writer(&mut batch.ndjson, record).expect("a record is plain data");
        batch.ndjson.push(b'\n');
        batch.lines.push(line);
        if batch.lines.len() >= MAX_RECORDS || batch.ndjson.len() >= FULL_BYTES {
            return self.lanes.push(lane, batch);
        }
        self.open.insert(key, batch);
        Ok(())
    }

    pub fn flush(self) -> Result<(), Stopped> {
        self.open.into_iter().try_for_each(|((lane, _), batch)| self.lanes.push(lane, batch))
    }
}

impl Batch {
    pub fn send(self, import: &Import, source: &Source) -> Result<(), ClientError> {
        let post = |cluster: &ClusterName, list| {
            import.client.post_ndjson(&["clusters", cluster.as_str(), list], &self.ndjson)
        };
        let (sent, count) = match &self.route {
            Route::Jobs => (import.client.post_imported_jobs(&self.ndjson, self.zone_assumed), Count::Jobs),
            Route::Events(cluster) => (post(cluster, "events"), Count::Events),
            Route::Aliases(cluster) => (post(cluster, "aliases"), Count::Nodes),
        };
        let progress = &import.progress;
        let outcome = match sent {
            Err(refusal @ ClientError::Refused { .. }) => {
                self.lines.iter().dedup().for_each(|&line| progress.bad_row(source, line, &refusal));
                return Ok(());
            }
            outcome => outcome?,
        };
        progress.add(count, (self.lines.len() as u64).saturating_sub(outcome.error_count));
        for rejected in &outcome.errors {
            let line = self.lines.get((rejected.line as usize).wrapping_sub(1)).copied().unwrap_or_default();
            progress.bad_row(source, line, rejected);
        }
        Ok(())
    }
}
