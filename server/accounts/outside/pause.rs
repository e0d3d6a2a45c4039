//! Tokens rest while the provider does not vouch for their maker. They are not revoked, since the
//! cause may be an outage.

use sqlx::{PgConnection, PgPool};

use super::Source;
use crate::accounts::audit;
use crate::accounts::users::UserName;
use crate::base::error::Result;

/// Pauses the tokens, and voids the links, of every maker who is no longer confirmed.
pub async fn pause_unconfirmed(db: PgPool) -> Result<()> {
    let mut tx = db.begin().await?;
    let update = sqlx::query!(
        r#"with lapsed as (
               select name, source from users
               where confirmed_until <= now()
                 and name in (select maker from tokens where revoked_at is null and coalesce(expires_at, 'infinity') > now()
                              union select maker from sign_in_links)
               for share skip locked),
           voided as (delete from sign_in_links where maker in (select name from lapsed))
           update tokens set end_after_pause = coalesce(expires_at, 'infinity'), expires_at = now()
           from lapsed
           where maker = lapsed.name and revoked_at is null and end_after_pause is null
             and (expires_at is null or expires_at > now())
           returning id, tokens.name, lapsed.name as "maker!", source as "source!: Source""#,
    );
    for token in update.fetch_all(&mut *tx).await? {
        let summary =
            format!("paused the token {} ({}) until it confirms {}", token.id, token.name, token.maker);
        tracing::warn!("the {} {summary}", token.source.label());
        audit::record(&mut *tx, token.source.label(), &summary).await?;
    }
    Ok(tx.commit().await?)
}

/// Whether any was paused.
pub(in crate::accounts) async fn resume(tx: &mut PgConnection, maker: &UserName) -> Result<bool> {
    let update = sqlx::query!(
        "update tokens set expires_at = nullif(end_after_pause, 'infinity'), end_after_pause = null
         where maker = $1 and end_after_pause is not null",
        maker.as_str(),
    );
    Ok(update.execute(tx).await?.rows_affected() > 0)
}
