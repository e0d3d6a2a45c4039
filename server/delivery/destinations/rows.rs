use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgConnection, PgExecutor, PgPool};
use utoipa::ToSchema;

use crate::base::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, sqlx::Type, strum::Display)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = DestinationKind)]
pub enum Kind {
    Mail,
    /// Takes an alert as plain JSON.
    Webhook,
    /// An incoming webhook of Slack or Mattermost, or a workflow of Teams.
    Chat,
}

/// What is sent where.
#[derive(Clone, Serialize, Deserialize, ToSchema, FromRow)]
#[serde(deny_unknown_fields)]
#[schema(as = DestinationSettings)]
pub struct Settings {
    pub kind: Kind,
    /// Mail addresses between commas, or a URL. A URL is a secret, and only its start is shown again.
    pub address: String,
    /// Null for every cluster.
    pub cluster: Option<String>,
    /// Whether it gets alerts; it does unless this is false.
    #[serde(default = "yes")]
    pub alerts: bool,
    /// When it is mailed last week's report, in each cluster's zone, as in `Mon 07:00`.
    pub report: Option<String>,
    /// Its reports leave out all that users and staff wrote, as every alert does.
    #[serde(default)]
    pub anonymous: bool,
}

#[derive(Clone, Serialize, ToSchema, FromRow)]
pub struct Destination {
    pub id: i64,
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub settings: Settings,
    pub created_by: String,
    pub created_at: DateTime<Utc>,
    pub last_sent_at: Option<DateTime<Utc>>,
    /// Why the last attempt failed, if it did.
    pub last_error: Option<String>,
    pub last_error_at: Option<DateTime<Utc>>,
    /// It has answered 410, and gets nothing until a test succeeds.
    pub gone: bool,
    /// It has asked, with `Retry-After`, to get nothing before this.
    pub paused_until: Option<DateTime<Utc>>,
}

fn yes() -> bool {
    true
}

impl Destination {
    pub fn covers(&self, cluster: &str) -> bool {
        self.settings.cluster.as_ref().is_none_or(|own| own == cluster)
    }
}

pub async fn all(db: &PgPool) -> Result<Vec<Destination>> {
    Ok(sqlx::query_as("select * from destinations order by id").fetch_all(db).await?)
}

pub async fn get(db: impl PgExecutor<'_>, id: i64) -> Result<Destination> {
    let found =
        sqlx::query_as("select * from destinations where id = $1").bind(id).fetch_optional(db).await?;
    found.ok_or_else(|| Error::NotFound(format!("there is no destination {id}")))
}

pub async fn insert(db: &PgPool, settings: &Settings, by: &str) -> Result<Destination> {
    let query = "insert into destinations (kind, address, cluster, alerts, report, anonymous, created_by)
                 values ($1, $2, $3, $4, $5, $6, $7) returning *";
    Ok(sqlx::query_as(query)
        .bind(settings.kind)
        .bind(&settings.address)
        .bind(&settings.cluster)
        .bind(settings.alerts)
        .bind(&settings.report)
        .bind(settings.anonymous)
        .bind(by)
        .fetch_one(db)
        .await?)
}

/// With what still waits for it.
pub async fn delete(db: &PgPool, id: i64) -> Result<()> {
    sqlx::query("delete from destinations where id = $1").bind(id).execute(db).await?;
    Ok(())
}

/// Notes how an attempt went. A mail that some recipients refuse has both arrived and an error.
pub async fn note(tx: &mut PgConnection, id: i64, arrived: bool, error: Option<&str>) -> Result<()> {
    let query = "update destinations
                 set last_error = $3, last_error_at = case when $3 is not null then now() end,
                     last_sent_at = case when $2 then now() else last_sent_at end,
                     gone = gone and not $2, paused_until = case when not $2 then paused_until end
                 where id = $1";
    sqlx::query(query).bind(id).bind(arrived).bind(error).execute(tx).await?;
    Ok(())
}
