//! When each part of the collector last did its work, and with what outcome. `rapsheet doctor` reads these.

use std::fs;

use chrono::{DateTime, Utc};
use strum::IntoStaticStr;

use super::spool::Spool;

/// A file in the spool, whose time says when.
#[derive(Debug, Clone, Copy, IntoStaticStr)]
#[strum(serialize_all = "lowercase", prefix = "last-")]
pub enum Mark {
    /// An ending came from the epilog.
    Epilog,
    Sweep,
    /// Something was sent, or failed to be.
    Attempt,
    /// The server stored a job.
    Upload,
}

pub struct Marked {
    pub at: DateTime<Utc>,
    pub error: Option<String>,
}

impl Spool {
    /// No work is given up for want of its mark.
    pub(super) fn mark(&self, mark: Mark, error: Option<&anyhow::Error>) {
        let text = error.map(|error| format!("{error:#}")).unwrap_or_default();
        fs::write(self.file(mark.into()), text + "\n").ok();
    }

    pub(super) fn marked(&self, mark: Mark) -> Option<Marked> {
        let path = self.file(mark.into());
        let error = fs::read_to_string(&path).ok()?.trim().to_owned();
        let at = fs::metadata(&path).ok()?.modified().ok()?.into();
        Some(Marked { at, error: (!error.is_empty()).then_some(error) })
    }
}
