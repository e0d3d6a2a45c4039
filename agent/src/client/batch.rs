//! Sends job records and node events, many to a request, and topologies.

use rapsheet_ingest::job::{ClusterName, EventRecord, JobRecord};
use rapsheet_ingest::receipt::Receipt;
use rapsheet_ingest::topology::TopologyReceipt;
use serde::Serialize;
use url::Url;

use super::{Client, ClientError};

impl Client {
    pub fn post_jobs<'a>(
        &self,
        records: impl IntoIterator<Item = &'a JobRecord>,
    ) -> Result<Receipt, ClientError> {
        self.post_ndjson(&["jobs"], &to_ndjson(records))
    }

    pub fn post_events<'a>(
        &self,
        cluster: &ClusterName,
        events: impl IntoIterator<Item = &'a EventRecord>,
    ) -> Result<Receipt, ClientError> {
        self.post_ndjson(&["clusters", cluster.as_str(), "events"], &to_ndjson(events))
    }

    /// Posts lines of JSON to a path under `/api/v1`.
    pub fn post_ndjson(&self, path: &[&str], body: &[u8]) -> Result<Receipt, ClientError> {
        self.post_lines(&self.url(path), body)
    }

    /// Posts job records from a file, whose times may have been read in the wrong zone.
    pub fn post_imported_jobs(&self, body: &[u8], zone_assumed: bool) -> Result<Receipt, ClientError> {
        let mut url = self.url(&["jobs"]);
        url.set_query(zone_assumed.then_some("zone_assumed=true"));
        self.post_lines(&url, body)
    }

    /// Replaces a cluster's topology with the one that a file holds.
    pub fn put_topology(&self, cluster: &ClusterName, text: &str) -> Result<TopologyReceipt, ClientError> {
        let url = self.url(&["clusters", cluster.as_str(), "topology"]);
        self.retrying(|| {
            let request = self.with_body(self.agent.put(url.as_str()), text.len() as u64)?;
            self.read_json(request.content_type("text/plain").send(text))
        })
    }

    fn post_lines(&self, url: &Url, body: &[u8]) -> Result<Receipt, ClientError> {
        let sent = self.retrying(|| {
            let request = self.with_body(self.agent.post(url.as_str()), body.len() as u64)?;
            self.read_json(request.content_type("application/x-ndjson").send(body))
        });
        match sent {
            Err(ClientError::Refused { receipt: Some(receipt), .. }) if receipt.error_count > 0 => {
                Ok(receipt)
            }
            sent => sent,
        }
    }
}

pub(super) fn to_ndjson(records: impl IntoIterator<Item = impl Serialize>) -> Vec<u8> {
    let mut body = Vec::new();
    for record in records {
        serde_json::to_writer(&mut body, &record).expect("a record is plain data");
        body.push(b'\n');
    }
    body
}
