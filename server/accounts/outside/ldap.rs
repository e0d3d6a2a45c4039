//! An LDAP directory: it checks a password, and says which groups someone is in.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use ldap3::{Ldap, LdapConnAsync, LdapConnSettings, Scope, SearchEntry, ldap_escape};
use rustls::{ClientConfig, RootCertStore};
use url::Url;

use super::groups::Groups;
use super::{Answer, Identity, Standing, TIMEOUT, is_loopback};
use crate::accounts::users::UserName;
use crate::accounts::{Role, Secret};
use crate::base::certificates;

const NO_SUCH_OBJECT: u32 = 32;
/// How directories refuse a wrong password, a locked account, and one that has no password.
const REFUSALS: [u32; 5] = [19, 48, 49, 50, 53];

#[derive(clap::Args)]
pub struct LdapArgs {
    /// The directory that checks passwords, and its replicas; beyond loopback, ldap:// uses StartTLS
    #[arg(long, env = "RAPSHEET_LDAP_URL", value_name = "URL", value_delimiter = ',', value_parser = parse_url,
          requires = "ldap_user_base", conflicts_with = "oidc_issuer")]
    ldap_url: Vec<Url>,
    /// The DN under which people are found
    #[arg(long, env = "RAPSHEET_LDAP_USER_BASE", value_name = "DN", requires = "ldap_url")]
    ldap_user_base: Option<String>,
    /// What else must hold of their entry
    #[arg(long, env = "RAPSHEET_LDAP_USER_FILTER", value_name = "FILTER", default_value = "(objectClass=*)")]
    ldap_user_filter: String,
    /// The attribute that holds the name with which they sign in
    #[arg(long, env = "RAPSHEET_LDAP_NAME_ATTRIBUTE", value_name = "NAME", default_value = "uid")]
    ldap_name_attribute: String,
    /// The attribute that holds their name on the cluster [default: the same]
    #[arg(long, env = "RAPSHEET_LDAP_CLUSTER_USER_ATTRIBUTE", value_name = "NAME", requires = "ldap_url")]
    ldap_cluster_user_attribute: Option<String>,
    /// The account with which to search [default: search anonymously]
    #[arg(long, env = "RAPSHEET_LDAP_BIND_DN", value_name = "DN", requires = "ldap_url")]
    ldap_bind_dn: Option<String>,
    /// A file that holds its password [default: the variable RAPSHEET_LDAP_PASSWORD holds it]
    #[arg(long, env = "RAPSHEET_LDAP_PASSWORD_FILE", value_name = "FILE", requires = "ldap_bind_dn")]
    ldap_password_file: Option<PathBuf>,
    /// Trust the PEM certificates in this file instead of the system's, and use TLS on loopback too
    #[arg(long, env = "RAPSHEET_LDAP_CA_FILE", value_name = "FILE", requires = "ldap_url")]
    ldap_ca_file: Option<PathBuf>,
}

fn parse_url(text: &str) -> Result<Url, &'static str> {
    let is_plain = |url: &Url| url.has_host() && url.password().is_none() && url.path().len() <= 1;
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "ldap" | "ldaps"));
    url.filter(is_plain).ok_or("give an address such as ldaps://ldap.example.org, with no path or password")
}

pub struct Directory {
    urls: Vec<Url>,
    /// None for the system's certificates.
    tls: Option<Arc<ClientConfig>>,
    searcher: Option<(String, Secret)>,
    base: String,
    filter: String,
    name_attribute: String,
    cluster_user_attribute: String,
    groups: Groups,
}

impl LdapArgs {
    pub(super) fn directory(self, groups: &Groups) -> Result<Option<Directory>> {
        let Some(base) = self.ldap_user_base else { return Ok(None) };
        let (filter, name_attribute) = (self.ldap_user_filter, self.ldap_name_attribute);
        ensure!(
            filter.starts_with('(') && ldap3::parse_filter(&filter).is_ok(),
            "--ldap-user-filter is no LDAP filter, such as (objectClass=posixAccount)"
        );
        let cluster_user_attribute = self.ldap_cluster_user_attribute.unwrap_or(name_attribute.clone());
        for attribute in [&name_attribute, &cluster_user_attribute] {
            let is_name =
                !attribute.is_empty() && attribute.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
            ensure!(is_name, "{attribute:?} is not the name of an LDAP attribute");
        }
        for (group, _) in groups.ranked() {
            ensure!(
                group.contains('='),
                "give the group's whole DN, as in cn={group},ou=groups,dc=example,dc=org"
            );
        }
        let password = || {
            Secret::configured(self.ldap_password_file.as_deref(), "RAPSHEET_LDAP_PASSWORD")?
                .context("--ldap-bind-dn needs RAPSHEET_LDAP_PASSWORD or --ldap-password-file")
        };
        Ok(Some(Directory {
            urls: self.ldap_url,
            tls: self.ldap_ca_file.as_deref().map(trusting).transpose()?,
            searcher: self.ldap_bind_dn.map(|dn| password().map(|password| (dn, password))).transpose()?,
            base,
            filter,
            name_attribute,
            cluster_user_attribute,
            groups: groups.clone(),
        }))
    }
}

fn trusting(ca_file: &Path) -> Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates::read(ca_file)?);
    let config = ClientConfig::builder_with_provider(certificates::cryptography()?)
        .with_safe_default_protocol_versions()?;
    Ok(Arc::new(config.with_root_certificates(roots).with_no_client_auth()))
}

impl Directory {
    /// None if the name or the password is wrong.
    pub async fn sign_in(&self, typed: &UserName, password: &str) -> Result<Option<Identity>> {
        // A directory takes an empty password for an anonymous bind, which succeeds.
        if password.is_empty() || password.contains('\0') {
            return Ok(None);
        }
        let mut ldap = self.connect().await?;
        let Some((name, entry)) = self.find(&mut ldap, typed).await? else { return Ok(None) };
        // Before their own bind, so that a sign-in sees the same groups as a later check.
        let standing = self.standing(&mut ldap, &entry).await?;
        let bound = ldap.with_timeout(TIMEOUT).simple_bind(&entry.dn, password).await?;
        if REFUSALS.contains(&bound.rc) {
            return Ok(None);
        }
        bound.success().context("cannot check a password")?;
        Ok(Some(Identity { subject: name.to_string(), name, standing, refresh_token: None }))
    }

    pub(super) async fn ask_again(&self, name: &UserName) -> Result<Answer> {
        let mut ldap = self.connect().await?;
        Ok(Answer::Says(match self.find(&mut ldap, name).await? {
            Some((found, entry)) if found == *name => self.standing(&mut ldap, &entry).await?,
            _ => None,
        }))
    }

    /// To the first replica that answers.
    async fn connect(&self) -> Result<Ldap> {
        let mut failures = Vec::new();
        for url in &self.urls {
            match self.connect_to(url).await {
                Ok(ldap) => return Ok(ldap),
                Err(error) => failures.push(format!("{url}: {error:#}")),
            }
        }
        Err(anyhow!(failures.join("; ")))
    }

    async fn connect_to(&self, url: &Url) -> Result<Ldap> {
        let mut settings = LdapConnSettings::new().set_conn_timeout(TIMEOUT).set_starttls(!is_loopback(url));
        if let Some(tls) = &self.tls {
            settings = settings.set_config(tls.clone()).set_starttls(true);
        }
        let (connection, mut ldap) = LdapConnAsync::from_url_with_settings(settings, url).await?;
        tokio::spawn(connection.drive());
        if let Some((dn, password)) = &self.searcher {
            let bound = ldap.with_timeout(TIMEOUT).simple_bind(dn, password.reveal()).await?;
            bound.success().with_context(|| format!("cannot bind as {dn}"))?;
        }
        Ok(ldap)
    }

    /// The entry that has this name and is not locked, with the name of its account.
    async fn find(&self, ldap: &mut Ldap, name: &UserName) -> Result<Option<(UserName, SearchEntry)>> {
        let filter = format!("(&{}({}={}))", self.filter, self.name_attribute, ldap_escape(name.as_str()));
        let own = [self.name_attribute.as_str(), self.cluster_user_attribute.as_str()];
        let usual =
            ["uid", "gidNumber", "memberOf", "nsAccountLock", "pwdAccountLockedTime", "userAccountControl"];
        let wanted: Vec<_> = own.into_iter().chain(usual).collect();
        let found = ldap.with_timeout(TIMEOUT).search(&self.base, Scope::Subtree, &filter, wanted).await?;
        let (entries, _) = found.success().with_context(|| format!("cannot search {}", self.base))?;
        let Ok(entry) = entries.into_iter().map(SearchEntry::construct).at_most_one() else {
            bail!("several entries have the name {name}; narrow --ldap-user-base or --ldap-user-filter");
        };
        let Some(entry) = entry.filter(|entry| !is_locked(entry)) else { return Ok(None) };
        // A directory also matches other spellings, each of which would have tries of its own at the password.
        let is_exact =
            values(&entry, &self.name_attribute).any(|value| value.to_lowercase() == name.as_str());
        let account = main_value(&entry, &self.name_attribute).and_then(|value| value.parse().ok());
        Ok(if is_exact { account.map(|account| (account, entry)) } else { None })
    }

    async fn standing(&self, ldap: &mut Ldap, entry: &SearchEntry) -> Result<Option<Standing>> {
        let role = self.highest_role(ldap, entry).await?;
        Ok(self.groups.standing(role, main_value(entry, &self.cluster_user_attribute)))
    }

    async fn highest_role(&self, ldap: &mut Ldap, entry: &SearchEntry) -> Result<Option<Role>> {
        let terms = [("member", entry.dn.as_str()), ("uniqueMember", entry.dn.as_str())]
            .into_iter()
            .chain(values(entry, "uid").map(|uid| ("memberUid", uid)))
            .chain(values(entry, "gidNumber").map(|primary| ("gidNumber", primary)));
        let holds_them =
            terms.map(|(attribute, value)| format!("({attribute}={})", ldap_escape(value))).join("");
        let filter = format!("(|{holds_them})");
        for (group, role) in self.groups.ranked() {
            if values(entry, "memberOf").any(|dn| dn.eq_ignore_ascii_case(group)) {
                return Ok(Some(role));
            }
            let found = ldap.with_timeout(TIMEOUT).search(group, Scope::Base, &filter, vec!["1.1"]).await?;
            if found.1.rc == NO_SUCH_OBJECT {
                tracing::warn!("the LDAP directory shows no group {group}");
            } else if !found.success().with_context(|| format!("cannot read the group {group}"))?.0.is_empty()
            {
                return Ok(Some(role));
            }
        }
        Ok(None)
    }
}

fn values<'a>(entry: &'a SearchEntry, attribute: &str) -> std::vec::IntoIter<&'a str> {
    let named = entry.attrs.iter().filter(|(name, _)| name.eq_ignore_ascii_case(attribute));
    named.flat_map(|(_, values)| values).map(String::as_str).collect_vec().into_iter()
}

/// Of several, the one that names the entry, else the least: always the same, so an alias is no second account.
fn main_value<'a>(entry: &'a SearchEntry, attribute: &str) -> Option<&'a str> {
    let dn = entry.dn.to_lowercase();
    values(entry, attribute)
        .min_by_key(|value| (!dn.starts_with(&format!("{attribute}={value},").to_lowercase()), *value))
}

/// Whether an admin has locked it, as 389 DS and FreeIPA, OpenLDAP, and Active Directory note that.
fn is_locked(entry: &SearchEntry) -> bool {
    values(entry, "nsAccountLock").any(|lock| lock.eq_ignore_ascii_case("true"))
        || values(entry, "pwdAccountLockedTime").any(|time| time == "000001010000Z")
        || values(entry, "userAccountControl")
            .any(|flags| flags.parse::<u32>().is_ok_and(|flags| flags & 2 != 0))
}
