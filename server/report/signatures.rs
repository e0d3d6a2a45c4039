use chrono::{DateTime, Utc};
use rapsheet_ingest::diagnosis::Domain;
use serde::Serialize;
use utoipa::ToSchema;

use super::queries::SignatureRow;
use super::{Capped, Request, queries};
use crate::assessments::SignatureName;
use crate::base::error::Result;
use crate::dashboard::signatures::Status;

/// The period's signatures, each list with the most frequent first.
#[derive(Serialize, ToSchema)]
pub struct ReportSignatures {
    /// All of them. Muted ones come last.
    pub top: Capped<ReportSignature>,
    /// Those that the cluster met for the first time.
    pub new: Capped<ReportSignature>,
    /// Those that failed a job after they were resolved.
    pub returning: Capped<ReportSignature>,
}

#[derive(Clone, Serialize, ToSchema)]
pub struct ReportSignature {
    pub id: String,
    pub title: String,
    pub domain: Domain,
    pub status: Status,
    pub failure_count: i64,
    /// In the period before.
    pub failure_count_before: i64,
    pub user_count: i64,
    pub node_hours_lost: f64,
    pub first_seen: DateTime<Utc>,
    pub url: String,
}

impl ReportSignatures {
    pub async fn of(request: &Request<'_>) -> Result<Self> {
        let Request { sources, cluster, period, .. } = request;
        let rows = queries::signatures(&sources.db, cluster, period);
        let all: Vec<_> = rows.await?.into_iter().map(|row| ReportSignature::new(request, row)).collect();
        let is_new = |signature: &&ReportSignature| {
            period.contains(signature.first_seen)
                && matches!(signature.status, Status::New | Status::Resolved)
        };
        Ok(Self {
            new: all.iter().filter(is_new).cloned().collect(),
            returning: all
                .iter()
                .filter(|signature| signature.status == Status::BackAgain)
                .cloned()
                .collect(),
            top: all.into_iter().collect(),
        })
    }
}

impl ReportSignature {
    fn new(request: &Request<'_>, row: SignatureRow) -> Self {
        // As of the period's end.
        let resolved_at = row.resolved_at.filter(|&resolved| resolved < request.period.to);
        let status =
            Status::of(row.muted, resolved_at, Some(row.last_seen), request.period.contains(row.first_seen));
        let (id, url) = request.audience.signature(&request.links, &row.id);
        Self {
            url,
            id,
            title: request.audience.title(&SignatureName { id: Some(row.id), title: row.title }),
            domain: row.domain,
            status,
            failure_count: row.failures,
            failure_count_before: row.failures_before,
            user_count: row.users,
            node_hours_lost: row.node_hours,
            first_seen: row.first_seen,
        }
    }
}
