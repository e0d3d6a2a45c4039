//! Throttles password guessing. The counts are in Postgres, so all servers share them.

use std::net::IpAddr;
use std::time::Duration;

use sqlx::{PgExecutor, PgPool};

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
        let account = key_of(account);
        Self {
            limits: [
                (format!("{address}"), FROM_ADDRESS),
                (format!("{account} {address}"), ON_ACCOUNT_FROM_ADDRESS),
                (account, ON_ACCOUNT),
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
        self.take_back(db, true).await
    }

    /// Nor does one count that the directory was not there to check.
    pub async fn note_unchecked(&self, db: &PgPool) -> Result<()> {
        self.take_back(db, false).await
    }

    async fn take_back(&self, db: &PgPool, ends_run: bool) -> Result<()> {
        let [(address, _), (pair, _), (account, _)] = &self.limits;
        let update = sqlx::query!(
            "update sign_in_attempts set count = case when key = $1 and $4 then 0 else count - 1 end
             where key in ($1, $2, $3)",
            pair,
            address,
            account,
            ends_run,
        );
        update.execute(db).await?;
        Ok(())
    }
}

/// Tries at an old password say nothing of a new one. What an address tried on other accounts still counts.
pub(super) async fn forget(db: impl PgExecutor<'_>, account: &str) -> Result<()> {
    let forget = sqlx::query!(
        "with forgotten as (delete from sign_in_attempts where starts_with(key, $1) returning key, count)
         update sign_in_attempts address set count = greatest(least(address.count, $2) - forgotten.count, 0)
         from forgotten where forgotten.key = $1 || ' ' || address.key",
        key_of(account),
        FROM_ADDRESS,
    );
    forget.execute(db).await?;
    Ok(())
}

/// People type passwords into the name field too.
fn key_of(account: &str) -> String {
    blake3::hash(account.as_bytes()).to_string()
}
