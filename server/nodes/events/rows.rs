//! What was done to or reported of nodes.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::EventKind;
use sqlx::PgPool;
use sqlx::types::Text;

use crate::base::error::Result;
use crate::clusters::Cluster;

macro_rules! select_events {
    ($rest:literal) => {
        concat!(
            "select e.id, e.name_id, e.kind, e.at, e.note, s.id as signature_id, s.title as signature_title,
                    e.done_by, e.recorded_by, e.recorded_at
             from node_events e left join current_signatures s on s.stored_id = e.signature_id ",
            $rest
        )
    };
}

/// A recording is one action on several nodes. One statement stored it, so its events share `recorded_at`.
macro_rules! same_recording {
    () => {
        "(e.cluster_id, e.at, e.kind, e.note, e.recorded_by, e.recorded_at)
         = (one.cluster_id, one.at, one.kind, one.note, one.recorded_by, one.recorded_at)"
    };
}

#[derive(Debug, Clone, sqlx::FromRow)]
pub struct EventRow {
    pub id: i64,
    pub name_id: i32,
    pub kind: Text<EventKind>,
    pub at: DateTime<Utc>,
    pub note: String,
    pub signature_id: Option<String>,
    pub signature_title: Option<String>,
    pub done_by: Option<String>,
    pub recorded_by: String,
    pub recorded_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Copy)]
pub struct NewEvent<'a> {
    pub name_id: i32,
    pub kind: EventKind,
    pub at: DateTime<Utc>,
    pub note: &'a str,
    pub signature: Option<&'a str>,
    pub done_by: Option<&'a str>,
}

/// Which events to list. What is left out does not narrow the list.
#[derive(Debug, Default)]
pub struct Selection {
    pub name_ids: Option<Vec<i32>>,
    pub kind: Option<EventKind>,
    pub from: Option<DateTime<Utc>>,
    pub to: Option<DateTime<Utc>>,
    /// The time and id of the last event of the page before.
    pub after: Option<(DateTime<Utc>, i64)>,
    pub limit: i64,
}

/// Stores the events that are new, and gives the ids of all. A repeat may add a signature, or who did it.
pub async fn insert(db: &PgPool, cluster: &Cluster, by: &str, events: &[NewEvent<'_>]) -> Result<Vec<i64>> {
    let query =
        "insert into node_events (cluster_id, recorded_by, name_id, kind, at, note, signature_id, done_by)
                 select distinct on (name_id, kind, at, note) $1, $2, given.*
                 from unnest($3::int[], $4::text[], $5::timestamptz[], $6::text[], $7::text[], $8::text[])
                      as given (name_id, kind, at, note, signature_id, done_by)
                 order by name_id, kind, at, note, signature_id
                 on conflict (name_id, kind, at, md5(note))
                 do update set signature_id = coalesce(excluded.signature_id, node_events.signature_id),
                               done_by = coalesce(node_events.done_by, excluded.done_by)
                 returning id";
    Ok(sqlx::query_scalar(query)
        .bind(cluster.id)
        .bind(by)
        .bind(events.iter().map(|event| event.name_id).collect_vec())
        .bind(events.iter().map(|event| <&str>::from(event.kind)).collect_vec())
        .bind(events.iter().map(|event| event.at).collect_vec())
        .bind(events.iter().map(|event| event.note).collect_vec())
        .bind(events.iter().map(|event| event.signature).collect_vec())
        .bind(events.iter().map(|event| event.done_by).collect_vec())
        .fetch_all(db)
        .await?)
}

/// The events of these names at any of these times.
pub async fn at_times(db: &PgPool, name_ids: &[i32], times: &[DateTime<Utc>]) -> Result<Vec<EventRow>> {
    let query = select_events!("where e.name_id = any($1) and e.at = any($2)");
    Ok(sqlx::query_as(query).bind(name_ids).bind(times).fetch_all(db).await?)
}

pub async fn by_ids(db: impl sqlx::PgExecutor<'_>, cluster: &Cluster, ids: &[i64]) -> Result<Vec<EventRow>> {
    let query = select_events!("where e.cluster_id = $1 and e.id = any($2) order by e.id");
    Ok(sqlx::query_as(query).bind(cluster.id).bind(ids).fetch_all(db).await?)
}

/// Newest first.
pub async fn list(db: &PgPool, cluster: &Cluster, selection: &Selection) -> Result<Vec<EventRow>> {
    let query = select_events!(
        "where e.cluster_id = $1 and ($2::int[] is null or e.name_id = any($2))
           and ($3::text is null or e.kind = $3)
           and e.at between coalesce($4::timestamptz, '-infinity') and coalesce($5::timestamptz, 'infinity')
           and ($6::timestamptz is null or (e.at, e.id) < ($6, $7))
         order by e.at desc, e.id desc limit $8"
    );
    Ok(sqlx::query_as(query)
        .bind(cluster.id)
        .bind(&selection.name_ids)
        .bind(selection.kind.map(<&str>::from))
        .bind(selection.from)
        .bind(selection.to)
        .bind(selection.after.map(|after| after.0))
        .bind(selection.after.map(|after| after.1))
        .bind(selection.limit)
        .persistent(false)
        .fetch_all(db)
        .await?)
}

pub async fn delete(db: &PgPool, cluster: &Cluster, id: i64) -> Result<()> {
    let query = "delete from node_events where cluster_id = $1 and id = $2";
    sqlx::query(query).bind(cluster.id).bind(id).execute(db).await?;
    Ok(())
}

/// For each of these events, how many its recording holds.
pub async fn recording_sizes(db: &PgPool, event_ids: &[i64]) -> Result<HashMap<i64, i64>> {
    let query = concat!(
        "select unnest(ids), size
         from (select cluster_id, at, kind, note, recorded_by, recorded_at, array_agg(id) as ids
               from node_events where id = any($1) group by 1, 2, 3, 4, 5, 6) one,
              lateral (select count(*) as size from node_events e where ",
        same_recording!(),
        ") counted"
    );
    Ok(HashMap::from_iter(sqlx::query_as::<_, (i64, i64)>(query).bind(event_ids).fetch_all(db).await?))
}

/// Deletes an event with all that were recorded with it, and gives the ids of their nodes' names.
pub async fn delete_recording(db: &PgPool, cluster: &Cluster, event_id: i64) -> Result<Vec<i32>> {
    let query = concat!(
        "delete from node_events e using node_events one where one.cluster_id = $1 and one.id = $2 and ",
        same_recording!(),
        " returning e.name_id"
    );
    Ok(sqlx::query_scalar(query).bind(cluster.id).bind(event_id).fetch_all(db).await?)
}

/// Those of these ids that are signatures.
pub async fn known_signatures(db: &PgPool, ids: &[&str]) -> Result<HashSet<String>> {
    let known =
        sqlx::query_scalar("select id from signatures where id = any($1)").bind(ids).fetch_all(db).await?;
    Ok(HashSet::from_iter(known))
}
