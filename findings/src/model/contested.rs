//! A bad node that logs name may also kill jobs unnamed, but so may a neighbour. Such victims stay open to
//! other episodes, or the first bad node would hide all the silent ones that share its jobs.

use rustc_hash::FxHashMap;

use super::{Evidence, Explanation, Mode};

/// For each contested symptom, the place among the explanations of the one that holds it.
#[derive(Default)]
pub struct Contested(FxHashMap<usize, usize>);

impl Contested {
    /// Leaves open the unnamed victims of a node's explanation, which is about to take this place.
    pub fn open(&mut self, evidence: &Evidence, explanation: &Explanation, place: usize) {
        let cited = explanation.episode.cited();
        let unnamed = cited.clone().filter(|victim| !evidence.is_on_one_node(victim));
        if explanation.episode.mode != Mode::AtLaunch && 2 * unnamed.clone().count() < cited.count() {
            self.0.extend(unnamed.map(|victim| (victim.symptom, place)));
        }
    }

    pub fn holder(&self, symptom: usize) -> Option<usize> {
        self.0.get(&symptom).copied()
    }

    /// Ends the contest for a symptom, and gives its holder.
    pub fn close(&mut self, symptom: usize) -> Option<usize> {
        self.0.remove(&symptom)
    }

    /// Whether most of its victims are held by nodes that it suspects anyway, so that it says nothing new.
    pub fn lead_back(&self, explanation: &Explanation, accepted: &[Explanation]) -> bool {
        let cited = explanation.episode.cited();
        let holders = cited.clone().filter_map(|victim| self.holder(victim.symptom));
        let suspected = holders.filter(|&holder| explanation.nodes.contains(accepted[holder].episode.part));
        2 * suspected.count() >= cited.count()
    }
}
