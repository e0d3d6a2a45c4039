//! Makes one trouble of the explanations that staff would see as one.

use std::collections::HashSet;
use std::ops::Range;

use itertools::Itertools;

use super::{Analysis, Sureness, Trouble};
use crate::NodeSet;
use crate::history::{DAY, HOUR, Time};
use crate::model::{Error, Explanation, Kind, LARGEST_GROUP, Mode, PartKind};

/// Nodes whose faults set in within this time, and look alike, share one.
const SAME_ONSET: Time = 4 * DAY;

impl Analysis<'_> {
    pub(super) fn join(&self, troubles: Vec<Trouble>) -> Vec<Trouble> {
        self.join_same(self.join_spreading(troubles))
    }

    fn commonest_error(&self, trouble: &Trouble) -> Option<Error> {
        let errors = trouble.explanations[0].cited().counts_by(|victim| self.symptom(victim).error);
        errors.into_iter().max_by_key(|&(error, count)| (count, error)).map(|(error, _)| error)
    }

    /// Many nodes that begin to fail alike at one time share something, although nothing says what.
    fn join_spreading(&self, troubles: Vec<Trouble>) -> Vec<Trouble> {
        let likeness = |trouble: &Trouble| match trouble.explanations[0].episode.mode {
            _ if !matches!(trouble.part, PartKind::Node(_)) || trouble.standing != Sureness::Likely => None,
            Mode::AtLaunch => Some((Mode::AtLaunch, self.commonest_error(trouble))),
            Mode::OnLinks => Some((Mode::OnLinks, None)),
            Mode::WhileRunning => None,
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
                overlap(&self.stretch(explanation), &self.stretch(&trouble.explanations[0]))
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
        let is_then = |at: Time| (from - HOUR..=to + HOUR).contains(&at);
        let within =
            own.iter().filter(|symptom| is_then(symptom.at) && errors.contains(&symptom.error.signature));
        // An outage's message may differ for each job, or be lost.
        let kinds: HashSet<_> =
            theirs.iter().map(|symptom| symptom.kind).chain([Kind::Unexplained]).collect();
        let is_only_then = wider.standing == Sureness::Incident
            && own.iter().all(|symptom| is_then(symptom.at) && kinds.contains(&symptom.kind));
        is_only_then || 2 * within.count() > own.len()
    }
}

/// Give or take an hour.
fn overlap(a: &Range<Time>, b: &Range<Time>) -> bool {
    a.start <= b.end + HOUR && b.start <= a.end + HOUR
}
