//! Turns rows into a history, giving each user, code and signature an index.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use rapsheet_findings::NodeSet;
use rapsheet_findings::history::{Event, Failure, History, Node, Run};
use rapsheet_ingest::diagnosis::OriginScope;
use rapsheet_ingest::job::EventKind;
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::Loaded;
use crate::base::text::format::shortened;
use crate::clusters::Cluster;
use crate::nodes::Directory;

const LONGEST_FAULT_TITLE: usize = 80;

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

    /// Takes a row of `runs.sql`.
    pub fn add_run(&mut self, row: &PgRow) -> sqlx::Result<()> {
        let text = |column| row.try_get::<Option<&str>, _>(column);
        let count = |column| row.try_get::<Option<i32>, _>(column).map(|count| count.map(i32::unsigned_abs));
        let time =
            |column| row.try_get::<Option<DateTime<Utc>>, _>(column).map(|at| at.map(|at| at.timestamp()));
        let failure = match text(9)? {
            Some(signature) => {
                let scope: OriginScope = row.try_get::<&str, _>(12)?.parse().map_err(sqlx::Error::decode)?;
                let origin = if scope == OriginScope::Some { row.try_get(13)? } else { Vec::new() };
                Some(Box::new(Failure {
                    signature: self.signature(signature, Some(signature), row.try_get(10)?),
                    domain: row.try_get::<&str, _>(11)?.parse().map_err(sqlx::Error::decode)?,
                    origin: self.nodes(&origin),
                    blameless: scope == OriginScope::All || row.try_get(16)?,
                    silent_since: time(14)?,
                }))
            }
            None => None,
        };
        let name_ids = row.try_get::<Option<Vec<i32>>, _>(4)?.unwrap_or_default();
        let run = Run {
            id: row.try_get(0)?,
            user: text(1)?.map(|user| self.users.of(user)),
            code: text(2)?.map(|code| self.codes.of(code)),
            array: text(3)?.and_then(|id| id.split_once('_')).map(|(array, _)| self.arrays.of(array)),
            nodes: self.nodes(&name_ids),
            head: name_ids.first().and_then(|&id| self.directory.index_of_name_id(id)),
            node_count: count(5)?,
            task_count: count(6)?,
            started: time(7)?,
            ended: row.try_get::<DateTime<Utc>, _>(8)?.timestamp(),
            undated: row.try_get(15)?,
            outcome: row.try_get::<&str, _>(17)?.parse().map_err(sqlx::Error::decode)?,
            failure,
            lost_a_node: row.try_get(18)?,
            self_reported: row.try_get(19)?,
        };
        self.history.runs.push(run);
        Ok(())
    }

    /// Takes a row of `events.sql`.
    pub fn add_event(&mut self, row: &PgRow) -> sqlx::Result<()> {
        let Some(node) = self.directory.index_of_name_id(row.try_get(1)?) else { return Ok(()) };
        let kind = row.try_get::<&str, _>(2)?.parse().map_err(sqlx::Error::decode)?;
        let signature = match row.try_get::<Option<&str>, _>(5)? {
            Some(id) => Some(self.signature(id, Some(id), row.try_get(6)?)),
            None if kind == EventKind::Fault => Some(self.signature_of_note(row.try_get(4)?)),
            None => None,
        };
        let at = row.try_get::<DateTime<Utc>, _>(3)?.timestamp();
        self.history.events.push(Event { id: row.try_get(0)?, node, kind, at, signature });
        Ok(())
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
