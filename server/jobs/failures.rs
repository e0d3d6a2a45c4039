//! What is derived from a failed run: its diagnosis, its row in `failures`, and its signature.

use chrono::{DateTime, Utc};
use rapsheet_ingest::blame::{Blame, CausedBy};
use rapsheet_ingest::diagnosis::{Diagnosis, Domain, OriginScope};
use rapsheet_ingest::job::JobState;
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};

use super::runs::{Run, array_literal, column};
use crate::base::error::Result;

/// What lists and findings need of a failed run.
#[derive(Debug)]
pub struct Failure {
    run_id: i64,
    cluster_id: i32,
    at: DateTime<Utc>,
    signature_id: String,
    variant: Option<String>,
    domain: Domain,
    caused_by: CausedBy,
    blame: Blame,
    blame_overruled: bool,
    completed: bool,
    origin_scope: OriginScope,
    origin_ids: Vec<i32>,
    user_name: Option<String>,
    job_name: Option<String>,
    state: Option<JobState>,
    node_count: Option<i32>,
    node_hours: Option<f64>,
    cause_file: Option<String>,
    cause_line: Option<i64>,
    cause_text: String,
}

impl Failure {
    /// None if the run did not fail.
    pub fn new(
        run: &Run,
        diagnosis: &Diagnosis,
        origin_ids: Vec<i32>,
        staffs_blame: Option<Blame>,
    ) -> Option<Self> {
        let (cause, signature) = (diagnosis.cause.as_ref()?, diagnosis.signature.as_ref()?);
        let logs_blame = match Blame::of_log(cause.domain, cause.caused_by) {
            // Its script may have tried again, and succeeded. `run_blame` holds revisions to the same.
            Blame::System if run.has_completed() => Blame::Unknown,
            blame => blame,
        };
        Some(Self {
            run_id: run.id,
            cluster_id: run.cluster_id,
            at: run.at,
            signature_id: signature.id.clone(),
            variant: signature.variant.clone(),
            domain: cause.domain,
            caused_by: cause.caused_by,
            blame: staffs_blame.unwrap_or(logs_blame),
            blame_overruled: staffs_blame.is_some(),
            completed: run.has_completed(),
            origin_scope: diagnosis.origin_scope,
            origin_ids,
            user_name: run.user_name.clone(),
            job_name: run.name.clone(),
            state: run.state,
            node_count: run.node_count,
            node_hours: run.node_hours(),
            cause_file: cause.file.clone(),
            cause_line: cause.line.map(u64::cast_signed),
            cause_text: cause.text.clone(),
        })
    }
}

pub async fn delete(tx: &mut PgConnection, run_ids: &[i64]) -> Result<()> {
    if !run_ids.is_empty() {
        let query = sqlx::query!(
            "with removed as (delete from failures where run_id = any($1))
             delete from diagnoses where run_id = any($1)",
            run_ids,
        );
        query.execute(tx).await?;
    }
    Ok(())
}

/// Inserts failures with their diagnoses, in the same order, and the signatures that are new.
pub async fn insert(
    tx: &mut PgConnection,
    failures: &[Failure],
    diagnoses: &[Json<&Diagnosis>],
) -> Result<()> {
    if failures.is_empty() {
        return Ok(());
    }
    let query = sqlx::query_file!(
        "server/jobs/insert_failures.sql",
        column(failures, |failure| failure.run_id) as _,
        column(failures, |failure| failure.cluster_id) as _,
        column(failures, |failure| failure.at) as _,
        column(failures, |failure| &failure.signature_id) as _,
        column(failures, |failure| &failure.variant) as _,
        column(failures, |failure| failure.domain) as _,
        column(failures, |failure| failure.origin_scope) as _,
        column(failures, |failure| array_literal(&failure.origin_ids)) as _,
        column(failures, |failure| &failure.user_name) as _,
        column(failures, |failure| &failure.job_name) as _,
        column(failures, |failure| failure.node_count) as _,
        column(failures, |failure| failure.node_hours) as _,
        column(failures, |failure| &failure.cause_file) as _,
        column(failures, |failure| failure.cause_line) as _,
        column(failures, |failure| &failure.cause_text) as _,
        column(failures, |failure| failure.state) as _,
        diagnoses as _,
        column(failures, |failure| failure.caused_by) as _,
        column(failures, |failure| failure.blame) as _,
        column(failures, |failure| failure.blame_overruled) as _,
        column(failures, |failure| failure.completed) as _,
    );
    query.execute(tx).await?;
    Ok(())
}

/// The stored diagnoses of those of the runs that failed.
pub async fn diagnoses(db: impl PgExecutor<'_>, run_ids: &[i64]) -> Result<Vec<(i64, Diagnosis)>> {
    let query = sqlx::query!(
        r#"select run_id, diagnosis as "diagnosis: Json<Diagnosis>" from diagnoses where run_id = any($1)"#,
        run_ids,
    );
    Ok(query.map(|row| (row.run_id, row.diagnosis.0)).fetch_all(db).await?)
}
