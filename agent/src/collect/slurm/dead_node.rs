//! Names the node whose death ended a run. When that is the batch host, the job's log just stops.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::LazyLock;

use chrono::{DateTime, Local, NaiveDateTime, TimeDelta, Utc};
use rapsheet_ingest::job::{EventKind, EventRecord, JobRecord};
use rapsheet_ingest::nodes::NodeName;
use regex::Regex;

use super::{Config, current_outages, outages_since};

/// Slurm ends a node's jobs as it marks the node down; this covers the epilog's own delay.
const SAME_MOMENT: TimeDelta = TimeDelta::seconds(10);
const LOG_TAIL_BYTES: u64 = 16 << 20;

/// An array's task or a component shows as `JobId=19_2(32)`.
static KILLED: LazyLock<Regex> = LazyLock::new(|| {
    let time = r"(?m)^\[?(?<time>[0-9-]{10}T[0-9:]{8})\S* ";
    let job = r"(?:Killing|requeue job) JobId=(?:[0-9_+]+\()?(?<job>[0-9]+)\)?(?: SLUID=\S+)?";
    Regex::new(&format!(r"{time}{job} (?:on failed node|due to failure of node) (?<node>\S+)"))
        .expect("a valid regex")
});

/// Slurm's records of dead nodes, each read at most once: one failure can end many jobs.
pub struct DeadNodes<'a> {
    config: &'a Config,
    /// The end of the oldest run that may be asked about.
    since: DateTime<Utc>,
    controller_log: OnceCell<String>,
    down_now: OnceCell<Vec<EventRecord>>,
    down_earlier: OnceCell<Vec<EventRecord>>,
}

impl<'a> DeadNodes<'a> {
    pub fn new(config: &'a Config, since: DateTime<Utc>) -> Self {
        Self {
            config,
            since,
            controller_log: OnceCell::new(),
            down_now: OnceCell::new(),
            down_earlier: OnceCell::new(),
        }
    }

    pub fn of(&self, run: &JobRecord) -> Option<NodeName> {
        let (end, cluster) = (run.ended_at?, &self.config.cluster);
        let log = self.controller_log.get_or_init(|| {
            // A login node does not have it.
            let path = self.config.controller_log.as_deref().filter(|path| path.exists());
            let tail = path.map(read_tail).transpose();
            or_warn(tail.map_err(anyhow::Error::from)).unwrap_or_default()
        });
        let in_run = |event: &&EventRecord| {
            event.kind == EventKind::Drained
                && run.nodes.iter().any(|nodes| nodes.hosts().any(|host| host == event.node))
        };
        // A node that was drained before it died keeps the earlier time.
        let still_down = || {
            let outages = self.down_now.get_or_init(|| or_warn(current_outages(cluster, true)));
            outages.iter().filter(|event| event.at <= Some(end + SAME_MOMENT)).find(in_run)
        };
        let back_again = || {
            let ask = || or_warn(outages_since(cluster, self.since - SAME_MOMENT, true));
            let outages = self.config.has_accounting.then(|| self.down_earlier.get_or_init(ask))?;
            outages.iter().filter(|event| event.at.is_some_and(|at| is_same_moment(at, end))).find(in_run)
        };
        named_in_log(log, run).or_else(|| Some(still_down().or_else(back_again)?.node.clone()))
    }
}

fn is_same_moment(a: DateTime<Utc>, b: DateTime<Utc>) -> bool {
    (a - b).abs() <= SAME_MOMENT
}

fn named_in_log(log: &str, run: &JobRecord) -> Option<NodeName> {
    let line = KILLED.captures_iter(log).filter(|line| &line["job"] == run.job_id.job()).find(|line| {
        let time = line["time"].parse::<NaiveDateTime>().map(|time| time.and_local_timezone(Local));
        let readings = time.into_iter().flat_map(|time| [time.earliest(), time.latest()]).flatten();
        readings.zip(run.ended_at.iter().cycle()).any(|(time, &end)| is_same_moment(time.to_utc(), end))
    });
    line?["node"].parse().ok()
}

fn read_tail(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LOG_TAIL_BYTES)))?;
    let mut tail = Vec::new();
    file.read_to_end(&mut tail)?;
    Ok(String::from_utf8_lossy(&tail).into_owned())
}

fn or_warn<T: Default>(result: anyhow::Result<T>) -> T {
    result.inspect_err(|error| tracing::warn!("cannot look for a dead node: {error:#}")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_controllers_log_names_the_node_of_each_run() {
        let log = "[2026-03-02T10:00:00.120] requeue job JobId=7 due to failure of node n1\n\
                   [2026-03-02T11:00:00.004] Killing JobId=70 on failed node n2\n\
                   [2026-03-02T11:00:00.005] Killing JobId=5_2(7) on failed node n3\n";
        for (end, node) in [("10:00:01", Some("n1")), ("11:00:00", Some("n3")), ("12:00:00", None)] {
            let end: NaiveDateTime = format!("2026-03-02T{end}").parse().unwrap();
            let mut run = JobRecord::new("c1".parse().unwrap(), "7".parse().unwrap());
            run.ended_at = Some(end.and_local_timezone(Local).unwrap().to_utc());
            assert_eq!(named_in_log(log, &run).as_ref().map(NodeName::as_str), node);
        }
    }
}
