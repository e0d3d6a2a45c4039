//! Keeps `credit_lines` up to date. Triggers note each run whose line may have changed.

use sqlx::{PgConnection, PgPool};
use tokio::time::timeout;

use crate::assessments::Freshness;
use crate::base::database::begin_without_time_limit;
use crate::base::error::Result;
use crate::cases::PAGE_PATIENCE;

const RUNS_AT_ONCE: usize = 2000;

/// Returns once the lines are as fresh as asked. The worker has usually seen to that.
pub async fn catch_up(db: &PgPool, freshness: Freshness) -> Result<()> {
    let is_behind = sqlx::query_scalar!(
        r#"select exists (select from credit_changes)
                  or $1 and exists (select cluster_id, revision from revisions except table sized_clusters) as "is!""#,
        freshness == Freshness::Current
    );
    if !is_behind.fetch_one(db).await? {
        return Ok(());
    }
    let mut tx = begin_without_time_limit(db).await?;
    if freshness == Freshness::Current {
        update(&mut tx, freshness).await?;
        return Ok(tx.commit().await?);
    }
    // A page that gives up holds no place in the queue for the lock, and work that it has begun goes on.
    sqlx::query!("set local lock_timeout = '1s'").execute(&mut *tx).await?;
    let work = tokio::spawn(async move {
        if update(&mut tx, freshness).await.is_ok() {
            tx.commit().await.ok();
        }
    });
    // The worker meets the same error, if there was one, and reports it.
    timeout(PAGE_PATIENCE, work).await.ok();
    Ok(())
}

/// Held by whoever changes lines, caps or the ledger.
pub(super) async fn lock(tx: &mut PgConnection) -> Result<()> {
    sqlx::query!("select pg_advisory_xact_lock(hashtext('credits'))").execute(tx).await?;
    Ok(())
}

/// Takes the lock, and works out the lines of the noted runs. `Stored` makes do with the nodes' known sizes.
pub(super) async fn update(tx: &mut PgConnection, freshness: Freshness) -> Result<()> {
    lock(tx).await?;
    // One import or approval can make a table a thousand times the size that a kept plan assumed.
    sqlx::query!("set local plan_cache_mode = force_custom_plan").execute(&mut *tx).await?;
    if freshness == Freshness::Current {
        sqlx::query_file!("server/cases/credits/size_nodes.sql").execute(&mut *tx).await?;
    }
    let run_ids =
        sqlx::query_file_scalar!("server/cases/credits/take_changes.sql").fetch_all(&mut *tx).await?;
    for run_ids in run_ids.chunks(RUNS_AT_ONCE) {
        sqlx::query!("delete from credit_lines where run_id = any($1)", run_ids).execute(&mut *tx).await?;
        sqlx::query_file!("server/cases/credits/insert_lines.sql", run_ids).execute(&mut *tx).await?;
    }
    Ok(())
}
