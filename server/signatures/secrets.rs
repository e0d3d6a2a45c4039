//! What was derived from logs before diagnoses hid secrets.

use rapsheet_ingest::hide_secrets;
use sqlx::PgPool;

use crate::base::error::Result;

pub async fn may_be_stored(db: &PgPool) -> Result<bool> {
    let query = sqlx::query!("select name from pending_upgrades where name = 'hide secrets'");
    Ok(query.fetch_optional(db).await?.is_some())
}

pub async fn mark_hidden(db: &PgPool) -> Result<()> {
    sqlx::query!("delete from pending_upgrades where name = 'hide secrets'").execute(db).await?;
    Ok(())
}

pub async fn set_title(db: &PgPool, signature_id: &str, title: &str) -> Result<()> {
    sqlx::query!("update signatures set title = $2 where id = $1", signature_id, title).execute(db).await?;
    Ok(())
}

/// Those of signatures, and those that the history of merges quotes.
pub async fn hide_in_titles(db: &PgPool) -> Result<()> {
    for signature in sqlx::query!("select id, title from signatures").fetch_all(db).await? {
        let hidden = hide_secrets(&signature.title);
        if hidden != signature.title {
            set_title(db, &signature.id, &hidden).await?;
        }
    }
    let merges = sqlx::query!(
        r#"select id, text as "text!" from signature_history
           where action in ('merged', 'unmerged') and text is not null"#
    );
    for merge in merges.fetch_all(db).await? {
        let hidden = &*hide_secrets(&merge.text);
        let query = sqlx::query!(
            "update signature_history set text = $2 where id = $1 and text <> $2",
            merge.id,
            hidden
        );
        query.execute(db).await?;
    }
    Ok(())
}
