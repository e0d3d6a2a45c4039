//! The record of who did what and when. It is only ever added to.

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::{PgExecutor, PgPool};
use utoipa::ToSchema;

use crate::base::error::Result;
use crate::base::paging::{List, Paging};

#[derive(Debug, Serialize, ToSchema)]
pub struct StaffAction {
    pub id: i64,
    pub at: DateTime<Utc>,
    /// An account's name, `token NAME`, or `command line (USER)`.
    pub actor: String,
    pub summary: String,
}

/// Call it in the transaction that makes the change, so that neither is stored without the other.
pub async fn record(db: impl PgExecutor<'_>, actor: &str, summary: &str) -> Result<()> {
    sqlx::query!("insert into actions (actor, summary) values ($1, left($2, 1000))", actor, summary)
        .execute(db)
        .await?;
    Ok(())
}

/// Newest first.
pub async fn list(db: &PgPool, actor: Option<&str>, paging: &Paging) -> Result<List<StaffAction>> {
    let query = sqlx::query_as!(
        StaffAction,
        "select id, at, actor, summary from actions
         where id < $1 and ($2::text is null or actor = $2) order by id desc limit $3",
        paging.after()?.unwrap_or(i64::MAX),
        actor,
        paging.rows_to_fetch(),
    );
    Ok(paging.page(query.fetch_all(db).await?, |action| action.id))
}
