//! The spool of a scheduler's hook, where no collector runs. Each hook adds its job, and sends what is
//! waiting unless another is doing so.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::Path;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use chrono::Utc;
use rapsheet_ingest::Catalogue;
use rapsheet_ingest::job::JobRecord;

use super::parcel::{Parcel, ParcelLog};
use super::send::{SendCursor, Sender};
use super::spool::{Spool, Stage};
use crate::client::Client;

/// The disk is a compute node's, and jobs need it more than logs do.
const LEAST_FREE: u64 = 1 << 30;
/// One parcel may break the server; so many in a row mean that it is down.
const MOST_FAILURES: usize = 3;
/// No hook lives so long, so it is a killed one's.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone)]
pub struct Outbox {
    spool: Spool,
    /// This process's own parcels are named after this time.
    opened_at: i64,
}

impl Outbox {
    pub fn at(root: &Path) -> Self {
        Self { spool: Spool::at(root), opened_at: Utc::now().timestamp_micros() }
    }

    pub fn add(&self, record: &JobRecord, logs: &[(ParcelLog, File)]) -> anyhow::Result<()> {
        let add = || {
            self.spool.create()?;
            ensure!(logs.is_empty() || self.spool.free_bytes()? >= LEAST_FREE, "its disk is nearly full");
            let name = format!("{}-{}", Utc::now().timestamp_micros(), record.job_id);
            let folder = self.spool.new_parcel(&name)?;
            for (index, (_, packed)) in logs.iter().enumerate() {
                let (mut packed, mut copy) = (packed, File::create_new(Parcel::log_path(&folder, index))?);
                packed.rewind()?;
                io::copy(&mut packed, &mut copy)?;
                copy.sync_all()?;
            }
            let logs = logs.iter().map(|(log, _)| log.clone()).collect();
            let parcel = Parcel::Run { record: Box::new(record.clone()), logs };
            Ok(parcel.file(&self.spool, &name, Stage::Scratch, Stage::Outbox)?)
        };
        add().with_context(|| format!("cannot write to the spool {}", self.spool.root().display()))
    }

    /// Sends this process's parcels and then the older ones. The caller is to exit afterwards, which ends a
    /// request that took longer than `patience`.
    pub fn send(&self, client: Client, catalogue: Catalogue, patience: Duration) -> anyhow::Result<()> {
        self.spool.create()?;
        let refused_before = self.spool.list(Stage::Refused)?.len();
        let (outbox, (done, outcome)) = (self.clone(), mpsc::channel());
        thread::spawn(move || done.send(outbox.send_all(&client.with_retries(0), &catalogue)));
        let time_is_up = |_| anyhow!("not all was sent in {}", humantime::format_duration(patience));
        let sent = outcome.recv_timeout(patience).map_err(time_is_up).flatten();
        sent.with_context(|| format!("jobs wait in {}", self.spool.folder(Stage::Outbox).display()))?;
        self.spool.ensure_none_refused_since(refused_before)
    }

    fn send_all(&self, client: &Client, catalogue: &Catalogue) -> anyhow::Result<()> {
        let sender = Sender { spool: &self.spool, client, catalogue, cluster: None };
        let (mut cursor, mut failures) = (SendCursor::after(self.opened_at.to_string()), 0);
        // Looking again with the lock given up finds the parcel of a hook that could not take it.
        while !self.spool.list(Stage::Outbox)?.is_empty() {
            let Some(_lock) = self.spool.try_lock()? else { break };
            self.clear_scratch()?;
            match sender.send(&mut cursor) {
                Ok(_) => failures = 0,
                Err(error) if failures + 1 == MOST_FAILURES => return Err(error),
                Err(_) => failures += 1,
            }
        }
        Ok(())
    }

    fn clear_scratch(&self) -> io::Result<()> {
        for name in self.spool.list(Stage::Scratch)? {
            let folder = self.spool.entry(Stage::Scratch, &name);
            let age = fs::metadata(&folder).and_then(|it| it.modified()).map(|time| time.elapsed());
            if matches!(age, Ok(Ok(age)) if age > ABANDONED_AFTER) {
                fs::remove_dir_all(folder)?;
            }
        }
        Ok(())
    }
}
