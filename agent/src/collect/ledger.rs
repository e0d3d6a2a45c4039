//! The runs already in hand, so that a sweep takes only those that were missed.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use chrono::{DateTime, Utc};
use rapsheet_ingest::job::{JobRecord, JobState};

/// A run's end in seconds, and its id, start and state. A run that went with other facts than a sweep
/// finds is sent again.
type Key = (i64, String);

/// A file with a line for each run. Losing a line only sends a run twice.
pub struct Ledger {
    path: PathBuf,
    runs: Mutex<BTreeSet<Key>>,
}

/// A run that went with provisional facts is sent again with the final ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Facts {
    Final,
    /// The controller's, while the accounting database is down.
    Provisional,
}

fn key(record: &JobRecord, facts: Facts) -> Key {
    let [start, end] = [record.started_at, record.ended_at].map(|time| time.unwrap_or_default().timestamp());
    let doubt = if facts == Facts::Provisional { "?" } else { "" };
    (end, format!("{} {start} {}{doubt}", record.job_id, record.state.map_or("", JobState::as_str)))
}

fn line((end, run): &Key) -> String {
    format!("{end} {run}\n")
}

impl Ledger {
    pub fn open(path: PathBuf) -> Self {
        let text = fs::read_to_string(&path).unwrap_or_default();
        let parse =
            |line: &str| line.split_once(' ').and_then(|(end, run)| Some((end.parse().ok()?, run.into())));
        Self { runs: Mutex::new(text.lines().filter_map(parse).collect()), path }
    }

    pub fn contains(&self, record: &JobRecord, facts: Facts) -> bool {
        [facts, Facts::Final].iter().any(|&facts| self.runs().contains(&key(record, facts)))
    }

    pub fn add(&self, record: &JobRecord, facts: Facts) -> io::Result<()> {
        let (mut runs, key) = (self.runs(), key(record, facts));
        File::options().create(true).append(true).open(&self.path)?.write_all(line(&key).as_bytes())?;
        runs.insert(key);
        Ok(())
    }

    /// Forgets the runs that no sweep will see again.
    pub fn forget_before(&self, time: DateTime<Utc>) -> io::Result<()> {
        let mut runs = self.runs();
        runs.retain(|(end, _)| *end >= time.timestamp());
        let rewritten = self.path.with_extension("new");
        fs::write(&rewritten, runs.iter().map(line).collect::<String>())?;
        fs::rename(rewritten, &self.path)
    }

    fn runs(&self) -> MutexGuard<'_, BTreeSet<Key>> {
        self.runs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
