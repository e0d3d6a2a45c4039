//! The sender of a request, known by a token, a MUNGE credential, a trusted proxy's header or a session.

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use rapsheet_ingest::job::ClusterName;

use super::cookie;
use crate::accounts::sessions::SignedIn;
use crate::accounts::users::UserName;
use crate::accounts::{Role, Secret, sessions, tokens};
use crate::base::error::{Error, Result};
use crate::dashboard::owner::{Owner, Reach};
use crate::web::app::App;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Permission {
    /// Write jobs, logs, and `fault`, `drained` and `returned` events.
    Upload,
    /// Read the exclude list and a cluster's time zone.
    ReadExclude,
    /// Read everything but whole logs.
    Read,
    ReadLogs,
    /// Record any event, notes and corrections.
    Record,
    /// Manage users, tokens, clusters and deliveries.
    Manage,
}

#[derive(Debug, Clone)]
pub struct Caller {
    /// What is recorded with what they do: a user's name, or `token NAME`, which no user can have.
    pub name: String,
    pub role: Role,
    /// The only cluster that the token or credential is good for.
    pub cluster: Option<ClusterName>,
    /// The only user of a cluster whose runs an `upload` token writes, or an `owner` reads.
    pub user: Option<String>,
    /// The account that answers for it: a person's own, or that of a token's maker.
    pub account: Option<UserName>,
    /// An account, not a token.
    pub is_person: bool,
    /// None for a token, and for someone whom a proxy signed in.
    pub session: Option<SignedIn>,
}

impl Caller {
    pub fn may(&self, permission: Permission) -> bool {
        match permission {
            Permission::Upload => matches!(self.role, Role::Upload | Role::Staff | Role::Admin),
            Permission::ReadExclude => true,
            Permission::Read => matches!(self.role, Role::Viewer | Role::Staff | Role::Admin),
            Permission::ReadLogs | Permission::Record => matches!(self.role, Role::Staff | Role::Admin),
            Permission::Manage => self.role == Role::Admin,
        }
    }

    pub fn require(&self, permission: Permission) -> Result<()> {
        if self.may(permission) {
            return Ok(());
        }
        Err(Error::Forbidden(format!("the role {} may not do this", self.role)))
    }

    /// For a route that an `upload` or `owner` token may use: only those can be tied to a cluster.
    pub fn require_on(&self, permission: Permission, cluster: &str) -> Result<()> {
        self.require(permission)?;
        match &self.cluster {
            Some(tied) if !tied.is(cluster) => {
                Err(Error::Forbidden(format!("this token is only for the cluster {tied}")))
            }
            _ => Ok(()),
        }
    }

    /// The runs that they may read: an owner's own, or with this permission all.
    pub fn reach(&self, permission: Permission) -> Result<Reach> {
        match (self.role, &self.user) {
            (Role::Owner, Some(user)) => {
                Ok(Reach::Own(Owner { user: user.clone(), cluster: self.cluster.clone() }))
            }
            _ => self.require(permission).map(|()| Reach::All),
        }
    }

    /// Requires `Manage`, and gives the name to record with a change.
    pub fn as_admin(&self) -> Result<&str> {
        self.require(Permission::Manage).map(|()| self.name.as_str())
    }

    fn new(name: String, role: Role) -> Self {
        Self { name, role, cluster: None, user: None, account: None, is_person: false, session: None }
    }

    fn person(name: UserName, role: Role, cluster_user: Option<String>) -> Self {
        let user = (role == Role::Owner).then(|| cluster_user.unwrap_or_else(|| name.to_string()));
        Self { is_person: true, user, account: Some(name.clone()), ..Self::new(name.to_string(), role) }
    }

    async fn by_token(parts: &Parts, app: &App) -> Result<Option<Self>> {
        let Some(secret) = authorization(parts, "bearer").map(Secret::presented) else { return Ok(None) };
        if app.auth.admin_token.is_some_and(|hash| hash == secret.hash()) {
            return Ok(Some(Self::new("admin token".into(), Role::Admin)));
        }
        let Some(grant) = tokens::check(&app.db, &secret).await? else { return Ok(None) };
        let cluster = grant.cluster.map(ClusterName::try_from).transpose().map_err(anyhow::Error::from)?;
        Ok(Some(Self {
            cluster,
            user: grant.user_name,
            account: grant.maker,
            ..Self::new(format!("token {}", grant.name), grant.role)
        }))
    }

    async fn by_munge(credential: &str, app: &App) -> Result<Self> {
        let (user, cluster) = app.munge.check(&app.db, &app.address, credential).await?;
        Ok(Self {
            cluster: Some(cluster),
            user: Some(user.clone()),
            ..Self::new(format!("munge {user}"), Role::Owner)
        })
    }

    async fn by_browser(parts: &Parts, app: &App) -> Result<Option<Self>> {
        if let Some(user) = app.auth.proxy.user(parts, &app.db).await? {
            return Ok(Some(Self::person(user.name, user.role, user.cluster_user)));
        }
        let Some(secret) = cookie::read(&parts.headers) else { return Ok(None) };
        Ok(sessions::check(&app.db, &secret).await?.map(|session| {
            let caller = Self::person(session.name.clone(), session.role, session.cluster_user.clone());
            Self { session: Some(session), ..caller }
        }))
    }
}

impl FromRequestParts<App> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        if let Some(known) = parts.extensions.get::<Self>() {
            return Ok(known.clone());
        }
        let caller = if let Some(credential) = authorization(parts, "munge") {
            Self::by_munge(credential, app).await?
        } else if let Some(caller) = Self::by_token(parts, app).await? {
            caller
        } else {
            Self::by_browser(parts, app).await?.ok_or(Error::Unauthenticated)?
        };
        parts.extensions.insert(caller.clone());
        Ok(caller)
    }
}

fn authorization<'a>(parts: &'a Parts, wanted: &str) -> Option<&'a str> {
    let (scheme, proof) = parts.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case(wanted).then(|| proof.trim())
}
