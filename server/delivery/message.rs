//! What waits in the outbox. Later releases read what this one stored.

use chrono::{DateTime, Utc};
use rapsheet_ingest::nodes::Hostlist;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::base::text::defused;
use crate::report::render::mail::Letter;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum DeliveryMessage {
    Alert(Alert),
    /// It is written when it is sent.
    Report {
        cluster: String,
        week: String,
    },
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    Offender,
    Relapse,
    Incident,
    Spike,
    SignatureBack,
    UploadsStopped,
    Stall,
    Test,
}

/// The body that a webhook gets.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Alert {
    /// The same in every attempt, and 0 in a test.
    pub id: i64,
    pub kind: AlertKind,
    /// Null only in a test.
    pub cluster: Option<String>,
    pub title: String,
    pub reason: String,
    /// Those that it is about, under the scheduler's names.
    pub nodes: Hostlist,
    /// When its latest evidence arose.
    pub at: DateTime<Utc>,
    pub url: String,
}

impl DeliveryMessage {
    pub fn title(&self) -> String {
        match self {
            Self::Alert(alert) => alert.title.clone(),
            Self::Report { cluster, week } => format!("{cluster}: the report for {week}"),
        }
    }
}

impl Alert {
    pub(super) fn letter(&self) -> Letter {
        let text = format!("{}\n\n{}\n", defused(&self.reason), self.url);
        Letter { subject: self.title.clone(), text, html: None, attachments: Vec::new() }
    }
}
