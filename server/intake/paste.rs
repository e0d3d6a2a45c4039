//! Saves a pasted text as a log, and takes it back. It replaces nothing, so it can be undone.

use std::io::Read;

use chrono::TimeDelta;
use itertools::Itertools;
use rapsheet_ingest::job::JobRecord;

use super::commit::{Stored, commit};
use super::open_run::OpenRun;
use super::save::ClusterContexts;
use super::scanned::ScannedLog;
use super::submission::{LogName, Submission, Writer};
use super::{attach, save, typed};
use crate::accounts::audit;
use crate::base::error::Result;
use crate::clusters;
use crate::intake::Intake;
use crate::jobs::runs::Typed;
use crate::jobs::{logs, runs};
use crate::nodes::aliases;

/// A ticket's date may be this far from the run that it means. Beyond that, the id was used again.
pub const REACH: TimeDelta = TimeDelta::days(90);

/// Fails if `store` would refuse the record.
pub fn check(intake: &Intake, record: &JobRecord) -> Result<()> {
    Submission::new(intake, record.clone(), &Writer::default())?;
    Ok(())
}

/// Adds `body` to the run with the id `run`, or else to a new one.
pub async fn store(
    intake: &Intake,
    record: JobRecord,
    run: Option<i64>,
    name: LogName,
    mut body: impl Read + Send + 'static,
    by: &str,
) -> Result<Stored> {
    let (shared, pasted_by) = (intake.clone(), Some(by.to_owned()));
    let read = move || -> Result<_> {
        let submission = Submission::new(&shared, record, &Writer::default())?;
        let log = Some((Some(name), ScannedLog::read(&shared.catalogue, &mut body)?));
        Ok((Submission { run, log, pasted_by, ..submission }, body))
    };
    // The body holds the upload's place among those in progress, so it lives until the commit.
    let (submission, _body) = tokio::task::spawn_blocking(read).await??;
    let stored = commit(intake, vec![submission]).await?.remove(0)?;
    Ok(stored)
}

/// Says whether the run lacked the text or any of the facts.
pub(super) fn add(open: &mut OpenRun, log_id: i64, submission: Submission) -> bool {
    let Some((Some(name), scanned)) = submission.log else { return false };
    open.run.typed |= Typed::Existence.bit_if(open.as_stored.is_none());
    let filled = typed::fill(&mut open.run, &submission.record);
    if filled == 0 && open.logs.iter().any(|log| log.row.hash == scanned.hash.as_bytes()) {
        return false;
    }
    if Typed::Nodes.is_in(filled) {
        open.new_hosts = Some(submission.hosts);
    }
    attach::pasted(open, log_id, name, scanned, filled);
    true
}

/// Removes those of the logs that were pasted, with the facts that came with them and any run of which
/// nothing else is known. Gives the ids of their jobs.
pub async fn undo(intake: &Intake, log_ids: &[i64], by: &str) -> Result<Vec<String>> {
    let run_ids = logs::runs_of_pastes(&intake.db, log_ids).await?;
    let cluster_ids =
        runs::by_ids(&intake.db, &run_ids).await?.iter().map(|run| run.cluster_id).collect_vec();
    let mut contexts = ClusterContexts::default();
    for cluster in
        clusters::all(&intake.db).await?.into_iter().filter(|cluster| cluster_ids.contains(&cluster.id))
    {
        contexts.add(intake, cluster).await?;
    }

    let mut tx = intake.db.begin().await?;
    let stored = runs::by_ids_for_update(&mut tx, &run_ids).await?;
    let (mut kept, mut taught) = (Vec::new(), Vec::new());
    for mut open in OpenRun::load(&mut tx, stored).await? {
        let proven = open.proven_aliases();
        let undone = open.logs.extract_if(.., |log| log.row.pasted && log_ids.contains(&log.row.id));
        let undone = undone.collect_vec();
        let (job_id, cluster) = (&open.run.job_id, &contexts.of(&open.run).cluster.name);
        let summary = format!("took back what was pasted for the job {job_id} on {cluster}");
        audit::record(&mut *tx, by, &summary).await?;
        let still_proven = open.proven_aliases();
        let unproven = proven.into_iter().filter(|pair| !still_proven.contains(pair)).collect_vec();
        taught.push((open.run.clone(), unproven));
        if open.logs.is_empty() && Typed::Existence.is_in(open.run.typed) {
            runs::delete(&mut *tx, &[open.run.id]).await?;
            continue;
        }
        let mut facts = 0;
        for log in undone {
            logs::delete(&mut tx, log.row.id).await?;
            facts |= log.row.typed;
        }
        // Any paste that is left needs the date.
        let is_last = open.logs.iter().all(|log| !log.row.pasted);
        typed::forget(&mut open.run, (facts & !(Typed::Date as i16)) | Typed::Date.bit_if(is_last));
        open.stale = true;
        kept.push(open);
    }
    let (kept, results) = save::diagnose_changed(intake, &mut tx, &contexts, kept).await?;
    save::write(intake, tx, kept, results).await?;

    for (run, pairs) in &taught {
        aliases::unlearn(&mut *intake.db.acquire().await?, run.cluster_id, run.id, pairs).await?;
    }
    Ok(taught.into_iter().map(|(run, _)| run.job_id).collect())
}
