use std::path::Path;
use std::{env, fs};

use anyhow::{Context, ensure};

use crate::base::error::Result;

/// A token, a cookie, a link's code or a setting. It has no `Debug` or `Display`, so no log gets it.
pub struct Secret(String);

impl Secret {
    /// 192 random bits, after a prefix by which people and secret scanners know it.
    pub fn generate(prefix: &str) -> Result<Self> {
        let mut random = [0; 24];
        getrandom::fill(&mut random).context("the system gives no random numbers")?;
        Ok(Self(format!("{prefix}{}", hex::encode(random))))
    }

    /// From a file, else from a variable. It is never a flag, which every user of the machine can read.
    pub fn configured(file: Option<&Path>, variable: &str) -> anyhow::Result<Option<Self>> {
        let Some(file) = file else {
            return Ok(env::var(variable).ok().filter(|text| !text.is_empty()).map(Self));
        };
        let text = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        ensure!(!text.is_empty(), "{} is empty", file.display());
        Ok(Some(Self(text.to_owned())))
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
