//! Sends one log.

use std::fs::File;
use std::io::{self, Read, Seek};

use rapsheet_ingest::job::JobRecord;
use serde_json::Value;
use url::Url;

use super::{Client, ClientError};

/// The fields of a record that are in the path, or that can outgrow a URL.
const NOT_IN_QUERY: [&str; 5] = ["cluster", "job_id", "nodes", "steps", "log"];

/// A log compressed with zstd into a file, so that it can be sent again.
#[derive(Debug)]
pub struct CompressedLog {
    pub file: File,
    /// Whether parts of the original are left out.
    pub cut: bool,
}

impl CompressedLog {
    /// Compresses a whole log into an unlinked temporary file.
    pub fn from_reader(log: impl Read) -> io::Result<Self> {
        let file = tempfile::tempfile()?;
        zstd::stream::copy_encode(log, &file, zstd::DEFAULT_COMPRESSION_LEVEL)?;
        Ok(Self { file, cut: false })
    }
}

impl Client {
    /// Stores `log` under `name` for the run that `record` describes, and returns the server's reply:
    /// the ids and the diagnosis. The record's `nodes` and `steps` stay behind; `post_jobs` sends those.
    pub fn put_log(&self, record: &JobRecord, name: &str, log: &CompressedLog) -> Result<Value, ClientError> {
        let job_id = record.job_id.to_string();
        let mut url = self.url(&["clusters", record.cluster.as_str(), "jobs", &job_id, "logs", name]);
        append_record(&mut url, record);
        if log.cut {
            url.query_pairs_mut().append_pair("cut", "true");
        }
        self.retrying(|| {
            let mut file = &log.file;
            let metadata = file.rewind().and_then(|()| file.metadata());
            let metadata =
                metadata.map_err(|error| ClientError::from_transport(self.server.as_str(), &error.into()))?;
            let request = self.with_body(self.agent.put(url.as_str()), metadata.len())?;
            self.read_json(request.content_type("text/plain").header("content-encoding", "zstd").send(file))
        })
    }
}

fn append_record(url: &mut Url, record: &JobRecord) {
    let Ok(Value::Object(fields)) = serde_json::to_value(record) else {
        unreachable!("a record is an object")
    };
    for (name, value) in fields.iter().filter(|(name, _)| !NOT_IN_QUERY.contains(&name.as_str())) {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        url.query_pairs_mut().append_pair(name, &text);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_name_cannot_add_parameters() {
        let mut record = JobRecord::new("c1".parse().unwrap(), "7".parse().unwrap());
        record.name = Some("a&user=root".to_owned());
        record.exit_code = Some(3);
        record.nodes = Some("n[1-4]".parse().unwrap());
        let mut url = Url::parse("http://example.org/").unwrap();
        append_record(&mut url, &record);
        let mut pairs: Vec<_> = url.query().unwrap().split('&').collect();
        pairs.sort_unstable();
        assert_eq!(pairs, ["exit_code=3", "name=a%26user%3Droot"]);
    }
}
