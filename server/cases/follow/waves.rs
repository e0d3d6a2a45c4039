//! Many nodes that were drained, or repaired, for one reason at about one time.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::EventKind;

use super::events::Action;
use crate::cases::FEW_NODES;

/// Health checks meet one outage each in their own round, and a script takes nodes one by one.
const LONGEST_PAUSE: TimeDelta = TimeDelta::minutes(15);

pub struct Wave {
    pub nodes: BTreeSet<usize>,
    pub span: RangeInclusive<DateTime<Utc>>,
}

/// The waves among actions in time order, and by an action's id the place of its wave.
pub fn find(actions: &[Action]) -> (Vec<Wave>, HashMap<i64, usize>) {
    let opens_case = |action: &&Action| {
        matches!(action.kind, EventKind::Drained | EventKind::Repaired) && action.case_id.is_none()
    };
    let alike = actions.iter().filter(opens_case).into_group_map_by(|&action| (action.kind, &action.gist));
    let (mut waves, mut places) = (Vec::new(), HashMap::new());
    for run in alike.values().flat_map(|alike| alike.chunk_by(|a, b| b.at - a.at <= LONGEST_PAUSE)) {
        let nodes: BTreeSet<_> = run.iter().map(|action| action.node).collect();
        if nodes.len() > FEW_NODES {
            places.extend(run.iter().map(|action| (action.id, waves.len())));
            waves.push(Wave { nodes, span: run[0].at..=run[run.len() - 1].at });
        }
    }
    (waves, places)
}
