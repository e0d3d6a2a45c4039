//! How an error began on a cluster: its first bad run, the last good one, and what changed between them.

use chrono::{DateTime, TimeDelta, Utc};
use rapsheet_ingest::job::ClusterName;
use serde::Serialize;
use utoipa::ToSchema;

use crate::base::error::Result;
use crate::base::paging::MAX_INNER_LIST;
use crate::clusters::Cluster;
use crate::dashboard::Sources;
use crate::jobs::occurrences;
use crate::jobs::occurrences::Milestone;
use crate::nodes::changes;
use crate::nodes::changes::Change;

/// How far back a good run is looked for.
const LONGEST_PAUSE: TimeDelta = TimeDelta::days(60);
/// How far back changes are listed where there is none.
const WITHOUT_GOOD_RUN: TimeDelta = TimeDelta::days(7);

/// How a signature began on one cluster.
#[derive(Debug, Serialize, ToSchema)]
pub struct Onset {
    pub cluster: ClusterName,
    pub first_bad_run: Milestone,
    /// The last run of the same user and job name that passed, within 60 days before.
    pub last_good_run: Option<Milestone>,
    /// The start of the good run, which a change during it may have spared; else a week before the bad one.
    pub changes_from: DateTime<Utc>,
    /// Those up to the end of the bad run, to any of its nodes or to the whole cluster, newest first.
    pub changes: Vec<Change>,
    pub change_count: usize,
}

/// None if the signature has not occurred there.
pub async fn of(sources: &Sources, cluster: &Cluster, stored_ids: &[String]) -> Result<Option<Onset>> {
    let db = &sources.db;
    let Some(bad) = occurrences::first_failure(db, cluster.id, stored_ids).await? else { return Ok(None) };
    let good = occurrences::last_pass_before(db, cluster.id, &bad, bad.at - LONGEST_PAUSE).await?;
    let changes_from =
        good.as_ref().map_or(bad.start() - WITHOUT_GOOD_RUN, |good| good.start().min(bad.start()));

    let mut changes = changes::between(&mut *db.acquire().await?, cluster, changes_from, bad.at).await?;
    let directory = sources.names.directory(db, cluster).await?;
    changes.retain(|change| change.touches(&bad.name_ids, &directory));
    Ok(Some(Onset {
        cluster: cluster.name.clone(),
        first_bad_run: bad,
        last_good_run: good,
        changes_from,
        change_count: changes.len(),
        changes: changes.into_iter().rev().take(MAX_INNER_LIST).collect(),
    }))
}
