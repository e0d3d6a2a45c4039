//! Deletes a job.

use itertools::Itertools;

use super::Intake;
use crate::accounts::audit;
use crate::base::error::Result;
use crate::clusters::Cluster;
use crate::jobs::detail::RunChoice;
use crate::jobs::{detail, runs};

/// Deletes every run of the job, or only the chosen one.
pub async fn delete_job(
    intake: &Intake,
    cluster: &Cluster,
    job: &str,
    choice: RunChoice,
    by: &str,
) -> Result<()> {
    let (runs, chosen) = detail::runs_of(&intake.db, cluster, job, choice).await?;
    let job = format!("the job {} on {}", runs[chosen].job_id, cluster.name);
    let (ids, summary) = match choice.run {
        Some(_) => (vec![runs[chosen].id], format!("deleted the run {} of {job}", runs[chosen].id)),
        None => (runs.iter().map(|run| run.id).collect_vec(), format!("deleted {job}")),
    };
    let mut tx = intake.db.begin().await?;
    runs::delete(&mut *tx, &ids).await?;
    audit::record(&mut *tx, by, &summary).await?;
    Ok(tx.commit().await?)
}
