//! The session's cookie.

use axum::http::HeaderMap;
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};

use crate::accounts::Secret;
use crate::web::app::App;

const NAME: &str = "rapsheet_session";

pub fn read(headers: &HeaderMap) -> Option<Secret> {
    CookieJar::from_headers(headers).get(NAME).map(|cookie| Secret::presented(cookie.value()))
}

pub fn set(app: &App, session: &Secret) -> CookieJar {
    let mut cookie = scoped(app, session.reveal());
    cookie.set_max_age(app.auth.session_lifetime.try_into().ok());
    CookieJar::new().add(cookie)
}

pub fn remove(app: &App) -> CookieJar {
    let mut cookie = scoped(app, "");
    cookie.make_removal();
    CookieJar::new().add(cookie)
}

fn scoped(app: &App, value: &str) -> Cookie<'static> {
    let path = if app.address.base_path().is_empty() { "/" } else { app.address.base_path() };
    Cookie::build((NAME, value.to_owned()))
        .path(path.to_owned())
        .http_only(true)
        // Lax, so that a link in a ticket or a mail opens signed in.
        .same_site(SameSite::Lax)
        .secure(app.address.url().starts_with("https:"))
        .build()
}
