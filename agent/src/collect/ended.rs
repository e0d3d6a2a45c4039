//! Notes the runs that Slurm lists as ended, and that no epilog has told of.

use std::collections::HashSet;
use std::io;
use std::ops::RangeInclusive;
use std::sync::{MutexGuard, PoisonError};

use chrono::{DateTime, TimeDelta, Utc};

use super::ending::Ending;
use super::ledger::Facts;
use super::marks::Mark;
use super::paths::Paths;
use super::service::Collector;
use super::slurm::{self, Listed};
use super::spool::{Stage, job_of};

/// An epilog that has been silent for so long may be gone.
const EPILOG_SILENCE: TimeDelta = TimeDelta::hours(1);
/// How late a record may reach the database for a poll to find it. Sweeps find the others.
const POLL_OVERLAP: TimeDelta = TimeDelta::minutes(2);

impl Collector {
    pub(super) fn hears_epilog(&self) -> bool {
        self.spool.marked(Mark::Epilog).is_some_and(|mark| Utc::now() - mark.at < EPILOG_SILENCE)
    }

    /// Stands in for the epilog: finds the jobs that have just ended, before a requeue truncates their logs.
    pub(super) fn poll(&self) -> anyhow::Result<()> {
        if self.hears_epilog() {
            return Ok(());
        }
        let config = slurm::config()?;
        let to = Utc::now() - self.settings.settle;
        let from = to - self.settings.poll_interval - POLL_OVERLAP;
        let accounted = config.has_accounting.then(|| slurm::runs_ended_between(&config.cluster, from, to));
        let (runs, facts) = match accounted {
            Some(Ok(runs)) => (runs, Facts::Final),
            // Logs cannot wait for the database to come back.
            Some(Err(_)) => (slurm::ended_jobs(&config.cluster)?, Facts::Provisional),
            None => (slurm::ended_jobs(&config.cluster)?, Facts::Final),
        };
        self.note_ended(runs, from..=to, facts)?;
        Ok(())
    }

    /// Adds an ending for each run of the span that is not yet in hand. Gives the earliest end of those that
    /// must be listed again, since an entry of their job is waiting, and may be another run's.
    pub(super) fn note_ended(
        &self,
        runs: Vec<Listed>,
        span: RangeInclusive<DateTime<Utc>>,
        facts: Facts,
    ) -> io::Result<Option<DateTime<Utc>>> {
        // Held throughout, so that a poll and a sweep do not both note a run.
        let paths = self.paths();
        let waiting = [self.spool.list(Stage::Incoming)?, self.spool.list(Stage::Held)?].concat();
        let waiting: HashSet<&str> = waiting.iter().map(|name| job_of(name)).collect();
        let mut put_off = Vec::new();
        for mut run in runs {
            let Some(ended_at) = run.record.ended_at.filter(|end| span.contains(end)) else { continue };
            if self.ledger.contains(&run.record, facts) {
                continue;
            }
            if waiting.contains(run.record.job_id.job()) {
                put_off.push(ended_at);
                continue;
            }
            tracing::debug!("Slurm lists job {} as ended", run.record.job_id);
            paths.fill_in(&mut run);
            let ending = Ending { ended_at, record: run.record, launch: run.launch, is_listed: true };
            self.spool.add_ending_durably(&ending)?;
            self.ledger.add(&ending.record, facts)?;
        }
        Ok(put_off.into_iter().min())
    }

    pub(super) fn paths(&self) -> MutexGuard<'_, Paths> {
        self.paths.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
