//! Gathers explanations into troubles, and says of each how sure it is and whether it has ended.

use std::collections::HashSet;
use std::ops::Range;

use itertools::Itertools;
use rapsheet_ingest::blame::CausedBy;
use rapsheet_ingest::diagnosis::Domain;
use rapsheet_ingest::job::EventKind;

use crate::history::{DAY, HOUR, Run, Time, hours};
use crate::model::{
    self, Episode, Evidence, Explanation, Kind, LARGEST_GROUP, Mode, PartKind, Symptom, Victim, Voice,
};
use crate::observation::Observation;
use crate::scope::Scope;
use crate::{Component, NodeSet, Verdict};

/// The log odds that a suspect needs, and an offender, a region or an incident.
const LIKELY: f64 = 1.75;
const SURE: f64 = 4.5;
/// Three hardware errors are worth a look once the fault is likelier than not.
const LOUD: f64 = 0.5;
/// The share that a suspect and an offender must have in their typical victim.
const LIKELY_EXCESS: f64 = 0.55;
const SURE_EXCESS: f64 = 0.7;
/// So many voices that report one kind of error are no coincidence.
const AGREEING: usize = 3;
/// The votes that it takes to accuse a few nodes together, and many where only the votes say which.
const FEWEST_FOR_A_GROUP: usize = 5;
const FEWEST_FOR_A_GUESS: usize = 10;
/// An offender holds this share of the suspicion alone.
const SINGLED_OUT: f64 = 0.9;
/// The chance that a fault ends when its node is drained and returned.
const CURED_BY_SERVICE: f64 = 0.7;
/// A fault has ended once that is this many times likelier than that the work since has been lucky.
const ENDED_ODDS: f64 = 5.0;
/// Faults come and go, so no more victims than this tell how soon the next is due.
const MOST_TELLING: f64 = 12.0;
/// Nodes whose faults set in within this time, and look alike, share one.
const SAME_ONSET: Time = 4 * DAY;
/// A place whose nodes have gone down together may do so again after about this long.
const RECURRENCE: Time = 3 * DAY;

/// One or more explanations that blame the same nodes.
pub struct Trouble {
    /// The part of its strongest explanation.
    pub part: PartKind,
    pub nodes: NodeSet,
    /// Strongest first.
    pub explanations: Vec<Explanation>,
    pub standing: Sureness,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sureness {
    /// Too weak to list, and too strong to blame its victims' owners.
    Possible,
    Likely,
    Incident,
}

/// What the evidence of one window comes to.
pub struct Analysis<'a> {
    pub scope: &'a Scope<'a>,
    pub evidence: &'a Evidence<'a>,
    pub troubles: Vec<Trouble>,
    /// For each observation, the likely trouble or the incident that accounts for it.
    trouble_of: Vec<Option<usize>>,
}

impl Explanation {
    pub fn cited(&self) -> impl DoubleEndedIterator<Item = &Victim> + Clone {
        self.episode.cited()
    }

    pub fn votes(&self) -> impl DoubleEndedIterator<Item = &Victim> + Clone {
        self.cited().filter(|victim| victim.voice.is_some())
    }
}

impl<'a> Analysis<'a> {
    pub fn new(evidence: &'a Evidence<'a>) -> Self {
        let scope = evidence.scope;
        let mut analysis =
            Self { scope, evidence, troubles: Vec::new(), trouble_of: vec![None; scope.observations.len()] };
        let troubles = model::explain(evidence).into_iter().map(|explanation| {
            let part = evidence.parts[explanation.episode.part].kind.clone();
            let is_everywhere =
                part == PartKind::Cluster && 2 * explanation.nodes.len() >= scope.node_count();
            let standing = match analysis.is_likely(&explanation, Time::MAX) {
                true if is_everywhere => Sureness::Incident,
                true => Sureness::Likely,
                false => Sureness::Possible,
            };
            Trouble { part, nodes: explanation.nodes.clone(), explanations: vec![explanation], standing }
        });
        let troubles = analysis.join_same(analysis.join_spreading(troubles.collect()));
        for (index, trouble) in troubles.iter().enumerate().filter(|(_, t)| t.standing != Sureness::Possible)
        {
            for observation in analysis.observations_of(&trouble.explanations) {
                analysis.trouble_of[observation] = Some(index);
            }
        }
        Self { troubles, ..analysis }
    }

    pub fn symptom(&self, victim: &Victim) -> &'a Symptom {
        &self.evidence.symptoms[victim.symptom]
    }

    pub fn observation(&self, victim: &Victim) -> &'a Observation<'a> {
        &self.scope.observations[self.symptom(victim).observation]
    }

    /// Those that the explanations cite, in time order.
    pub fn observations_of<'e>(&self, explanations: impl IntoIterator<Item = &'e Explanation>) -> Vec<usize> {
        let victims = explanations.into_iter().flat_map(Explanation::cited);
        victims.flat_map(|victim| self.symptom(victim).observations()).sorted().collect()
    }

    /// The likely trouble or the incident that accounts for an observation, with its index.
    pub fn trouble_of(&self, observation: usize) -> Option<(usize, &Trouble)> {
        self.trouble_of[observation].map(|index| (index, &self.troubles[index]))
    }

    /// Whether an incident or a fault of many nodes accounts for an observation.
    pub fn has_shared_cause(&self, observation: usize) -> bool {
        self.trouble_of(observation).is_some_and(|(_, trouble)| trouble.is_shared())
    }

    /// The runs on any of these nodes, in order.
    pub fn runs_on(&self, nodes: &NodeSet) -> Vec<&'a Run> {
        let runs = nodes.iter().flat_map(|node| &self.evidence.parts[node].runs).sorted_unstable().dedup();
        runs.map(|&run| self.scope.runs[run as usize]).collect()
    }

    /// How many passing runs began on a node in a stretch of time.
    pub fn passes_on(&self, node: usize, from: Time, before: Time) -> usize {
        let runs = self.evidence.parts[node].runs.iter().map(|&run| self.scope.runs[run as usize]);
        runs.filter(|run| run.passed()).map(|run| run.times.begun_in(from, before)).sum()
    }

    /// From its first victim to its last.
    pub fn stretch(&self, explanation: &Explanation) -> Range<Time> {
        let times = explanation.cited().map(|victim| self.symptom(victim).at);
        times.minmax().into_option().map_or(0..0, |(first, last)| first..last)
    }

    /// Whether the victims up to some time were enough to list it.
    fn is_likely(&self, explanation: &Explanation, at: Time) -> bool {
        let (votes, later): (Vec<&Victim>, Vec<&Victim>) =
            explanation.votes().partition(|victim| self.observation(victim).at <= at);
        // On average the work between two victims takes back one of what each adds.
        let log_odds =
            explanation.log_odds - later.iter().map(|victim| (victim.gain - 1.0).max(0.0)).sum::<f64>();
        let (episode, is_wide) = (&explanation.episode, explanation.nodes.len() > LARGEST_GROUP);
        let (is_agreed, is_alone) = (self.agreeing_voices(&votes) >= AGREEING, explanation.nodes.len() == 1);
        let is_hardware = votes.iter().all(|victim| self.symptom(victim).kind == Kind::Hardware);
        let needed = match self.evidence.parts[episode.part].kind {
            // The first victims of a few bad nodes also fit many sound ones around them.
            PartKind::Node(_) | PartKind::Place(_) if is_wide && votes.len() < FEWEST_FOR_A_GUESS => None,
            PartKind::Node(_) if !is_wide => match votes.len() {
                1.. if episode.is_relapse => Some(LIKELY),
                3.. if is_hardware && is_alone => Some(LOUD),
                count if is_hardware && count >= self.fewest_votes() => Some(LIKELY),
                count if is_agreed && (is_alone || count >= FEWEST_FOR_A_GROUP) => Some(LIKELY),
                // A few errors that programs also make must be surer.
                3.. => Some(self.sure_from(explanation)),
                _ => None,
            },
            _ => is_agreed.then_some(SURE),
        };
        needed.is_some_and(|needed| log_odds >= needed) && episode.excess >= LIKELY_EXCESS
    }

    /// A node that only ever failed in company needs more, since a neighbour's luck can frame it.
    fn sure_from(&self, explanation: &Explanation) -> f64 {
        let is_named = explanation.votes().any(|victim| self.observation(victim).touches().len() == 1);
        if is_named { SURE } else { 2.0 * SURE }
    }

    /// The most voices that report one kind of error.
    fn agreeing_voices(&self, votes: &[&Victim]) -> usize {
        let said = votes.iter().map(|victim| {
            let symptom = self.symptom(victim);
            let voice = match victim.voice {
                // Where one account runs everything, nobody else could report the machine's errors.
                Some(Voice::Program(_)) if self.observation(victim).caused_by == CausedBy::Machine => {
                    Some(Voice::Alone(victim.symptom))
                }
                voice => voice,
            };
            // Programs that crash, each in its own way, have nothing in common but the hour.
            ((symptom.kind, (symptom.kind == Kind::Crash).then_some(symptom.error.signature)), voice)
        });
        said.unique().counts_by(|said| said.0).into_values().max().unwrap_or(0)
    }

    /// Where passing jobs are not uploaded, no clean work can ever speak for a node, and little else against it.
    fn fewest_votes(&self) -> usize {
        if self.scope.sees_all_work { 3 } else { 2 }
    }

    /// Many nodes that begin to fail alike at one time share something, although nothing says what.
    fn join_spreading(&self, troubles: Vec<Trouble>) -> Vec<Trouble> {
        let likeness = |trouble: &Trouble| {
            let explanation = &trouble.explanations[0];
            let errors = explanation.cited().counts_by(|victim: &Victim| self.symptom(victim).error);
            let commonest =
                errors.into_iter().max_by_key(|&(error, count)| (count, error)).map(|(error, _)| error);
            match explanation.episode.mode {
                _ if !matches!(trouble.part, PartKind::Node(_)) || trouble.standing != Sureness::Likely => {
                    None
                }
                Mode::AtLaunch => Some((Mode::AtLaunch, commonest)),
                Mode::OnLinks => Some((Mode::OnLinks, None)),
                Mode::WhileRunning => None,
            }
        };
        let onset = |trouble: &Trouble| self.stretch(&trouble.explanations[0]).start;
        let mut joined = Vec::<Trouble>::new();
        for (likeness, mut alike) in
            troubles.into_iter().into_group_map_by(likeness).into_iter().sorted_by_key(|g| g.0)
        {
            alike.sort_by_key(onset);
            while let (Some((mode, _)), Some(first)) = (likeness, alike.first()) {
                let size = alike.partition_point(|trouble| onset(trouble) <= onset(first) + SAME_ONSET);
                let nodes: NodeSet = alike[..size].iter().flat_map(|trouble| trouble.nodes.iter()).collect();
                // Any node of a switch seems to be behind the failures of its neighbours.
                if size < 3 || (mode == Mode::AtLaunch && nodes.len() <= LARGEST_GROUP) {
                    joined.push(alike.remove(0));
                    continue;
                }
                let explanations = alike.drain(..size).flat_map(|trouble| trouble.explanations).collect();
                joined.push(Trouble {
                    part: PartKind::Cluster,
                    nodes,
                    explanations,
                    standing: Sureness::Likely,
                });
            }
            joined.extend(alike);
        }
        joined
    }

    fn join_same(&self, troubles: Vec<Trouble>) -> Vec<Trouble> {
        let mut joined = Vec::<Trouble>::new();
        for trouble in troubles
            .into_iter()
            .sorted_by(|a, b| b.standing.cmp(&a.standing).then(b.log_odds().total_cmp(&a.log_odds())))
        {
            match joined.iter_mut().find(|stronger| self.belongs_to(&trouble, stronger)) {
                Some(same) => {
                    same.nodes = same.nodes.iter().chain(trouble.nodes.iter()).collect();
                    same.explanations.extend(trouble.explanations);
                }
                None => joined.push(trouble),
            }
        }
        joined
    }

    fn belongs_to(&self, trouble: &Trouble, stronger: &Trouble) -> bool {
        let is_at_launch = |trouble: &Trouble| trouble.explanations[0].episode.mode == Mode::AtLaunch;
        match (stronger.standing, trouble.standing) {
            // An outage kills both the jobs that run and those that start.
            (Sureness::Incident, Sureness::Incident) => stronger.explanations.iter().any(|explanation| {
                let (a, b) = (self.stretch(explanation), self.stretch(&trouble.explanations[0]));
                a.start <= b.end + HOUR && b.start <= a.end + HOUR
            }),
            (Sureness::Incident, _) => self.lies_within(trouble, stronger),
            (Sureness::Likely, Sureness::Likely) => match stronger.part {
                _ if stronger.nodes == trouble.nodes => true,
                // What a place shares may take other nodes of it down each time.
                PartKind::Place(_) => stronger.part == trouble.part,
                PartKind::Cluster => {
                    is_at_launch(stronger) && is_at_launch(trouble) && self.lies_within(trouble, stronger)
                }
                _ => false,
            },
            _ => false,
        }
    }

    /// Whether most of a trouble's victims show a wider one's errors, at its time. Among the many nodes of an
    /// outage or a rollout, some always seem to be worse than the rest.
    fn lies_within(&self, trouble: &Trouble, wider: &Trouble) -> bool {
        let symptoms = |trouble: &'_ Trouble| {
            trouble
                .explanations
                .iter()
                .flat_map(Explanation::cited)
                .map(|victim| self.symptom(victim))
                .collect_vec()
        };
        let (own, theirs) = (symptoms(trouble), symptoms(wider));
        let (from, to) = theirs.iter().map(|symptom| symptom.at).minmax().into_option().unwrap_or_default();
        let errors: HashSet<_> = theirs.iter().map(|symptom| symptom.error.signature).collect();
        let within = own.iter().filter(|symptom| {
            (from - HOUR..=to + HOUR).contains(&symptom.at) && errors.contains(&symptom.error.signature)
        });
        2 * within.count() > own.len()
    }

    /// Whether the same kind of fault had the same node before a repair.
    pub fn is_relapse(&self, trouble: &Trouble, explanation: &Explanation) -> bool {
        let kind = |episode: &Episode| self.evidence.commonest_kind(episode);
        let repaired = trouble
            .nodes
            .only()
            .and_then(|node| self.scope.repair_before(node, self.stretch(explanation).start));
        let named = |episode: &Episode| {
            let errors = episode.cited().map(|victim| self.evidence.symptoms[victim.symptom].error);
            errors
                .filter_map(|it| Component::named_in(&self.scope.history.signatures[it.signature]))
                .collect_vec()
        };
        let was_repaired = |earlier: &Explanation| {
            Some(self.stretch(earlier).end) <= repaired
                && kind(&earlier.episode) == kind(&explanation.episode)
                && !Component::differ(named(&earlier.episode), named(&explanation.episode))
        };
        explanation.episode.is_relapse || trouble.explanations.iter().any(was_repaired)
    }

    /// Those of a trouble's explanations that were likely at some time, and had not ended by then.
    pub fn ongoing<'t>(&self, trouble: &'t Trouble, at: Time) -> Vec<&'t Explanation> {
        let likely =
            trouble.explanations.iter().filter(|explanation| self.is_likely(explanation, at)).collect_vec();
        if !trouble.is_shared() {
            return likely
                .into_iter()
                .filter(|&explanation| !self.has_ended(trouble, &[explanation], at))
                .collect();
        }
        if likely.is_empty() || self.has_ended(trouble, &likely, at) { Vec::new() } else { likely }
    }

    /// Whether staff have mended it, or the work since its last victim is too clean for it.
    fn has_ended(&self, trouble: &Trouble, explanations: &[&Explanation], at: Time) -> bool {
        let (scope, first) = (self.scope, explanations[0]);
        let known = |victim: &&Victim| self.observation(victim).at <= at;
        let victims = || explanations.iter().flat_map(|explanation| explanation.cited()).filter(known);
        let Some((onset, last)) = victims().map(|victim| self.symptom(victim).at).minmax().into_option()
        else {
            return true;
        };
        let events = &scope.events[scope.events.partition_point(|event| event.at < last)..];
        let share_with = |kinds: &[EventKind]| {
            let events = events.iter().filter(|event| event.at <= at && kinds.contains(&event.kind));
            let nodes = events.map(|event| event.node).filter(|&node| trouble.nodes.contains(node));
            nodes.unique().count() as f64 / trouble.nodes.len() as f64
        };
        // The repair of any one node of a small group may have ended the matter.
        let enough = if trouble.is_shared() { 0.5 } else { f64::MIN_POSITIVE };
        if share_with(&[EventKind::Repaired, EventKind::Cleared]) >= enough {
            return true;
        }
        let mode = first.episode.mode;
        let was_serviced = share_with(&[EventKind::Drained, EventKind::Returned]) >= enough;
        let ends = if was_serviced { CURED_BY_SERVICE } else { mode.ends_by_itself() };

        let (nodes, until) = match trouble.part {
            PartKind::Node(node) => (NodeSet::from_iter([node]), scope.periods[node].until),
            _ => (trouble.nodes.clone(), scope.period.until),
        };
        let runs = self.runs_on(&nodes);
        let exposure = |stretch: Range<Time>| {
            let runs = runs.iter().filter(|run| run.times.ended <= at);
            let runs = runs
                .filter(|run| run.failure.as_ref().is_none_or(|failure| failure.domain != Domain::Cancelled));
            let seen: f64 = runs.map(|run| model::exposure_within(run, mode, &stretch)).sum();
            let unseen = hours((stretch.end.min(until) - stretch.start).max(0)) * first.unseen_jobs;
            if scope.sees_fleet {
                seen + unseen * f64::from(u8::from(mode == Mode::WhileRunning))
            } else {
                unseen
            }
        };
        let votes = victims().filter(|victim| victim.voice.is_some()).count() as f64;
        let (count, gap) = match (mode, &trouble.part) {
            (Mode::AtLaunch, _) => (votes, 1.0 + exposure(onset..last) / votes),
            (Mode::WhileRunning, PartKind::Place(_)) if first.episode.strength >= 1.0 => {
                let count = explanations.len() as f64;
                (count, exposure(onset - RECURRENCE..last) / count)
            }
            _ => (votes, (exposure(onset..last) + 1.0 / first.episode.strength) / votes),
        };
        let count = count.clamp(1.0, MOST_TELLING);
        let by_luck =
            (1.0 + exposure(last..at.min(scope.window.to) + 1) / (count * gap.max(1e-6))).powf(-count);
        by_luck * ENDED_ODDS < ends
    }

    pub fn verdict(&self, trouble: &Trouble, explanations: &[&Explanation]) -> Verdict {
        // A silence may be no hang, and a crash without an allocation cannot be weighed against the node's work.
        let is_firm = |victim: &&Victim| {
            let symptom = self.symptom(victim);
            !self.observation(victim).may_be_hang()
                && (symptom.run.is_some() || symptom.kind == Kind::Hardware)
        };
        let is_sure = |explanation: &&Explanation| {
            explanation.log_odds >= self.sure_from(explanation)
                && explanation.episode.excess >= SURE_EXCESS
                && explanation.coverage >= SINGLED_OUT
                && explanation.votes().filter(is_firm).count() >= self.fewest_votes()
        };
        if trouble.is_shared() {
            Verdict::Region
        } else if trouble.nodes.len() == 1
            && explanations.iter().any(is_sure)
            && !self.rests_on_one_user(trouble, explanations)
        {
            Verdict::Offender
        } else {
            Verdict::Suspect
        }
    }

    /// A job's owner can print anything. Whether nobody agrees with them, on a cluster that others share.
    pub fn rests_on_one_user(&self, trouble: &Trouble, explanations: &[&Explanation]) -> bool {
        let (scope, cited) = (self.scope, self.observations_of(explanations.iter().copied()));
        let hardware_errors = trouble.nodes.only().into_iter().flat_map(|node| {
            let symptoms = self.evidence.parts[node]
                .symptoms
                .iter()
                .map(|&index| &self.evidence.symptoms[index as usize]);
            symptoms.flat_map(Symptom::observations).filter(move |&index| {
                let observation = &scope.observations[index];
                (observation.is_hardware() || observation.is_from_site())
                    && (1..=LARGEST_GROUP).contains(&observation.origin.len())
                    && observation.origin.contains(node)
                    && observation.at > scope.current_since(node)
                    && !self.has_shared_cause(index)
            })
        });
        let against =
            cited.into_iter().chain(hardware_errors).map(|index| &scope.observations[index]).collect_vec();
        let words = against.iter().filter(|observation| !observation.is_unproven());
        let users: HashSet<_> = words.map(|observation| observation.user()).collect();
        // A run with no user may be the same person's.
        users.iter().flatten().count() < 2
            && !against.iter().any(|observation| observation.is_from_site())
            && self.evidence.voices.could_others_agree(&users)
    }
}

impl Trouble {
    /// Whether it is more than the fault of one node.
    pub fn is_shared(&self) -> bool {
        !matches!(self.part, PartKind::Node(_)) || self.nodes.len() > LARGEST_GROUP
    }

    pub fn log_odds(&self) -> f64 {
        self.explanations.iter().map(|explanation| explanation.log_odds).fold(f64::MIN, f64::max)
    }
}
