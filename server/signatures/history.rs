//! Who did what to a signature, and when.

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::{PgExecutor, PgPool};
use utoipa::ToSchema;

use crate::base::error::Result;
use crate::base::paging::MAX_INNER_LIST;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
#[schema(as = SignatureAction)]
pub enum Action {
    Noted,
    Retitled,
    Muted,
    Unmuted,
    Resolved,
    Reopened,
    Merged,
    Unmerged,
    FixWritten,
    FixRemoved,
}

/// One thing that staff did to a signature.
#[derive(Debug, Clone, Serialize, ToSchema, sqlx::FromRow)]
#[schema(as = SignatureHistoryEntry)]
pub struct Entry {
    pub action: Action,
    /// The note, the fix, the new title, or the title of the other signature.
    pub text: Option<String>,
    pub recorded_by: String,
    pub recorded_at: DateTime<Utc>,
}

pub async fn record(
    db: impl PgExecutor<'_>,
    signature_id: &str,
    action: Action,
    text: Option<&str>,
    by: &str,
) -> Result<Entry> {
    let query = "insert into signature_history (signature_id, action, text, recorded_by)
                 values ($1, $2, $3, $4) returning *";
    Ok(sqlx::query_as(query).bind(signature_id).bind(action).bind(text).bind(by).fetch_one(db).await?)
}

/// The newest entries first, and how many there are in all.
pub async fn of(db: &PgPool, stored_ids: &[String]) -> Result<(Vec<Entry>, i64)> {
    let newest = "select * from signature_history where signature_id = any($1) order by id desc limit $2";
    let count = "select count(*) from signature_history where signature_id = any($1)";
    Ok((
        sqlx::query_as(newest).bind(stored_ids).bind(MAX_INNER_LIST as i64).fetch_all(db).await?,
        sqlx::query_scalar(count).bind(stored_ids).fetch_one(db).await?,
    ))
}
