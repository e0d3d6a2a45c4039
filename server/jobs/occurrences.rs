//! To whom a signature occurs.

use sqlx::PgPool;

use crate::base::error::Result;

/// What one failure adds to its signature's breakdown.
#[derive(Debug, Clone)]
pub struct Occurrence {
    pub cluster_id: i32,
    pub job_name: Option<String>,
    pub user_name: Option<String>,
    pub variant: Option<String>,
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
    let query = sqlx::query_as!(
        Occurrence,
        r#"select cluster_id, job_name, user_name, variant, node_count, node_hours, origin_ids as "origin_ids!"
           from unnest($2::text[]) stored_id, lateral (
               select cluster_id, at, job_name, user_name, variant, node_count, node_hours,
                      origin_name_ids(failures) as origin_ids
               from failures where signature_id = stored_id and cluster_id = any($1) order by at desc limit $3
           ) newest
           order by at desc limit $3"#,
        cluster_ids,
        stored_ids,
        limit,
    );
    Ok(query.fetch_all(db).await?)
}
