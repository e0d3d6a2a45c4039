//! API tokens.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::ClusterName;
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgExecutor, PgPool};
use utoipa::ToSchema;

use super::users::UserName;
use super::{Role, Secret, audit, users};
use crate::base::error::{Error, Result};

const PREFIX: &str = "rapsheet_";
const MAX_NAME_LENGTH: usize = 100;

#[derive(Debug, Serialize, ToSchema)]
pub struct Token {
    pub id: i64,
    pub name: String,
    pub role: Role,
    /// The only cluster that it is good for.
    pub cluster: Option<String>,
    /// The only user whose runs it writes or, as an `owner` token, reads.
    pub user: Option<String>,
    pub created_by: String,
    /// The account that made it, itself or through a token. It is revoked once it may do more than that account.
    pub maker: Option<UserName>,
    pub created_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
    pub revoked_at: Option<DateTime<Utc>>,
    /// Right to within an hour.
    pub last_used_at: Option<DateTime<Utc>>,
}

impl Token {
    pub fn is_active(&self) -> bool {
        self.revoked_at.is_none() && self.expires_at.is_none_or(|end| end > Utc::now())
    }

    pub fn status(&self) -> &'static str {
        match self.revoked_at {
            Some(_) => "revoked",
            None if self.is_active() => "active",
            None => "expired",
        }
    }
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// What it is for; its role unless given. It is recorded with what the token does.
    pub name: Option<String>,
    pub role: Role,
    /// Ties an `upload` or `owner` token to one cluster.
    pub cluster: Option<ClusterName>,
    /// Ties an `upload` token to the runs of one user of the cluster. An `owner` token must have one.
    pub user: Option<String>,
    pub expires_at: Option<DateTime<Utc>>,
}

/// What a valid token allows.
pub struct Grant {
    id: i64,
    pub name: String,
    pub role: Role,
    pub cluster: Option<String>,
    pub user_name: Option<String>,
    pub maker: Option<UserName>,
    use_is_noted: bool,
}

/// The secret is not kept, so this is the only time that it can be shown.
pub async fn create(
    db: &PgPool,
    new: &NewToken,
    actor: &str,
    maker: Option<&UserName>,
) -> Result<(Token, Secret)> {
    let name = new.name.as_deref().map_or(Ok(new.role.to_string()), |name| one_line("name", name))?;
    let user = new.user.as_deref().map(|user| one_line("user", user)).transpose()?;
    if !matches!(new.role, Role::Upload | Role::Owner) && (new.cluster.is_some() || user.is_some()) {
        return Err(Error::in_field(
            "role",
            "only an upload token or an owner's can be tied to a cluster or a user",
        ));
    }
    if new.role == Role::Owner && user.is_none() {
        return Err(Error::in_field("user", "an owner token needs a user: their name on the cluster"));
    }
    if new.expires_at.is_some_and(|end| end <= Utc::now()) {
        return Err(Error::BadInput("a token must expire in the future".into()));
    }

    let secret = Secret::generate(PREFIX)?;
    let mut tx = db.begin().await?;
    users::lock_maker(&mut tx, maker).await?;
    let insert = sqlx::query_scalar!(
        "insert into tokens (hash, name, role, cluster, user_name, created_by, expires_at, maker)
         values ($1, $2, $3, $4, $5, $6, $7, $8) returning id",
        &secret.hash(),
        name,
        new.role as Role,
        new.cluster.as_ref().map(ClusterName::as_str),
        user,
        actor,
        new.expires_at,
        maker.map(UserName::as_str),
    );
    let id = insert.fetch_one(&mut *tx).await?;
    let token = select(&mut *tx, Some(&[id])).await?.remove(0);
    let summary = format!("created the {} token {} ({})", token.role, token.id, token.name);
    audit::record(&mut *tx, actor, &summary).await?;
    tx.commit().await?;
    Ok((token, secret))
}

/// Newest first, the revoked after the others.
pub async fn all(db: &PgPool) -> Result<Vec<Token>> {
    select(db, None).await
}

async fn select(db: impl PgExecutor<'_>, ids: Option<&[i64]>) -> Result<Vec<Token>> {
    let query = sqlx::query_as!(
        Token,
        r#"select id, name, role as "role: Role", cluster, user_name as "user", created_by,
                  maker as "maker: UserName", created_at, expires_at, revoked_at, last_used_at
           from tokens where $1::bigint[] is null or id = any($1) order by revoked_at is not null, id desc"#,
        ids,
    );
    Ok(query.fetch_all(db).await?)
}

/// Holds from the next request, on every server.
pub async fn revoke(db: &PgPool, id: i64, actor: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    let query = sqlx::query!("select name, revoked_at from tokens where id = $1 for update", id);
    let token = query.fetch_optional(&mut *tx).await?;
    let token = token.ok_or_else(|| Error::NotFound(format!("there is no token {id}")))?;
    if token.revoked_at.is_none() {
        sqlx::query!("update tokens set revoked_at = now() where id = $1", id).execute(&mut *tx).await?;
        audit::record(&mut *tx, actor, &format!("revoked the token {id} ({})", token.name)).await?;
    }
    Ok(tx.commit().await?)
}

/// Revokes an account's tokens that may do more than the role that it is left with, and gives them.
pub(super) async fn revoke_beyond(
    tx: &mut PgConnection,
    maker: &UserName,
    role: Option<Role>,
    actor: &str,
) -> Result<Vec<Token>> {
    let kept = Role::OF_TOKENS.into_iter().filter(|other| role.is_some_and(|role| role.covers(*other)));
    let kept: Vec<_> = kept.map(|role| role.to_string()).collect();
    let update = sqlx::query_scalar!(
        "update tokens set revoked_at = now()
         where maker = $1 and role <> all($2) and revoked_at is null and (expires_at is null or expires_at > now())
         returning id",
        maker.as_str(),
        &kept,
    );
    let ids = update.fetch_all(&mut *tx).await?;
    let mut revoked = select(&mut *tx, Some(&ids)).await?;
    revoked.sort_by_key(|token| token.id);
    for Token { id, name, .. } in &revoked {
        audit::record(&mut *tx, actor, &format!("revoked the token {id} ({name}), which {maker} made"))
            .await?;
    }
    Ok(revoked)
}

/// What to tell the admin whose change of an account has revoked these, if there are any.
pub fn revocation_notice(revoked: &[Token]) -> Option<String> {
    let maker = revoked.first()?.maker.as_ref()?;
    let names = revoked.iter().map(|token| format!("{} ({})", token.name, token.role)).join(", ");
    let mut notice = format!("This revoked tokens that {maker} made: {names}. Give what used them new ones.");
    if revoked.iter().any(|token| token.role == Role::Upload) {
        notice += " Until then their uploads are refused; a collector keeps its jobs and sends them later.";
    }
    Some(notice)
}

/// Every upload waits for this, so it is one read by index. Use is noted once an hour, in the background.
pub async fn check(db: &PgPool, secret: &Secret) -> Result<Option<Grant>> {
    if !secret.reveal().starts_with(PREFIX) {
        return Ok(None);
    }
    let query = sqlx::query_as!(
        Grant,
        r#"select id, name, role as "role: Role", cluster, user_name, maker as "maker: UserName",
                  coalesce(last_used_at > now() - interval '1 hour', false) as "use_is_noted!"
           from tokens where hash = $1 and revoked_at is null and (expires_at is null or expires_at > now())"#,
        &secret.hash(),
    );
    let grant = query.fetch_optional(db).await?;
    if let Some(Grant { id, use_is_noted: false, .. }) = grant {
        tokio::spawn(note_use(db.clone(), id));
    }
    Ok(grant)
}

async fn note_use(db: PgPool, id: i64) {
    let update = sqlx::query!(
        "update tokens set last_used_at = now() where id = (select id from tokens where id = $1 for update skip locked)",
        id,
    );
    if let Err(error) = update.execute(&db).await {
        tracing::debug!(%error, "cannot note the use of a token");
    }
}

fn one_line(field: &str, text: &str) -> Result<String> {
    let text = text.trim();
    if (1..=MAX_NAME_LENGTH).contains(&text.chars().count()) && !text.contains(char::is_control) {
        return Ok(text.to_owned());
    }
    Err(Error::in_field(field, format!("a token's {field} is one line of 1 to {MAX_NAME_LENGTH} characters")))
}
