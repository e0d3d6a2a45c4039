//! Lists the lines that could have been the cause, and what became of each.

use itertools::Itertools;
use serde::Serialize;

use super::{Run, cause};
use crate::catalogue::{Catalogue, Kind};
use crate::evidence::Evidence;
use crate::job::Facts;
use crate::secrets::hide_secrets;

/// A line that tells of trouble, with those like it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Candidate {
    /// The log that holds it.
    pub file: String,
    /// Its line, from 1.
    pub line: u64,
    /// How many lines are like it.
    pub count: u64,
    /// The id of the rule that claims it.
    pub rule: String,
    /// The part that it plays there.
    pub kind: Kind,
    /// As printed but for its secrets, with the lines that belong to it.
    pub text: String,
    /// Whether the logs' cause comes from it. The scheduler's state may still say more.
    pub chosen: bool,
    /// Why it won or lost, in a sentence or two.
    pub outcome: String,
}

/// The candidates that [`diagnose`](crate::diagnose) weighs, by file name and line.
pub fn explain(catalogue: &Catalogue, logs: &[(&str, &Evidence)], facts: &Facts) -> Vec<Candidate> {
    let logs = logs.iter().copied().sorted_by_key(|&(file, _)| file).collect_vec();
    let run = Run { catalogue, logs: &logs, facts };
    let winner = cause::choose(&run).map(|choice| choice.lead);
    let mut candidates = Vec::new();
    for timeline in cause::timelines(&run) {
        let best_here = timeline.choose().map(|choice| choice.lead);
        for (lead, mut outcome) in timeline.outcomes() {
            let chosen = winner.is_some_and(|winner| winner.is(&lead));
            if !chosen && best_here.is_some_and(|best| best.is(&lead)) {
                outcome = match winner {
                    Some(winner) => format!("Gives way: {} says more.", run.file_name(winner.log)),
                    None => "Set aside: the job completed.".into(),
                };
            }
            candidates.push(Candidate {
                file: run.file_name(lead.log),
                line: lead.line,
                count: lead.count,
                rule: lead.clue.rule.clone(),
                kind: lead.kind,
                text: hide_secrets(&lead.text).to_string(),
                chosen,
                outcome,
            });
        }
    }
    candidates
}
