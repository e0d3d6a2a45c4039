//! Whether words are jobs' ids, or a user's name.

use std::str::FromStr;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::{InvalidJobId, JobId, JobState};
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

/// Job ids as people list them: between commas, semicolons or blanks.
pub struct JobIds(Vec<String>);

impl FromStr for JobIds {
    type Err = InvalidJobId;

    fn from_str(text: &str) -> Result<Self, InvalidJobId> {
        let words =
            text.split(|c: char| c.is_whitespace() || ",;".contains(c)).filter(|word| !word.is_empty());
        words.map(|word| Ok(word.parse::<JobId>()?.job().to_owned())).try_collect().map(Self)
    }
}

impl JobIds {
    pub fn as_slice(&self) -> &[String] {
        &self.0
    }
}

/// All the runs of these jobs, and of their tasks.
pub async fn run_ids(db: &PgPool, jobs: &JobIds) -> Result<Vec<i64>> {
    let query =
        sqlx::query_scalar!(r#"select id as "id!" from unnest($1::text[]) job, runs_of_job(job)"#, &jobs.0);
    Ok(query.fetch_all(db).await?)
}

/// The newest run of each of these jobs, and of each of their tasks.
pub async fn jobs(db: &PgPool, jobs: &JobIds, limit: i64) -> Result<Vec<FoundJob>> {
    let query = sqlx::query_as!(
        FoundJob,
        r#"select distinct on (cluster_id, job_id) cluster_id as "cluster_id!", id as "run_id!", job_id as "job_id!",
                  user_name, name, state as "state: JobState", at as "at!"
           from unnest($1::text[]) job, runs_of_job(job)
           order by cluster_id, job_id, coalesce(started_at, at) desc, id desc limit $2"#,
        &jobs.0,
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

/// Those of the ids that no run has.
pub async fn unknown(db: &PgPool, jobs: &JobIds) -> Result<Vec<String>> {
    // For `not exists`, the planner would read all runs in the hope of an early match.
    let query = sqlx::query_scalar!(
        r#"select job as "job!" from unnest($1::text[]) job where (select count(*) from runs_of_job(job)) = 0"#,
        &jobs.0
    );
    Ok(query.fetch_all(db).await?)
}
