//! Turns rows into a history, giving each user, code and signature an index.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use rapsheet_findings::history::{Change, Event, Failure, History, Node, Run, Switch, Work};
use rapsheet_findings::{Component, NodeSet};
use rapsheet_ingest::job::EventKind;
use sqlx::PgConnection;

use super::Loaded;
use super::sums::{Sums, in_order};
use crate::base::error::Result;
use crate::base::text::format::shortened;
use crate::clusters::Cluster;
use crate::nodes::{Directory, changes, topology};

const LONGEST_TITLE: usize = 80;

pub struct EventRow {
    pub id: i64,
    pub name_id: i32,
    pub kind: EventKind,
    pub at: DateTime<Utc>,
    pub unproven: bool,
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
}

pub struct Builder<'a> {
    directory: &'a Directory,
    history: History,
    signature_ids: Vec<Option<String>>,
    signatures: Indices,
    users: Indices,
    codes: Indices,
    partitions: Indices,
    works: HashMap<Work, usize>,
    /// By the ids under which failures are stored.
    stored_signatures: HashMap<String, usize>,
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
            partitions: Indices::default(),
            works: HashMap::new(),
            stored_signatures: HashMap::new(),
        }
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub async fn add_sums(&mut self, db: &mut PgConnection, sums: Sums) -> Result<()> {
        let signatures = self.look_up_signatures(db, &sums.signature_ids).await?;
        let works = sums.works.into_iter().map(|work| {
            let work = Work {
                user: work.user.map(|user| self.users.of(&user)),
                code: work.name.map(|code| self.codes.of(&code)),
                partition: work.partition.map(|partition| self.partitions.of(&partition)),
                size: work.size,
                task_count: work.task_count,
                self_reported: work.self_reported,
            };
            *self.works.entry(work).or_insert_with(|| {
                self.history.works.push(work);
                self.history.works.len() - 1
            })
        });
        let works: Vec<_> = works.collect();
        let mut rest = &sums.name_ids[..];
        for sum in sums.runs {
            let name_ids = rest.split_off(..sum.name_count).unwrap_or_default();
            let failure = sum.failure.map(|failure| {
                Box::new(Failure {
                    run_id: failure.run_id,
                    signature: signatures[failure.signature],
                    domain: failure.domain,
                    caused_by: failure.caused_by,
                    exit_code: failure.exit_code,
                    origin: self.nodes(&failure.origin_ids),
                    head: name_ids.first().and_then(|&id| self.directory.index_of_name_id(id)),
                    blameless: failure.blameless,
                    silent_since: failure.silent_since,
                    node_hours: failure.node_hours,
                    undated: failure.undated,
                    lost_a_node: failure.lost_a_node,
                    unproven: failure.unproven,
                })
            });
            let (work, nodes) = (works[sum.work], self.nodes(name_ids));
            self.history.runs.push(Run { work, nodes, times: sum.times, outcome: sum.outcome, failure });
        }
        Ok(())
    }

    /// The index of the signature that each stored id stands for today.
    async fn look_up_signatures(
        &mut self,
        db: &mut PgConnection,
        stored_ids: &[String],
    ) -> Result<Vec<usize>> {
        let unknown: Vec<_> =
            stored_ids.iter().filter(|&id| !self.stored_signatures.contains_key(id)).cloned().collect();
        if !unknown.is_empty() {
            let query = sqlx::query!(
                r#"select wanted as "stored_id!", coalesce(id, wanted) as "id!", coalesce(title, wanted) as "title!"
                   from unnest($1::text[]) as wanted left join current_signatures on stored_id = wanted"#,
                &unknown,
            );
            for row in query.fetch_all(db).await? {
                let index = self.signature(&row.id, Some(&row.id), &row.title);
                self.stored_signatures.insert(row.stored_id, index);
            }
        }
        Ok(stored_ids.iter().map(|id| self.stored_signatures[id]).collect())
    }

    pub fn add_switch(&mut self, switch: topology::Switch) {
        let nodes = self.nodes(&switch.name_ids);
        self.history.switches.push(Switch { name: switch.name, nodes });
    }

    pub fn add_change(&mut self, change: changes::Change) {
        let (note, nodes) = (title_of(&change.note), change.name_ids.map(|ids| self.nodes(&ids)));
        self.history.changes.push(Change { at: change.at.timestamp(), note, nodes });
    }

    pub fn add_event(&mut self, row: EventRow) {
        let Some(node) = self.directory.index_of_name_id(row.name_id) else { return };
        let signature = match row.signature_id.zip(row.signature_title) {
            Some((id, title)) => Some(self.signature(&id, Some(&id), &title)),
            None => row
                .note
                .as_ref()
                .filter(|_| row.kind == EventKind::Fault)
                .map(|note| self.signature_of_note(note)),
        };
        self.history.events.push(Event {
            id: row.id,
            node,
            kind: row.kind,
            at: row.at.timestamp(),
            signature,
            component: row.note.as_deref().and_then(Component::named_in),
            unproven: row.unproven,
        });
    }

    pub fn finish(self) -> Loaded {
        let history =
            History { users: in_order(self.users.0), codes: in_order(self.codes.0), ..self.history };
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
        let title = title_of(if note.is_empty() { "reported fault" } else { note });
        let words = title
            .trim_end_matches('…')
            .split_whitespace()
            .filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
        // No id of a signature holds a blank.
        let key: String = words.flat_map(|word| [" ", word]).collect();
        self.signature(&key, None, &title)
    }
}

fn title_of(note: &str) -> String {
    shortened(note.trim_start().lines().next().unwrap_or_default(), LONGEST_TITLE)
}
