//! How often each episode would occur if every node were sound.
//!
//! Each episode's own weight is left out of the rate that it is compared with. An episode's weight is the
//! share of it that no finding explains.

use std::collections::HashMap;
use std::hash::Hash;

use super::episodes::{Channel, Episodes, size_class};
use crate::history::{HOUR, Run, Time, hours};
use crate::scope::Scope;
use crate::workload::{LAUNCH, Workload};

/// The ages that divide a run. Bugs strike early, while a bad node strikes at any age.
const PHASES: [Time; 4] = [0, LAUNCH, HOUR, Time::MAX];
/// The hourly rate to assume before any run is known. A few runs outweigh it.
const FLEET_PRIOR: f64 = 1.0;
/// A hang is taken to be at least this common, per hour, so that one is never strong evidence.
const HANG_RATE: f64 = 1.0 / 400.0;
/// A smaller family's own rate would be that of its one bad node.
const SMALLEST_FAMILY: usize = 16;

/// Hardware errors per watched hour.
pub struct HardwareRates {
    own: Vec<f64>,
    /// Errors and hours of the fleet.
    fleet: (f64, f64),
    /// Errors, hours and nodes of each family.
    families: HashMap<usize, (f64, f64, usize)>,
}

impl HardwareRates {
    pub fn new(scope: &Scope, workload: &Workload, episodes: &Episodes, weights: &[f64]) -> Self {
        let errors = |period| {
            let loud = episodes.touching(period).filter(|(_, episode)| episode.channel == Channel::Loud);
            loud.map(|(i, episode)| weights[i] / scope.observations[episode.observation].origin.len() as f64)
                .sum()
        };
        let own: Vec<f64> = (0..scope.periods.len()).map(errors).collect();
        let mut families = HashMap::<_, (f64, f64, usize)>::new();
        let mut watched = 0.0;
        for (index, period) in scope.periods.iter().enumerate() {
            let family = families.entry(scope.history.nodes[period.node].family).or_default();
            *family = (family.0 + own[index], family.1 + workload.watched_hours(index), family.2 + 1);
            watched += workload.watched_hours(index);
        }
        // Nodes that nothing has named were watched as long as the rest.
        let unnamed = scope.fleet_size as f64 / scope.node_count().max(1) as f64;
        Self { fleet: (own.iter().sum(), watched * unnamed), own, families }
    }

    /// The rate among the peers of this period, had they `extra` errors more. GPU nodes are not held
    /// to the record of a larger CPU partition.
    pub fn of_peers(&self, scope: &Scope, period: usize, extra: f64) -> f64 {
        let rate =
            |errors: f64, hours: f64, extra: f64| ((errors - self.own[period]).max(0.0) + extra) / hours;
        let (errors, hours, nodes) = self.families[&scope.history.nodes[scope.periods[period].node].family];
        let is_known = scope.sees_all_work && nodes >= SMALLEST_FAMILY;
        let family = if is_known { rate(errors, hours, 0.0) } else { 0.0 };
        rate(self.fleet.0, self.fleet.1, extra).max(family)
    }
}

/// Sums by key.
struct Tally<K>(HashMap<K, f64>);

impl<K: Hash + Eq> Tally<K> {
    fn new() -> Self {
        Self(HashMap::new())
    }

    fn add(&mut self, key: K, amount: f64) {
        *self.0.entry(key).or_default() += amount;
    }

    fn get(&self, key: K) -> f64 {
        self.0.get(&key).copied().unwrap_or(0.0)
    }
}

/// Ever narrower groups of runs that a run belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Peers {
    Fleet,
    Size(u32),
    UserAtSize(Option<usize>, u32),
}

impl Peers {
    fn of(run: &Run) -> [Self; 3] {
        [Self::Fleet, Self::Size(size_class(run)), Self::UserAtSize(run.user, size_class(run))]
    }
}

pub struct Background {
    /// The hours that each group of runs spent in each phase.
    exposure: HashMap<Peers, [f64; 3]>,
    /// The share of each episode's channel that has its signature.
    pub shares: Vec<f64>,
    /// The chance that an episode, being the program's own, would name the nodes that it does.
    origin_chances: Vec<f64>,
}

impl Background {
    pub fn new(scope: &Scope, episodes: &Episodes) -> Self {
        let mut exposure = HashMap::<_, [f64; 3]>::new();
        for run in scope.runs.iter().filter(|run| !run.nodes.is_empty()) {
            let [_, _, narrowest] = Peers::of(run);
            for (phase, spent) in exposure.entry(narrowest).or_default().iter_mut().enumerate() {
                *spent +=
                    hours(run.assumed_duration().clamp(PHASES[phase], PHASES[phase + 1]) - PHASES[phase]);
            }
        }
        for (peers, spent) in exposure.clone() {
            let Peers::UserAtSize(_, class) = peers else { continue };
            for wider in [Peers::Size(class), Peers::Fleet] {
                exposure
                    .entry(wider)
                    .or_default()
                    .iter_mut()
                    .zip(spent)
                    .for_each(|(sum, spent)| *sum += spent);
            }
        }
        let mut counts = Tally::new();
        let signature = |observation: usize| Some(scope.observations[observation].signature);
        for episode in &episodes.all {
            counts.add((episode.channel, None), 1.0);
            counts.add((episode.channel, signature(episode.observation)), 1.0);
        }
        let shares = episodes.all.iter().map(|episode| {
            counts.get((episode.channel, signature(episode.observation)))
                / counts.get((episode.channel, None))
        });
        Self { exposure, shares: shares.collect(), origin_chances: origin_chances(scope, episodes) }
    }

    /// The hourly rate of each episode.
    pub fn rates(
        &self,
        scope: &Scope,
        workload: &Workload,
        episodes: &Episodes,
        weights: &[f64],
    ) -> Vec<f64> {
        let hardware = HardwareRates::new(scope, workload, episodes, weights);
        let mut counts = Tally::new();
        for (episode, &weight) in episodes.all.iter().zip(weights) {
            let observation = &scope.observations[episode.observation];
            let Some(run) = observation.run() else { continue };
            for peers in Peers::of(run) {
                counts.add((episode.channel, phase(run), peers, None), weight);
                counts.add((episode.channel, phase(run), peers, Some(observation.signature)), weight);
            }
        }
        let rates = episodes.all.iter().enumerate().map(|(index, episode)| {
            let observation = &scope.observations[episode.observation];
            let run = if episode.channel == Channel::Loud { None } else { observation.run() };
            let Some(run) = run else {
                let period = |node| scope.period_at(node, observation.at).unwrap_or(node);
                let rates = observation.origin.iter().map(|node| hardware.of_peers(scope, period(node), 1.0));
                return self.shares[index] * rates.sum::<f64>();
            };
            let peers = PeerRates {
                background: self,
                counts: &counts,
                channel: episode.channel,
                run,
                own: weights[index],
            };
            let rate = peers.rate(observation.signature);
            if observation.may_be_hang() { rate.max(HANG_RATE) } else { rate * self.origin_chances[index] }
        });
        rates.collect()
    }
}

/// What the other episodes say of runs like one episode's.
struct PeerRates<'a> {
    background: &'a Background,
    counts: &'a Tally<(Channel, usize, Peers, Option<usize>)>,
    channel: Channel,
    run: &'a Run,
    /// The episode's own weight.
    own: f64,
}

impl PeerRates<'_> {
    /// Each group's rate is the prior of the next narrower one, and is worth one failure there.
    fn rate(&self, signature: usize) -> f64 {
        let ([fleet, size, user], signature, now) = (Peers::of(self.run), Some(signature), phase(self.run));
        let estimate = |phase, peers, signature, prior: f64| {
            (self.count(phase, peers, signature) + 1.0) / (self.hours(phase, peers) + 1.0 / prior)
        };
        // Rates of all errors together carry what size and user mean over to rare signatures.
        let at_size = |phase| {
            let any_in_fleet = estimate(phase, fleet, None, FLEET_PRIOR);
            let any = estimate(phase, size, None, any_in_fleet);
            let in_fleet = estimate(phase, fleet, signature, FLEET_PRIOR);
            (any, estimate(phase, size, signature, in_fleet * any / any_in_fleet))
        };
        let (any, own) = at_size(now);
        let any_of_user = estimate(now, user, None, any);
        // A program that meets an error early in its runs tends to meet it late as well.
        let other_phases = || (0..PHASES.len() - 1).filter(|&phase| phase != now);
        let seen: f64 = other_phases().map(|phase| self.count(phase, user, signature)).sum();
        let due: f64 = other_phases().map(|phase| self.hours(phase, user) * at_size(phase).1).sum();
        estimate(now, user, signature, own * any_of_user / any * (seen + 1.0) / (due + 1.0))
    }

    fn count(&self, phase: usize, peers: Peers, signature: Option<usize>) -> f64 {
        let own = if phase == self::phase(self.run) { self.own } else { 0.0 };
        (self.counts.get((self.channel, phase, peers, signature)) - own).max(0.0)
    }

    fn hours(&self, phase: usize, peers: Peers) -> f64 {
        self.background.exposure[&peers][phase]
    }
}

fn phase(run: &Run) -> usize {
    PHASES[1..].partition_point(|&end| end < run.assumed_duration())
}

/// A program's own error tends to name the head node, or the same rank as it did last time.
fn origin_chances(scope: &Scope, episodes: &Episodes) -> Vec<f64> {
    let named = episodes.all.iter().enumerate().filter_map(|(index, episode)| {
        let observation = &scope.observations[episode.observation];
        let run =
            observation.run().filter(|run| episode.channel == Channel::Disguised && run.nodes.len() > 1)?;
        Some((index, observation, run, run.head.is_some_and(|head| observation.origin.contains(head))))
    });
    let at_head = named.clone().filter(|&(.., at_head)| at_head).count();
    let head_share = (at_head + 1) as f64 / (named.clone().count() + 2) as f64;
    let mut origin_chances = vec![1.0; episodes.all.len()];
    let mut last_positions = HashMap::new();
    for (index, observation, run, at_head) in named {
        let anywhere = (1.0 - head_share) * observation.origin.len() as f64 / run.nodes.len() as f64;
        let chance = anywhere + if at_head { head_share } else { 0.0 };
        let position = observation.origin.iter().next().map(|node| run.nodes.position(node));
        let last = last_positions.insert((run.user, run.nodes.len(), observation.signature), position);
        origin_chances[index] = if last == Some(position) { chance.max(0.5) } else { chance }.min(1.0);
    }
    origin_chances
}
