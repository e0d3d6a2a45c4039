//! Which stopped nodes have an earlier history that could matter.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use rapsheet_findings::earlier::{self, Stop, Stopped};
use rapsheet_findings::history::{Time, Window};
use sqlx::PgConnection;

use crate::base::error::Result;
use crate::clusters::Cluster;
use crate::nodes::Directory;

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
    let named =
        if idle.len() > earlier::FEW_IDLE { often_named(db, cluster, window, &idle).await? } else { idle };
    let named: HashSet<_> = named.into_iter().collect();
    let is_sure = |node: &Stopped| node.why == Stop::Drained || names(node).any(|id| named.contains(&id));
    let unsure = stopped.iter().filter(|node| !is_sure(node)).map(|node| (node.node, node.at)).collect();
    let repeaters = repeaters(db, cluster, directory, window, unsure).await?;
    stopped.retain(|node| is_sure(node) || repeaters.contains(&node.node));
    Ok(stopped.iter().flat_map(|stopped| names(stopped).map(|id| (id, stopped.at))).unzip())
}

async fn often_named(
    db: &mut PgConnection,
    cluster: &Cluster,
    window: Window,
    name_ids: &[i32],
) -> Result<Vec<i32>> {
    let query = sqlx::query_scalar!(
        r#"select id as "id!" from failures, unnest(origin_ids) as id
           where cluster_id = $1 and at >= to_timestamp($2::bigint + 1) and at < to_timestamp($3::bigint + 1)
             and originates_on(failures, $4) and domain not in ('limit', 'cancelled')
           group by id having count(*) >= $5"#,
        cluster.id,
        earlier::horizon(window),
        window.to,
        name_ids,
        earlier::OFTEN_NAMED,
    );
    let named = query.fetch_all(db).await?;
    let asked: HashSet<_> = name_ids.iter().collect();
    Ok(named.into_iter().filter(|id| asked.contains(id)).collect())
}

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
    let query = sqlx::query_file!(
        "server/assessments/history/hardware_errors.sql",
        cluster.id,
        earlier::horizon(window),
        window.to
    );
    let rows = query.fetch_all(db).await?.into_iter();
    let errors = rows
        .filter_map(|row| Some((directory.index_of_name_id(row.name_id)?, (row.count as usize, row.last))));
    Ok(earlier::repeaters(errors, &stops, window))
}
