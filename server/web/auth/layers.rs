//! What holds for every route, so that none can forget it.

use axum::Router;
use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::header::{CACHE_CONTROL, VARY};
use axum::middleware::{Next, from_fn, map_response};
use axum::response::Response;
use tower_http::csrf::{CsrfLayer, ProtectionError};

use crate::base::error::{Error, Result};
use crate::web::app::App;

/// Refuses writes that another site makes a browser send. No answer outlasts its session in a cache.
pub fn protect(app: &App, site: Router<App>) -> Router<App> {
    // A proxy may rewrite `Host`, which a browser's `Origin` is otherwise compared with.
    let own_origin = url::Url::parse(app.address.url()).map(|url| url.origin().ascii_serialization());
    let csrf = own_origin.ok().and_then(|origin| CsrfLayer::new().add_trusted_origin(origin).ok());
    site.layer(csrf.unwrap_or_default()).layer(map_response(explain_refusal)).layer(from_fn(limit_caching))
}

/// Back shows a stored page without asking the server. Only the answer to a form is stored, since Back
/// could not fetch it again, and it is tied to the session's cookie.
async fn limit_caching(request: Request, next: Next) -> Response {
    let can_be_repeated = request.method().is_safe();
    let mut response = next.run(request).await;
    let caching = if can_be_repeated { "no-store" } else { "private, no-cache" };
    response.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static(caching));
    if !can_be_repeated {
        response.headers_mut().append(VARY, HeaderValue::from_static("Cookie"));
    }
    response
}

async fn explain_refusal(response: Response) -> Result<Response> {
    if response.extensions().get::<ProtectionError>().is_none() {
        return Ok(response);
    }
    let refusal = "this request came from another site; if not, set --public-url to the dashboard's address";
    Err(Error::Forbidden(refusal.into()))
}
