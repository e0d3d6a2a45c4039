//! Signing in with a password or a link, and signing out.

use std::net::IpAddr;
use std::time::Duration;

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::http::header::RETRY_AFTER;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;

use super::cookie;
use super::proxy::ClientAddress;
use crate::accounts::attempts::Attempt;
use crate::accounts::outside::{Protocol, Provider, Source};
use crate::accounts::sessions::Proof;
use crate::accounts::users::UserName;
use crate::accounts::{Secret, links, outside, sessions, users};
use crate::base::error::{Error, Result};
use crate::clusters;
use crate::web::app::App;
use crate::web::pages::{Frame, render};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Credentials {
    name: String,
    password: String,
    /// The page that was asked for, as a path without the sub-path.
    pub(super) next: String,
}

impl Credentials {
    pub(super) fn for_page(next: String) -> Self {
        Self { next, ..Self::default() }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Code {
    code: String,
}

#[derive(Template)]
#[template(path = "accounts/sign_in.html")]
struct SignInPage<'a> {
    frame: Frame,
    source: Source,
    typed: &'a Credentials,
    refusal: Option<String>,
}

#[derive(Template)]
#[template(path = "accounts/sign_in_link.html")]
struct LinkPage<'a> {
    frame: Frame,
    code: &'a str,
    /// None if the link is spent.
    user: Option<UserName>,
}

pub(super) enum PasswordCheck {
    Right {
        user_id: i64,
    },
    Wrong,
    Throttled(Duration),
    /// It is right but gives no role, or the directory is away.
    Refused(StatusCode, String),
}

pub async fn form(State(app): State<App>, Query(typed): Query<Credentials>) -> Result<Response> {
    page(&app, &typed, None)
}

fn page(app: &App, typed: &Credentials, refusal: Option<String>) -> Result<Response> {
    let source = app.auth.provider.as_deref().map_or(Source::Local, Provider::source);
    render(&SignInPage { frame: Frame::signed_out(app), source, typed, refusal })
}

pub(super) fn refuse(app: &App, typed: &Credentials, status: StatusCode, why: String) -> Result<Response> {
    Ok((status, page(app, typed, Some(why))?).into_response())
}

/// Logs the cause, and gives what to tell a visitor.
pub(super) fn provider_failed(provider: &Provider, cause: &anyhow::Error) -> String {
    let provider = provider.source().label();
    tracing::warn!(cause = format!("{cause:#}"), "a sign-in through the {provider} failed");
    format!(
        "Your centre's {provider} gave no usable answer. Try again later; the server's log has the cause."
    )
}

pub async fn with_password(
    State(app): State<App>,
    ClientAddress(address): ClientAddress,
    Form(typed): Form<Credentials>,
) -> Result<Response> {
    let refuse = |status, why| refuse(&app, &typed, status, why);
    let check = match typed.name.parse() {
        Ok(name) => try_password(&app, &name, typed.password.clone(), address).await?,
        Err(_) => PasswordCheck::Wrong,
    };
    match check {
        PasswordCheck::Right { user_id } => {
            enter(&app, user_id, Proof::Password, address, local(&typed.next)).await
        }
        PasswordCheck::Wrong => refuse(StatusCode::UNAUTHORIZED, "The name or the password is wrong.".into()),
        PasswordCheck::Refused(status, why) => refuse(status, why),
        PasswordCheck::Throttled(wait) => {
            let page = refuse(StatusCode::TOO_MANY_REQUESTS, too_many_tries(wait))?;
            Ok(([(RETRY_AFTER, wait.as_secs())], page).into_response())
        }
    }
}

pub(super) async fn try_password(
    app: &App,
    name: &UserName,
    password: String,
    from: IpAddr,
) -> Result<PasswordCheck> {
    let attempt = Attempt::new(name.as_str(), from);
    if let Some(wait) = attempt.count(&app.db).await? {
        tracing::warn!(address = %from, "too many wrong passwords");
        return Ok(PasswordCheck::Throttled(wait));
    }
    if let Some(user_id) = users::check_password(&app.db, name, password.clone()).await? {
        attempt.note_success(&app.db).await?;
        return Ok(PasswordCheck::Right { user_id });
    }
    // What is typed for a local account never goes to the directory.
    if let Some(provider @ Provider { protocol: Protocol::Ldap(directory), .. }) =
        app.auth.provider.as_deref()
        && users::find(&app.db, name).await?.is_none_or(|user| user.source == Source::Ldap)
    {
        match directory.sign_in(name, &password).await {
            Ok(None) => {}
            Ok(Some(identity)) => {
                attempt.note_success(&app.db).await?;
                return match outside::admit(&app.db, provider, identity).await {
                    Err(Error::Forbidden(why)) => Ok(PasswordCheck::Refused(StatusCode::FORBIDDEN, why)),
                    user_id => Ok(PasswordCheck::Right { user_id: user_id? }),
                };
            }
            Err(cause) => {
                attempt.note_unchecked(&app.db).await?;
                return Ok(PasswordCheck::Refused(
                    StatusCode::SERVICE_UNAVAILABLE,
                    provider_failed(provider, &cause),
                ));
            }
        }
    }
    tracing::info!(address = %from, "a wrong name or password");
    Ok(PasswordCheck::Wrong)
}

pub(super) fn too_many_tries(wait: Duration) -> String {
    let minutes = wait.as_secs().div_ceil(60);
    format!("Too many wrong passwords. Try again in {minutes} min, or ask an admin.")
}

/// Chat and mail programs open links to preview them, so only the button on this page spends one.
pub async fn confirm_link(State(app): State<App>, Query(link): Query<Code>) -> Result<Response> {
    link_page(&app, &link, links::peek(&app.db, &Secret::presented(&link.code)).await?)
}

pub async fn with_link(
    State(app): State<App>,
    ClientAddress(address): ClientAddress,
    Form(link): Form<Code>,
) -> Result<Response> {
    let Some(user_id) = links::redeem(&app.db, &Secret::presented(&link.code)).await? else {
        return link_page(&app, &link, None);
    };
    // A first look needs no password.
    let is_demo = clusters::all(&app.db).await?.iter().any(|cluster| cluster.demo);
    enter(&app, user_id, Proof::Link, address, if is_demo { "/" } else { "/account" }).await
}

pub async fn sign_out(State(app): State<App>, headers: HeaderMap) -> Result<impl IntoResponse> {
    if let Some(secret) = cookie::read(&headers) {
        sessions::end(&app.db, &secret).await?;
    }
    Ok((cookie::remove(&app), Redirect::to(&format!("{}/sign-in", app.address.base_path()))))
}

fn link_page(app: &App, link: &Code, user: Option<UserName>) -> Result<Response> {
    let status = if user.is_some() { StatusCode::OK } else { StatusCode::GONE };
    Ok((status, render(&LinkPage { frame: Frame::signed_out(app), code: &link.code, user })?).into_response())
}

pub(super) async fn enter(
    app: &App,
    user_id: i64,
    proof: Proof,
    from: IpAddr,
    path: &str,
) -> Result<Response> {
    let secret = sessions::start(&app.db, user_id, proof, from, app.auth.session_lifetime).await?;
    Ok((cookie::set(app, &secret), Redirect::to(&format!("{}{path}", app.address.base_path())))
        .into_response())
}

/// `next` if it is a path on this site. Browsers read `//host` and `/\host` as another one.
pub(super) fn local(next: &str) -> &str {
    let is_local = next.starts_with('/')
        && !next[1..].starts_with(['/', '\\'])
        && next.bytes().all(|byte| byte.is_ascii_graphic());
    if is_local { next } else { "/" }
}
