//! Turns rows into a history, giving each user, code and signature an index.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use rapsheet_findings::NodeSet;
use rapsheet_findings::history::{Event, Failure, History, Node, Run, RunOutcome};
use rapsheet_ingest::diagnosis::{Domain, OriginScope};
use rapsheet_ingest::job::{EventKind, JobState};
use sqlx::types::Text;

use super::Loaded;
use crate::base::text::format::shortened;
use crate::clusters::Cluster;
use crate::nodes::Directory;

const LONGEST_FAULT_TITLE: usize = 80;

/// A row of `runs.sql`. The fields from `signature_id` on are those of its failure.
pub struct RunRow {
    pub id: i64,
    pub user_name: Option<String>,
    pub name: Option<String>,
    /// `19_2` for a task of the array 19.
    pub task_id: Option<String>,
    pub name_ids: Option<Vec<i32>>,
    pub node_count: Option<i32>,
    pub task_count: Option<i32>,
    pub started_at: Option<DateTime<Utc>>,
    pub at: DateTime<Utc>,
    pub undated: bool,
    pub self_reported: bool,
    pub outcome: Text<RunOutcome>,
    pub state: Option<JobState>,
    pub silent_since: Option<DateTime<Utc>>,
    pub signature_id: Option<String>,
    pub signature_title: Option<String>,
    pub domain: Option<Domain>,
    pub origin_scope: Option<OriginScope>,
    pub origin_ids: Option<Vec<i32>>,
    pub node_hours: Option<f64>,
    pub corrected_to_no_origin: bool,
}

pub struct EventRow {
    pub id: i64,
    pub name_id: i32,
    pub kind: EventKind,
    pub at: DateTime<Utc>,
    /// Only of a fault.
    pub note: Option<String>,
    pub signature_id: Option<String>,
    pub signature_title: Option<String>,
}

#[derive(Default)]
struct Indices(HashMap<String, usize>);

impl Indices {
    fn of(&mut self, key: &str) -> usize {
        let next = self.0.len();
        self.0.get(key).copied().unwrap_or_else(|| *self.0.entry(key.into()).or_insert(next))
    }

    fn into_keys(self) -> Vec<String> {
        let mut keys = vec![String::new(); self.0.len()];
        self.0.into_iter().for_each(|(key, index)| keys[index] = key);
        keys
    }
}

pub struct Builder<'a> {
    directory: &'a Directory,
    history: History,
    signature_ids: Vec<Option<String>>,
    signatures: Indices,
    users: Indices,
    codes: Indices,
    arrays: Indices,
}

impl<'a> Builder<'a> {
    pub fn new(cluster: &Cluster, directory: &'a Directory) -> Self {
        let mut families = Indices::default();
        let nodes = directory.nodes().iter().map(|node| Node {
            name: node.name.clone(),
            location: node.location.clone(),
            family: families.of(&node.scheduler_name.scheme()),
        });
        Self {
            directory,
            history: History {
                nodes: nodes.collect(),
                unconfirmed_nodes: directory.nodes().iter().filter(|node| !node.confirmed).count(),
                configured_size: cluster.size.map(i32::unsigned_abs),
                zone: cluster.time_zone,
                ..History::default()
            },
            signature_ids: Vec::new(),
            signatures: Indices::default(),
            users: Indices::default(),
            codes: Indices::default(),
            arrays: Indices::default(),
        }
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn add_run(&mut self, row: RunRow) {
        let failure =
            row.signature_id.zip(row.signature_title).zip(row.domain).map(|((id, title), domain)| {
                let origin_ids =
                    if row.origin_scope == Some(OriginScope::Some) { row.origin_ids } else { None };
                Box::new(Failure {
                    signature: self.signature(&id, Some(&id), &title),
                    domain,
                    origin: self.nodes(&origin_ids.unwrap_or_default()),
                    blameless: row.origin_scope == Some(OriginScope::All) || row.corrected_to_no_origin,
                    silent_since: row.silent_since.map(|at| at.timestamp()),
                    node_hours: row.node_hours.unwrap_or(0.0),
                })
            });
        let name_ids = row.name_ids.unwrap_or_default();
        let array = row.task_id.as_deref().and_then(|id| id.split_once('_'));
        let run = Run {
            id: row.id,
            user: row.user_name.map(|user| self.users.of(&user)),
            code: row.name.map(|code| self.codes.of(&code)),
            array: array.map(|(array, _)| self.arrays.of(array)),
            nodes: self.nodes(&name_ids),
            head: name_ids.first().and_then(|&id| self.directory.index_of_name_id(id)),
            node_count: row.node_count.map(i32::unsigned_abs),
            task_count: row.task_count.map(i32::unsigned_abs),
            started: row.started_at.map(|at| at.timestamp()),
            ended: row.at.timestamp(),
            undated: row.undated,
            outcome: row.outcome.0,
            failure,
            lost_a_node: matches!(row.state, Some(JobState::NodeFail | JobState::BootFail)),
            self_reported: row.self_reported,
        };
        self.history.runs.push(run);
    }

    pub fn add_event(&mut self, row: EventRow) {
        let Some(node) = self.directory.index_of_name_id(row.name_id) else { return };
        let signature = match row.signature_id.zip(row.signature_title) {
            Some((id, title)) => Some(self.signature(&id, Some(&id), &title)),
            None => row.note.map(|note| self.signature_of_note(&note)),
        };
        self.history.events.push(Event {
            id: row.id,
            node,
            kind: row.kind,
            at: row.at.timestamp(),
            signature,
        });
    }

    pub fn finish(self) -> Loaded {
        let history =
            History { users: self.users.into_keys(), codes: self.codes.into_keys(), ..self.history };
        Loaded { history, signature_ids: self.signature_ids }
    }

    fn nodes(&self, name_ids: &[i32]) -> NodeSet {
        name_ids.iter().filter_map(|&id| self.directory.index_of_name_id(id)).collect()
    }

    fn signature(&mut self, key: &str, id: Option<&str>, title: &str) -> usize {
        let index = self.signatures.of(key);
        if index == self.signature_ids.len() {
            self.signature_ids.push(id.map(String::from));
            self.history.signatures.push(title.into());
        }
        index
    }

    /// Notes that differ only in their numbers report the same kind of fault.
    fn signature_of_note(&mut self, note: &str) -> usize {
        let line = note.lines().next().filter(|line| !line.is_empty()).unwrap_or("reported fault");
        let title = shortened(line, LONGEST_FAULT_TITLE);
        let words = title
            .trim_end_matches('…')
            .split_whitespace()
            .filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
        // No id of a signature holds a blank.
        let key: String = words.flat_map(|word| [" ", word]).collect();
        self.signature(&key, None, &title)
    }
}
