//! One run of a job, with its diagnosis.

use chrono::{DateTime, Utc};
use rapsheet_ingest::blame::Blame;
use rapsheet_ingest::diagnosis::Diagnosis;
use rapsheet_ingest::job::{ClusterName, JobId, JobState, Step};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use utoipa::{IntoParams, ToSchema};

use super::corrections::Correction;
use super::logs::Log;
use super::runs::Run;
use super::{corrections, failed_runs, failures, logs, runs};
use crate::base::error::{Error, Result};
use crate::base::paging::MAX_INNER_LIST;
use crate::clusters::Cluster;
use crate::nodes::Names;
use crate::signatures::succession;

/// Which run of a job is meant.
#[derive(Debug, Clone, Copy, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RunChoice {
    /// A `run_id`; the newest run unless given.
    pub run: Option<i64>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct JobView {
    pub cluster: ClusterName,
    pub job_id: String,
    /// Its id as an array task or a component, such as `19_2`.
    pub job_alias: Option<String>,
    pub run_id: i64,
    pub user: Option<String>,
    pub name: Option<String>,
    pub partition: Option<String>,
    /// The hostlist, as it was sent.
    pub nodes: Option<String>,
    pub node_count: Option<i32>,
    pub task_count: Option<i32>,
    pub account: Option<String>,
    /// On all its nodes together, as are `gpus`.
    pub cpus: Option<i32>,
    pub gpus: Option<i32>,
    pub started_at: Option<DateTime<Utc>>,
    pub ended_at: Option<DateTime<Utc>>,
    pub state: Option<JobState>,
    pub exit_code: Option<i32>,
    pub steps: Vec<Step>,
    pub failed_node: Option<String>,
    /// A user's name, or the uid where only that is known.
    pub cancelled_by: Option<String>,
    /// It ended while it still waited for nodes.
    pub never_started: bool,
    pub no_log_reason: Option<String>,
    pub log_modified_at: Option<DateTime<Utc>>,
    /// Its place in time: its end, else the best that is known, at worst `received_at`.
    pub at: DateTime<Utc>,
    pub received_at: DateTime<Utc>,
    #[serde(skip)]
    pub is_undated: bool,
    pub node_hours: Option<f64>,
    pub diagnosis: DiagnosisView,
    /// Whose doing the failure was, given all that is known. Null if the run did not fail.
    pub blame: Option<Blame>,
    /// One sentence, fit for the job's owner.
    pub blame_reason: Option<String>,
    #[serde(skip)]
    pub blame_is_revisable: bool,
    /// Why a log of this run could not be diagnosed.
    pub diagnosis_error: Option<String>,
    /// What staff put right; `diagnosis` has it applied.
    pub correction: Option<Correction>,
    pub logs: Vec<LogSummary>,
    pub log_count: usize,
    /// Every run of the job, newest first.
    pub runs: Vec<RunSummary>,
    pub run_count: usize,
}

/// A diagnosis under today's names of its signature and nodes.
#[derive(Debug, Serialize, ToSchema)]
pub struct DiagnosisView {
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    pub origin_count: usize,
    pub bystander_count: usize,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct LogSummary {
    pub name: String,
    /// In bytes.
    pub size: i64,
    pub line_count: i64,
    /// The sender left parts out.
    pub cut: bool,
    /// Retention has removed its bytes.
    pub expired: bool,
    /// Staff saved it from Diagnose.
    pub pasted: bool,
    #[serde(skip)]
    pub id: i64,
    pub received_at: DateTime<Utc>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct RunSummary {
    pub run_id: i64,
    pub started_at: Option<DateTime<Utc>>,
    pub ended_at: Option<DateTime<Utc>>,
    pub state: Option<JobState>,
    pub exit_code: Option<i32>,
    pub nodes: Option<String>,
    pub has_log: bool,
}

/// The runs of a job by any form of its id, newest first, and the place of the chosen one; or a 404.
pub async fn runs_of(
    db: &PgPool,
    cluster: &Cluster,
    job: &str,
    choice: RunChoice,
) -> Result<(Vec<Run>, usize)> {
    let no_job = || Error::NotFound(format!("{} has no job {job:?}", cluster.name));
    let runs = runs::find(db, cluster.id, &job.parse::<JobId>().map_err(|_| no_job())?).await?;
    let wanted = match choice.run {
        Some(id) => Some(runs::current_id(db, id).await?),
        None => None,
    };
    match (runs.iter().position(|run| wanted.is_none_or(|id| run.id == id)), choice.run) {
        (Some(chosen), _) => Ok((runs, chosen)),
        (None, Some(id)) if !runs.is_empty() => {
            Err(Error::NotFound(format!("the job {job} has no run {id}")))
        }
        (None, _) => Err(no_job()),
    }
}

/// The chosen run, or a 404.
pub async fn run_of(db: &PgPool, cluster: &Cluster, job: &str, choice: RunChoice) -> Result<Run> {
    let (mut runs, chosen) = runs_of(db, cluster, job, choice).await?;
    Ok(runs.swap_remove(chosen))
}

pub async fn get(
    db: &PgPool,
    names: &Names,
    cluster: &Cluster,
    job: &str,
    choice: RunChoice,
) -> Result<JobView> {
    let (mut runs, chosen) = runs_of(db, cluster, job, choice).await?;
    let summaries = runs.iter().take(MAX_INNER_LIST).map(RunSummary::from).collect();
    let run_count = runs.len();
    let run = runs.swap_remove(chosen);
    let diagnosis = failures::diagnoses(db, &[run.id]).await?.pop().unwrap_or_default().1;
    let logs = logs::of_runs(db, &[run.id]).await?;
    let failed = failed_runs::by_ids(db, &[run.id]).await?.pop();
    Ok(JobView {
        blame: failed.as_ref().map(|failed| failed.blame),
        blame_reason: failed.as_ref().map(|failed| failed.blame_reason().into()),
        blame_is_revisable: failed.is_some_and(|failed| failed.blame_is_revisable),
        diagnosis: DiagnosisView::current(db, names, cluster, diagnosis).await?,
        correction: corrections::of_runs(db, &[run.id]).await?.pop(),
        log_count: logs.len(),
        logs: logs.into_iter().take(MAX_INNER_LIST).map(LogSummary::from).collect(),
        runs: summaries,
        run_count,
        cluster: cluster.name.clone(),
        state: run.state,
        steps: run.steps().to_vec(),
        is_undated: run.is_undated(),
        node_hours: run.node_hours(),
        job_id: run.job_id,
        job_alias: run.job_alias,
        run_id: run.id,
        user: run.user_name,
        name: run.name,
        partition: run.partition,
        nodes: run.nodes,
        node_count: run.node_count,
        task_count: run.task_count,
        account: run.account,
        cpus: run.cpus,
        gpus: run.gpus,
        started_at: run.started_at,
        ended_at: run.ended_at,
        exit_code: run.exit_code,
        failed_node: run.failed_node,
        cancelled_by: run.cancelled_by,
        never_started: run.never_started,
        no_log_reason: run.no_log_reason,
        log_modified_at: run.log_modified_at,
        at: run.at,
        received_at: run.received_at,
        diagnosis_error: run.diagnosis_error,
    })
}

impl DiagnosisView {
    /// With the names that the diagnosis itself has.
    pub fn new(mut diagnosis: Diagnosis) -> Self {
        let (origin_count, bystander_count) = (diagnosis.origin.len(), diagnosis.bystanders.len());
        diagnosis.origin.truncate(MAX_INNER_LIST);
        diagnosis.bystanders.truncate(MAX_INNER_LIST);
        Self { diagnosis, origin_count, bystander_count }
    }

    /// With the signature that its own stands for today.
    pub async fn with_current_signature(db: &PgPool, mut diagnosis: Diagnosis) -> Result<Self> {
        if let Some(signature) = &mut diagnosis.signature
            && let Some(current) = succession::current(db, &signature.id).await?
        {
            (signature.id, signature.title) = current;
        }
        Ok(Self::new(diagnosis))
    }

    /// With today's signature, and today's names and aliases of its origin.
    async fn current(
        db: &PgPool,
        names: &Names,
        cluster: &Cluster,
        mut diagnosis: Diagnosis,
    ) -> Result<Self> {
        if !diagnosis.origin.is_empty() {
            let directory = names.directory(db, cluster).await?;
            for origin in &mut diagnosis.origin {
                let Some(node) = directory.by_name(&origin.name) else { continue };
                // A spelling that is not stored, such as a full domain name, stays beside the node's own.
                let spellings = origin.aliases.iter().filter(|alias| directory.by_name(alias).is_none());
                origin.aliases = node.aliases.iter().chain(spellings).cloned().collect();
                origin.name = node.name.clone();
            }
        }
        Self::with_current_signature(db, diagnosis).await
    }
}

impl From<&Run> for RunSummary {
    fn from(run: &Run) -> Self {
        let Run { id, started_at, ended_at, exit_code, has_log, .. } = *run;
        Self {
            run_id: id,
            started_at,
            ended_at,
            state: run.state,
            exit_code,
            nodes: run.nodes.clone(),
            has_log,
        }
    }
}

impl From<Log> for LogSummary {
    fn from(Log { id, name, size, line_count, cut, expired, pasted, received_at, .. }: Log) -> Self {
        Self { name, size, line_count, cut, expired, pasted, id, received_at }
    }
}
