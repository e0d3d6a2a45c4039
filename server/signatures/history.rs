//! Who did what to a signature, and when.

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::{PgConnection, PgPool};
use utoipa::ToSchema;

use crate::accounts::audit;
use crate::base::error::Result;
use crate::base::paging::MAX_INNER_LIST;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum SignatureAction {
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
#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = SignatureHistoryEntry)]
pub struct Entry {
    pub action: SignatureAction,
    /// The note, the fix, the new title, or the title of the other signature.
    pub text: Option<String>,
    pub recorded_by: String,
    pub recorded_at: DateTime<Utc>,
}

/// Adds to the signature's history and to the audit trail.
pub(super) async fn record(
    tx: &mut PgConnection,
    signature_id: &str,
    action: SignatureAction,
    text: Option<&str>,
    by: &str,
) -> Result<Entry> {
    let verb = match action {
        SignatureAction::Noted => "wrote a note on",
        SignatureAction::Retitled => "retitled",
        SignatureAction::Muted => "muted",
        SignatureAction::Unmuted => "unmuted",
        SignatureAction::Resolved => "resolved",
        SignatureAction::Reopened => "reopened",
        SignatureAction::Merged => "merged",
        SignatureAction::Unmerged => "unmerged",
        SignatureAction::FixWritten => "wrote a fix for",
        SignatureAction::FixRemoved => "removed a fix from",
    };
    audit::record(&mut *tx, by, &format!("{verb} the signature {signature_id}")).await?;
    add(tx, signature_id, action, text, by).await
}

/// Adds to the signature's history alone.
pub(super) async fn add(
    tx: &mut PgConnection,
    signature_id: &str,
    action: SignatureAction,
    text: Option<&str>,
    by: &str,
) -> Result<Entry> {
    let insert = sqlx::query_as!(
        Entry,
        r#"insert into signature_history (signature_id, action, text, recorded_by) values ($1, $2, $3, $4)
           returning action as "action: _", text, recorded_by, recorded_at"#,
        signature_id,
        action as SignatureAction,
        text,
        by,
    );
    Ok(insert.fetch_one(tx).await?)
}

/// The newest entries first, and how many there are in all.
pub async fn of(db: &PgPool, stored_ids: &[String]) -> Result<(Vec<Entry>, i64)> {
    let newest = sqlx::query_as!(
        Entry,
        r#"select action as "action: _", text, recorded_by, recorded_at from signature_history
           where signature_id = any($1) order by id desc limit $2"#,
        stored_ids,
        MAX_INNER_LIST as i64,
    );
    let count = sqlx::query_scalar!(
        r#"select count(*) as "count!" from signature_history where signature_id = any($1)"#,
        stored_ids,
    );
    Ok((newest.fetch_all(db).await?, count.fetch_one(db).await?))
}
