use anyhow::Context;

use crate::base::error::Result;

/// A token, a session's cookie or a link's code. It has no `Debug` or `Display`, so no log gets it.
pub struct Secret(String);

impl Secret {
    /// 192 random bits, after a prefix by which people and secret scanners know it.
    pub(super) fn generate(prefix: &str) -> Result<Self> {
        let mut random = [0; 24];
        getrandom::fill(&mut random).context("the system gives no random numbers")?;
        Ok(Self(format!("{prefix}{}", hex::encode(random))))
    }

    pub fn presented(text: &str) -> Self {
        Self(text.trim().to_owned())
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// Random secrets cannot be guessed, so a fast hash protects them as well as a slow one.
    pub fn hash(&self) -> [u8; 32] {
        blake3::hash(self.0.as_bytes()).into()
    }
}
