//! What staff know to fix a signature.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use utoipa::ToSchema;

use super::history;
use super::history::SignatureAction;
use crate::base::error::{Error, Result};

/// What tells one failure of a signature from another.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = FixLimits)]
pub struct Traits {
    /// The job's name, which stands for its code.
    pub name: Option<String>,
    pub user: Option<String>,
    /// The place in the source, or the top frames.
    pub variant: Option<String>,
}

/// A fix, for the failures of a signature that match its `name`, `user` and `variant` where it has them.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct KnownFix {
    pub id: i64,
    pub text: String,
    #[serde(flatten)]
    pub limits: Traits,
    pub recorded_by: String,
    pub recorded_at: DateTime<Utc>,
}

impl KnownFix {
    pub fn applies_to(&self, failure: &Traits) -> bool {
        let Traits { name, user, variant } = &self.limits;
        [(name, &failure.name), (user, &failure.user), (variant, &failure.variant)]
            .iter()
            .all(|(limit, value)| limit.is_none() || limit == value)
    }
}

/// The fixes of the signature that an id stands for, the most limited first.
pub async fn of(db: &PgPool, signature_id: &str) -> Result<Vec<KnownFix>> {
    let query = sqlx::query!(
        "select fix.id, text, job_name, user_name, variant, recorded_by, recorded_at from known_fixes fix
         join current_signatures s on s.stored_id = fix.signature_id
         where s.id = (select id from current_signatures where stored_id = $1)
         order by num_nulls(job_name, user_name, variant), fix.id desc",
        signature_id,
    );
    let fixes = query.map(|row| KnownFix {
        id: row.id,
        text: row.text,
        limits: Traits { name: row.job_name, user: row.user_name, variant: row.variant },
        recorded_by: row.recorded_by,
        recorded_at: row.recorded_at,
    });
    Ok(fixes.fetch_all(db).await?)
}

/// The ids of the signatures that have a fix.
pub async fn fixed_signatures(db: &PgPool) -> Result<Vec<String>> {
    let query = sqlx::query_scalar!(
        r#"select distinct s.id as "id!" from known_fixes join current_signatures s on stored_id = signature_id"#
    );
    Ok(query.fetch_all(db).await?)
}

pub(super) async fn add(
    db: &PgPool,
    signature_id: &str,
    text: String,
    limits: Traits,
    by: &str,
) -> Result<KnownFix> {
    let mut tx = db.begin().await?;
    let insert = sqlx::query!(
        "insert into known_fixes (text, job_name, user_name, variant, recorded_by, signature_id)
         values ($1, $2, $3, $4, $5, $6) returning id, recorded_at",
        text,
        limits.name,
        limits.user,
        limits.variant,
        by,
        signature_id,
    );
    let added = insert.fetch_one(&mut *tx).await?;
    history::record(&mut tx, signature_id, SignatureAction::FixWritten, Some(&text), by).await?;
    tx.commit().await?;
    Ok(KnownFix { id: added.id, text, limits, recorded_by: by.into(), recorded_at: added.recorded_at })
}

pub(super) async fn replace(
    db: &PgPool,
    stored_ids: &[String],
    id: i64,
    text: String,
    limits: Traits,
    by: &str,
) -> Result<KnownFix> {
    let mut tx = db.begin().await?;
    let update = sqlx::query!(
        "update known_fixes
         set text = $1, job_name = $2, user_name = $3, variant = $4, recorded_by = $5, recorded_at = now()
         where id = $6 and signature_id = any($7) returning signature_id, recorded_at",
        text,
        limits.name,
        limits.user,
        limits.variant,
        by,
        id,
        stored_ids,
    );
    let replaced = update.fetch_optional(&mut *tx).await?.ok_or_else(|| no_such_fix(id))?;
    history::record(&mut tx, &replaced.signature_id, SignatureAction::FixWritten, Some(&text), by).await?;
    tx.commit().await?;
    Ok(KnownFix { id, text, limits, recorded_by: by.into(), recorded_at: replaced.recorded_at })
}

/// Its text stays in the signature's history.
pub(super) async fn remove(db: &PgPool, stored_ids: &[String], id: i64, by: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    let delete = sqlx::query!(
        "delete from known_fixes where id = $1 and signature_id = any($2) returning signature_id, text",
        id,
        stored_ids,
    );
    let removed = delete.fetch_optional(&mut *tx).await?.ok_or_else(|| no_such_fix(id))?;
    history::record(&mut tx, &removed.signature_id, SignatureAction::FixRemoved, Some(&removed.text), by)
        .await?;
    Ok(tx.commit().await?)
}

fn no_such_fix(id: i64) -> Error {
    Error::NotFound(format!("this signature has no fix with the id {id}"))
}
