//! A form that is sent twice, as by a double click, takes effect once, and both get the same answer.
//!
//! Every form of a page holds a random key. A request repeats another if its key, sender, address and
//! fields are the same.

use anyhow::Context;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::Method;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::{URL_ENCODED, add_field, has_type, read_body, read_response, sealed, take_field};
use crate::accounts::submissions;
use crate::accounts::submissions::Turn;
use crate::base::error::{Error, Result};
use crate::web::app::App;
use crate::web::auth::Caller;

const FIELD: &str = "once";

pub async fn add_keys(response: Response) -> Result<Response> {
    let mut key = [0; 24];
    getrandom::fill(&mut key).context("the system gives no random numbers")?;
    add_field(response, FIELD, &hex::encode(key)).await
}

/// At the second click a browser hangs up on the first request, which would stop its handler halfway.
pub async fn outlast_hang_up(request: Request, next: Next) -> Result<Response> {
    if request.method() == Method::POST && !request.uri().path().starts_with("/api/") {
        return Ok(tokio::spawn(next.run(request)).await?);
    }
    Ok(next.run(request).await)
}

pub async fn answer_repeats(State(app): State<App>, request: Request, next: Next) -> Result<Response> {
    // Diagnosing changes nothing, and promises to keep nothing of the text.
    if request.method() != Method::POST || request.uri().path() == "/diagnose" {
        return Ok(next.run(request).await);
    }
    let (mut head, body) = request.into_parts();
    let Some(sender) = sender(&app, &mut head).await? else {
        return Ok(next.run(Request::from_parts(head, body)).await);
    };
    let mut fingerprint = blake3::Hasher::new();
    fingerprint.update(format!("{sender}\n{}\n", head.uri).as_bytes());
    let (key, body) = if has_type(&head.headers, URL_ENCODED) {
        let form = match read_body(&head, body).await {
            Ok(form) => form,
            Err(refusal) => return Ok(refusal.into_response()),
        };
        fingerprint.update(&form);
        let (key, form) = take_field(&form, FIELD);
        (key, form.into())
    } else {
        // A form that sends a file has its fields in the address.
        (take_field(head.uri.query().unwrap_or_default().as_bytes(), FIELD).0, body)
    };
    let handle = next.run(Request::from_parts(head, body));
    if key.is_none() {
        return Ok(handle.await);
    }

    // The database holds the id alone, from which neither the form nor the cipher's key follows.
    let fingerprint = fingerprint.finalize();
    let id = blake3::derive_key("rapsheet submission id", fingerprint.as_bytes());
    let cipher_key = blake3::derive_key("rapsheet submission answer", fingerprint.as_bytes());
    if let Turn::Answered(answer) = submissions::take_turn(&app.db, &id).await? {
        return Ok(sealed::open(&cipher_key, answer)?);
    }
    let response = handle.await;
    if !(response.status().is_success() || response.status().is_redirection()) {
        // What was refused may be tried again.
        submissions::release(&app.db, &id).await;
        return Ok(response);
    }
    let (head, body) = read_response(response).await?;
    submissions::keep_answer(&app.db, &id, &sealed::seal(&cipher_key, &head, &body)?).await;
    Ok(Response::from_parts(head, body.into()))
}

/// Who may see the answer again; none for someone who is not signed in.
async fn sender(app: &App, head: &mut Parts) -> Result<Option<String>> {
    // Here the fields are the proof, and the second click may already carry the cookie of the first.
    if head.uri.path().starts_with("/sign-in") {
        return Ok(Some(String::new()));
    }
    match Caller::from_request_parts(head, app).await {
        Ok(caller) => Ok(Some(format!("{} {}", caller.role, caller.name))),
        Err(Error::Unauthenticated) => Ok(None),
        Err(error) => Err(error),
    }
}
