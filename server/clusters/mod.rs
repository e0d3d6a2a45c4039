//! Clusters and their settings.

pub mod scope;

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use rapsheet_ingest::job::ClusterName;
use serde::{Deserialize, Deserializer, Serialize};
use sqlx::postgres::PgRow;
use sqlx::{FromRow, PgExecutor, PgPool, Row};
use utoipa::ToSchema;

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

impl FromRow<'_, PgRow> for Cluster {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            name: row.try_get::<&str, _>("name")?.parse().map_err(sqlx::Error::decode)?,
            time_zone: row.try_get::<&str, _>("time_zone")?.parse().map_err(sqlx::Error::decode)?,
            time_zone_is_default: row.try_get("time_zone_is_default")?,
            size: row.try_get("size")?,
            demo: row.try_get("demo")?,
            directory_version: row.try_get("directory_version")?,
            created_at: row.try_get("created_at")?,
        })
    }
}

pub async fn all(db: &PgPool) -> Result<Vec<Cluster>> {
    Ok(sqlx::query_as("select * from clusters order by name").fetch_all(db).await?)
}

pub async fn find(db: impl PgExecutor<'_>, name: &str) -> Result<Option<Cluster>> {
    let query = r#"select * from clusters where lower(name collate "C") = $1"#;
    Ok(sqlx::query_as(query).bind(name.to_ascii_lowercase()).fetch_optional(db).await?)
}

pub async fn by_id(db: impl PgExecutor<'_>, id: i32) -> Result<Cluster> {
    Ok(sqlx::query_as("select * from clusters where id = $1").bind(id).fetch_one(db).await?)
}

/// The cluster of that name, or a 404.
pub async fn get(db: &PgPool, name: &str) -> Result<Cluster> {
    find(db, name).await?.ok_or_else(|| Error::NotFound(format!("there is no cluster named {name:?}")))
}

/// The cluster of that name, which comes into being when first named.
pub async fn ensure(db: &PgPool, name: &ClusterName) -> Result<Cluster> {
    if let Some(cluster) = find(db, name.as_str()).await? {
        return Ok(cluster);
    }
    sqlx::query("insert into clusters (name) values ($1) on conflict do nothing")
        .bind(name.as_str())
        .execute(db)
        .await?;
    get(db, name.as_str()).await
}

/// Changes a cluster's settings, creating it if need be.
pub async fn update(db: &PgPool, name: &ClusterName, settings: &ClusterSettings) -> Result<Cluster> {
    const MAX_SIZE: u32 = 10_000_000;
    let size = settings.size.flatten();
    if size.is_some_and(|size| !(1..=MAX_SIZE).contains(&size)) {
        return Err(Error::BadInput(format!("`size` must be from 1 to {MAX_SIZE} nodes")));
    }
    let cluster = ensure(db, name).await?;
    let query = "update clusters
                 set time_zone = coalesce($2, time_zone), demo = coalesce($3, demo),
                     time_zone_is_default = time_zone_is_default and $2 is null,
                     size = case when $4 then $5 else size end
                 where id = $1 returning *";
    Ok(sqlx::query_as(query)
        .bind(cluster.id)
        .bind(settings.time_zone.map(Tz::name))
        .bind(settings.demo)
        .bind(settings.size.is_some())
        .bind(size.map(u32::cast_signed))
        .fetch_one(db)
        .await?)
}

/// Deletes a cluster with its jobs, logs, nodes, events and alerts.
pub async fn delete(db: &PgPool, cluster: &Cluster) -> Result<()> {
    let mut tx = db.begin().await?;
    for query in [
        // Waits for the uploads in flight; the trigger `hold_clusters` refuses later ones.
        "select pg_advisory_xact_lock(hashtext('cluster'), $1)",
        "delete from runs where cluster_id = $1",
        "delete from clusters where id = $1",
        "delete from names where cluster_id = $1",
    ] {
        sqlx::query(query).bind(cluster.id).execute(&mut *tx).await?;
    }
    Ok(tx.commit().await?)
}
