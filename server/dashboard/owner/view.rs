//! A run as its owner sees it. Every field is named here, so a new one does not compile until someone has
//! decided whether it can hold anything of other people's.

use std::cell::LazyCell;
use std::collections::HashMap;

use itertools::Itertools;
use rapsheet_ingest::Glossary;
use rapsheet_ingest::diagnosis::Diagnosis;

use crate::base::error::Result;
use crate::base::paging::MAX_INNER_LIST;
use crate::dashboard::Sources;
use crate::jobs::detail::{DiagnosisView, JobView, RunSummary};
use crate::jobs::failures;
use crate::jobs::list::{JobFailureSummary, JobSummary};
use crate::jobs::runs::Run;

/// `runs` are the owner's own under this id.
pub(super) async fn job(sources: &Sources, job: JobView, runs: &[Run]) -> Result<JobView> {
    let diagnosis = diagnosis(sources, &job).await?;
    let pasted = job.logs.iter().filter(|log| log.pasted).count();
    Ok(JobView {
        diagnosis: DiagnosisView { diagnosis, ..job.diagnosis },
        cancelled_by: job.cancelled_by.filter(|who| Some(who) == job.user.as_ref()),
        // Its note is among staff. `blame_reason` says that they have looked.
        correction: None,
        // A ticket holds what other people wrote.
        logs: job.logs.into_iter().filter(|log| !log.pasted).collect(),
        log_count: job.log_count - pasted,
        runs: runs.iter().take(MAX_INNER_LIST).map(RunSummary::from).collect(),
        run_count: runs.len(),
        cluster: job.cluster,
        job_id: job.job_id,
        job_alias: job.job_alias,
        run_id: job.run_id,
        user: job.user,
        name: job.name,
        partition: job.partition,
        nodes: job.nodes,
        node_count: job.node_count,
        task_count: job.task_count,
        account: job.account,
        cpus: job.cpus,
        gpus: job.gpus,
        started_at: job.started_at,
        ended_at: job.ended_at,
        state: job.state,
        exit_code: job.exit_code,
        steps: job.steps,
        failed_node: job.failed_node,
        never_started: job.never_started,
        no_log_reason: job.no_log_reason,
        log_modified_at: job.log_modified_at,
        at: job.at,
        received_at: job.received_at,
        is_undated: job.is_undated,
        node_hours: job.node_hours,
        blame: job.blame,
        blame_reason: job.blame_reason,
        blame_is_revisable: job.blame_is_revisable,
        diagnosis_error: job.diagnosis_error,
    })
}

/// A run's diagnosis in its own words, with today's names of its nodes. The reasoning is for staff, and may name them.
pub async fn diagnosis(sources: &Sources, job: &JobView) -> Result<Diagnosis> {
    let own = diagnoses(sources, &[job.run_id]).await?.remove(&job.run_id).unwrap_or_default();
    let shown = &job.diagnosis.diagnosis;
    Ok(Diagnosis { origin: shown.origin.clone(), bystanders: shown.bystanders.clone(), why: None, ..own })
}

pub(super) async fn summaries(sources: &Sources, mut jobs: Vec<JobSummary>) -> Result<Vec<JobSummary>> {
    let failed = jobs.iter().filter(|job| job.failure.is_some()).map(|job| job.run_id).collect_vec();
    let mut diagnoses = diagnoses(sources, &failed).await?;
    for job in &mut jobs {
        let own = diagnoses.remove(&job.run_id).and_then(|own| own.cause.zip(own.signature));
        job.failure = job.failure.take().zip(own).map(|(failure, (cause, signature))| JobFailureSummary {
            signature_id: signature.id,
            title: signature.title,
            text: cause.text,
            domain: failure.domain,
            blame: failure.blame,
            blame_reason: failure.blame_reason,
            blame_is_revisable: failure.blame_is_revisable,
            origin_scope: failure.origin_scope,
            origin: failure.origin,
            origin_count: failure.origin_count,
            more_origins: failure.more_origins,
            node_hours: failure.node_hours,
        });
    }
    Ok(jobs)
}

/// As they were stored, since after a merge or a renaming a signature's id and title are another user's
/// error or staff's words. A node's line can name any user's process, and so is told in its rule's words.
async fn diagnoses(sources: &Sources, run_ids: &[i64]) -> Result<HashMap<i64, Diagnosis>> {
    let mut diagnoses = failures::diagnoses(&sources.db, run_ids).await?;
    let glossary = LazyCell::new(|| Glossary::new(&sources.catalogue));
    for (_, diagnosis) in &mut diagnoses {
        if let (Some(cause), Some(signature)) = (&mut diagnosis.cause, &mut diagnosis.signature)
            && cause.in_node_log
        {
            cause.text = glossary.error(Some(&signature.id), &cause.text).to_string();
            signature.title = glossary.title(&signature.id).to_string();
            signature.id = glossary.id(&signature.id).to_string();
        }
    }
    Ok(diagnoses.into_iter().collect())
}
