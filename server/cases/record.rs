//! What is stored of a case. Later releases read it, so a new field needs a default.

use chrono::{DateTime, Utc};
use rapsheet_findings::Component;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Where a case stands.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, sqlx::Type, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[sqlx(type_name = "case_stage", rename_all = "lowercase")]
#[schema(as = CaseStage)]
pub enum Stage {
    #[default]
    Open,
    /// Out of service.
    Out,
    /// Repaired or returned, with too little clean work since to tell.
    Probation,
    Closed,
}

/// Whether there was a fault.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    sqlx::Type,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[sqlx(type_name = "case_outcome", rename_all = "lowercase")]
#[schema(as = CaseOutcome)]
pub enum Outcome {
    /// It was repaired, or staff say so.
    Confirmed,
    /// It was cleared, or staff say so.
    Unfounded,
    #[default]
    Unknown,
}

/// What opened a case.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = CaseSource)]
pub enum Source {
    #[default]
    Finding,
    Incident,
    /// A drain or a repair that belonged to no case.
    Event,
    Staff,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CaseRecord {
    pub source: Source,
    /// Earlier node events are not its own.
    pub began_at: DateTime<Utc>,
    pub opened_at: DateTime<Utc>,
    pub reason: String,
    pub evidence: Option<Evidence>,
    /// The latest sign of its fault.
    pub last_seen: Option<DateTime<Utc>>,
    pub progress: Progress,
}

/// What the last finding or incident said of it. Times are those of the cluster's history.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    pub named_at: DateTime<Utc>,
    /// When it left the list.
    pub unlisted_at: Option<DateTime<Utc>>,
    pub first_seen: DateTime<Utc>,
    pub last_seen: DateTime<Utc>,
    /// As in "blade c0-0c1s3".
    pub place: Option<String>,
    pub is_offender: bool,
    /// It stood a week earlier too, which imported history shows before there is a case.
    pub is_continuing: bool,
    pub signature_ids: Vec<String>,
    pub components: Vec<Component>,
    pub job_count: usize,
    pub fault_count: usize,
    pub node_hours_lost: f64,
}

/// What follows from its node events, its steps and the work since.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub stage: Stage,
    /// So far.
    pub outcome: Outcome,
    pub closed_at: Option<DateTime<Utc>>,
    pub event_ids: Vec<i64>,
    pub outages: Vec<Outage>,
    /// One name of each node that is out, and since when.
    pub out: Vec<(i32, DateTime<Utc>)>,
    /// A job showed that it was back, although no return was recorded.
    pub seen_working_at: Option<DateTime<Utc>>,
    /// The fault came again after a repair, a return or a closing.
    pub is_back: bool,
    /// A repeated drain stays here when the node returns, which a health check may bring about within minutes.
    pub relapse: Option<Relapse>,
    /// It was drained and repaired, and has neither returned nor worked since.
    pub can_return: bool,
    pub is_hardware: bool,
    pub probation: Option<Probation>,
}

/// A fault's coming back.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Relapse {
    /// The repair, return or closing before it.
    pub since: DateTime<Utc>,
    /// Its first sign, and its latest.
    pub from: DateTime<Utc>,
    pub at: DateTime<Utc>,
    /// The latest sign is a drain, and not a failure.
    pub is_drain: bool,
}

/// A time in which some of its nodes were out of service.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    pub from: DateTime<Utc>,
    pub to: Option<DateTime<Utc>>,
}

/// How much work has passed on a case's nodes since they came back.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Probation {
    pub since: DateTime<Utc>,
    pub clean_jobs: i64,
    pub clean_hours: f64,
    /// In so many hours of jobs, the fault would most likely have shown again.
    pub needed_hours: f64,
    /// When that was reached.
    pub passed_at: Option<DateTime<Utc>>,
}

impl Probation {
    pub fn hours_left(&self) -> f64 {
        (self.needed_hours - self.clean_hours).max(0.0).ceil()
    }
}

impl CaseRecord {
    pub fn new(source: Source, at: DateTime<Utc>, reason: &str) -> Self {
        Self { source, began_at: at, opened_at: at, reason: reason.into(), ..Self::default() }
    }

    /// A finding stands against it now.
    pub fn is_listed(&self) -> bool {
        self.evidence.as_ref().is_some_and(|evidence| evidence.unlisted_at.is_none())
    }
}
