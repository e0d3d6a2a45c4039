//! An answer as the database keeps it. It may hold a new token or a session's cookie, so it is encrypted.

use anyhow::{Context, anyhow};
use axum::body::Body;
use axum::http::response::Parts;
use axum::response::Response;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};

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
    cipher(key)
        .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut sealed)
        .map_err(|_| anyhow!("cannot encrypt an answer"))?;
    sealed.extend(nonce);
    Ok(sealed)
}

pub fn open(key: &Key, mut sealed: Vec<u8>) -> anyhow::Result<Response> {
    let (text, nonce) = sealed.split_last_chunk_mut().context("a kept answer is cut short")?;
    let text = cipher(key)
        .open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), text)
        .map_err(|_| anyhow!("a kept answer is damaged"))?;
    let Answer { status, headers, body } = serde_json::from_slice(text)?;
    let mut response = Response::builder().status(status);
    for (name, value) in headers {
        response = response.header(name, value);
    }
    Ok(response.body(Body::from(body))?)
}

fn cipher(key: &Key) -> LessSafeKey {
    LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, key).expect("the cipher's keys have 32 bytes"))
}
