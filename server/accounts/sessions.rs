//! Signed-in browsers.

use std::net::IpAddr;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::PgPool;
use utoipa::ToSchema;

use super::outside::Source;
use super::users::UserName;
use super::{Role, Secret};
use crate::base::error::Result;

const TIME_TO_RESET: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq)]
pub enum Proof {
    Password,
    /// It is how a forgotten password is replaced.
    Link,
    Provider,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Session {
    pub id: i64,
    /// Where it signed in from.
    pub address: String,
    pub created_at: DateTime<Utc>,
    pub expires_at: DateTime<Utc>,
}

/// Whose a live session is.
#[derive(Debug, Clone)]
pub struct SignedIn {
    pub session_id: i64,
    pub name: UserName,
    pub role: Role,
    /// The name that the scheduler knows them by; None if it is the account's own.
    pub cluster_user: Option<String>,
    pub source: Source,
    pub has_password: bool,
    /// It may set a password without giving the current one.
    pub may_reset: bool,
}

pub async fn start(
    db: &PgPool,
    user_id: i64,
    proof: Proof,
    address: IpAddr,
    lifetime: Duration,
) -> Result<Secret> {
    let secret = Secret::generate("")?;
    let insert = sqlx::query!(
        "with expired as (delete from sessions where expires_at <= now())
         insert into sessions (hash, user_id, address, may_reset_until, expires_at)
         values ($1, $2, $3, now() + make_interval(secs => $4), now() + make_interval(secs => $5))",
        &secret.hash(),
        user_id,
        address.to_string(),
        (proof == Proof::Link).then_some(TIME_TO_RESET.as_secs_f64()),
        lifetime.as_secs_f64(),
    );
    insert.execute(db).await?;
    Ok(secret)
}

pub async fn check(db: &PgPool, secret: &Secret) -> Result<Option<SignedIn>> {
    let query = sqlx::query_as!(
        SignedIn,
        r#"select sessions.id as session_id, name as "name: UserName", role as "role: Role", cluster_user,
                  source as "source: Source", password_hash is not null as "has_password!",
                  password_hash is null or coalesce(may_reset_until > now(), false) as "may_reset!"
           from sessions join users on users.id = user_id
           where hash = $1 and expires_at > now() and not disabled
             and (confirmed_until is null or confirmed_until > now())"#,
        &secret.hash(),
    );
    Ok(query.fetch_optional(db).await?)
}

/// Newest first.
pub async fn of_user(db: &PgPool, name: &UserName) -> Result<Vec<Session>> {
    let query = sqlx::query_as!(
        Session,
        "select sessions.id, address, sessions.created_at, expires_at from sessions join users on users.id = user_id
         where name = $1 and expires_at > now() order by sessions.id desc",
        name.as_str(),
    );
    Ok(query.fetch_all(db).await?)
}

pub async fn end(db: &PgPool, secret: &Secret) -> Result<()> {
    sqlx::query!("delete from sessions where hash = $1", &secret.hash()).execute(db).await?;
    Ok(())
}
