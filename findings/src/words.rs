//! Small pieces of sentences.

use chrono::DateTime;
use itertools::Itertools;

use crate::history::{History, Time};
use crate::wording::count;

pub fn average(value: f64) -> String {
    match value {
        ..0.005 => "under 0.01".into(),
        ..1.0 => format!("{value:.2}"),
        _ => format!("{value:.1}"),
    }
}

impl History {
    pub(super) fn date(&self, at: Time) -> String {
        self.format(at, "%-d %B %Y")
    }

    pub(super) fn format(&self, at: Time, format: &str) -> String {
        DateTime::from_timestamp(at, 0)
            .unwrap_or_default()
            .with_timezone(&self.zone)
            .format(format)
            .to_string()
    }

    /// The first titles of these signatures, and how many more there are.
    pub(super) fn titles(&self, signatures: &[usize]) -> String {
        const SHOWN: usize = 2;
        let more = (signatures.len() > SHOWN).then(|| count(signatures.len() - SHOWN, "other error"));
        signatures
            .iter()
            .take(SHOWN)
            .map(|&signature| self.signatures[signature].clone())
            .chain(more)
            .join("; ")
    }
}
