//! What holds for the site's forms: one sent twice takes effect once, no edit overwrites another unseen, and
//! a refused one comes back as it was typed.

pub mod edit;
pub mod once;
mod refill;
pub mod refused;
mod sealed;

use std::sync::LazyLock;

use anyhow::Context;
use askama::filters::{Escaper, Html};
use axum::body::{Body, Bytes};
use axum::extract::rejection::BytesRejection;
use axum::extract::{FromRequest, Request};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, response};
use axum::response::Response;
use regex::bytes::{Captures, Regex};
use url::form_urlencoded;

use crate::base::error::Result;

const URL_ENCODED: &str = "application/x-www-form-urlencoded";

/// Gives every form of a page that writes a hidden field, so that no template can forget it. Users' text
/// is escaped, so only a template can have written the tags.
async fn add_field(response: Response, name: &str, value: &str) -> Result<Response> {
    static FORM: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s-u)(<form [^>]*method="post".*?)</form>"#).expect("a valid pattern")
    });
    if !has_type(response.headers(), "text/html") {
        return Ok(response);
    }
    let end = format!(r#"<input type="hidden" name="{name}" value="{}"></form>"#, escaped(value));
    let (mut head, page) = read_response(response).await?;
    head.headers.remove(CONTENT_LENGTH);
    let page = FORM.replace_all(&page, |form: &Captures| [&form[1], end.as_bytes()].concat());
    Ok(Response::from_parts(head, page.into_owned().into()))
}

/// As a template prints it.
fn escaped(text: &str) -> String {
    let mut html = String::new();
    Html.write_escaped_str(&mut html, text).expect("a string takes any text");
    html
}

fn has_type(headers: &HeaderMap, media_type: &str) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(media_type.as_bytes()))
}

async fn read_response(response: Response) -> Result<(response::Parts, Bytes)> {
    let (head, body) = response.into_parts();
    Ok((head, axum::body::to_bytes(body, usize::MAX).await.context("cannot read a page")?))
}

/// The whole body, within the site's limit.
async fn read_body(head: &Parts, body: Body) -> Result<Bytes, BytesRejection> {
    Bytes::from_request(Request::from_parts(head.clone(), body), &()).await
}

/// The value of one field, and the form without it.
fn take_field(form: &[u8], name: &str) -> (Option<String>, String) {
    let (mut taken, mut rest) = (None, form_urlencoded::Serializer::new(String::new()));
    for (key, value) in form_urlencoded::parse(form) {
        if key == name {
            taken = Some(value.into_owned());
        } else {
            rest.append_pair(&key, &value);
        }
    }
    (taken, rest.finish())
}
