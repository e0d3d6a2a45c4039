//! What a reverse proxy says of a request, believed only from the addresses that the site names.

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::HeaderName;
use axum::http::request::Parts;
use ipnet::IpNet;
use itertools::Itertools;
use sqlx::PgPool;

use crate::accounts::users::{Account, UserName};
use crate::accounts::{Role, users};
use crate::base::error::{Error, Result};
use crate::web::app::App;

#[derive(clap::Args)]
#[command(next_help_heading = "Access")]
pub struct ProxyArgs {
    /// Addresses or networks of reverse proxies, whose X-Forwarded-For is believed
    #[arg(long, env = "RAPSHEET_TRUSTED_PROXY", value_name = "ADDR", value_delimiter = ',',
          value_parser = network)]
    trusted_proxy: Vec<IpNet>,
    /// The header in which a trusted proxy names the user whom it has signed in
    #[arg(long, env = "RAPSHEET_PROXY_USER_HEADER", value_name = "NAME", requires = "trusted_proxy")]
    proxy_user_header: Option<HeaderName>,
    /// Give an account of this role to anyone whom the proxy names [default: refuse strangers]
    #[arg(long, env = "RAPSHEET_PROXY_DEFAULT_ROLE", value_name = "ROLE", requires = "proxy_user_header")]
    proxy_default_role: Option<Role>,
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    let parsed = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    parsed.map_err(|_| "give an address such as 127.0.0.1, or a network such as 10.1.0.0/16")
}

impl ProxyArgs {
    pub fn check(&self) -> Result<()> {
        self.proxy_default_role.map_or(Ok(()), users::check_role)
    }

    pub fn names_users(&self) -> bool {
        self.proxy_user_header.is_some()
    }

    /// The account that a trusted proxy vouches for, if it names one.
    pub async fn user(&self, parts: &Parts, db: &PgPool) -> Result<Option<Account>> {
        let Some(name) = self.named_user(parts)? else { return Ok(None) };
        let user = match (users::find(db, &name).await?, self.proxy_default_role) {
            (Some(user), _) => user,
            (None, Some(role)) => match users::create(db, &name, role, None, None, "trusted proxy").await {
                // Another request of the same browser came first.
                Err(Error::Conflict(_)) => users::get(db, &name).await?,
                created => created?,
            },
            (None, None) => {
                return Err(Error::Forbidden(format!("{name} has no account here; ask an admin for one")));
            }
        };
        if user.disabled {
            return Err(Error::Forbidden(format!("the account {name} is disabled")));
        }
        Ok(Some(user))
    }

    fn named_user(&self, parts: &Parts) -> Result<Option<UserName>> {
        let Some(header) = &self.proxy_user_header else { return Ok(None) };
        if !self.trusts(peer(parts)) {
            return Ok(None);
        }
        let refusal =
            |why: String| Error::Forbidden(format!("the proxy's header {header} is unusable: {why}"));
        // Two values mean that the proxy passed on one that the client made up.
        let value = parts.headers.get_all(header).iter().at_most_one();
        let value = value.map_err(|_| refusal("it came twice".into()))?.filter(|value| !value.is_empty());
        let name = value.map(|value| String::from_utf8_lossy(value.as_bytes()).parse());
        name.transpose().map_err(|error: Error| refusal(error.to_string()))
    }

    fn trusts(&self, address: IpAddr) -> bool {
        self.trusted_proxy.iter().any(|network| network.contains(&address))
    }
}

/// Where a request comes from: the nearest hop that is not a trusted proxy.
pub struct ClientAddress(pub IpAddr);

impl FromRequestParts<App> for ClientAddress {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Infallible> {
        let lists = parts.headers.get_all("x-forwarded-for").iter();
        let hops = lists.flat_map(|list| list.to_str().unwrap_or_default().split(','));
        let mut nearest_first = hops.rev().map_while(|hop| hop.trim().parse::<IpAddr>().ok());
        let mut address = peer(parts);
        while app.auth.proxy.trusts(address)
            && let Some(hop) = nearest_first.next()
        {
            address = hop.to_canonical();
        }
        Ok(Self(address))
    }
}

fn peer(parts: &Parts) -> IpAddr {
    let peer = parts.extensions.get::<ConnectInfo<SocketAddr>>();
    peer.map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.ip().to_canonical())
}
