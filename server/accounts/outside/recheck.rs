//! Asks the provider again about everyone who is signed in, or has made a token or a link.

use std::sync::Arc;

use anyhow::Context;
use chrono::{DateTime, Utc};
use futures_util::future::join_all;
use sqlx::PgPool;

use super::{Answer, Protocol, Provider, Source, store};
use crate::accounts::users::UserName;
use crate::accounts::{audit, users};
use crate::base::error::Result;

const AT_ONCE: i64 = 4;

struct Due {
    id: i64,
    name: UserName,
    subject: String,
    confirmed_at: DateTime<Utc>,
    refresh_token: Option<String>,
}

/// Goes on until nobody is due, or the provider fails.
pub async fn all_due(db: PgPool, provider: Option<Arc<Provider>>) -> Result<()> {
    let Some(provider) = provider else { return Ok(()) };
    loop {
        let due = claim(&db, provider.source()).await?;
        if due.is_empty() {
            return Ok(());
        }
        let outcomes = join_all(due.into_iter().map(|due| recheck(&db, &provider, due))).await;
        outcomes.into_iter().collect::<Result<()>>()?;
    }
}

/// Keeps other servers off them for a while, since a refresh token may be good for one use only.
async fn claim(db: &PgPool, source: Source) -> Result<Vec<Due>> {
    // A sign-in is confirmed a moment before its session begins.
    let forget_idle = sqlx::query!(
        "update users set recheck_at = null, refresh_token = null
         where id in (
             select id from users
             where recheck_at <= now()
               and not exists (select from sessions where user_id = users.id and expires_at > now())
               and not exists (select from sign_in_links where maker = users.name and expires_at > now())
               and not exists (select from tokens where maker = users.name and revoked_at is null
                                                    and coalesce(end_after_pause, expires_at, 'infinity') > now())
               and confirmed_at < now() - interval '1 minute'
             for update skip locked)",
    );
    forget_idle.execute(db).await?;
    let claim = sqlx::query_as!(
        Due,
        r#"with due as materialized (
               select id from users where source = $1 and recheck_at <= now()
               order by recheck_at limit $2 for update skip locked)
           update users set recheck_at = now() + interval '2 minutes' from due where users.id = due.id
           returning users.id, name as "name: UserName", subject as "subject!", confirmed_at as "confirmed_at!",
                     refresh_token"#,
        source as Source,
        AT_ONCE,
    );
    Ok(claim.fetch_all(db).await?)
}

async fn recheck(db: &PgPool, provider: &Provider, mut due: Due) -> Result<()> {
    let answer = match &provider.protocol {
        Protocol::Ldap(directory) => directory.ask_again(&due.name).await,
        Protocol::Oidc(issuer) => issuer.ask_again(&due.subject, &mut due.refresh_token).await,
    };
    let mut tx = db.begin().await?;
    let release = sqlx::query!(
        "update users set recheck_at = now() + make_interval(secs => $3), refresh_token = $4
         where id = $1 and confirmed_at = $2",
        due.id,
        due.confirmed_at,
        provider.recheck.as_secs_f64(),
        due.refresh_token,
    );
    // They were removed meanwhile, or a sign-in has brought a newer answer.
    if release.execute(&mut *tx).await?.rows_affected() == 0 {
        return Ok(());
    }
    let (user, actor) = (users::get(&mut *tx, &due.name).await?, provider.source().label());
    match &answer {
        // Removing a disabled account would let its holder in again one day.
        Ok(Answer::Says(standing)) if !user.disabled => {
            store::follow(&mut tx, provider, &user, standing.as_ref(), due.refresh_token.as_deref()).await?;
        }
        Ok(_) => {
            let lapse = sqlx::query!(
                "update users set confirmed_until = now(), recheck_at = null, refresh_token = null where id = $1",
                user.id,
            );
            lapse.execute(&mut *tx).await?;
            users::end_sessions_and_links(&mut *tx, user.id, None).await?;
            if user.session_count > 0 {
                audit::record(&mut *tx, actor, &format!("ended the sessions of {}", user.name)).await?;
            }
        }
        Err(_) => {}
    }
    tx.commit().await?;
    Ok(answer.map(drop).with_context(|| format!("the {actor} gave no answer about {}", user.name))?)
}
