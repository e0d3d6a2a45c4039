//! The whole site.

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::HeaderValue;
use axum::http::header::X_CONTENT_TYPE_OPTIONS;
use axum::middleware::{from_fn, from_fn_with_state, map_request, map_response};
use axum::routing::get;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::set_header::SetResponseHeaderLayer;
use tower_http::timeout::RequestBodyTimeoutLayer;

use super::app::App;
use super::forms::{once, refused};
use super::pages::routes;
use super::{alias_wait, api, auth, errors, metrics, pages, parameters};
use crate::base::error::{Error, Result};
use crate::base::{database, params};

pub fn site(app: App) -> Router {
    let api = api::router()
        .layer(map_request(drop_empty_parameters))
        .layer(from_fn(parameters::check_api_call))
        .layer(from_fn_with_state(app.clone(), alias_wait::before_api_read))
        .fallback(no_such_route)
        .layer(map_response(errors::as_problem));
    let pages = Router::new()
        .merge(auth::routes())
        .merge(routes().layer(from_fn_with_state(app.clone(), alias_wait::before_redirect)))
        .fallback(no_such_route);
    let pages = (pages.clone())
        .layer(from_fn_with_state(app.clone(), once::answer_repeats))
        .layer(map_response(errors::as_problem))
        .layer(from_fn_with_state(pages.with_state::<()>(app.clone()), refused::return_form))
        .layer(from_fn_with_state(app.clone(), pages::as_page))
        .layer(map_response(once::add_keys));
    let site = Router::new()
        .route("/healthz", get(health))
        .route("/metrics", get(metrics::scrape))
        .nest("/api/v1", api)
        .merge(pages);
    let site = auth::protect(&app, site)
        .layer(from_fn(once::outlast_hang_up))
        .layer(DefaultBodyLimit::max(app.limits.max_record_size.as_u64() as usize))
        .layer(RequestBodyTimeoutLayer::new(app.limits.max_stall))
        .layer(CatchPanicLayer::new())
        .layer(map_response(errors::as_problem))
        .layer(from_fn_with_state(app.clone(), metrics::observe))
        .layer(SetResponseHeaderLayer::overriding(
            X_CONTENT_TYPE_OPTIONS,
            HeaderValue::from_static("nosniff"),
        ))
        .with_state(app.clone());
    match app.address.base_path() {
        "" => site,
        // A proxy may pass the sub-path on or strip it.
        base => Router::new().nest_service(base, site.clone()).fallback_service(site),
    }
}

/// A script's unset variable, as in `?days=`, leaves a parameter out.
async fn drop_empty_parameters(mut request: Request) -> Request {
    if let Some(query) = request.uri().query()
        && let Ok(uri) = format!("{}?{}", request.uri().path(), params::without_blanks(query)).parse()
    {
        *request.uri_mut() = uri;
    }
    request
}

async fn health(State(app): State<App>) -> Result<&'static str> {
    database::ping(&app.db).await?;
    Ok("ok\n")
}

async fn no_such_route(_signed_in: auth::Caller) -> Error {
    Error::NotFound("nothing is at this address".into())
}
