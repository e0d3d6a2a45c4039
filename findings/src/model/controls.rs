//! How often a job would have failed so on sound parts: like with like.

use itertools::Itertools;
use rapsheet_ingest::blame::CausedBy;
use rustc_hash::FxHashMap;

use super::ledger::{Alike, Extract, Ledger, Side, Trials, WAYS};
use super::parts::{Part, PartKind};
use super::symptoms::{AGES, Age, Error, KINDS};
use super::timeline::{Timeline, exposure_of};
use super::{Evidence, Kind, Mode, Symptom};
use crate::history::{DAY, hours};

/// Added to a count that may be nought by luck, and taken from one that may be high by luck.
const LUCK: f64 = 0.5;
/// Errors of hardware and file systems are taken to be rare until a cluster shows otherwise: as if it had
/// worked this long without.
const ASSUMED_NODE_HOURS: f64 = 3000.0;
/// How many failures the rate of its peers weighs in that of a program, and in its rate of hardware errors.
const PEERS_IN_PROGRAM: f64 = 0.35;
const PEERS_IN_HARDWARE: f64 = 2.0;
/// The same for the cluster's rate in that of the peers.
const CLUSTER_IN_PEERS: f64 = 2.0;
/// So many deaths at launch in a row on one node can be its jobs' own.
const USUAL_STREAK: usize = 2;

impl Alike {
    /// How many of a group's failures elsewhere may be luck. Of many small groups, one is always high.
    fn luck(self) -> f64 {
        match self {
            Self::Peers | Self::Family => LUCK,
            Self::ProgramThen => 1.0,
            Self::User | Self::Program => 2.0,
            Self::PeersThen => 2.5,
        }
    }
}

/// Symptoms over the whole cluster.
#[derive(Clone, Default)]
struct Counts {
    by_age: [[f64; AGES]; KINDS],
    by_kind: [f64; KINDS],
    /// Apart for deaths at launch, which have errors of their own.
    by_error: FxHashMap<(Kind, Error, bool), f64>,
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
    counts: Counts,
    ledger: Ledger,
    family_sizes: FxHashMap<usize, f64>,
}

impl<'a> Controls<'a> {
    pub fn new(evidence: &'a Evidence<'a>) -> Self {
        let scope = evidence.scope;
        let (is_usual, mut symptom_of) = (usual_symptoms(evidence), vec![None; scope.runs.len()]);
        for (symptom, index) in evidence.symptoms.iter().zip(0..) {
            symptom.run.into_iter().for_each(|run| symptom_of[run] = Some(index));
        }
        let is_trial = |run: usize| symptom_of[run].is_none_or(|symptom: u32| is_usual[symptom as usize]);
        let ledger = Ledger::new(evidence, is_trial);
        let unnamed = scope.fleet_size as f64 / scope.node_count().max(1) as f64;
        let mut family_sizes = FxHashMap::default();
        evidence.families.iter().for_each(|&family| *family_sizes.entry(family).or_default() += unnamed);
        let (is_explained, counts) = (vec![false; evidence.symptoms.len()], Counts::default());
        let mut controls =
            Self { evidence, is_explained, symptom_of, is_usual, counts, ledger, family_sizes };
        (0..evidence.symptoms.len()).for_each(|symptom| controls.count(symptom, 1.0));
        controls
    }

    /// For each kind, how many symptoms count towards what is usual.
    pub fn usual_counts(&self) -> [f64; KINDS] {
        self.counts.by_kind
    }

    /// Takes a symptom from all rivals, and this share of it out of every rate. The rest would have happened
    /// anyway: without it, a bad node's record would be so clean that its peers look bad beside it.
    pub fn explain_away(&mut self, symptom: usize, share: f64) {
        if !std::mem::replace(&mut self.is_explained[symptom], true) {
            self.count(symptom, -share);
        }
    }

    fn count(&mut self, index: usize, sign: f64) {
        let symptom = &self.evidence.symptoms[index];
        if !self.is_usual[index] {
            return;
        }
        let mut counts = std::mem::take(&mut self.counts);
        self.add_to_counts(&mut counts, symptom, sign);
        self.counts = counts;
        if symptom.run.is_some() {
            self.ledger.add_failure(index, sign);
        }
    }

    fn add_to_counts(&self, counts: &mut Counts, symptom: &Symptom, sign: f64) {
        counts.by_kind[symptom.kind as usize] += sign;
        counts.by_age[symptom.kind as usize][symptom.age as usize] +=
            if symptom.run.is_some() { sign } else { 0.0 };
        *counts.by_error.entry((symptom.kind, symptom.error, symptom.age == Age::Launch)).or_default() +=
            sign;
        if let Some(family) = self.family_of(symptom) {
            *counts.by_family.entry((symptom.kind, family)).or_default() += sign;
        }
    }

    fn family_of(&self, symptom: &Symptom) -> Option<usize> {
        let scope = self.evidence.scope;
        let node = scope.observations[symptom.observation].origin.iter().next()?;
        Some(self.evidence.families[node])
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
            let at_launch = all.by_age[kind][Age::Launch as usize] - here.by_age[kind][Age::Launch as usize];
            let key = (symptom.kind, symptom.error, symptom.age == Age::Launch);
            let of_error = |counts: &Counts| counts.by_error.get(&key).copied().unwrap_or(0.0);
            let of_any_error = if symptom.age == Age::Launch { at_launch } else { of_kind - at_launch };
            let error_share = (of_error(all) - of_error(&here) + LUCK) / (of_any_error + 2.0 * LUCK);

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
                let trials =
                    self.ledger.all_trials.like(symptom, run) * share_elsewhere + 1.0 + assumed / size;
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
        let with_run = |symptom: usize| Some((symptom, self.evidence.symptoms[symptom].run?));
        let extract = Extract::new(&self.ledger, self.open_symptoms(part).filter_map(with_run));
        if part.kind == PartKind::Cluster {
            self.compare_with_other_days(part, extract, &mut chances);
        } else {
            self.compare_with_other_parts(part, extract, &mut chances);
        }
        chances
    }

    fn compare_with_other_parts(&self, part: &Part, mut extract: Extract, chances: &mut [Chance]) {
        part.runs.iter().for_each(|&run| self.add_elsewhere(&mut extract, part, run, -1.0));
        for &run in &part.runs {
            let is_repeat =
                self.symptom_of[run as usize].is_some_and(|it| self.evidence.symptoms[it as usize].is_repeat);
            if !is_repeat {
                extract.add_trials(Side::Here, run as usize, &self.trials(part, run), 1.0);
            }
            let Some((position, symptom)) = self.open_symptom_of(part, run) else { continue };
            let chance = &mut chances[position];
            let [elsewhere, so_far] = self.rates(&extract, symptom, run as usize, *chance);
            // No job brings the machine's own errors upon itself by meeting them before.
            let observation = &self.evidence.scope.observations[self.evidence.symptoms[symptom].observation];
            chance.so_far = if observation.caused_by == CausedBy::Machine { elsewhere } else { so_far };
            chance.elsewhere = elsewhere;
            if !is_repeat {
                extract.add_failure(Side::Here, symptom, 1.0);
            }
        }
    }

    /// The whole cluster has no other part to be compared with.
    fn compare_with_other_days(&self, part: &Part, mut extract: Extract, chances: &mut [Chance]) {
        let began = |run: u32| self.evidence.scope.runs[run as usize].times.began;
        let (mut entering, mut leaving) = (part.runs.iter().peekable(), part.runs.iter().peekable());
        for &run in &part.runs {
            let Some((position, symptom)) = self.open_symptom_of(part, run) else { continue };
            while let Some(&near) = entering.next_if(|&&near| began(near) < began(run) + DAY) {
                self.add_elsewhere(&mut extract, part, near, -1.0);
            }
            while let Some(&far) = leaving.next_if(|&&far| began(far) <= began(run) - DAY) {
                self.add_elsewhere(&mut extract, part, far, 1.0);
            }
            let chance = &mut chances[position];
            let [elsewhere, _] = self.rates(&extract, symptom, run as usize, *chance);
            (chance.elsewhere, chance.so_far) = (elsewhere, elsewhere);
        }
    }

    /// The place of a run's symptom among the part's and among all, unless it lies elsewhere or is explained.
    fn open_symptom_of(&self, part: &Part, run: u32) -> Option<(usize, usize)> {
        let index = self.symptom_of[run as usize].filter(|&index| !self.is_explained[index as usize])?;
        Some((part.symptoms.binary_search(&index).ok()?, index as usize))
    }

    fn trials(&self, part: &Part, run: u32) -> Trials {
        let run = self.evidence.scope.runs[run as usize];
        let is_node = matches!(part.kind, PartKind::Node(_));
        Trials::of(run, if is_node { 1 } else { run.nodes.shared_with(&part.nodes) })
    }

    fn add_elsewhere(&self, extract: &mut Extract, part: &Part, run: u32, sign: f64) {
        if self.symptom_of[run as usize].is_some_and(|symptom| !self.is_usual[symptom as usize]) {
            return;
        }
        extract.add_trials(Side::Elsewhere, run as usize, &self.trials(part, run), sign);
        if let Some((_, symptom)) = self.open_symptom_of(part, run) {
            extract.add_failure(Side::Elsewhere, symptom, sign);
        }
    }

    /// The program's own rate, drawn towards that of its peers, unless any group gives a higher one beyond luck.
    /// The first goes by what happened elsewhere, and the second also by what has happened here.
    fn rates(&self, extract: &Extract, index: usize, run: usize, rough: Chance) -> [f64; 2] {
        let (groups, tallies) = (self.ledger.groups[run], self.ledger.tallies[index]);
        let (symptom, run) = (&self.evidence.symptoms[index], self.evidence.scope.runs[run]);
        let records: [_; WAYS.len()] = std::array::from_fn(|way| {
            let [away, here] = extract.trials(groups[way]).each_ref().map(|trials| trials.like(symptom, run));
            let all = self.ledger.trials[groups[way] as usize].like(symptom, run);
            // The less a group runs elsewhere, the less its failures here can be told from its own.
            let weight = (1.5 * (1.0 - away / all.max(1e-9))).clamp(0.0, 1.0);
            (WAYS[way], away, here, weight, tallies[way].map(|tally| extract.failures(tally)))
        });
        let is_hardware = symptom.kind == Kind::Hardware;
        [false, true].map(|counts_here| {
            let (mut of_peers, mut highest, mut of_program) = (rough.elsewhere, 0.0_f64, (0.0, 0.0));
            for (alike, away, here, weight, [of_kind, of_error]) in records {
                let weight = if counts_here && alike != Alike::PeersThen { weight } else { 0.0 };
                let tried = away + weight * here;
                let count = |[away, here]: [f64; 2]| (away - alike.luck()).max(0.0) + weight * here;
                let rate = (count(of_kind) * rough.error_share).max(count(of_error)) / tried.max(1.0);
                match alike {
                    // Hardware is the same whatever the job, and many nodes failing at once are an incident.
                    Alike::Peers | Alike::PeersThen if is_hardware => {}
                    Alike::Family if is_hardware => {
                        let assumed = ASSUMED_NODE_HOURS / run.nodes.len() as f64;
                        of_peers = of_peers.max(rate * tried / (tried + assumed));
                    }
                    Alike::Peers | Alike::Family => of_peers = of_peers.max(rate),
                    _ => highest = highest.max(rate),
                }
                if alike == Alike::Program {
                    of_program = (of_error[0] + weight * of_error[1], tried);
                }
            }
            // The rough rate of link errors grows with a job's size, which jobs of that size may not bear out.
            if !is_hardware && run.nodes.len() > 1 {
                let (_, tried, .., [of_kind, of_error]) = records[Alike::Peers as usize];
                let failures = of_error[0].max(of_kind[0] * rough.error_share);
                of_peers =
                    of_peers.min((failures + CLUSTER_IN_PEERS) / (tried + CLUSTER_IN_PEERS / of_peers));
            }
            let prior = if is_hardware { PEERS_IN_HARDWARE } else { PEERS_IN_PROGRAM };
            // A clean record says little of a launch, since the script may have been edited since.
            let lowest = if symptom.age == Age::Launch { of_peers } else { of_peers * PEERS_IN_PROGRAM };
            ((of_program.0 + prior) / (of_program.1 + prior / of_peers)).max(highest).max(lowest)
        })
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
