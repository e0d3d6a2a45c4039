//! To whom a signature occurs, and when it began.

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::PgPool;
use utoipa::ToSchema;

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

/// A run that marks a turn in a signature's history.
#[derive(Debug, Serialize, ToSchema)]
pub struct Milestone {
    pub job_id: String,
    pub run_id: i64,
    pub user: Option<String>,
    /// The job's name.
    pub name: Option<String>,
    pub started_at: Option<DateTime<Utc>>,
    /// Its place in time: its end, else the best that is known.
    pub at: DateTime<Utc>,
    /// Its allocation and its origin.
    #[serde(skip)]
    pub name_ids: Vec<i32>,
}

impl Milestone {
    pub fn start(&self) -> DateTime<Utc> {
        self.started_at.unwrap_or(self.at)
    }
}

/// The oldest run of a cluster that failed with any of these ids.
pub async fn first_failure(db: &PgPool, cluster_id: i32, stored_ids: &[String]) -> Result<Option<Milestone>> {
    let query = sqlx::query_as!(
        Milestone,
        r#"select r.job_id, r.id as run_id, r.user_name as user, r.name, r.started_at, r.at,
                  r.name_ids || oldest.origin_ids as "name_ids!"
           from unnest($2::text[]) stored_id, lateral (
               select run_id, origin_ids from failures
               where signature_id = stored_id and cluster_id = $1 order by at, run_id limit 1
           ) oldest join runs r on r.id = oldest.run_id
           order by r.at, r.id limit 1"#,
        cluster_id,
        stored_ids,
    );
    Ok(query.fetch_optional(db).await?)
}

/// The last run of the same user and job name that passed between `since` and that run.
pub async fn last_pass_before(
    db: &PgPool,
    cluster_id: i32,
    run: &Milestone,
    since: DateTime<Utc>,
) -> Result<Option<Milestone>> {
    let query = sqlx::query_as!(
        Milestone,
        r#"select job_id, id as run_id, user_name as user, name, started_at, at, coalesce(name_ids, '{}') as "name_ids!"
           from runs r
           where cluster_id = $1 and user_name = $2 and text_key(name) = text_key($3) and at between $4 and $5
             and run_outcome(state, exit_code, exists (select from failures where run_id = r.id)) = 'passed'
           order by at desc limit 1"#,
        cluster_id,
        run.user,
        run.name,
        since,
        run.at,
    );
    Ok(query.fetch_optional(db).await?)
}
