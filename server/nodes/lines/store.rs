//! Merges storms into those that are stored, and makes events of the new faults.

use std::collections::HashMap;

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_ingest::Catalogue;
use rapsheet_ingest::node_log::{Class, Line, Part, STORM_GAP, Storm, Writer};
use serde_json::json;
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::base::error::Result;
use crate::nodes::Node;

/// The rule that marks a node's start, and how long after it links are still coming up.
const BOOT_RULE: &str = "boot";
const BOOT_TIME: TimeDelta = STORM_GAP;

/// A storm as it is, or will be, stored.
struct Slot {
    id: Option<i64>,
    event_id: Option<i64>,
    storm: Storm,
    has_changed: bool,
    /// Its start is new to the jobs around it.
    is_news: bool,
}

/// By the node's index and the rule.
type Slots = HashMap<(usize, String), Vec<Slot>>;

/// Stores storms, each with its node, and gives the new starts of those that can end a job. The caller holds the
/// cluster's lock on lines.
pub async fn storms<'n>(
    tx: &mut PgConnection,
    catalogue: &Catalogue,
    cluster_id: i32,
    by: &str,
    mut storms: Vec<(&'n Node, Storm)>,
) -> Result<Vec<(&'n Node, DateTime<Utc>)>> {
    let nodes: HashMap<_, _> = storms.iter().map(|&(node, _)| (node.index, node)).collect();
    let mut slots = neighbours(tx, &storms).await?;
    storms.sort_by_key(|(_, storm)| (storm.first.rule != BOOT_RULE, storm.first.at));
    let mut merged_away = Vec::new();
    for (node, mut storm) in storms {
        storm.first.node = None;
        let is_routine = catalogue.node_rule(&storm.first.rule).is_some_and(|rule| rule.routine_after_boot);
        if is_routine && storm.first.class == Class::Fault && follows_boot(&slots, node, &storm) {
            storm.first.class = Class::Warning;
        }
        let group = slots.entry((node.index, storm.first.rule.clone())).or_default();
        if storm.first.writer.is_trusted() {
            merged_away.extend(unproven_copies(group, &storm));
        }
        merged_away.extend(merge(group, storm));
    }
    let mut rows = Vec::new();
    let mut news = Vec::new();
    for ((index, rule), mut group) in slots {
        let (node, Some(rule)) = (nodes[&index], catalogue.node_rule(&rule)) else { continue };
        group.sort_by_key(|slot| slot.storm.first.at);
        for at in 0..group.len() {
            let first = &group[at].storm.first;
            let signature = rule.signature(&first.detail);
            let counts = first.writer.is_plausible() && first.class == rule.class;
            let start = first.at.filter(|_| counts && rule.ends_jobs());
            if let (Some(start), None, Class::Fault) = (start, group[at].id, first.class) {
                group[at].event_id = match shared_event(&group, at) {
                    Some(id) => Some(id),
                    None => Some(add_event(tx, cluster_id, by, node, start, first, &signature.id).await?),
                };
            }
            let Slot { id, event_id, storm, has_changed, is_news } = &group[at];
            news.extend(start.filter(|_| *is_news).map(|start| (node, start)));
            if *has_changed {
                let Line { class, writer, rule, detail, gpu, job_id, text, at, .. } = &storm.first;
                rows.push(json!({
                    "id": id, "name_id": node.name_ids[0], "class": class, "writer": writer, "rule": rule,
                    "detail": detail, "title": signature.title, "gpu": gpu, "job_id": job_id, "text": text,
                    "first_at": at, "last_at": storm.last_at(), "count": storm.count(), "parts": storm.parts,
                    "ends_jobs": start.is_some(), "event_id": event_id,
                }));
            }
        }
    }
    write(tx, cluster_id, &rows, &merged_away).await?;
    Ok(news)
}

/// The stored storms that these may meet, and their nodes' recent starts.
async fn neighbours(tx: &mut PgConnection, storms: &[(&Node, Storm)]) -> Result<Slots> {
    let probes = storms.iter().flat_map(|(node, storm)| {
        let (from, to) = (storm.first.at.map(|at| at - STORM_GAP), storm.last_at().map(|at| at + STORM_GAP));
        node.name_ids.iter().map(move |&id| (id, storm.first.rule.as_str(), from, to))
    });
    let (name_ids, rules, starts, ends): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = probes.unique().multiunzip();
    let query = sqlx::query!(
        r#"with probes as (
               select * from unnest($1::int[], $2::text[], $3::timestamptz[], $4::timestamptz[])
                   as given (name_id, rule, earliest, latest))
           select id, name_id, class as "class: Class", writer as "writer: Writer", rule, detail, gpu, job_id, text,
                  first_at, parts as "parts: Json<Vec<Part>>", event_id
           from node_lines where id in (
               select id from probes p join node_lines l using (name_id)
               where l.rule in (p.rule, $5) and last_at >= earliest and first_at <= latest
               union all
               select id from probes join node_lines using (name_id, rule) where earliest is null and last_at is null)
           order by first_at"#,
        &name_ids,
        &rules as &[&str],
        &starts as &[Option<DateTime<Utc>>],
        &ends as &[Option<DateTime<Utc>>],
        BOOT_RULE,
    );
    let index_of: HashMap<_, _> =
        storms.iter().flat_map(|(node, _)| node.name_ids.iter().map(|&id| (id, node.index))).collect();
    let slots = query.fetch_all(tx).await?.into_iter().map(|row| {
        let key = (index_of[&row.name_id], row.rule.clone());
        let first = Line {
            class: row.class,
            node: None,
            at: row.first_at,
            writer: row.writer,
            rule: row.rule,
            detail: row.detail,
            gpu: row.gpu,
            job_id: row.job_id,
            count: 1,
            text: row.text,
        };
        let storm = Storm { first, parts: row.parts.0 };
        (key, Slot { id: Some(row.id), event_id: row.event_id, storm, has_changed: false, is_news: false })
    });
    Ok(slots.into_group_map())
}

fn follows_boot(slots: &Slots, node: &Node, storm: &Storm) -> bool {
    let mut boots = slots.get(&(node.index, BOOT_RULE.into())).into_iter().flatten().map(|slot| &slot.storm);
    let is_soon_after = |boot: &Storm| {
        boot.first.at <= storm.first.at && storm.first.at <= boot.last_at().map(|at| at + BOOT_TIME)
    };
    boots.any(|boot| vouches_for(boot, storm) && is_soon_after(boot))
}

/// Whether the one is as well proven as the other, so that a forged line changes nothing about a proven one.
fn vouches_for(one: &Storm, other: &Storm) -> bool {
    one.first.writer.is_trusted() || one.first.writer == other.first.writer
}

/// Takes out what came before without proof of its writer, and is now sent again with it.
fn unproven_copies(group: &mut Vec<Slot>, proven: &Storm) -> Vec<i64> {
    let is_copy = |slot: &mut Slot| {
        let first = Line { writer: Writer::Unproven, count: slot.storm.first.count, ..proven.first.clone() };
        first == slot.storm.first && slot.storm.last_at() <= proven.last_at()
    };
    group.extract_if(.., is_copy).filter_map(|slot| slot.id).collect()
}

/// Gives the ids of stored storms that turn out to be part of another.
fn merge(group: &mut Vec<Slot>, storm: Storm) -> Vec<i64> {
    let mut met =
        group.extract_if(.., |slot| slot.storm.meets(&storm)).sorted_by_key(|slot| slot.id.is_none());
    let Some(mut slot) = met.next() else {
        group.push(Slot { id: None, event_id: None, storm, has_changed: true, is_news: true });
        return Vec::new();
    };
    let (before, mut gone) = (slot.storm.clone(), Vec::new());
    for other in met {
        gone.extend(other.id);
        slot.event_id = slot.event_id.or(other.event_id);
        slot.storm.absorb(other.storm);
    }
    slot.storm.absorb(storm);
    slot.has_changed |= slot.storm != before;
    slot.is_news |= slot.storm.first.at != before.first.at || !gone.is_empty();
    group.push(slot);
    gone
}

/// All the GPUs of a node may report one broken link, and that is one witness.
fn shared_event(group: &[Slot], at: usize) -> Option<i64> {
    let own = &group[at].storm;
    group
        .iter()
        .filter(|other| other.storm.is_near(own) && vouches_for(&other.storm, own))
        .find_map(|other| other.event_id)
}

async fn add_event(
    tx: &mut PgConnection,
    cluster_id: i32,
    by: &str,
    node: &Node,
    at: DateTime<Utc>,
    line: &Line,
    signature_id: &str,
) -> Result<i64> {
    let insert = sqlx::query_scalar!(
        "insert into node_events (cluster_id, recorded_by, name_id, kind, at, note, signature_id, unproven)
         values ($1, $2, $3, 'fault', $4, $5, $6, $7)
         on conflict (name_id, kind, at, md5(note))
         do update set unproven = node_events.unproven and excluded.unproven returning id",
        cluster_id,
        by,
        node.name_ids[0],
        at,
        line.text,
        signature_id,
        !line.writer.is_trusted(),
    );
    Ok(insert.fetch_one(tx).await?)
}

async fn write(
    tx: &mut PgConnection,
    cluster_id: i32,
    rows: &[serde_json::Value],
    gone: &[i64],
) -> Result<()> {
    let upsert = sqlx::query!(
        "insert into node_lines (id, cluster_id, name_id, class, writer, rule, detail, title, gpu, job_id, text,
                                 first_at, last_at, count, parts, ends_jobs, event_id)
         select coalesce(id, nextval(pg_get_serial_sequence('node_lines', 'id'))), $1, name_id, class, writer, rule,
                detail, title, gpu, job_id, text, first_at, last_at, count, parts, ends_jobs, event_id
         from jsonb_populate_recordset(null::node_lines, $2)
         on conflict (id) do update
         set (class, text, first_at, last_at, count, parts, ends_jobs, event_id) = (excluded.class, excluded.text,
              excluded.first_at, excluded.last_at, excluded.count, excluded.parts, excluded.ends_jobs, excluded.event_id)",
        cluster_id,
        Json(rows) as _,
    );
    upsert.execute(&mut *tx).await?;
    let delete = sqlx::query!(
        "with merged as (delete from node_lines where id = any($1) returning event_id)
         delete from node_events e using merged
         where e.id = merged.event_id and not exists (select from node_lines where event_id = e.id and id <> all($1))",
        gone,
    );
    delete.execute(tx).await?;
    Ok(())
}
