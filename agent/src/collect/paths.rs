//! The output paths of jobs. Before Slurm 24.05 only the controller knows them, and it forgets a job
//! minutes after its end, so without an epilog they are noted in advance.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::slurm::Listed;
use super::spool::{read_json, write_json};

#[derive(Serialize, Deserialize)]
struct Streams {
    stdout: Option<OsString>,
    stderr: Option<OsString>,
    seen_at: DateTime<Utc>,
}

pub struct Paths {
    file: PathBuf,
    by_job: HashMap<String, Streams>,
}

impl Paths {
    pub fn open(file: PathBuf) -> Self {
        Self { by_job: read_json(&file).unwrap_or_default(), file }
    }

    pub fn remember(&mut self, jobs: Vec<Listed>) -> io::Result<()> {
        let seen_at = Utc::now();
        for Listed { record, launch } in jobs {
            if launch.stdout.is_some() || launch.stderr.is_some() {
                let streams = Streams { stdout: launch.stdout, stderr: launch.stderr, seen_at };
                self.by_job.insert(record.job_id.to_string(), streams);
            }
        }
        write_json(&self.file, &self.by_job)
    }

    pub fn fill_in(&self, Listed { record, launch }: &mut Listed) {
        if let Some(streams) = self.by_job.get(record.job_id.job()) {
            launch.stdout = launch.stdout.take().or_else(|| streams.stdout.clone());
            launch.stderr = launch.stderr.take().or_else(|| streams.stderr.clone());
        }
    }

    pub fn forget_before(&mut self, time: DateTime<Utc>) {
        self.by_job.retain(|_, streams| streams.seen_at >= time);
    }
}
