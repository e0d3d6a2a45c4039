//! Accounts that the centre's own LDAP directory or OIDC provider vouches for.
//!
//! They have no password or link here. The provider gives their role when they sign in, and is asked
//! again for as long as a session or a token depends on it.

mod claims;
mod groups;
pub mod ldap;
pub mod oidc;
pub mod pause;
pub mod recheck;
mod store;

use std::net::IpAddr;
use std::time::Duration;

use anyhow::ensure;
use serde::Serialize;
pub use store::admit;
use url::Url;
use utoipa::ToSchema;

use crate::accounts::Role;
use crate::accounts::users::UserName;

/// How long a provider may take to answer.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Who says what an account may do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema, sqlx::Type)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
#[schema(as = AccountSource)]
pub enum Source {
    /// An admin
    Local,
    /// The groups in the LDAP directory
    Ldap,
    /// The groups that the OIDC provider names
    Oidc,
}

impl Source {
    /// Also the actor in the audit trail, where a name with a space is no account's.
    pub fn label(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Ldap => "LDAP directory",
            Self::Oidc => "OIDC provider",
        }
    }

    pub fn is_local(self) -> bool {
        self == Self::Local
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sign-in through LDAP or OIDC")]
pub struct ProviderArgs {
    #[command(flatten)]
    ldap: ldap::LdapArgs,
    #[command(flatten)]
    oidc: oidc::OidcArgs,
    #[command(flatten)]
    groups: groups::Groups,
    /// How often to ask again for the groups of those who are signed in or have made tokens
    #[arg(long, env = "RAPSHEET_GROUP_RECHECK", default_value = "5m", value_name = "TIME",
          value_parser = humantime::parse_duration)]
    group_recheck: Duration,
    /// How long they keep their role while the directory or the provider does not answer
    #[arg(long, env = "RAPSHEET_GROUP_GRACE", default_value = "12h", value_name = "TIME",
          value_parser = humantime::parse_duration)]
    group_grace: Duration,
}

pub struct Provider {
    pub protocol: Protocol,
    recheck: Duration,
    grace: Duration,
}

#[allow(clippy::large_enum_variant, reason = "there is one value in a process")]
pub enum Protocol {
    Ldap(ldap::Directory),
    Oidc(oidc::Issuer),
}

/// Someone who has just proved to the provider who they are.
pub struct Identity {
    name: UserName,
    subject: String,
    /// None if their groups give them no role.
    standing: Option<Standing>,
    refresh_token: Option<String>,
}

/// What the provider gives someone.
struct Standing {
    role: Role,
    cluster_user: Option<String>,
}

/// What the provider says when it is asked again.
enum Answer {
    /// None if they are gone, or their groups give them no role.
    Says(Option<Standing>),
    /// It says no more until they sign in again. They may be gone, or only have signed out there.
    SignInAgain,
}

impl ProviderArgs {
    /// Reads the secrets and certificates. The provider is not called, so its outage stops no start.
    pub fn provider(self) -> anyhow::Result<Option<Provider>> {
        let Self { ldap, oidc, groups, group_recheck: recheck, group_grace: grace } = self;
        let protocol = match (ldap.directory(&groups)?, oidc.issuer(&groups)?) {
            (Some(directory), _) => Protocol::Ldap(directory),
            (_, Some(issuer)) => Protocol::Oidc(issuer),
            (None, None) => {
                ensure!(groups.is_empty(), "groups give roles only with --ldap-url or --oidc-issuer");
                return Ok(None);
            }
        };
        ensure!(!groups.is_empty(), "nobody could sign in: give groups a role, as with --staff-group");
        let day = Duration::from_secs(86_400);
        ensure!((Duration::from_secs(1)..=day).contains(&recheck), "--group-recheck is from 1s to 1d");
        ensure!(
            (2 * recheck..=30 * day).contains(&grace),
            "--group-grace is from twice --group-recheck to 30d"
        );
        Ok(Some(Provider { protocol, recheck, grace }))
    }
}

impl Provider {
    pub fn source(&self) -> Source {
        match self.protocol {
            Protocol::Ldap(_) => Source::Ldap,
            Protocol::Oidc(_) => Source::Oidc,
        }
    }
}

/// Whether what is sent to this address stays on the machine.
pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_this_machine_is_loopback() {
        for (url, expected) in [
            ("ldap://127.0.0.1:389", true),
            ("ldap://LocalHost", true),
            ("http://[::1]/", true),
            ("ldap://127.0.0.1.example.org", false),
            ("ldap://localhost@example.org", false),
            ("http://localhost.example.org", false),
            ("http://0.0.0.0", false),
            ("ldap://192.0.2.1", false),
        ] {
            assert_eq!(super::is_loopback(&url.parse().unwrap()), expected, "{url}");
        }
    }
}
