//! Accepts the strongest episode, takes its victims from all the others, and looks again.

use std::collections::HashSet;

use itertools::Itertools;
use rapsheet_ingest::job::EventKind;
use rustc_hash::FxHashMap;

use super::contested::Contested;
use super::controls::Chance;
use super::fault::Errors;
use super::parts::Part;
use super::scan::Scan;
use super::timeline::{Exposed, Timeline};
use super::{
    Controls, Episode, Evidence, Explanation, Kind, LARGEST_GROUP, PartKind, Victim, narrow, users, votes,
};
use crate::history::Time;
use crate::{NodeSet, threads};

/// Even in a small cluster most nodes are sound.
const SMALLEST_FLEET: usize = 50;
/// Bad nodes beyond doubt show that they are less rare here, up to one in this many.
const MOST_EXPECTED: usize = 50;
/// Added to the log odds of each node of a cluster that is known only from the logs that someone chose to send.
const PASTED_FOR_A_REASON: f64 = 3.25;
const BEYOND_DOUBT: f64 = 5.0;
/// Below these log odds an episode is not worth a second look, and below these it explains nothing.
const WORTH_A_LOOK: f64 = -4.0;
const PLAUSIBLE: f64 = -1.0;
/// How much a closer look at the rates may add to the score of a weak episode.
const ROUGHNESS: f64 = 2.0;
/// The model is too sure of which rival is the bad one, so their log odds are multiplied by this.
const FLATTENING: f64 = 0.8;
/// A group holds this share of the suspicion if it can, and never less than `LEAST_COVERAGE`.
const COVERAGE: f64 = 0.95;
const LEAST_COVERAGE: f64 = 0.6;
/// Parts that were far from an episode are looked at again only once a kind of error is down to this share.
const NOTICEABLY_FEWER: f64 = 0.98;
/// The score that each round asks for. Weak episodes wait until the strong ones no longer blur the rates.
const ROUNDS: [f64; 4] = [BEYOND_DOUBT, BEYOND_DOUBT, 1.0, WORTH_A_LOOK];

struct Search<'a> {
    evidence: &'a Evidence<'a>,
    controls: Controls<'a>,
    timelines: Vec<Option<Timeline>>,
    repairs: FxHashMap<usize, Vec<Time>>,
    head_share: f64,
    nameless: Errors,
    /// How long a sample of the runs lasted, in order.
    durations: Vec<Time>,
    explanations: Vec<Explanation>,
    sure_nodes: HashSet<usize>,
    contested: Contested,
}

/// The explanations, in the order in which they won.
pub fn explain(evidence: &Evidence) -> Vec<Explanation> {
    let mut search = Search::new(evidence);
    let mut rarer: HashSet<_> = evidence.symptoms.iter().map(|symptom| symptom.kind).collect();
    let mut changed = HashSet::new();
    let mut is_near = vec![false; evidence.parts.len()];
    let mut candidates = Vec::<Episode>::new();
    for least in ROUNDS {
        // Without the victims of the last round, errors of their kinds are rarer than they seemed.
        let may_rise =
            |&part: &usize| search.has_open_symptoms(part, if is_near[part] { &changed } else { &rarer });
        let again = (0..evidence.parts.len()).filter(may_rise).collect_vec();
        // A relapse rests on victims that are explained by now, so it cannot be found again.
        candidates.retain(|episode| episode.is_relapse || again.binary_search(&episode.part).is_err());
        for (episodes, &part) in threads::map(&again, |&part| search.episodes(part)).into_iter().zip(&again) {
            is_near[part] = episodes.is_some();
            candidates.extend(episodes.into_iter().flatten());
        }
        let before = search.controls.usual_counts();
        changed = search.accept_best(&mut candidates, least);
        let after = search.controls.usual_counts();
        rarer = changed
            .iter()
            .copied()
            .filter(|&kind| after[kind as usize] < NOTICEABLY_FEWER * before[kind as usize])
            .collect();
    }
    search.explanations
}

impl<'a> Search<'a> {
    fn new(evidence: &'a Evidence<'a>) -> Self {
        let scope = evidence.scope;
        let symptoms =
            || evidence.symptoms.iter().map(|symptom| (symptom, &scope.observations[symptom.observation]));
        let hardware = symptoms().filter(|(_, observation)| observation.is_hardware());
        let (all, unseen) = hardware.fold((0.0, 0.0), |(all, unseen), (symptom, _)| {
            (all + 1.0, unseen + if symptom.run.is_none() { 1.0 } else { 0.0 })
        });
        let unseen_share = if scope.sees_fleet { unseen / f64::max(all, 1.0) } else { 1.0 };
        let (mut named, mut heads) = (2.0, 1.0);
        for (symptom, observation) in symptoms().filter(|(s, _)| s.kind != Kind::Hardware && !s.is_repeat) {
            if let (Some(failed), Some(origin), Some(_)) =
                (observation.failed_run(), observation.origin.only(), symptom.run)
                && failed.run.nodes.len() > 2
            {
                named += 1.0;
                heads += if failed.failure.head == Some(origin) { 1.0 } else { 0.0 };
            }
        }
        let mut repairs = FxHashMap::<_, Vec<_>>::default();
        for event in scope.events.iter().filter(|event| event.kind == EventKind::Repaired) {
            repairs.entry(event.node).or_default().push(event.at);
        }
        let timelines = || {
            let runs = scope.runs.iter().map(|run| Exposed::new(run)).collect_vec();
            let timeline = |part: &Part| {
                (part.symptoms.len() >= 2).then(|| Timeline::new(evidence, part, &runs, unseen_share))
            };
            evidence.parts.iter().map(timeline).collect()
        };
        let (timelines, controls) = threads::both(timelines, || Controls::new(evidence));
        let sample = scope.runs.iter().step_by(scope.runs.len() / 1000 + 1);
        Self {
            evidence,
            controls,
            timelines,
            repairs,
            head_share: heads / named,
            nameless: Errors::nameless(&evidence.symptoms),
            durations: sample.map(|run| run.times.duration()).sorted().collect(),
            explanations: Vec::new(),
            sure_nodes: HashSet::new(),
            contested: Contested::default(),
        }
    }

    fn has_open_symptoms(&self, part: usize, kinds: &HashSet<Kind>) -> bool {
        self.controls
            .open_symptoms(&self.evidence.parts[part])
            .any(|symptom| kinds.contains(&self.evidence.symptoms[symptom].kind))
    }

    /// None if it is not worth a closer look.
    fn episodes(&self, index: usize) -> Option<Vec<Episode>> {
        let (evidence, part, is_explained) =
            (self.evidence, &self.evidence.parts[index], &self.controls.is_explained);
        let timeline = self.timelines[index].as_ref()?;
        let scan = |chances| Scan {
            evidence,
            index,
            part,
            timeline,
            votes: votes::of(
                evidence,
                part,
                self.allow_for_running_jobs(part, chances),
                is_explained,
                self.head_share,
            ),
            repairs: self.repairs.get(&index).map_or(&[], Vec::as_slice),
            prior: self.prior(part),
            nameless: &self.nameless,
        };
        if !scan(self.controls.rough_chances(part, timeline)).reaches(WORTH_A_LOOK - ROUGHNESS) {
            return None;
        }
        Some(scan(self.controls.chances(part, timeline)).episodes(WORTH_A_LOOK))
    }

    /// The log chance that this part has a fault at some time in the window.
    fn prior(&self, part: &Part) -> f64 {
        let fleet = self.evidence.scope.fleet_size.max(SMALLEST_FLEET) as f64;
        match part.kind {
            PartKind::Node(_) if !self.evidence.scope.knows_fleet_size => PASTED_FOR_A_REASON - fleet.ln(),
            PartKind::Node(_) => -fleet.ln(),
            PartKind::Place(_) => (0.1 * (part.nodes.len() as f64 / fleet).min(0.1)).ln(),
            PartKind::Change(_) => 0.02_f64.ln(),
            PartKind::Cluster => 0.1_f64.ln(),
        }
    }

    /// Of the newest jobs, those that live are not known yet, so failures seem to abound. On a single node
    /// few can be hidden, and a black hole cannot wait.
    fn allow_for_running_jobs(&self, part: &Part, mut chances: Vec<Chance>) -> Vec<Chance> {
        if matches!(part.kind, PartKind::Node(_)) || !self.evidence.scope.sees_all_work {
            return chances;
        }
        for (&symptom, chance) in part.symptoms.iter().zip(&mut chances) {
            let since = self.evidence.scope.window.to - self.evidence.symptoms[symptom as usize].at;
            let known = self.durations.partition_point(|&duration| duration <= since) as f64
                / self.durations.len() as f64;
            chance.so_far /= known.max(0.05);
        }
        chances
    }

    /// Returns the kinds of the symptoms that it has explained.
    fn accept_best(&mut self, candidates: &mut Vec<Episode>, least: f64) -> HashSet<Kind> {
        let mut changed = HashSet::new();
        while let Some(best) = candidates.iter().position_max_by(|a, b| a.score.total_cmp(&b.score))
            && candidates[best].score >= least
        {
            let mut episode = candidates.swap_remove(best);
            if episode.part >= self.evidence.scope.node_count()
                && narrow::give_way(self.evidence, &mut episode, candidates)
            {
                // It waits for its turn again, behind the nodes that are now stronger.
                candidates.push(episode);
                continue;
            }
            let Some(explanation) = self.against_rivals(episode, candidates) else { continue };
            let kinds = explanation.episode.cited().map(|it| self.evidence.symptoms[it.symptom].kind);
            changed.extend(kinds);
            self.accept(explanation, candidates);
            candidates.retain_mut(|other| {
                let taken = other.victims.extract_if(.., |victim| self.controls.is_explained[victim.symptom]);
                other.score -= taken.map(|victim| victim.gain.max(0.0)).sum::<f64>();
                other.score >= WORTH_A_LOOK
            });
        }
        changed
    }

    fn accept(&mut self, explanation: Explanation, candidates: &mut Vec<Episode>) {
        let part = explanation.episode.part;
        // A group whose likeliest node is known to be bad accuses the others of nothing.
        let is_known = explanation.nodes.len() > 1 && self.sure_nodes.contains(&part);
        let is_new = !is_known && !self.contested.lead_back(&explanation, &self.explanations);
        let is_sure = is_new && explanation.log_odds >= BEYOND_DOUBT;
        for Victim { symptom, .. } in explanation.episode.cited() {
            if let Some(holder) = self.contested.close(*symptom).filter(|_| is_sure) {
                self.explanations[holder].episode.victims.retain(|victim| victim.symptom != *symptom);
            }
        }
        if is_sure && part < self.evidence.scope.node_count() {
            self.sure_nodes.insert(part);
            self.contested.open(self.evidence, &explanation, self.explanations.len());
        }
        let (open, settled): (Vec<Victim>, Vec<_>) =
            explanation.episode.cited().partition(|victim| self.contested.holder(victim.symptom).is_some());
        for victim in settled {
            // A doubtful explanation leaves the rates as they are.
            self.controls.explain_away(victim.symptom, if is_sure || !is_new { victim.share } else { 0.0 });
        }
        self.explanations.extend(is_new.then_some(explanation));
        // The node competes for what it has left open.
        if !open.is_empty() {
            candidates.retain(|other| other.part != part || other.is_relapse);
            candidates.extend(self.episodes(part).into_iter().flatten());
        }
    }

    fn nodes_at_fault(&self, episode: &Episode) -> Option<NodeSet> {
        narrow::nodes_at_fault(self.evidence, episode, self.timelines[episode.part].as_ref()?)
    }

    /// None if it is too weak, or if a few nodes or users explain its victims better.
    fn against_rivals(&self, episode: Episode, others: &[Episode]) -> Option<Explanation> {
        let (evidence, part) = (self.evidence, &self.evidence.parts[episode.part]);
        episode.cited().next()?;
        let unseen_jobs = self.timelines[episode.part].as_ref()?.unseen_jobs;
        let cited = || episode.cited();
        let own_gain: f64 = cited().map(|victim| victim.gain).sum();
        // A rival explains the same failures, and would fall without them.
        let is_rival = |other: &&Episode| {
            let shared = cited().filter_map(|victim| {
                let theirs =
                    other.victims.binary_search_by_key(&victim.symptom, |theirs| theirs.symptom).ok()?;
                Some((victim.gain, other.victims[theirs].gain))
            });
            let (ours, theirs) = shared.fold((0.0, 0.0), |sums, gains| (sums.0 + gains.0, sums.1 + gains.1));
            2.0 * ours >= own_gain && other.score - theirs < 0.0
        };
        // Several bad nodes also make their part look bad, which must not cast doubt on any of them.
        let is_tenable = |other: &&Episode| {
            other.part < evidence.scope.node_count()
                || other.score < episode.score - BEYOND_DOUBT
                || self.nodes_at_fault(other).is_some()
        };
        let rivals = others.iter().filter(is_rival).filter(is_tenable);
        let rivals = rivals.map(|other| (other.part, other.score - episode.score));
        let rivals = rivals
            .chain([(episode.part, 0.0)])
            .sorted_by(|a, b| b.1.total_cmp(&a.1))
            .unique_by(|rival| rival.0);
        let rivals = rivals.collect_vec();

        let scope = evidence.scope;
        let expected = (1 + self.sure_nodes.len()).min(scope.fleet_size.div_ceil(MOST_EXPECTED)) as f64;
        let is_node = |rival: &&(usize, f64)| rival.0 < scope.node_count();
        let of_any_node = rivals.iter().filter(is_node).map(|rival| rival.1.exp()).sum::<f64>();
        let is_of_a_node = matches!(part.kind, PartKind::Node(_));
        let log_odds = episode.score + if is_of_a_node { (of_any_node * expected).ln() } else { 0.0 };
        if log_odds < PLAUSIBLE || users::explain_it(evidence, &episode) {
            return None;
        }

        if !is_of_a_node {
            let is_smaller = |rival: &&(usize, f64)| evidence.parts[rival.0].nodes.len() < part.nodes.len();
            let of_smaller_parts: f64 = rivals.iter().filter(is_smaller).map(|rival| rival.1.exp()).sum();
            if of_smaller_parts > 0.1 {
                return None;
            }
            let nodes = self.nodes_at_fault(&episode)?;
            return Some(Explanation {
                log_odds,
                episode,
                nodes,
                coverage: 1.0,
                alternatives: Vec::new(),
                unseen_jobs,
            });
        }
        let total: f64 = rivals.iter().map(|rival| (FLATTENING * rival.1).exp()).sum();
        let shares =
            rivals.iter().filter(is_node).map(|&(node, score)| (node, (FLATTENING * score).exp() / total));
        let alternatives = fewest(shares.collect());
        Some(Explanation {
            episode,
            log_odds,
            nodes: alternatives.iter().map(|alternative| alternative.0).collect(),
            coverage: alternatives.iter().map(|alternative| alternative.1).sum(),
            alternatives,
            unseen_jobs,
        })
    }
}

/// The fewest nodes that hold most of the suspicion. Those that the evidence cannot tell apart stay together.
fn fewest(mut shares: Vec<(usize, f64)>) -> Vec<(usize, f64)> {
    let all: f64 = shares.iter().map(|share| share.1).sum();
    let ties = shares.chunk_by(|a, b| b.1 >= a.1 * 0.99);
    let cuts = ties.scan((0, 0.0), |(size, coverage), tie| {
        *size += tie.len();
        *coverage += tie.iter().map(|share| share.1).sum::<f64>() / all;
        Some((*size, *coverage))
    });
    let cuts = cuts.take_while_inclusive(|cut| cut.1 < COVERAGE).collect_vec();
    let small = cuts.iter().rfind(|cut| cut.0 <= LARGEST_GROUP).filter(|cut| cut.1 >= LEAST_COVERAGE);
    shares.truncate(small.or(cuts.last()).map_or(0, |cut| cut.0));
    shares
}
