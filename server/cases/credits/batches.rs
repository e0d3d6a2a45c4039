//! Credits that staff have approved. A batch never changes: a later one corrects it.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::{PgExecutor, PgPool};
use utoipa::ToSchema;

use super::{AccountCredit, Hours, Span, lines};
use crate::accounts::audit;
use crate::assessments::Freshness;
use crate::base::database::begin_without_time_limit;
use crate::base::error::{Error, Result};
use crate::clusters::Cluster;

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = CreditBatch)]
pub struct Batch {
    pub id: i64,
    pub approved_by: String,
    pub approved_at: DateTime<Utc>,
    pub run_count: i64,
    pub correction_count: i64,
    #[serde(flatten)]
    pub hours: Hours,
}

/// One line of a batch. A correction's hours may be negative.
pub struct Entry {
    pub account: Option<String>,
    pub job_id: String,
    pub run_id: i64,
    pub user: Option<String>,
    pub at: DateTime<Utc>,
    pub cap_hours: Option<f64>,
    pub is_correction: bool,
    pub self_reported: bool,
    pub node_hours: f64,
    pub cpu_hours: f64,
    pub gpu_hours: f64,
}

#[derive(Debug, Deserialize, ToSchema)]
#[schema(as = CreditApproval)]
pub struct Approval {
    #[serde(flatten)]
    pub span: Span,
    /// The `fingerprint` of the list that was reviewed. If other hours are due by now, nothing is approved.
    pub fingerprint: Option<String>,
}

/// Stands for what is due to these accounts.
pub fn fingerprint(accounts: &[AccountCredit]) -> String {
    let due = accounts.iter().filter(|credit| credit.due_count > 0);
    let due: Vec<_> = due.map(|credit| (&credit.account, credit.due_count, credit.due)).collect();
    hex::encode(&blake3::hash(&serde_json::to_vec(&due).expect("plain data")).as_bytes()[..12])
}

/// Makes a batch of all that is due.
pub async fn approve(db: &PgPool, cluster: &Cluster, approval: &Approval, by: &str) -> Result<Batch> {
    let (from, to) = approval.span.bounds(cluster)?;
    let mut tx = begin_without_time_limit(db).await?;
    lines::update(&mut tx, Freshness::Current).await?;
    if let Some(reviewed) = &approval.fingerprint
        && *reviewed != fingerprint(&super::accounts(&mut *tx, cluster, approval.span).await?)
    {
        return Err(Error::Conflict("the credits have changed since you saw them: review them again".into()));
    }
    let insert = sqlx::query_scalar!(
        "with due as (
             select * from credits_between($1, $2, $3) where is_due
         ), batch as (
             insert into credit_batches (cluster_id, approved_by, run_count, correction_count, node_hours, cpu_hours,
                                         gpu_hours, span)
             select $1, $4, count(*) filter (where not is_correction), count(*) filter (where is_correction),
                    sum(due_node_hours), sum(due_cpu_hours), sum(due_gpu_hours), tstzrange($2, greatest($2, least($3, now())), '[]')
             from due having count(*) > 0 returning id
         ), entries as (
             insert into credits (batch_id, run_id, job_id, user_name, account, at, cap_hours, node_cpus, node_gpus,
                                  is_correction, self_reported, node_hours, cpu_hours, gpu_hours)
             select id, run_id, job_id, user_name, account, at, cap_hours, node_cpus, node_gpus, is_correction,
                    self_reported, due_node_hours, due_cpu_hours, due_gpu_hours
             from batch, due
         )
         select id from batch",
        cluster.id,
        from,
        to,
        by,
    );
    let id = insert.fetch_optional(&mut *tx).await?;
    let id = id.ok_or_else(|| Error::Conflict("nothing is due: all of these runs are credited".into()))?;
    audit::record(&mut *tx, by, &format!("approved batch {id} of credits on {}", cluster.name)).await?;
    let batch = get(&mut *tx, cluster, id).await?;
    tx.commit().await?;
    Ok(batch)
}

pub async fn get(db: impl PgExecutor<'_>, cluster: &Cluster, id: i64) -> Result<Batch> {
    let found = select(db, cluster, Some(id)).await?.pop();
    found.ok_or_else(|| Error::NotFound(format!("there is no batch {id} of credits in {}", cluster.name)))
}

/// Newest first.
pub async fn all(db: &PgPool, cluster: &Cluster) -> Result<Vec<Batch>> {
    select(db, cluster, None).await
}

async fn select(db: impl PgExecutor<'_>, cluster: &Cluster, id: Option<i64>) -> Result<Vec<Batch>> {
    let query = sqlx::query!(
        r#"select id, approved_by, approved_at, run_count, correction_count, node_hours::float8 as "nodes!",
                  cpu_hours::float8 as "cpus!", gpu_hours::float8 as "gpus!"
           from credit_batches where cluster_id = $1 and ($2::bigint is null or id = $2) order by id desc"#,
        cluster.id,
        id,
    );
    let query = query.map(|row| Batch {
        id: row.id,
        approved_by: row.approved_by,
        approved_at: row.approved_at,
        run_count: row.run_count,
        correction_count: row.correction_count,
        hours: Hours { node_hours: row.nodes, cpu_hours: row.cpus, gpu_hours: row.gpus },
    });
    Ok(query.fetch_all(db).await?)
}

/// By account, then by time.
pub async fn entries(db: &PgPool, batch: &Batch) -> Result<Vec<Entry>> {
    let query = sqlx::query_as!(
        Entry,
        r#"select nullif(account, '') as account, job_id, run_id, user_name as user, at, cap_hours, is_correction,
                  self_reported, node_hours::float8 as "node_hours!", cpu_hours::float8 as "cpu_hours!",
                  gpu_hours::float8 as "gpu_hours!"
           from credits where batch_id = $1 order by 1, at, run_id"#,
        batch.id,
    );
    Ok(query.fetch_all(db).await?)
}
