//! The cookies of a session, and of a sign-in that is under way at an OIDC provider.

use std::time::Duration;

use axum::http::HeaderMap;
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};

use crate::accounts::Secret;
use crate::web::app::App;

const SESSION: &str = "rapsheet_session";
const FLOW: &str = "rapsheet_sign_in";
const FLOW_LIFETIME: Duration = Duration::from_secs(30 * 60);
/// A browser drops a cookie of over 4 kB, and a proxy may refuse the answer that sets it.
const LONGEST_NEXT: usize = 1000;

pub fn read(headers: &HeaderMap) -> Option<Secret> {
    CookieJar::from_headers(headers).get(SESSION).map(|cookie| Secret::presented(cookie.value()))
}

pub fn set(app: &App, session: &Secret) -> CookieJar {
    scoped(app, SESSION, session.reveal().into(), app.auth.session_lifetime)
}

pub fn remove(app: &App) -> CookieJar {
    scoped(app, SESSION, String::new(), Duration::ZERO)
}

/// The flow's secret, and the page that was asked for.
pub fn read_flow(headers: &HeaderMap) -> Option<(Secret, String)> {
    let jar = CookieJar::from_headers(headers);
    let (secret, next) = jar.get(FLOW)?.value().split_once('.')?;
    Some((Secret::presented(secret), String::from_utf8(hex::decode(next).ok()?).ok()?))
}

pub fn set_flow(app: &App, secret: &Secret, next: &str) -> CookieJar {
    let next = if next.len() <= LONGEST_NEXT { next } else { "" };
    scoped(app, FLOW, format!("{}.{}", secret.reveal(), hex::encode(next)), FLOW_LIFETIME)
}

pub fn remove_flow(app: &App) -> CookieJar {
    scoped(app, FLOW, String::new(), Duration::ZERO)
}

fn scoped(app: &App, name: &'static str, value: String, lifetime: Duration) -> CookieJar {
    let path = if app.address.base_path().is_empty() { "/" } else { app.address.base_path() };
    let mut cookie = Cookie::build((name, value))
        .path(path.to_owned())
        .http_only(true)
        // Lax, so that a link in a ticket or a mail opens signed in.
        .same_site(SameSite::Lax)
        .secure(app.address.url().starts_with("https:"))
        .build();
    cookie.set_max_age(lifetime.try_into().ok());
    CookieJar::new().add(cookie)
}
