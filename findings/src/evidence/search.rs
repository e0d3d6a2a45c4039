//! Picks the nodes that best explain the marks, one after another, and explains their marks away.

use itertools::Itertools;

use super::background::Background;
use super::marks::{Channel, Marks};
use super::odds;
use super::odds::Clue;
use crate::scope::Scope;
use crate::workload::{LAUNCH, STAGES, Workload};

/// Each round refits the backgrounds without what the last one explained, and reconsiders its picks.
const ROUNDS: usize = 3;
/// The prior chance that a node which is bad in one channel is also bad in another.
const OVERLAP: f64 = 0.1;
/// How many times likelier a node that is known to be bad is to explain other marks than a stranger.
const KNOWN_BAD: f64 = 10.0;
/// A lead with less than this share of the odds that a finding needs has too few rivals to get there.
const FAINTEST: f64 = 1e-3;

/// Marks that one bad node would explain.
#[derive(Debug, Clone)]
pub struct Lead {
    /// The lives that could be that node, each with its Bayes factor, the likeliest first.
    pub rivals: Vec<(usize, f64)>,
    /// The marks, each with the share of it that falls on the likeliest life.
    pub blame: Vec<(usize, f64)>,
    /// The hourly rate that this adds to each of those marks.
    rates: Vec<f64>,
    /// The channels in which it holds the likeliest life to be bad.
    channels: [bool; 3],
}

impl Lead {
    /// The Bayes factor for "one of the rivals is bad".
    pub fn factor(&self) -> f64 {
        self.rivals.iter().map(|rival| rival.1).sum()
    }
}

/// The leads whose factor reaches `threshold`, and the weight of each mark that is left unexplained.
pub fn search(scope: &Scope, workload: &Workload, marks: &Marks, threshold: f64) -> (Vec<Lead>, Vec<f64>) {
    let background = Background::new(scope, marks);
    let mut search = Search {
        scope,
        workload,
        marks,
        threshold,
        shares: &background.shares,
        rates: Vec::new(),
        explained: vec![0.0; marks.all.len()],
        taken: vec![[false; 3]; scope.lives.len()],
    };
    let mut leads = Vec::new();
    let mut weights = vec![1.0; marks.all.len()];
    for _ in 0..ROUNDS {
        search.rates = background.rates(scope, workload, marks, &weights);
        leads = leads.into_iter().filter_map(|lead| search.reconsider(&lead)).collect();
        leads.extend(search.new_leads());
        weights =
            search.rates.iter().zip(&search.explained).map(|(rate, added)| rate / (rate + added)).collect();
        if leads.is_empty() {
            break;
        }
    }
    (leads, weights)
}

struct Search<'a> {
    scope: &'a Scope<'a>,
    workload: &'a Workload,
    marks: &'a Marks,
    threshold: f64,
    shares: &'a [f64],
    rates: Vec<f64>,
    /// The hourly rate that accepted leads add to each mark.
    explained: Vec<f64>,
    /// The channels in which each life is already held to be bad.
    taken: Vec<[bool; 3]>,
}

impl Search<'_> {
    fn new_leads(&mut self) -> Vec<Lead> {
        let faintest = (self.threshold * FAINTEST).max(2.0);
        let mut queue = (0..self.taken.len())
            .map(|life| (life, self.factor(life)))
            .filter(|&(_, factor)| factor >= faintest)
            .sorted_by(|a, b| a.1.total_cmp(&b.1))
            .collect_vec();
        let mut dismissed = vec![false; self.taken.len()];
        let mut leads = Vec::new();
        // Explaining only lowers factors, so a queued factor is an upper bound.
        while let Some((life, queued)) = queue.pop() {
            let factor = if dismissed[life] { 0.0 } else { self.factor(life) };
            if factor < faintest {
                continue;
            }
            if factor < queued {
                queue.insert(queue.partition_point(|other| other.1 < factor), (life, factor));
                continue;
            }
            let lead = self.follow(life, self.claims(life));
            if lead.factor() >= self.threshold {
                self.accept(&lead, true);
                leads.push(lead);
                // It may be bad in another channel too.
                queue.push((life, f64::INFINITY));
            } else {
                lead.rivals.iter().for_each(|&(rival, _)| dismissed[rival] = true);
            }
        }
        leads
    }

    /// Weighs an accepted lead again, now that the others are known.
    fn reconsider(&mut self, lead: &Lead) -> Option<Lead> {
        self.accept(lead, false);
        let mut again = self.follow(lead.rivals[0].0, lead.channels);
        if again.rivals[0].0 != lead.rivals[0].0 {
            again = self.follow(again.rivals[0].0, lead.channels);
        }
        (again.factor() >= self.threshold).then(|| {
            self.accept(&again, true);
            again
        })
    }

    fn accept(&mut self, lead: &Lead, accepted: bool) {
        let taken = self.taken[lead.rivals[0].0].iter_mut().zip(lead.channels);
        taken.filter(|&(_, claimed)| claimed).for_each(|(taken, _)| *taken = accepted);
        for (&(mark, _), rate) in lead.blame.iter().zip(&lead.rates) {
            self.explained[mark] = (self.explained[mark] + if accepted { *rate } else { -rate }).max(0.0);
        }
    }

    /// A node that one channel convicts must not take the other channels' marks from its neighbours
    /// unopposed, so it claims several only if it needs them all.
    fn claims(&self, life: usize) -> [bool; 3] {
        let factors = self.factors(life, [true; 3]);
        let best = factors.iter().position_max_by(|a, b| a.total_cmp(b)).expect("three channels");
        let alone = Channel::ALL.map(|channel| channel as usize == best);
        if self.factor_in(life, alone) >= self.threshold {
            alone
        } else {
            self.taken[life].map(|taken| !taken)
        }
    }

    /// The marks that `life` would explain, and every life that shares at least half of them.
    fn follow(&self, life: usize, channels: [bool; 3]) -> Lead {
        let factors = self.factors(life, channels);
        let (mut blame, mut rates) = (Vec::new(), Vec::new());
        for channel in Channel::ALL.into_iter().filter(|&channel| factors[channel as usize] > 0.0) {
            let without =
                Channel::ALL.map(|other| if other == channel { 0.0 } else { factors[other as usize] });
            let active = 1.0 - combine(without) / combine(factors);
            let (_, hypothesis) = self.weigh(life, channel);
            for (mark, clue) in self.clues(life, channel) {
                let rate = hypothesis.rate(&clue);
                let share = active * rate / (rate + clue.rate);
                if share > 0.0 {
                    blame.push((mark, share));
                    rates.push(share * clue.rate / (1.0 - share).max(1e-9) / self.crowding(life, channel));
                }
            }
        }
        let mut shared = vec![0.0; self.taken.len()];
        shared[life] = f64::INFINITY;
        for &(mark, share) in &blame {
            let sighting = &self.scope.sightings[self.marks.all[mark].sighting];
            for rival in sighting.touches().iter().filter_map(|node| self.scope.life_at(node, sighting.at)) {
                shared[rival] += share;
            }
        }
        let half = blame.iter().map(|blame| blame.1).sum::<f64>() / 2.0;
        let is_open = |rival: usize| rival == life || (0..3).any(|c| channels[c] && !self.taken[rival][c]);
        let rivals = shared
            .into_iter()
            .enumerate()
            .filter(|&(rival, share)| share > 0.0 && share >= half && is_open(rival))
            .map(|(rival, _)| (rival, self.factor_in(rival, channels)))
            .sorted_by(|a, b| b.1.total_cmp(&a.1).then((a.0 != life).cmp(&(b.0 != life))));
        Lead { rivals: rivals.collect(), blame, rates, channels }
    }

    fn factor(&self, life: usize) -> f64 {
        self.factor_in(life, [true; 3])
    }

    fn factor_in(&self, life: usize, channels: [bool; 3]) -> f64 {
        let prior = if self.taken[life].contains(&true) { KNOWN_BAD } else { 1.0 };
        prior * combine(self.factors(life, channels))
    }

    /// Zero for a channel that is not asked for, or already taken.
    fn factors(&self, life: usize, channels: [bool; 3]) -> [f64; 3] {
        Channel::ALL.map(|channel| {
            let is_open = channels[channel as usize] && !self.taken[life][channel as usize];
            if is_open && self.marks.of_life[life].len() >= 2 { self.weigh(life, channel).0 } else { 0.0 }
        })
    }

    fn weigh(&self, life: usize, channel: Channel) -> (f64, odds::Hypothesis) {
        let clues = self.clues(life, channel).map(|(_, clue)| clue).collect_vec();
        if channel == Channel::Loud {
            return odds::weigh(&clues, &self.workload.watched[life], &[0.0; STAGES]);
        }
        let work = &self.workload.work[life];
        odds::weigh(&clues, &work.busy, &work.launching.map(|hours| hours / work.crowding()))
    }

    fn clues(&self, life: usize, channel: Channel) -> impl Iterator<Item = (usize, Clue)> {
        let crowding = self.crowding(life, channel);
        self.marks.touching(life).filter(move |(_, mark)| mark.channel == channel).map(
            move |(index, mark)| {
                let sighting = &self.scope.sightings[mark.sighting];
                let clue = Clue {
                    stage: self.scope.lives[life].stage(sighting.at),
                    signature: sighting.signature,
                    share: self.shares[index],
                    rate: (self.rates[index] + self.explained[index]) * crowding,
                    at_launch: channel != Channel::Loud
                        && sighting.run().is_some_and(|run| run.assumed_duration() <= LAUNCH),
                };
                (index, clue)
            },
        )
    }

    /// A shared node's hazard is spread over its jobs, each of which brings bugs of its own.
    fn crowding(&self, life: usize, channel: Channel) -> f64 {
        if channel == Channel::Loud { 1.0 } else { self.workload.work[life].crowding() }
    }
}

/// The factor for "bad in at least one channel" from the factor of each.
fn combine(factors: [f64; 3]) -> f64 {
    let any = |[a, b, c]: [f64; 3]| a + b + c + OVERLAP * (a * b + a * c + b * c + OVERLAP * a * b * c);
    let factors = factors.map(|factor| factor.min(1e100));
    any(factors) / any([1.0; 3])
}
