//! The accounts that sign in to the dashboard.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Deserializer, Serialize};
use sqlx::{PgConnection, PgExecutor, PgPool};
use utoipa::ToSchema;

use super::outside::{Source, pause};
use super::password::Hashed;
use super::tokens::Token;
use super::{Role, attempts, audit, password, tokens};
use crate::base::error::{Error, Result};

const MAX_NAME_LENGTH: usize = 128;

/// An account's name: in lower case, and safe in a URL's path.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema, sqlx::Type)]
#[serde(try_from = "String")]
#[sqlx(transparent)]
pub struct UserName(String);

impl UserName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for UserName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim().to_lowercase();
        let valid = name.chars().count() <= MAX_NAME_LENGTH
            && name.starts_with(char::is_alphanumeric)
            && name.chars().all(|c| c.is_alphanumeric() || "-_.@+'".contains(c));
        valid.then_some(Self(name)).ok_or_else(|| {
            Error::BadInput(format!(
                "a user name has up to {MAX_NAME_LENGTH} letters, digits and - _ . @ + ', \
                 and starts with a letter or digit"
            ))
        })
    }
}

impl TryFrom<String> for UserName {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for UserName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Account {
    #[serde(skip)]
    pub id: i64,
    pub name: UserName,
    pub role: Role,
    /// The name that the scheduler knows them by; null if it is the account's own.
    pub cluster_user: Option<String>,
    pub source: Source,
    /// Until when the directory or the provider vouches for its role; null for a local account.
    pub confirmed_until: Option<DateTime<Utc>>,
    /// It cannot sign in by any means.
    pub disabled: bool,
    pub has_password: bool,
    /// In how many browsers it is signed in.
    pub session_count: i64,
    pub created_at: DateTime<Utc>,
}

impl Account {
    /// Its role does not hold until its provider is heard from, or its holder signs in again.
    pub fn is_unconfirmed(&self) -> bool {
        self.confirmed_until.is_some_and(|end| end <= Utc::now())
    }

    /// For a list: whether it has a password, or who else signs it in.
    pub fn password_state(&self) -> &'static str {
        match self.source {
            Source::Local if self.has_password => "set",
            Source::Local => "none",
            Source::Ldap => "LDAP",
            Source::Oidc => "OIDC",
        }
    }

    /// Nothing that is set here may outlast what a provider says.
    pub(super) fn require_local(&self, to_have: &str) -> Result<()> {
        if self.source.is_local() {
            return Ok(());
        }
        let (name, source) = (&self.name, self.source.label());
        Err(Error::Conflict(format!("{name} signs in through the {source}, and so gets no {to_have} here")))
    }
}

/// What to change; what is left out stays.
#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AccountChange {
    pub role: Option<Role>,
    pub disabled: Option<bool>,
    /// The name that the scheduler knows them by; null or empty for the account's own.
    #[serde(default, deserialize_with = "null_as_empty")]
    pub cluster_user: Option<String>,
}

fn null_as_empty<'de, D: Deserializer<'de>>(given: D) -> Result<Option<String>, D::Error> {
    Ok(Some(Option::deserialize(given)?.unwrap_or_default()))
}

#[derive(Serialize, ToSchema)]
pub struct ChangedAccount {
    #[serde(flatten)]
    pub user: Account,
    /// The tokens that it had made, and that this change has revoked.
    pub revoked_tokens: Vec<Token>,
}

pub async fn all(db: &PgPool) -> Result<Vec<Account>> {
    select(db, None).await
}

pub async fn find(db: impl PgExecutor<'_>, name: &UserName) -> Result<Option<Account>> {
    Ok(select(db, Some(name)).await?.pop())
}

pub async fn get(db: impl PgExecutor<'_>, name: &UserName) -> Result<Account> {
    find(db, name).await?.ok_or_else(|| Error::NotFound(format!("there is no user named {name}")))
}

async fn select(db: impl PgExecutor<'_>, name: Option<&UserName>) -> Result<Vec<Account>> {
    let query = sqlx::query_as!(
        Account,
        r#"select id, name as "name: UserName", role as "role: Role", cluster_user, disabled, created_at,
                  source as "source: Source", confirmed_until,
                  password_hash is not null as "has_password!",
                  (select count(*) from sessions where user_id = users.id and expires_at > now()) as "session_count!"
           from users where $1::text is null or name = $1 order by name"#,
        name.map(UserName::as_str),
    );
    Ok(query.fetch_all(db).await?)
}

pub async fn create(
    db: &PgPool,
    name: &UserName,
    role: Role,
    cluster_user: Option<&str>,
    password: Option<Hashed>,
    actor: &str,
) -> Result<Account> {
    check_role(role)?;
    let cluster_user = parse_cluster_user(cluster_user.unwrap_or_default())?;
    let mut tx = db.begin().await?;
    let insert = sqlx::query!(
        "insert into users (name, role, password_hash) values ($1, $2, $3) on conflict do nothing",
        name.as_str(),
        role as Role,
        password.map(|hashed| hashed.0),
    );
    if insert.execute(&mut *tx).await?.rows_affected() == 0 {
        return Err(Error::Conflict(format!("`name`: there is already a user named {name}")));
    }
    attempts::forget(&mut *tx, name.as_str()).await?;
    audit::record(&mut *tx, actor, &format!("added the user {name} as {role}")).await?;
    if cluster_user.is_some() {
        set_cluster_user(&mut tx, name, cluster_user, actor).await?;
    }
    let user = get(&mut *tx, name).await?;
    tx.commit().await?;
    Ok(user)
}

/// A new role holds from the account's next request.
pub async fn update(
    db: &PgPool,
    name: &UserName,
    change: &AccountChange,
    actor: &str,
) -> Result<ChangedAccount> {
    change.role.map(check_role).transpose()?;
    let mut tx = db.begin().await?;
    let user = get(&mut *tx, name).await?;
    if let Some(role) = change.role.filter(|role| *role != user.role) {
        user.require_local("other role")?;
        refuse_own(name, actor)?;
        sqlx::query!("update users set role = $2 where id = $1", user.id, role as Role)
            .execute(&mut *tx)
            .await?;
        audit::record(&mut *tx, actor, &format!("changed {name} from {} to {role}", user.role)).await?;
    }
    if let Some(disabled) = change.disabled.filter(|disabled| *disabled != user.disabled) {
        refuse_own(name, actor)?;
        sqlx::query!("update users set disabled = $2 where id = $1", user.id, disabled)
            .execute(&mut *tx)
            .await?;
        end_sessions_and_links(&mut *tx, user.id, None).await?;
        let verb = if disabled { "disabled" } else { "enabled" };
        audit::record(&mut *tx, actor, &format!("{verb} the user {name}")).await?;
    }
    if let Some(cluster_user) = change.cluster_user.as_deref().map(parse_cluster_user).transpose()?
        && cluster_user != user.cluster_user.as_deref()
    {
        set_cluster_user(&mut tx, name, cluster_user, actor).await?;
    }
    let user = get(&mut *tx, name).await?;
    let role = if user.disabled { None } else { Some(user.role) };
    let revoked_tokens = revoke_tokens_and_links(&mut tx, name, role, actor).await?;
    tx.commit().await?;
    Ok(ChangedAccount { user, revoked_tokens })
}

/// None goes back to what the provider says, or else to the account's own name.
async fn set_cluster_user(
    tx: &mut PgConnection,
    name: &UserName,
    cluster_user: Option<&str>,
    actor: &str,
) -> Result<()> {
    let update = sqlx::query_scalar!(
        "update users set cluster_user = coalesce($2, provided_cluster_user) where name = $1 returning cluster_user",
        name.as_str(),
        cluster_user,
    );
    let cluster_user = update.fetch_one(&mut *tx).await?;
    record_cluster_user(tx, name, cluster_user.as_deref(), actor).await
}

pub(super) async fn record_cluster_user(
    tx: &mut PgConnection,
    name: &UserName,
    cluster_user: Option<&str>,
    actor: &str,
) -> Result<()> {
    let summary = format!("set the cluster user of {name} to {}", cluster_user.unwrap_or(name.as_str()));
    audit::record(tx, actor, &summary).await
}

/// Its case is kept, since the scheduler tells `Ann` from `ann`. None for an empty one.
pub(super) fn parse_cluster_user(text: &str) -> Result<Option<&str>> {
    let name = text.trim();
    if name.chars().count() > MAX_NAME_LENGTH || name.contains(|c: char| c.is_control() || c.is_whitespace())
    {
        return Err(Error::in_field(
            "cluster_user",
            format!("a cluster user's name is one word of up to {MAX_NAME_LENGTH} characters"),
        ));
    }
    Ok((!name.is_empty()).then_some(name))
}

/// Gives the tokens that this revokes.
pub async fn delete(db: &PgPool, name: &UserName, actor: &str) -> Result<Vec<Token>> {
    refuse_own(name, actor)?;
    let mut tx = db.begin().await?;
    let user = get(&mut *tx, name).await?;
    let revoked = remove(&mut tx, &user, actor, &format!("removed the user {name}")).await?;
    tx.commit().await?;
    Ok(revoked)
}

pub(super) async fn remove(
    tx: &mut PgConnection,
    user: &Account,
    actor: &str,
    summary: &str,
) -> Result<Vec<Token>> {
    sqlx::query!("delete from users where id = $1", user.id).execute(&mut *tx).await?;
    audit::record(&mut *tx, actor, summary).await?;
    revoke_tokens_and_links(tx, &user.name, None, actor).await
}

/// Whoever made a token or a link has seen its secret, so none may allow more than the role that is
/// left to them. Gives the tokens that this revokes.
pub(super) async fn revoke_tokens_and_links(
    tx: &mut PgConnection,
    name: &UserName,
    role: Option<Role>,
    actor: &str,
) -> Result<Vec<Token>> {
    if role != Some(Role::Admin) {
        sqlx::query!("delete from sign_in_links where maker = $1", name.as_str()).execute(&mut *tx).await?;
    }
    if role.is_none() {
        // A paused token would be passed over as expired.
        pause::resume(tx, name).await?;
    }
    tokens::revoke_beyond(tx, name, role, actor).await
}

/// Keeps the maker of a token or a link an admin until the transaction ends, so that `revoke_tokens_and_links` misses none.
pub(super) async fn lock_maker(tx: &mut PgConnection, maker: Option<&UserName>) -> Result<()> {
    let Some(maker) = maker else { return Ok(()) };
    let query = sqlx::query_scalar!(
        "select id from users where name = $1 and role = 'admin' and not disabled
         and (confirmed_until is null or confirmed_until > now()) for share",
        maker.as_str(),
    );
    let admin = query.fetch_optional(tx).await?;
    admin.map(drop).ok_or_else(|| Error::Forbidden(format!("{maker} is not an admin")))
}

/// Whoever knew the old password is signed out, but for the session that sets the new one.
pub async fn set_password(
    db: &PgPool,
    name: &UserName,
    password: Hashed,
    kept_session: Option<i64>,
    actor: &str,
) -> Result<()> {
    let mut tx = db.begin().await?;
    let user = get(&mut *tx, name).await?;
    user.require_local("password")?;
    attempts::forget(&mut *tx, name.as_str()).await?;
    let update = sqlx::query!(
        "with spent as (update sessions set may_reset_until = null where id = $3)
         update users set password_hash = $2 where id = $1",
        user.id,
        password.0,
        kept_session,
    );
    update.execute(&mut *tx).await?;
    end_sessions_and_links(&mut *tx, user.id, kept_session).await?;
    audit::record(&mut *tx, actor, &format!("set the password of {name}")).await?;
    Ok(tx.commit().await?)
}

/// Ends an account's sessions and voids its links.
pub async fn sign_out(db: &PgPool, name: &UserName, kept_session: Option<i64>, actor: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    let user = get(&mut *tx, name).await?;
    end_sessions_and_links(&mut *tx, user.id, kept_session).await?;
    audit::record(&mut *tx, actor, &format!("ended the sessions of {name}")).await?;
    Ok(tx.commit().await?)
}

/// The account's id, if it may sign in and this is its password.
pub async fn check_password(db: &PgPool, name: &UserName, password: String) -> Result<Option<i64>> {
    let query =
        sqlx::query!("select id, password_hash from users where name = $1 and not disabled", name.as_str());
    let (id, stored) = query.fetch_optional(db).await?.map(|user| (user.id, user.password_hash)).unzip();
    Ok(if password::matches(password, stored.flatten()).await? { id } else { None })
}

pub(super) async fn end_sessions_and_links(
    db: impl PgExecutor<'_>,
    user_id: i64,
    kept_session: Option<i64>,
) -> Result<()> {
    let delete = sqlx::query!(
        "with voided as (delete from sign_in_links where user_id = $1)
         delete from sessions where user_id = $1 and id is distinct from $2",
        user_id,
        kept_session,
    );
    delete.execute(db).await?;
    Ok(())
}

pub fn check_role(role: Role) -> Result<()> {
    if Role::OF_ACCOUNTS.contains(&role) {
        return Ok(());
    }
    Err(Error::BadInput(format!("the role {role} is for tokens; a user is owner, viewer, staff or admin")))
}

/// Keeps the last admin from locking everyone out by a slip.
fn refuse_own(name: &UserName, actor: &str) -> Result<()> {
    if name.as_str() != actor {
        return Ok(());
    }
    Err(Error::Conflict("only another admin can demote, disable or remove your own account".into()))
}
