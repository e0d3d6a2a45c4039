//! Whether a word is a job's id or a user's name.

use chrono::{DateTime, Utc};
use rapsheet_ingest::job::{JobId, JobState};
use sqlx::PgPool;

use crate::base::error::Result;

pub struct FoundJob {
    pub cluster_id: i32,
    pub run_id: i64,
    pub job_id: String,
    pub user_name: Option<String>,
    pub name: Option<String>,
    pub state: Option<JobState>,
    pub at: DateTime<Utc>,
}

/// The newest run of each job that has this id, and of each task if it is an array's.
pub async fn jobs(db: &PgPool, id: &JobId, limit: i64) -> Result<Vec<FoundJob>> {
    // In the C collation, what starts with `19_` lies below `19` and a backtick.
    let query = sqlx::query_as!(
        FoundJob,
        r#"select distinct on (cluster_id, job_id) cluster_id, id as run_id, job_id, user_name, name,
                  state as "state: JobState", at
           from runs where id = any(array(
               (select id from runs where job_id = $1 or job_alias = $1)
               union all
               (select id from runs where job_id > $1 || '_' and job_id < $1 || '`' order by job_id limit $2)
               union all
               (select id from runs where job_alias > $1 || '_' and job_alias < $1 || '`' order by job_alias limit $2)
           ))
           order by cluster_id, job_id, coalesce(started_at, at) desc, id desc limit $2"#,
        id.job(),
        limit,
    );
    Ok(query.fetch_all(db).await?)
}

/// The clusters on which this user has run one of their newest jobs.
pub async fn clusters_of_user(db: &PgPool, user: &str) -> Result<Vec<i32>> {
    let query = sqlx::query_scalar!(
        "select distinct cluster_id
         from (select cluster_id from runs where user_name = $1 order by at desc limit 2000) newest",
        user,
    );
    Ok(query.fetch_all(db).await?)
}
