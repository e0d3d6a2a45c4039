//! The failures that are evidence against nodes, with retries, arrays and repeated reports counted once.

use std::collections::HashMap;

use rapsheet_ingest::diagnosis::Domain;

use crate::history::{DAY, HOUR, MINUTE, Run, Time};
use crate::scope::{Observation, Scope};

/// Jobs that end this close together were killed by one thing.
const TOGETHER: Time = 5 * MINUTE;

/// The three ways in which a bad node shows. Each is weighed apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Channel {
    /// Hardware errors that name it.
    Loud,
    /// Errors that look like the program's and name it.
    Disguised,
    /// Failures that name no node.
    Silent,
}

impl Channel {
    pub const ALL: [Self; 3] = [Self::Loud, Self::Disguised, Self::Silent];
}

/// One independent piece of evidence: a failure or fault, with its repeats.
#[derive(Debug, Clone)]
pub struct Episode {
    pub channel: Channel,
    pub observation: usize,
    /// Later observations of the same thing.
    pub repeats: Vec<usize>,
}

impl Episode {
    pub fn observations(&self) -> impl Iterator<Item = usize> {
        [self.observation].into_iter().chain(self.repeats.iter().copied())
    }
}

pub struct Episodes {
    /// In time order.
    pub all: Vec<Episode>,
    /// The episodes that touch each period, in time order.
    pub of_period: Vec<Vec<u32>>,
}

impl Episodes {
    /// Leaves out the observations that an outage or a place accounts for.
    pub fn collect(scope: &Scope, has_shared_cause: &[bool]) -> Self {
        let usually_named = usually_named(scope);
        let mut repeats = Repeats::default();
        let mut episodes = Self { all: Vec::new(), of_period: vec![Vec::new(); scope.periods.len()] };
        for (index, observation) in
            scope.observations.iter().enumerate().filter(|&(index, _)| !has_shared_cause[index])
        {
            let Some(channel) = channel(observation, &usually_named) else { continue };
            let earlier = repeats.find(scope, observation, channel);
            let episode = earlier.unwrap_or(episodes.all.len());
            repeats.remember(scope, observation, channel, episode);
            if earlier.is_some() {
                episodes.all[episode].repeats.push(index);
                continue;
            }
            episodes.all.push(Episode { channel, observation: index, repeats: Vec::new() });
            for period in
                observation.touches().iter().filter_map(|node| scope.period_at(node, observation.at))
            {
                episodes.of_period[period].push(episode as u32);
            }
        }
        episodes
    }

    pub fn touching(&self, period: usize) -> impl Iterator<Item = (usize, &Episode)> {
        self.of_period[period].iter().map(|&episode| (episode as usize, &self.all[episode as usize]))
    }
}

/// Whether each signature names its origin in jobs of several nodes. A one-node job always has an
/// origin, so its failure joins the channel that the wider jobs use.
fn usually_named(scope: &Scope) -> Vec<bool> {
    let mut balance = vec![0_i64; scope.history.signatures.len()];
    for observation in scope.observations.iter().filter(|o| o.run().is_some_and(|run| run.nodes.len() > 1)) {
        balance[observation.signature] += if observation.named { 1 } else { -1 };
    }
    balance.into_iter().map(|balance| balance >= 0).collect()
}

fn channel(observation: &Observation, usually_named: &[bool]) -> Option<Channel> {
    if observation.is_hardware() {
        return Some(Channel::Loud);
    }
    let run = observation.run().filter(|run| !run.nodes.is_empty() && !observation.blameless)?;
    let named = if run.nodes.len() == 1 { usually_named[observation.signature] } else { observation.named };
    match observation.domain {
        Domain::Limit if observation.may_be_hang() => Some(Channel::Silent),
        domain if domain.is_jobs_own() => None,
        _ => Some(if named { Channel::Disguised } else { Channel::Silent }),
    }
}

/// What an observation shares with an earlier one that it may merely repeat.
#[derive(PartialEq, Eq, Hash)]
enum Link {
    /// The period of the node on which it arose.
    Origin {
        period: usize,
        channel: Channel,
    },
    /// A health check that goes on reporting.
    Report {
        period: usize,
        signature: usize,
    },
    Retry {
        user: Option<usize>,
        size_class: u32,
        signature: usize,
        channel: Channel,
    },
    Array {
        array: usize,
        signature: usize,
    },
}

#[derive(Default)]
struct Repeats<'s> {
    latest: HashMap<Link, (usize, &'s Observation<'s>)>,
}

impl<'s> Repeats<'s> {
    fn find(&self, scope: &Scope, observation: &Observation, channel: Channel) -> Option<usize> {
        links(scope, observation, channel).into_iter().find_map(|link| {
            let &(episode, earlier) = self.latest.get(&link)?;
            let gap = observation.at - earlier.at;
            let repeats = match link {
                Link::Origin { channel: Channel::Loud, .. } => {
                    // A fault can be reported long before the job that it wedged is killed.
                    gap <= HOUR || earlier.run().is_none() && observation.began() <= earlier.at && gap <= DAY
                }
                Link::Origin { .. } => gap <= TOGETHER,
                Link::Report { period, .. } => {
                    let node = scope.periods[period].node;
                    gap <= DAY + HOUR
                        || scope.service[node].out_since.is_some_and(|out| out <= observation.at)
                }
                Link::Retry { .. } => is_retry(observation.run()?, earlier.run()?, channel),
                Link::Array { .. } => true,
            };
            repeats.then_some(episode)
        })
    }

    fn remember(
        &mut self,
        scope: &Scope,
        observation: &'s Observation<'s>,
        channel: Channel,
        episode: usize,
    ) {
        for link in links(scope, observation, channel) {
            // A node that fails every half hour must not count as one endless failure.
            let is_same_episode = matches!(link, Link::Origin { .. })
                && self.latest.get(&link).is_some_and(|&(latest, _)| latest == episode);
            if !is_same_episode {
                self.latest.insert(link, (episode, observation));
            }
        }
    }
}

fn links(scope: &Scope, observation: &Observation, channel: Channel) -> Vec<Link> {
    if !observation.is_dated() {
        return Vec::new();
    }
    let signature = observation.signature;
    let period = observation.origin.only().and_then(|node| scope.period_at(node, observation.at));
    let mut links = Vec::from_iter(period.map(|period| Link::Origin { period, channel }));
    match observation.run() {
        None => links.extend(period.map(|period| Link::Report { period, signature })),
        Some(_) if channel == Channel::Loud && observation.origin.only().is_some() => {}
        Some(run) => {
            links.push(Link::Retry { user: run.user, size_class: size_class(run), signature, channel });
            links.extend(run.array.map(|array| Link::Array { array, signature }));
        }
    }
    links
}

/// A rerun meets a bug at once, or at the same point as before; a sweep meets it all together.
fn is_retry(run: &Run, earlier: &Run, channel: Channel) -> bool {
    let (ran, ran_before) = (run.duration().unwrap_or(0), earlier.duration().unwrap_or(0));
    let same_point = (ran - ran_before).abs() * 20 <= ran;
    let together = run.ended - earlier.ended <= TOGETHER;
    let soon = run.began() - earlier.ended <= if channel == Channel::Loud { HOUR } else { DAY };
    let related = run.user.is_some() || run.nodes == earlier.nodes;
    related && (together || soon && (ran < HOUR || same_point))
}

/// Jobs within a factor of two in size are alike.
pub fn size_class(run: &Run) -> u32 {
    run.size().unwrap_or(1).max(1).ilog2()
}
