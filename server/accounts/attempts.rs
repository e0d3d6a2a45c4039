//! Throttles password guessing. The counts are in Postgres, so all servers share them.

use std::net::IpAddr;
use std::time::Duration;

use sqlx::PgPool;

use crate::base::error::Result;

const WINDOW: Duration = Duration::from_secs(15 * 60);
const FROM_ADDRESS: i32 = 100;
const ON_ACCOUNT_FROM_ADDRESS: i32 = 5;
const ON_ACCOUNT: i32 = 50;

/// One try at an account's password.
pub struct Attempt {
    /// Narrow limits come before the account's, so one address cannot lock its owner out.
    limits: [(String, i32); 3],
}

impl Attempt {
    pub fn new(account: &str, address: IpAddr) -> Self {
        // People type passwords into the name field too.
        let account = blake3::hash(account.as_bytes());
        Self {
            limits: [
                (format!("{address}"), FROM_ADDRESS),
                (format!("{account} {address}"), ON_ACCOUNT_FROM_ADDRESS),
                (format!("{account}"), ON_ACCOUNT),
            ],
        }
    }

    /// Counts it before the password is checked, so that tries in parallel gain nothing. Gives the
    /// time to wait if it is one too many.
    pub async fn count(&self, db: &PgPool) -> Result<Option<Duration>> {
        sqlx::query!("delete from sign_in_attempts where resets_at <= now()").execute(db).await?;
        for (key, limit) in &self.limits {
            let upsert = sqlx::query!(
                r#"insert into sign_in_attempts (key, count, resets_at) values ($1, 1, now() + make_interval(secs => $2))
                   on conflict (key) do update set count = sign_in_attempts.count + 1
                   returning count, ceil(extract(epoch from resets_at - now()))::int as "seconds_left!""#,
                key,
                WINDOW.as_secs_f64(),
            );
            let tries = upsert.fetch_one(db).await?;
            if tries.count > *limit {
                return Ok(Some(Duration::from_secs(tries.seconds_left.max(1).unsigned_abs().into())));
            }
        }
        Ok(None)
    }

    /// The right password does not count, and ends its owner's run of mistakes.
    pub async fn note_success(&self, db: &PgPool) -> Result<()> {
        let [(address, _), (pair, _), (account, _)] = &self.limits;
        let update = sqlx::query!(
            "update sign_in_attempts set count = case when key = $1 then 0 else count - 1 end where key in ($1, $2, $3)",
            pair,
            address,
            account,
        );
        update.execute(db).await?;
        Ok(())
    }
}
