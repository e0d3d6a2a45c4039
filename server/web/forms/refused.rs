//! A form with a bad value comes back on its page, as it was typed, with the reason at the field.
//!
//! A handler only returns its error. If that starts with a field's name, as `Error::in_field` writes it,
//! it stands at that field, and otherwise at the top of the form.

use std::net::SocketAddr;
use std::sync::LazyLock;

use axum::Router;
use axum::body::Body;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use rapsheet_ingest::receipt::Problem;
use regex::Regex;
use tower::ServiceExt;
use url::form_urlencoded;

use super::refill::Refusal;
use super::{URL_ENCODED, add_field, has_type, read_body, read_response, take_field};
use crate::base::error::Result;

/// The hidden field that holds the address of the form's page.
const FIELD: &str = "shown_at";
const REFUSALS: [StatusCode; 3] =
    [StatusCode::BAD_REQUEST, StatusCode::CONFLICT, StatusCode::UNPROCESSABLE_ENTITY];

pub async fn return_form(State(pages): State<Router>, request: Request, next: Next) -> Result<Response> {
    let (head, mut body) = request.into_parts();
    let (mut shown_at, mut typed) = (None, head.uri.query().unwrap_or_default().to_owned());
    if has_type(&head.headers, URL_ENCODED) {
        (shown_at, typed) = match read_body(&head, body).await {
            Ok(form) => take_field(&form, FIELD),
            Err(refusal) => return Ok(crate::web::errors::as_problem(refusal.into_response()).await),
        };
        body = typed.clone().into();
    }
    let mut shown_at = shown_at.unwrap_or_else(|| head.uri.to_string());
    let mut response = next.run(Request::from_parts(head.clone(), body)).await;

    let status = response.status();
    if let Some(problem) = response.extensions().get::<Problem>().filter(|_| REFUSALS.contains(&status)) {
        let (field, reason) = field_and_reason(&problem.detail);
        let is_filter = head.method == Method::GET;
        if is_filter {
            shown_at = format!("{}?{}", head.uri.path(), take_field(typed.as_bytes(), field).1);
        }
        let refusal = Refusal {
            action: (!is_filter).then(|| head.uri.path()),
            typed: form_urlencoded::parse(typed.as_bytes()).into_owned().collect(),
            field,
            reason: &reason,
            detail: &problem.detail,
        };
        if let Some(page) = show(pages, &head, &shown_at).await.and_then(|page| refusal.refill(&page)) {
            response = (status, Html(page)).into_response();
        }
    }
    add_field(response, FIELD, &shown_at).await
}

/// The name that a message starts with, and what it says of that field.
fn field_and_reason(detail: &str) -> (&str, String) {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)^(?:Failed to deserialize [a-z ]+: |field )?(?:`?(\w+)`?: |`(\w+)`( ))(.*)")
            .expect("a valid pattern")
    });
    let Some(found) = NAMED.captures(detail) else { return ("", detail.into()) };
    match found.get(1) {
        Some(name) => (name.as_str(), found[4].into()),
        None => (found.get(2).map_or("", |name| name.as_str()), format!("this {}", &found[4])),
    }
}

/// The page at an address, as the sender of a request would get it.
async fn show(pages: Router, sent: &Parts, address: &str) -> Option<String> {
    let mut request = Request::get(address).body(Body::empty()).ok()?;
    *request.headers_mut() = sent.headers.clone();
    request.extensions_mut().insert(*sent.extensions.get::<ConnectInfo<SocketAddr>>()?);
    let (head, page) = read_response(pages.oneshot(request).await.ok()?).await.ok()?;
    let is_page = head.status == StatusCode::OK && has_type(&head.headers, "text/html");
    is_page.then(|| String::from_utf8_lossy(&page).into_owned())
}
