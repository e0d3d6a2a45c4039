//! One row for each failure.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::blame::Blame;
use rapsheet_ingest::diagnosis::{Domain, OriginScope};
use rapsheet_ingest::nodes::Hostlist;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Format, Request};
use crate::assessments::SignatureName;
use crate::base::error::{Error, Result};
use crate::base::paging::MAX_INNER_LIST;
use crate::base::text::format::number;
use crate::jobs::failed_runs;
use crate::jobs::failed_runs::FailedRun;

/// A sheet holds little more.
const MOST_ROWS: usize = 1_000_000;

#[derive(Serialize, ToSchema)]
pub struct ReportFailure {
    pub at: DateTime<Utc>,
    pub job_id: String,
    pub run_id: i64,
    pub user: Option<String>,
    pub job_name: Option<String>,
    pub node_count: Option<i32>,
    pub node_hours_lost: Option<f64>,
    pub domain: Domain,
    pub signature_id: String,
    pub signature: String,
    pub origin_scope: OriginScope,
    /// Empty unless the scope is `some`.
    pub origin: Hostlist,
    pub cause: String,
    pub url: String,
    pub blame: Blame,
    /// Null in an anonymous report, since it may quote a job's name or a note.
    pub blame_reason: Option<String>,
}

/// The period's failures, newest first, as far as the format shows them.
pub async fn of(request: &Request<'_>, format: Format) -> Result<Vec<ReportFailure>> {
    let Request { sources, cluster, period, .. } = request;
    let limit = match format {
        Format::Html | Format::Md => return Ok(Vec::new()),
        Format::Json => MAX_INNER_LIST,
        Format::Csv | Format::Xlsx => MOST_ROWS + 1,
    };
    let rows = failed_runs::newest(&sources.db, cluster.id, period.from..period.to, limit as i64).await?;
    if rows.len() > MOST_ROWS {
        let most = number(MOST_ROWS);
        return Err(Error::BadInput(format!("{format} holds at most {most} failures: ask for fewer days")));
    }
    let directory = sources.names.directory(&sources.db, cluster).await?;
    let (audience, links) = (request.audience.clone(), request.links.clone());
    // Most errors recur.
    let mut wordings = HashMap::new();
    let failure = move |row: FailedRun| {
        let blame_reason = audience.private(row.blame_reason());
        let error = wordings.entry((row.signature_id, row.cause_text)).or_insert_with_key(|(id, text)| {
            let title = audience.title(&SignatureName { id: Some(id.clone()), title: row.title });
            (audience.signature(&links, id).0, title, audience.cause(id, text))
        });
        let (signature_id, signature, cause) = error.clone();
        let (job_id, url) = audience.job(&links, &row.job_id, row.run_id);
        let origin = row.origin_ids.iter().filter_map(|&id| directory.by_name_id(id));
        ReportFailure {
            at: row.at,
            url,
            job_id,
            run_id: row.run_id,
            user: row.user.and_then(|name| audience.private(&name)),
            job_name: row.job_name.and_then(|name| audience.private(&name)),
            node_count: row.node_count,
            node_hours_lost: row.node_hours,
            domain: row.domain,
            signature_id,
            signature,
            origin_scope: row.origin_scope,
            origin: Hostlist::fold_sorted(origin.map(|node| &node.name).unique()),
            cause,
            blame: row.blame,
            blame_reason,
        }
    };
    Ok(tokio::task::spawn_blocking(move || rows.into_iter().map(failure).collect()).await?)
}
