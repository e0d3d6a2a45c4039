//! Episodes of the whole cluster, as staff see them.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::finding::by_frequency;
use crate::history::{DAY, HOUR, MINUTE, Time};
use crate::trouble::{Analysis, Sureness, Trouble};
use crate::wording::count;

#[derive(Debug, Clone)]
pub struct Incident {
    pub from: Time,
    pub to: Time,
    /// The most frequent first.
    pub signatures: Vec<usize>,
    /// Ids, oldest first.
    pub runs: Vec<i64>,
    pub user_count: usize,
    pub node_hours_lost: f64,
    pub summary: String,
}

/// Newest first.
pub fn all(analysis: &Analysis) -> Vec<Incident> {
    let incidents = analysis.troubles.iter().filter(|trouble| trouble.standing == Sureness::Incident);
    incidents
        .map(|trouble| Incident::new(analysis, trouble))
        .sorted_by_key(|incident| Reverse(incident.from))
        .collect()
}

impl Incident {
    fn new(analysis: &Analysis, trouble: &Trouble) -> Self {
        let history = analysis.scope.history;
        let observations = analysis.observations_of(&trouble.explanations);
        let observations =
            observations.into_iter().map(|index| &analysis.scope.observations[index]).collect_vec();
        let (from, to) = (observations[0].at, observations[observations.len() - 1].at);
        let runs = observations.iter().filter_map(|observation| observation.run_id()).collect_vec();
        let user_count = observations.iter().filter_map(|observation| observation.user()).unique().count();
        let what = match (runs.len(), user_count) {
            (0, _) => format!("{} were reported", count(observations.len(), "fault")),
            (jobs, 0) => format!("{} failed", count(jobs, "job")),
            (jobs, users) => format!("{} of {} failed", count(jobs, "job"), count(users, "user")),
        };
        let length = match to - from {
            seconds if seconds < 2 * HOUR => count(seconds / MINUTE + 1, "minute"),
            seconds => count(seconds / HOUR + 1, "hour"),
        };
        let signatures = by_frequency(&observations);
        let mut summary = format!(
            "{what} ({}) within {length} from {}.",
            history.titles(&signatures),
            history.moment(from)
        );
        let changes = history
            .changes
            .iter()
            .filter(|change| change.nodes.is_none() && (from - DAY..=from).contains(&change.at));
        if let Some(change) = changes.max_by_key(|change| change.at) {
            summary +=
                &format!(" It followed the change of {} (“{}”).", history.moment(change.at), change.note);
        }
        let node_hours_lost =
            observations.iter().fold(0.0, |sum, observation| sum + observation.node_hours());
        Self { from, to, signatures, runs, user_count, node_hours_lost, summary }
    }
}
