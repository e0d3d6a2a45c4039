//! When each node was in service, and from when its evidence counts.

use itertools::{Itertools, izip};
use rapsheet_ingest::diagnosis::Domain;
use rapsheet_ingest::job::EventKind;

use crate::earlier::REPEATED_ERRORS;
use crate::history::{DAY, Event, History, Run, Time, Window};
use crate::observation::Observation;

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
    /// The last time that staff found it sound.
    cleared: Option<Time>,
    pub has_run: bool,
}

impl Service {
    pub fn was_cleared_after(&self, at: Time) -> bool {
        self.cleared >= Some(at)
    }
}

/// Every node's service record. `events` are in time order.
pub fn records(
    history: &History,
    runs: &[&Run],
    events: &[&Event],
    window: Window,
    sees_all_work: bool,
) -> Vec<Service> {
    let node_count = history.nodes.len();
    let mut records = vec![Service::default(); node_count];
    let mut returns = vec![None; node_count];
    for event in events {
        let record = &mut records[event.node];
        match event.kind {
            EventKind::Drained => record.out_since = record.out_since.or(Some(event.at)),
            EventKind::Returned => (record.out_since, returns[event.node]) = (None, Some(event.at)),
            EventKind::Repaired | EventKind::Cleared => {
                let cleared = if event.kind == EventKind::Cleared { Some(event.at) } else { record.cleared };
                *record = Service { reset: Some((event.kind, event.at)), cleared, ..Service::default() };
            }
            EventKind::Fault | EventKind::Note => {}
        }
    }
    let mut last_starts = vec![Time::MIN; node_count];
    let mut last_ends = vec![Time::MIN; node_count];
    for run in runs {
        // Any run shows that a node is back, but only one with an outcome ages its evidence.
        let ended = if run.has_outcome() { run.times.ended } else { Time::MIN };
        for node in run.nodes.iter() {
            last_starts[node] = last_starts[node].max(run.times.last_began);
            last_ends[node] = last_ends[node].max(ended);
        }
    }
    let last_ends = last_ends.into_iter().map(|end| (end > Time::MIN).then_some(end));
    let errors = hardware_errors(history, runs, events, window);
    for (record, last_start, last_end, errors, returned) in
        izip!(&mut records, last_starts, last_ends, errors, returns)
    {
        record.out_since.take_if(|&mut out| last_start >= out + DRAIN_GRACE);
        let errors = errors.into_iter().map(|(at, _)| at).collect_vec();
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

/// When hardware errors arose on each node, and their signatures.
pub fn hardware_errors(
    history: &History,
    runs: &[&Run],
    events: &[&Event],
    window: Window,
) -> Vec<Vec<(Time, usize)>> {
    let failed =
        runs.iter().filter(|run| run.failure.as_ref().is_some_and(|failure| failure.domain == Domain::Node));
    let faults =
        events.iter().filter_map(|event| Observation::of_fault(event)).filter(|fault| fault.at <= window.to);
    let mut errors = vec![Vec::new(); history.nodes.len()];
    for error in failed.filter_map(|run| Observation::of_run(history, 0, run)).chain(faults) {
        error.origin.iter().for_each(|node| errors[node].push((error.at, error.signature)));
    }
    errors
}
