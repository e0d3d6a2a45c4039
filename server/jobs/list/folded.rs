//! The list as a page shows it, where the tasks of an array are one row.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use itertools::Itertools;
use sqlx::PgPool;

use super::arrays::{ArrayId, ArraySummary};
use super::matching::{Column, Conditions};
use super::rows::{Order, Start};
use super::{Filter, JobSummary, arrays, rows, summaries};
use crate::base::error::Result;
use crate::base::limits::Limits;
use crate::base::paging::{List, Paging};
use crate::base::params::given;
use crate::clusters::scope::Scope;
use crate::nodes::Names;

/// How many matches a page folds, or sorts by a column that has no index.
pub const REACH: i64 = 5000;

pub struct Listing {
    pub list: List<JobSummary>,
    /// By the id of the run in whose place each stands.
    pub arrays: HashMap<i64, ArraySummary>,
    pub zone: Tz,
    /// The title of the signature that was asked for.
    pub signature_title: Option<String>,
    /// Only the newest `REACH` matches are in the order.
    pub partly_sorted: bool,
}

struct Match {
    id: i64,
    at: DateTime<Utc>,
    array: Option<ArrayId>,
}

pub async fn list(
    db: &PgPool,
    names: &Names,
    limits: &Limits,
    filter: &Filter,
    paging: &Paging,
) -> Result<Listing> {
    let (column, descending) = filter.sorting()?;
    let scope = Scope::of(db, given(&filter.cluster)).await?;
    let (wanted, signature_title) = filter.resolve(db, names, limits, &scope).await?;
    let (start, by_time) = (Start::of(paging, column)?, column == Column::At);
    let order = Order { column, descending, among_newest: (!by_time).then_some(REACH) };
    let (past, skipped) = (start.filter(|_| by_time), Start::skipped(start) as usize);
    // Whoever names jobs, or opens an array, wants to see each.
    let folds = wanted.run_ids.is_none();

    let mut reach = if by_time { paging.rows_to_fetch() } else { REACH };
    let mut found = matches(db, &wanted, order, past, reach, folds).await?;
    if by_time && found.iter().any(|run| run.array.is_some()) {
        reach = reach.max(REACH);
        found = matches(db, &wanted, order, past, reach, folds).await?;
    }
    let sizes = found.iter().filter_map(|run| run.array.as_ref()).counts();
    let mut shown = match past {
        Some(_) => on_earlier_pages(db, &wanted, order, &found).await?,
        None => HashSet::new(),
    };
    let starts_a_row =
        |(_, run): &(usize, &Match)| run.array.as_ref().is_none_or(|id| shown.insert(id.clone()));
    let mut firsts = found.iter().enumerate().filter(starts_a_row).skip(skipped);
    let page = firsts.by_ref().take(paging.limit()).map(|(_, run)| run).collect_vec();
    let next = match firsts.next() {
        Some(_) if !by_time => Some(Start::Skip((skipped + page.len()) as u32)),
        Some((place, _)) => Some(found[place - 1].past()),
        None if by_time && found.len() as i64 == reach => found.last().map(Match::past),
        None => None,
    };

    let folded = page.iter().filter_map(|run| Some((run.id, run.array.as_ref().filter(|id| sizes[id] > 1)?)));
    let (run_ids, array_ids): (Vec<_>, Vec<_>) = folded.unzip();
    let rows = rows::by_ids(db, &page.iter().map(|run| run.id).collect_vec()).await?;
    Ok(Listing {
        list: List::new(summaries(db, names, &scope, rows).await?, next),
        arrays: run_ids.into_iter().zip(arrays::summaries(db, names, &scope, &array_ids).await?).collect(),
        zone: scope.zone(),
        signature_title,
        partly_sorted: !by_time && rows::more_than(db, &wanted, REACH).await?,
    })
}

impl Match {
    fn past(&self) -> Start {
        Start::Past(self.at, self.id)
    }
}

async fn matches(
    db: &PgPool,
    wanted: &Conditions,
    order: Order,
    start: Option<Start>,
    limit: i64,
    with_arrays: bool,
) -> Result<Vec<Match>> {
    let ids = rows::ids(db, wanted, order, start, limit).await?;
    let query = sqlx::query!(
        r#"select id as "id!", cluster_id, at, case when $2 then array_of(runs) end as array_id
           from unnest($1::bigint[]) with ordinality as wanted (id, place) join runs using (id) order by place"#,
        &ids,
        with_arrays,
    );
    let query = query.map(|run| Match {
        id: run.id,
        at: run.at,
        array: run.array_id.map(|job| ArrayId { cluster_id: run.cluster_id, job }),
    });
    Ok(query.fetch_all(db).await?)
}

/// The arrays that had their row shortly before this page.
async fn on_earlier_pages(
    db: &PgPool,
    wanted: &Conditions,
    order: Order,
    found: &[Match],
) -> Result<HashSet<ArrayId>> {
    let Some(first) = found.first().filter(|_| found.iter().any(|run| run.array.is_some())) else {
        return Ok(HashSet::new());
    };
    let backwards = Order { descending: !order.descending, ..order };
    let earlier = matches(db, wanted, backwards, Some(first.past()), REACH, true).await?;
    Ok(earlier.into_iter().filter_map(|run| run.array).collect())
}
