//! Forms that a server is handling, or has just answered.

use std::time::Duration;

use sqlx::PgPool;

use crate::base::error::{Error, Result};

/// How long an answer is kept, and how long a claim outlasts a server that died with it.
const LIFETIME: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const MOST_POLLS: u32 = 1200;

pub type Id = [u8; 32];

pub enum Turn {
    /// The caller holds the claim, until it calls `keep_answer` or `release`.
    Claimed,
    Answered(Vec<u8>),
}

/// Waits while another request, on any server, holds the claim. It holds no connection meanwhile.
pub async fn take_turn(db: &PgPool, id: &Id) -> Result<Turn> {
    sqlx::query("delete from submissions where expires_at <= now()").execute(db).await?;
    for _ in 0..MOST_POLLS {
        let claim = "insert into submissions (id, expires_at) values ($1, now() + $2) on conflict do nothing";
        if sqlx::query(claim).bind(id.as_slice()).bind(LIFETIME).execute(db).await?.rows_affected() == 1 {
            return Ok(Turn::Claimed);
        }
        let answer = "select answer from submissions where id = $1 and answer is not null";
        if let Some(answer) = sqlx::query_scalar(answer).bind(id.as_slice()).fetch_optional(db).await? {
            return Ok(Turn::Answered(answer));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Err(Error::Conflict(
        "this form was sent before and has no answer yet: see whether it took effect before you send it again"
            .into(),
    ))
}

/// The form has taken effect whatever happens here, so a failure is only logged.
pub async fn keep_answer(db: &PgPool, id: &Id, answer: &[u8]) {
    let query = "update submissions set answer = $2, expires_at = now() + $3 where id = $1";
    if let Err(error) = sqlx::query(query).bind(id.as_slice()).bind(answer).bind(LIFETIME).execute(db).await {
        tracing::warn!(%error, "cannot keep the answer to a form");
    }
}

/// A claim that cannot be released expires.
pub async fn release(db: &PgPool, id: &Id) {
    let query = sqlx::query("delete from submissions where id = $1").bind(id.as_slice());
    if let Err(error) = query.execute(db).await {
        tracing::warn!(%error, "cannot release the claim on a form");
    }
}
