//! One-time sign-in links: the first way in, an invitation, and the cure for a lost password.

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::{PgExecutor, PgPool};
use utoipa::ToSchema;

use super::users::UserName;
use super::{Secret, audit, users};
use crate::base::error::{Error, Result};

/// The page that takes a link's code.
pub const PATH: &str = "/sign-in/link";

/// The account that a link creates when there is none of that name.
pub const FIRST_ADMIN: &str = "admin";

#[derive(Serialize, ToSchema)]
pub struct SignInLink {
    /// It signs in once. Merely opening it does not use it up.
    pub url: String,
    pub expires_at: DateTime<Utc>,
}

pub async fn create(
    db: &PgPool,
    name: &UserName,
    public_url: &str,
    actor: &str,
    maker: Option<&UserName>,
) -> Result<SignInLink> {
    let mut tx = db.begin().await?;
    users::lock_maker(&mut tx, maker).await?;
    let user = users::get(&mut *tx, name).await?;
    user.require_local("link")?;
    if user.disabled {
        return Err(Error::Conflict(format!("the user {name} is disabled")));
    }
    let link = insert(&mut *tx, Some(user.id), public_url, maker).await?;
    audit::record(&mut *tx, actor, &format!("made a sign-in link for {name}")).await?;
    tx.commit().await?;
    Ok(link)
}

/// A link for the account `admin`, which comes into being when the link is used.
pub async fn create_for_first_admin(db: &PgPool, public_url: &str) -> Result<SignInLink> {
    let user = users::find(db, &FIRST_ADMIN.parse()?).await?;
    insert(db, user.map(|user| user.id), public_url, None).await
}

async fn insert(
    db: impl PgExecutor<'_>,
    user_id: Option<i64>,
    public_url: &str,
    maker: Option<&UserName>,
) -> Result<SignInLink> {
    let code = Secret::generate("")?;
    let insert = sqlx::query_scalar!(
        "with expired as (delete from sign_in_links where expires_at <= now())
         insert into sign_in_links (hash, user_id, maker, expires_at)
         values ($1, $2, $3, now() + interval '24 hours') returning expires_at",
        &code.hash(),
        user_id,
        maker.map(UserName::as_str),
    );
    let expires_at = insert.fetch_one(db).await?;
    Ok(SignInLink {
        url: format!("{}{PATH}?code={}", public_url.trim_end_matches('/'), code.reveal()),
        expires_at,
    })
}

/// Whom the link would sign in, without using it up.
pub async fn peek(db: &PgPool, code: &Secret) -> Result<Option<UserName>> {
    let query = sqlx::query_scalar!(
        r#"select coalesce(name, $2) as "name!: UserName" from sign_in_links left join users on users.id = user_id
           where hash = $1 and expires_at > now() and disabled is not true"#,
        &code.hash(),
        FIRST_ADMIN,
    );
    Ok(query.fetch_optional(db).await?)
}

/// Uses the link up, together with the account's other links, and gives the account's id.
pub async fn redeem(db: &PgPool, code: &Secret) -> Result<Option<i64>> {
    let mut tx = db.begin().await?;
    let take = sqlx::query_scalar!(
        "delete from sign_in_links where hash = $1 and expires_at > now() returning user_id",
        &code.hash(),
    );
    let Some(owner) = take.fetch_optional(&mut *tx).await? else { return Ok(None) };
    sqlx::query!("delete from sign_in_links where user_id is not distinct from $1", owner)
        .execute(&mut *tx)
        .await?;
    let user_id = if owner.is_some() {
        owner
    } else {
        let insert = sqlx::query_scalar!(
            "insert into users (name, role) values ($1, 'admin') on conflict do nothing returning id",
            FIRST_ADMIN,
        );
        let created = insert.fetch_optional(&mut *tx).await?;
        if created.is_some() {
            audit::record(&mut *tx, FIRST_ADMIN, "became the admin through a link from the server").await?;
        }
        created
    };
    tx.commit().await?;
    Ok(user_id)
}

/// Notes where this server is reached, for commands that print a link.
pub async fn remember_server(db: &PgPool, public_url: &str) -> Result<()> {
    let upsert = sqlx::query!(
        "insert into server_address (url) values ($1) on conflict (only_row) do update set url = $1",
        public_url,
    );
    upsert.execute(db).await?;
    Ok(())
}

pub async fn last_server(db: &PgPool) -> Result<Option<String>> {
    Ok(sqlx::query_scalar!("select url from server_address").fetch_optional(db).await?)
}
