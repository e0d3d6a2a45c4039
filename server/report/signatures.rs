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
        let with = |status| all.iter().filter(|signature| signature.status == status).cloned().collect();
        Ok(Self {
            new: with(Status::New),
            returning: with(Status::BackAgain),
            top: all.into_iter().collect(),
        })
    }
}

impl ReportSignature {
    fn new(request: &Request<'_>, row: SignatureRow) -> Self {
        // As in the dashboard's list, but as of the period's end.
        let status = match row.resolved_at.filter(|&resolved| resolved < request.period.to) {
            _ if row.muted => Status::Muted,
            Some(resolved) if row.last_seen > resolved => Status::BackAgain,
            _ if request.period.contains(row.first_seen) => Status::New,
            Some(_) => Status::Resolved,
            None => Status::Ongoing,
        };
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
