//! Deletes a node that came into being by a slip of the keys.

use sqlx::{PgExecutor, PgPool};

use super::{Names, Node, aliases};
use crate::accounts::audit;
use crate::base::error::{Error, Result};
use crate::clusters::Cluster;

/// Deletes it with its events and its own log's lines, unless a job names it.
pub async fn delete(db: &PgPool, names: &Names, cluster: &Cluster, name: &str, by: &str) -> Result<()> {
    let directory = names.directory(db, cluster).await?;
    let node = directory.get(cluster, name)?;
    let mut tx = db.begin().await?;
    if has_jobs(&mut *tx, node).await? {
        return Err(Error::Conflict(format!("jobs name {}: correct or delete those first", node.name)));
    }
    let delete = sqlx::query!(
        "with lines as (delete from node_lines where name_id = any($1)),
              gpus as (delete from gpu_sightings where name_id = any($1)),
              events as (delete from node_events where name_id = any($1))
         update names set deleted = true where id = any($1)",
        &node.name_ids,
    );
    delete.execute(&mut *tx).await?;
    aliases::raise_version(&mut tx, cluster).await?;
    audit::record(&mut *tx, by, &format!("deleted the node {} on {}", node.name, cluster.name)).await?;
    Ok(tx.commit().await?)
}

/// Whether any run was on it, or any failure arose there.
async fn has_jobs(db: impl PgExecutor<'_>, node: &Node) -> Result<bool> {
    // Counting keeps the planner to the indexes by node, where `exists` would read on in hope.
    let query = sqlx::query_scalar!(
        r#"select (select count(*) from runs where name_ids && $1)
                + (select count(*) from failures where originates_on(failures, $1)) > 0 as "any!""#,
        &node.name_ids,
    );
    Ok(query.fetch_one(db).await?)
}
