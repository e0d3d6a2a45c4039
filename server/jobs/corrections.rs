//! What staff put right in a diagnosis.

use chrono::{DateTime, Utc};
use rapsheet_ingest::blame::Blame;
use rapsheet_ingest::diagnosis::Domain;
use serde::Serialize;
use sqlx::{PgConnection, PgExecutor};
use utoipa::ToSchema;

use crate::base::error::Result;
use crate::base::text::format::list;

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Correction {
    #[serde(skip)]
    pub run_id: i64,
    /// The domain that staff gave, if they changed it.
    pub domain: Option<Domain>,
    /// The origin that staff gave, if they changed it; empty for none.
    pub origin: Option<Vec<String>>,
    /// The blame that staff gave, if they overruled it.
    pub blame: Option<Blame>,
    pub note: Option<String>,
    pub corrected_by: String,
    pub corrected_at: DateTime<Utc>,
}

impl Correction {
    /// As in "the origin and the blame".
    pub fn subject(&self) -> String {
        let parts = [
            (self.origin.is_some(), "the origin"),
            (self.domain.is_some(), "the domain"),
            (self.blame.is_some(), "the blame"),
        ];
        list(&parts.iter().filter(|part| part.0).map(|part| part.1.to_owned()).collect::<Vec<_>>())
    }
}

pub async fn of_runs(db: impl PgExecutor<'_>, run_ids: &[i64]) -> Result<Vec<Correction>> {
    let query = sqlx::query_as!(
        Correction,
        r#"select run_id, domain as "domain: Domain", origin, blame as "blame: Blame", note, corrected_by,
                  corrected_at
           from corrections where run_id = any($1)"#,
        run_ids,
    );
    Ok(query.fetch_all(db).await?)
}

/// Replaces a run's correction, or withdraws it.
pub async fn set(tx: &mut PgConnection, run_id: i64, correction: Option<&Correction>) -> Result<()> {
    sqlx::query!("delete from corrections where run_id = $1", run_id).execute(&mut *tx).await?;
    let Some(correction) = correction else { return Ok(()) };
    let query = sqlx::query!(
        "insert into corrections (run_id, domain, origin, note, corrected_by, corrected_at, blame)
         values ($1, $2, $3, $4, $5, $6, $7)",
        run_id,
        correction.domain as Option<Domain>,
        correction.origin.as_deref(),
        correction.note,
        correction.corrected_by,
        correction.corrected_at,
        correction.blame as Option<Blame>,
    );
    query.execute(tx).await?;
    Ok(())
}
