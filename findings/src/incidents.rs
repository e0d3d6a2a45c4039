//! Moments at which one signature struck unrelated jobs together.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use crate::chance;
use crate::history::{HOUR, MINUTE, Time, hours};
use crate::scope::{Observation, Scope};
use crate::wording::count;

const MOMENT: Time = HOUR;
const FEWEST_VICTIMS: usize = 3;
/// A machine's busiest hours see about this many times the average rate.
const PEAK: f64 = 2.0;
/// How many incidents may be expected by chance in a window.
const BY_CHANCE: f64 = 0.01;

#[derive(Debug, Clone)]
pub struct Outage {
    pub from: Time,
    pub to: Time,
    /// The signatures that stand out in it.
    pub signatures: Vec<usize>,
    /// The observations that it accounts for.
    pub observations: Vec<usize>,
}

/// An outage as staff see it.
#[derive(Debug, Clone)]
pub struct Incident {
    pub from: Time,
    pub to: Time,
    pub signatures: Vec<usize>,
    /// Ids, oldest first.
    pub runs: Vec<i64>,
    pub user_count: usize,
    pub node_hours_lost: f64,
    pub summary: String,
}

impl Incident {
    pub(super) fn new(scope: &Scope, outage: &Outage) -> Self {
        let runs =
            outage.observations.iter().filter_map(|&index| scope.observations[index].run()).collect_vec();
        let user_count = runs.iter().filter_map(|run| run.user).unique().count();
        let what = match (runs.len(), user_count) {
            (0, _) => format!("{} were reported", count(outage.observations.len(), "fault")),
            (jobs, 0) => format!("{} failed", count(jobs, "job")),
            (jobs, users) => format!("{} of {} failed", count(jobs, "job"), count(users, "user")),
        };
        let summary = format!(
            "{what} ({}) within {} from {}.",
            scope.history.titles(&outage.signatures),
            count(((outage.to - outage.from) / MINUTE + 1) as usize, "minute"),
            scope.history.format(outage.from, "%-d %B %Y %H:%M %Z")
        );
        Self {
            from: outage.from,
            to: outage.to,
            signatures: outage.signatures.clone(),
            runs: runs.iter().map(|run| run.id).collect(),
            user_count,
            node_hours_lost: runs.iter().fold(0.0, |sum, run| sum + run.node_hours()),
            summary,
        }
    }
}

/// The window's outages, in time order.
pub fn find(scope: &Scope) -> Vec<Outage> {
    let could_be_shared = |o: &Observation| o.is_dated() && !o.domain.is_deliberate_stop();
    let failures = scope.observations.iter().filter(|o| o.at > scope.window.start() && could_be_shared(o));
    let mut by_signature = BTreeMap::<_, Vec<_>>::new();
    failures.for_each(|observation| by_signature.entry(observation.signature).or_default().push(observation));

    let times = scope.recent_runs().iter().map(|run| run.ended);
    let times = times.chain(by_signature.values().flatten().map(|observation| observation.at));
    let span = times.minmax().into_option().map_or(0.0, |(first, last)| hours(last - first));
    let tries = span.max(1.0) * by_signature.len() as f64;
    let bursts = by_signature.iter().flat_map(|(&signature, observations)| {
        bursts(observations, span, BY_CHANCE / tries).into_iter().map(move |(from, to)| (from, to, signature))
    });
    let mut outages = Vec::<Outage>::new();
    for (from, to, signature) in bursts.sorted() {
        match outages.last_mut().filter(|outage| from <= outage.to) {
            Some(outage) => {
                outage.to = outage.to.max(to);
                if !outage.signatures.contains(&signature) {
                    outage.signatures.push(signature);
                }
            }
            None => outages.push(Outage { from, to, signatures: vec![signature], observations: Vec::new() }),
        }
    }
    outages.into_iter().map(|outage| Outage { observations: victims(scope, &outage), ..outage }).collect()
}

/// The stretches in which one signature had more unrelated victims than luck would give it.
fn bursts(observations: &[&Observation], span: f64, chance_limit: f64) -> Vec<(Time, Time)> {
    let episode =
        |o: &Observation| (o.at / MOMENT, o.user(), o.user().is_none().then(|| o.touches().iter().next()));
    let episodes = observations.iter().map(|o| episode(o)).unique().count();
    let mut bursts = Vec::new();
    let mut start = 0;
    while start < observations.len() {
        let rest = &observations[start..];
        let moment = &rest[..rest.partition_point(|o| o.at <= rest[0].at + MOMENT)];
        let stands_out = |victims: usize| {
            let elsewhere = episodes.saturating_sub(victims) as f64 / (span - 1.0).max(1.0);
            let usual = elsewhere + 1.0 / span.max(24.0);
            victims >= FEWEST_VICTIMS && chance::at_least(victims, PEAK * usual) < chance_limit
        };
        if stands_out(moment.len()) && stands_out(unrelated(moment)) {
            bursts.push((moment[0].at, moment[moment.len() - 1].at));
        }
        // Larger steps through a flood of failures keep the time linear.
        start += 1 + moment.len() / 8;
    }
    bursts
}

/// How many share neither a user nor a node. One bad node or one bad program makes no incident.
fn unrelated(observations: &[&Observation]) -> usize {
    let (mut users, mut nodes) = (HashSet::new(), HashSet::new());
    let mut is_unrelated = |o: &Observation| {
        let related = o.user().is_some_and(|user| users.contains(&user))
            || o.touches().iter().any(|node| nodes.contains(&node));
        if !related {
            users.extend(o.user());
            nodes.extend(o.touches().iter());
        }
        !related
    };
    observations.iter().filter(|o| is_unrelated(o)).count()
}

/// Not every victim prints the same error. So if an outage's signatures cover most of the users who
/// failed during it, the vague errors of the others are put down to it too.
fn victims(scope: &Scope, outage: &Outage) -> Vec<usize> {
    let all = &scope.observations;
    let during = all.partition_point(|o| o.at < outage.from)..all.partition_point(|o| o.at <= outage.to);
    let is_own = |i: &usize| outage.signatures.contains(&all[*i].signature);
    let is_vague = |i: &usize| all[*i].domain.may_hide_bad_node();
    let users =
        |which: &dyn Fn(&usize) -> bool| during.clone().filter(which).unique_by(|&i| all[i].user()).count();
    let dominates = users(&is_own) >= users(&|i| is_vague(i) && !is_own(i));
    during.filter(|i| is_own(i) || dominates && is_vague(i)).collect()
}
