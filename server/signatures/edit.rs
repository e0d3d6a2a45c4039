//! What staff do to a signature. Each takes any id that stands for it.

use serde::Deserialize;
use sqlx::PgPool;
use utoipa::ToSchema;

use super::fixes::{KnownFix, Traits};
use super::history::{Action, Entry};
use super::{Change, fixes, history, merges};
use crate::base::error::{Error, Result};
use crate::base::params::given;

const MAX_TITLE: usize = 200;
const MAX_TEXT: usize = 4000;
const MAX_LIMIT: usize = 1000;
const MAX_FIXES: usize = 50;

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
#[schema(as = NewSignatureNote)]
pub struct NewNote {
    pub text: String,
}

#[derive(Debug, Deserialize, ToSchema)]
#[schema(as = SignatureMerge)]
pub struct Merge {
    /// The id of the signature that is to stand for both.
    pub into: String,
}

pub async fn change(db: &PgPool, id: &str, mut change: Change, by: &str) -> Result<()> {
    if let Some(title) = &mut change.title {
        *title = title.split_whitespace().collect::<Vec<_>>().join(" ");
        check_length("title", title, MAX_TITLE)?;
    }
    let id = super::get(db, id).await?.signature.id;
    super::change(db, &id, &change, by).await
}

pub async fn merge(db: &PgPool, id: &str, merge: &Merge, by: &str) -> Result<()> {
    merges::merge(db, id, merge.into.trim(), by).await
}

pub async fn unmerge(db: &PgPool, id: &str, by: &str) -> Result<()> {
    merges::unmerge(db, id, by).await
}

pub async fn note(db: &PgPool, id: &str, note: &NewNote, by: &str) -> Result<Entry> {
    let text = prose(&note.text)?;
    let id = super::get(db, id).await?.signature.id;
    history::record(db, &id, Action::Noted, Some(&text), by).await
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
    fixes::add(db, &id, &text, &limits, by).await
}

pub async fn replace_fix(db: &PgPool, id: &str, fix_id: i64, fix: &NewFix, by: &str) -> Result<KnownFix> {
    let (text, limits) = (prose(&fix.text)?, fix.limits()?);
    let stored_ids = super::get(db, id).await?.stored_ids;
    fixes::replace(db, &stored_ids, fix_id, &text, &limits, by).await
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
