//! Password hashes: Argon2id with the crate's defaults, which are OWASP's.

use anyhow::anyhow;
use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use tokio::sync::Semaphore;

use crate::base::error::{Error, Result};

pub const MIN_LENGTH: usize = 12;
const MAX_LENGTH: usize = 256;

/// A hash takes 19 MiB and a core, so a flood of sign-ins must queue.
static HASHERS: Semaphore = Semaphore::const_new(2);

/// The hash of a password that is good enough.
pub struct Hashed(pub(super) String);

pub async fn hash(password: String) -> Result<Hashed> {
    if !(MIN_LENGTH..=MAX_LENGTH).contains(&password.chars().count()) {
        return Err(Error::BadInput(format!("a password needs {MIN_LENGTH} to {MAX_LENGTH} characters")));
    }
    let hashed = in_turn(move || Argon2::default().hash_password(password.as_bytes())).await?;
    Ok(Hashed(hashed.map_err(|error| anyhow!("cannot hash a password: {error}"))?.to_string()))
}

/// Takes as long without a hash as with one, so that timing does not tell which accounts exist.
pub(super) async fn matches(password: String, stored: Option<String>) -> Result<bool> {
    in_turn(move || match stored.and_then(|stored| PasswordHash::new(&stored).ok()) {
        Some(stored) => Argon2::default().verify_password(password.as_bytes(), &stored).is_ok(),
        None => {
            std::hint::black_box(Argon2::default().hash_password(password.as_bytes())).ok();
            false
        }
    })
    .await
}

async fn in_turn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let turn = HASHERS.acquire().await.map_err(anyhow::Error::from)?;
    let holding_the_turn = move || {
        let _turn = turn;
        work()
    };
    Ok(tokio::task::spawn_blocking(holding_the_turn).await?)
}
