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
    sqlx::query!("delete from submissions where expires_at <= now()").execute(db).await?;
    for _ in 0..MOST_POLLS {
        let claim = sqlx::query!(
            "insert into submissions (id, expires_at) values ($1, now() + make_interval(secs => $2))
             on conflict do nothing",
            id,
            LIFETIME.as_secs_f64(),
        );
        if claim.execute(db).await?.rows_affected() == 1 {
            return Ok(Turn::Claimed);
        }
        let answer = sqlx::query_scalar!("select answer from submissions where id = $1", id);
        if let Some(answer) = answer.fetch_optional(db).await?.flatten() {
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
    let update = sqlx::query!(
        "update submissions set answer = $2, expires_at = now() + make_interval(secs => $3) where id = $1",
        id,
        answer,
        LIFETIME.as_secs_f64(),
    );
    if let Err(error) = update.execute(db).await {
        tracing::warn!(%error, "cannot keep the answer to a form");
    }
}

/// A claim that cannot be released expires.
pub async fn release(db: &PgPool, id: &Id) {
    if let Err(error) = sqlx::query!("delete from submissions where id = $1", id).execute(db).await {
        tracing::warn!(%error, "cannot release the claim on a form");
    }
}
