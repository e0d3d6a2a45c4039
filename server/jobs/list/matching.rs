//! Finds the runs that match a filter. A scan reads an index in the order of time and stops early, so
//! that its cost does not grow with the history.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::diagnosis::Domain;
use rapsheet_ingest::job::JobState;
use sqlx::{PgPool, Postgres, QueryBuilder};

use crate::base::error::Result;

/// Up to this many names, their runs are looked up; more are sooner met by reading back in time.
const FEW_NAMES: usize = 4;
/// Words are first looked for among so many of a cluster's newest failures.
const RECENT_FAILURES: i64 = 10_000;

/// What a run must match: each part that is given.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub cluster_ids: Vec<i32>,
    /// Empty, or one for each of `cluster_ids`, since their days start at different moments.
    pub from: Vec<DateTime<Utc>>,
    /// Likewise, the first moment that is too late.
    pub until: Vec<DateTime<Utc>>,
    pub user: Option<String>,
    pub name: Option<String>,
    pub state: Option<JobState>,
    /// It ran on one of these names, or its failure arose there.
    pub node_ids: Option<Vec<i32>>,
    /// Its failure arose on one of these names.
    pub origin_ids: Option<Vec<i32>>,
    pub failed: Option<bool>,
    pub domain: Option<Domain>,
    pub signature_ids: Option<Vec<String>>,
    pub variant: Option<String>,
    /// Each starts a word of its cause.
    pub words: Option<String>,
}

/// A column of the job list.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Column {
    At,
    JobId,
    User,
    Name,
    NodeCount,
    State,
    NodeHours,
}

/// A walk along the time.
#[derive(Clone, Copy)]
pub struct Scan {
    /// The column to note of each match.
    pub column: Column,
    pub newest_first: bool,
    /// The time and id of the run after which it starts.
    pub past: Option<(DateTime<Utc>, i64)>,
    pub limit: Option<i64>,
}

impl Scan {
    pub fn newest(limit: Option<i64>) -> Self {
        Self { column: Column::At, newest_first: true, past: None, limit }
    }

    pub fn direction(self) -> &'static str {
        if self.newest_first { "desc" } else { "asc" }
    }

    /// Starts a query with the table `matches (id, at, key)`.
    pub async fn start_query(self, db: &PgPool, filter: &Filter) -> Result<QueryBuilder<Postgres>> {
        let recent = self.recent_enough(db, filter).await?;
        Ok(self.matches(recent.as_ref().unwrap_or(filter)))
    }

    /// The index of words has no order, so every match is read. For words that many failures hold, this
    /// gives a filter with the same result that keeps to the recent ones.
    async fn recent_enough(self, db: &PgPool, filter: &Filter) -> Result<Option<Filter>> {
        let Some(limit) = self.limit.filter(|_| self.newest_first && filter.words.is_some()) else {
            return Ok(None);
        };
        let query = "select max((select at from failures where cluster_id = cluster and at <= coalesce($2, 'infinity')
                                 order by at desc offset $3 limit 1))
                     from unnest($1::int[]) cluster";
        let end = self.past.map(|(time, _)| time).or(filter.until.iter().max().copied());
        let query = sqlx::query_scalar(query).bind(&filter.cluster_ids).bind(end).bind(RECENT_FAILURES);
        let from: Option<DateTime<Utc>> = query.fetch_one(db).await?;
        let Some(from) = from.filter(|from| filter.from.iter().all(|given| from > given)) else {
            return Ok(None);
        };
        let recent = Filter { from: vec![from; filter.cluster_ids.len()], ..filter.clone() };
        Ok((count(db, self.matches(&recent)).await? == limit).then_some(recent))
    }

    /// One scan for each cluster and stored signature id, since an index is in order only within those.
    fn matches(self, filter: &Filter) -> QueryBuilder<Postgres> {
        let (at, id) = if filter.is_of_failures() { ("f.at", "f.run_id") } else { ("r.at", "r.id") };
        let (key, direction) = (self.column.key(at), self.direction());
        let mut sql = QueryBuilder::new("with matches as (select found.* from unnest(");
        sql.push_bind(&filter.cluster_ids).push("::int[]) cluster, ");
        if let Some(ids) = &filter.signature_ids {
            sql.push("unnest(").push_bind(ids).push("::text[]) stored_id, ");
        }
        sql.push(format_args!("lateral (select {id} as id, {at} as at, {key} as key from "));
        filter.push_source(&mut sql, at, id);
        if let Some((time, run)) = self.past {
            let past = if self.newest_first { "<" } else { ">" };
            sql.push(format_args!(" and {at} {past}= ")).push_bind(time);
            sql.push(format_args!(" and ({at} <> ")).push_bind(time);
            sql.push(format_args!(" or {id} {past} ")).push_bind(run).push(")");
        }
        // Hoping to stop early, the planner would split cause after cause into words, which is slow.
        let unindexed = if filter.words.is_some() { " + interval '0'" } else { "" };
        sql.push(format_args!(" order by {at}{unindexed} {direction}, {id} {direction} limit "));
        sql.push_bind(self.limit)
            .push(format_args!(") found order by at {direction}, id {direction} limit "));
        sql.push_bind(self.limit).push(")");
        sql
    }
}

/// Ends a query that `Scan::start_query` began.
pub async fn count(db: &PgPool, mut matches: QueryBuilder<Postgres>) -> Result<i64> {
    Ok(matches
        .push(" select count(*) from matches")
        .build_query_scalar()
        .persistent(false)
        .fetch_one(db)
        .await?)
}

impl Column {
    fn key(self, at: &'static str) -> &'static str {
        match self {
            Self::At => at,
            Self::JobId => "lpad(r.job_id, 24)",
            Self::User => "r.user_name",
            Self::Name => "r.name",
            Self::NodeCount => "r.node_count",
            Self::State => "r.state",
            Self::NodeHours => "f.node_hours",
        }
    }
}

impl Filter {
    /// Whether the indexes of `failures` serve it best. Only `runs` has one by user.
    fn is_of_failures(&self) -> bool {
        let loosely = self.failed == Some(true) || self.domain.is_some() || self.variant.is_some();
        let closely = self.signature_ids.is_some() || self.origin_ids.is_some() || self.words.is_some();
        closely || (loosely && self.user.is_none())
    }

    /// The tables and conditions. The planner drops the joined table if nothing uses it.
    fn push_source(&self, sql: &mut QueryBuilder<Postgres>, at: &str, id: &str) {
        let (user, name) = if self.is_of_failures() {
            sql.push("failures f left join runs r on r.id = f.run_id where f.cluster_id = cluster");
            ("f.user_name", "f.job_name")
        } else {
            sql.push("runs r left join failures f on f.run_id = r.id where r.cluster_id = cluster");
            ("r.user_name", "r.name")
        };
        let equal = [
            (user, self.user.as_deref()),
            (name, self.name.as_deref()),
            ("r.state", self.state.map(JobState::as_str)),
            ("f.domain", self.domain.map(Into::into)),
            ("f.variant", self.variant.as_deref()),
        ];
        for (column, value) in equal {
            if let Some(value) = value {
                sql.push(format_args!(" and {column} = ")).push_bind(value);
            }
        }
        for (comparison, times) in [(">=", &self.from), ("<", &self.until)] {
            // The planner can weigh a plain time, and not one that is looked up.
            if let Ok(time) = times.iter().all_equal_value() {
                sql.push(format_args!(" and {at} {comparison} ")).push_bind(time);
            } else if !times.is_empty() {
                sql.push(format_args!(" and {at} {comparison} (")).push_bind(times);
                sql.push("::timestamptz[])[array_position(").push_bind(&self.cluster_ids).push(", cluster)]");
            }
        }
        if self.signature_ids.is_some() {
            sql.push(" and f.signature_id = stored_id");
        }
        if let Some(failed) = self.failed {
            sql.push(if failed { " and f.run_id is not null" } else { " and f.run_id is null" });
        }
        if let Some(words) = &self.words {
            // In a subquery the planner takes the words for rare, and so always uses their index.
            sql.push(" and words(f.cause_text) @@ (select word_starts(").push_bind(words).push("))");
        }
        if let Some(ids) = &self.origin_ids {
            sql.push(" and f.origin_scope = 'some' and f.origin_ids && ").push_bind(ids);
        }
        match &self.node_ids {
            Some(ids) if ids.len() <= FEW_NAMES => {
                sql.push(format_args!(" and {id} = any(array(select id from runs where name_ids && "));
                sql.push_bind(ids).push(" union select run_id from failures");
                sql.push(" where origin_scope = 'some' and origin_ids && ").push_bind(ids).push("))");
            }
            Some(ids) => {
                sql.push(
                    " and exists (select from unnest(r.name_ids || f.origin_ids) held where held = any(",
                );
                sql.push_bind(ids).push("))");
            }
            None => {}
        }
    }
}
