//! The pages for admins: users, tokens, clusters, and the record of who did what.

pub mod audit;
pub mod tokens;
pub mod users;

use axum::extract::FromRequestParts;
use axum::http::header::CACHE_CONTROL;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};

use super::Frame;
use crate::base::error::{Error, Result};
use crate::web::app::App;
use crate::web::auth::Caller;

/// Extracting it requires an admin.
pub struct Admin {
    pub frame: Frame,
    pub caller: Caller,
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
