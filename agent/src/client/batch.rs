//! Sends job records and node events, many to a request.

use std::fmt;

use rapsheet_ingest::job::{ClusterName, EventRecord, JobRecord};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Client, ClientError};

/// What became of a batch. Its good lines are stored even when others are rejected.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct BatchOutcome {
    /// Required, so that no other service's 200 passes for an acknowledgement.
    #[serde(rename = "stored")]
    pub(super) _stored: u64,
    /// May exceed `errors.len()`, which the server caps.
    #[serde(default)]
    pub error_count: u64,
    #[serde(default)]
    pub errors: Vec<RejectedLine>,
}

/// One record that the server will never take.
#[derive(Debug, Clone, Deserialize)]
pub struct RejectedLine {
    /// Its place in the batch, from 1.
    pub line: usize,
    #[serde(default)]
    pub field: Option<String>,
    pub reason: String,
}

impl fmt::Display for RejectedLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.field {
            Some(field) => write!(f, "{field}: {}", self.reason),
            None => f.write_str(&self.reason),
        }
    }
}

impl Client {
    pub fn post_jobs<'a>(
        &self,
        records: impl IntoIterator<Item = &'a JobRecord>,
    ) -> Result<BatchOutcome, ClientError> {
        self.post_ndjson(&["jobs"], &to_ndjson(records))
    }

    pub fn post_events<'a>(
        &self,
        cluster: &ClusterName,
        events: impl IntoIterator<Item = &'a EventRecord>,
    ) -> Result<BatchOutcome, ClientError> {
        self.post_ndjson(&["clusters", cluster.as_str(), "events"], &to_ndjson(events))
    }

    /// Posts lines of JSON to a path under `/api/v1`.
    pub fn post_ndjson(&self, path: &[&str], body: &[u8]) -> Result<BatchOutcome, ClientError> {
        self.post_lines(&self.url(path), body)
    }

    /// Posts job records from a file, whose times may have been read in the wrong zone.
    pub fn post_imported_jobs(&self, body: &[u8]) -> Result<BatchOutcome, ClientError> {
        let mut url = self.url(&["jobs"]);
        url.set_query(Some("zone_assumed=true"));
        self.post_lines(&url, body)
    }

    fn post_lines(&self, url: &Url, body: &[u8]) -> Result<BatchOutcome, ClientError> {
        let sent = self.retrying(|| {
            let request = self.with_body(self.agent.post(url.as_str()), body.len() as u64);
            self.read_json(request.content_type("application/x-ndjson").send(body))
        });
        match sent {
            Err(ClientError::Refused { batch: Some(outcome), .. }) if outcome.error_count > 0 => Ok(outcome),
            sent => sent,
        }
    }
}

fn to_ndjson(records: impl IntoIterator<Item = impl Serialize>) -> Vec<u8> {
    let mut body = Vec::new();
    for record in records {
        serde_json::to_writer(&mut body, &record).expect("a record is plain data");
        body.push(b'\n');
    }
    body
}
