//! Who is calling, and what they may do.

mod account;
mod caller;
mod cookie;
mod layers;
mod oidc;
mod proxy;
mod sign_in;

use std::io::{Write, stdout};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::routing::{get, post};
pub use caller::{Caller, Permission};
pub use layers::protect;

use super::app::App;
pub use crate::accounts::Role;
use crate::accounts::outside::{Provider, ProviderArgs};
use crate::accounts::{Secret, links, users};

#[derive(clap::Args)]
#[command(next_help_heading = "Access")]
pub struct AuthArgs {
    /// How long a sign-in lasts
    #[arg(long, env = "RAPSHEET_SESSION_LIFETIME", default_value = "7d", value_name = "TIME",
          value_parser = humantime::parse_duration)]
    session_lifetime: Duration,
    #[command(flatten)]
    proxy: proxy::ProxyArgs,
    #[command(flatten)]
    provider: ProviderArgs,
}

pub struct Auth {
    admin_token: Option<blake3::Hash>,
    session_lifetime: Duration,
    proxy: proxy::Proxy,
    pub provider: Option<Arc<Provider>>,
}

impl Auth {
    pub fn new(args: AuthArgs) -> anyhow::Result<Self> {
        // Browsers keep no cookie longer.
        let lifetimes = Duration::from_secs(1)..=Duration::from_secs(400 * 86_400);
        anyhow::ensure!(lifetimes.contains(&args.session_lifetime), "--session-lifetime is from 1s to 400d");
        let (proxy, provider) = (proxy::Proxy::new(args.proxy)?, args.provider.provider()?.map(Arc::new));
        // It is no flag, because every user of the machine can read those.
        let token = Secret::presented(&std::env::var("RAPSHEET_ADMIN_TOKEN").unwrap_or_default());
        let admin_token = (!token.reveal().is_empty()).then(|| token.hash().into());
        Ok(Self { admin_token, session_lifetime: args.session_lifetime, proxy, provider })
    }
}

/// The pages that sign people in and out.
pub fn routes() -> Router<App> {
    Router::new()
        .route("/sign-in", get(sign_in::form).post(sign_in::with_password))
        .route(links::PATH, get(sign_in::confirm_link).post(sign_in::with_link))
        .route("/sign-in/oidc", get(oidc::leave))
        .route(oidc::RETURN_PATH, get(oidc::come_back))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/account", get(account::show))
        .route("/account/password", post(account::change_password))
        .route("/account/sign-out-elsewhere", post(account::sign_out_elsewhere))
}

/// Prints a sign-in link while no admin can sign in. It goes to standard output, not to the log.
pub async fn greet(app: &App) -> anyhow::Result<()> {
    links::remember_server(&app.db, app.address.url()).await?;
    let users = users::all(&app.db).await?;
    let provided = app.auth.provider.as_deref().map(Provider::source);
    let can_sign_in = |user: &users::Account| {
        user.has_password || app.auth.proxy.names_users() || Some(user.source) == provided
    };
    let admins = || users.iter().filter(|user| user.role == Role::Admin && !user.disabled);
    let is_taken = users.iter().any(|user| user.name.as_str() == links::FIRST_ADMIN)
        && !admins().any(|admin| admin.name.as_str() == links::FIRST_ADMIN);
    if is_taken || admins().any(can_sign_in) {
        return Ok(());
    }
    let link = links::create_for_first_admin(&app.db, app.address.url()).await?;
    let greeting = "Sign in as the admin with this link. It works once; `rapsheet link` prints another.";
    writeln!(stdout(), "\n{greeting}\n\n    {}\n", link.url).ok();
    Ok(())
}
