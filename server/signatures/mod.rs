//! Signatures as they stand today, merges resolved.

pub mod edit;
pub mod fixes;
pub mod history;
pub mod merges;
pub mod secrets;
pub mod succession;

use chrono::{DateTime, Utc};
use rapsheet_ingest::diagnosis::Domain;
use sqlx::{PgExecutor, PgPool};

use crate::base::error::{Error, Result};

#[derive(Debug, Clone)]
pub struct Signature {
    pub id: String,
    pub title: String,
    pub domain: Domain,
    pub muted: bool,
    pub resolved_at: Option<DateTime<Utc>>,
}

/// A signature with all that its own page needs.
#[derive(Debug, Clone)]
pub struct FullSignature {
    pub signature: Signature,
    pub original_title: String,
    pub advice: Option<String>,
    /// Its own id and each that stands for it, which is what failures hold.
    pub stored_ids: Vec<String>,
}

/// An id that a failure may hold, with the signature that it stands for.
#[derive(Debug, Clone)]
pub struct StoredSignature {
    pub stored_id: String,
    pub signature: Signature,
}

pub async fn all(db: &PgPool) -> Result<Vec<StoredSignature>> {
    let query = sqlx::query!(
        r#"select stored_id as "stored_id!", id as "id!", title as "title!", domain as "domain!: Domain",
                  muted as "muted!", resolved_at
           from current_signatures"#
    );
    let signatures = query.map(|row| StoredSignature {
        stored_id: row.stored_id,
        signature: Signature {
            id: row.id,
            title: row.title,
            domain: row.domain,
            muted: row.muted,
            resolved_at: row.resolved_at,
        },
    });
    Ok(signatures.fetch_all(db).await?)
}

/// The signature that an id stands for today.
pub async fn find(db: impl PgExecutor<'_>, id: &str) -> Result<Option<FullSignature>> {
    let query = sqlx::query!(
        r#"select id, coalesce(staff_title, title) as "title!", title as original_title, domain as "domain: Domain",
                  advice, muted, resolved_at,
                  array(select id from signatures where id = s.id or merged_into = s.id) as "stored_ids!"
           from signatures s where id = (select id from current_signatures where stored_id = $1)"#,
        id,
    );
    Ok(query.fetch_optional(db).await?.map(|row| FullSignature {
        signature: Signature {
            id: row.id,
            title: row.title,
            domain: row.domain,
            muted: row.muted,
            resolved_at: row.resolved_at,
        },
        original_title: row.original_title,
        advice: row.advice,
        stored_ids: row.stored_ids,
    }))
}

/// The signature that an id stands for today, or a 404.
pub async fn get(db: impl PgExecutor<'_>, id: &str) -> Result<FullSignature> {
    find(db, id).await?.ok_or_else(|| Error::NotFound(format!("there is no signature with the id {id:?}")))
}

/// The signatures whose failures print any of these words, each with one such error. A word that
/// very many failures print is followed only so far.
pub async fn sharing_words(db: &PgPool, words: &[&str]) -> Result<Vec<Example>> {
    // Materialized, or the planner hopes to reach the limit early, and reads every failure for an unknown word.
    let query = sqlx::query!(
        r#"select distinct on (s.id) s.id as "id!", s.title as "title!", s.domain as "domain!: Domain",
                  s.muted as "muted!", s.resolved_at, found.cause_text as "cause_text!"
           from unnest($1::text[]) word,
                lateral (with hits as materialized (select signature_id, cause_text from failures
                                                    where words(cause_text) @@ plainto_tsquery('simple', word))
                         select signature_id, cause_text from hits limit 200) found
           join current_signatures s on s.stored_id = found.signature_id
           order by s.id, found.cause_text"#,
        words as &[&str],
    );
    let examples = query.map(|row| Example {
        signature: Signature {
            id: row.id,
            title: row.title,
            domain: row.domain,
            muted: row.muted,
            resolved_at: row.resolved_at,
        },
        cause_text: row.cause_text,
    });
    Ok(examples.fetch_all(db).await?)
}

#[derive(Debug, Clone)]
pub struct Example {
    pub signature: Signature,
    pub cause_text: String,
}
