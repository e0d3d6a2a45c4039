//! Finds the runs that match a filter, at a cost that does not grow with the history. An index that is in
//! the order of time is read until the page is full. The others are asked for ever longer stretches of time.

use chrono::{DateTime, TimeDelta, Utc};
use itertools::{Itertools, chain};
use rapsheet_ingest::blame::Blame;
use rapsheet_ingest::diagnosis::Domain;
use rapsheet_ingest::job::JobState;
use sqlx::{PgPool, Postgres, QueryBuilder};

use crate::base::error::Result;

/// Up to this many names, their runs are looked up; more are sooner met by reading back in time.
const FEW_NAMES: i64 = 4;
/// The stretches that are tried before all of history, in days.
const STRETCHES: [i64; 4] = [1, 8, 64, 512];

/// What a run must match: each part that is given.
#[derive(Debug, Clone, Default)]
pub struct Conditions {
    pub cluster_ids: Vec<i32>,
    /// Empty, or one for each of `cluster_ids`, since their days start at different moments.
    pub from: Vec<DateTime<Utc>>,
    /// Likewise, the first moment that is too late.
    pub until: Vec<DateTime<Utc>>,
    pub user: Option<String>,
    pub name: Option<String>,
    pub partition: Option<String>,
    pub account: Option<String>,
    /// It is one of these.
    pub run_ids: Option<Vec<i64>>,
    pub state: Option<JobState>,
    /// It ran on one of these names, or its failure arose there.
    pub node_ids: Option<Vec<i32>>,
    /// Its failure arose on one of these names.
    pub origin_ids: Option<Vec<i32>>,
    pub failed: Option<bool>,
    pub finished: Option<bool>,
    pub domain: Option<Domain>,
    pub blame: Option<Blame>,
    pub signature_ids: Option<Vec<String>>,
    pub variant: Option<String>,
    /// Each starts a word of its cause.
    pub words: Option<String>,
    /// Its cause is in one of its own logs.
    pub needs_own_log: bool,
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

/// From one time to another, both included.
type Stretch = (DateTime<Utc>, DateTime<Utc>);

/// How a scan reaches its runs.
#[derive(Clone, Copy)]
struct Access {
    /// Through the index by node.
    looks_up_nodes: bool,
    /// It holds all the matches that are wanted.
    stretch: Option<Stretch>,
}

/// The runs of one blame are in two indexes, and each is scanned by itself.
#[derive(Clone, Copy, PartialEq)]
enum Blamed {
    /// By the log or by staff, and not revised to another.
    AsStored(Blame),
    ByRevision {
        revised: Blame,
        blame: Blame,
    },
}

impl Access {
    /// The indexes by node, origin, words and id give their matches in no order.
    fn is_unordered(self, filter: &Conditions) -> bool {
        self.looks_up_nodes
            || filter.words.is_some()
            || filter.origin_ids.is_some()
            || filter.run_ids.is_some()
    }
}

impl Scan {
    pub fn newest(limit: Option<i64>) -> Self {
        Self { column: Column::At, newest_first: true, past: None, limit }
    }

    pub fn direction(self) -> &'static str {
        if self.newest_first { "desc" } else { "asc" }
    }

    /// Starts a query with the table `matches (id, at, key)`.
    pub async fn start_query(self, db: &PgPool, filter: &Conditions) -> Result<QueryBuilder<Postgres>> {
        let mut access = Access { looks_up_nodes: filter.has_few_nodes(db).await?, stretch: None };
        if let Some(limit) = self.limit
            && self.newest_first
            && access.is_unordered(filter)
        {
            for stretch in self.stretches(db, filter).await? {
                let recent = Access { stretch: Some(stretch), ..access };
                if count(db, self.matches(filter, recent)).await? == limit {
                    access = recent;
                    break;
                }
            }
        }
        Ok(self.matches(filter, access))
    }

    /// Ever longer stretches that end where the scan starts, while they leave out most of the history.
    async fn stretches(self, db: &PgPool, filter: &Conditions) -> Result<Vec<Stretch>> {
        let query = sqlx::query!(
            "select min((select min(at) from runs where cluster_id = cluster)) as oldest,
                    max((select max(at) from runs where cluster_id = cluster)) as newest
             from unnest($1::int[]) cluster",
            &filter.cluster_ids,
        );
        let history = query.fetch_one(db).await?;
        let Some((oldest, newest)) = history.oldest.zip(history.newest) else { return Ok(Vec::new()) };
        let start = filter.from.iter().min().map_or(oldest, |&from| from.max(oldest));
        let ends = [self.past.map(|(time, _)| time), filter.until.iter().max().copied()];
        let end = ends.into_iter().flatten().fold(newest, Ord::min);
        let lengths = STRETCHES.map(TimeDelta::days).into_iter().filter(|&length| length * 2 < end - start);
        Ok(lengths.map(|length| (end - length, end)).collect())
    }

    /// One scan for each cluster and stored signature id, since an index is in order only within those.
    fn matches(self, filter: &Conditions, access: Access) -> QueryBuilder<Postgres> {
        let mut sql = QueryBuilder::new("with matches as (select found.* from unnest(");
        sql.push_bind(&filter.cluster_ids).push("::int[]) cluster, ");
        if let Some(ids) = &filter.signature_ids {
            sql.push("unnest(").push_bind(ids).push("::text[]) stored_id, ");
        }
        sql.push("lateral (");
        self.push_scan(&mut sql, filter, access, filter.blame.map(Blamed::AsStored));
        if let Some(blame) = filter.blame {
            // A completed run that is revised to the system's counts as unknown.
            for revised in chain!([blame], (blame == Blame::Unknown).then_some(Blame::System)) {
                let blamed = Blamed::ByRevision { revised, blame };
                self.push_scan(sql.push(" union all "), filter, access, Some(blamed));
            }
        }
        let direction = self.direction();
        sql.push(format_args!(") found order by at {direction}, id {direction} limit "));
        sql.push_bind(self.limit).push(")");
        sql
    }

    fn push_scan(
        self,
        sql: &mut QueryBuilder<Postgres>,
        filter: &Conditions,
        access: Access,
        blamed: Option<Blamed>,
    ) {
        let (at, id) = if filter.is_of_failures() { ("f.at", "f.run_id") } else { ("r.at", "r.id") };
        let (key, direction) = (self.column.key(at), self.direction());
        let order = if matches!(blamed, Some(Blamed::ByRevision { .. })) { "b.at" } else { at };
        // Hoping to fill the page early, the planner would test run after run in the order of time.
        let gathered = if access.is_unordered(filter) { "materialized" } else { "not materialized" };
        sql.push(format_args!(
            "(with hits as {gathered} (select {id} as id, {at} as at, {key} as key, {order} as place from "
        ));
        filter.push_source(sql, at, blamed);
        filter.push_nodes(sql, id, access);
        if let Some(ids) = &filter.run_ids {
            sql.push(format_args!(" and {id} = any(")).push_bind(ids).push(")");
        }
        if let Some((from, _)) = access.stretch {
            sql.push(format_args!(" and {at} >= ")).push_bind(from);
        }
        if let Some((time, run)) = self.past {
            let past = if self.newest_first { "<" } else { ">" };
            sql.push(format_args!(" and {at} {past}= ")).push_bind(time);
            sql.push(format_args!(" and ({at} <> ")).push_bind(time);
            sql.push(format_args!(" or {id} {past} ")).push_bind(run).push(")");
        }
        sql.push(format_args!(
            ") select id, at, key from hits order by place {direction}, id {direction} limit "
        ));
        sql.push_bind(self.limit).push(")");
    }
}

/// Ends a query that `Scan::start_query` began. The best index depends on the values, so no plan is kept.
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

impl Conditions {
    /// Whether so few of the nodes have ever run a job that their runs are best looked up.
    async fn has_few_nodes(&self, db: &PgPool) -> Result<bool> {
        let Some(ids) = &self.node_ids else { return Ok(false) };
        let query = sqlx::query_scalar!(
            r#"select count(*) as "count!" from names where id = any($1) and scheduled"#,
            ids
        );
        Ok(query.fetch_one(db).await? <= FEW_NAMES)
    }

    /// Whether only failed runs can match.
    fn is_of_failures(&self) -> bool {
        self.failed == Some(true)
            || self.domain.is_some()
            || self.blame.is_some()
            || self.variant.is_some()
            || self.signature_ids.is_some()
            || self.origin_ids.is_some()
            || self.words.is_some()
    }

    /// The tables and conditions. The planner drops the joined table if nothing uses it.
    fn push_source(&self, sql: &mut QueryBuilder<Postgres>, at: &str, blamed: Option<Blamed>) {
        if matches!(blamed, Some(Blamed::ByRevision { .. })) {
            sql.push("revised_blames b, ");
        }
        let (user, name, state) = if self.is_of_failures() {
            sql.push("failures f left join runs r on r.id = f.run_id where f.cluster_id = cluster");
            ("f.user_name", "f.job_name", "f.state")
        } else {
            sql.push("runs r left join failures f on f.run_id = r.id where r.cluster_id = cluster");
            ("r.user_name", "r.name", "r.state")
        };
        if let Some(value) = &self.user {
            sql.push(format_args!(" and {user} = ")).push_bind(value);
        }
        let texts = [
            (name, &self.name),
            ("f.variant", &self.variant),
            ("r.partition", &self.partition),
            ("r.account", &self.account),
        ];
        for (column, value) in texts {
            if let Some(value) = value {
                sql.push(format_args!(" and text_key({column}) = text_key(")).push_bind(value).push(")");
            }
        }
        if let Some(value) = self.state {
            sql.push(format_args!(" and {state} = ")).push_bind(value);
        }
        match blamed {
            Some(Blamed::AsStored(blame)) => {
                sql.push(" and f.blame = ").push_bind(blame);
                // Without `coalesce` the planner takes this to be seldom true, and sorts all runs of the blame.
                sql.push(
                    " and coalesce(run_blame(f, (select blame from revised_blames where run_id = f.run_id))",
                );
                sql.push(" = f.blame, false)");
            }
            Some(Blamed::ByRevision { revised, blame }) => {
                sql.push(" and b.run_id = f.run_id and b.cluster_id = cluster and b.blame = ")
                    .push_bind(revised);
                sql.push(" and run_blame(f, b.blame) <> f.blame");
                if revised == Blame::System {
                    sql.push(if blame == revised { " and not f.completed" } else { " and f.completed" });
                }
            }
            None => {}
        }
        if let Some(domain) = self.domain {
            sql.push(" and f.domain = ").push_bind(domain);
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
            sql.push(match failed {
                true => " and f.run_id is not null",
                // Such a state is a failure by itself, so no run need be read.
                false if self.state.is_some_and(JobState::is_failure) => " and false",
                false => " and f.run_id is null",
            });
        }
        if let Some(finished) = self.finished {
            sql.push(" and (run_outcome(r.state, r.exit_code, f.run_id is not null) <> 'neither') = ");
            sql.push_bind(finished);
        }
        if let Some(words) = &self.words {
            // In a subquery the planner takes the words for rare, and so always uses their index.
            sql.push(" and words(f.cause_text) @@ (select word_starts(").push_bind(words).push("))");
        }
        if self.needs_own_log {
            sql.push(" and f.cause_file is not null");
        }
        if let Some(ids) = &self.origin_ids {
            sql.push(" and originates_on(f, ").push_bind(ids).push(")");
        }
    }

    fn push_nodes(&self, sql: &mut QueryBuilder<Postgres>, id: &str, access: Access) {
        let Some(ids) = &self.node_ids else { return };
        if access.looks_up_nodes {
            sql.push(format_args!(" and {id} = any(array(select id from runs where name_ids && "))
                .push_bind(ids);
            if let Some((from, to)) = access.stretch {
                sql.push(" and week_key(at) && (select week_keys(")
                    .push_bind(from)
                    .push(", ")
                    .push_bind(to)
                    .push("))");
            }
            sql.push(" union select run_id from failures where originates_on(failures, ")
                .push_bind(ids)
                .push(")))");
        } else {
            sql.push(
                " and exists (select from unnest(r.name_ids || f.origin_ids) name_id where name_id = any(",
            );
            sql.push_bind(ids).push("))");
        }
    }
}
