//! Whether and when each owner gets mail.

use std::time::Duration;

use sqlx::{PgConnection, PgPool};

use crate::base::error::{Error, Result};

pub struct Mailbox {
    pub user: String,
    pub stop_code: String,
    pub stopped: bool,
    pub failed_attempts: i32,
}

/// A user whose last news has been `quiet` for that long, or whose first has waited the `longest`. No other
/// server gets them while the transaction lasts.
pub(super) async fn claim(
    tx: &mut PgConnection,
    quiet: Duration,
    longest: Duration,
) -> Result<Option<Mailbox>> {
    let query = sqlx::query_as!(
        Mailbox,
        "select user_name as user, stop_code, stopped, failed_attempts from owner_mailboxes
         where not stopped and resting_until <= now() and user_name in (
             select user_name from owner_notices where not settled group by user_name
             having max(noticed_at) <= now() - make_interval(secs => $1)
                 or min(noticed_at) <= now() - make_interval(secs => $2))
         order by failed_attempts, user_name limit 1 for no key update skip locked",
        quiet.as_secs_f64(),
        longest.as_secs_f64(),
    );
    Ok(query.fetch_optional(tx).await?)
}

pub(super) async fn rest(
    tx: &mut PgConnection,
    user: &str,
    time: Duration,
    failed_attempts: i32,
) -> Result<()> {
    let update = sqlx::query!(
        "update owner_mailboxes set resting_until = clock_timestamp() + make_interval(secs => $2), failed_attempts = $3
         where user_name = $1",
        user,
        time.as_secs_f64(),
        failed_attempts,
    );
    update.execute(tx).await?;
    Ok(())
}

pub async fn by_code(db: &PgPool, stop_code: &str) -> Result<Mailbox> {
    let query = sqlx::query_as!(
        Mailbox,
        "select user_name as user, stop_code, stopped, failed_attempts from owner_mailboxes where stop_code = $1",
        stop_code,
    );
    let mailbox = query.fetch_optional(db).await?;
    mailbox.ok_or_else(|| Error::NotFound("this link is not whole: copy all of it from the mail".into()))
}

/// Stops a user's mail, or lets it go on. What was waiting is not sent either way.
pub async fn set_stopped(db: &PgPool, user: &str, stopped: bool) -> Result<()> {
    let update = sqlx::query!(
        "with changed as (update owner_mailboxes set stopped = $2 where user_name = $1 and stopped <> $2 returning user_name)
         update owner_notices set settled = true where not settled and user_name in (select user_name from changed)",
        user,
        stopped,
    );
    update.execute(db).await?;
    Ok(())
}
