//! How much work a part had done by the time of each of its symptoms.

use std::ops::Range;

use super::fault::{MODES, Mode};
use super::parts::{Part, PartKind};
use super::{Evidence, LAUNCH};
use crate::history::{MINUTE, Run, Time, hours};

/// A fault that kills running jobs has had at least this long to kill all the others.
pub const LEAD_IN: Time = 10 * MINUTE;

/// Setting up GPUs and connections tries a weak part as much as this long of running does.
pub const LAUNCH_STRAIN: Time = 15 * MINUTE;

/// The chances that a part had to kill, for each mode: launches survived, job-hours, and multi-node job-hours.
pub type Exposure = [f64; MODES];

pub struct Timeline {
    /// For each of the part's symptoms: the exposure before it, and that of its lead-in.
    pub before: Vec<Exposure>,
    pub lead_in: Vec<Exposure>,
    pub total: Exposure,
    /// Job-hours that are assumed for each hour of the period, for errors that come from no known job.
    pub unseen_jobs: f64,
}

/// What a run shows of each mode, and over which stretch of time.
pub fn exposure_of(run: &Run, mode: Mode) -> (f64, Range<Time>) {
    let times = run.times;
    let running = times.began..times.ended;
    match mode {
        Mode::AtLaunch if !run.passed() && times.duration() <= LAUNCH => (0.0, running),
        Mode::AtLaunch => (times.count.into(), times.began..times.last_began),
        Mode::OnLinks if run.nodes.len() < 2 => (0.0, running),
        Mode::WhileRunning | Mode::OnLinks => {
            (times.hours() + hours(LAUNCH_STRAIN) * f64::from(times.count), running)
        }
    }
}

/// A run's exposure, packed small: it is read once for each of its nodes.
pub struct Exposed {
    amounts: [f32; MODES],
    began: Time,
    /// Of its launches, and of its running.
    lengths: [u32; 2],
}

impl Exposed {
    pub fn new(run: &Run) -> Self {
        let length = |end: Time| u32::try_from(end - run.times.began).unwrap_or(u32::MAX);
        Self {
            amounts: Mode::ALL.map(|mode| exposure_of(run, mode).0 as f32),
            began: run.times.began,
            lengths: [length(run.times.last_began), length(run.times.ended)],
        }
    }
}

impl Timeline {
    /// `unseen_share` is the share of hardware errors that no known allocation accounts for.
    pub fn new(evidence: &Evidence, part: &Part, runs: &[Exposed], unseen_share: f64) -> Self {
        let scope = evidence.scope;
        let period = if let PartKind::Node(node) = part.kind { scope.periods[node] } else { scope.period };
        let times: Vec<_> =
            part.symptoms.iter().map(|&symptom| evidence.symptoms[symptom as usize].at).collect();
        // Exposure is a broken line in time. These are the changes of its slope and offset at each symptom.
        let mut changes = vec![[(0.0, 0.0); MODES]; times.len() + 1];
        let mut total = Exposure::default();
        let mut next = 0;
        for &run in part.runs.iter().filter(|_| scope.sees_fleet) {
            let (run, weight) = (&runs[run as usize], evidence.weight(part, run as usize));
            while times.get(next).is_some_and(|&time| time <= run.began) {
                next += 1;
            }
            let next_time = times.get(next).copied().unwrap_or(Time::MAX);
            for mode in Mode::ALL {
                let amount = weight * f64::from(run.amounts[mode as usize]);
                let stretch =
                    run.began..run.began + Time::from(run.lengths[usize::from(mode != Mode::AtLaunch)]);
                total[mode as usize] += amount;
                let during = if next_time > stretch.end {
                    0
                } else {
                    times[next..].partition_point(|&t| t <= stretch.end)
                };
                let end = next + during;
                changes[end][mode as usize].1 += amount;
                if end > next {
                    let slope = amount / (stretch.end - stretch.start) as f64;
                    let offset = -slope * (stretch.start - period.since) as f64;
                    for (at, sign) in [(next, 1.0), (end, -1.0)] {
                        changes[at][mode as usize].0 += sign * slope;
                        changes[at][mode as usize].1 += sign * offset;
                    }
                }
            }
        }
        let node_count = if part.kind == PartKind::Cluster { scope.fleet_size } else { part.nodes.len() };
        let length = hours(period.until - period.since).max(1.0);
        let idle_nodes = (node_count as f64 - total[Mode::WhileRunning as usize] / length).max(0.0);
        let unseen_jobs = unseen_share * idle_nodes;
        total[Mode::WhileRunning as usize] += unseen_jobs * length;

        let mut line = [(0.0, 0.0); MODES];
        line[Mode::WhileRunning as usize].0 = unseen_jobs * hours(1);
        let (mut before, mut lead_in) = (Vec::new(), Vec::new());
        for (time, change) in times.iter().zip(&changes) {
            line = std::array::from_fn(|mode| (line[mode].0 + change[mode].0, line[mode].1 + change[mode].1));
            let elapsed = (time - period.since) as f64;
            before.push(std::array::from_fn(|mode| (line[mode].0 * elapsed + line[mode].1).min(total[mode])));
            lead_in.push(line.map(|(slope, _)| slope * LEAD_IN as f64));
        }
        lead_in.iter_mut().for_each(|exposure| exposure[Mode::AtLaunch as usize] = 0.0);
        Self { before, lead_in, total, unseen_jobs }
    }
}

/// The part of a run's exposure that lies in a stretch of time.
pub fn exposure_within(run: &Run, mode: Mode, within: &Range<Time>) -> f64 {
    let (amount, stretch) = exposure_of(run, mode);
    if stretch.is_empty() {
        return if within.contains(&stretch.start) { amount } else { 0.0 };
    }
    let overlap = stretch.end.min(within.end) - stretch.start.max(within.start);
    amount * overlap.max(0) as f64 / (stretch.end - stretch.start) as f64
}
