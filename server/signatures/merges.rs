//! Signatures that staff say are one. Failures keep the id that they were given, so a merge can be undone.

use serde::Serialize;
use sqlx::{PgConnection, PgPool};
use utoipa::ToSchema;

use super::history;
use super::history::SignatureAction;
use crate::base::error::{Error, Result};

/// A signature that another now stands for.
#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = MergedSignature)]
pub struct Merged {
    pub id: String,
    pub title: String,
    /// A better rule replaced it, which cannot be undone.
    pub superseded: bool,
}

/// One that was superseded to hide a secret is left out, since its id may spell that secret.
pub async fn into(db: &PgPool, id: &str) -> Result<Vec<Merged>> {
    let query = sqlx::query_as!(
        Merged,
        r#"select id, coalesce(staff_title, title) as "title!", superseded from signatures
           where merged_into = $1 and not (superseded and title like '%[secret]%')
           order by superseded, coalesce(staff_title, title)"#,
        id,
    );
    Ok(query.fetch_all(db).await?)
}

/// Holds off other merges until the transaction ends: two at once could form a chain or a loop.
pub async fn lock(tx: &mut PgConnection) -> Result<()> {
    sqlx::query!("select pg_advisory_xact_lock(hashtext('signature merges'))").execute(tx).await?;
    Ok(())
}

pub async fn merge(db: &PgPool, id: &str, target: &str, by: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    lock(&mut tx).await?;
    let target = target.trim();
    let source = super::get(&mut *tx, id).await?.signature;
    let target = super::find(&mut *tx, target).await?.map(|found| found.signature).ok_or_else(|| {
        Error::BadInput(format!("there is no signature with the id {target:?} to merge into"))
    })?;
    if source.id == target.id {
        return Err(Error::Conflict("these are one signature already".into()));
    }
    let update = sqlx::query!(
        "update signatures set merged_into = $2, merged_via = case when id <> $1 then coalesce(merged_via, $1) end
         where id = $1 or merged_into = $1",
        source.id,
        target.id,
    );
    update.execute(&mut *tx).await?;
    let text = format!("“{}” into “{}”", source.title, target.title);
    history::record(&mut tx, &source.id, SignatureAction::Merged, Some(&text), by).await?;
    Ok(tx.commit().await?)
}

/// Makes a merged signature its own again, with those that it brought along.
pub async fn unmerge(db: &PgPool, id: &str, by: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    lock(&mut tx).await?;
    let target = super::get(&mut *tx, id).await?.signature;
    let update = sqlx::query_scalar!(
        r#"update signatures set merged_into = null, merged_via = null
           where id = $1 and merged_into is not null and not superseded
           returning coalesce(staff_title, title) as "title!""#,
        id,
    );
    let Some(title) = update.fetch_optional(&mut *tx).await? else {
        let why = if target.id == id { "is not merged" } else { "was replaced by a better rule, for good" };
        return Err(Error::Conflict(format!("the signature {id} {why}")));
    };
    let update = sqlx::query!(
        r#"with recursive brought as (
               select $1::text collate "C" as id
               union select s.id from signatures s join brought on s.merged_via = brought.id where s.merged_into = $2)
           update signatures set merged_into = $1, merged_via = nullif(merged_via, $1)
           where id <> $1 and id in (select id from brought)"#,
        id,
        target.id,
    );
    update.execute(&mut *tx).await?;
    let text = format!("“{title}” from “{}”", target.title);
    history::record(&mut tx, id, SignatureAction::Unmerged, Some(&text), by).await?;
    history::add(&mut tx, &target.id, SignatureAction::Unmerged, Some(&text), by).await?;
    Ok(tx.commit().await?)
}
