//! When each node was in service, and from when its evidence counts.

use itertools::izip;
use rapsheet_ingest::diagnosis::Domain;
use rapsheet_ingest::job::EventKind;

use crate::earlier::REPEATED_ERRORS;
use crate::history::{DAY, Event, Run, Time, Window};
use crate::scope::Observation;

/// A node with no job for this long has been left out, whether or not anyone said so.
const IDLE_AFTER: Time = 7 * DAY;
/// Returns often go unrecorded, so a job that starts this long after a drain shows that its node is back.
/// The wait is for drains entered as a bare date.
pub const DRAIN_GRACE: Time = DAY;

#[derive(Debug, Clone, Copy, Default)]
pub struct Service {
    /// When it was drained, if it is still out.
    pub out_since: Option<Time>,
    /// When it stopped working, if it is drained or idle. Its window ends there, so that idle time
    /// clears nobody.
    pub stopped: Option<Time>,
    /// The time of its last run or hardware error.
    pub last_heard: Option<Time>,
    /// Whether its window stays at `last_heard`: it had repeated hardware errors, and nothing shows
    /// that it has worked since.
    pub is_frozen: bool,
    /// The last time that it was repaired or cleared.
    pub reset: Option<(EventKind, Time)>,
    pub has_run: bool,
}

/// Every node's service record. `runs` and `events` are in time order.
pub fn records(
    node_count: usize,
    runs: &[&Run],
    events: &[&Event],
    window: Window,
    sees_all_work: bool,
) -> Vec<Service> {
    let mut records = vec![Service::default(); node_count];
    let mut returns = vec![None; node_count];
    for event in events {
        let record = &mut records[event.node];
        match event.kind {
            EventKind::Drained => record.out_since = record.out_since.or(Some(event.at)),
            EventKind::Returned => (record.out_since, returns[event.node]) = (None, Some(event.at)),
            EventKind::Repaired | EventKind::Cleared => {
                *record = Service { reset: Some((event.kind, event.at)), ..Service::default() };
            }
            EventKind::Fault | EventKind::Note => {}
        }
    }
    let mut last_runs = vec![None; node_count];
    let mut last_ends = vec![None; node_count];
    for &run in runs {
        run.nodes.spans().for_each(|span| last_runs[span].fill(Some(run)));
        // Any run shows that a node is back, but only one with an outcome ages its evidence.
        if run.has_outcome() {
            run.nodes.spans().for_each(|span| last_ends[span].fill(Some(run.ended)));
        }
    }
    let errors = hardware_errors(node_count, runs, events, window);
    for (record, last_run, last_end, errors, returned) in
        izip!(&mut records, last_runs, last_ends, errors, returns)
    {
        record.out_since =
            record.out_since.filter(|&out| last_run.is_none_or(|run| run.began() < out + DRAIN_GRACE));
        record.has_run = last_end.is_some();
        let idle_since = last_end.filter(|&end| sees_all_work && end < window.to - IDLE_AFTER);
        let drained = record.out_since.max(record.out_since.and(last_end));
        record.stopped = idle_since.or(drained).filter(|&stopped| stopped < window.to);

        record.last_heard = last_end.max(errors.iter().copied().max());
        let since = record.last_heard.map(|last| last - window.length()).max(record.reset.map(|(_, at)| at));
        let repeats = errors.iter().filter(|&&at| Some(at) > since).count() >= REPEATED_ERRORS;
        let is_at_work = (sees_all_work && record.has_run) || returned >= errors.iter().copied().max();
        record.is_frozen = repeats && record.stopped.is_none() && !is_at_work;
    }
    records
}

/// When hardware errors arose on each node.
fn hardware_errors(node_count: usize, runs: &[&Run], events: &[&Event], window: Window) -> Vec<Vec<Time>> {
    let failed =
        runs.iter().filter(|run| run.failure.as_ref().is_some_and(|failure| failure.domain == Domain::Node));
    let faults =
        events.iter().filter_map(|event| Observation::of_fault(event)).filter(|fault| fault.at <= window.to);
    let mut errors = vec![Vec::new(); node_count];
    for error in failed.filter_map(|run| Observation::of_run(run)).chain(faults) {
        error.origin.iter().for_each(|node| errors[node].push(error.at));
    }
    errors
}
