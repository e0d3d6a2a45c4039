//! What is ready for the server: a folder with `parcel.json` and one compressed file for each log.

use std::io;
use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};
use rapsheet_ingest::job::{ClusterName, EventRecord, JobRecord};
use rapsheet_ingest::node_log;
use serde::{Deserialize, Serialize};

use super::spool::{Spool, Stage, write_json};

const MANIFEST: &str = "parcel.json";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Parcel {
    Run { record: Box<JobRecord>, logs: Vec<ParcelLog> },
    Events { cluster: ClusterName, events: Vec<EventRecord> },
    NodeLog { cluster: ClusterName, options: node_log::Options, text: String },
}

/// What is said of one log beside its bytes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ParcelLog {
    pub name: String,
    pub modified_at: Option<DateTime<Utc>>,
    pub cut: bool,
}

impl Parcel {
    pub fn log_path(folder: &Path, index: usize) -> PathBuf {
        folder.join(format!("{index}.zst"))
    }

    /// `None` if it could not be read, and was set aside.
    pub fn load(spool: &Spool, stage: Stage, name: &str) -> io::Result<Option<Self>> {
        spool.load(stage, name, &spool.entry(stage, name).join(MANIFEST))
    }

    /// Writes the manifest of the parcel `name` in one stage, and moves it on to another.
    pub fn file(&self, spool: &Spool, name: &str, from: Stage, to: Stage) -> io::Result<()> {
        write_json(&spool.entry(from, name).join(MANIFEST), self)?;
        spool.advance(name, from, to)
    }
}
