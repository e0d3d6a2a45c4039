//! Recording, listing and deleting node events. The caller checks permissions.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Datelike, SubsecRound, TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::{EventKind, EventRecord};
use rapsheet_ingest::nodes::{Hostlist, NodeName};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgExecutor, PgPool};
use utoipa::{IntoParams, ToSchema};

use super::{Directory, Names, Node};
use crate::accounts::audit;
use crate::base::error::{Error, Result};
use crate::base::paging::{List, Paging};
use crate::base::params;
use crate::base::time::TimeBound;
use crate::clusters::Cluster;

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
    /// Words of the note, or their beginnings, in any order.
    pub q: Option<String>,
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
pub struct FieldError {
    pub field: &'static str,
    pub reason: String,
}

/// Who records events. Only staff's go into the audit trail.
#[derive(Clone, Copy)]
pub struct RecordedBy<'a> {
    pub name: &'a str,
    pub is_staff: bool,
}

/// Records all of these events or none. Unknown nodes come into being, and a repeat is the same event.
pub async fn record(
    db: &PgPool,
    names: &Names,
    cluster: &Cluster,
    by: RecordedBy<'_>,
    records: &[EventRecord],
) -> Result<Vec<NodeEvent>> {
    if let Some(FieldError { field, reason }) = field_errors(db, records).await?.into_iter().flatten().next()
    {
        return Err(Error::BadInput(format!("field {field}: {reason}")));
    }
    let ids = store(db, names, cluster, by, records).await?;
    by_ids(db, cluster, &*names.directory(db, cluster).await?, &ids).await
}

/// For each record, why it cannot be stored, if it cannot.
pub async fn field_errors(db: &PgPool, records: &[EventRecord]) -> Result<Vec<Option<FieldError>>> {
    let given = records.iter().filter_map(signature).filter(|id| !id.contains('\0')).unique().collect_vec();
    let known = sqlx::query_scalar!("select id from signatures where id = any($1)", &given as &[&str]);
    let known: HashSet<String> = known.fetch_all(db).await?.into_iter().collect();
    let first_error = |record: &EventRecord| {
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
        Some(FieldError { field, reason })
    };
    Ok(records.iter().map(first_error).collect())
}

/// Stores records that have no field errors, and gives their ids. A repeat may add a signature, or who did it.
pub async fn store(
    db: &PgPool,
    names: &Names,
    cluster: &Cluster,
    by: RecordedBy<'_>,
    records: &[EventRecord],
) -> Result<Vec<i64>> {
    if records.is_empty() {
        return Ok(Vec::new());
    }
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
    let earlier = sqlx::query!(
        r#"select name_id, kind as "kind: EventKind", at, note from node_events
           where name_id = any($1) and at = any($2)"#,
        &name_ids,
        &times,
    );
    let earlier = earlier.fetch_all(db).await?;
    let mut stored_under: HashMap<_, _> = earlier
        .iter()
        .map(|row| ((directory.index_of_name_id(row.name_id), row.kind, row.at, &*row.note), row.name_id))
        .collect();
    let rows = placed.iter().map(|&(record, node)| {
        let (kind, at, note) = (record.kind, at(record), note(record));
        let own_id = directory.name_id(&record.node).unwrap_or(node.name_ids[0]);
        let name_id = *stored_under.entry((Some(node.index), kind, at, note)).or_insert(own_id);
        (name_id, kind, at, note, signature(record), done_by(record))
    });
    let (name_ids, kinds, times, notes, signatures, doers): (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        rows.multiunzip();
    let insert = sqlx::query_scalar!(
        "insert into node_events (cluster_id, recorded_by, name_id, kind, at, note, signature_id, done_by)
         select distinct on (name_id, kind, at, note) $1::int, $2::text, name_id, kind, at, note, signature_id, done_by
         from unnest($3::int[], $4::event_kind[], $5::timestamptz[], $6::text[], $7::text[], $8::text[])
              as given (name_id, kind, at, note, signature_id, done_by)
         order by name_id, kind, at, note, signature_id
         on conflict (name_id, kind, at, md5(note))
         do update set signature_id = coalesce(excluded.signature_id, node_events.signature_id),
                       done_by = coalesce(node_events.done_by, excluded.done_by), unproven = false
         returning id",
        cluster.id,
        by.name,
        &name_ids,
        &kinds as &[EventKind],
        &times,
        &notes as &[&str],
        &signatures as &[Option<&str>],
        &doers as &[Option<&str>],
    );
    let mut tx = db.begin().await?;
    let ids = insert.fetch_all(&mut *tx).await?;
    if by.is_staff {
        let kinds = kinds.iter().unique().map(|kind| format!("\"{kind}\"")).join(", ");
        let nodes = Hostlist::fold_sorted(placed.iter().map(|(_, node)| &node.name).unique());
        audit::record(&mut *tx, by.name, &format!("recorded {kinds} for {nodes} on {}", cluster.name))
            .await?;
    }
    tx.commit().await?;
    Ok(ids)
}

/// Newest first.
pub async fn list(
    db: &PgPool,
    names: &Names,
    cluster: &Cluster,
    filter: &EventFilter,
    paging: &Paging,
) -> Result<List<NodeEvent>> {
    let events = select(db, names, cluster, filter, paging.after()?, Some(paging.rows_to_fetch())).await?;
    let List { items, next } = paging.page(events, |event| (event.at, event.id));
    Ok(List { items: without_twins(items), next })
}

/// The same, in one piece.
pub async fn all(
    db: &PgPool,
    names: &Names,
    cluster: &Cluster,
    filter: &EventFilter,
) -> Result<Vec<NodeEvent>> {
    select(db, names, cluster, filter, None, None).await.map(without_twins)
}

/// Two names may have had the same event before they were known to be one node.
fn without_twins(events: Vec<NodeEvent>) -> Vec<NodeEvent> {
    events
        .into_iter()
        .unique_by(|event| (event.node.clone(), event.kind, event.at, event.note.clone()))
        .collect()
}

async fn select(
    db: &PgPool,
    names: &Names,
    cluster: &Cluster,
    filter: &EventFilter,
    after: Option<(DateTime<Utc>, i64)>,
    limit: Option<i64>,
) -> Result<Vec<NodeEvent>> {
    let directory = names.directory(db, cluster).await?;
    let node = filter.node.as_ref().map(|name| directory.get(cluster, name)).transpose()?;
    // A branch each for the cluster, one node and words, so that each has its index.
    let ids = sqlx::query_scalar!(
        r#"with matching as not materialized (
               select id, cluster_id, name_id, at, note from node_events
               where (kind = $3 or $3 is null)
                 and at between coalesce($4::timestamptz, '-infinity') and coalesce($5::timestamptz, 'infinity')
                 and (at, id) < (coalesce($6::timestamptz, 'infinity'), $7))
           (select id as "id!" from matching where cluster_id = $1 and $2::int[] is null and $9::text is null
            order by at desc, id desc limit $8)
           union all
           (select id from matching where name_id = any($2) and $9 is null order by at desc, id desc limit $8)
           union all
           (with found as materialized (select * from matching where words(note) @@ (select word_starts($9)))
            select id from found where cluster_id = $1 and (name_id = any($2) or $2 is null)
            order by at desc, id desc limit $8)"#,
        cluster.id,
        node.map(|node| &*node.name_ids),
        filter.kind as Option<EventKind>,
        filter.from.map(|from| from.start(cluster.time_zone)),
        filter.to.map(|to| to.end(cluster.time_zone, TimeDelta::microseconds(1))),
        after.map(|(at, _)| at),
        after.map(|(_, id)| id),
        limit,
        params::given(&filter.q),
    );
    by_ids(db, cluster, &directory, &ids.fetch_all(db).await?).await
}

/// Newest first, each under the name that its node has in `directory`.
pub async fn by_ids(
    db: impl PgExecutor<'_>,
    cluster: &Cluster,
    directory: &Directory,
    ids: &[i64],
) -> Result<Vec<NodeEvent>> {
    let rows = sqlx::query!(
        r#"select e.id, name_id, names.name, kind as "kind: EventKind", at, note, done_by, recorded_by, recorded_at,
                  s.id as "signature?", s.title as "signature_title?"
           from node_events e
           join names on names.id = name_id
           left join current_signatures s on s.stored_id = e.signature_id
           where e.cluster_id = $1 and e.id = any($2) order by at desc, e.id desc"#,
        cluster.id,
        ids,
    );
    let events = rows.fetch_all(db).await?.into_iter().filter_map(|row| {
        Some(NodeEvent {
            id: row.id,
            node: match directory.by_name_id(row.name_id) {
                Some(node) => node.name.clone(),
                None => row.name.parse().ok()?,
            },
            kind: row.kind,
            at: row.at,
            note: row.note,
            signature: row.signature,
            signature_title: row.signature_title,
            done_by: row.done_by,
            recorded_by: row.recorded_by,
            recorded_at: row.recorded_at,
        })
    });
    Ok(events.collect())
}

/// The event of that id, or a 404.
pub async fn get(db: &PgPool, cluster: &Cluster, directory: &Directory, id: i64) -> Result<NodeEvent> {
    let found = by_ids(db, cluster, directory, &[id]).await?.pop();
    found.ok_or_else(|| Error::NotFound(format!("there is no event {id} in {}", cluster.name)))
}

/// Deletes an event under every name of its node, and gives it back. With `of_node`, it must be that node's.
pub async fn delete(
    db: &PgPool,
    names: &Names,
    cluster: &Cluster,
    of_node: Option<&str>,
    id: i64,
    by: &str,
) -> Result<NodeEvent> {
    let directory = names.directory(db, cluster).await?;
    let event = get(db, cluster, &directory, id).await?;
    let typed = of_node.unwrap_or(event.node.as_str());
    let node = directory.find(typed).filter(|node| node.name == event.node);
    let node = node.ok_or_else(|| Error::NotFound(format!("{typed:?} has no event {id}")))?;
    let delete = sqlx::query!(
        "delete from node_events where name_id = any($1) and kind = $2 and at = $3 and note = $4",
        &node.name_ids,
        event.kind as EventKind,
        event.at,
        event.note,
    );
    let mut tx = db.begin().await?;
    delete.execute(&mut *tx).await?;
    audit_deletion(&mut tx, cluster, &event, node.name.as_str(), by).await?;
    tx.commit().await?;
    Ok(event)
}

/// Deletes an event from all the nodes that it was recorded for at once, and gives those.
pub async fn undo(db: &PgPool, names: &Names, cluster: &Cluster, id: i64, by: &str) -> Result<Hostlist> {
    let directory = names.directory(db, cluster).await?;
    let event = get(db, cluster, &directory, id).await?;
    let delete = sqlx::query_scalar!(
        "delete from node_events
         where (cluster_id, at, kind, note, recorded_by, recorded_at)
             = (select cluster_id, at, kind, note, recorded_by, recorded_at from node_events where id = $1)
         returning name_id",
        id,
    );
    let mut tx = db.begin().await?;
    let nodes = delete.fetch_all(&mut *tx).await?.into_iter().filter_map(|id| directory.by_name_id(id));
    let nodes = Hostlist::fold_sorted(nodes.map(|node| &node.name));
    audit_deletion(&mut tx, cluster, &event, nodes.as_str(), by).await?;
    tx.commit().await?;
    Ok(nodes)
}

async fn audit_deletion(
    tx: &mut PgConnection,
    cluster: &Cluster,
    NodeEvent { kind, at, .. }: &NodeEvent,
    nodes: &str,
    by: &str,
) -> Result<()> {
    audit::record(tx, by, &format!("deleted \"{kind}\" at {at} from {nodes} on {}", cluster.name)).await
}

/// By the id of each event that was recorded for several nodes at once, for how many. One statement
/// stored those, so they share `recorded_at`.
pub async fn node_counts(db: &PgPool, events: &[NodeEvent]) -> Result<HashMap<i64, i64>> {
    let counts = sqlx::query!(
        r#"select unnest(ids) as "id!", nodes as "nodes!"
           from (select cluster_id, at, kind, note, recorded_by, recorded_at, array_agg(id) as ids
                 from node_events where id = any($1) group by 1, 2, 3, 4, 5, 6) one,
                lateral (select count(*) as nodes from node_events e
                         where (e.cluster_id, e.at, e.kind, e.note, e.recorded_by, e.recorded_at)
                             = (one.cluster_id, one.at, one.kind, one.note, one.recorded_by, one.recorded_at)) counted
           where nodes > 1"#,
        &events.iter().map(|event| event.id).collect_vec(),
    );
    Ok(counts.fetch_all(db).await?.into_iter().map(|row| (row.id, row.nodes)).collect())
}

/// On a Cray, staff call a node by the bare number of its nid.
pub(super) fn spelled_out(name: &NodeName, directory: &Directory) -> NodeName {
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
