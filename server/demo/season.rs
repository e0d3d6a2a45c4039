//! One season of the made-up cluster's work. The same season always gives the same jobs.

use chrono::{DateTime, TimeDelta, Utc};
use fastrand::Rng;
use rapsheet_ingest::job::EventRecord;

use super::job::{Failure, Job};
use super::machine::{NODES, Scheduler, nid};
use super::story;
use super::story::{SEASON_DAYS, Story};
use super::symptoms::{
    EVERYDAY, LUSTRE, MISSING_COMMAND, MISSING_LIBRARY, MISSING_PROGRAM, SEGFAULT, Symptom,
};
use crate::nodes::changes::ChangeRequest;

const SEED: u64 = 1976;
const JOBS_A_DAY: f64 = 120.0;
const USERS: usize = 42;
const HOUR: f64 = 1.0 / 24.0;

/// Each code's name, its usual number of nodes, and its usual hours.
const CODES: [(&str, usize, f64); 9] = [
    (story::BUGGY_CODE, 32, 5.0),
    (story::STRANDED_CODE, 16, 4.0),
    ("latticeqcd", 96, 7.0),
    ("climate-ens", 48, 8.0),
    ("foldsim", 4, 6.0),
    ("train-lm", 32, 9.0),
    ("seismic-rtm", 64, 3.0),
    ("dft-relax", 8, 3.0),
    ("postproc", 1, 1.0),
];

pub struct Season {
    number: u32,
    start: DateTime<Utc>,
    story: Story,
    rng: Rng,
}

impl Season {
    /// The season of that number, where the first begins at `epoch`.
    pub fn new(epoch: DateTime<Utc>, number: u32) -> Self {
        let mut rng = Rng::with_seed(SEED + u64::from(number));
        let start = epoch + TimeDelta::days((number * SEASON_DAYS).into());
        Self { number, start, story: Story::new(&mut rng), rng }
    }

    fn time(&self, day: f64) -> DateTime<Utc> {
        self.start + TimeDelta::seconds((day * 86_400.0) as i64)
    }

    pub fn events(&self) -> Vec<EventRecord> {
        let events = self.story.actions.iter().chain(&self.story.chores).map(|action| EventRecord {
            node: nid(action.node),
            kind: action.kind,
            at: Some(self.time(action.day)),
            note: Some(action.note.into()),
            signature: None,
            done_by: None,
        });
        events.collect()
    }

    pub fn change(&self) -> ChangeRequest {
        ChangeRequest {
            at: Some(self.time(story::STRANDED_SINCE)),
            note: story::UPDATE_NOTE.into(),
            nodes: None,
        }
    }

    /// In the order of their ends.
    pub fn jobs(mut self) -> Vec<Job> {
        let (mut scheduler, mut jobs) = (Scheduler::new(), Vec::new());
        let mut day = 0.0;
        while day < f64::from(SEASON_DAYS) {
            // The second factor makes some days busier than others.
            day += wait(&mut self.rng, 1.0 / JOBS_A_DAY) * (1.0 + 0.25 * (day * 0.9).sin());
            let id = 4_100_000 + self.number * 20_000 + jobs.len() as u32;
            jobs.extend(self.run(id, day, &mut scheduler));
        }
        jobs.sort_by_key(|job| job.ended_at);
        jobs
    }

    fn run(&mut self, id: u32, day: f64, scheduler: &mut Scheduler) -> Option<Job> {
        // A few users submit most jobs.
        let user = (self.rng.f64().powf(1.6) * USERS as f64) as usize;
        let (code, usual_size, usual_hours) = CODES[(user + 2) % CODES.len()];
        let size = (usual_size * self.rng.choice([1, 2, 2, 2, 4, 4, 8])? / 2).max(1);
        let planned_end = day + usual_hours * (0.3 + 1.4 * self.rng.f64()) * HOUR;
        if planned_end >= f64::from(SEASON_DAYS) {
            return None;
        }
        let mut drained = self.story.drained(day);
        drained.extend(self.story.drained(planned_end));
        let anywhere = self.rng.usize(..NODES);
        let is_swallowed =
            day > story::BLACK_HOLE_SINCE && size <= story::SWALLOWED_NODES && id.is_multiple_of(2);
        let nodes = scheduler.find(
            size,
            day,
            &drained,
            if is_swallowed { self.story.black_hole } else { anywhere },
        )?;
        let first_blow = self.blows(code, &nodes, day, planned_end).min_by(|a, b| a.0.total_cmp(&b.0));
        let end = first_blow.as_ref().map_or(planned_end, |(day, _)| *day);
        scheduler.occupy(&nodes, end);
        let failure = first_blow.map(|(_, failure)| failure);
        Some(Job { id, user, code, nodes, started_at: self.time(day), ended_at: self.time(end), failure })
    }

    /// Whatever would end the job early, each with its day.
    fn blows(
        &mut self,
        code: &str,
        nodes: &[usize],
        start: f64,
        end: f64,
    ) -> impl Iterator<Item = (f64, Failure)> + use<> {
        let mut blows = Vec::new();
        let (rank, some_time) =
            (self.rng.usize(..nodes.len()), start + (end - start) * self.rng.f64().max(0.02));
        let mut anywhere = |day: f64, symptom: &'static Symptom| blows.push((day, Failure { symptom, rank }));
        for (chance, symptom) in EVERYDAY {
            if self.rng.f64() < chance {
                anywhere(some_time, symptom);
            }
        }
        if code == story::BUGGY_CODE && start > story::BUG_SINCE && nodes.len() >= story::BUG_NODES {
            anywhere(some_time, &SEGFAULT);
        }
        if code == story::STRANDED_CODE && start > story::STRANDED_SINCE && self.rng.bool() {
            anywhere(start + HOUR / 200.0, &MISSING_LIBRARY);
        }
        if self.rng.f64() < 0.8 {
            let outage = story::OUTAGE;
            anywhere(outage.start + (outage.end - outage.start) * self.rng.f64(), &LUSTRE);
        }
        if let (true, Ok(rank)) =
            (start > story::BLACK_HOLE_SINCE, nodes.binary_search(&self.story.black_hole))
        {
            let symptom = if nodes.len() == 1 { &MISSING_COMMAND } else { &MISSING_PROGRAM };
            blows.push((start + HOUR / 900.0, Failure { symptom, rank }));
        }
        for flaw in &self.story.flaws {
            if let Ok(rank) = nodes.binary_search(&flaw.node) {
                let day = start.max(flaw.days.start) + wait(&mut self.rng, flaw.hours * HOUR);
                blows.extend(
                    flaw.days.contains(&day).then_some((day, Failure { symptom: flaw.symptom, rank })),
                );
            }
        }
        blows.into_iter().filter(move |(day, _)| (start..end).contains(day))
    }
}

/// The time until something that may happen at any moment, and does after `mean` on average.
fn wait(rng: &mut Rng, mean: f64) -> f64 {
    -mean * (1.0 - rng.f64()).ln()
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn jobs(number: u32) -> Vec<Job> {
        Season::new(DateTime::UNIX_EPOCH, number).jobs()
    }

    #[test]
    fn a_season_is_the_same_each_time_and_unlike_the_next() {
        let work =
            |number| jobs(number).into_iter().map(|job| (job.id, job.ended_at, job.nodes)).collect_vec();
        assert_eq!(work(0), work(0));
        assert!(work(0).len() > 5000);
        assert!(work(0).iter().map(|job| job.0).max() < work(1).iter().map(|job| job.0).min());
    }

    #[test]
    fn no_node_runs_two_jobs_at_once() {
        let mut free_at = [DateTime::UNIX_EPOCH; super::super::machine::NODES];
        for job in jobs(0).iter().chain(&jobs(1)) {
            for &node in &job.nodes {
                assert!(free_at[node] <= job.started_at, "job {} on node {node}", job.id);
                free_at[node] = job.ended_at;
            }
        }
    }
}
