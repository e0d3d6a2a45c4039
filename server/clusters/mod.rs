//! Clusters and their settings.

pub mod scope;

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use rapsheet_ingest::job::ClusterName;
use serde::{Deserialize, Deserializer, Serialize};
use sqlx::{PgExecutor, PgPool};
use utoipa::ToSchema;

use crate::accounts::audit;
use crate::base::database::begin_without_time_limit;
use crate::base::error::{Error, Result};

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Cluster {
    #[serde(skip)]
    pub id: i32,
    pub name: ClusterName,
    /// The zone of times that carry none, and of the report's weeks.
    #[schema(value_type = String)]
    pub time_zone: Tz,
    /// Nobody has set the zone, so `rapsheet import` goes by that of the machine that it runs on.
    pub time_zone_is_default: bool,
    /// Its number of nodes, if configured.
    pub size: Option<i32>,
    /// Its history is made up.
    pub demo: bool,
    #[serde(skip)]
    pub directory_version: i64,
    pub created_at: DateTime<Utc>,
}

/// Settings to change; those left out stay.
#[derive(Debug, Default, Deserialize, ToSchema)]
pub struct ClusterSettings {
    /// An IANA name such as `Europe/Zurich`.
    #[schema(value_type = Option<String>)]
    pub time_zone: Option<Tz>,
    /// Its number of nodes; null to go by the nodes that it has named.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<u32>)]
    pub size: Option<Option<u32>>,
    #[serde(skip)]
    pub demo: Option<bool>,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Option<u32>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

async fn select(db: impl PgExecutor<'_>, id: Option<i32>, name: Option<&str>) -> Result<Vec<Cluster>> {
    let query = sqlx::query!(
        r#"select id, name, time_zone, time_zone_is_default, size, demo, directory_version, created_at from clusters
           where ($1::int is null or id = $1) and ($2::text is null or lower(name collate "C") = $2) order by name"#,
        id,
        name.map(str::to_ascii_lowercase),
    );
    let clusters = query.try_map(|row| {
        Ok(Cluster {
            id: row.id,
            name: row.name.parse().map_err(sqlx::Error::decode)?,
            time_zone: row.time_zone.parse().map_err(sqlx::Error::decode)?,
            time_zone_is_default: row.time_zone_is_default,
            size: row.size,
            demo: row.demo,
            directory_version: row.directory_version,
            created_at: row.created_at,
        })
    });
    Ok(clusters.fetch_all(db).await?)
}

pub async fn all(db: &PgPool) -> Result<Vec<Cluster>> {
    select(db, None, None).await
}

pub async fn find(db: impl PgExecutor<'_>, name: &str) -> Result<Option<Cluster>> {
    Ok(select(db, None, Some(name)).await?.pop())
}

pub async fn by_id(db: impl PgExecutor<'_>, id: i32) -> Result<Cluster> {
    select(db, Some(id), None).await?.pop().ok_or_else(|| Error::NotFound("the cluster was deleted".into()))
}

/// The cluster of that name, or a 404.
pub async fn get(db: impl PgExecutor<'_>, name: &str) -> Result<Cluster> {
    find(db, name).await?.ok_or_else(|| Error::NotFound(format!("there is no cluster named {name:?}")))
}

/// The cluster of that name, which comes into being when first named.
pub async fn ensure(db: &PgPool, name: &ClusterName) -> Result<Cluster> {
    if let Some(cluster) = find(db, name.as_str()).await? {
        return Ok(cluster);
    }
    create(db, name).await?;
    get(db, name.as_str()).await
}

async fn create(db: impl PgExecutor<'_>, name: &ClusterName) -> Result<()> {
    sqlx::query!("insert into clusters (name) values ($1) on conflict do nothing", name.as_str())
        .execute(db)
        .await?;
    Ok(())
}

/// Changes a cluster's settings, creating it if need be.
pub async fn update(
    db: &PgPool,
    name: &ClusterName,
    settings: &ClusterSettings,
    by: &str,
) -> Result<Cluster> {
    const MAX_SIZE: u32 = 10_000_000;
    let size = settings.size.flatten();
    if size.is_some_and(|size| !(1..=MAX_SIZE).contains(&size)) {
        return Err(Error::BadInput(format!("`size` must be from 1 to {MAX_SIZE} nodes")));
    }
    let mut tx = db.begin().await?;
    create(&mut *tx, name).await?;
    let id = get(&mut *tx, name.as_str()).await?.id;
    let update = sqlx::query!(
        "update clusters
         set time_zone = coalesce($2, time_zone), time_zone_is_default = time_zone_is_default and $2 is null,
             demo = coalesce($3, demo), size = case when $4 then $5 else size end
         where id = $1",
        id,
        settings.time_zone.map(Tz::name),
        settings.demo,
        settings.size.is_some(),
        size.map(u32::cast_signed),
    );
    update.execute(&mut *tx).await?;
    let cluster = by_id(&mut *tx, id).await?;
    let size = cluster.size.map_or("unset".into(), |size| size.to_string());
    let summary = format!("set the cluster {} to the zone {}, size {size}", cluster.name, cluster.time_zone);
    audit::record(&mut *tx, by, &summary).await?;
    tx.commit().await?;
    Ok(cluster)
}

/// Deletes a cluster with its jobs, logs, nodes, events and alerts.
pub async fn delete(db: &PgPool, cluster: &Cluster, by: &str) -> Result<()> {
    let mut tx = begin_without_time_limit(db).await?;
    // Waits for the uploads in flight; the trigger `hold_clusters` refuses later ones.
    sqlx::query!("select pg_advisory_xact_lock(hashtext('cluster'), $1)", cluster.id)
        .execute(&mut *tx)
        .await?;
    sqlx::query!("delete from runs where cluster_id = $1", cluster.id).execute(&mut *tx).await?;
    sqlx::query!("delete from clusters where id = $1", cluster.id).execute(&mut *tx).await?;
    sqlx::query!("delete from names where cluster_id = $1", cluster.id).execute(&mut *tx).await?;
    audit::record(&mut *tx, by, &format!("deleted the cluster {}", cluster.name)).await?;
    Ok(tx.commit().await?)
}
