//! Sets what we would have said beside what staff then did.

use std::collections::{BTreeSet, HashSet};

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::EventKind;
use rapsheet_ingest::nodes::Hostlist;
use serde::Serialize;
use sqlx::PgPool;
use utoipa::ToSchema;

use super::replay::Replay;
use super::{Tally, hours, median};
use crate::base::error::Result;
use crate::base::paging::MAX_INNER_LIST;
use crate::base::period::Period;
use crate::cases::read::Case;
use crate::cases::{FEW_NODES, Outcome};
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

/// One finding through the moments at which it stood.
struct Episode {
    nodes: Nodes,
    first_seen: DateTime<Utc>,
    last_seen: DateTime<Utc>,
    named_at: DateTime<Utc>,
    /// The first moment after the last at which it stood.
    gone_at: Option<DateTime<Utc>>,
    later_runs: HashSet<i64>,
}

/// A repair or a clearing.
struct Answer {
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
        r#"select name_id, kind as "kind: EventKind", at from node_events
           where cluster_id = $1 and kind in ('repaired', 'cleared') and at >= $2 order by at"#,
        cluster.id,
        period.from,
    );
    let answers = answers.fetch_all(db).await?.into_iter().filter_map(|row| {
        Some(Answer { node: directory.index_of_name_id(row.name_id)?, kind: row.kind, at: row.at })
    });
    let answers = answers.collect_vec();
    let cases = cases.iter().map(|case| (case, nodes_of(&case.name_ids))).collect_vec();
    let (episodes, standing) = episodes(replays, nodes_of);

    let findings = episodes.iter().rev().map(|episode| {
        let own = cases
            .iter()
            .filter(|(_, nodes)| is_alike(nodes, &episode.nodes))
            .map(|(case, _)| *case)
            .collect_vec();
        let drains = own.iter().flat_map(|case| &case.record.progress.outages).map(|outage| outage.from);
        let drains = drains.filter(|&at| episode.is_answered_at(at)).sorted().collect_vec();
        let drained_at = drains.first().copied();
        PastFinding {
            hostlist: Hostlist::fold_sorted(
                episode.nodes.iter().map(|&node| &directory.nodes()[node].scheduler_name),
            ),
            first_seen: episode.first_seen,
            named_at: episode.named_at,
            drained_at,
            lead_hours: drained_at.filter(|&at| episode.named_at < at).map(|at| hours(episode.named_at, at)),
            jobs_killed_after_naming: episode.later_runs.len(),
            outcome: episode.outcome(&own, &answers),
        }
    });
    let mut findings = findings.collect_vec();

    let drains = cases
        .iter()
        .flat_map(|(case, nodes)| case.hardware_outages().map(move |outage| (case, nodes, outage.from)));
    let drains = drains.filter(|&(.., at)| period.contains(at)).collect_vec();
    let unforeseen = drains.iter().filter(|&&(_, nodes, at)| {
        let before = replays.partition_point(|replay| replay.at < at).checked_sub(1);
        before.is_none_or(|moment| standing[moment].is_disjoint(nodes))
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

/// Two groups of a few nodes that overlap, or two larger ones that mostly do.
fn is_alike(a: &Nodes, b: &Nodes) -> bool {
    let larger = a.len().max(b.len());
    match larger <= FEW_NODES {
        true => !a.is_disjoint(b),
        false => 2 * a.len().min(b.len()) > larger && 2 * a.intersection(b).count() > larger,
    }
}

/// The findings in the order of their naming, and for each moment the nodes that were named closely enough to act on.
fn episodes(replays: &[Replay], nodes_of: impl Fn(&[i32]) -> Nodes) -> (Vec<Episode>, Vec<Nodes>) {
    let (mut episodes, mut standing) = (Vec::<Episode>::new(), Vec::new());
    for replay in replays {
        let (mut seen, mut named) = (HashSet::new(), Nodes::new());
        for sighting in replay.findings.iter() {
            let nodes = nodes_of(&sighting.name_ids);
            named.extend(nodes.iter().filter(|_| nodes.len() <= FEW_NODES));
            let continues = |(place, episode): &(usize, &Episode)| {
                !seen.contains(place)
                    && sighting.first_seen <= episode.last_seen
                    && is_alike(&episode.nodes, &nodes)
            };
            let place =
                episodes.iter().enumerate().rfind(continues).map(|(place, _)| place).unwrap_or_else(|| {
                    episodes.push(Episode {
                        nodes: Nodes::new(),
                        first_seen: sighting.first_seen,
                        last_seen: sighting.last_seen,
                        named_at: replay.at,
                        gone_at: None,
                        later_runs: HashSet::new(),
                    });
                    episodes.len() - 1
                });
            seen.insert(place);
            let episode = &mut episodes[place];
            (episode.nodes, episode.last_seen, episode.gone_at) = (nodes, sighting.last_seen, None);
            let later = sighting.runs.iter().filter(|&&(_, at)| at > episode.named_at);
            episode.later_runs.extend(later.map(|&(run, _)| run));
        }
        for (_, episode) in episodes.iter_mut().enumerate().filter(|(place, _)| !seen.contains(place)) {
            episode.gone_at.get_or_insert(replay.at);
        }
        standing.push(named);
    }
    (episodes, standing)
}

impl Episode {
    fn is_answered_at(&self, at: DateTime<Utc>) -> bool {
        self.first_seen <= at && self.gone_at.is_none_or(|gone| at <= gone + LATEST_ANSWER)
    }

    /// That of its case, where it had one. Imported history has only the events.
    fn outcome(&self, cases: &[&Case], answers: &[Answer]) -> Outcome {
        let is_its_own = |case: &&&Case| {
            let evidence = case.record.evidence.as_ref();
            evidence.is_some_and(|it| it.first_seen <= self.last_seen && self.first_seen <= it.last_seen)
        };
        if let Some(outcome) = cases.iter().filter(is_its_own).find_map(|case| case.outcome) {
            return outcome;
        }
        let answers = answers.iter().filter(|it| self.nodes.contains(&it.node) && self.is_answered_at(it.at));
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
