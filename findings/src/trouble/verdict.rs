//! How sure it takes to list a trouble, and to keep jobs off its node.

use std::collections::HashSet;

use itertools::Itertools;
use rapsheet_ingest::blame::CausedBy;
use rapsheet_ingest::diagnosis::Domain;

use super::{Analysis, Trouble};
use crate::Verdict;
use crate::history::Time;
use crate::model::{Explanation, Kind, LARGEST_GROUP, Mode, PartKind, Symptom, Victim, Voice};
use crate::peers::Peers;

/// What an explanation must reach.
#[derive(Clone, Copy)]
struct Bar {
    log_odds: f64,
    /// Its share in its typical victim.
    excess: f64,
    /// Its nodes' share of the suspicion.
    coverage: f64,
}

const SUSPECT: Bar = Bar { log_odds: 1.75, excess: 0.55, coverage: 0.0 };
/// Three hardware errors are worth a look once the fault is likelier than not.
const LOUD_SUSPECT: Bar = Bar { log_odds: 0.5, ..SUSPECT };
const OFFENDER: Bar = Bar { log_odds: 4.5, excess: 0.7, coverage: 0.9 };
/// For a node that failed almost only in company, where a neighbour's luck can frame it, or for one or two users
/// with errors of their own, such as arrays that outrun their inputs.
const EASILY_FRAMED: Bar = Bar { log_odds: 9.0, coverage: 0.99, ..OFFENDER };
/// For a region or an incident.
const MANY_NODES: Bar = Bar { log_odds: OFFENDER.log_odds, ..SUSPECT };

/// The doubt of deaths at launch that are beginners', or among which other jobs pass.
const AMONG_MISTAKES: f64 = 2.5;
/// The doubt of a node that no error names, were there no logs to set the jobs' own errors aside. It grows with
/// the share of failures that have no message, from the usual one.
const WITHOUT_LOGS: f64 = 6.0;
const USUALLY_UNEXPLAINED: f64 = 0.1;

/// One error that names a node may be chance, and does not make it the culprit of those that name none.
const NAMED: usize = 2;
/// So many voices that report one kind of error are no coincidence.
const AGREEING: usize = 3;
/// The votes that it takes to accuse a few nodes together, and many where only the votes say which.
const FEWEST_FOR_A_GROUP: usize = 5;
const FEWEST_FOR_A_GUESS: usize = 10;

impl Bar {
    fn is_met_by(self, explanation: &Explanation) -> bool {
        explanation.log_odds >= self.log_odds
            && explanation.episode.excess >= self.excess
            && explanation.coverage >= self.coverage
    }
}

impl Analysis<'_> {
    /// Whether the victims up to some time were enough to list it.
    pub(super) fn is_likely(&self, explanation: &Explanation, at: Time) -> bool {
        let (votes, later): (Vec<&Victim>, Vec<&Victim>) =
            explanation.votes().partition(|victim| self.observation(victim).at <= at);
        // On average the work between two victims takes back one of what each adds.
        let yet_to_come: f64 = later.iter().map(|victim| (victim.gain - 1.0).max(0.0)).sum();
        let is_wide = explanation.nodes.len() > LARGEST_GROUP;
        let bar = match self.evidence.parts[explanation.episode.part].kind {
            // The first victims of a few bad nodes also fit many sound ones around them.
            PartKind::Node(_) | PartKind::Place(_) if is_wide && votes.len() < FEWEST_FOR_A_GUESS => None,
            PartKind::Node(_) if !is_wide => self.suspects_bar(explanation, &votes),
            _ => self.do_voices_agree(&votes).then_some(MANY_NODES),
        };
        let least = self.doubt(explanation).map_or(f64::MIN, |doubt| SUSPECT.log_odds + doubt);
        bar.is_some_and(|bar| {
            Bar { log_odds: bar.log_odds.max(least) + yet_to_come, ..bar }.is_met_by(explanation)
        })
    }

    /// How much surer a suspect must be, because its victims may be jobs' own mistakes that fell unevenly.
    fn doubt(&self, explanation: &Explanation) -> Option<f64> {
        let (evidence, episode) = (self.evidence, &explanation.episode);
        let is_named = |victim: &Victim| {
            evidence.is_on_one_node(victim) && self.symptom(victim).kind != Kind::Unexplained
        };
        if episode.is_relapse || !matches!(evidence.parts[episode.part].kind, PartKind::Node(_)) {
            None
        } else if episode.mode == Mode::AtLaunch {
            let of_beginners = explanation.most_votes(|victim| evidence.is_a_beginners(self.symptom(victim)));
            (of_beginners || !episode.is_black_hole).then_some(AMONG_MISTAKES)
        } else if explanation.most_votes(is_named) {
            None
        } else {
            Some(WITHOUT_LOGS * (evidence.unexplained_share - USUALLY_UNEXPLAINED).max(0.0))
        }
    }

    /// None if the votes are too few at any odds.
    fn suspects_bar(&self, explanation: &Explanation, votes: &[&Victim]) -> Option<Bar> {
        let (count, is_alone) = (votes.len(), explanation.nodes.len() == 1);
        let is_hardware = votes.iter().all(|victim| self.symptom(victim).kind == Kind::Hardware);
        let is_agreed = self.do_voices_agree(votes) && (is_alone || count >= FEWEST_FOR_A_GROUP);
        match count {
            1.. if explanation.episode.is_relapse => Some(SUSPECT),
            3.. if is_hardware && is_alone => Some(LOUD_SUSPECT),
            _ if is_agreed || (is_hardware && count >= self.fewest_votes()) => Some(SUSPECT),
            // A few errors that programs also make must be surer.
            3.. => Some(Bar { log_odds: self.offenders_bar(explanation).log_odds, ..SUSPECT }),
            _ => None,
        }
    }

    /// Whether errors have arisen on its node alone.
    pub(super) fn is_named(&self, explanation: &Explanation) -> bool {
        explanation.votes().filter(|victim| self.evidence.is_on_one_node(victim)).count() >= NAMED
    }

    fn offenders_bar(&self, explanation: &Explanation) -> Bar {
        let said = explanation.votes().map(|victim| (self.symptom(victim).error.signature, victim.voice));
        let is_borne_out = said.clone().map(|it| it.1).unique().count() >= AGREEING
            || !said.unique().map(|it| it.0).all_unique()
            || explanation.votes().any(|victim| self.symptom(victim).kind == Kind::Hardware);
        if self.is_named(explanation) && is_borne_out { OFFENDER } else { EASILY_FRAMED }
    }

    /// Short of an offender's odds, the plain count that its reason will quote must speak against it too.
    pub(super) fn can_be_shown(&self, explanation: &Explanation) -> bool {
        let (episode, nodes) = (&explanation.episode, &explanation.nodes);
        if episode.mode == Mode::AtLaunch
            || episode.is_relapse
            || explanation.log_odds >= self.offenders_bar(explanation).log_odds
            || !matches!(self.evidence.parts[episode.part].kind, PartKind::Node(_))
        {
            return true;
        }
        let victims = explanation.cited().map(|victim| self.symptom(victim)).collect_vec();
        let since = self.stretch(explanation).start;
        Peers::new(self.evidence, nodes, &victims, &self.runs_on(nodes), since)
            .is_none_or(|it| it.do_better())
    }

    /// Whether enough voices report one kind of error.
    fn do_voices_agree(&self, votes: &[&Victim]) -> bool {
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
        said.unique().counts_by(|said| said.0).into_values().any(|voices| voices >= AGREEING)
    }

    /// Where passing jobs are not uploaded, no clean work can ever speak for a node, and little else against it.
    fn fewest_votes(&self) -> usize {
        if self.scope.sees_all_work { 3 } else { 2 }
    }

    pub fn verdict(&self, trouble: &Trouble, explanations: &[&Explanation]) -> Verdict {
        // A silence may be no hang, and a crash without an allocation cannot be weighed against the node's work.
        let is_firm = |victim: &&Victim| {
            let symptom = self.symptom(victim);
            !self.observation(victim).may_be_hang()
                && (symptom.run.is_some() || symptom.kind == Kind::Hardware)
        };
        let is_sure = |explanation: &&Explanation| {
            self.offenders_bar(explanation).is_met_by(explanation)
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
        let by_user = words.copied().into_group_map_by(|observation| observation.user());
        let mut users: HashSet<_> = by_user.keys().copied().collect();
        // A second user's own trouble lies beside many a streak by chance, so it must show the same message.
        if let Some([few, many]) =
            by_user.values().sorted_by_key(|said| (said.len(), said[0].user())).collect_array()
            && many.len() > 1
            && !few.iter().any(|observation| observation.is_hardware())
            && (matches!(few[..], [only] if only.domain == Domain::Unknown)
                || few
                    .iter()
                    .map(|it| it.signature)
                    .unique()
                    .all(|one| many.iter().all(|other| other.signature != one)))
        {
            users.remove(&few[0].user());
        }
        // A run with no user may be the same person's.
        users.iter().flatten().count() < 2
            && !against.iter().any(|observation| observation.is_from_site())
            && self.evidence.voices.could_others_agree(&users)
    }
}
