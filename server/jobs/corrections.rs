//! What staff put right in a diagnosis.

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::{PgConnection, PgExecutor};
use utoipa::ToSchema;

use crate::base::error::Result;

#[derive(Debug, Clone, Serialize, ToSchema, sqlx::FromRow)]
pub struct Correction {
    #[serde(skip)]
    pub run_id: i64,
    /// The domain that staff gave, if they changed it.
    pub domain: Option<String>,
    /// The origin that staff gave, if they changed it; empty for none.
    pub origin: Option<Vec<String>>,
    pub note: Option<String>,
    pub corrected_by: String,
    pub corrected_at: DateTime<Utc>,
}

pub async fn of_runs(db: impl PgExecutor<'_>, run_ids: &[i64]) -> Result<Vec<Correction>> {
    Ok(sqlx::query_as("select * from corrections where run_id = any($1)").bind(run_ids).fetch_all(db).await?)
}

/// Replaces a run's correction, or withdraws it.
pub async fn set(tx: &mut PgConnection, run_id: i64, correction: Option<&Correction>) -> Result<()> {
    sqlx::query("delete from corrections where run_id = $1").bind(run_id).execute(&mut *tx).await?;
    let Some(correction) = correction else { return Ok(()) };
    let query = "insert into corrections (run_id, domain, origin, note, corrected_by, corrected_at)
                 values ($1, $2, $3, $4, $5, $6)";
    sqlx::query(query)
        .bind(run_id)
        .bind(&correction.domain)
        .bind(&correction.origin)
        .bind(&correction.note)
        .bind(&correction.corrected_by)
        .bind(correction.corrected_at)
        .execute(tx)
        .await?;
    Ok(())
}
