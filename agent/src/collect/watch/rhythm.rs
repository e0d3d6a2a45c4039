//! How a running job writes, and whether its silence is unlike it.

use std::time::Duration;

use chrono::{DateTime, Utc};
use rapsheet_ingest::job::Sign;
use serde::{Deserialize, Serialize};

use crate::collect::reader::glance::{Fatal, Glance};

/// A job writes steadily once its log has changed at so many looks.
const STEADY_CHANGES: u32 = 5;
/// Its silence is a stall once it is so many times its longest pause.
const STALL_PAUSES: u32 = 5;
/// A fatal error or a node's fault needs less: so many pauses, and this share of the site's time.
const QUIET_PAUSES: u32 = 2;
const QUIET_SHARE: u32 = 3;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rhythm {
    /// The size and time of its logs at the last look.
    state: (u64, DateTime<Utc>),
    looked_at: DateTime<Utc>,
    first_output_at: DateTime<Utc>,
    pub last_output_at: DateTime<Utc>,
    changes: u32,
    longest_pause: Duration,
    /// Whether the logs have been read since they last changed.
    is_scanned: bool,
    pub fatal: Option<Fatal>,
}

fn between(from: DateTime<Utc>, to: DateTime<Utc>) -> Duration {
    (to - from).to_std().unwrap_or_default()
}

impl Rhythm {
    pub fn new(glance: &Glance, started_at: DateTime<Utc>, now: DateTime<Utc>) -> Self {
        let output_at = glance.modified_at.max(started_at).min(now);
        Self {
            state: (glance.size, glance.modified_at),
            looked_at: now,
            first_output_at: output_at,
            last_output_at: output_at,
            changes: 0,
            longest_pause: Duration::ZERO,
            is_scanned: false,
            fatal: None,
        }
    }

    pub fn observe(&mut self, glance: Glance, now: DateTime<Utc>, interval: Duration) {
        if self.state != (glance.size, glance.modified_at) {
            // The file server's clock may be off, but the write came between two looks.
            let output_at = glance.modified_at.max(self.looked_at).min(now);
            // While nobody looked, it may have written at any time.
            let seen_silent = between(self.last_output_at, self.looked_at) + interval;
            self.longest_pause =
                self.longest_pause.max(between(self.last_output_at, output_at).min(seen_silent));
            (self.state, self.last_output_at) = ((glance.size, glance.modified_at), output_at);
            (self.changes, self.is_scanned, self.fatal) = (self.changes.saturating_add(1), false, None);
        } else if glance.is_scanned {
            (self.is_scanned, self.fatal) = (true, glance.fatal);
        }
        self.looked_at = now;
    }

    /// It counts up to the last look, so a mount that hangs stalls no job.
    fn silence(&self) -> Duration {
        between(self.last_output_at, self.looked_at)
    }

    pub fn is_quiet(&self, stall_after: Duration) -> bool {
        self.silence() >= (stall_after / QUIET_SHARE).max(self.longest_pause * QUIET_PAUSES)
    }

    pub fn needs_scan(&self, stall_after: Duration) -> bool {
        self.is_quiet(stall_after) && !self.is_scanned
    }

    /// What the logs of a quiet job show.
    pub fn sign(&self, stall_after: Duration) -> Option<Sign> {
        // A burst at the start, and then silence, is how many sound programs write.
        let is_steady = self.changes >= STEADY_CHANGES
            && between(self.first_output_at, self.last_output_at) >= stall_after;
        let has_stopped = is_steady && self.silence() >= stall_after.max(self.longest_pause * STALL_PAUSES);
        self.fatal.as_ref().map(|_| Sign::Error).or(has_stopped.then_some(Sign::Stopped))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    /// The minutes at which a job that writes at `writes`, and is looked at every minute, starts or stops being stalled.
    fn turns(writes: impl IntoIterator<Item = u32>, fatal: bool) -> Vec<u32> {
        let writes: Vec<_> = writes.into_iter().collect();
        let at = |minute| DateTime::UNIX_EPOCH + MINUTE * minute;
        let glance = |now, is_scanned: bool| {
            let so_far = writes.iter().filter(|&&minute| minute <= now);
            let fatal = (fatal && is_scanned).then(|| Fatal { text: "boom".into(), origin: None });
            Glance {
                size: so_far.clone().count() as u64,
                modified_at: at(*so_far.max().unwrap_or(&0)),
                is_scanned,
                fatal,
            }
        };
        let (mut rhythm, mut turns) = (Rhythm::new(&glance(0, false), at(0), at(0)), Vec::new());
        for now in 1..2000 {
            rhythm.observe(glance(now, rhythm.needs_scan(15 * MINUTE)), at(now), MINUTE);
            if rhythm.sign(15 * MINUTE).is_some() != (turns.len() % 2 == 1) {
                turns.push(now);
            }
        }
        turns
    }

    #[test]
    fn a_steady_writer_stalls_after_the_sites_time_or_five_of_its_pauses() {
        assert_eq!(turns(0..=60, false), [75]);
        assert_eq!(turns((0..=600).step_by(60), false), [900]);
    }

    #[test]
    fn a_job_that_is_quiet_by_nature_never_stalls() {
        assert!(turns([], false).is_empty());
        assert!(turns(0..10, false).is_empty());
        assert!(turns([0, 100, 200], false).is_empty());
    }

    #[test]
    fn a_stall_clears_when_the_job_goes_on_and_that_pause_is_then_usual() {
        assert_eq!(turns((0..=60).chain(100..200).chain(240..2000), false), [75, 100]);
    }

    #[test]
    fn a_fatal_error_needs_no_rhythm() {
        assert_eq!(turns([0, 1], true), [7]);
    }
}
