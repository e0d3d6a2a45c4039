//! What holds for the site's forms: one sent twice takes effect once, and no edit overwrites another unseen.

pub mod edit;
pub mod once;
mod sealed;

use axum::body::{Body, Bytes};
use axum::extract::rejection::BytesRejection;
use axum::extract::{FromRequest, Request};
use axum::http::request::Parts;
use url::form_urlencoded;

/// The whole body, within the site's limit.
async fn read_body(head: &Parts, body: Body) -> Result<Bytes, BytesRejection> {
    Bytes::from_request(Request::from_parts(head.clone(), body), &()).await
}

/// The value of one field, and the form without it.
fn take_field(form: &[u8], name: &str) -> (Option<String>, Body) {
    let (mut taken, mut rest) = (None, form_urlencoded::Serializer::new(String::new()));
    for (key, value) in form_urlencoded::parse(form) {
        if key == name {
            taken = Some(value.into_owned());
        } else {
            rest.append_pair(&key, &value);
        }
    }
    (taken, rest.finish().into())
}
