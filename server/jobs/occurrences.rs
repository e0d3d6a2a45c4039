//! To whom a signature occurs.

use sqlx::PgPool;

use crate::base::error::Result;
use crate::signatures::fixes::Traits;

/// What one failure adds to its signature's breakdown.
#[derive(Debug, Clone, sqlx::FromRow)]
pub struct Occurrence {
    pub cluster_id: i32,
    #[sqlx(flatten)]
    pub traits: Traits,
    pub node_count: Option<i32>,
    pub node_hours: Option<f64>,
    /// Empty unless they point at a node.
    pub origin_ids: Vec<i32>,
}

pub async fn newest_occurrences(
    db: &PgPool,
    cluster_ids: &[i32],
    stored_ids: &[String],
    limit: i64,
) -> Result<Vec<Occurrence>> {
    let query = "select cluster_id, job_name, user_name, variant, node_count, node_hours,
                        case when origin_scope = 'some' then origin_ids else '{}' end as origin_ids
                 from unnest($2::text[]) stored_id,
                      lateral (select * from failures where signature_id = stored_id and cluster_id = any($1)
                               order by at desc limit $3) newest
                 order by at desc limit $3";
    Ok(sqlx::query_as(query).bind(cluster_ids).bind(stored_ids).bind(limit).fetch_all(db).await?)
}
