//! The pages for admins: users, tokens, clusters, and the record of who did what.

mod actions;
mod clusters;
mod tokens;
mod users;

use axum::Router;
use axum::extract::FromRequestParts;
use axum::http::header::CACHE_CONTROL;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};

use super::Frame;
use crate::app::App;
use crate::error::{Error, Result};
use crate::web::auth::Caller;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/admin", get(async |admin: Admin| admin.frame.redirect("/admin/users")))
        .route("/admin/users", get(users::show).post(users::add))
        .route("/admin/users/{name}", post(users::act))
        .route("/admin/tokens", get(tokens::show).post(tokens::create))
        .route("/admin/tokens/{id}/revoke", post(tokens::revoke))
        .route("/admin/clusters", get(clusters::show).post(clusters::add))
        .route("/admin/clusters/{name}", post(clusters::change))
        .route("/admin/clusters/{name}/delete", post(clusters::delete))
        .route("/admin/actions", get(actions::show))
}

/// Extracting it requires an admin.
pub(super) struct Admin {
    pub(super) frame: Frame,
    pub(super) caller: Caller,
}

impl FromRequestParts<App> for Admin {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let caller = Caller::from_request_parts(parts, app).await?;
        caller.as_admin()?;
        Ok(Self { frame: Frame::from_request_parts(parts, app).await?, caller })
    }
}

/// A page that shows a secret must not stay in the browser's cache.
fn shown_once(page: Response) -> Response {
    ([(CACHE_CONTROL, "no-store")], page).into_response()
}

/// A form's field, unless it was left empty.
pub(super) fn filled(field: &str) -> Option<&str> {
    Some(field.trim()).filter(|text| !text.is_empty())
}
