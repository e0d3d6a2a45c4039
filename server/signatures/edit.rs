//! What staff do to a signature. Each takes any id that stands for it.

use serde::Deserialize;
use sqlx::PgPool;
use utoipa::ToSchema;

use super::fixes::{KnownFix, Traits};
use super::history::{Entry, SignatureAction};
use super::{fixes, history};
use crate::base::error::{Error, Result};
use crate::base::params::given;

const MAX_TITLE: usize = 200;
const MAX_TEXT: usize = 4000;
const MAX_LIMIT: usize = 1000;
const MAX_FIXES: usize = 50;

/// What to change; what is left out stays.
#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SignatureChange {
    /// An empty title brings back the original one.
    pub title: Option<String>,
    /// A muted signature is listed last, and is never news.
    pub muted: Option<bool>,
    /// A resolved signature is back again once a later job meets it.
    pub resolved: Option<bool>,
}

/// A known fix to write. With `name`, `user` or `variant`, it is only for the jobs that match.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewFix {
    pub text: String,
    /// The job's name, which stands for its code.
    pub name: Option<String>,
    pub user: Option<String>,
    pub variant: Option<String>,
}

#[derive(Debug, Deserialize, ToSchema)]
pub struct NewSignatureNote {
    pub text: String,
}

#[derive(Debug, Deserialize, ToSchema)]
pub struct SignatureMerge {
    /// The id of the signature that is to stand for both.
    pub into: String,
}

pub async fn change(db: &PgPool, id: &str, mut change: SignatureChange, by: &str) -> Result<()> {
    if let Some(title) = &mut change.title {
        *title = title.split_whitespace().collect::<Vec<_>>().join(" ");
        check_length("title", title, MAX_TITLE)?;
    }
    let id = super::get(db, id).await?.signature.id;
    let mut tx = db.begin().await?;
    let update = sqlx::query_scalar!(
        r#"update signatures
           set staff_title = nullif(nullif(coalesce($2, staff_title), ''), title), muted = coalesce($3, muted),
               resolved_at = case when $4::boolean is null then resolved_at when $4 then now() end
           where id = $1 returning coalesce(staff_title, title) as "title!""#,
        id,
        change.title,
        change.muted,
        change.resolved,
    );
    let title = update.fetch_one(&mut *tx).await?;
    let actions = [
        change.title.as_ref().map(|_| (SignatureAction::Retitled, Some(title.as_str()))),
        change
            .muted
            .map(|muted| (if muted { SignatureAction::Muted } else { SignatureAction::Unmuted }, None)),
        change.resolved.map(|resolved| {
            (if resolved { SignatureAction::Resolved } else { SignatureAction::Reopened }, None)
        }),
    ];
    for (action, text) in actions.into_iter().flatten() {
        history::record(&mut tx, &id, action, text, by).await?;
    }
    Ok(tx.commit().await?)
}

pub async fn note(db: &PgPool, id: &str, note: &NewSignatureNote, by: &str) -> Result<Entry> {
    let text = prose(&note.text)?;
    let id = super::get(db, id).await?.signature.id;
    let mut tx = db.begin().await?;
    let entry = history::record(&mut tx, &id, SignatureAction::Noted, Some(&text), by).await?;
    tx.commit().await?;
    Ok(entry)
}

pub async fn add_fix(db: &PgPool, id: &str, fix: &NewFix, by: &str) -> Result<KnownFix> {
    let (text, limits) = (prose(&fix.text)?, fix.limits()?);
    let id = super::get(db, id).await?.signature.id;
    let known = fixes::of(db, &id).await?;
    if let Some(same) = known.iter().find(|known| known.text == text && known.limits == limits) {
        return Ok(same.clone());
    }
    if known.len() >= MAX_FIXES {
        return Err(Error::Conflict(format!(
            "a signature holds at most {MAX_FIXES} fixes: remove one first"
        )));
    }
    fixes::add(db, &id, text, limits, by).await
}

pub async fn replace_fix(db: &PgPool, id: &str, fix_id: i64, fix: &NewFix, by: &str) -> Result<KnownFix> {
    let (text, limits) = (prose(&fix.text)?, fix.limits()?);
    let stored_ids = super::get(db, id).await?.stored_ids;
    fixes::replace(db, &stored_ids, fix_id, text, limits, by).await
}

pub async fn remove_fix(db: &PgPool, id: &str, fix_id: i64, by: &str) -> Result<()> {
    let stored_ids = super::get(db, id).await?.stored_ids;
    fixes::remove(db, &stored_ids, fix_id, by).await
}

impl NewFix {
    fn limits(&self) -> Result<Traits> {
        let limit = |field, value| {
            given(value).map(|value| check_length(field, value, MAX_LIMIT).map(|()| value.into())).transpose()
        };
        Ok(Traits {
            name: limit("name", &self.name)?,
            user: limit("user", &self.user)?,
            variant: limit("variant", &self.variant)?,
        })
    }
}

fn prose(text: &str) -> Result<String> {
    // A browser ends the lines of a form with CRLF.
    let text = text.trim().replace("\r\n", "\n");
    if text.is_empty() {
        return Err(Error::BadInput("`text` is empty".into()));
    }
    check_length("text", &text, MAX_TEXT)?;
    Ok(text)
}

fn check_length(field: &str, text: &str, limit: usize) -> Result<()> {
    if text.chars().count() > limit {
        return Err(Error::BadInput(format!("`{field}` is over the limit of {limit} characters")));
    }
    Ok(())
}
