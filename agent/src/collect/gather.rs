//! Turns endings into parcels: asks Slurm for each run's facts, and has its logs read.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::{JobId, JobRecord};

use super::ending::{Ending, is_later_component};
use super::ledger::Facts;
use super::marks::Mark;
use super::parcel::Parcel;
use super::reader::{Request, Taken};
use super::run::{Run, add_accounted, add_dead_node, next_start};
use super::service::Collector;
use super::slurm::{Config, DeadNodes, HostNames, Listed, Symbols};
use super::spool::Stage;
use super::{reader, slurm};

/// How many jobs one call to Slurm asks about.
const BATCH: usize = 500;
/// How much of a batch one user gets while others wait.
const USER_SHARE: usize = BATCH / 4;
/// How long a job's logs wait for its processes to end: half the time before a requeued job restarts.
const LONGEST_COMPLETING: TimeDelta = TimeDelta::seconds(60);
/// How long a parcel waits for the accounting database, before it goes with the facts in hand.
const LONGEST_HOLD: TimeDelta = TimeDelta::minutes(10);
/// How long a round waits for a free reader, before it looks for newer endings.
const LONGEST_ROUND: Duration = Duration::from_secs(5);

impl Collector {
    /// Starts a reader for each ending that has settled.
    pub(super) fn gather<'scope>(&'scope self, scope: &'scope thread::Scope<'scope, '_>) -> io::Result<()> {
        let mut runs = self.settled_runs()?;
        let needs_hosts =
            runs.iter().any(|(_, run)| Symbols::need_host_names(&run.launch, &self.settings.globs));
        let hosts = Arc::new(if needs_hosts { or_nothing(slurm::host_names()) } else { HostNames::new() });
        let deadline = Instant::now() + LONGEST_ROUND;
        while let Some((name, run)) = self.readers.next(&mut runs, deadline) {
            let hosts = Arc::clone(&hosts);
            scope.spawn(move || {
                if let Err(error) = self.make_parcel(&name, run, &hosts) {
                    tracing::error!("cannot pack {name}, and will try again: {error}");
                }
                self.readers.finish(&name);
            });
        }
        Ok(())
    }

    fn settled_runs(&self) -> io::Result<Vec<(String, Run)>> {
        let now = Utc::now();
        // The newest go first: in a backlog, they are the ones whose logs a requeue has yet to truncate.
        let names = self.spool.list(Stage::Incoming)?.into_iter().rev();
        let settled = names.filter_map(|name| self.settled_ending(name, now).transpose());
        let endings =
            settled.process_results(|endings| fair_batch(endings, |(_, ending)| ending.launch.uid))?;
        let Some(oldest) = endings.iter().map(|(_, ending)| ending.ended_at).min() else {
            return Ok(Vec::new());
        };
        if endings.iter().any(|(_, ending)| !ending.is_listed) {
            self.spool.mark(Mark::Epilog, None);
        }

        let config = slurm::config().inspect_err(|error| tracing::warn!("{error:#}")).ok();
        let jobs = endings.iter().map(|(_, ending)| ending.record.job_id.clone()).collect_vec();
        let queued = config.map(|config| or_nothing(slurm::queued_jobs(&config.cluster, jobs.iter())));
        let accounted = config.map(|config| accounted(config, &jobs));
        let (queued, accounted) = (queued.unwrap_or_default(), accounted.unwrap_or_default());
        let dead_nodes = config.map(|config| DeadNodes::new(config, oldest));

        let mut runs = Vec::new();
        for (name, ending) in endings {
            let can_wait = now - ending.ended_at < LONGEST_COMPLETING;
            let mut run = Run::join(ending, &queued, &accounted);
            if !(run.is_completing && can_wait) {
                dead_nodes.iter().for_each(|dead| add_dead_node(&mut run.record, run.is_accounted, dead));
                run.is_accounted |= config.is_none_or(|config| !config.has_accounting);
                runs.push((name, run));
            }
        }
        runs.sort_by_key(|(_, run)| !run.has_failed());
        Ok(runs)
    }

    fn settled_ending(&self, name: String, now: DateTime<Utc>) -> io::Result<Option<(String, Ending)>> {
        let path = self.spool.entry(Stage::Incoming, &name);
        if self.readers.has(&name) || !path.exists() {
            return Ok(None);
        }
        let ending: Option<Ending> = self.spool.load(Stage::Incoming, &name, &path)?;
        Ok(ending.filter(|ending| ending.ended_at + self.settings.settle <= now).map(|ending| (name, ending)))
    }

    fn make_parcel(&self, name: &str, mut run: Run, hosts: &HostNames) -> io::Result<()> {
        // After a crash, the parcel may be there already, and better than one made now.
        if ![Stage::Held, Stage::Outbox].iter().any(|&stage| self.spool.entry(stage, name).exists()) {
            let mut taken = self.take_logs(name, &run, hosts)?;
            // An expedited job waits for nothing, so what was just read may be its next run's output.
            if !taken.logs.is_empty() && run.may_restart_at.is_some_and(|time| time <= Utc::now()) {
                let queued = slurm::queued_jobs(&run.record.cluster, [&run.record.job_id].into_iter());
                if let Some(start) = next_start(&run.record, or_nothing(queued).iter()) {
                    run.restarted_at = run.restarted_at.or(Some(start));
                    taken = self.take_logs(name, &run, hosts)?;
                }
            }
            let record = JobRecord { no_log_reason: taken.no_log_reason(), ..run.record };
            let stage = if run.is_accounted { Stage::Outbox } else { Stage::Held };
            let parcel = Parcel::Run { record: Box::new(record.clone()), logs: taken.logs };
            parcel.file(&self.spool, name, Stage::Scratch, stage)?;
            if run.is_accounted {
                self.ledger.add(&record, Facts::Final)?;
            }
        }
        fs::remove_file(self.spool.entry(Stage::Incoming, name))
    }

    fn take_logs(&self, name: &str, run: &Run, hosts: &HostNames) -> io::Result<Taken> {
        let folder = self.spool.new_parcel(name)?;
        match self.request(run, hosts)? {
            Ok(request) => reader::take(&request, &folder, self.settings.read_timeout),
            Err(reason) => Ok(Taken::nothing(reason)),
        }
    }

    /// What to read for a run, or why there is nothing.
    fn request(&self, run: &Run, hosts: &HostNames) -> io::Result<Result<Request, &'static str>> {
        let (record, launch) = (&run.record, &run.launch);
        let Some(uid) = launch.uid else { return Ok(Err("Slurm did not say who owns the job")) };
        let symbols = Symbols::new(record, launch, hosts);
        let reason = if record.nodes.is_none() {
            "the job never started"
        } else if is_later_component(record) {
            "the log of a heterogeneous job is with its first component"
        } else if launch.interactive && self.settings.globs.is_empty() {
            "the job had no batch script, so its output went to a terminal"
        } else if self.spool.free_bytes()? < self.settings.min_free.as_u64() {
            tracing::warn!("took no log of job {}: the spool's disk is nearly full", record.job_id);
            "the collector's disk was nearly full"
        } else {
            return Ok(Ok(Request {
                uid,
                gid: launch.gid,
                streams: symbols.streams(),
                work_dir: launch.work_dir.clone(),
                globs: self.settings.globs.iter().flat_map(|glob| symbols.globs(glob)).collect(),
                started_at: record.started_at,
                ended_at: record.ended_at,
                restarted_at: run.restarted_at,
                only_if_failed: !run.has_failed(),
                only_open: false,
                settle: self.settings.settle,
                cut_size: self.settings.cut_size.as_u64(),
                rules_dir: self.rules_dir.clone(),
            }));
        };
        Ok(Err(reason))
    }

    /// Moves on the held parcels that the accounting database now has, or that have waited too long.
    pub(super) fn release_held(&self) -> anyhow::Result<()> {
        let mut held = Vec::new();
        for name in self.spool.list(Stage::Held)?.into_iter().take(BATCH) {
            if let Some(Parcel::Run { record, logs }) = Parcel::load(&self.spool, Stage::Held, &name)? {
                held.push((name, record, logs));
            }
        }
        let end = |record: &JobRecord| record.ended_at.unwrap_or(DateTime::UNIX_EPOCH);
        let Some(oldest) = held.iter().map(|(_, record, _)| end(record)).min() else { return Ok(()) };
        let config = slurm::config()?;
        let accounted =
            accounted(config, &held.iter().map(|(_, record, _)| record.job_id.clone()).collect_vec());
        let dead_nodes = DeadNodes::new(config, oldest);
        for (name, mut record, logs) in held {
            if add_accounted(&mut record, &accounted) {
                add_dead_node(&mut record, true, &dead_nodes);
                self.ledger.add(&record, Facts::Final)?;
            } else if config.has_accounting && Utc::now() - end(&record) < LONGEST_HOLD {
                continue;
            }
            Parcel::Run { record, logs }.file(&self.spool, &name, Stage::Held, Stage::Outbox)?;
        }
        Ok(())
    }
}

/// The first endings, except that those past their owner's share get only the room that is left. One
/// user's backlog on a hung mount would otherwise hide every older ending from the free readers.
fn fair_batch<T>(endings: impl Iterator<Item = T>, owner: impl Fn(&T) -> Option<u32>) -> Vec<T> {
    let (mut batch, mut surplus, mut counts) = (Vec::new(), Vec::new(), HashMap::new());
    for ending in endings {
        let count = counts.entry(owner(&ending)).or_insert(0);
        *count += 1;
        if *count <= USER_SHARE {
            batch.push(ending);
        } else if surplus.len() < BATCH {
            surplus.push(ending);
        }
        if batch.len() == BATCH {
            break;
        }
    }
    batch.into_iter().chain(surplus).take(BATCH).collect()
}

fn accounted(config: &Config, jobs: &[JobId]) -> Vec<Listed> {
    if config.has_accounting { or_nothing(slurm::runs_of(&config.cluster, jobs.iter())) } else { Vec::new() }
}

/// Logs cannot wait for Slurm to answer.
fn or_nothing<T: Default>(listed: anyhow::Result<T>) -> T {
    listed.inspect_err(|error| tracing::warn!("{error:#}")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::iter::repeat_n;

    use super::*;

    /// How many endings of each user are in the batch, when each user's come before the next one's.
    fn shares(waiting: &[usize]) -> Vec<usize> {
        let owners = (0..).zip(waiting).flat_map(|(uid, &count)| repeat_n(uid, count));
        let counts = fair_batch(owners, |&uid| Some(uid)).into_iter().counts();
        counts.into_iter().sorted().map(|(_, count)| count).collect()
    }

    #[test]
    fn one_users_backlog_hides_no_other_users_endings() {
        assert_eq!(shares(&[2000, 3]), [497, 3]);
        assert_eq!(shares(&[2000, 200, 200, 200]), [125; 4]);
    }

    #[test]
    fn a_user_who_is_alone_gets_the_whole_batch() {
        assert_eq!(shares(&[2000]), [BATCH]);
    }
}
