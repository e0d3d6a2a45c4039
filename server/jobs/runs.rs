//! Runs: the facts of each attempt of a job.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::{Facts, JobId, JobState, Step};
use rapsheet_ingest::nodes::Hostlist;
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor, PgPool};

use crate::base::error::Result;

/// One attempt of a job.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Run {
    pub id: i64,
    pub cluster_id: i32,
    pub job_id: String,
    pub job_alias: Option<String>,
    pub user_name: Option<String>,
    pub name: Option<String>,
    pub partition: Option<String>,
    pub nodes: Option<String>,
    pub name_ids: Option<Vec<i32>>,
    pub node_count: Option<i32>,
    pub task_count: Option<i32>,
    pub account: Option<String>,
    pub cpus: Option<i32>,
    pub gpus: Option<i32>,
    pub started_at: Option<DateTime<Utc>>,
    pub ended_at: Option<DateTime<Utc>>,
    pub state: Option<JobState>,
    pub exit_code: Option<i32>,
    pub steps: Option<Json<Vec<Step>>>,
    pub failed_node: Option<String>,
    pub no_log_reason: Option<String>,
    pub log_modified_at: Option<DateTime<Utc>>,
    pub from_steps: i16,
    pub has_log: bool,
    pub diagnosis_error: Option<String>,
    pub at: DateTime<Utc>,
    pub received_at: DateTime<Utc>,
    pub self_reported: bool,
    /// The bits of `Typed`.
    pub typed: i16,
    pub cancelled_by: Option<String>,
    pub never_started: bool,
    /// Its own start and end were read in an assumed zone.
    pub zone_assumed: bool,
}

/// What only a paste has said of a run, and any record replaces. The values are stored.
#[derive(Debug, Clone, Copy)]
pub enum Typed {
    Existence = 1,
    Date = 2,
    User = 4,
    Name = 8,
    Nodes = 16,
    NodeCount = 32,
}

impl Typed {
    pub fn bit_if(self, holds: bool) -> i16 {
        if holds { self as i16 } else { 0 }
    }

    pub fn is_in(self, bits: i16) -> bool {
        bits & self as i16 != 0
    }
}

/// A fact that a step's record can fill in. The values are stored.
#[derive(Debug, Clone, Copy)]
pub enum Fact {
    Start = 1,
    End = 2,
    Nodes = 4,
    Tasks = 8,
    Outcome = 16,
}

impl Fact {
    pub fn bit_if(self, holds: bool) -> i16 {
        if holds { self as i16 } else { 0 }
    }
}

impl Run {
    pub fn has_from_step(&self, fact: Fact) -> bool {
        self.from_steps & fact as i16 != 0
    }

    /// The start that the job's own record gave, which identifies the run.
    pub fn own_start(&self) -> Option<DateTime<Utc>> {
        if self.has_from_step(Fact::Start) { None } else { self.started_at }
    }

    /// The end that the job's own record gave.
    pub fn own_end(&self) -> Option<DateTime<Utc>> {
        if self.has_from_step(Fact::End) { None } else { self.ended_at }
    }

    pub fn has_own_time(&self) -> bool {
        self.own_start().or(self.own_end()).is_some()
    }

    /// Nothing dates it, so `at` is only when it arrived. SQL has a function of the same name.
    pub fn is_undated(&self) -> bool {
        self.at == self.received_at
    }

    /// The scheduler saw a success, whatever the logs show.
    pub fn has_completed(&self) -> bool {
        self.state.map_or(self.exit_code == Some(0), |state| state == JobState::Completed)
    }

    pub fn steps(&self) -> &[Step] {
        self.steps.as_ref().map_or(&[], |steps| steps)
    }

    /// A step may have run on a part of the allocation, so its nodes must not rule out the rest.
    pub fn allocation(&self) -> Option<Hostlist> {
        if self.has_from_step(Fact::Nodes) {
            return None;
        }
        self.nodes.as_ref()?.parse().ok()
    }

    pub fn facts(&self) -> Facts {
        Facts {
            state: self.state,
            exit_code: self.exit_code,
            allocation: self.allocation(),
            node_count: self.node_count.map(i32::cast_unsigned),
            task_count: self.task_count.map(i32::cast_unsigned),
            steps: self.steps().to_vec(),
            failed_node: self.failed_node.as_ref().and_then(|name| name.parse().ok()),
            never_started: self.never_started,
            ended_at: self.ended_at,
            ..Facts::default()
        }
    }

    pub fn node_hours(&self) -> Option<f64> {
        let seconds = (self.ended_at? - self.started_at?).as_seconds_f64().max(0.0);
        Some(seconds / 3600.0 * f64::from(self.node_count?))
    }

    /// Greater for a newer run of the same job.
    pub fn recency(&self) -> (DateTime<Utc>, i64) {
        (self.started_at.unwrap_or(self.at), self.id)
    }
}

/// A job, as a cluster's id and the job's id or alias.
pub type JobKey<'a> = (i32, &'a str);

/// Unused ids for new rows.
pub struct FreshIds {
    pub runs: std::vec::IntoIter<i64>,
    pub logs: std::vec::IntoIter<i64>,
}

/// One field of each row, to bind as an array that SQL unnests. So one statement writes many rows.
pub(super) fn column<'r, R, T>(rows: &'r [R], field: impl Fn(&'r R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

/// Postgres has no array of arrays that differ in length, so each row's ids travel as text.
pub(super) fn array_literal(ids: &[i32]) -> String {
    format!("{{{}}}", ids.iter().format(","))
}

/// A query for whole runs, given what follows `from runs`.
macro_rules! select_runs {
    ($rest:literal, $($argument:expr),+) => {
        sqlx::query_as!(
            Run,
            r#"select id, cluster_id, job_id, job_alias, user_name, name, partition, nodes, name_ids,
                      node_count, task_count, started_at, ended_at, state as "state: JobState", exit_code,
                      steps as "steps: Json<Vec<Step>>", failed_node, no_log_reason, log_modified_at,
                      from_steps, has_log, diagnosis_error, at, received_at, self_reported, typed,
                      cancelled_by, never_started, zone_assumed, account, cpus, gpus
               from runs "# + $rest,
            $($argument),+
        )
    };
}

/// The statement in `$file`, with one array for each column of the runs.
macro_rules! write_runs {
    ($file:literal, $runs:expr) => {
        sqlx::query_file!(
            $file,
            column($runs, |run| run.id) as _,
            column($runs, |run| run.cluster_id) as _,
            column($runs, |run| &run.job_id) as _,
            column($runs, |run| &run.job_alias) as _,
            column($runs, |run| &run.user_name) as _,
            column($runs, |run| &run.name) as _,
            column($runs, |run| &run.partition) as _,
            column($runs, |run| &run.nodes) as _,
            column($runs, |run| run.name_ids.as_deref().map(array_literal)) as _,
            column($runs, |run| run.node_count) as _,
            column($runs, |run| run.task_count) as _,
            column($runs, |run| run.started_at) as _,
            column($runs, |run| run.ended_at) as _,
            column($runs, |run| run.state) as _,
            column($runs, |run| run.exit_code) as _,
            column($runs, |run| &run.steps) as _,
            column($runs, |run| &run.failed_node) as _,
            column($runs, |run| &run.no_log_reason) as _,
            column($runs, |run| run.log_modified_at) as _,
            column($runs, |run| run.from_steps) as _,
            column($runs, |run| run.has_log) as _,
            column($runs, |run| &run.diagnosis_error) as _,
            column($runs, |run| run.at) as _,
            column($runs, |run| run.received_at) as _,
            column($runs, |run| run.self_reported) as _,
            column($runs, |run| run.typed) as _,
            column($runs, |run| &run.cancelled_by) as _,
            column($runs, |run| run.never_started) as _,
            column($runs, |run| run.zone_assumed) as _,
            column($runs, |run| &run.account) as _,
            column($runs, |run| run.cpus) as _,
            column($runs, |run| run.gpus) as _,
        )
    };
}

/// Makes other writers of these jobs wait for the transaction, and reserves ids in the same round trip.
pub async fn lock_jobs(
    tx: &mut PgConnection,
    jobs: &[JobKey<'_>],
    runs: usize,
    logs: usize,
) -> Result<FreshIds> {
    let key = |(cluster_id, job): &JobKey<'_>| {
        let hash = blake3::Hasher::new().update(&cluster_id.to_le_bytes()).update(job.as_bytes()).finalize();
        i64::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes"))
    };
    let query = sqlx::query!(
        r#"select array(select nextval('runs_id_seq') from generate_series(1, $2::bigint)) as "runs!",
                  array(select nextval('logs_id_seq') from generate_series(1, $3::bigint)) as "logs!",
                  (select count(pg_advisory_xact_lock(key)) from unnest($1::bigint[]) as key) as locks"#,
        &jobs.iter().map(key).sorted().dedup().collect_vec(),
        runs as i64,
        logs as i64,
    );
    let fresh = query.fetch_one(tx).await?;
    Ok(FreshIds { runs: fresh.runs.into_iter(), logs: fresh.logs.into_iter() })
}

/// Every run of these jobs, locked.
pub async fn of_jobs_for_update(tx: &mut PgConnection, jobs: &[JobKey<'_>]) -> Result<Vec<Run>> {
    let (clusters, ids): (Vec<i32>, Vec<&str>) = jobs.iter().copied().unzip();
    // `offset 0` keeps this one index look-up a job, whatever the statistics of a young table say.
    let query = sqlx::query_scalar!(
        r#"select found.id as "id!" from unnest($1::int[], $2::text[]) as job (cluster_id, id),
           lateral (select id, cluster_id from runs where job_id = job.id
                    union all
                    select id, cluster_id from runs where job_alias = job.id offset 0) as found
           where found.cluster_id = job.cluster_id"#,
        &clusters,
        &ids as &[&str]
    );
    let found = query.fetch_all(&mut *tx).await?;
    // Most jobs are new. A plan that was made while the table was small would read all of it to find nothing.
    if found.is_empty() { Ok(Vec::new()) } else { by_ids_for_update(tx, &found).await }
}

pub async fn by_ids_for_update(tx: &mut PgConnection, ids: &[i64]) -> Result<Vec<Run>> {
    Ok(select_runs!("where id = any($1) order by id for no key update", ids).fetch_all(tx).await?)
}

/// The runs of a job, by its id or alias, newest first.
pub async fn find(db: &PgPool, cluster_id: i32, job: &JobId) -> Result<Vec<Run>> {
    let query = select_runs!(
        "where cluster_id = $1 and (job_id = $2 or job_alias = $2)
         order by coalesce(started_at, at) desc, id desc",
        cluster_id,
        job.job()
    );
    Ok(query.fetch_all(db).await?)
}

pub async fn by_ids(db: &PgPool, ids: &[i64]) -> Result<Vec<Run>> {
    Ok(select_runs!("where id = any($1)", ids).fetch_all(db).await?)
}

/// The time of these clusters' newest run that is not in the future.
pub async fn newest(db: &PgPool, cluster_ids: &[i32]) -> Result<Option<DateTime<Utc>>> {
    let query = sqlx::query_scalar!(
        "select max((select max(at) from runs where cluster_id = cluster and at <= now()))
         from unnest($1::int[]) as cluster",
        cluster_ids,
    );
    Ok(query.fetch_one(db).await?)
}

pub async fn last_arrival(db: &PgPool, cluster_id: i32) -> Result<Option<DateTime<Utc>>> {
    let query = sqlx::query_scalar!("select max(received_at) from runs where cluster_id = $1", cluster_id);
    Ok(query.fetch_one(db).await?)
}

pub async fn insert(tx: &mut PgConnection, runs: &[Run]) -> Result<()> {
    if !runs.is_empty() {
        write_runs!("server/jobs/insert_runs.sql", runs).execute(tx).await?;
    }
    Ok(())
}

pub async fn update(tx: &mut PgConnection, runs: &[Run]) -> Result<()> {
    if !runs.is_empty() {
        write_runs!("server/jobs/update_runs.sql", runs).execute(tx).await?;
    }
    Ok(())
}

/// Deletes a duplicate whose logs have moved. Its id goes to the other run, and if need be its
/// correction and the note that its owner has been told.
pub async fn fold(tx: &mut PgConnection, id: i64, into_id: i64) -> Result<()> {
    let query = sqlx::query!(
        "with earlier as (update folded_runs set into_id = $2 where into_id = $1),
         correction as (update corrections set run_id = $2
                        where run_id = $1 and not exists (select from corrections where run_id = $2)),
         notice as (update owner_notices set run_id = $2
                    where run_id = $1 and not exists (select from owner_notices where run_id = $2))
         insert into folded_runs (id, into_id) values ($1, $2)",
        id,
        into_id,
    );
    query.execute(&mut *tx).await?;
    delete(tx, &[id]).await
}

/// The run that an id stands for today.
pub async fn current_id(db: &PgPool, id: i64) -> Result<i64> {
    let query = sqlx::query_scalar!("select into_id from folded_runs where id = $1", id);
    Ok(query.fetch_optional(db).await?.unwrap_or(id))
}

/// Deletes runs with their logs, diagnoses and corrections.
pub async fn delete(db: impl PgExecutor<'_>, ids: &[i64]) -> Result<()> {
    sqlx::query!("delete from runs where id = any($1)", ids).execute(db).await?;
    Ok(())
}
