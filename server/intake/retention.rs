//! Removes the bytes of old logs. Diagnoses, their excerpts and the evidence stay.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use sqlx::PgPool;

use crate::base::error::Result;
use crate::jobs::logs;
use crate::nodes::lines;

/// Several servers share the work. Without `keep`, logs are kept for ever.
pub async fn expire(db: PgPool, keep: Option<Duration>) -> Result<()> {
    let keep = keep.and_then(|keep| TimeDelta::from_std(keep).ok());
    let Some(before) = keep.and_then(|keep| Utc::now().checked_sub_signed(keep)) else { return Ok(()) };
    lines::expire(&db, before).await?;
    let mut logs = 0;
    while let count @ 1.. = logs::expire_some(&db, before).await? {
        logs += count;
    }
    if logs > 0 {
        tracing::info!(logs, "removed the bytes of logs past their retention");
    }
    Ok(())
}
