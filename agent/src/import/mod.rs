//! Loads a cluster's history through the API: first every file of records, then the old logs, which
//! are matched to the jobs that are known by then. Every write is idempotent, so it is safe to repeat.

mod batch;
mod clusters;
mod job_ids;
mod lanes;
mod logs;
mod matching;
mod node_logs;
mod progress;
mod records;
mod source;
mod summary;
mod topology;
mod zone;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
pub use node_logs::NodeLogs;
use progress::Progress;
use rapsheet_ingest::records::Options;
use records::Attempt;
use summary::Summary;
pub use zone::{Zone, machine_zone};

use crate::client::{Client, ClientError};

/// What the parts of one import share.
struct Import<'a> {
    client: &'a Client,
    options: &'a Options,
    node_logs: NodeLogs<'a>,
    progress: Progress,
}

/// Gives what went in, and the error if the server stopped the import part-way.
pub fn run(
    client: &Client,
    options: &Options,
    node_logs: NodeLogs,
    paths: &[PathBuf],
) -> Result<(Summary, Result<()>)> {
    source::check(paths)?;
    let sizes = source::walk(paths).flatten().map(|source| source.size);
    let (files, bytes) =
        sizes.fold((0, Some(0)), |(files, sum), size| (files + 1, sum.zip(size).map(|(a, b)| a + b)));
    ensure!(files > 0, "there is no file to import");

    let import = Import { client, options, node_logs, progress: Progress::new(&options.cluster, bytes) };
    let outcome = import.send(paths).map_err(|error| {
        let advice = if error.is_transient() { "; run it again to add what is missing" } else { "" };
        anyhow::Error::new(error).context(format!("the import stopped{advice}"))
    });
    Ok((import.progress.finish(), outcome))
}

impl Import<'_> {
    /// Walks the paths twice, so that no list of a million logs is held.
    fn send(&self, paths: &[PathBuf]) -> Result<(), ClientError> {
        let mut record_files = HashSet::new();
        for source in source::walk(paths) {
            match source {
                Ok(source) if logs::is_plainly_log(&source) && !self.node_logs.is_every_file => {}
                Ok(source) => {
                    if records::send(self, &source)? == Attempt::Done {
                        record_files.insert(source.path);
                    }
                }
                Err(error) => self.progress.failed_file(error),
            }
        }
        logs::send(self, source::walk(paths).flatten().filter(|source| !record_files.contains(&source.path)))
    }
}
