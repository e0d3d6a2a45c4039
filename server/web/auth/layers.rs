//! What holds for every route, so that none can forget it.

use std::sync::{Arc, Mutex, PoisonError};

use axum::Router;
use axum::extract::{Request, State};
use axum::http::HeaderValue;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, VARY};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use percent_encoding::percent_decode_str;
use tower_http::csrf::{CsrfLayer, ProtectionError};

use crate::accounts::audit;
use crate::base::error::Error;
use crate::web::app::App;

/// Refuses writes that another site makes a browser send, and records staff's actions. No answer
/// outlasts its session in a cache.
pub fn refuse_cross_site_and_record_actions(app: &App, site: Router<App>) -> Router<App> {
    // A proxy may rewrite `Host`, which a browser's `Origin` is otherwise compared with.
    let own_origin = url::Url::parse(app.address.url()).map(|url| url.origin().ascii_serialization());
    let csrf = own_origin.ok().and_then(|origin| CsrfLayer::new().add_trusted_origin(origin).ok());
    site.layer(csrf.unwrap_or_default())
        .layer(from_fn_with_state(app.clone(), around))
        .layer(from_fn(limit_caching))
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

async fn around(State(app): State<App>, mut request: Request, next: Next) -> Response {
    if request.method().is_safe() {
        return next.run(request).await;
    }
    let deed = Deed::default();
    request.extensions_mut().insert(deed.clone());
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let response = next.run(request).await;
    if response.extensions().get::<ProtectionError>().is_some() {
        let refusal =
            "this request came from another site; if not, set --public-url to the dashboard's address";
        return Error::Forbidden(refusal.into()).into_response();
    }

    let Some(Claim { actor, summary }) = deed.take() else { return response };
    let status = response.status();
    // A form that is answered with a page, not a redirect, is only being asked about.
    let changed = summary.is_some() || !is_page(&response);
    if status.is_redirection() || (status.is_success() && changed) {
        let summary = summary
            .unwrap_or_else(|| format!("{method} {}", percent_decode_str(uri.path()).decode_utf8_lossy()));
        if let Err(error) = audit::record(&app.db, &actor, &summary).await {
            tracing::error!(actor, summary, ?error, "cannot record an action");
        }
    }
    response
}

fn is_page(response: &Response) -> bool {
    response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"))
}

/// Where a handler's `Caller` notes that the request is a staff action.
#[derive(Debug, Clone, Default)]
pub(super) struct Deed(Arc<Mutex<Option<Claim>>>);

#[derive(Debug)]
struct Claim {
    actor: String,
    summary: Option<String>,
}

impl Deed {
    pub(super) fn claim(&self, actor: &str, summary: Option<String>) {
        let mut claim = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let summary = summary.or_else(|| claim.take()?.summary);
        *claim = Some(Claim { actor: actor.to_owned(), summary });
    }

    fn take(&self) -> Option<Claim> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}
