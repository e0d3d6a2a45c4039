//! Reads someone's names and groups from what an OIDC provider says of them.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Standing;
use super::groups::Groups;
use crate::accounts::users::UserName;

#[derive(clap::Args)]
pub struct ClaimArgs {
    /// The claim that names a new account
    #[arg(
        long,
        env = "RAPSHEET_OIDC_NAME_CLAIM",
        value_name = "CLAIM",
        default_value = "preferred_username"
    )]
    oidc_name_claim: String,
    /// The claim that holds their name on the cluster; people must not be able to change it
    #[arg(long, env = "RAPSHEET_OIDC_CLUSTER_USER_CLAIM", value_name = "CLAIM", requires = "oidc_issuer")]
    oidc_cluster_user_claim: Option<String>,
    /// That claim is NAME@DOMAIN; someone from another domain has no name on the cluster
    #[arg(
        long,
        env = "RAPSHEET_OIDC_CLUSTER_USER_DOMAIN",
        value_name = "DOMAIN",
        requires = "oidc_cluster_user_claim"
    )]
    oidc_cluster_user_domain: Option<String>,
    /// The claim that lists their groups; a dot leads into an object, as in realm_access.roles
    #[arg(long, env = "RAPSHEET_OIDC_GROUPS_CLAIM", value_name = "CLAIM", default_value = "groups")]
    oidc_groups_claim: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Claims {
    #[serde(flatten)]
    all: Map<String, Value>,
}

impl openidconnect::AdditionalClaims for Claims {}

impl Claims {
    /// The standard claims too, so that a setting can name any.
    pub fn of(verified: &impl Serialize) -> Result<Self> {
        Ok(serde_json::from_value(serde_json::to_value(verified)?)?)
    }

    pub fn subject(&self) -> &str {
        self.text("sub").unwrap_or_default()
    }

    pub fn fill_from(&mut self, more: Self) {
        for (name, value) in more.all {
            self.all.entry(name).or_insert(value);
        }
    }

    /// A claim's own name may hold dots, as a URL does.
    fn get(&self, name: &str) -> Option<&Value> {
        self.all.get(name).or_else(|| {
            let mut path = name.split('.');
            let top = self.all.get(path.next()?)?;
            path.try_fold(top, |value, key| value.get(key))
        })
    }

    /// Providers give a list of one as a string, and the other way round.
    fn list(&self, name: &str) -> Vec<&str> {
        match self.get(name) {
            Some(Value::Array(values)) => values.iter().filter_map(Value::as_str).collect(),
            value => value.and_then(Value::as_str).into_iter().collect(),
        }
    }

    fn text(&self, name: &str) -> Option<&str> {
        // Anyone can type anyone's address into a profile.
        if name == "email" && self.get("email_verified") != Some(&Value::Bool(true)) {
            return None;
        }
        if let [only] = self.list(name)[..] { Some(only) } else { None }
    }
}

impl ClaimArgs {
    pub fn check(&self, groups: &Groups) -> Result<()> {
        ensure!(
            self.oidc_cluster_user_claim.is_some() || !groups.admit_owners(),
            "owners need --oidc-cluster-user-claim: name a claim that holds their name on the cluster, \
             and that they cannot change themselves"
        );
        Ok(())
    }

    pub fn are_all_in(&self, claims: &Claims) -> bool {
        let mut names = self.oidc_cluster_user_claim.iter().chain([&self.oidc_name_claim]);
        names.all(|name| claims.text(name).is_some()) && claims.get(&self.oidc_groups_claim).is_some()
    }

    pub fn name(&self, claims: &Claims) -> Result<UserName> {
        let claim = &self.oidc_name_claim;
        let name = claims.text(claim).with_context(|| {
            format!("the claim {claim} is missing or not verified; see --oidc-name-claim and --oidc-scopes")
        })?;
        name.parse().with_context(|| format!("the claim {claim} is {name:?}; see --oidc-name-claim"))
    }

    pub(super) fn standing(&self, claims: &Claims, groups: &Groups) -> Option<Standing> {
        let theirs = claims.list(&self.oidc_groups_claim);
        let highest = groups.ranked().into_iter().find(|(group, _)| theirs.contains(group));
        let standing = groups.standing(highest.map(|(_, role)| role), self.cluster_user(claims));
        if standing.is_none() {
            let (subject, cluster_user) = (claims.subject(), self.cluster_user(claims));
            tracing::info!(subject, groups = ?theirs, cluster_user, "the OIDC provider's claims give no role");
        }
        standing
    }

    fn cluster_user<'a>(&self, claims: &'a Claims) -> Option<&'a str> {
        let name = claims.text(self.oidc_cluster_user_claim.as_ref()?)?;
        let Some(own_domain) = &self.oidc_cluster_user_domain else { return Some(name) };
        let (name, domain) = name.split_once('@')?;
        domain.eq_ignore_ascii_case(own_domain).then_some(name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_cluster_user_comes_only_from_a_claim_that_is_sure() {
        let check = |claim: &str, domain: Option<&str>, claims: Value, expected: Option<&str>| {
            let args = ClaimArgs {
                oidc_name_claim: String::new(),
                oidc_groups_claim: String::new(),
                oidc_cluster_user_claim: Some(claim.into()),
                oidc_cluster_user_domain: domain.map(String::from),
            };
            assert_eq!(args.cluster_user(&Claims::of(&claims).unwrap()), expected, "{claims}");
        };
        let domain = Some("example.org");
        check("uid", None, json!({"uid": ["Ab12"]}), Some("Ab12"));
        check("uid", None, json!({"uid": ["u1", "u2"]}), None);
        check("unix.name", None, json!({"unix": {"name": "u1"}}), Some("u1"));
        check("https://example.org/uid", None, json!({"https://example.org/uid": "u1"}), Some("u1"));
        check("eppn", domain, json!({"eppn": "u1@Example.org"}), Some("u1"));
        for foreign in ["u1", "u1@example.com", "u1@sub.example.org", "u1@example.com@example.org"] {
            check("eppn", domain, json!({"eppn": foreign}), None);
        }
        check("email", domain, json!({"email": "u1@example.org", "email_verified": true}), Some("u1"));
        check("email", domain, json!({"email": "u1@example.org", "email_verified": false}), None);
        check("email", domain, json!({"email": "u1@example.org"}), None);
    }
}
