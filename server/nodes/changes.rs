//! What staff changed on some nodes or on the whole cluster, such as a driver or a module.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::nodes::Hostlist;
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgExecutor, PgPool};
use utoipa::ToSchema;

use super::action::ResolvedNodes;
use super::events::CLOCK_SKEW;
use super::{Directory, Names};
use crate::accounts::audit;
use crate::base::error::{Error, Result};
use crate::base::limits::Limits;
use crate::base::paging::{List, Paging};
use crate::clusters::Cluster;

const MAX_NOTE: usize = 1000;

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Change {
    pub id: i64,
    pub at: DateTime<Utc>,
    pub note: String,
    /// A hostlist; null for the whole cluster.
    pub nodes: Option<String>,
    /// None for the whole cluster.
    #[serde(skip)]
    pub name_ids: Option<Vec<i32>>,
    pub recorded_by: String,
    pub recorded_at: DateTime<Utc>,
}

/// A misspelt `nodes` must not pass for the whole cluster, so no other field is taken.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ChangeRequest {
    /// When it took effect; the time of sending if missing.
    pub at: Option<DateTime<Utc>>,
    /// What was changed.
    pub note: String,
    /// A hostlist. Leave it out for the whole cluster.
    #[serde(default, alias = "node")]
    pub nodes: Option<Hostlist>,
}

/// The changes from one time to another, both included, oldest first.
pub async fn between(
    db: &mut PgConnection,
    cluster: &Cluster,
    from: DateTime<Utc>,
    to: DateTime<Utc>,
) -> Result<Vec<Change>> {
    let query = sqlx::query_as!(
        Change,
        "select id, at, note, nodes, name_ids, recorded_by, recorded_at from site_changes
         where cluster_id = $1 and at between $2 and $3 order by at, id",
        cluster.id,
        from,
        to,
    );
    Ok(query.fetch_all(db).await?)
}

/// Newest first.
pub async fn list(db: impl PgExecutor<'_>, cluster: &Cluster, paging: &Paging) -> Result<List<Change>> {
    let (at, id) = paging.after::<(DateTime<Utc>, i64)>()?.unzip();
    let query = sqlx::query_as!(
        Change,
        "select id, at, note, nodes, name_ids, recorded_by, recorded_at from site_changes
         where cluster_id = $1 and ($2::timestamptz is null or (at, id) < ($2, $3))
         order by at desc, id desc limit $4",
        cluster.id,
        at,
        id,
        paging.rows_to_fetch(),
    );
    Ok(paging.page(query.fetch_all(db).await?, |change| (change.at, change.id)))
}

/// The same time, note and nodes are one change.
pub async fn record(
    db: &PgPool,
    names: &Names,
    limits: &Limits,
    cluster: &Cluster,
    request: &ChangeRequest,
    by: &str,
) -> Result<Change> {
    let (note, at) = (checked_note(&request.note)?, request.at.unwrap_or_else(Utc::now));
    if at > Utc::now() + CLOCK_SKEW {
        return Err(Error::BadInput(
            "at: that time is still to come; record a change once it is made".into(),
        ));
    }
    if at < DateTime::UNIX_EPOCH {
        return Err(Error::BadInput("at: that time is before 1970".into()));
    }
    let (mut nodes, mut name_ids) = (None, None);
    if let Some(typed) = &request.nodes {
        let resolved = ResolvedNodes::checked(db, names, limits, cluster, typed).await?.nodes;
        name_ids = Some(names.ensure(db, cluster, &resolved.hosts().collect_vec()).await?);
        nodes = Some(resolved.to_string());
    }
    let mut tx = db.begin().await?;
    let insert = sqlx::query!(
        "insert into site_changes (cluster_id, at, note, nodes, name_ids, recorded_by)
         values ($1, $2, $3, $4, $5, $6) on conflict do nothing",
        cluster.id,
        at,
        note,
        nodes,
        name_ids.as_deref(),
        by,
    );
    let is_new = insert.execute(&mut *tx).await?.rows_affected() > 0;
    let stored = between(&mut tx, cluster, at, at).await?.into_iter();
    let change = stored.into_iter().find(|change| change.note == note && change.nodes == nodes);
    let change = change.ok_or_else(|| Error::Conflict("the change was deleted as it was recorded".into()))?;
    if is_new {
        audit::record(&mut *tx, by, &format!("recorded {}", change.describe(cluster))).await?;
    }
    tx.commit().await?;
    Ok(change)
}

pub async fn delete(db: &PgPool, cluster: &Cluster, id: i64, by: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    let query = sqlx::query_as!(
        Change,
        "delete from site_changes where cluster_id = $1 and id = $2
         returning id, at, note, nodes, name_ids, recorded_by, recorded_at",
        cluster.id,
        id,
    );
    let change = query.fetch_optional(&mut *tx).await?;
    let change = change.ok_or_else(|| Error::NotFound(format!("{} has no change {id}", cluster.name)))?;
    audit::record(&mut *tx, by, &format!("deleted {}", change.describe(cluster))).await?;
    Ok(tx.commit().await?)
}

fn checked_note(note: &str) -> Result<String> {
    let note = note.trim().replace("\r\n", "\n");
    match note.chars().count() {
        0 => Err(Error::BadInput("note: say what was changed".into())),
        _ if note.contains('\0') => Err(Error::BadInput("note: it holds a NUL character".into())),
        1..=MAX_NOTE => Ok(note),
        _ => Err(Error::BadInput(format!("note: it is over the limit of {MAX_NOTE} characters"))),
    }
}

impl Change {
    /// Whether it is of the whole cluster, or of any of these nodes under any of their names.
    pub fn touches(&self, name_ids: &[i32], directory: &Directory) -> bool {
        let node = |id: &i32| directory.index_of_name_id(*id);
        self.name_ids.as_ref().is_none_or(|own| {
            let own: HashSet<_> = own.iter().filter_map(node).collect();
            name_ids.iter().filter_map(node).any(|other| own.contains(&other))
        })
    }

    fn describe(&self, cluster: &Cluster) -> String {
        let nodes = self.nodes.as_deref().unwrap_or("all nodes");
        format!("the change {:?} on {}, to {nodes}", self.note, cluster.name)
    }
}
