//! Watches the logs of running jobs, and tells the server which have gone quiet.

mod rhythm;

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::{JobRecord, QuietJob};
use rapsheet_ingest::nodes::Hostlist;

use self::rhythm::Rhythm;
use super::ending::is_later_component;
use super::reader::glance::{self, Glance, Watched};
use super::service::Collector;
use super::slurm::{self, HostNames, Listed, Symbols};
use super::spool::{read_json, write_json};

const RHYTHMS_FILE: &str = "watch.json";
/// So that a few users' hung mounts hold up no other.
const OWNERS_AT_ONCE: usize = 8;
/// The server believes a list for so many rounds, and at least so long.
const VALID_ROUNDS: u32 = 5;
const VALID_AT_LEAST: Duration = Duration::from_secs(600);

/// A run, as its job's id and its start.
fn key(record: &JobRecord) -> String {
    format!("{}@{}", record.job_id, record.started_at.unwrap_or_default().timestamp())
}

impl Collector {
    pub(super) fn watch(&self) -> anyhow::Result<()> {
        let (config, settings) = (slurm::config()?, &self.settings);
        let running = slurm::running_jobs(&config.cluster)?;
        let path = self.spool.file(RHYTHMS_FILE);
        let mut before: HashMap<String, Rhythm> = read_json(&path).unwrap_or_default();
        let mut glances = self.glance_at(&running, &before)?;
        // Taken after the looks, so a job that they saw go on, or that Slurm no longer listed, did so before it.
        let now = Utc::now();
        let nodes = running.iter().filter_map(|job| job.record.nodes.as_ref());
        let jobs_on = nodes.flat_map(Hostlist::hosts).counts();

        let (mut rhythms, mut quiet) = (HashMap::new(), Vec::new());
        for Listed { record, .. } in running {
            let (key, Some(started_at), Some(nodes)) = (key(&record), record.started_at, record.nodes) else {
                continue;
            };
            let rhythm = match (before.remove(&key), glances.remove(&key)) {
                (Some(mut rhythm), Some((glance, at))) => {
                    rhythm.observe(glance, at, settings.watch_interval);
                    rhythm
                }
                (None, Some((glance, at))) => Rhythm::new(&glance, started_at, at),
                (Some(rhythm), None) => rhythm,
                (None, None) => continue,
            };
            if rhythm.is_quiet(settings.stall_after) {
                let shares_nodes = nodes.hosts().any(|node| jobs_on[&node] > 1);
                quiet.push(QuietJob {
                    job_id: record.job_id,
                    user: record.user,
                    name: record.name,
                    shares_nodes,
                    nodes,
                    started_at,
                    last_output_at: rhythm.last_output_at,
                    sign: rhythm.sign(settings.stall_after),
                    error: rhythm.fatal.as_ref().map(|fatal| fatal.text.clone()),
                    origin: rhythm.fatal.as_ref().and_then(|fatal| fatal.origin.clone()),
                });
            }
            rhythms.insert(key, rhythm);
        }
        write_json(&path, &rhythms)?;
        let cluster = settings.cluster.as_ref().unwrap_or(&config.cluster);
        let valid_for = (settings.watch_interval * VALID_ROUNDS).max(VALID_AT_LEAST);
        self.client.put_quiet_jobs(cluster, &quiet, now, valid_for)?;
        Ok(())
    }

    /// One child for each owner looks at all their jobs.
    fn glance_at(
        &self,
        running: &[Listed],
        rhythms: &HashMap<String, Rhythm>,
    ) -> anyhow::Result<HashMap<String, (Glance, DateTime<Utc>)>> {
        let has_log = |job: &&Listed| !job.launch.interactive && !is_later_component(&job.record);
        let needs_hosts = running.iter().any(|job| Symbols::need_host_names(&job.launch, &[]));
        let hosts = if needs_hosts { slurm::host_names()? } else { HostNames::new() };
        let watched = running.iter().filter(has_log).filter_map(|Listed { record, launch }| {
            let key = key(record);
            let scan = rhythms.get(&key).is_some_and(|rhythm| rhythm.needs_scan(self.settings.stall_after));
            let streams = Symbols::new(record, launch, &hosts).streams();
            Some((
                (launch.uid?, launch.gid),
                Watched { key, streams, scan, nodes: record.nodes.clone().filter(|_| scan) },
            ))
        });
        let owners = Mutex::new(watched.into_group_map().into_iter());
        let next = || owners.lock().unwrap_or_else(PoisonError::into_inner).next();
        let work = || {
            let look = |((uid, gid), jobs)| {
                let request = glance::Request { uid, gid, jobs, rules_dir: self.rules_dir.clone() };
                let glances = glance::take(&request, self.settings.read_timeout).unwrap_or_else(|error| {
                    tracing::warn!("cannot watch the jobs of uid {uid}: {error}");
                    Vec::new()
                });
                let at = Utc::now();
                glances.into_iter().map(move |(key, glance)| (key, (glance, at)))
            };
            std::iter::from_fn(next).flat_map(look).collect_vec()
        };
        Ok(thread::scope(|scope| {
            let workers = (0..OWNERS_AT_ONCE).map(|_| scope.spawn(work)).collect_vec();
            workers.into_iter().flat_map(|worker| worker.join().unwrap_or_default()).collect()
        }))
    }
}
