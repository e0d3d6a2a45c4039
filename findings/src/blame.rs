//! Revises what a run's own log says of its blame, by what other runs show.

use itertools::Itertools;
use rapsheet_ingest::blame::{Blame, CausedBy};
use rustc_hash::FxHashMap;

use crate::history::{DAY, Time};
use crate::model::{Mode, PartKind};
use crate::trouble::{Analysis, Sureness, Trouble};

/// The chance that a fault killed a run, from which the run is the system's, and from which it is not its owner's.
const SYSTEM_FROM: f64 = 0.7;
const UNKNOWN_FROM: f64 = 0.3;
/// A program that meets the machine's errors on this many nodes, this many times as often as other work
/// does, may bring them about itself.
const FOLLOWS_PROGRAM_NODES: usize = 3;
const FOLLOWS_PROGRAM_RATE: f64 = 10.0;

#[derive(Debug, Clone, PartialEq)]
pub struct RevisedBlame {
    pub run: i64,
    pub at: Time,
    pub blame: Blame,
    /// For the job's owner, so it holds nothing of other users' jobs.
    pub reason: String,
    /// The time of the oldest evidence for it.
    pub evidence_from: Time,
}

pub fn revise(analysis: &Analysis) -> Vec<RevisedBlame> {
    let scope = analysis.scope;
    let mut revised = FxHashMap::default();
    for trouble in &analysis.troubles {
        let all = trouble.explanations.iter().collect_vec();
        let is_founded = trouble.standing != Sureness::Possible && !analysis.rests_on_one_user(trouble, &all);
        let reason = reason(analysis, trouble);
        for explanation in &trouble.explanations {
            let evidence_from = analysis.stretch(explanation).start;
            for victim in &explanation.episode.victims {
                let chance = victim.share / (1.0 + (-explanation.log_odds).exp());
                let (blame, reason) = match chance {
                    SYSTEM_FROM.. if is_founded => (Blame::System, reason.as_str()),
                    UNKNOWN_FROM.. => (
                        Blame::Unknown,
                        "Other jobs failed in the same place or at the same time, so the machine may be at fault.",
                    ),
                    _ => continue,
                };
                let observation = analysis.symptom(victim).observation;
                if blame == Blame::System || !revised.contains_key(&observation) {
                    revised.insert(observation, (blame, reason.to_owned(), evidence_from));
                }
            }
        }
    }
    revised.retain(|&index, (blame, ..)| {
        let observation = &scope.observations[index];
        let of_log = Blame::of_log(observation.domain, observation.caused_by);
        of_log != Blame::System && of_log != *blame
    });
    for (observation, evidence_from) in following_a_program(analysis) {
        let reason = "This error usually comes from the machine, but this program meets it on many nodes where others do not.";
        revised.insert(observation, (Blame::Unknown, reason.into(), evidence_from));
    }
    let revised = revised.into_iter().filter_map(|(index, (blame, reason, evidence_from))| {
        let observation = &scope.observations[index];
        let run = observation.run_id().filter(|_| scope.window.holds(observation.at))?;
        Some(RevisedBlame { run, at: observation.at, blame, reason, evidence_from })
    });
    revised.sorted_by_key(|revised| revised.run).collect()
}

fn reason(analysis: &Analysis, trouble: &Trouble) -> String {
    let what = match (&trouble.part, trouble.nodes.only()) {
        _ if trouble.standing == Sureness::Incident => "The cluster".into(),
        (PartKind::Place(place), _) => format!("The {} {}", place.level, place.label),
        (_, Some(node)) => format!("The node {}", analysis.scope.history.nodes[node].name),
        _ => "A part of the cluster that this job used".into(),
    };
    let when = if trouble.explanations[0].episode.mode == Mode::AtLaunch {
        "as they started"
    } else {
        "as they ran"
    };
    format!("{what} had a fault at the time, which also killed other jobs {when}.")
}

/// The machine's kind of errors that nothing else explains and that go wherever one program goes, each with
/// the time of the first.
fn following_a_program(analysis: &Analysis) -> Vec<(usize, Time)> {
    let (scope, voices) = (analysis.scope, &analysis.evidence.voices);
    let unexplained = analysis.evidence.symptoms.iter().map(|symptom| symptom.observation).filter(|&index| {
        let observation = &scope.observations[index];
        observation.caused_by == CausedBy::Machine
            && !observation.is_from_site()
            && analysis.trouble_of(index).is_none()
    });
    let mut followers = Vec::new();
    for alike in unexplained.into_group_map_by(|&index| scope.observations[index].signature).into_values() {
        let program = |&index: &usize| Some(voices.program(scope.observations[index].failed_run()?.run.work));
        for (program, own) in alike.iter().copied().into_group_map_by(program) {
            let nodes = own.iter().map(|&index| scope.observations[index].touches()).unique().count();
            let Some(program) = program.filter(|_| scope.sees_all_work && nodes >= FOLLOWS_PROGRAM_NODES)
            else {
                continue;
            };
            let (own_hours, all_hours) = (voices.node_hours_of(program), voices.node_hours());
            let expected =
                (alike.len() - own.len() + 1) as f64 * own_hours / (all_hours - own_hours).max(1.0);
            let times = [own[0], own[own.len() - 1]].map(|index| scope.observations[index].at);
            // Within one day, it may have been the only job to meet a short outage.
            if nodes as f64 > FOLLOWS_PROGRAM_RATE * expected && times[1] - times[0] > DAY {
                followers.extend(own.iter().map(|&index| (index, times[0])));
            }
        }
    }
    followers
}
