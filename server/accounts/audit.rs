//! The record of who did what and when. It is only ever added to.

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::{FromRow, PgExecutor, PgPool};
use utoipa::ToSchema;

use crate::base::error::Result;
use crate::base::paging::{List, Paging};

#[derive(Debug, Serialize, ToSchema, FromRow)]
#[schema(as = StaffAction)]
pub struct Action {
    pub id: i64,
    pub at: DateTime<Utc>,
    /// An account's name, `token NAME`, or `command line (USER)`.
    pub actor: String,
    pub summary: String,
}

pub async fn record(db: impl PgExecutor<'_>, actor: &str, summary: &str) -> Result<()> {
    let query = "insert into actions (actor, summary) values ($1, left($2, 1000))";
    sqlx::query(query).bind(actor).bind(summary).execute(db).await?;
    Ok(())
}

/// Newest first.
pub async fn list(db: &PgPool, actor: Option<&str>, paging: &Paging) -> Result<List<Action>> {
    let query = "select * from actions where id < $1 and ($2::text is null or actor = $2)
                 order by id desc limit $3";
    let before = paging.after()?.unwrap_or(i64::MAX);
    let rows = sqlx::query_as(query).bind(before).bind(actor).bind(paging.rows_to_fetch());
    Ok(paging.page(rows.fetch_all(db).await?, |action: &Action| action.id))
}
