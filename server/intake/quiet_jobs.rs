//! Tells which of the running jobs that have gone quiet have stalled.

use std::io::Read;

use chrono::{DateTime, Utc};
use rapsheet_ingest::hide_secrets;
use rapsheet_ingest::job::{QuietJob, Sign};
use rapsheet_ingest::node_log::{DRIFT, LEAD};
use rapsheet_ingest::receipt::Receipt;

use super::Intake;
use crate::base::error::{Error, Result};
use crate::base::ndjson::{Batches, Layout, RecordError, Records};
use crate::clusters::Cluster;
use crate::jobs::stalls;
use crate::jobs::stalls::Stall;
use crate::nodes::lines::faults::{Faults, Span};

const BATCH: usize = 5000;
const MOST_STALLS: usize = 100_000;
const LONGEST_TEXT: usize = 500;

/// Takes a cluster's quiet jobs as they were at `at`, one a line. It is believed up to `until`.
pub async fn store_quiet_jobs(
    intake: &Intake,
    cluster: &Cluster,
    body: impl Read + Send + 'static,
    at: DateTime<Utc>,
    until: DateTime<Utc>,
) -> Result<Receipt> {
    let limits = intake.limits.clone();
    let records = Records::new(body, limits.max_record_size);
    let mut batches = Batches::read(records, Layout::Lines(BATCH), move |job: QuietJob| {
        limits.check_hosts(&job.nodes).map_err(|reason| RecordError::Invalid { field: "nodes", reason })?;
        if job.last_output_at.timestamp() < 0 {
            return Err(RecordError::Invalid {
                field: "last_output_at",
                reason: "the year must be 1970 or later".into(),
            });
        }
        let hosts = job.nodes.len();
        Ok((job, hosts))
    });
    let directory = intake.names.directory_of_aliases(&intake.db, cluster).await?;
    let mut stalled = Vec::new();
    while let Some(jobs) = batches.next_batch().await? {
        let spans = jobs.iter().map(|(_, job)| span(job, at));
        let faults = Faults::load(&mut *intake.db.acquire().await?, cluster.id, &directory, spans).await?;
        for (line, job) in jobs {
            stalled.extend(judge(job, &faults, at));
            batches.report(line, Ok(()))?;
        }
        if stalled.len() > MOST_STALLS {
            return Err(Error::TooLarge(format!("over the limit of {MOST_STALLS} stalled jobs")));
        }
    }
    // A body that broke off must not clear the stalls that it did not reach.
    let outcome = batches.finish().await;
    if matches!(outcome, Ok(_) | Err(Error::BadLines(_))) {
        let mut tx = intake.db.begin().await?;
        stalls::replace(&mut tx, cluster.id, &stalled, at, until).await?;
        tx.commit().await?;
    }
    outcome
}

/// When a fault must have started to bear on the silence.
fn span(job: &QuietJob, now: DateTime<Utc>) -> Span {
    let last = job.last_output_at.min(now);
    let (from, to) = if job.sign.is_some() { (last - LEAD, last + LEAD) } else { (last - DRIFT, now) };
    (from.max(job.started_at.min(now)), to)
}

fn judge(job: QuietJob, faults: &Faults, now: DateTime<Utc>) -> Option<Stall> {
    let span = span(&job, now);
    let near =
        if faults.has_any(span) { faults.of_job(job.job_id.job(), &job.nodes, span) } else { Vec::new() };
    // On a shared node the GPU may be another job's, so its fault alone shows no stall.
    let may_be_anothers = job.shares_nodes && job.sign.is_none();
    let fitting = near.into_iter().filter(|fault| {
        fault.is_beyond_chance(job.last_output_at) && !(may_be_anothers && fault.gpu.is_some())
    });
    // Nor does a line that any user could have written.
    let fault =
        fitting.filter(|fault| job.sign.is_some() || !fault.unproven).min_by_key(|fault| fault.unproven);
    let (sign, stalled_at) = match job.sign {
        Some(sign) => (sign, job.last_output_at),
        None => (Sign::Fault, fault.as_ref()?.at),
    };
    // A job can print any name.
    let origin = job.origin.and_then(|origin| job.nodes.hosts().find(|node| node.stem() == origin.stem()));
    let (evidence, node) = fault.map_or((job.error, origin), |fault| (Some(fault.text), Some(fault.node)));
    let plain = |text: String| hide_secrets(&text).replace('\0', "").chars().take(LONGEST_TEXT).collect();
    Some(Stall {
        job_id: job.job_id.job().to_owned(),
        started_at: job.started_at,
        user: job.user.map(plain),
        name: job.name.map(plain),
        node_count: job.nodes.len() as i32,
        sign,
        stalled_at,
        node_hours: 0.0,
        evidence: evidence.map(plain),
        likely_node: node.map(|node| node.to_string()),
    })
}
