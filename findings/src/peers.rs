//! The plain comparison that a reason quotes: how many such failures other nodes have for as much work.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::NodeSet;
use crate::history::{Run, Time};
use crate::model::{Evidence, Symptom};
use crate::wording::{average, list};

/// How many times the peers' failures are more, and far more.
const MORE: f64 = 1.5;
const FAR_MORE: f64 = 3.0;

pub struct Peers {
    expected: f64,
    victim_count: usize,
    is_by_work: bool,
    /// The other nodes' failures of the same signatures that are not like the victims.
    left_out: Vec<String>,
}

impl Peers {
    /// `runs` are those on the nodes, of which the ones since some time count. A few pasted logs cannot say.
    pub fn new(
        evidence: &Evidence,
        nodes: &NodeSet,
        victims: &[&Symptom],
        runs: &[&Run],
        since: Time,
    ) -> Option<Self> {
        let scope = evidence.scope;
        let touches = |symptom: &Symptom| scope.observations[symptom.observation].touches();
        let signatures: FxHashSet<_> = victims.iter().map(|victim| victim.error.signature).collect();
        let exit_codes: FxHashSet<_> = victims.iter().map(|victim| victim.error.exit_code).collect();
        let any_at_launch = victims.iter().any(|victim| victim.is_at_launch());
        let unlike = |symptom: &Symptom| match symptom.error.exit_code {
            _ if symptom.is_repeat => Some("reruns"),
            code @ Some(_) if !exit_codes.contains(&code) => Some("other exit codes"),
            _ => (symptom.is_at_launch() && !any_at_launch).then_some("deaths at launch"),
        };
        let elsewhere = evidence.symptoms.iter().filter(|symptom| {
            signatures.contains(&symptom.error.signature) && touches(symptom).shared_with(nodes) == 0
        });
        let (alike, others): (Vec<_>, Vec<_>) = elsewhere.partition(|symptom| unlike(symptom).is_none());
        let struck = alike.into_iter().map(|symptom| touches(symptom).len()).sum::<usize>() as f64;

        let other_nodes = scope.fleet_size.checked_sub(nodes.len()).filter(|&others| others > 0)?;
        let node_hours = |since: Time| -> f64 {
            let runs = runs.iter().filter(|run| run.times.ended >= since);
            runs.map(|run| run.times.hours() * run.nodes.shared_with(nodes) as f64).sum()
        };
        let (here, there) = (node_hours(since), evidence.voices.node_hours() - node_hours(Time::MIN));
        let is_by_work = scope.sees_all_work && here > 0.0 && there > 0.0;
        let share = match is_by_work {
            true => here / there,
            false => scope.knows_fleet_size.then(|| nodes.len() as f64 / other_nodes as f64)?,
        };
        // A failure that names no node is one failure, however many of these nodes its job had.
        let inside: usize = victims.iter().map(|victim| touches(victim).shared_with(nodes).max(1)).sum();
        Some(Self {
            expected: struck * share * victims.len() as f64 / inside as f64,
            victim_count: victims.len(),
            is_by_work,
            left_out: others
                .into_iter()
                .filter_map(unlike)
                .unique()
                .sorted()
                .rev()
                .map(String::from)
                .collect(),
        })
    }

    pub fn do_better(&self) -> bool {
        self.victim_count as f64 >= MORE * self.expected
    }

    pub fn do_far_better(&self) -> bool {
        self.victim_count as f64 >= FAR_MORE * self.expected
    }

    pub fn clause(&self) -> String {
        let basis = if self.is_by_work { "for as much work, " } else { "" };
        let aside = if self.left_out.is_empty() {
            String::new()
        } else {
            format!(", {} aside", list(&self.left_out))
        };
        format!("; {basis}its peers average {} of these{aside}", average(self.expected))
    }
}
