//! Picks the nodes that best explain the episodes, one after another, and explains their episodes away.

use itertools::Itertools;

use super::background::Background;
use super::episodes::{Channel, Episodes};
use super::odds;
use super::odds::Sample;
use crate::scope::Scope;
use crate::workload::{LAUNCH, STAGES, Workload};

/// Each round refits the backgrounds without what the last one explained, and reconsiders its picks.
const ROUNDS: usize = 3;
/// The prior chance that a node which is bad in one channel is also bad in another.
const OVERLAP: f64 = 0.1;
/// How many times likelier a node that is known to be bad is to explain other episodes than any other node.
const KNOWN_BAD: f64 = 10.0;
/// A node with less than this share of the odds that a finding needs is passed over.
const WEAKEST: f64 = 1e-3;

/// Episodes that one bad node would explain.
#[derive(Debug, Clone)]
pub struct Explanation {
    /// The periods that could be that node, each with its Bayes factor, the likeliest first.
    pub alternatives: Vec<(usize, f64)>,
    /// The episodes, each with the share of it that falls on the likeliest period.
    pub blame: Vec<(usize, f64)>,
    /// The hourly rate that this adds to each of those episodes.
    rates: Vec<f64>,
    /// The channels in which it holds the likeliest period to be bad.
    channels: [bool; 3],
}

impl Explanation {
    /// The Bayes factor for "one of the alternatives is bad".
    pub fn factor(&self) -> f64 {
        self.alternatives.iter().map(|alternative| alternative.1).sum()
    }
}

/// The explanations whose factor reaches `threshold`, and the unexplained share of each episode.
pub fn search(
    scope: &Scope,
    workload: &Workload,
    episodes: &Episodes,
    threshold: f64,
) -> (Vec<Explanation>, Vec<f64>) {
    let background = Background::new(scope, episodes);
    let mut search = Search {
        scope,
        workload,
        episodes,
        threshold,
        shares: &background.shares,
        rates: Vec::new(),
        explained: vec![0.0; episodes.all.len()],
        taken: vec![[false; 3]; scope.periods.len()],
    };
    let mut explanations = Vec::new();
    let mut weights = vec![1.0; episodes.all.len()];
    for _ in 0..ROUNDS {
        search.rates = background.rates(scope, workload, episodes, &weights);
        explanations =
            explanations.into_iter().filter_map(|explanation| search.reconsider(&explanation)).collect();
        explanations.extend(search.new_explanations());
        weights =
            search.rates.iter().zip(&search.explained).map(|(rate, added)| rate / (rate + added)).collect();
        if explanations.is_empty() {
            break;
        }
    }
    (explanations, weights)
}

struct Search<'a> {
    scope: &'a Scope<'a>,
    workload: &'a Workload,
    episodes: &'a Episodes,
    threshold: f64,
    shares: &'a [f64],
    rates: Vec<f64>,
    /// The hourly rate that accepted explanations add to each episode.
    explained: Vec<f64>,
    /// The channels in which each period is already held to be bad.
    taken: Vec<[bool; 3]>,
}

impl Search<'_> {
    fn new_explanations(&mut self) -> Vec<Explanation> {
        let weakest = (self.threshold * WEAKEST).max(2.0);
        let mut queue = (0..self.taken.len())
            .map(|period| (period, self.factor(period)))
            .filter(|&(_, factor)| factor >= weakest)
            .sorted_by(|a, b| a.1.total_cmp(&b.1))
            .collect_vec();
        let mut dismissed = vec![false; self.taken.len()];
        let mut explanations = Vec::new();
        // Explaining only lowers factors, so a queued factor is an upper bound.
        while let Some((period, queued)) = queue.pop() {
            let factor = if dismissed[period] { 0.0 } else { self.factor(period) };
            if factor < weakest {
                continue;
            }
            if factor < queued {
                queue.insert(queue.partition_point(|other| other.1 < factor), (period, factor));
                continue;
            }
            let explanation = self.explain(period, self.channels_to_explain(period));
            if explanation.factor() >= self.threshold {
                self.accept(&explanation, true);
                explanations.push(explanation);
                // It may be bad in another channel too.
                queue.push((period, f64::INFINITY));
            } else {
                explanation.alternatives.iter().for_each(|&(alternative, _)| dismissed[alternative] = true);
            }
        }
        explanations
    }

    /// Weighs an accepted explanation again, now that the others are known.
    fn reconsider(&mut self, explanation: &Explanation) -> Option<Explanation> {
        self.accept(explanation, false);
        let mut again = self.explain(explanation.alternatives[0].0, explanation.channels);
        if again.alternatives[0].0 != explanation.alternatives[0].0 {
            again = self.explain(again.alternatives[0].0, explanation.channels);
        }
        (again.factor() >= self.threshold).then(|| {
            self.accept(&again, true);
            again
        })
    }

    fn accept(&mut self, explanation: &Explanation, accepted: bool) {
        let taken = self.taken[explanation.alternatives[0].0].iter_mut().zip(explanation.channels);
        taken.filter(|&(_, claimed)| claimed).for_each(|(taken, _)| *taken = accepted);
        for (&(episode, _), rate) in explanation.blame.iter().zip(&explanation.rates) {
            self.explained[episode] =
                (self.explained[episode] + if accepted { *rate } else { -rate }).max(0.0);
        }
    }

    /// The channels in which to take the node for bad: its strongest alone if that suffices, so that
    /// episodes in the other channels are left for its neighbours to explain.
    fn channels_to_explain(&self, period: usize) -> [bool; 3] {
        let factors = self.factors(period, [true; 3]);
        let best = factors.iter().position_max_by(|a, b| a.total_cmp(b)).expect("three channels");
        let alone = Channel::ALL.map(|channel| channel as usize == best);
        if self.factor_in(period, alone) >= self.threshold {
            alone
        } else {
            self.taken[period].map(|taken| !taken)
        }
    }

    /// The episodes that `period` would explain, and every period that shares at least half of them.
    fn explain(&self, period: usize, channels: [bool; 3]) -> Explanation {
        let factors = self.factors(period, channels);
        let (mut blame, mut rates) = (Vec::new(), Vec::new());
        for channel in Channel::ALL.into_iter().filter(|&channel| factors[channel as usize] > 0.0) {
            let without =
                Channel::ALL.map(|other| if other == channel { 0.0 } else { factors[other as usize] });
            let active = 1.0 - combine(without) / combine(factors);
            let (_, hypothesis) = self.weigh(period, channel);
            for (episode, sample) in self.samples(period, channel) {
                let rate = hypothesis.rate(&sample);
                let share = active * rate / (rate + sample.rate);
                if share > 0.0 {
                    blame.push((episode, share));
                    rates
                        .push(share * sample.rate / (1.0 - share).max(1e-9) / self.crowding(period, channel));
                }
            }
        }
        let mut shared = vec![0.0; self.taken.len()];
        shared[period] = f64::INFINITY;
        for &(episode, share) in &blame {
            let observation = &self.scope.observations[self.episodes.all[episode].observation];
            for alternative in
                observation.touches().iter().filter_map(|node| self.scope.period_at(node, observation.at))
            {
                shared[alternative] += share;
            }
        }
        let half = blame.iter().map(|blame| blame.1).sum::<f64>() / 2.0;
        let is_open = |alternative: usize| {
            alternative == period || (0..3).any(|c| channels[c] && !self.taken[alternative][c])
        };
        let alternatives = shared
            .into_iter()
            .enumerate()
            .filter(|&(alternative, share)| share > 0.0 && share >= half && is_open(alternative))
            .map(|(alternative, _)| (alternative, self.factor_in(alternative, channels)))
            .sorted_by(|a, b| b.1.total_cmp(&a.1).then((a.0 != period).cmp(&(b.0 != period))));
        Explanation { alternatives: alternatives.collect(), blame, rates, channels }
    }

    fn factor(&self, period: usize) -> f64 {
        self.factor_in(period, [true; 3])
    }

    fn factor_in(&self, period: usize, channels: [bool; 3]) -> f64 {
        let prior = if self.taken[period].contains(&true) { KNOWN_BAD } else { 1.0 };
        prior * combine(self.factors(period, channels))
    }

    /// Zero for a channel that is not asked for, or already taken.
    fn factors(&self, period: usize, channels: [bool; 3]) -> [f64; 3] {
        Channel::ALL.map(|channel| {
            let is_open = channels[channel as usize] && !self.taken[period][channel as usize];
            if is_open && self.episodes.of_period[period].len() >= 2 {
                self.weigh(period, channel).0
            } else {
                0.0
            }
        })
    }

    fn weigh(&self, period: usize, channel: Channel) -> (f64, odds::Hypothesis) {
        let samples = self.samples(period, channel).map(|(_, sample)| sample).collect_vec();
        if channel == Channel::Loud {
            return odds::weigh(&samples, &self.workload.watched[period], &[0.0; STAGES]);
        }
        let work = &self.workload.work[period];
        odds::weigh(&samples, &work.busy, &work.launching.map(|hours| hours / work.crowding()))
    }

    fn samples(&self, period: usize, channel: Channel) -> impl Iterator<Item = (usize, Sample)> {
        let crowding = self.crowding(period, channel);
        self.episodes.touching(period).filter(move |(_, episode)| episode.channel == channel).map(
            move |(index, episode)| {
                let observation = &self.scope.observations[episode.observation];
                let sample = Sample {
                    stage: self.scope.periods[period].stage(observation.at),
                    signature: observation.signature,
                    share: self.shares[index],
                    rate: (self.rates[index] + self.explained[index]) * crowding,
                    at_launch: channel != Channel::Loud
                        && observation.run().is_some_and(|run| run.assumed_duration() <= LAUNCH),
                };
                (index, sample)
            },
        )
    }

    /// A shared node's hazard is spread over its jobs, each of which brings bugs of its own.
    fn crowding(&self, period: usize, channel: Channel) -> f64 {
        if channel == Channel::Loud { 1.0 } else { self.workload.work[period].crowding() }
    }
}

/// The factor for "bad in at least one channel" from the factor of each.
fn combine(factors: [f64; 3]) -> f64 {
    let any = |[a, b, c]: [f64; 3]| a + b + c + OVERLAP * (a * b + a * c + b * c + OVERLAP * a * b * c);
    let factors = factors.map(|factor| factor.min(1e100));
    any(factors) / any([1.0; 3])
}
