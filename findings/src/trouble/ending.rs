//! Whether a trouble has ended, or has come back.

use std::ops::Range;

use itertools::Itertools;
use rapsheet_ingest::diagnosis::Domain;
use rapsheet_ingest::job::EventKind;

use super::{Analysis, Trouble};
use crate::history::{DAY, Time, hours};
use crate::model::{self, Episode, Explanation, Mode, PartKind, Victim};
use crate::{Component, NodeSet};

/// The chance that a fault ends when its node is drained and returned.
const CURED_BY_SERVICE: f64 = 0.7;
/// A fault has ended once that is this many times likelier than that the work since has been lucky.
const ENDED_ODDS: f64 = 5.0;
/// Faults come and go, so no more victims than this tell how soon the next is due.
const MOST_TELLING: f64 = 12.0;
/// A place whose nodes have gone down together may do so again after about this long.
const RECURRENCE: Time = 3 * DAY;

impl Analysis<'_> {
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
}
