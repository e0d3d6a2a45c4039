//! Nodes that are or were out of service, from `sinfo` and `sacctmgr`.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::{ClusterName, EventRecord};
use rapsheet_ingest::records::{self, Options, ReadError, Record};

use super::command;

/// A `drained` event for each node that is out now; with `only_down`, not for those that still run jobs.
pub fn current_outages(cluster: &ClusterName, only_down: bool) -> anyhow::Result<Vec<EventRecord>> {
    let mut arguments =
        vec!["--local", "--all", "--list-reasons", "--Node", "--noheader", "--format=%N|%T|%u|%H|%E"];
    arguments.extend(only_down.then_some("--states=down"));
    let events = parse(cluster, &command::output("sinfo", &arguments)?)?;
    // A node is listed once for each of its partitions.
    Ok(events.into_iter().unique_by(|event| event.node.clone()).collect())
}

/// The starts and ends of all outages that lasted until `time` or later.
pub fn outages_since(
    cluster: &ClusterName,
    time: DateTime<Utc>,
    only_down: bool,
) -> anyhow::Result<Vec<EventRecord>> {
    let (start, only_this) = (time.format("Start=%FT%T").to_string(), format!("Clusters={cluster}"));
    let format = "Format=NodeName,TimeStart,TimeEnd,State,Reason,User";
    let mut arguments = vec!["--parsable2", "show", "event", "Event=Node", &start, &only_this, format];
    arguments.extend(only_down.then_some("States=DOWN"));
    parse(cluster, &command::output("sacctmgr", &arguments)?)
}

fn parse(cluster: &ClusterName, output: &[u8]) -> anyhow::Result<Vec<EventRecord>> {
    let rows = match records::read(output, &Options::new(cluster.clone(), chrono_tz::UTC)) {
        Err(ReadError::Empty) => return Ok(Vec::new()),
        rows => rows?,
    };
    let mut events = Vec::new();
    for row in rows {
        match row.map(|row| row.record) {
            Ok(Record::Events(more)) => events.extend(more),
            Ok(_) => {}
            Err(bad) => tracing::warn!("skipped a node event: {}", bad.reason),
        }
    }
    Ok(events)
}
