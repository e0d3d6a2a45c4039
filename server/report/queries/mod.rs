//! The queries behind a report. Each reads only the span that it is given.

pub mod coverage;

use std::ops::Range;

use chrono::{DateTime, Utc};
use rapsheet_ingest::diagnosis::{Domain, OriginScope};
use sqlx::types::Text;
use sqlx::{FromRow, PgPool};

use crate::base::error::Result;
use crate::clusters::Cluster;

type Span = Range<DateTime<Utc>>;

#[derive(FromRow)]
pub struct FailureRow {
    pub at: DateTime<Utc>,
    pub job_id: String,
    pub run_id: i64,
    pub user_name: Option<String>,
    pub job_name: Option<String>,
    pub node_count: Option<i32>,
    pub node_hours: Option<f64>,
    pub domain: Text<Domain>,
    pub signature_id: String,
    pub title: String,
    pub origin_scope: Text<OriginScope>,
    /// Empty unless they point at a node.
    pub origin_ids: Vec<i32>,
    pub cause_text: String,
}

#[derive(FromRow)]
pub struct SignatureRow {
    pub id: String,
    pub title: String,
    pub domain: Text<Domain>,
    pub muted: bool,
    pub resolved_at: Option<DateTime<Utc>>,
    pub failures: i64,
    pub failures_before: i64,
    pub users: i64,
    pub node_hours: f64,
    /// In all of the cluster's history.
    pub first_seen: DateTime<Utc>,
    pub last_seen: DateTime<Utc>,
}

/// Newest first.
pub async fn failures(db: &PgPool, cluster: &Cluster, span: Span, limit: i64) -> Result<Vec<FailureRow>> {
    let query = sqlx::query_as(include_str!("failures.sql")).persistent(false);
    Ok(query.bind(cluster.id).bind(span.start).bind(span.end).bind(limit).fetch_all(db).await?)
}

/// The signatures of the span's failures, each also counted from `before` to the span's start.
pub async fn signatures(
    db: &PgPool,
    cluster: &Cluster,
    before: DateTime<Utc>,
    span: Span,
) -> Result<Vec<SignatureRow>> {
    let query = sqlx::query_as(include_str!("signatures.sql")).persistent(false);
    Ok(query.bind(cluster.id).bind(before).bind(span.start).bind(span.end).fetch_all(db).await?)
}
