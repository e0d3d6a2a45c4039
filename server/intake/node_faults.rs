//! Brings a run and its nodes' faults together, whichever arrives first.
//!
//! A run's transaction reads faults under a shared lock, and one that adds faults looks for runs under the same
//! lock, alone. So the later of the two sees the other.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::JobState;
use rapsheet_ingest::node_log::{BACKGROUND, DRIFT, LEAD, LONGEST_LEAD};
use rapsheet_ingest::nodes::NodeName;
use sqlx::PgConnection;

use super::open_run::OpenRun;
use super::save::ClusterContexts;
use crate::base::error::Result;
use crate::jobs::runs::Run;
use crate::jobs::stalls;
use crate::nodes::Node;
use crate::nodes::lines::faults::{Faults, Span};

/// Gives the runs that are about to be diagnosed their stalls and their nodes' faults.
pub(super) async fn load(
    tx: &mut PgConnection,
    contexts: &ClusterContexts,
    runs: &mut [OpenRun],
) -> Result<()> {
    let may_have_failed =
        |open: &OpenRun| open.run.state != Some(JobState::Completed) || !open.logs.is_empty();
    let is_due =
        |open: &&mut OpenRun| open.has_changed() && open.run.ended_at.is_some() && may_have_failed(open);
    let mut due = runs.iter_mut().filter(is_due).collect_vec();
    if due.is_empty() {
        return Ok(());
    }
    let cluster_ids = due.iter().map(|open| open.run.cluster_id).sorted().dedup().collect_vec();
    let lock = sqlx::query_scalar!(
        r#"select true as "held!" from unnest($1::int[]) as id, pg_advisory_xact_lock_shared(hashtext('node faults'), id)"#,
        &cluster_ids
    );
    lock.fetch_all(&mut *tx).await?;
    let stalled = stalls::at_the_end_of(tx, &due.iter().map(|open| &open.run).collect_vec()).await?;
    let stalled: HashMap<_, _> = stalled.into_iter().collect();
    due.iter_mut().for_each(|open| open.stalled_at = stalled.get(&open.run.id).copied());

    for (cluster_id, mut runs) in due.into_iter().into_group_map_by(|open| open.run.cluster_id) {
        let directory = &contexts.of(&runs[0].run).directory;
        let faults =
            Faults::load(tx, cluster_id, directory, runs.iter().filter_map(|open| span(open))).await?;
        for open in &mut runs {
            let near = span(open).filter(|&span| faults.has_any(span));
            if let Some((span, nodes)) = near.and_then(|span| Some((span, open.run.allocation()?))) {
                open.node_faults = faults.of_job(&open.run.job_id, &nodes, span);
                open.node_faults.retain(|fault| fault.gpu.is_none() || open.run.gpus != Some(0));
            }
        }
        add_sharers(tx, cluster_id, &mut runs).await?;
    }
    Ok(())
}

/// When a fault must have started to have ended the run.
fn span(open: &OpenRun) -> Option<Span> {
    let ended_at = open.run.ended_at?;
    let (from, to) = match open.stalled_at {
        Some(stalled_at) => (stalled_at - LEAD, (stalled_at + LEAD).min(ended_at + DRIFT)),
        None => (ended_at - LONGEST_LEAD, ended_at + DRIFT),
    };
    Some((open.run.started_at.map_or(from, |start| from.max(start - DRIFT)), to))
}

/// Tells each fault of a GPU which other jobs on its node failed. A run that is new to them is weighed in theirs too.
async fn add_sharers(tx: &mut PgConnection, cluster_id: i32, runs: &mut [&mut OpenRun]) -> Result<()> {
    let in_hand = runs.iter().map(|open| open.run.id).collect_vec();
    let has_died = |run: &Run| run.state.map_or(run.exit_code != Some(0), |state| state == JobState::Failed);
    let mut by_node = HashMap::<NodeName, Vec<_>>::new();
    for open in runs.iter().filter(|open| has_died(&open.run)) {
        for node in
            open.node_faults.iter().filter(|fault| fault.gpu.is_some()).map(|fault| &fault.node).unique()
        {
            by_node.entry(node.clone()).or_default().push((
                open.run.id,
                open.run.started_at,
                open.run.ended_at,
            ));
        }
    }
    let mut outdated = Vec::new();
    for open in runs {
        let (own_id, is_news) = (open.run.id, open.as_stored.as_ref() != Some(&open.run));
        let (own_start, own_end) = (open.run.started_at, open.run.ended_at);
        for fault in open.node_faults.iter_mut().filter(|fault| fault.gpu.is_some()) {
            let stored = sqlx::query!(
                "select id, started_at, ended_at from runs
                 where cluster_id = $1 and at between $3 and $4 and id <> all($5) and gpus is distinct from 0
                   and name_ids && array(select id from names where cluster_id = $1 and name = $2)
                   and (state = 'FAILED' or state is null and exit_code is distinct from 0)",
                cluster_id,
                fault.node.as_str(),
                fault.at - DRIFT,
                fault.at + LONGEST_LEAD,
                &in_hand,
            );
            let stored = stored.map(|row| (row.id, row.started_at, row.ended_at)).fetch_all(&mut *tx).await?;
            outdated.extend(stored.iter().map(|&(id, ..)| id).filter(|_| is_news));
            let others = stored.iter().chain(by_node.get(&fault.node).into_iter().flatten());
            // One job after another on a broken node share nothing.
            let overlapping =
                others.filter(|&&(id, start, end)| id != own_id && start < own_end && own_start < end);
            fault.others_ended_at = overlapping.filter_map(|&(.., end)| end).collect();
        }
    }
    queue(tx, cluster_id, &outdated).await
}

/// Has the failed runs diagnosed again that these faults may explain, or whose explanation they make a coincidence.
pub(super) async fn queue_runs_near(
    tx: &mut PgConnection,
    cluster_id: i32,
    faults: &[(&Node, DateTime<Utc>)],
) -> Result<()> {
    if faults.is_empty() {
        return Ok(());
    }
    sqlx::query!("select pg_advisory_xact_lock(hashtext('node faults'), $1)", cluster_id)
        .execute(&mut *tx)
        .await?;
    let probes = faults.iter().flat_map(|(node, at)| node.name_ids.iter().map(move |&id| (id, *at)));
    let (name_ids, times): (Vec<_>, Vec<_>) = probes.unzip();
    let seconds = |delta: chrono::TimeDelta| delta.as_seconds_f64();
    let near = sqlx::query_scalar!(
        "select distinct runs.id from unnest($1::int[], $2::timestamptz[]) as fault (name_id, at)
         join runs on name_ids @> array[name_id] and ended_at >= fault.at - make_interval(secs => $3)
         join failures on run_id = runs.id
         where ended_at <= fault.at + make_interval(secs => case when runs.node_count > 1 then $5::float8 else $4 end)
            or started_at <= fault.at + make_interval(secs => $3)",
        &name_ids,
        &times,
        seconds(DRIFT),
        seconds(LONGEST_LEAD),
        seconds(LONGEST_LEAD + BACKGROUND),
    );
    let run_ids = near.fetch_all(&mut *tx).await?;
    queue(tx, cluster_id, &run_ids).await
}

/// They wait in line with the runs that a change of aliases has outdated.
async fn queue(tx: &mut PgConnection, cluster_id: i32, run_ids: &[i64]) -> Result<()> {
    if !run_ids.is_empty() {
        let insert = sqlx::query!(
            "with change as (select nextval(pg_get_serial_sequence('alias_changes', 'id')) as id)
             insert into runs_to_rediagnose (change_id, cluster_id, run_id)
             select distinct change.id, $1::int, run_id from change, unnest($2::bigint[]) as run_id",
            cluster_id,
            run_ids,
        );
        insert.execute(tx).await?;
    }
    Ok(())
}
