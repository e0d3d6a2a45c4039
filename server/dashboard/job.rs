//! What support staff need beside a job's diagnosis.

use rapsheet_ingest::diagnosis::{Cause, OriginScope};
use rapsheet_ingest::job::JobState;
use serde::Serialize;
use utoipa::ToSchema;

use super::node_lines::{self, LinesAround};
use super::reply::Reply;
use crate::assessments::{Freshness, Standing};
use crate::base::error::Result;
use crate::clusters::Cluster;
use crate::clusters::scope::Scope;
use crate::dashboard::Sources;
use crate::jobs::detail::JobView;
use crate::jobs::excerpt::{LogLine, MarkedLog};
use crate::jobs::list;
use crate::jobs::list::JobSummary;
use crate::signatures;
use crate::signatures::fixes;
use crate::signatures::fixes::{KnownFix, Traits};

const SIMILAR_JOBS: usize = 8;
const STANDINGS: usize = 20;

/// All of it is empty for a job that did not fail.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct JobTriage {
    /// The lines around the cause.
    pub context: Vec<LogLine>,
    #[serde(flatten)]
    pub around: LinesAround,
    /// What the recent jobs say of the first 20 nodes where it arose.
    pub standings: Vec<Standing>,
    /// The fixes that are for this job, the most limited first.
    pub known_fixes: Vec<KnownFix>,
    /// The newest other jobs of its signature on its cluster, those of its variant first.
    pub similar: Vec<JobSummary>,
    /// How the scheduler's state and the log differ, if they do.
    #[schema(value_type = Option<String>)]
    pub disagreement: Option<&'static str>,
    /// An answer to the job's owner.
    pub reply: Option<String>,
}

pub async fn get(
    sources: &Sources,
    cluster: &Cluster,
    job: &JobView,
    freshness: Freshness,
) -> Result<JobTriage> {
    let diagnosis = &job.diagnosis.diagnosis;
    let (Some(cause), Some(signature)) = (&diagnosis.cause, &diagnosis.signature) else {
        return Ok(JobTriage::default());
    };
    let is_expired = |file: &&String| job.logs.iter().any(|log| log.expired && log.name == **file);
    let context = match cause.file.as_ref().filter(|file| !is_expired(file)) {
        Some(file) => MarkedLog::open(&sources.db, job, file).await?.context(&sources.db).await?,
        None => Vec::new(),
    };
    let traits =
        Traits { name: job.name.clone(), user: job.user.clone(), variant: signature.variant.clone() };
    let mut known_fixes = fixes::of(&sources.db, &signature.id).await?;
    known_fixes.retain(|fix| fix.applies_to(&traits));

    let scope = Scope { clusters: vec![cluster.clone()] };
    let stored_ids = signatures::get(&sources.db, &signature.id).await?.stored_ids;
    let mut similar = list::similar(
        &sources.db,
        &sources.names,
        &scope,
        stored_ids,
        traits.variant.as_deref(),
        SIMILAR_JOBS + 1,
    )
    .await?;
    similar.retain(|other| other.run_id != job.run_id);
    similar.truncate(SIMILAR_JOBS);
    let mut standings = Vec::new();
    if diagnosis.origin_scope == OriginScope::Some {
        let assessment = sources.assessments.usual(cluster, freshness).await?;
        let origin = diagnosis.origin.iter().take(STANDINGS);
        standings.extend(origin.filter_map(|node| assessment.standing(&node.name)).cloned());
    }
    Ok(JobTriage {
        standings,
        reply: Reply::of(sources, cluster, job, freshness).await?.map(|reply| reply.letter()),
        disagreement: disagreement(job, cause),
        around: node_lines::of_job(sources, cluster, job).await?,
        context,
        known_fixes,
        similar,
    })
}

fn disagreement(job: &JobView, cause: &Cause) -> Option<&'static str> {
    match (job.state?, cause.file.is_some(), cause.domain) {
        (JobState::Completed, true, _) => {
            Some("The scheduler saw a success, but the log shows a failure: the script hid its exit code.")
        }
        (_, _, domain) if domain.is_deliberate_stop() => None,
        (JobState::Timeout, true, _) => {
            Some("The time limit only ended the job. It had failed before, and then hung or went on.")
        }
        (JobState::Cancelled, true, _) => Some("The job had already failed when it was cancelled."),
        _ => None,
    }
}
