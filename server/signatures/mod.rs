//! Signatures as they stand today, merges resolved.

pub mod edit;
pub mod fixes;
pub mod history;
pub mod merges;
pub mod secrets;
pub mod succession;

use chrono::{DateTime, Utc};
use history::Action;
use rapsheet_ingest::diagnosis::Domain;
use serde::Deserialize;
use sqlx::types::Text;
use sqlx::{PgExecutor, PgPool};
use utoipa::ToSchema;

use crate::base::error::{Error, Result};

#[derive(Debug, Clone, sqlx::FromRow)]
pub struct Signature {
    pub id: String,
    pub title: String,
    pub domain: Text<Domain>,
    pub muted: bool,
    pub resolved_at: Option<DateTime<Utc>>,
}

/// A signature with all that its own page needs.
#[derive(Debug, Clone, sqlx::FromRow)]
pub struct Resolved {
    #[sqlx(flatten)]
    pub signature: Signature,
    pub original_title: String,
    pub advice: Option<String>,
    /// Its own id and each that stands for it, which is what failures hold.
    pub stored_ids: Vec<String>,
}

/// An id that a failure may hold, with the signature that it stands for.
#[derive(Debug, Clone, sqlx::FromRow)]
pub struct Stored {
    pub stored_id: String,
    #[sqlx(flatten)]
    pub signature: Signature,
}

/// What to change; what is left out stays.
#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = SignatureChange)]
pub struct Change {
    /// An empty title brings back the original one.
    pub title: Option<String>,
    /// A muted signature is listed last, and is never news.
    pub muted: Option<bool>,
    /// A resolved signature is back again once a later job meets it.
    pub resolved: Option<bool>,
}

pub async fn all(db: &PgPool) -> Result<Vec<Stored>> {
    let query = "select stored_id, id, title, domain, muted, resolved_at from current_signatures";
    Ok(sqlx::query_as(query).fetch_all(db).await?)
}

/// The signature that an id stands for today.
pub async fn find(db: impl PgExecutor<'_>, id: &str) -> Result<Option<Resolved>> {
    let query = "select s.*, (select title from signatures where id = s.id) as original_title,
                        array(select id from signatures where id = s.id or merged_into = s.id) as stored_ids
                 from current_signatures s where stored_id = $1";
    Ok(sqlx::query_as(query).bind(id).fetch_optional(db).await?)
}

/// The signature that an id stands for today, or a 404.
pub async fn get(db: impl PgExecutor<'_>, id: &str) -> Result<Resolved> {
    find(db, id).await?.ok_or_else(|| Error::NotFound(format!("there is no signature with the id {id:?}")))
}

pub async fn change(db: &PgPool, id: &str, change: &Change, by: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    let query = "update signatures
                 set staff_title = nullif(nullif(coalesce($2, staff_title), ''), title),
                     muted = coalesce($3, muted),
                     resolved_at = case when $4 is null then resolved_at when $4 then now() end
                 where id = $1 returning coalesce(staff_title, title)";
    let title: String = sqlx::query_scalar(query)
        .bind(id)
        .bind(&change.title)
        .bind(change.muted)
        .bind(change.resolved)
        .fetch_one(&mut *tx)
        .await?;
    let actions = [
        change.title.as_ref().map(|_| (Action::Retitled, Some(title.as_str()))),
        change.muted.map(|muted| (if muted { Action::Muted } else { Action::Unmuted }, None)),
        change.resolved.map(|resolved| (if resolved { Action::Resolved } else { Action::Reopened }, None)),
    ];
    for (action, text) in actions.into_iter().flatten() {
        history::record(&mut *tx, id, action, text, by).await?;
    }
    Ok(tx.commit().await?)
}

/// The signatures whose failures print any of these words, each with one such error. A word that
/// very many failures print is followed only so far.
pub async fn sharing_words(db: &PgPool, words: &[&str]) -> Result<Vec<Example>> {
    let query = "select distinct on (s.id) s.id, s.title, s.domain, s.muted, s.resolved_at, found.cause_text
                 from unnest($1::text[]) word,
                      lateral (select signature_id, cause_text from failures
                               where words(cause_text) @@ plainto_tsquery('simple', word) limit 200) found
                 join current_signatures s on s.stored_id = found.signature_id
                 order by s.id, found.cause_text";
    let mut tx = db.begin().await?;
    // Hoping to reach the limit early, the planner would read every failure for a word that none holds.
    sqlx::query("set local enable_seqscan = off").execute(&mut *tx).await?;
    let examples = sqlx::query_as(query).bind(words).fetch_all(&mut *tx).await?;
    tx.commit().await?;
    Ok(examples)
}

#[derive(Debug, Clone, sqlx::FromRow)]
pub struct Example {
    #[sqlx(flatten)]
    pub signature: Signature,
    pub cause_text: String,
}
