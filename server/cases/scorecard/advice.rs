//! Sets what we would have said beside what staff then did.

use std::collections::{BTreeSet, HashMap, HashSet};

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_findings::Component;
use rapsheet_ingest::job::EventKind;
use rapsheet_ingest::nodes::Hostlist;
use serde::Serialize;
use sqlx::PgPool;
use utoipa::ToSchema;

use super::replay::{Replay, Sighting};
use super::{Tally, hours, median};
use crate::base::error::Result;
use crate::base::paging::MAX_INNER_LIST;
use crate::base::period::Period;
use crate::cases::follow::reasons::is_planned;
use crate::cases::read::Case;
use crate::cases::{FEW_NODES, Outcome, Source};
use crate::clusters::Cluster;
use crate::nodes::Directory;

/// What staff do within this time of a finding's end is still their answer to it.
const LATEST_ANSWER: TimeDelta = TimeDelta::days(7);

#[derive(Serialize, ToSchema)]
#[schema(as = AdviceScore)]
pub struct Advice {
    /// Of all findings, those whose nodes were repaired, or whose case staff closed as confirmed.
    pub confirmed: Tally,
    /// Those whose nodes were cleared.
    pub unfounded: Tally,
    pub unknown: Tally,
    /// Of the findings whose nodes staff drained, those that were raised before.
    pub raised_before_drain: Tally,
    /// By how much those were ahead. Null for fewer than five.
    pub median_lead_hours: Option<f64>,
    /// The failed jobs that findings came to cite after they were raised.
    pub jobs_killed_after_naming: usize,
    /// Of the drains for a hardware fault, those that no finding stood before.
    pub unforeseen: Tally,
    /// The newest 1,000, as is the next list.
    pub findings: Vec<PastFinding>,
    pub unforeseen_drains: Vec<UnforeseenDrain>,
}

/// A finding, however its verdict and its nodes wavered.
#[derive(Serialize, ToSchema)]
pub struct PastFinding {
    pub hostlist: Hostlist,
    pub first_seen: DateTime<Utc>,
    /// It was raised no later than this.
    pub named_at: DateTime<Utc>,
    /// It may have stood before the period, so how soon it was raised is not known.
    pub is_older: bool,
    pub drained_at: Option<DateTime<Utc>>,
    /// Null unless it was raised before the drain.
    pub lead_hours: Option<f64>,
    pub jobs_killed_after_naming: usize,
    pub outcome: Outcome,
}

#[derive(Serialize, ToSchema)]
pub struct UnforeseenDrain {
    pub case_id: i64,
    pub hostlist: Hostlist,
    pub at: DateTime<Utc>,
}

type Nodes = BTreeSet<usize>;

/// For each node, the places of the cases or episodes that have held it.
#[derive(Default)]
struct Holding(HashMap<usize, Vec<usize>>);

impl Holding {
    fn add(&mut self, place: usize, nodes: &Nodes) {
        nodes.iter().for_each(|&node| self.0.entry(node).or_default().push(place));
    }

    fn of(&self, nodes: &Nodes) -> impl Iterator<Item = usize> + use<> {
        nodes.iter().filter_map(|node| self.0.get(node)).flatten().copied().sorted().dedup()
    }
}

/// One finding through the moments at which it stood.
struct Episode {
    nodes: Nodes,
    first_seen: DateTime<Utc>,
    last_seen: DateTime<Utc>,
    named_at: DateTime<Utc>,
    components: Vec<Component>,
    /// The first moment after the last at which it stood.
    gone_at: Option<DateTime<Utc>>,
    later_runs: HashSet<i64>,
}

/// A repair or a clearing.
struct Answer {
    id: i64,
    node: usize,
    kind: EventKind,
    at: DateTime<Utc>,
}

pub async fn of(
    db: &PgPool,
    cluster: &Cluster,
    directory: &Directory,
    period: &Period,
    replays: &[Replay],
    cases: &[Case],
) -> Result<Advice> {
    let nodes_of = |name_ids: &[i32]| -> Nodes {
        name_ids.iter().filter_map(|&id| directory.index_of_name_id(id)).collect()
    };
    let answers = sqlx::query!(
        r#"select id, name_id, kind as "kind: EventKind", at from node_events
           where cluster_id = $1 and kind in ('repaired', 'cleared') and at >= $2 order by at"#,
        cluster.id,
        period.from,
    );
    let answers = answers.fetch_all(db).await?.into_iter().filter_map(|row| {
        Some(Answer {
            id: row.id,
            node: directory.index_of_name_id(row.name_id)?,
            kind: row.kind,
            at: row.at,
        })
    });
    let answers = answers.collect_vec();
    let cases = cases.iter().map(|case| (case, nodes_of(&case.name_ids))).collect_vec();
    let mut holding = Holding::default();
    cases.iter().enumerate().for_each(|(place, (_, nodes))| holding.add(place, nodes));
    let episodes = episodes(replays, nodes_of);

    let findings = episodes.iter().rev().map(|episode| {
        let (others, own): (Vec<_>, Vec<_>) = holding
            .of(&episode.nodes)
            .map(|place| &cases[place])
            .filter(|(_, nodes)| is_alike(nodes, &episode.nodes))
            .map(|(case, _)| *case)
            .partition(|case| is_for_something_else(case, &episode.components));
        let drains = own.iter().flat_map(|case| &case.record.progress.outages).map(|outage| outage.from);
        let drains = drains.filter(|&at| episode.is_answered_at(at)).sorted().collect_vec();
        let drained_at = drains.first().copied();
        PastFinding {
            hostlist: Hostlist::fold_sorted(
                episode.nodes.iter().map(|&node| &directory.nodes()[node].scheduler_name),
            ),
            first_seen: episode.first_seen,
            named_at: episode.named_at,
            is_older: episode.first_seen < period.from && episode.named_at == replays[0].at,
            drained_at,
            lead_hours: drained_at.filter(|&at| episode.named_at < at).map(|at| hours(episode.named_at, at)),
            jobs_killed_after_naming: episode.later_runs.len(),
            outcome: episode.outcome(&own, &others, &answers),
        }
    });
    let mut findings = findings.collect_vec();

    let drains = cases
        .iter()
        .flat_map(|(case, nodes)| case.hardware_outages().map(move |outage| (case, nodes, outage.from)));
    let drains = drains.filter(|&(.., at)| period.contains(at)).collect_vec();
    let unforeseen = drains.iter().filter(|&&(case, nodes, at)| {
        let before = replays.partition_point(|replay| replay.at < at).checked_sub(1);
        let standing = before.into_iter().flat_map(|moment| replays[moment].findings.iter());
        // A larger finding is too vague to act on.
        let mut standing = standing.filter(|it| it.name_ids.len() <= FEW_NODES);
        !standing.any(|it| {
            !nodes_of(&it.name_ids).is_disjoint(nodes) && !is_for_something_else(case, &it.components)
        })
    });
    let unforeseen = unforeseen.map(|&(case, _, at)| UnforeseenDrain {
        case_id: case.id,
        hostlist: case.hostlist.clone(),
        at,
    });
    let mut unforeseen = unforeseen.sorted_by_key(|drain| drain.at).rev().collect_vec();

    let with =
        |outcome| Tally::new(findings.iter().filter(|it| it.outcome == outcome).count(), findings.len());
    let leads = findings.iter().filter_map(|finding| finding.lead_hours).collect_vec();
    Ok(Advice {
        confirmed: with(Outcome::Confirmed),
        unfounded: with(Outcome::Unfounded),
        unknown: with(Outcome::Unknown),
        raised_before_drain: Tally::new(
            leads.len(),
            findings.iter().filter(|it| it.drained_at.is_some()).count(),
        ),
        median_lead_hours: median(leads),
        jobs_killed_after_naming: episodes.iter().flat_map(|episode| &episode.later_runs).unique().count(),
        unforeseen: Tally::new(unforeseen.len(), drains.len()),
        findings: findings.drain(..).take(MAX_INNER_LIST).collect(),
        unforeseen_drains: unforeseen.drain(..).take(MAX_INNER_LIST).collect(),
    })
}

/// Whether staff opened it by a drain for planned work, or for other hardware than a finding's.
fn is_for_something_else(case: &Case, components: &[Component]) -> bool {
    let record = &case.record;
    record.source == Source::Event
        && record.evidence.is_none()
        && (is_planned(&record.reason)
            || Component::differ(Component::named_in(&record.reason), components.iter().copied()))
}

/// Two groups of a few nodes that overlap, or two larger ones that mostly do.
fn is_alike(a: &Nodes, b: &Nodes) -> bool {
    let larger = a.len().max(b.len());
    match larger <= FEW_NODES {
        true => !a.is_disjoint(b),
        false => 2 * a.len().min(b.len()) > larger && 2 * a.intersection(b).count() > larger,
    }
}

/// The findings in the order of their naming.
fn episodes(replays: &[Replay], nodes_of: impl Fn(&[i32]) -> Nodes) -> Vec<Episode> {
    let mut episodes = Vec::<Episode>::new();
    let mut holding = Holding::default();
    for replay in replays {
        let sightings = replay.findings.iter().map(|it| (it, nodes_of(&it.name_ids))).collect_vec();
        let pairs = sightings.iter().enumerate().flat_map(|(index, (sighting, nodes))| {
            let fits = holding.of(nodes).map(|place| (place, &episodes[place]));
            fits.filter_map(move |(place, episode)| Some((episode.fit(sighting, nodes)?, place, index)))
        });
        // The best fits go first, so that an offender within a region does not pass for the region.
        let (mut place_of, mut seen) = (HashMap::new(), HashSet::new());
        for (_, place, index) in pairs.sorted().rev() {
            if !place_of.contains_key(&index) && seen.insert(place) {
                place_of.insert(index, place);
            }
        }
        for (_, episode) in episodes.iter_mut().enumerate().filter(|(place, _)| !seen.contains(place)) {
            episode.gone_at.get_or_insert(replay.at);
        }
        for (index, (sighting, nodes)) in sightings.into_iter().enumerate() {
            let place = place_of.get(&index).copied().unwrap_or(episodes.len());
            if episodes.get(place).is_none_or(|episode| episode.nodes != nodes) {
                holding.add(place, &nodes);
            }
            match episodes.get_mut(place) {
                Some(episode) => episode.go_on(sighting, nodes, replay.at),
                None => episodes.push(Episode {
                    nodes,
                    first_seen: sighting.first_seen,
                    last_seen: sighting.last_seen,
                    named_at: replay.at,
                    components: sighting.components.clone(),
                    gone_at: None,
                    later_runs: HashSet::new(),
                }),
            }
        }
    }
    episodes
}

impl Episode {
    /// The percentage of their nodes that they share, if this may be the same finding.
    fn fit(&self, sighting: &Sighting, nodes: &Nodes) -> Option<usize> {
        let shared = self.nodes.intersection(nodes).count();
        (shared > 0 && sighting.first_seen <= self.last_seen)
            .then(|| 100 * shared / nodes.len().max(self.nodes.len()))
    }

    fn go_on(&mut self, sighting: &Sighting, nodes: Nodes, at: DateTime<Utc>) {
        // A large group that held the node had not named it yet.
        if self.nodes.len() > FEW_NODES && nodes.len() <= FEW_NODES {
            self.named_at = at;
            self.later_runs.clear();
        }
        (self.nodes, self.last_seen, self.gone_at) = (nodes, sighting.last_seen, None);
        self.components.clone_from(&sighting.components);
        let later = sighting.runs.iter().filter(|&&(_, ended)| ended > self.named_at);
        self.later_runs.extend(later.map(|&(run, _)| run));
    }

    fn is_answered_at(&self, at: DateTime<Utc>) -> bool {
        self.first_seen <= at && self.gone_at.is_none_or(|gone| at <= gone + LATEST_ANSWER)
    }

    /// That of its case, where it had one. Imported history has only the events.
    fn outcome(&self, cases: &[&Case], others: &[&Case], answers: &[Answer]) -> Outcome {
        let is_its_own = |case: &&&Case| {
            let evidence = case.record.evidence.as_ref();
            evidence.is_some_and(|it| it.first_seen <= self.last_seen && self.first_seen <= it.last_seen)
        };
        if let Some(outcome) = cases.iter().filter(is_its_own).find_map(|case| case.outcome) {
            return outcome;
        }
        let answers = answers.iter().filter(|it| self.nodes.contains(&it.node) && self.is_answered_at(it.at));
        let answers = answers.filter(|it| !others.iter().any(|case| case.has_event(it.id)));
        let firsts = answers.unique_by(|answer| answer.node).counts_by(|answer| answer.kind);
        let [repaired, cleared] =
            [EventKind::Repaired, EventKind::Cleared].map(|kind| firsts.get(&kind).copied().unwrap_or(0));
        match self.nodes.len() {
            size if repaired > 0 && (size <= FEW_NODES || 2 * repaired > size) => Outcome::Confirmed,
            size if cleared == size => Outcome::Unfounded,
            _ => Outcome::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use sqlx::types::Json;

    use super::*;

    /// Each finding's first node, size and day of naming, given the ranges of nodes that stood on each day.
    fn check(days: &[&[(i32, i32)]], expected: &[(usize, usize, i64)]) {
        let time = |day| DateTime::UNIX_EPOCH + TimeDelta::days(day);
        let replays = (0..).zip(days).map(|(day, ranges)| {
            let sighting = |&(first, last)| Sighting {
                name_ids: (first..=last).collect(),
                first_seen: time(0),
                last_seen: time(day),
                components: Vec::new(),
                runs: Vec::new(),
            };
            Replay { at: time(day), findings: Json(ranges.iter().map(sighting).collect()) }
        });
        let found = episodes(&replays.collect_vec(), |ids| ids.iter().map(|&id| id as usize).collect());
        let found = found
            .iter()
            .map(|it| (*it.nodes.first().unwrap(), it.nodes.len(), (it.named_at - time(0)).num_days()));
        assert_eq!(found.collect_vec(), expected);
    }

    #[test]
    fn a_finding_counts_once_however_it_narrows_or_wavers() {
        check(&[&[(1, 40)], &[(5, 18)], &[(7, 8)], &[(7, 7)]], &[(7, 1, 2)]);
        check(&[&[(3, 3)], &[], &[(3, 3)]], &[(3, 1, 0)]);
        check(&[&[(1, 40)], &[(3, 3), (1, 40)]], &[(1, 40, 0), (3, 1, 1)]);
    }
}
