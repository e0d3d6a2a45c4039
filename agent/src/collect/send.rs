//! Delivers the outbox. A parcel leaves it only once the server has stored or refused it.

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;

use rapsheet_ingest::Catalogue;
use rapsheet_ingest::job::{ClusterName, EventRecord, JobRecord};
use serde_json::Value;
use ureq::http::StatusCode;

use super::log_file::LogFile;
use super::marks::Mark;
use super::parcel::{Parcel, ParcelLog};
use super::spool::{Spool, Stage};
use crate::client::{Client, ClientError, CompressedLog};

/// No more than the server lists errors for.
const LARGEST_BATCH: usize = 100;
/// A server that refuses even this much wants no logs.
const SMALLEST_CUT: u64 = 4096;

/// Which parcels go next. After a failure the next attempt takes one parcel, and another one, so that a
/// parcel that breaks the server holds up no other.
#[derive(Default)]
pub struct SendCursor {
    last_tried: String,
    batch_size: usize,
}

impl SendCursor {
    /// Starts with the first parcel whose name sorts after this one.
    pub fn after(name: String) -> Self {
        Self { last_tried: name, batch_size: 1 }
    }

    fn next(&mut self, mut names: Vec<String>) -> Vec<String> {
        let tried = names.partition_point(|name| *name <= self.last_tried);
        names.rotate_left(tried);
        names.truncate(self.batch_size.max(1));
        self.last_tried = names.last().cloned().unwrap_or_default();
        names
    }

    fn report(&mut self, succeeded: bool) {
        self.batch_size = if succeeded { (self.batch_size.max(1) * 2).min(LARGEST_BATCH) } else { 1 };
    }
}

pub struct Sender<'a> {
    pub spool: &'a Spool,
    pub client: &'a Client,
    pub catalogue: &'a Catalogue,
    /// The cluster's name in rapsheet, if it is not the one in the parcels.
    pub cluster: Option<&'a ClusterName>,
}

impl Sender<'_> {
    /// Sends one batch, and says whether there was any.
    pub fn send(&self, cursor: &mut SendCursor) -> anyhow::Result<bool> {
        let names = cursor.next(self.spool.list(Stage::Outbox)?);
        if names.is_empty() {
            return Ok(false);
        }
        let sent = self.send_batch(&names);
        self.spool.mark(Mark::Attempt, sent.as_ref().err());
        cursor.report(sent.is_ok());
        sent.map(|()| true)
    }

    fn send_batch(&self, names: &[String]) -> anyhow::Result<()> {
        let mut runs = Vec::new();
        for name in names {
            match Parcel::load(self.spool, Stage::Outbox, name)? {
                Some(Parcel::Run { mut record, logs }) => {
                    record.cluster = self.cluster(record.cluster);
                    runs.push((name, record, logs));
                }
                Some(Parcel::Events { cluster, events }) => {
                    self.close(name, self.send_events(cluster, &events)?)?
                }
                Some(Parcel::NodeLog { cluster, options, text }) => {
                    match self.client.post_node_log(&self.cluster(cluster), &options, &text) {
                        Err(refusal @ ClientError::Refused { .. }) => {
                            self.close(name, Some(refusal.to_string()))?
                        }
                        sent => self.close(name, sent.map(|_| None)?)?,
                    }
                }
                None => {}
            }
        }
        if runs.is_empty() {
            return Ok(());
        }
        let outcome = match self.client.post_jobs(runs.iter().map(|(_, record, _)| &**record)) {
            Err(refusal @ ClientError::Refused { .. }) if runs.len() == 1 => {
                return Ok(self.close(runs[0].0, Some(refusal.to_string()))?);
            }
            outcome => outcome?,
        };
        if outcome.stored > 0 {
            self.spool.mark(Mark::Upload, None);
        }
        for (line, (name, record, logs)) in (1..).zip(&runs) {
            let refusal = match outcome.errors.iter().find(|rejected| rejected.line == line) {
                Some(rejected) => Some(format!("the server refused its facts: {rejected}")),
                None => self.send_logs(&self.spool.entry(Stage::Outbox, name), record, logs)?,
            };
            tracing::debug!(logs = logs.len(), "sent job {}", record.job_id);
            self.close(name, refusal)?;
        }
        Ok(())
    }

    /// Returns the refusal, if there is one.
    fn send_events(&self, cluster: ClusterName, events: &[EventRecord]) -> anyhow::Result<Option<String>> {
        match self.client.post_events(&self.cluster(cluster), events) {
            Ok(outcome) => {
                Ok(outcome.errors.first().map(|first| format!("the server refused an event: {first}")))
            }
            Err(refusal @ ClientError::Refused { .. }) => Ok(Some(refusal.to_string())),
            Err(error) => Err(error.into()),
        }
    }

    /// Returns the last refusal, if there is one. The other logs go in all the same.
    fn send_logs(
        &self,
        folder: &Path,
        record: &JobRecord,
        logs: &[ParcelLog],
    ) -> anyhow::Result<Option<String>> {
        let mut refusals = Vec::new();
        for (index, log) in logs.iter().enumerate() {
            let file = File::open(Parcel::log_path(folder, index)).map_err(anyhow::Error::from);
            let Err(error) = file.and_then(|file| send_log(self.client, self.catalogue, record, log, file))
            else {
                continue;
            };
            let is_lost =
                error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::NotFound);
            if !is_lost && !matches!(error.downcast_ref(), Some(ClientError::Refused { .. })) {
                return Err(error);
            }
            refusals.push(format!("{}: {error}", log.name));
        }
        if !logs.is_empty() && refusals.len() == logs.len() {
            self.client
                .post_jobs([&JobRecord { no_log_reason: refusals.last().cloned(), ..record.clone() }])?;
        }
        Ok(refusals.pop())
    }

    fn close(&self, name: &str, refusal: Option<String>) -> io::Result<()> {
        match refusal {
            Some(reason) => self.spool.set_aside(Stage::Outbox, name, &reason),
            None => self.spool.discard(Stage::Outbox, name),
        }
    }

    fn cluster(&self, slurms_name: ClusterName) -> ClusterName {
        self.cluster.cloned().unwrap_or(slurms_name)
    }
}

/// Sends a packed log, and returns the server's reply. While the server, or a proxy before it, finds
/// the log too large, it is cut further.
pub fn send_log(
    client: &Client,
    catalogue: &Catalogue,
    record: &JobRecord,
    log: &ParcelLog,
    packed: File,
) -> anyhow::Result<Value> {
    let record = JobRecord {
        user: record.user.clone(),
        started_at: record.started_at,
        ended_at: record.ended_at,
        log_modified_at: log.modified_at,
        ..JobRecord::new(record.cluster.clone(), record.job_id.clone())
    };
    let is_too_large = |sent: &Result<Value, ClientError>| {
        matches!(sent, Err(ClientError::Refused { status: StatusCode::PAYLOAD_TOO_LARGE, .. }))
    };
    let mut packed = CompressedLog { file: packed, cut: log.cut };
    let mut sent = client.put_log(&record, &log.name, &packed);
    if is_too_large(&sent) {
        packed.file.rewind()?;
        let whole = LogFile::from_stream(zstd::Decoder::new(packed.file)?)?;
        let mut limit = whole.length() / 2;
        while is_too_large(&sent) && limit >= SMALLEST_CUT {
            let file = tempfile::tempfile()?;
            let cut = whole.pack(catalogue, limit, &file)?;
            sent = client.put_log(&record, &log.name, &CompressedLog { file, cut });
            limit /= 2;
        }
    }
    Ok(sent?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parcel_that_always_fails_holds_up_no_other() {
        let mut outbox: Vec<String> = (10..60).map(|number| number.to_string()).collect();
        let mut cursor = SendCursor::default();
        for _ in 0..30 {
            let batch = cursor.next(outbox.clone());
            let succeeded = !batch.iter().any(|name| name == "13");
            outbox.retain(|name| !(succeeded && batch.contains(name)));
            cursor.report(succeeded);
        }
        assert_eq!(outbox, ["13"]);
    }
}
