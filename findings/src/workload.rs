//! How much work each node did, which is what its failures are weighed against.

use crate::history::{HOUR, MINUTE, Time, hours};
use crate::scope::{Scope, ServicePeriod};

/// A period is cut into this many equal stages, and a fault may set in at the start of any.
pub const STAGES: usize = 12;

/// A job's first minutes, in which it sets up its GPUs and its connections.
pub const LAUNCH: Time = 10 * MINUTE;

/// The work of one period.
#[derive(Debug, Clone, Default)]
pub struct Work {
    /// Hours with at least one job, by stage.
    pub busy: [f64; STAGES],
    /// Hours that its jobs spent in their launch, by stage.
    pub launching: [f64; STAGES],
    /// Hours summed over its jobs, which is more than `busy` on a shared node.
    job_hours: f64,
    pub jobs: u32,
    covered_until: Option<Time>,
}

impl Work {
    pub fn busy_hours(&self) -> f64 {
        self.busy.iter().sum()
    }

    /// How many jobs it runs at once, on average.
    pub fn crowding(&self) -> f64 {
        (self.job_hours / self.busy_hours()).max(1.0)
    }

    /// Runs must be added in the order of their starts.
    fn add(&mut self, period: ServicePeriod, start: Time, end: Time) {
        let start = start.max(period.since);
        self.jobs += 1;
        self.job_hours += hours(end - start);
        self.launching[period.stage(start)] += hours(LAUNCH.min(end - start));
        let mut from = self.covered_until.map_or(start, |covered| covered.max(start));
        self.covered_until = Some(from.max(end));
        while from < end {
            let stage = period.stage(from);
            let is_last = stage == STAGES - 1;
            let to = if is_last {
                end
            } else {
                end.min(period.since + (stage as Time + 1) * period.stage_length())
            };
            self.busy[stage] += hours(to - from);
            from = to;
        }
    }
}

impl ServicePeriod {
    fn stage_length(self) -> Time {
        (self.until - self.since) / STAGES as Time + 1
    }

    pub fn stage(self, at: Time) -> usize {
        (((at - self.since) / self.stage_length()) as usize).min(STAGES - 1)
    }
}

/// The work of every period.
pub struct Workload {
    pub work: Vec<Work>,
    /// The hours in which a hardware error could have been seen, by period and stage: busy hours as
    /// far as errors come from known runs, and the calendar's as far as they do not.
    pub watched: Vec<[f64; STAGES]>,
}

impl Workload {
    pub fn measure(scope: &Scope) -> Self {
        let mut work = vec![Work::default(); scope.periods.len()];
        let mut runs = scope.runs.clone();
        runs.sort_by_cached_key(|run| run.ended - run.assumed_duration());
        for run in runs {
            let start = run.ended - run.assumed_duration();
            for period in run.nodes.iter().filter_map(|node| scope.period_at(node, run.ended)) {
                work[period].add(scope.periods[period], start, run.ended);
            }
        }
        let unseen = unseen_share(scope);
        let watched = work.iter().zip(&scope.periods).map(|(work, period)| {
            let unseen = if work.jobs == 0 { 1.0 } else { unseen };
            let calendar = hours(period.stage_length().max(HOUR));
            work.busy.map(|busy| (1.0 - unseen) * busy + unseen * calendar)
        });
        Self { watched: watched.collect(), work }
    }

    pub fn watched_hours(&self, period: usize) -> f64 {
        self.watched[period].iter().sum()
    }
}

/// The share of hardware errors that no known allocation accounts for.
fn unseen_share(scope: &Scope) -> f64 {
    if !scope.sees_all_work {
        return 1.0;
    }
    let hardware = || scope.observations.iter().filter(|observation| observation.is_hardware());
    let unseen = hardware().filter(|observation| observation.run().is_none_or(|run| run.nodes.is_empty()));
    unseen.count() as f64 / hardware().count().max(1) as f64
}
