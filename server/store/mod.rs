//! All SQL, and the database that it runs on.

pub mod backup;
pub mod clusters;
pub mod corrections;
pub mod database;
pub mod deliveries;
pub mod events;
pub mod failures;
pub mod findings;
pub mod fleet;
pub mod logs;
pub mod names;
pub mod people;
pub mod report;
pub mod runs;
pub mod secrets;
pub mod signatures;
pub mod totals;
pub mod triage;

use sqlx::PgPool;

use crate::error::Result;

pub async fn ping(db: &PgPool) -> Result<()> {
    sqlx::query("select 1").execute(db).await?;
    Ok(())
}
