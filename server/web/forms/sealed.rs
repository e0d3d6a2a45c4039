//! An answer as the database keeps it. It may hold a new token or a session's cookie, so it is encrypted.

use anyhow::Context;
use axum::body::Body;
use axum::http::response::Parts;
use axum::response::Response;
use serde::{Deserialize, Serialize};

const NONCE_LEN: usize = 24;

pub type Key = [u8; 32];

#[derive(Serialize, Deserialize)]
struct Answer {
    status: u16,
    headers: Vec<(String, Vec<u8>)>,
    body: String,
}

pub fn seal(key: &Key, head: &Parts, body: &[u8]) -> anyhow::Result<Vec<u8>> {
    let headers = head.headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec()));
    let body = str::from_utf8(body)?.to_owned();
    let mut sealed =
        serde_json::to_vec(&Answer { status: head.status.as_u16(), headers: headers.collect(), body })?;
    let mut nonce = [0; NONCE_LEN];
    getrandom::fill(&mut nonce).context("the system gives no random numbers")?;
    apply_key_stream(key, &nonce, &mut sealed);
    sealed.extend(nonce);
    Ok(sealed)
}

pub fn open(key: &Key, mut sealed: Vec<u8>) -> anyhow::Result<Response> {
    let (text, nonce) = sealed.split_last_chunk_mut().context("a kept answer is cut short")?;
    apply_key_stream(key, nonce, text);
    let Answer { status, headers, body } = serde_json::from_slice(text)?;
    let mut response = Response::builder().status(status);
    for (name, value) in headers {
        response = response.header(name, value);
    }
    Ok(response.body(Body::from(body))?)
}

/// BLAKE3's keyed output is a stream cipher. It needs no tag: whoever writes the database is an admin.
fn apply_key_stream(key: &Key, nonce: &[u8; NONCE_LEN], text: &mut [u8]) {
    let mut stream = vec![0; text.len()];
    blake3::Hasher::new_keyed(key).update(nonce).finalize_xof().fill(&mut stream);
    text.iter_mut().zip(stream).for_each(|(byte, mask)| *byte ^= mask);
}
