//! Messages that wait for their destinations, and what became of them.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor, PgPool};
use utoipa::ToSchema;

use super::destinations::Destination;
use super::{DeliveryMessage, destinations};
use crate::base::error::Result;
use crate::base::paging::{List, Paging};

#[derive(Serialize, ToSchema)]
pub struct Delivery {
    pub id: i64,
    pub destination_id: i64,
    #[schema(value_type = DeliveryMessage)]
    pub message: Json<DeliveryMessage>,
    pub created_at: DateTime<Utc>,
    pub attempts: i32,
    /// When it is tried next; null once it is sent or given up.
    pub due_at: Option<DateTime<Utc>>,
    pub sent_at: Option<DateTime<Utc>>,
    pub last_error: Option<String>,
    /// Once some of a mail's recipients have it, those for whom it is tried again.
    pub waiting_recipients: Option<Vec<String>>,
}

/// Queues a message, unless the destination is gone or has had one with this key.
pub async fn add(
    db: impl PgExecutor<'_>,
    destination_id: i64,
    key: &str,
    message: &DeliveryMessage,
) -> Result<()> {
    let query = sqlx::query!(
        "insert into deliveries (destination_id, key, message, cluster_id, due_at)
         select destinations.id, $2, $3, clusters.id, greatest(now(), paused_until)
         from destinations join clusters on clusters.name = $3::jsonb ->> 'cluster'
         where destinations.id = $1 and not gone
           and not exists (select from deliveries where destination_id = $1 and key = $2)
         on conflict do nothing",
        destination_id,
        key,
        Json(message) as _,
    );
    query.execute(db).await?;
    Ok(())
}

/// A destination with a message that is due. No other server gets it while the transaction lasts.
pub async fn claim(tx: &mut PgConnection) -> Result<Option<Destination>> {
    let query = sqlx::query_scalar!(
        "select id from destinations
         where id in (select destination_id from deliveries where due_at <= now())
           and not gone and coalesce(paused_until <= now(), true)
         order by last_error is not null, id limit 1 for no key update skip locked",
    );
    let Some(id) = query.fetch_optional(&mut *tx).await? else { return Ok(None) };
    destinations::get(tx, id).await.map(Some)
}

/// The least tried comes first, so that a message which is always refused holds up no other.
pub async fn next_due(tx: &mut PgConnection, destination_id: i64) -> Result<Option<Delivery>> {
    let query = sqlx::query_as!(
        Delivery,
        r#"select id, destination_id, message as "message: _", created_at, attempts, due_at, sent_at, last_error,
                  waiting_recipients
           from deliveries where destination_id = $1 and due_at <= now() order by attempts, id limit 1"#,
        destination_id,
    );
    Ok(query.fetch_optional(tx).await?)
}

/// `error` names the recipients who never got it.
pub async fn mark_sent(tx: &mut PgConnection, id: i64, error: Option<&str>) -> Result<()> {
    let query = sqlx::query!(
        "update deliveries
         set attempts = attempts + 1, due_at = null, sent_at = now(), last_error = $2, waiting_recipients = null
         where id = $1",
        id,
        error,
    );
    query.execute(tx).await?;
    Ok(())
}

/// Puts off this mail alone, and keeps it for the `waiting` recipients alone.
pub async fn mark_partly_sent(
    tx: &mut PgConnection,
    id: i64,
    error: &str,
    waiting: &[String],
    delay: Duration,
) -> Result<()> {
    let query = sqlx::query!(
        "update deliveries
         set attempts = attempts + 1, last_error = $2, waiting_recipients = $3,
             due_at = clock_timestamp() + make_interval(secs => $4)
         where id = $1",
        id,
        error,
        waiting,
        delay.as_secs_f64(),
    );
    query.execute(tx).await?;
    Ok(())
}

/// Puts off all that is due for this delivery's destination. With no `delay`, gives up this one.
pub async fn mark_failed(
    tx: &mut PgConnection,
    delivery: &Delivery,
    error: &str,
    delay: Option<Duration>,
) -> Result<()> {
    let query = sqlx::query!(
        "update deliveries
         set attempts = attempts + (id = $1)::int, last_error = $3,
             due_at = clock_timestamp() + make_interval(secs => $4)
         where id = $1 or ($4::float8 is not null and destination_id = $2 and due_at <= now())",
        delivery.id,
        delivery.destination_id,
        error,
        delay.map(|delay| delay.as_secs_f64()),
    );
    query.execute(tx).await?;
    Ok(())
}

/// Holds back all that is or will be queued for a destination.
pub async fn pause(tx: &mut PgConnection, destination_id: i64, pause: Duration) -> Result<()> {
    let query = sqlx::query!(
        "with paused as (update destinations set paused_until = clock_timestamp() + make_interval(secs => $2)
                         where id = $1 returning paused_until)
         update deliveries set due_at = paused_until from paused where destination_id = $1 and due_at < paused_until",
        destination_id,
        pause.as_secs_f64(),
    );
    query.execute(tx).await?;
    Ok(())
}

/// Marks a destination as gone, and gives up what waits for it.
pub async fn mark_gone(tx: &mut PgConnection, destination_id: i64, error: &str) -> Result<()> {
    let query = sqlx::query!(
        "with marked as (update destinations set gone = true where id = $1)
         update deliveries set due_at = null, last_error = $2 where destination_id = $1 and due_at is not null",
        destination_id,
        error,
    );
    query.execute(tx).await?;
    Ok(())
}

/// Makes what waits for a destination due at once.
pub async fn retry_now(tx: &mut PgConnection, destination_id: i64) -> Result<()> {
    let query = sqlx::query!(
        "update deliveries set due_at = now() where destination_id = $1 and due_at > now()",
        destination_id,
    );
    query.execute(tx).await?;
    Ok(())
}

/// How many have failed and wait for another attempt. A destination that is gone counts as one.
pub async fn failing(db: &PgPool) -> Result<i64> {
    let query = sqlx::query_scalar!(
        r#"select (select count(*) from deliveries where due_at is not null and last_error is not null)
                + (select count(*) from destinations where gone) as "count!""#,
    );
    Ok(query.fetch_one(db).await?)
}

/// Newest first.
pub async fn list(db: &PgPool, paging: &Paging) -> Result<List<Delivery>> {
    let query = sqlx::query_as!(
        Delivery,
        r#"select id, destination_id, message as "message: _", created_at, attempts, due_at, sent_at, last_error,
                  waiting_recipients
           from deliveries where id < $1 order by id desc limit $2"#,
        paging.after()?.unwrap_or(i64::MAX),
        paging.rows_to_fetch(),
    );
    Ok(paging.page(query.fetch_all(db).await?, |delivery| delivery.id))
}
