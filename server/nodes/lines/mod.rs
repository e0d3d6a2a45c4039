//! The lines of nodes' own logs, a storm to a row.

pub mod faults;
pub mod store;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::node_log::{Class, Writer};
use rapsheet_ingest::nodes::NodeName;
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use sqlx::types::Text;
use utoipa::{IntoParams, ToSchema};

use super::Directory;
use crate::base::error::Result;
use crate::base::paging::{List, Paging};
use crate::clusters::Cluster;

/// A message of a node's log, as often as it came without a pause of ten minutes.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct NodeLine {
    pub id: i64,
    pub node: NodeName,
    pub class: Class,
    pub writer: Writer,
    /// Its writer is proven, so it may put the node on the exclude list.
    pub trusted: bool,
    pub rule: String,
    #[serde(skip)]
    pub detail: String,
    pub title: String,
    /// The first line, without its header.
    pub text: String,
    /// The PCI address of the GPU that it is about.
    pub gpu: Option<String>,
    /// The job whose cgroup it names.
    pub job_id: Option<String>,
    /// Null if the log does not tell.
    pub first_at: Option<DateTime<Utc>>,
    pub last_at: Option<DateTime<Utc>>,
    pub count: i64,
    /// The `fault` event that it became.
    pub event_id: Option<i64>,
    pub received_at: DateTime<Utc>,
}

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LineFilter {
    /// By any of its names.
    pub node: Option<String>,
    pub class: Option<Class>,
}

/// Newest first. A line with no time stands where it arrived.
pub async fn list(
    db: &PgPool,
    cluster: &Cluster,
    directory: &Directory,
    filter: &LineFilter,
    paging: &Paging,
) -> Result<List<NodeLine>> {
    let node = filter.node.as_ref().map(|name| directory.get(cluster, name)).transpose()?;
    let after: Option<(DateTime<Utc>, i64)> = paging.after()?;
    // A branch each for the cluster and for one node, so that each has its index.
    let ids = sqlx::query_scalar!(
        r#"with matching as not materialized (
               select id, cluster_id, name_id, coalesce(first_at, received_at) as at from node_lines
               where (class = $3 or $3 is null)
                 and (coalesce(first_at, received_at), id) < (coalesce($4::timestamptz, 'infinity'), $5))
           (select id as "id!" from matching where cluster_id = $1 and $2::int[] is null
            order by at desc, id desc limit $6)
           union all
           (select id from matching where name_id = any($2) order by at desc, id desc limit $6)"#,
        cluster.id,
        node.map(|node| &*node.name_ids),
        filter.class as Option<Class>,
        after.map(|(at, _)| at),
        after.map(|(_, id)| id),
        paging.rows_to_fetch(),
    );
    let lines = by_ids(db, directory, &ids.fetch_all(db).await?).await?;
    Ok(paging.page(lines, |line| (line.first_at.unwrap_or(line.received_at), line.id)))
}

/// What these names logged between two times, oldest first, and how many storms that is. Of too many, the gravest
/// and those nearest to `moment` are given.
pub async fn around(
    db: &PgPool,
    directory: &Directory,
    name_ids: &[i32],
    [from, moment, to]: [DateTime<Utc>; 3],
    most: i64,
) -> Result<(Vec<NodeLine>, i64)> {
    let rows = sqlx::query!(
        r#"select id, count(*) over () as "total!" from node_lines
           where name_id = any($1) and last_at >= $2 and first_at <= $4
           order by not ends_jobs, class, abs(extract(epoch from first_at - $3)), id limit $5"#,
        name_ids,
        from,
        moment,
        to,
        most,
    );
    let rows = rows.fetch_all(db).await?;
    let mut lines = by_ids(db, directory, &rows.iter().map(|row| row.id).collect_vec()).await?;
    lines.reverse();
    Ok((lines, rows.first().map_or(0, |row| row.total)))
}

/// Newest first.
pub(super) async fn by_ids(db: &PgPool, directory: &Directory, ids: &[i64]) -> Result<Vec<NodeLine>> {
    let query = sqlx::query!(
        r#"select l.id, name_id, names.name as "name: Text<NodeName>", class as "class: Class",
                  writer as "writer: Writer", rule, detail, title, text, gpu, job_id, first_at, last_at, count, event_id,
                  received_at
           from node_lines l join names on names.id = name_id
           where l.id = any($1) order by coalesce(first_at, received_at) desc, l.id desc"#,
        ids,
    );
    let query = query.map(|row| NodeLine {
        id: row.id,
        node: directory.by_name_id(row.name_id).map_or(row.name.0, |node| node.name.clone()),
        class: row.class,
        writer: row.writer,
        trusted: row.writer.is_trusted(),
        rule: row.rule,
        detail: row.detail,
        title: row.title,
        text: row.text,
        gpu: row.gpu,
        job_id: row.job_id,
        first_at: row.first_at,
        last_at: row.last_at,
        count: row.count,
        event_id: row.event_id,
        received_at: row.received_at,
    });
    Ok(query.fetch_all(db).await?)
}

/// Removes old lines that no diagnosis or event rests on.
pub async fn expire(db: &PgPool, before: DateTime<Utc>) -> Result<()> {
    let delete = sqlx::query!(
        "delete from node_lines where not ends_jobs and greatest(last_at, received_at) < $1",
        before
    );
    let mut tx = crate::base::database::begin_without_time_limit(db).await?;
    delete.execute(&mut *tx).await?;
    Ok(tx.commit().await?)
}
