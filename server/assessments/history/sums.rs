//! Some runs in the form that the model reads: each failure by itself, and the others summed by their work
//! and allocation.

use std::collections::HashMap;

use anyhow::Context;
use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_findings::history::{RunOutcome, Time, Times};
use rapsheet_ingest::blame::CausedBy;
use rapsheet_ingest::diagnosis::{Domain, OriginScope};
use rapsheet_ingest::job::JobState;
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;
use sqlx::types::Text;

use crate::base::compression::compress;
use crate::base::error::Result;
use crate::clusters::Cluster;

/// It holds ids of names and of stored signatures, so that no alias or merge outdates it.
#[derive(Default, Serialize, Deserialize)]
pub struct Sums {
    pub works: Vec<Work>,
    pub signature_ids: Vec<String>,
    pub runs: Vec<Sum>,
    /// The allocations of the runs, one after the other.
    pub name_ids: Vec<i32>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Work {
    pub user: Option<String>,
    pub name: Option<String>,
    pub partition: Option<String>,
    pub size: Option<usize>,
    pub task_count: Option<usize>,
    pub self_reported: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Sum {
    pub work: usize,
    pub name_count: usize,
    pub times: Times,
    pub outcome: RunOutcome,
    pub failure: Option<Box<Failure>>,
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub run_id: i64,
    pub signature: usize,
    pub domain: Domain,
    pub caused_by: CausedBy,
    pub exit_code: Option<i32>,
    pub origin_ids: Vec<i32>,
    pub blameless: bool,
    pub silent_since: Option<Time>,
    pub node_hours: f64,
    pub undated: bool,
    pub lost_a_node: bool,
    pub unproven: bool,
}

/// A row of `runs.sql`. The fields from `signature_id` on are those of its failure.
struct RunRow {
    id: i64,
    user_name: Option<String>,
    name: Option<String>,
    partition: Option<String>,
    name_ids: Option<Vec<i32>>,
    node_count: Option<i32>,
    task_count: Option<i32>,
    started_at: Option<DateTime<Utc>>,
    at: DateTime<Utc>,
    undated: bool,
    self_reported: bool,
    outcome: Text<RunOutcome>,
    state: Option<JobState>,
    silent_since: Option<DateTime<Utc>>,
    signature_id: Option<String>,
    caused_by: Option<CausedBy>,
    bare_exit_code: Option<i32>,
    domain: Option<Domain>,
    origin_scope: Option<OriginScope>,
    origin_ids: Option<Vec<i32>>,
    node_hours: Option<f64>,
    unproven: bool,
    corrected_to_no_origin: bool,
}

impl Sums {
    /// Of the runs with these ids, or else of all after one second and up to another.
    pub async fn read(
        db: &mut PgConnection,
        cluster: &Cluster,
        (after, to): (Time, Time),
        ids: Option<&[i64]>,
    ) -> Result<Self> {
        let query =
            sqlx::query_file_as!(RunRow, "server/assessments/history/runs.sql", cluster.id, after, to, ids);
        let mut rows = query.fetch_all(db).await?;
        rows.sort_by_cached_key(|row| (row.started_at.unwrap_or(row.at), row.id));
        Ok(Self::of(rows))
    }

    /// The rows are in the order of their starts. A failure ends the sums of its allocation, so that it
    /// stays exactly known which passes came before it and which after.
    fn of(rows: Vec<RunRow>) -> Self {
        let mut sums = Self::default();
        let (mut works, mut signatures) = (HashMap::new(), HashMap::new());
        let mut open = HashMap::<Vec<i32>, HashMap<_, usize>>::new();
        for row in rows {
            let name_ids = row.name_ids.unwrap_or_default();
            let count = |count: Option<i32>| count.map(|count| count.unsigned_abs() as usize);
            let size = if name_ids.is_empty() { count(row.node_count) } else { Some(name_ids.len()) };
            let (user, name, partition, self_reported) =
                (row.user_name, row.name, row.partition, row.self_reported);
            let next = works.len();
            let work = Work { user, name, partition, size, task_count: count(row.task_count), self_reported };
            let work = *works.entry(work).or_insert(next);
            let times = Times::of_one(row.started_at.map(|at| at.timestamp()), row.at.timestamp());
            let outcome = row.outcome.0;
            let earlier = open
                .get(&name_ids)
                .and_then(|open| open.get(&(work, outcome)))
                .map(|&sum| &mut sums.runs[sum]);
            if let Some(earlier) = earlier
                && let Some(joined) = earlier.times.joined(times)
            {
                earlier.times = joined;
                continue;
            }
            let failure =
                row.signature_id.zip(row.domain).zip(row.caused_by).map(|((id, domain), caused_by)| {
                    let (next, is_located) = (signatures.len(), row.origin_scope == Some(OriginScope::Some));
                    Box::new(Failure {
                        run_id: row.id,
                        signature: *signatures.entry(id).or_insert(next),
                        domain,
                        caused_by,
                        exit_code: row.bare_exit_code,
                        origin_ids: if is_located { row.origin_ids.unwrap_or_default() } else { Vec::new() },
                        blameless: row.origin_scope == Some(OriginScope::All) || row.corrected_to_no_origin,
                        silent_since: row.silent_since.map(|at| at.timestamp()),
                        node_hours: row.node_hours.unwrap_or(0.0),
                        undated: row.undated,
                        unproven: row.unproven,
                        lost_a_node: matches!(row.state, Some(JobState::NodeFail | JobState::BootFail)),
                    })
                });
            let (name_count, index) = (name_ids.len(), sums.runs.len());
            sums.name_ids.extend(&name_ids);
            if failure.is_some() {
                open.remove(&name_ids);
            } else {
                open.entry(name_ids).or_default().insert((work, outcome), index);
            }
            sums.runs.push(Sum { work, name_count, times, outcome, failure });
        }
        Self { works: in_order(works), signature_ids: in_order(signatures), ..sums }
    }

    pub fn pack(&self) -> Result<Vec<u8>> {
        let bytes = postcard::to_stdvec(self).context("cannot write a day's sums")?;
        Ok(compress(&bytes)?)
    }

    pub fn unpack(body: &[u8]) -> Result<Self> {
        Ok(postcard::from_bytes(&zstd::decode_all(body)?).context("cannot read a day's sums")?)
    }
}

/// The keys, each at its index.
pub fn in_order<K>(indices: HashMap<K, usize>) -> Vec<K> {
    indices.into_iter().sorted_unstable_by_key(|&(_, index)| index).map(|(key, _)| key).collect()
}
