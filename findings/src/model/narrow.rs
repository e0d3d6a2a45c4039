//! Whether an episode of many nodes is really that of a few.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::parts::Level;
use super::timeline::{LEAD_IN, Timeline, exposure_within};
use super::{Episode, Evidence, Kind, LARGEST_GROUP, Mode, PartKind};
use crate::NodeSet;
use crate::history::hours;

/// How much better, in log odds, some of the nodes must explain it.
const MARGIN: f64 = 1.0;
/// Nodes that only stand together are less often all bad than some of them are.
const MARGIN_IN_A_PLACE: f64 = -3.5;
/// With fewer victims than this, a node among others that fail shows no fault of its own.
const OWN_VICTIMS: usize = 3;
const MOST_NODES: usize = 256;

/// What is not yet put down to a chosen node.
#[derive(Default, Clone)]
struct Open {
    victims: Vec<usize>,
    victim_count: f64,
    exposure: f64,
}

/// The part's nodes, or those of them that the victims follow. None if they are so few that each should be
/// judged alone.
pub fn nodes_at_fault(evidence: &Evidence, episode: &Episode, timeline: &Timeline) -> Option<NodeSet> {
    let (scope, part, mode) = (evidence.scope, &evidence.parts[episode.part], episode.mode);
    let victims = episode.cited();
    let victims = victims.filter(|victim| !evidence.symptoms[victim.symptom].is_repeat).collect_vec();
    let symptom = |victim: usize| &evidence.symptoms[victims[victim].symptom];
    let last = victims.len().checked_sub(1)?;
    let stretch = symptom(0).at - LEAD_IN..symptom(last).at + 1;
    // A death at launch is a trial too, which `exposure_within` leaves out.
    let own_trial = if mode == Mode::AtLaunch { 1.0 } else { 0.0 };
    let exposure = |run: u32| {
        if scope.sees_fleet { exposure_within(scope.runs[run as usize], mode, &stretch) } else { 0.0 }
    };
    let node_count = if part.kind == PartKind::Cluster { scope.fleet_size } else { part.nodes.len() } as f64;
    let unseen = if mode == Mode::WhileRunning {
        timeline.unseen_jobs * hours(stretch.end - stretch.start)
    } else {
        0.0
    };

    let suspects = |victim: usize| match symptom(victim).run {
        Some(run) if mode == Mode::OnLinks => &scope.runs[run].nodes,
        _ => scope.observations[symptom(victim).observation].touches(),
    };
    let mut open = FxHashMap::<usize, Open>::default();
    for victim in 0..victims.len() {
        for node in suspects(victim).iter().filter(|&node| part.nodes.contains(node)) {
            let open = open.entry(node).or_default();
            open.victims.push(victim);
            open.victim_count += 1.0;
        }
    }
    for (&node, open) in &mut open {
        open.exposure =
            evidence.parts[node].runs.iter().map(|&run| exposure(run)).sum::<f64>() + unseen / node_count;
    }
    // Few as they are, they are all that is known to have been tried.
    if part.kind == PartKind::Cluster && (1..=3).contains(&open.len()) && node_count > 2.0 * open.len() as f64
    {
        return None;
    }
    let before = open.clone();
    let count = victims.len() as f64;
    let whole_rate =
        count / (part.runs.iter().map(|&run| exposure(run)).sum::<f64>() + unseen + own_trial * count);

    // A change, or a switch by its links, acts on all of its nodes. Of those that only stand together, it has to be shown.
    let acts_on_all = match &part.kind {
        PartKind::Place(place) => place.level == Level::Switch && mode == Mode::OnLinks,
        kind => *kind != PartKind::Cluster,
    };
    let margin = if acts_on_all || part.kind == PartKind::Cluster { MARGIN } else { MARGIN_IN_A_PLACE };
    let (mut chosen, mut best) = (Vec::new(), (margin, 0, FxHashMap::default()));
    let (mut taken_victims, mut taken_runs) = (FxHashSet::default(), FxHashSet::default());
    // What it costs to leave a victim to chance.
    let surprise = |victim: usize| -(1.0 - victims[victim].share.min(0.999)).ln();
    let mut left_out: f64 = (0..victims.len()).map(surprise).sum();
    let (mut taken_exposure, mut ways, mut named_gain) = (0.0, 0.0, 0.0);
    while chosen.len() < MOST_NODES.min(node_count as usize / 2) {
        let excess = |open: &Open| {
            let expected = whole_rate * (open.exposure + own_trial * open.victim_count).max(1e-6);
            open.victim_count * (open.victim_count / expected).ln()
        };
        let with_victims = open.iter().filter(|(_, open)| open.victim_count > 0.0);
        let Some((&node, _)) =
            with_victims.max_by(|a, b| excess(a.1).total_cmp(&excess(b.1)).then(b.0.cmp(a.0)))
        else {
            break;
        };
        let taken = open.remove(&node)?;
        chosen.push(node);
        taken_exposure += taken.exposure.max(0.0);
        ways += ((node_count + 1.0) / chosen.len() as f64 - 1.0).ln();
        for &victim in taken.victims.iter().filter(|&&victim| taken_victims.insert(victim)) {
            left_out -= surprise(victim);
            suspects(victim)
                .iter()
                .for_each(|other| _ = open.entry(other).and_modify(|open| open.victim_count -= 1.0));
            if let Some(run) = symptom(victim).run
                && (symptom(victim).kind == Kind::Hardware
                    || (mode == Mode::AtLaunch && evidence.singles_out(symptom(victim)).is_some()))
            {
                let inside = |nodes: &NodeSet| nodes.shared_with(&part.nodes).max(1) as f64;
                named_gain += (inside(&scope.runs[run].nodes) / inside(suspects(victim))).ln();
            }
        }
        for &run in
            evidence.parts[node].runs.iter().filter(|&&run| exposure(run) > 0.0 && taken_runs.insert(run))
        {
            for other in scope.runs[run as usize].nodes.iter() {
                open.entry(other).and_modify(|open| open.exposure -= exposure(run));
            }
        }
        let covered = taken_victims.len() as f64;
        let rate = covered / (taken_exposure + own_trial * covered).max(1e-6);
        let gain = covered * (rate / whole_rate).ln() + named_gain + (count - covered) - left_out - ways;
        if gain > best.0 {
            best = (gain, chosen.len(), open.clone());
        }
    }
    let (_, size, left) = best;
    // Nodes of one place that lost a job or two each have not each got a fault of their own.
    let fell_together =
        mode == Mode::WhileRunning && part.kind != PartKind::Cluster && victims.len() < OWN_VICTIMS * size;
    match size {
        0 => Some(part.nodes.clone()),
        _ if size <= 2 || (size <= LARGEST_GROUP && mode != Mode::OnLinks && !fell_together) => None,
        // What is known to be shared says more than a guess at its nodes.
        _ if acts_on_all || (part.kind == PartKind::Cluster && mode == Mode::WhileRunning) => {
            Some(part.nodes.clone())
        }
        _ => {
            // Nodes that nearly always ran with the chosen ones cannot be told from them.
            let twins = left.iter().filter(|(node, open)| open.exposure < 0.1 * before[node].exposure);
            Some(chosen[..size].iter().copied().chain(twins.map(|(&node, _)| node)).collect())
        }
    }
}

/// Gives up the victims that a few nodes' own episodes explain better, and says whether there were any. It weighs
/// the episode alone, against those nodes with what is left of it, and against nodes in its place. A node that
/// has most of the victims is judged first in any case.
pub fn give_way(evidence: &Evidence, episode: &mut Episode, others: &[Episode]) -> bool {
    let mut gains: FxHashMap<_, _> =
        episode.victims.iter().map(|victim| (victim.symptom, victim.gain)).collect();
    let of_nodes = others.iter().filter(|other| {
        other.part < evidence.scope.node_count() && other.score > 0.0 && other.cited().count() >= OWN_VICTIMS
    });
    let mut claimed = FxHashSet::default();
    // Each node's score, what the episode has from its victims, and those victims.
    let claims = of_nodes.sorted_by(|a, b| b.score.total_cmp(&a.score)).filter_map(|other| {
        let lost = other.cited().filter(|victim| claimed.contains(&victim.symptom));
        let score = other.score - lost.map(|victim| victim.gain).sum::<f64>();
        let victims =
            other.cited().map(|victim| victim.symptom).filter(|it| gains.contains_key(it)).collect_vec();
        (score > 0.0 && !victims.is_empty()).then(|| {
            claimed.extend(other.cited().map(|victim| victim.symptom));
            let is_within = 2 * victims.len() > other.cited().count();
            (score, victims.iter().filter_map(|it| gains.remove(it)).sum::<f64>(), is_within, victims)
        })
    });
    let claims = claims.collect_vec();
    let within = claims.iter().filter(|claim| claim.2).collect_vec();
    if (1..=LARGEST_GROUP).contains(&within.len())
        && within.iter().map(|claim| claim.0).sum::<f64>() > episode.score
    {
        episode.victims.clear();
        return true;
    }
    let cited = episode.cited().count();
    let better = claims.iter().filter(|claim| claim.0 > claim.1 || 2 * claim.3.len() > cited).collect_vec();
    if better.is_empty() || better.len() > LARGEST_GROUP {
        return false;
    }
    let theirs: FxHashSet<_> = better.iter().flat_map(|claim| &claim.3).collect();
    episode.victims.retain(|victim| !theirs.contains(&victim.symptom));
    episode.score -= better.iter().map(|claim| claim.1).sum::<f64>();
    true
}
