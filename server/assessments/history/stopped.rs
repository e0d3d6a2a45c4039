//! Which stopped nodes have an earlier history that could matter.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use rapsheet_findings::history::{Time, Window};
use rapsheet_findings::{Stop, Stopped};
use sqlx::PgConnection;

use crate::base::error::Result;
use crate::clusters::Cluster;
use crate::nodes::Directory;

/// So few idle nodes are cheap to look into. Of more, only those that failures name are.
const FEW_IDLE: usize = 32;
/// Of the nodes with repeated hardware errors, this many with the newest are looked into.
const MOST_REPEATERS: usize = 500;

/// Their names, each with when it stopped.
pub async fn worth_reading(
    db: &mut PgConnection,
    cluster: &Cluster,
    directory: &Directory,
    window: Window,
    mut stopped: Vec<Stopped>,
) -> Result<(Vec<i32>, Vec<Option<Time>>)> {
    let names = |stopped: &Stopped| directory.nodes()[stopped.node].name_ids.iter().copied();
    let idle = stopped.iter().filter(|stopped| stopped.why == Stop::Idle).flat_map(names).collect_vec();
    let named = if idle.len() > FEW_IDLE { often_named(db, &idle).await? } else { idle };
    let named: HashSet<_> = named.into_iter().collect();
    let is_sure = |node: &Stopped| node.why == Stop::Drained || names(node).any(|id| named.contains(&id));
    let unsure = stopped.iter().filter(|node| !is_sure(node)).map(|node| (node.node, node.at)).collect();
    let repeaters = repeaters(db, cluster, directory, window, unsure).await?;
    stopped.retain(|node| is_sure(node) || repeaters.contains(&node.node));
    Ok(stopped.iter().flat_map(|stopped| names(stopped).map(|id| (id, stopped.at))).unzip())
}

async fn often_named(db: &mut PgConnection, name_ids: &[i32]) -> Result<Vec<i32>> {
    let query = "select id from failures, unnest(origin_ids) as id
                 where origin_scope = 'some' and origin_ids && $1 and domain not in ('limit', 'cancelled')
                 group by id having count(*) >= 3";
    let named: Vec<i32> = sqlx::query_scalar(query).bind(name_ids).fetch_all(&mut *db).await?;
    let asked: HashSet<_> = name_ids.iter().collect();
    Ok(named.into_iter().filter(|id| asked.contains(id)).collect())
}

/// Those of these nodes that have had two hardware errors, the last within a window's length of their stop.
async fn repeaters(
    db: &mut PgConnection,
    cluster: &Cluster,
    directory: &Directory,
    window: Window,
    stops: HashMap<usize, Option<Time>>,
) -> Result<HashSet<usize>> {
    if stops.is_empty() {
        return Ok(HashSet::new());
    }
    let rows: Vec<(i32, i64, Time)> = sqlx::query_as(include_str!("hardware_errors.sql"))
        .bind(cluster.id)
        .bind(window.to)
        .fetch_all(&mut *db)
        .await?;
    let by_node = rows
        .into_iter()
        .filter_map(|(id, count, last)| Some((directory.index_of_name_id(id)?, (count, last))));
    let by_node = by_node.into_grouping_map().reduce(|a, _, b| (a.0 + b.0, a.1.max(b.1)));
    let repeaters = by_node.into_iter().filter(|(node, (count, last))| {
        *count >= 2
            && stops.get(node).is_some_and(|stop| stop.is_none_or(|stop| *last > stop - window.length()))
    });
    let newest = repeaters.sorted_by_key(|&(node, (_, last))| (Reverse(last), node)).take(MOST_REPEATERS);
    Ok(newest.map(|(node, _)| node).collect())
}
