//! The victims of a bad node whose logs were lost would frame the nodes that share its jobs.

use itertools::Itertools;

use super::Analysis;
use crate::history::DAY;
use crate::model::{Explanation, Kind, PartKind};

impl Analysis<'_> {
    /// Whether a node is not named itself, and most of its victims have no message and also ran on one other node,
    /// which the logs of as many of their shared jobs named in those days.
    pub(super) fn is_a_bystander(&self, explanation: &Explanation) -> bool {
        let (evidence, stretch) = (self.evidence, self.stretch(explanation));
        let PartKind::Node(node) = evidence.parts[explanation.episode.part].kind else { return false };
        if self.is_named(explanation) {
            return false;
        }
        let times_named = |other: usize| {
            let symptoms = evidence.parts[other].symptoms.iter().map(|&it| &evidence.symptoms[it as usize]);
            let naming = symptoms.filter(|symptom| {
                (stretch.start - DAY..stretch.end + DAY).contains(&symptom.at)
                    && evidence.singles_out(symptom) == Some(other)
                    && symptom.run.is_some_and(|run| self.scope.runs[run].nodes.contains(node))
            });
            naming.count()
        };
        let unexplained = explanation.votes().filter(|victim| self.symptom(victim).kind == Kind::Unexplained);
        let company = unexplained.flat_map(|victim| self.observation(victim).touches().iter());
        let votes = explanation.votes().count();
        let mut shared = company.filter(|&other| other != node).counts().into_iter();
        shared.any(|(other, victims)| 2 * victims > votes && times_named(other) >= victims)
    }
}
