//! What a reverse proxy says of a request, believed only from the addresses that the site names, and with its secret.

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::ensure;
use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::HeaderName;
use axum::http::request::Parts;
use ipnet::IpNet;
use itertools::Itertools;
use sqlx::PgPool;

use crate::accounts::users::{Account, UserName};
use crate::accounts::{Role, Secret, users};
use crate::base::error::{Error, Result};
use crate::web::app::App;

const SECRET_HEADER: &str = "X-Rapsheet-Proxy-Secret";
const MIN_SECRET_LENGTH: usize = 32;

#[derive(clap::Args)]
#[command(next_help_heading = "Access")]
pub struct ProxyArgs {
    /// Addresses or networks of reverse proxies, whose X-Forwarded-For is believed
    #[arg(long, env = "RAPSHEET_TRUSTED_PROXY", value_name = "ADDR", value_delimiter = ',',
          value_parser = network)]
    trusted_proxy: Vec<IpNet>,
    /// A file with the secret that they send as X-Rapsheet-Proxy-Secret [default: the variable RAPSHEET_PROXY_SECRET holds it]
    #[arg(long, env = "RAPSHEET_PROXY_SECRET_FILE", value_name = "FILE", requires = "trusted_proxy")]
    proxy_secret_file: Option<PathBuf>,
    /// The header in which a trusted proxy names the user whom it has signed in; it needs the secret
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

pub struct Proxy {
    args: ProxyArgs,
    /// Its hash, which compares in constant time.
    secret: Option<blake3::Hash>,
}

impl Proxy {
    pub fn new(args: ProxyArgs) -> anyhow::Result<Self> {
        args.proxy_default_role.map_or(Ok(()), users::check_role)?;
        let secret = Secret::configured(args.proxy_secret_file.as_deref(), "RAPSHEET_PROXY_SECRET")?;
        ensure!(
            secret.is_some() || args.proxy_user_header.is_none(),
            "--proxy-user-header needs a secret, or anyone who can connect from the proxy's address could \
             claim any name. Make one with `openssl rand -hex 32`, give it in --proxy-secret-file or \
             RAPSHEET_PROXY_SECRET, and have the proxy send it in the header {SECRET_HEADER}"
        );
        let secret = secret.as_ref().map(|secret| secret.reveal().trim());
        ensure!(
            secret.is_none_or(|secret| secret.len() >= MIN_SECRET_LENGTH),
            "the proxy's secret needs at least {MIN_SECRET_LENGTH} characters"
        );
        Ok(Self { secret: secret.map(|secret| blake3::hash(secret.as_bytes())), args })
    }

    pub fn names_users(&self) -> bool {
        self.args.proxy_user_header.is_some()
    }

    /// The account that a trusted proxy vouches for, if it names one.
    pub async fn user(&self, parts: &Parts, db: &PgPool) -> Result<Option<Account>> {
        let Some(name) = self.named_user(parts)? else { return Ok(None) };
        let user = match (users::find(db, &name).await?, self.args.proxy_default_role) {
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
        if !user.source.is_local() {
            return Err(Error::Forbidden(format!("{name} signs in through the {}", user.source.label())));
        }
        Ok(Some(user))
    }

    fn named_user(&self, parts: &Parts) -> Result<Option<UserName>> {
        let Some(header) = &self.args.proxy_user_header else { return Ok(None) };
        if !self.trusts(peer(parts)) || !parts.headers.contains_key(header) {
            return Ok(None);
        }
        if !self.is_proven(parts) {
            tracing::warn!("ignoring the header {header}, which came without the right {SECRET_HEADER}");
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

    /// Whether the request holds the secret, if there is one.
    fn is_proven(&self, parts: &Parts) -> bool {
        let sent = parts.headers.get(SECRET_HEADER).map(|value| blake3::hash(value.as_bytes()));
        self.secret.is_none() || sent == self.secret
    }

    fn trusts(&self, address: IpAddr) -> bool {
        self.args.trusted_proxy.iter().any(|network| network.contains(&address))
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
        let is_proven = app.auth.proxy.is_proven(parts);
        while is_proven
            && app.auth.proxy.trusts(address)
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
