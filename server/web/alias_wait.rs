//! Keeps answers from showing a diagnosis that a change of aliases has outdated.

use axum::RequestExt;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;

use super::app::App;
use super::auth::Caller;
use crate::base::error::Result;
use crate::intake::regroup;

/// An API read reflects every write before it, unless its `max_age` allows an older answer.
pub async fn before_api_read(State(app): State<App>, mut request: Request, next: Next) -> Result<Response> {
    let query = request.uri().query().unwrap_or_default();
    let allows_older = url::form_urlencoded::parse(query.as_bytes())
        .any(|(name, value)| name == "max_age" && value.parse().is_ok_and(|seconds: u64| seconds > 0));
    if request.method().is_safe() && !allows_older {
        request.extract_parts_with_state::<Caller, _>(&app).await?;
        regroup::wait(&app.intake).await?;
    }
    Ok(next.run(request).await)
}

/// The page that follows a staff action shows its effect.
pub async fn before_redirect(State(app): State<App>, request: Request, next: Next) -> Response {
    let is_action = !request.method().is_safe();
    let response = next.run(request).await;
    if is_action && response.status().is_redirection() {
        // The action is done, so its answer stands however the wait ends.
        regroup::wait(&app.intake).await.ok();
    }
    response
}
