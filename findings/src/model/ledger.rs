//! The trials and failures of each group of like runs.

use rustc_hash::FxHashMap;

use super::symptoms::{AGES, Error};
use super::{Evidence, Kind, LAUNCH, Symptom};
use crate::history::{HOUR, Run, Time, hours};

/// Runs that start in the same stretch of this length ran at the same time.
const SAME_TIME: Time = 12 * HOUR;

/// A way in which runs are alike, and so should fail alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Alike {
    /// A partition and a class of sizes.
    Peers,
    Family,
    User,
    Program,
    ProgramThen,
    /// All of a partition, with beginners apart from the rest.
    PeersThen,
}

/// Two sets of stretches overlap by half, so that each run has one with room on both sides.
pub const WAYS: [Alike; 8] = {
    use Alike::*;
    [Peers, Family, User, Program, ProgramThen, ProgramThen, PeersThen, PeersThen]
};

/// The group of all that has no symptom, and so is never asked about.
const NO_GROUP: u32 = 0;

/// Launches or hours at each age.
#[derive(Debug, Clone, Copy, Default)]
pub struct Trials {
    jobs: [f64; AGES],
    /// Times the jobs' nodes, since any may lose its link.
    links: [f64; AGES],
    /// The same, but a part has only its own nodes: the others of its jobs show what sound hardware does.
    nodes: [f64; AGES],
}

impl Trials {
    pub fn of(run: &Run, nodes: usize) -> Self {
        let (count, duration) = (run.count() as f64, run.times.duration());
        let one = [1.0, hours((duration.min(HOUR) - LAUNCH).max(0)), hours((duration - HOUR).max(0))];
        let times = |factor: usize| one.map(|each| each * count * factor as f64);
        Self { jobs: times(1), links: times(run.nodes.len()), nodes: times(nodes) }
    }

    pub fn add(&mut self, other: &Self, sign: f64) {
        for age in 0..AGES {
            self.jobs[age] += sign * other.jobs[age];
            self.links[age] += sign * other.links[age];
            self.nodes[age] += sign * other.nodes[age];
        }
    }

    /// In runs like the symptom's own.
    pub fn like(&self, symptom: &Symptom, run: &Run) -> f64 {
        let (age, size) = (symptom.age as usize, run.nodes.len() as f64);
        let trials = match symptom.kind {
            Kind::Hardware => self.nodes[age] / size,
            Kind::Network => self.links[age] / size,
            _ => self.jobs[age],
        };
        trials.max(0.0)
    }
}

/// Groups and tallies are dense indices, since they are looked up for each node of each run.
pub struct Ledger {
    /// For each of the scope's runs, its group in each of the `WAYS`.
    pub groups: Vec<[u32; WAYS.len()]>,
    /// For each symptom that has a run, and each of its groups: the tally of its kind, and that of its error.
    pub tallies: Vec<[[u32; 2]; WAYS.len()]>,
    /// By group.
    pub trials: Vec<Trials>,
    pub all_trials: Trials,
    /// By tally.
    failures: Vec<f64>,
    /// For each symptom. One user's broken array does not make those hours bad ones for everybody, but
    /// failing again and again is what beginners do.
    spares_the_hour: Vec<bool>,
}

impl Ledger {
    /// With the trials, and no failures yet.
    pub fn new(evidence: &Evidence, is_trial: impl Fn(usize) -> bool) -> Self {
        let (runs, symptoms) = (&evidence.scope.runs, &evidence.symptoms);
        let (mut group_ids, mut tally_ids) = (FxHashMap::default(), FxHashMap::default());
        let mut tallies_of = |symptom: &Symptom| {
            Some(keys(evidence, runs[symptom.run?]).map(|key| {
                let next = group_ids.len() as u32 + 1;
                let group = *group_ids.entry(key).or_insert(next);
                [None::<Error>, Some(symptom.error)].map(|error| {
                    let next = tally_ids.len() as u32;
                    *tally_ids.entry((group, symptom.age, symptom.kind, error)).or_insert(next)
                })
            }))
        };
        let tallies = symptoms.iter().map(|symptom| tallies_of(symptom).unwrap_or_default()).collect();
        let groups_of =
            |run: &&Run| keys(evidence, run).map(|key| group_ids.get(&key).copied().unwrap_or(NO_GROUP));
        let groups: Vec<_> = runs.iter().map(groups_of).collect();
        let (mut trials, mut all_trials) = (vec![Trials::default(); group_ids.len() + 1], Trials::default());
        for run in (0..runs.len()).filter(|&run| !runs[run].nodes.is_empty() && is_trial(run)) {
            let own = Trials::of(runs[run], runs[run].nodes.len());
            groups[run].iter().for_each(|&group| trials[group as usize].add(&own, 1.0));
            all_trials.add(&own, 1.0);
        }
        let spares_the_hour =
            symptoms.iter().map(|it| it.is_repeat_anywhere && !evidence.is_a_beginners(it)).collect();
        Self { groups, tallies, trials, all_trials, failures: vec![0.0; tally_ids.len()], spares_the_hour }
    }

    pub fn add_failure(&mut self, symptom: usize, sign: f64) {
        self.tallies_to_add_to(symptom).for_each(|tally| self.failures[tally as usize] += sign);
    }

    fn tallies_to_add_to(&self, symptom: usize) -> impl Iterator<Item = u32> + use<> {
        let spares_the_hour = self.spares_the_hour[symptom];
        let ways = WAYS.into_iter().zip(self.tallies[symptom]);
        ways.filter(move |(alike, _)| !(spares_the_hour && *alike == Alike::PeersThen))
            .flat_map(|(_, tallies)| tallies)
    }
}

/// What tells a run's group from the others, in each of the `WAYS`.
fn keys(evidence: &Evidence, run: &Run) -> [(u8, u32, i32); WAYS.len()] {
    let work = evidence.scope.work(run);
    let [partition, user] = [work.partition, work.user].map(|index| index.map_or(0, |index| index + 1));
    let program = evidence.voices.program(run.work);
    let family = run.nodes.iter().next().map_or(0, |node| evidence.families[node]);
    let crowd = 2 * partition + usize::from(evidence.voices.is_beginner(work.user, run.times.began));
    let [half, quarter] = [2, 4].map(|parts| run.times.began.div_euclid(SAME_TIME / parts) as i32);
    [
        (Alike::Peers, partition, run.nodes.len().max(1).ilog2().div_ceil(2) as i32),
        (Alike::Family, family, 0),
        (Alike::User, user, 0),
        (Alike::Program, program, 0),
        (Alike::ProgramThen, program, half),
        (Alike::ProgramThen, program, half + 1),
        (Alike::PeersThen, crowd, quarter),
        (Alike::PeersThen, crowd, quarter + 1),
    ]
    .map(|(alike, what, which)| (alike as u8, what as u32, which))
}

#[derive(Clone, Copy)]
pub enum Side {
    Elsewhere,
    Here,
}

/// The ledger's entries for some symptoms, each with two sides. At first all is elsewhere.
pub struct Extract<'a> {
    ledger: &'a Ledger,
    trials: FxHashMap<u32, [Trials; 2]>,
    failures: FxHashMap<u32, [f64; 2]>,
}

impl<'a> Extract<'a> {
    /// Each symptom comes with its run.
    pub fn new(ledger: &'a Ledger, symptoms: impl Iterator<Item = (usize, usize)>) -> Self {
        let (mut trials, mut failures) = (FxHashMap::default(), FxHashMap::default());
        for (symptom, run) in symptoms {
            for group in ledger.groups[run] {
                trials.entry(group).or_insert_with(|| [ledger.trials[group as usize], Trials::default()]);
            }
            for &tally in ledger.tallies[symptom].as_flattened() {
                failures.entry(tally).or_insert_with(|| [ledger.failures[tally as usize], 0.0]);
            }
        }
        Self { ledger, trials, failures }
    }

    pub fn add_trials(&mut self, side: Side, run: usize, trials: &Trials, sign: f64) {
        for group in &self.ledger.groups[run] {
            self.trials.get_mut(group).into_iter().for_each(|sides| sides[side as usize].add(trials, sign));
        }
    }

    pub fn add_failure(&mut self, side: Side, symptom: usize, sign: f64) {
        for tally in self.ledger.tallies_to_add_to(symptom) {
            self.failures.get_mut(&tally).into_iter().for_each(|sides| sides[side as usize] += sign);
        }
    }

    pub fn trials(&self, group: u32) -> &[Trials; 2] {
        &self.trials[&group]
    }

    pub fn failures(&self, tally: u32) -> [f64; 2] {
        self.failures[&tally]
    }
}
