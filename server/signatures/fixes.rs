//! What staff know to fix a signature.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgPool};
use utoipa::ToSchema;

use super::history;
use super::history::Action;
use crate::base::error::{Error, Result};

/// What tells one failure of a signature from another.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
#[schema(as = FixLimits)]
pub struct Traits {
    /// The job's name, which stands for its code.
    #[sqlx(rename = "job_name")]
    pub name: Option<String>,
    #[sqlx(rename = "user_name")]
    pub user: Option<String>,
    /// The place in the source, or the top frames.
    pub variant: Option<String>,
}

/// A fix, for the failures of a signature that match its `name`, `user` and `variant` where it has them.
#[derive(Debug, Clone, Serialize, ToSchema, sqlx::FromRow)]
pub struct KnownFix {
    pub id: i64,
    pub text: String,
    #[serde(flatten)]
    #[sqlx(flatten)]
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
    let query = "select fix.* from known_fixes fix
                 join current_signatures s on s.stored_id = fix.signature_id
                 where s.id = (select id from current_signatures where stored_id = $1)
                 order by num_nulls(job_name, user_name, variant), fix.id desc";
    Ok(sqlx::query_as(query).bind(signature_id).fetch_all(db).await?)
}

/// The ids of the signatures that have a fix.
pub async fn fixed_signatures(db: &PgPool) -> Result<Vec<String>> {
    let query = "select distinct s.id from known_fixes join current_signatures s on stored_id = signature_id";
    Ok(sqlx::query_scalar(query).fetch_all(db).await?)
}

pub async fn add(db: &PgPool, signature_id: &str, text: &str, limits: &Traits, by: &str) -> Result<KnownFix> {
    let query = "insert into known_fixes (text, job_name, user_name, variant, recorded_by, signature_id)
                 values ($1, $2, $3, $4, $5, $6) returning *";
    let mut tx = db.begin().await?;
    let fix = writing(query, text, limits, by).bind(signature_id).fetch_one(&mut *tx).await?;
    history::record(&mut *tx, signature_id, Action::FixWritten, Some(text), by).await?;
    tx.commit().await?;
    Ok(fix)
}

pub async fn replace(
    db: &PgPool,
    stored_ids: &[String],
    id: i64,
    text: &str,
    limits: &Traits,
    by: &str,
) -> Result<KnownFix> {
    let query = "update known_fixes
                 set text = $1, job_name = $2, user_name = $3, variant = $4, recorded_by = $5, recorded_at = now()
                 where id = $6 returning *";
    let mut tx = db.begin().await?;
    let (signature_id, _) = lock(&mut tx, stored_ids, id).await?;
    let fix = writing(query, text, limits, by).bind(id).fetch_one(&mut *tx).await?;
    history::record(&mut *tx, &signature_id, Action::FixWritten, Some(text), by).await?;
    tx.commit().await?;
    Ok(fix)
}

/// Its text stays in the signature's history.
pub async fn remove(db: &PgPool, stored_ids: &[String], id: i64, by: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    let (signature_id, text) = lock(&mut tx, stored_ids, id).await?;
    sqlx::query("delete from known_fixes where id = $1").bind(id).execute(&mut *tx).await?;
    history::record(&mut *tx, &signature_id, Action::FixRemoved, Some(&text), by).await?;
    Ok(tx.commit().await?)
}

/// The signature that a fix was written for, and its text.
async fn lock(tx: &mut PgConnection, stored_ids: &[String], id: i64) -> Result<(String, String)> {
    let query =
        "select signature_id, text from known_fixes where id = $1 and signature_id = any($2) for update";
    let found = sqlx::query_as(query).bind(id).bind(stored_ids).fetch_optional(tx).await?;
    found.ok_or_else(|| Error::NotFound(format!("this signature has no fix with the id {id}")))
}

type FixQuery<'a> = sqlx::query::QueryAs<'a, sqlx::Postgres, KnownFix, sqlx::postgres::PgArguments>;

fn writing<'a>(query: &'static str, text: &'a str, limits: &'a Traits, by: &'a str) -> FixQuery<'a> {
    sqlx::query_as(query).bind(text).bind(&limits.name).bind(&limits.user).bind(&limits.variant).bind(by)
}
