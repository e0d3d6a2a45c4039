//! Recording, listing and deleting node events. The caller checks permissions.

pub mod rows;

use std::collections::HashMap;

use chrono::{DateTime, Datelike, SubsecRound, TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::{EventKind, EventRecord};
use rapsheet_ingest::nodes::NodeName;
use rows::{EventRow, NewEvent, Selection};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use utoipa::{IntoParams, ToSchema};

use super::{Directory, Node};
use crate::base::error::{Error, Result};
use crate::base::paging::{List, Paging};
use crate::base::time::TimeBound;
use crate::clusters::Cluster;
use crate::nodes::Names;

const LONGEST_NOTE: usize = 10_000;
const LONGEST_NAME: usize = 256;
/// How far ahead a fast clock or a mistaken zone may date an event. Such an action counts at once.
pub const CLOCK_SKEW: TimeDelta = TimeDelta::days(1);

/// What was done to or reported of a node.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NodeEvent {
    pub id: i64,
    pub node: NodeName,
    pub kind: EventKind,
    pub at: DateTime<Utc>,
    pub note: String,
    /// The id of the signature that it was for.
    pub signature: Option<String>,
    pub signature_title: Option<String>,
    /// Who did it, where that is not who recorded it.
    pub done_by: Option<String>,
    pub recorded_by: String,
    pub recorded_at: DateTime<Utc>,
}

/// Which events to list.
#[derive(Debug, Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EventFilter {
    /// By any of its names.
    pub node: Option<String>,
    pub kind: Option<EventKind>,
    /// The first day, in the cluster's zone, or the first time.
    #[serde(default, deserialize_with = "TimeBound::unless_blank")]
    #[param(value_type = Option<String>)]
    pub from: Option<TimeBound>,
    /// The last day, or the last time.
    #[serde(default, deserialize_with = "TimeBound::unless_blank")]
    #[param(value_type = Option<String>)]
    pub to: Option<TimeBound>,
}

/// What is wrong with one field of an event.
pub struct Objection {
    pub field: &'static str,
    pub reason: String,
}

impl NodeEvent {
    pub fn new(row: EventRow, directory: &Directory) -> Option<Self> {
        Some(Self {
            id: row.id,
            node: directory.by_name_id(row.name_id)?.name.clone(),
            kind: row.kind.0,
            at: row.at,
            note: row.note,
            signature: row.signature_id,
            signature_title: row.signature_title,
            done_by: row.done_by,
            recorded_by: row.recorded_by,
            recorded_at: row.recorded_at,
        })
    }
}

/// Records all of these events or none. Unknown nodes come into being, and a repeat is the same event.
pub async fn record(
    db: &PgPool,
    names: &Names,
    cluster: &Cluster,
    by: &str,
    records: &[EventRecord],
) -> Result<Vec<NodeEvent>> {
    if let Some(Objection { field, reason }) = objections(db, records).await?.into_iter().flatten().next() {
        return Err(Error::BadInput(format!("field {field}: {reason}")));
    }
    let ids = store(db, names, cluster, by, records).await?;
    named(db, names, cluster, rows::by_ids(db, cluster, &ids).await?).await
}

/// For each record, why it cannot be stored, if it cannot.
pub async fn objections(db: &PgPool, records: &[EventRecord]) -> Result<Vec<Option<Objection>>> {
    let named = records.iter().filter_map(signature).filter(|id| !id.contains('\0')).unique().collect_vec();
    let known = rows::known_signatures(db, &named).await?;
    let objection = |record: &EventRecord| {
        let (field, reason) = if note(record).chars().count() > LONGEST_NOTE {
            ("note", format!("a note holds at most {LONGEST_NOTE} characters"))
        } else if note(record).contains('\0') {
            ("note", "text must not hold a NUL character".into())
        } else if done_by(record).is_some_and(|who| who.chars().count() > LONGEST_NAME || who.contains('\0'))
        {
            ("done_by", format!("a name holds at most {LONGEST_NAME} characters, and no NUL"))
        } else if record.at.is_some_and(|at| at.year() < 1970) {
            ("at", "the year must be 1970 or later".into())
        } else if record.at.is_some_and(|at| at > Utc::now() + CLOCK_SKEW) {
            ("at", "that time is more than a day in the future".into())
        } else {
            let unknown = signature(record).filter(|&id| !known.contains(id))?;
            (
                "signature",
                format!("there is no signature with the id {:?}", unknown.chars().take(80).join("")),
            )
        };
        Some(Objection { field, reason })
    };
    Ok(records.iter().map(objection).collect())
}

/// Stores records that drew no objection, and gives their ids.
pub async fn store(
    db: &PgPool,
    names: &Names,
    cluster: &Cluster,
    by: &str,
    records: &[EventRecord],
) -> Result<Vec<i64>> {
    let mut directory = names.directory(db, cluster).await?;
    let unknown = records
        .iter()
        .map(|record| &record.node)
        .filter(|name| directory.find(name.as_str()).is_none())
        .unique()
        .map(|name| spelled_out(name, &directory))
        .collect_vec();
    if !unknown.is_empty() {
        names.ensure(db, cluster, &unknown).await?;
        directory = names.directory(db, cluster).await?;
    }
    let now = Utc::now();
    let at = |record: &EventRecord| record.at.unwrap_or(now).trunc_subsecs(6);
    let placed = records
        .iter()
        .filter_map(|record| Some((record, directory.find(record.node.as_str())?)))
        .collect_vec();

    // The same event may have come under another name of the node.
    let aliased = || placed.iter().filter(|(_, node)| node.name_ids.len() > 1);
    let name_ids = aliased().flat_map(|(_, node)| &node.name_ids).copied().unique().collect_vec();
    let times = aliased().map(|(record, _)| at(record)).unique().collect_vec();
    let earlier = rows::at_times(db, &name_ids, &times).await?;
    let mut stored_under: HashMap<_, _> = earlier
        .iter()
        .map(|row| {
            ((directory.index_of_name_id(row.name_id), row.kind.0, row.at, row.note.as_str()), row.name_id)
        })
        .collect();
    let new = placed.iter().map(|&(record, node)| {
        let (kind, at, note) = (record.kind, at(record), note(record));
        let own_id = directory.name_id(&record.node).unwrap_or(node.name_ids[0]);
        let name_id = *stored_under.entry((Some(node.index), kind, at, note)).or_insert(own_id);
        NewEvent { name_id, kind, at, note, signature: signature(record), done_by: done_by(record) }
    });
    let new = new.collect_vec();
    rows::insert(db, cluster, by, &new).await
}

/// Newest first.
pub async fn list(
    db: &PgPool,
    names: &Names,
    cluster: &Cluster,
    filter: &EventFilter,
    paging: &Paging,
) -> Result<List<NodeEvent>> {
    let directory = names.directory(db, cluster).await?;
    let name_ids = |name: &String| {
        let node =
            directory.find(name).ok_or_else(|| Error::NotFound(format!("there is no node named {name:?}")));
        node.map(|node| node.name_ids.clone())
    };
    let selection = Selection {
        name_ids: filter.node.as_ref().map(name_ids).transpose()?,
        kind: filter.kind,
        from: filter.from.map(|from| from.start(cluster.time_zone)),
        to: filter.to.map(|to| to.end(cluster.time_zone, TimeDelta::microseconds(1))),
        after: paging.after()?,
        limit: paging.rows_to_fetch(),
    };
    let events = named(db, names, cluster, rows::list(db, cluster, &selection).await?).await?;
    let List { items, next } = paging.page(events, |event| (event.at, event.id));
    // Two names may have had the same event before they were known to be one node.
    let items =
        items.into_iter().unique_by(|event| (event.node.clone(), event.kind, event.at, event.note.clone()));
    Ok(List { items: items.collect(), next })
}

/// The event of that id, or a 404.
pub async fn get(db: &PgPool, names: &Names, cluster: &Cluster, id: i64) -> Result<NodeEvent> {
    let found = named(db, names, cluster, rows::by_ids(db, cluster, &[id]).await?).await?.pop();
    found.ok_or_else(|| Error::NotFound(format!("there is no event {id} in {}", cluster.name)))
}

/// Deletes the event of that id under every name of its node, and gives it back.
pub async fn delete(db: &PgPool, names: &Names, cluster: &Cluster, id: i64) -> Result<NodeEvent> {
    let event = get(db, names, cluster, id).await?;
    let directory = names.directory(db, cluster).await?;
    let name_ids = directory.by_name(&event.node).map_or(&[][..], |node| &node.name_ids);
    for twin in rows::at_times(db, name_ids, &[event.at]).await? {
        if twin.kind.0 == event.kind && twin.note == event.note {
            rows::delete(db, cluster, twin.id).await?;
        }
    }
    Ok(event)
}

async fn named(db: &PgPool, names: &Names, cluster: &Cluster, rows: Vec<EventRow>) -> Result<Vec<NodeEvent>> {
    let directory = names.directory(db, cluster).await?;
    Ok(rows.into_iter().filter_map(|row| NodeEvent::new(row, &directory)).collect())
}

/// On a Cray, staff call a node by the bare number of its nid.
pub fn spelled_out(name: &NodeName, directory: &Directory) -> NodeName {
    let as_nid = || {
        let number: u32 = name.as_str().parse().ok()?;
        let known = directory.nodes().iter().flat_map(Node::names).find(|name| name.nid().is_some())?;
        format!("nid{number:0digits$}", digits = known.as_str().len() - "nid".len()).parse().ok()
    };
    as_nid().unwrap_or_else(|| name.clone())
}

fn note(record: &EventRecord) -> &str {
    record.note.as_deref().unwrap_or_default().trim()
}

fn done_by(record: &EventRecord) -> Option<&str> {
    record.done_by.as_deref().map(str::trim).filter(|who| !who.is_empty())
}

fn signature(record: &EventRecord) -> Option<&str> {
    record.signature.as_deref().map(str::trim).filter(|id| !id.is_empty())
}
