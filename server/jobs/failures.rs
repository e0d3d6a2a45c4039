//! What is derived from a failed run: its diagnosis, its row in `failures`, and its signature.

use chrono::{DateTime, Utc};
use rapsheet_ingest::diagnosis::Diagnosis;
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};

use super::runs::Run;
use crate::base::error::Result;

/// A row of `failures`. It is bound as the table's own row type, so its fields keep the columns' order.
#[derive(Debug, sqlx::Type)]
#[sqlx(type_name = "failures")]
pub struct Failure {
    run_id: i64,
    cluster_id: i32,
    at: DateTime<Utc>,
    signature_id: String,
    variant: Option<String>,
    domain: String,
    origin_scope: String,
    origin_ids: Vec<i32>,
    user_name: Option<String>,
    job_name: Option<String>,
    node_count: Option<i32>,
    node_hours: Option<f64>,
    cause_file: Option<String>,
    cause_line: Option<i64>,
    cause_text: String,
}

impl Failure {
    /// None if the run did not fail.
    pub fn new(run: &Run, diagnosis: &Diagnosis, origin_ids: Vec<i32>) -> Option<Self> {
        let (cause, signature) = (diagnosis.cause.as_ref()?, diagnosis.signature.as_ref()?);
        Some(Self {
            run_id: run.id,
            cluster_id: run.cluster_id,
            at: run.at,
            signature_id: signature.id.clone(),
            variant: signature.variant.clone(),
            domain: cause.domain.to_string(),
            origin_scope: diagnosis.origin_scope.to_string(),
            origin_ids,
            user_name: run.user_name.clone(),
            job_name: run.name.clone(),
            node_count: run.node_count,
            node_hours: run.node_hours(),
            cause_file: cause.file.clone(),
            cause_line: cause.line.map(u64::cast_signed),
            cause_text: cause.text.clone(),
        })
    }
}

pub async fn delete(tx: &mut PgConnection, run_ids: &[i64]) -> Result<()> {
    if !run_ids.is_empty() {
        let query = "with removed as (delete from failures where run_id = any($1))
                     delete from diagnoses where run_id = any($1)";
        sqlx::query(query).bind(run_ids).execute(tx).await?;
    }
    Ok(())
}

/// Inserts failures with their diagnoses, in the same order, and the signatures that are new.
pub async fn insert(
    tx: &mut PgConnection,
    failures: &[Failure],
    diagnoses: &[Json<&Diagnosis>],
) -> Result<()> {
    if !failures.is_empty() {
        sqlx::query(include_str!("insert_failures.sql")).bind(failures).bind(diagnoses).execute(tx).await?;
    }
    Ok(())
}

/// The stored diagnoses of those of the runs that failed.
pub async fn diagnoses(db: impl PgExecutor<'_>, run_ids: &[i64]) -> Result<Vec<(i64, Diagnosis)>> {
    let query = "select run_id, diagnosis from diagnoses where run_id = any($1)";
    let rows: Vec<(i64, Json<Diagnosis>)> = sqlx::query_as(query).bind(run_ids).fetch_all(db).await?;
    Ok(rows.into_iter().map(|(run_id, Json(diagnosis))| (run_id, diagnosis)).collect())
}
