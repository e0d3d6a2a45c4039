//! Signed-in browsers.

use std::net::IpAddr;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::{FromRow, PgPool};
use utoipa::ToSchema;

use super::users::UserName;
use super::{Role, Secret};
use crate::base::error::Result;

const TIME_TO_RESET: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq)]
pub enum Proof {
    Password,
    /// It is how a forgotten password is replaced.
    Link,
}

#[derive(Debug, Clone, Serialize, ToSchema, FromRow)]
pub struct Session {
    pub id: i64,
    /// Where it signed in from.
    pub address: String,
    pub created_at: DateTime<Utc>,
    pub expires_at: DateTime<Utc>,
}

/// Whose a live session is.
#[derive(Debug, Clone, FromRow)]
pub struct SignedIn {
    pub session_id: i64,
    pub name: UserName,
    pub role: Role,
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
    let query = "with expired as (delete from sessions where expires_at <= now())
                 insert into sessions (hash, user_id, address, may_reset_until, expires_at)
                 values ($1, $2, $3, now() + $4, now() + make_interval(secs => $5))";
    sqlx::query(query)
        .bind(secret.hash().as_slice())
        .bind(user_id)
        .bind(address.to_string())
        .bind((proof == Proof::Link).then_some(TIME_TO_RESET))
        .bind(lifetime.as_secs_f64())
        .execute(db)
        .await?;
    Ok(secret)
}

pub async fn check(db: &PgPool, secret: &Secret) -> Result<Option<SignedIn>> {
    let query = "select sessions.id as session_id, name, role, password_hash is not null as has_password,
                        password_hash is null or coalesce(may_reset_until > now(), false) as may_reset
                 from sessions join users on users.id = user_id
                 where hash = $1 and expires_at > now() and not disabled";
    Ok(sqlx::query_as(query).bind(secret.hash().as_slice()).fetch_optional(db).await?)
}

/// Newest first.
pub async fn of_user(db: &PgPool, name: &UserName) -> Result<Vec<Session>> {
    let query = "select sessions.* from sessions join users on users.id = user_id
                 where name = $1 and expires_at > now() order by sessions.id desc";
    Ok(sqlx::query_as(query).bind(name).fetch_all(db).await?)
}

pub async fn end(db: &PgPool, secret: &Secret) -> Result<()> {
    sqlx::query("delete from sessions where hash = $1").bind(secret.hash().as_slice()).execute(db).await?;
    Ok(())
}
