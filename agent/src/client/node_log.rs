//! Sends the lines of nodes' logs that mean something, and the jobs that have gone quiet.

use std::io::{self, Read};
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use itertools::Itertools;
use rapsheet_ingest::Catalogue;
use rapsheet_ingest::job::{ClusterName, QuietJob};
use rapsheet_ingest::node_log::{Class, Entry, Options, Reader, Writer};
use rapsheet_ingest::receipt::Receipt;

use super::batch::to_ndjson;
use super::{Client, ClientError};

/// Under the limit that proxies have by default.
const PIECE: usize = 900 << 10;

/// The lines that mean something, gathered into pieces to send.
#[derive(Default)]
pub struct Sieve {
    text: String,
    /// How many lines were kept, and GPUs named.
    pub kept: u64,
    /// Of those, the faults whose writer is not proven, and the lines with no time.
    pub unproven: u64,
    pub undated: u64,
    /// How many were left out since they name no node.
    pub nameless: u64,
}

impl Sieve {
    /// Reads all of `input`, and hands each full piece to `send`.
    pub fn read<E: From<io::Error>>(
        &mut self,
        catalogue: &Catalogue,
        options: &Options,
        input: impl Read,
        mut send: impl FnMut(String) -> Result<(), E>,
    ) -> Result<(), E> {
        for found in Reader::new(catalogue, options.clone(), input).flatten_ok() {
            let found = found?;
            if found.entry.node().is_none() {
                self.nameless += 1;
                continue;
            }
            self.kept += 1;
            if let Entry::Line(line) = &found.entry {
                self.unproven += u64::from(line.class == Class::Fault && line.writer == Writer::Unproven);
                self.undated += u64::from(line.at.is_none());
            }
            if self.text.len() >= PIECE && !found.raw.is_empty() {
                send(std::mem::take(&mut self.text))?;
            }
            self.text.extend([&*String::from_utf8_lossy(&found.raw), "\n"]);
        }
        Ok(())
    }

    /// The last piece.
    pub fn rest(&mut self) -> Option<String> {
        Some(std::mem::take(&mut self.text)).filter(|text| !text.trim().is_empty())
    }
}

fn in_query(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Micros, true)
}

impl Client {
    pub fn post_node_log(
        &self,
        cluster: &ClusterName,
        options: &Options,
        text: &str,
    ) -> Result<Receipt, ClientError> {
        let mut url = self.url(&["clusters", cluster.as_str(), "node-logs"]);
        url.query_pairs_mut()
            .extend_pairs(options.node.iter().map(|node| ("node", node.as_str())))
            .append_pair("time_zone", options.zone.name())
            .append_pair("as_of", &in_query(options.as_of.clamp(DateTime::UNIX_EPOCH, Utc::now())))
            .append_pair("trust_kernel_tag", &options.trust_kernel_tag.to_string());
        self.retrying(|| {
            let request = self.with_body(self.agent.post(url.as_str()), text.len() as u64)?;
            self.read_json(request.content_type("text/plain").send(text))
        })
    }

    /// Replaces the list of a cluster's quiet jobs with the one seen at `at`.
    pub fn put_quiet_jobs(
        &self,
        cluster: &ClusterName,
        jobs: &[QuietJob],
        at: DateTime<Utc>,
        valid_for: Duration,
    ) -> Result<Receipt, ClientError> {
        let mut url = self.url(&["clusters", cluster.as_str(), "quiet-jobs"]);
        url.query_pairs_mut()
            .append_pair("at", &in_query(at))
            .append_pair("valid_for", &valid_for.as_secs().to_string());
        let body = zstd::encode_all(&*to_ndjson(jobs), 1).expect("memory takes any write");
        self.retrying(|| {
            let request = self.with_body(self.agent.put(url.as_str()), body.len() as u64)?;
            self.read_json(
                request.content_type("application/x-ndjson").header("content-encoding", "zstd").send(&body),
            )
        })
    }
}
