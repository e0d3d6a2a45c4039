//! How large the scheduler says that nodes are, which tells what part of one a job held.

use itertools::Itertools;
use rapsheet_ingest::job::NodeSize;
use rapsheet_ingest::receipt::Receipt;
use sqlx::PgPool;

use super::lines;
use crate::base::error::{Error, Result};
use crate::base::limits::Limits;
use crate::clusters::Cluster;
use crate::nodes::Directory;

/// A node that has run no job yet is passed over: the collector states all sizes again at each sweep.
pub async fn state(
    db: &PgPool,
    limits: &Limits,
    cluster: &Cluster,
    directory: &Directory,
    sizes: &[NodeSize],
) -> Result<Receipt> {
    if sizes.iter().map(|size| size.nodes.len()).fold(0, usize::saturating_add) > limits.max_hosts {
        return Err(Error::BadInput(format!("that is over the limit of {} nodes", limits.max_hosts)));
    }
    let count = |count: u32| i32::try_from(count).unwrap_or(i32::MAX);
    let rows = sizes.iter().flat_map(|size| {
        let names =
            size.nodes.hosts().filter_map(|name| directory.by_name(&name)).flat_map(|node| &node.name_ids);
        names.map(|&id| (id, count(size.cpus), size.gpus.map(count))).collect_vec()
    });
    let (name_ids, cpus, gpus): (Vec<_>, Vec<_>, Vec<_>) = rows.unique_by(|row| row.0).multiunzip();
    let mut tx = db.begin().await?;
    let upsert = sqlx::query!(
        "insert into stated_node_sizes (name_id, cpus, gpus)
         select * from unnest($1::int[], $2::int[], $3::int[]) except table stated_node_sizes order by 1
         on conflict (name_id) do update set cpus = excluded.cpus, gpus = excluded.gpus",
        &name_ids,
        &cpus,
        &gpus as &[Option<i32>],
    );
    if upsert.execute(&mut *tx).await?.rows_affected() > 0 {
        lines::lock(&mut tx).await?;
        sqlx::query!("delete from sized_clusters where cluster_id = $1", cluster.id)
            .execute(&mut *tx)
            .await?;
    }
    tx.commit().await?;
    Ok(Receipt { stored: sizes.len() as _, error_count: 0, errors: Vec::new() })
}
