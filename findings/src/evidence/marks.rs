//! The failures that are evidence against nodes, with each retry loop, array and echo counted once.

use std::collections::HashMap;

use rapsheet_ingest::diagnosis::Domain;

use crate::history::{DAY, HOUR, MINUTE, Run, Time};
use crate::scope::{Scope, Sighting};

/// Jobs that end this close together were killed by one thing.
const TOGETHER: Time = 5 * MINUTE;

/// The three ways in which a bad node shows.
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

/// One independent piece of evidence.
#[derive(Debug, Clone)]
pub struct Mark {
    pub channel: Channel,
    pub sighting: usize,
    /// Later sightings of the same thing.
    pub repeats: Vec<usize>,
}

impl Mark {
    pub fn sightings(&self) -> impl Iterator<Item = usize> {
        [self.sighting].into_iter().chain(self.repeats.iter().copied())
    }
}

pub struct Marks {
    /// In time order.
    pub all: Vec<Mark>,
    /// The marks that touch each life, in time order.
    pub of_life: Vec<Vec<u32>>,
}

impl Marks {
    /// `excused` says which sightings an outage or a place accounts for.
    pub fn collect(scope: &Scope, excused: &[bool]) -> Self {
        let usually_named = usually_named(scope);
        let mut repeats = Repeats::default();
        let mut marks = Self { all: Vec::new(), of_life: vec![Vec::new(); scope.lives.len()] };
        for (index, sighting) in scope.sightings.iter().enumerate().filter(|&(index, _)| !excused[index]) {
            let Some(channel) = channel(sighting, &usually_named) else { continue };
            let earlier = repeats.find(scope, sighting, channel);
            let mark = earlier.unwrap_or(marks.all.len());
            repeats.remember(scope, sighting, channel, mark);
            if earlier.is_some() {
                marks.all[mark].repeats.push(index);
                continue;
            }
            marks.all.push(Mark { channel, sighting: index, repeats: Vec::new() });
            for life in sighting.touches().iter().filter_map(|node| scope.life_at(node, sighting.at)) {
                marks.of_life[life].push(mark as u32);
            }
        }
        marks
    }

    pub fn touching(&self, life: usize) -> impl Iterator<Item = (usize, &Mark)> {
        self.of_life[life].iter().map(|&mark| (mark as usize, &self.all[mark as usize]))
    }
}

/// Whether each signature names its origin in jobs of several nodes. A one-node job always has an
/// origin, so its failure joins the channel that the wider jobs use.
fn usually_named(scope: &Scope) -> Vec<bool> {
    let mut balance = vec![0_i64; scope.history.signatures.len()];
    for sighting in scope.sightings.iter().filter(|s| s.run().is_some_and(|run| run.nodes.len() > 1)) {
        balance[sighting.signature] += if sighting.named { 1 } else { -1 };
    }
    balance.into_iter().map(|balance| balance >= 0).collect()
}

fn channel(sighting: &Sighting, usually_named: &[bool]) -> Option<Channel> {
    if sighting.is_hardware() {
        return Some(Channel::Loud);
    }
    let run = sighting.run().filter(|run| !run.nodes.is_empty() && !sighting.blameless)?;
    let named = if run.nodes.len() == 1 { usually_named[sighting.signature] } else { sighting.named };
    match sighting.domain {
        Domain::Limit if sighting.may_be_hang() => Some(Channel::Silent),
        Domain::Limit | Domain::Setup | Domain::Cancelled => None,
        _ => Some(if named { Channel::Disguised } else { Channel::Silent }),
    }
}

/// What a sighting shares with an earlier one that it may merely repeat.
#[derive(PartialEq, Eq, Hash)]
enum Link {
    /// The life of the node on which it arose.
    Origin {
        life: usize,
        channel: Channel,
    },
    /// A health check that goes on reporting.
    Report {
        life: usize,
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
    latest: HashMap<Link, (usize, &'s Sighting<'s>)>,
}

impl<'s> Repeats<'s> {
    fn find(&self, scope: &Scope, sighting: &Sighting, channel: Channel) -> Option<usize> {
        links(scope, sighting, channel).into_iter().find_map(|link| {
            let &(mark, earlier) = self.latest.get(&link)?;
            let gap = sighting.at - earlier.at;
            let repeats = match link {
                Link::Origin { channel: Channel::Loud, .. } => {
                    // A fault can be reported long before the job that it wedged is killed.
                    gap <= HOUR || earlier.run().is_none() && sighting.began() <= earlier.at && gap <= DAY
                }
                Link::Origin { .. } => gap <= TOGETHER,
                Link::Report { life, .. } => {
                    let node = scope.lives[life].node;
                    gap <= DAY + HOUR || scope.service[node].out_since.is_some_and(|out| out <= sighting.at)
                }
                Link::Retry { .. } => is_retry(sighting.run()?, earlier.run()?, channel),
                Link::Array { .. } => true,
            };
            repeats.then_some(mark)
        })
    }

    fn remember(&mut self, scope: &Scope, sighting: &'s Sighting<'s>, channel: Channel, mark: usize) {
        for link in links(scope, sighting, channel) {
            // A node that fails every half hour must not count as one endless failure.
            let echoes = matches!(link, Link::Origin { .. })
                && self.latest.get(&link).is_some_and(|&(latest, _)| latest == mark);
            if !echoes {
                self.latest.insert(link, (mark, sighting));
            }
        }
    }
}

fn links(scope: &Scope, sighting: &Sighting, channel: Channel) -> Vec<Link> {
    if !sighting.is_dated() {
        return Vec::new();
    }
    let signature = sighting.signature;
    let life = sighting.origin.only().and_then(|node| scope.life_at(node, sighting.at));
    let mut links = Vec::from_iter(life.map(|life| Link::Origin { life, channel }));
    match sighting.run() {
        None => links.extend(life.map(|life| Link::Report { life, signature })),
        Some(_) if channel == Channel::Loud && sighting.origin.only().is_some() => {}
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
