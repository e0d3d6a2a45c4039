//! What was derived from logs before diagnoses hid secrets.

use rapsheet_ingest::hide_secrets;
use sqlx::PgPool;

use crate::base::error::Result;

pub async fn may_be_stored(db: &PgPool) -> Result<bool> {
    let query = "select exists (select from pending_upgrades where name = 'hide secrets')";
    Ok(sqlx::query_scalar(query).fetch_one(db).await?)
}

pub async fn mark_hidden(db: &PgPool) -> Result<()> {
    sqlx::query("delete from pending_upgrades where name = 'hide secrets'").execute(db).await?;
    Ok(())
}

pub async fn set_title(db: &PgPool, signature_id: &str, title: &str) -> Result<()> {
    sqlx::query("update signatures set title = $2 where id = $1")
        .bind(signature_id)
        .bind(title)
        .execute(db)
        .await?;
    Ok(())
}

/// Those of signatures, and those that the history of merges quotes.
pub async fn hide_in_titles(db: &PgPool) -> Result<()> {
    let titles: Vec<(String, String)> =
        sqlx::query_as("select id, title from signatures").fetch_all(db).await?;
    for (id, title) in titles {
        let hidden = hide_secrets(&title);
        if hidden != title {
            set_title(db, &id, &hidden).await?;
        }
    }
    let query =
        "select id, text from signature_history where action in ('merged', 'unmerged') and text is not null";
    let merges: Vec<(i64, String)> = sqlx::query_as(query).fetch_all(db).await?;
    for (id, text) in merges {
        let query = sqlx::query("update signature_history set text = $2 where id = $1 and text <> $2");
        query.bind(id).bind(&*hide_secrets(&text)).execute(db).await?;
    }
    Ok(())
}
