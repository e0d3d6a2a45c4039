//! The dashboard.

pub mod accounts;
pub mod assets;
pub mod cases;
pub mod clusters;
pub mod dashboard;
pub mod download;
mod frame;
pub mod jobs;
pub mod nodes;
mod owner;
pub mod parts;
pub mod reports;
mod routes;
pub mod signatures;

use askama::Template;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{
    ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY,
};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
pub use frame::Frame;
use rapsheet_ingest::receipt::Problem;
pub use routes::routes;

use super::app::App;
use crate::base::error::Result;
use crate::base::text::format;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// A template as the answer to a request.
pub fn render(page: &impl Template) -> Result<Response> {
    Ok(Html(page.render()?).into_response())
}

/// Adds the headers of a page that its handler left out, and renders a `Problem` as one.
pub async fn as_page(State(app): State<App>, request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let mut response = next.run(Request::from_parts(head.clone(), body)).await;
    if let Some(problem) = response.extensions_mut().remove::<Problem>() {
        response = explain(&app, head, problem, response).await;
    }
    for (name, value) in [(CONTENT_SECURITY_POLICY, POLICY), (REFERRER_POLICY, "same-origin")] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage {
    frame: Frame,
    problem: Problem,
    sign_in: String,
}

impl ErrorPage {
    fn heading(&self) -> &str {
        match self.problem.status {
            400 | 422 => "That could not be used",
            401 => "Please sign in",
            403 => "That is not open to you",
            404 | 410 => "That is not here",
            409 => "That clashes with what is stored",
            413 => "That is too large",
            429 | 503 => "The server is busy",
            _ => "Something went wrong",
        }
    }
}

async fn explain(app: &App, mut request: Parts, problem: Problem, mut response: Response) -> Response {
    let frame = match response.status() {
        // Finding out who calls would wait for the database once more.
        StatusCode::UNAUTHORIZED | StatusCode::SERVICE_UNAVAILABLE => Frame::signed_out(app),
        _ => Frame::of(&mut request, app).await.unwrap_or_else(|_| Frame::signed_out(app)),
    };
    let sign_in = match request.uri.path_and_query() {
        Some(target) if request.method == Method::GET && target != "/" => {
            frame.url(format!("/sign-in?next={}", format::segment(target)))
        }
        _ => frame.url("/sign-in"),
    };
    if response.status() == StatusCode::UNAUTHORIZED && is_browsing(&request) {
        return Redirect::to(&sign_in).into_response();
    }
    let Ok(page) = (ErrorPage { frame, problem, sign_in }).render() else { return response };
    *response.body_mut() = Body::from(page);
    response.headers_mut().remove(CONTENT_LENGTH);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/html; charset=utf-8"));
    response
}

/// A person follows a link. A script would rather have the 401 itself.
fn is_browsing(request: &Parts) -> bool {
    let accept = request.headers.get(ACCEPT).and_then(|value| value.to_str().ok());
    request.method == Method::GET
        && !request.headers.contains_key(AUTHORIZATION)
        && accept.is_some_and(|kinds| kinds.contains("text/html"))
}
