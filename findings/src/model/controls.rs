//! How often a job would have failed so on sound parts: like with like.

use itertools::Itertools;
use rapsheet_ingest::blame::CausedBy;
use rustc_hash::FxHashMap;

use super::parts::{Part, PartKind};
use super::symptoms::{AGES, Age, Error, KINDS};
use super::timeline::{Timeline, exposure_of};
use super::{Evidence, Kind, LAUNCH, Mode, Symptom};
use crate::history::{DAY, HOUR, Run, Time, hours};

/// Runs that start in the same stretch of this length ran at the same time.
const SAME_TIME: Time = 12 * HOUR;
/// Added to a count that may be nought by luck, and taken from one that may be high by luck.
const LUCK: f64 = 0.5;
/// Errors of hardware and file systems are taken to be rare until a cluster shows otherwise: as if it had
/// worked this long without.
const ASSUMED_NODE_HOURS: f64 = 3000.0;
/// How many failures the rate of its peers weighs in that of a program, and in its rate of hardware errors.
const PEERS_IN_PROGRAM: f64 = 0.35;
const PEERS_IN_HARDWARE: f64 = 2.0;
/// So many deaths at launch in a row on one node can be its jobs' own.
const USUAL_STREAK: usize = 2;

/// Runs that should fail alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Group {
    /// A partition and a class of sizes.
    Peers(Option<usize>, u32),
    Family(usize),
    User(Option<usize>),
    Program(usize),
    /// Two sets of stretches overlap by half, so that each run has one with room on both sides.
    ProgramThen(usize, Time),
    /// Likewise, all of a partition.
    PeersThen(Option<usize>, Time),
}

impl Group {
    /// How many of its failures elsewhere may be luck. Of many small groups, one is always high.
    fn luck(self) -> f64 {
        match self {
            Self::Peers(..) | Self::Family(_) => LUCK,
            Self::ProgramThen(..) => 1.0,
            Self::User(_) | Self::Program(_) => 2.0,
            Self::PeersThen(..) => 2.5,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Likeness {
    Kind(Kind),
    Error(Error),
}

/// Launches or hours at each age.
#[derive(Debug, Clone, Copy, Default)]
struct Trials {
    jobs: [f64; AGES],
    /// Times the jobs' nodes, since any may lose its link.
    links: [f64; AGES],
    /// The same, but a part has only its own nodes: the others of its jobs show what sound hardware does.
    nodes: [f64; AGES],
}

impl Trials {
    fn of(run: &Run, nodes: usize) -> Self {
        let (count, duration) = (run.count() as f64, run.times.duration());
        let one = [1.0, hours((duration.min(HOUR) - LAUNCH).max(0)), hours((duration - HOUR).max(0))];
        let times = |factor: usize| one.map(|each| each * count * factor as f64);
        Self { jobs: times(1), links: times(run.nodes.len()), nodes: times(nodes) }
    }

    fn add(&mut self, other: &Self, sign: f64) {
        for age in 0..AGES {
            self.jobs[age] += sign * other.jobs[age];
            self.links[age] += sign * other.links[age];
            self.nodes[age] += sign * other.nodes[age];
        }
    }

    /// In runs like the symptom's own.
    fn like(&self, symptom: &Symptom, run: &Run) -> f64 {
        let (age, size) = (symptom.age as usize, run.nodes.len() as f64);
        let trials = match symptom.kind {
            Kind::Hardware => self.nodes[age] / size,
            Kind::Network => self.links[age] / size,
            _ => self.jobs[age],
        };
        trials.max(0.0)
    }
}

#[derive(Clone, Default)]
struct Ledger {
    trials: FxHashMap<Group, Trials>,
    failures: FxHashMap<(Group, Age, Likeness), f64>,
}

/// Symptoms over the whole cluster.
#[derive(Clone, Default)]
struct Counts {
    by_age: [[f64; AGES]; KINDS],
    by_kind: [f64; KINDS],
    by_error: FxHashMap<(Kind, Error), f64>,
    /// Those that arose on a known node, by its family.
    by_family: FxHashMap<(Kind, usize), f64>,
}

/// The chance of a symptom without a fault: for each launch, or for each hour of a job.
#[derive(Debug, Clone, Copy)]
pub struct Chance {
    /// Its error's share of its kind.
    pub error_share: f64,
    /// By what happened on other parts.
    pub elsewhere: f64,
    /// The same, and by what had happened on this part before. Work that runs nowhere else soon shows nothing.
    pub so_far: f64,
}

pub struct Controls<'a> {
    evidence: &'a Evidence<'a>,
    pub is_explained: Vec<bool>,
    /// For each of the scope's runs.
    symptom_of: Vec<Option<u32>>,
    /// For each symptom: whether it counts towards what is usual.
    is_usual: Vec<bool>,
    all_trials: Trials,
    counts: Counts,
    ledger: Ledger,
    family_sizes: FxHashMap<usize, f64>,
}

impl<'a> Controls<'a> {
    pub fn new(evidence: &'a Evidence<'a>) -> Self {
        let scope = evidence.scope;
        let mut controls = Self {
            evidence,
            is_explained: vec![false; evidence.symptoms.len()],
            symptom_of: vec![None; scope.runs.len()],
            is_usual: usual_symptoms(evidence),
            all_trials: Trials::default(),
            counts: Counts::default(),
            ledger: Ledger::default(),
            family_sizes: FxHashMap::default(),
        };
        let unnamed = scope.fleet_size as f64 / scope.node_count().max(1) as f64;
        scope
            .history
            .nodes
            .iter()
            .for_each(|node| *controls.family_sizes.entry(node.family).or_default() += unnamed);
        for (symptom, index) in evidence.symptoms.iter().zip(0..) {
            controls.count(index as usize, 1.0);
            if let Some(run) = symptom.run {
                controls.symptom_of[run] = Some(index);
                let groups = controls.groups(scope.runs[run]);
                controls.ledger.trials.extend(groups.map(|group| (group, Trials::default())));
            }
        }
        let (mut ledger, mut all_trials) = (std::mem::take(&mut controls.ledger), Trials::default());
        for run in
            (0..scope.runs.len()).filter(|&run| !scope.runs[run].nodes.is_empty() && controls.is_trial(run))
        {
            let trials = controls.add_trials(&mut ledger, None, run, 1.0);
            all_trials.add(&trials, 1.0);
        }
        Self { ledger, all_trials, ..controls }
    }

    /// For each kind, how many symptoms count towards what is usual.
    pub fn usual_counts(&self) -> [f64; KINDS] {
        self.counts.by_kind
    }

    /// Takes a symptom out of every rate.
    pub fn explain_away(&mut self, symptom: usize) {
        if !std::mem::replace(&mut self.is_explained[symptom], true) {
            self.count(symptom, -1.0);
        }
    }

    fn count(&mut self, index: usize, sign: f64) {
        let symptom = &self.evidence.symptoms[index];
        if !self.is_usual[index] {
            return;
        }
        let (mut counts, mut ledger) = (std::mem::take(&mut self.counts), std::mem::take(&mut self.ledger));
        self.add_to_counts(&mut counts, symptom, sign);
        self.add_failure(&mut ledger, symptom, sign);
        (self.counts, self.ledger) = (counts, ledger);
    }

    fn groups(&self, run: &Run) -> [Group; 8] {
        let scope = self.evidence.scope;
        let (work, program) = (scope.work(run), self.evidence.voices.program(run.work));
        let [half, quarter] = [2, 4].map(|parts| run.times.began.div_euclid(SAME_TIME / parts));
        [
            Group::Peers(work.partition, run.nodes.len().ilog2().div_ceil(2)),
            Group::Family(run.nodes.iter().next().map_or(0, |node| scope.history.nodes[node].family)),
            Group::User(work.user),
            Group::Program(program),
            Group::ProgramThen(program, half),
            Group::ProgramThen(program, half + 1),
            Group::PeersThen(work.partition, quarter),
            Group::PeersThen(work.partition, quarter + 1),
        ]
    }

    fn is_trial(&self, run: usize) -> bool {
        self.symptom_of[run].is_none_or(|symptom| self.is_usual[symptom as usize])
    }

    /// Adds a run to those of its groups that the ledger has.
    fn add_trials(&self, ledger: &mut Ledger, part: Option<&Part>, run: usize, sign: f64) -> Trials {
        let run = self.evidence.scope.runs[run];
        let trials = Trials::of(run, part.map_or(run.nodes.len(), |part| run.nodes.shared_with(&part.nodes)));
        for group in self.groups(run) {
            if let Some(sum) = ledger.trials.get_mut(&group) {
                sum.add(&trials, sign);
            }
        }
        trials
    }

    fn add_failure(&self, ledger: &mut Ledger, symptom: &Symptom, sign: f64) {
        for key in self.failure_keys(symptom) {
            *ledger.failures.entry(key).or_default() += sign;
        }
    }

    fn failure_keys(&self, symptom: &Symptom) -> impl Iterator<Item = (Group, Age, Likeness)> {
        let groups = symptom.run.into_iter().flat_map(|run| self.groups(self.evidence.scope.runs[run]));
        let likenesses = [Likeness::Kind(symptom.kind), Likeness::Error(symptom.error)];
        groups.flat_map(move |group| likenesses.map(|likeness| (group, symptom.age, likeness)))
    }

    fn add_to_counts(&self, counts: &mut Counts, symptom: &Symptom, sign: f64) {
        counts.by_kind[symptom.kind as usize] += sign;
        counts.by_age[symptom.kind as usize][symptom.age as usize] +=
            if symptom.run.is_some() { sign } else { 0.0 };
        *counts.by_error.entry((symptom.kind, symptom.error)).or_default() += sign;
        if let Some(family) = self.family_of(symptom) {
            *counts.by_family.entry((symptom.kind, family)).or_default() += sign;
        }
    }

    fn family_of(&self, symptom: &Symptom) -> Option<usize> {
        let scope = self.evidence.scope;
        let node = scope.observations[symptom.observation].origin.iter().next()?;
        Some(scope.history.nodes[node].family)
    }

    pub fn open_symptoms(&self, part: &Part) -> impl Iterator<Item = usize> {
        part.symptoms.iter().map(|&symptom| symptom as usize).filter(|&symptom| !self.is_explained[symptom])
    }

    /// For each of the part's symptoms, its chance by the rest of the cluster.
    pub fn rough_chances(&self, part: &Part, timeline: &Timeline) -> Vec<Chance> {
        let scope = self.evidence.scope;
        let mut here = Counts::default();
        let mut share_elsewhere = 1.0;
        let mut node_count = scope.fleet_size as f64;
        if part.kind != PartKind::Cluster {
            for index in self.open_symptoms(part).filter(|&index| self.is_usual[index]) {
                self.add_to_counts(&mut here, &self.evidence.symptoms[index], 1.0);
            }
            node_count = part.nodes.len() as f64;
            share_elsewhere -= (node_count / scope.fleet_size as f64).min(0.9);
        }
        let hours_of_a_node = timeline.total[Mode::WhileRunning as usize] / node_count;
        let hours_of_a_node = hours_of_a_node.max(hours(scope.period.until - scope.period.since));
        let chance = |symptom: &Symptom| {
            let (all, kind, age) = (&self.counts, symptom.kind as usize, symptom.age as usize);
            let of_kind = all.by_kind[kind] - here.by_kind[kind];
            let of_error =
                |counts: &Counts| counts.by_error.get(&(symptom.kind, symptom.error)).copied().unwrap_or(0.0);
            let error_share = (of_error(all) - of_error(&here) + LUCK) / (of_kind + 2.0 * LUCK);

            let assumed =
                if matches!(symptom.kind, Kind::Hardware | Kind::Storage) { ASSUMED_NODE_HOURS } else { 0.0 };
            let per_hour =
                |count: f64, nodes: f64| count / (nodes * share_elsewhere * hours_of_a_node + assumed);
            let of_family = self.family_of(symptom).map_or(0.0, |family| {
                let count =
                    |counts: &Counts| counts.by_family.get(&(symptom.kind, family)).copied().unwrap_or(0.0);
                per_hour(count(all) - count(&here) - LUCK, self.family_sizes[&family])
            });
            let of_a_node = per_hour(of_kind + LUCK, scope.fleet_size as f64).max(of_family);
            let rate = symptom.run.map_or(of_a_node, |run| {
                let (run, size) = (scope.runs[run], scope.runs[run].nodes.len() as f64);
                let trials = self.all_trials.like(symptom, run) * share_elsewhere + 1.0 + assumed / size;
                let by_work = (all.by_age[kind][age] - here.by_age[kind][age] + LUCK) / trials;
                // Hardware wears by the node and the day, however many jobs there are.
                let wears = symptom.kind == Kind::Hardware && symptom.age != Age::Launch;
                by_work.max(if wears { size * of_a_node } else { 0.0 })
            });
            Chance { error_share, elsewhere: rate * error_share, so_far: rate * error_share }
        };
        part.symptoms.iter().map(|&symptom| chance(&self.evidence.symptoms[symptom as usize])).collect()
    }

    /// The same, by the groups of like runs that each belongs to.
    pub fn chances(&self, part: &Part, timeline: &Timeline) -> Vec<Chance> {
        let mut chances = self.rough_chances(part, timeline);
        let mut ledger = Ledger::default();
        for symptom in self.open_symptoms(part) {
            for key @ (group, ..) in self.failure_keys(&self.evidence.symptoms[symptom]) {
                ledger.trials.insert(group, self.ledger.trials[&group]);
                ledger.failures.insert(key, self.ledger.failures.get(&key).copied().unwrap_or(0.0));
            }
        }
        if part.kind == PartKind::Cluster {
            self.compare_with_other_days(part, ledger, &mut chances);
        } else {
            self.compare_with_other_parts(part, ledger, &mut chances);
        }
        chances
    }

    fn compare_with_other_parts(&self, part: &Part, mut elsewhere: Ledger, chances: &mut [Chance]) {
        part.runs.iter().for_each(|&run| self.add_run(&mut elsewhere, part, run, -1.0));
        let mut here = Ledger::default();
        here.trials.extend(elsewhere.trials.keys().map(|&group| (group, Trials::default())));
        for &run in &part.runs {
            let is_repeat =
                self.symptom_of[run as usize].is_some_and(|it| self.evidence.symptoms[it as usize].is_repeat);
            if !is_repeat {
                self.add_trials(&mut here, Some(part), run as usize, 1.0);
            }
            let Some((position, symptom)) = self.open_symptom_of(part, run) else { continue };
            let (rough, chance) = (chances[position], &mut chances[position]);
            chance.elsewhere = self.rate(&elsewhere, None, symptom, rough);
            // No job brings the machine's own errors upon itself by meeting them before.
            chance.so_far = match self.evidence.scope.observations[symptom.observation].caused_by {
                CausedBy::Machine => chance.elsewhere,
                _ => self.rate(&elsewhere, Some(&here), symptom, rough),
            };
            self.add_failure(&mut here, symptom, if is_repeat { 0.0 } else { 1.0 });
        }
    }

    /// The whole cluster has no other part to be compared with.
    fn compare_with_other_days(&self, part: &Part, mut other_days: Ledger, chances: &mut [Chance]) {
        let began = |run: u32| self.evidence.scope.runs[run as usize].times.began;
        let (mut entering, mut leaving) = (part.runs.iter().peekable(), part.runs.iter().peekable());
        for &run in &part.runs {
            let Some((position, symptom)) = self.open_symptom_of(part, run) else { continue };
            while let Some(&near) = entering.next_if(|&&near| began(near) < began(run) + DAY) {
                self.add_run(&mut other_days, part, near, -1.0);
            }
            while let Some(&far) = leaving.next_if(|&&far| began(far) <= began(run) - DAY) {
                self.add_run(&mut other_days, part, far, 1.0);
            }
            let chance = &mut chances[position];
            chance.elsewhere = self.rate(&other_days, None, symptom, *chance);
            chance.so_far = chance.elsewhere;
        }
    }

    /// A run's symptom with its place among the part's, unless it lies elsewhere or is explained.
    fn open_symptom_of(&self, part: &Part, run: u32) -> Option<(usize, &'a Symptom)> {
        let index = self.symptom_of[run as usize].filter(|&index| !self.is_explained[index as usize])?;
        Some((part.symptoms.binary_search(&index).ok()?, &self.evidence.symptoms[index as usize]))
    }

    fn add_run(&self, ledger: &mut Ledger, part: &Part, run: u32, sign: f64) {
        if !self.is_trial(run as usize) {
            return;
        }
        self.add_trials(ledger, Some(part), run as usize, sign);
        if let Some((_, symptom)) = self.open_symptom_of(part, run) {
            self.add_failure(ledger, symptom, sign);
        }
    }

    /// The program's own rate, drawn towards that of its peers, unless any group gives a higher one beyond luck.
    fn rate(&self, elsewhere: &Ledger, here: Option<&Ledger>, symptom: &Symptom, rough: Chance) -> f64 {
        let Some(run) = symptom.run.map(|run| self.evidence.scope.runs[run]) else { return rough.elsewhere };
        let trials = |ledger: &Ledger, group: Group| ledger.trials[&group].like(symptom, run);
        let (mut of_peers, mut highest, mut of_program) = (rough.elsewhere, 0.0_f64, (0.0, 0.0));
        for key @ (group, _, likeness) in self.failure_keys(symptom) {
            let (away, mut tried, mut before) = (elsewhere.failures[&key], trials(elsewhere, group), 0.0);
            if let Some(here) = here
                && !matches!(group, Group::PeersThen(..))
            {
                // The less a group runs elsewhere, the less its failures here can be told from its own.
                let weight = (1.5 * (1.0 - tried / trials(&self.ledger, group).max(1e-9))).clamp(0.0, 1.0);
                before = weight * here.failures.get(&key).copied().unwrap_or(0.0);
                tried += weight * trials(here, group);
            }
            let share = if matches!(likeness, Likeness::Kind(_)) { rough.error_share } else { 1.0 };
            let rate = ((away - group.luck()).max(0.0) + before) * share / tried.max(1.0);
            match group {
                // Hardware is the same whatever the job, and many nodes failing at once are an incident.
                Group::Peers(..) | Group::PeersThen(..) if symptom.kind == Kind::Hardware => {}
                Group::Family(_) if symptom.kind == Kind::Hardware => {
                    of_peers =
                        of_peers.max(rate * tried / (tried + ASSUMED_NODE_HOURS / run.nodes.len() as f64));
                }
                Group::Peers(..) | Group::Family(_) => of_peers = of_peers.max(rate),
                _ => highest = highest.max(rate),
            }
            if matches!((group, likeness), (Group::Program(_), Likeness::Error(_))) {
                of_program = (away + before, tried);
            }
        }
        let prior = if symptom.kind == Kind::Hardware { PEERS_IN_HARDWARE } else { PEERS_IN_PROGRAM };
        // A clean record says little of a launch, since the script may have been edited since.
        let lowest = if symptom.age == Age::Launch { of_peers } else { of_peers * PEERS_IN_PROGRAM };
        ((of_program.0 + prior) / (of_program.1 + prior / of_peers)).max(highest).max(lowest)
    }
}

/// Repeats say nothing of what is usual, and neither does the rest of a streak: two black holes would each
/// excuse the other.
fn usual_symptoms(evidence: &Evidence) -> Vec<bool> {
    let scope = evidence.scope;
    let mut is_usual = evidence.symptoms.iter().map(|symptom| !symptom.is_repeat).collect_vec();
    for part in &evidence.parts[..scope.node_count()] {
        let at_launch = part.symptoms.iter().map(|&index| index as usize).filter(|&index| {
            let symptom = &evidence.symptoms[index];
            symptom.age == Age::Launch
                && !symptom.is_repeat
                && scope.observations[symptom.observation].touches().len() == 1
        });
        let (mut streak, mut previous) = (0, 0);
        for index in at_launch {
            let at = evidence.symptoms[index].at;
            let next = part.runs.partition_point(|&run| scope.runs[run as usize].times.began < at);
            let survived = |&run: &u32| exposure_of(scope.runs[run as usize], Mode::AtLaunch).0 > 0.0;
            streak = if part.runs[previous..next].iter().any(survived) { 1 } else { streak + 1 };
            is_usual[index] &= streak <= USUAL_STREAK;
            previous = next;
        }
    }
    is_usual
}
