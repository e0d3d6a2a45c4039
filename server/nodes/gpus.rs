//! GPUs, which move between nodes and take their history with them.

use std::collections::HashSet;

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_ingest::node_log::Sighting;
use rapsheet_ingest::nodes::NodeName;
use serde::Serialize;
use sqlx::{PgConnection, PgPool};
use utoipa::ToSchema;

use super::lines::NodeLine;
use super::{Directory, Node, lines};
use crate::base::error::{Error, Result};
use crate::clusters::Cluster;

/// The driver prints a board's serial at once after its UUID.
const SERIAL_DELAY: TimeDelta = TimeDelta::seconds(2);
const MOST_LINES: i64 = 100;

/// One GPU, wherever it has been.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Gpu {
    pub uuid: String,
    /// The number on its board's label.
    pub serial: Option<String>,
    pub model: Option<String>,
    /// Newest first.
    pub places: Vec<GpuPlace>,
    /// The newest 100 trusted faults and warnings that its nodes logged of it.
    pub lines: Vec<NodeLine>,
}

/// A stay of a GPU in one slot.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct GpuPlace {
    pub node: NodeName,
    /// Its PCI address there.
    pub address: Option<String>,
    pub first_seen: DateTime<Utc>,
    pub last_seen: DateTime<Utc>,
    /// When it was seen elsewhere, or another GPU was seen in its slot.
    pub left_by: Option<DateTime<Utc>>,
}

impl Gpu {
    /// Its slot in this node, if it is still there.
    pub fn place_in(&self, node: &NodeName) -> Option<&GpuPlace> {
        self.places.first().filter(|place| place.node == *node && place.left_by.is_none())
    }

    /// Its faults on this node, or with `here` false, on others.
    pub fn faults(&self, node: &NodeName, here: bool) -> Vec<&NodeLine> {
        self.lines.iter().filter(|line| line.event_id.is_some() && (line.node == *node) == here).collect()
    }
}

/// Stores sightings in the order of their lines.
pub async fn record(tx: &mut PgConnection, cluster_id: i32, sightings: &[(&Node, Sighting)]) -> Result<()> {
    for (node, Sighting { at, uuid, serial, address, model, .. }) in sightings {
        if uuid.is_none() {
            // Several GPUs may be named within one second, each followed by its serial.
            let update = sqlx::query!(
                "update gpu_sightings set serial = $4 where ctid = (
                     select ctid from gpu_sightings where name_id = any($1) and last_at between $2 and $3
                     order by last_at desc, turn desc limit 1)
                 and serial is null",
                &node.name_ids,
                *at - SERIAL_DELAY,
                at,
                serial.as_deref(),
            );
            update.execute(&mut *tx).await?;
            continue;
        }
        let upsert = sqlx::query!(
            "insert into gpu_sightings as old (cluster_id, uuid, name_id, address, day, first_at, last_at, serial, model)
             values ($1, $2, $3, coalesce($4, ''), ($5::timestamptz at time zone 'UTC')::date, $5, $5, $6, $7)
             on conflict (uuid, name_id, address, day) do update
             set first_at = least(old.first_at, $5), last_at = greatest(old.last_at, $5), turn = excluded.turn,
                 serial = coalesce($6, old.serial), model = coalesce($7, old.model)",
            cluster_id,
            uuid.as_deref(),
            node.name_ids[0],
            address.as_deref(),
            at,
            serial.as_deref(),
            model.as_deref(),
        );
        upsert.execute(&mut *tx).await?;
    }
    Ok(())
}

/// The GPU with this UUID or serial.
pub async fn get(db: &PgPool, cluster: &Cluster, directory: &Directory, id: &str) -> Result<Gpu> {
    let uuid = format!("GPU-{}", id.trim().to_ascii_lowercase().trim_start_matches("gpu-"));
    let query = sqlx::query_scalar!(
        "select uuid from gpu_sightings where cluster_id = $1 and (uuid = $2 or serial = $3) order by uuid limit 1",
        cluster.id,
        uuid,
        id.trim(),
    );
    let uuid = query.fetch_optional(db).await?;
    let uuid = uuid.ok_or_else(|| {
        Error::NotFound(format!("no GPU of {} has the UUID or serial {id:?}", cluster.name))
    })?;
    history(db, cluster, directory, uuid).await
}

/// Every GPU that a node has had, those that it still has first.
pub async fn of_node(db: &PgPool, cluster: &Cluster, directory: &Directory, node: &Node) -> Result<Vec<Gpu>> {
    let query = sqlx::query_scalar!(
        "select uuid from gpu_sightings where name_id = any($1) group by uuid order by max(last_at) desc limit 64",
        &node.name_ids
    );
    let mut gpus = Vec::new();
    for uuid in query.fetch_all(db).await? {
        gpus.push(history(db, cluster, directory, uuid).await?);
    }
    gpus.sort_by_cached_key(|gpu| {
        let place = gpu.place_in(&node.name);
        (place.is_none(), place.map(|place| place.address.clone()), gpu.uuid.clone())
    });
    Ok(gpus)
}

async fn history(db: &PgPool, cluster: &Cluster, directory: &Directory, uuid: String) -> Result<Gpu> {
    let rows = sqlx::query!(
        "select name_id, nullif(address, '') as address, first_at, last_at, serial, model from gpu_sightings
         where cluster_id = $1 and uuid = $2 order by first_at",
        cluster.id,
        uuid,
    );
    let rows = rows.fetch_all(db).await?;
    let mut stays = Vec::<(&Node, GpuPlace)>::new();
    for row in &rows {
        let Some(node) = directory.by_name_id(row.name_id) else { continue };
        let (first_seen, last_seen, address) = (row.first_at, row.last_at, row.address.clone());
        let is_same_slot = |last: &GpuPlace| {
            last.node == node.name && last.address.as_ref().zip(address.as_ref()).is_none_or(|(a, b)| a == b)
        };
        match stays.last_mut() {
            Some((_, last)) if is_same_slot(last) => {
                (last.last_seen, last.address) =
                    (last.last_seen.max(last_seen), last.address.take().or(address));
            }
            _ => stays.push((
                node,
                GpuPlace { node: node.name.clone(), address, first_seen, last_seen, left_by: None },
            )),
        }
    }
    let (mut places, mut line_ids) = (Vec::<GpuPlace>::new(), HashSet::new());
    for (index, (node, place)) in stays.iter().enumerate().rev() {
        let (moved_at, came_after) = (
            places.last().map(|next| next.first_seen),
            index.checked_sub(1).map(|before| stays[before].1.last_seen),
        );
        let (replaced_at, ids) = in_slot(db, &uuid, node, place, came_after, moved_at).await?;
        line_ids.extend(ids);
        places.push(GpuPlace { left_by: replaced_at.into_iter().chain(moved_at).min(), ..place.clone() });
    }
    let mut lines = lines::by_ids(db, directory, &line_ids.into_iter().collect_vec()).await?;
    lines.truncate(MOST_LINES as usize);
    Ok(Gpu {
        serial: rows.iter().rev().find_map(|row| row.serial.clone()),
        model: rows.iter().rev().find_map(|row| row.model.clone()),
        uuid,
        places,
        lines,
    })
}

/// When another GPU took the slot, and the lines of the slot that are this GPU's. Staff list a node's GPUs after a
/// fault, so a stay reaches back a day, unless the node was repaired or the slot had another GPU.
async fn in_slot(
    db: &PgPool,
    uuid: &str,
    node: &Node,
    place: &GpuPlace,
    came_after: Option<DateTime<Utc>>,
    moved_at: Option<DateTime<Utc>>,
) -> Result<(Option<DateTime<Utc>>, Vec<i64>)> {
    let query = sqlx::query!(
        r#"with others as (select first_at from gpu_sightings where name_id = any($1) and address = $2 and uuid <> $3),
           stay as (
               select case when exists (select from others where first_at < $4) then $4
                           else greatest($4 - interval '1 day', $6, (select max(at) from node_events
                               where name_id = any($1) and kind = 'repaired' and at <= $4)) end as earliest,
                      (select min(first_at) from others where first_at > $5) as replaced_at)
           select replaced_at, array(
               select id from node_lines
               where name_id = any($1) and gpu = $2 and class in ('fault', 'warning') and writer in ('kernel', 'root')
                 and coalesce(first_at, received_at) >= earliest
                 and coalesce(first_at, received_at) < least(replaced_at, $7, 'infinity')
               order by first_at desc limit $8) as "ids!"
           from stay"#,
        &node.name_ids,
        place.address,
        uuid,
        place.first_seen,
        place.last_seen,
        came_after,
        moved_at,
        MOST_LINES,
    );
    let row = query.fetch_one(db).await?;
    Ok((row.replaced_at, row.ids))
}
