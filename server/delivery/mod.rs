//! Brings the report and alerts to people who never open the dashboard. What is due goes into an
//! outbox in Postgres, from which any server sends it.

mod alerts;
mod args;
mod courier;
pub mod destinations;
mod failure;
mod message;
mod schedule;
mod smtp;
mod webhook;

pub use args::DeliveryArgs;
pub use message::Message;

use crate::app::App;
use crate::error::Result;
use crate::store::clusters;
use crate::store::deliveries::destinations as stored;

/// Queues what is due, and sends what waits.
pub async fn round(app: App) -> Result<()> {
    // A task of its own, so that a panic keeps nothing from being sent.
    complain("queue deliveries", tokio::spawn(queue(app.clone())).await);
    courier::send_due(app).await
}

async fn queue(app: App) -> Result<()> {
    let destinations = stored::all(&app.db).await?;
    if destinations.is_empty() {
        return Ok(());
    }
    for cluster in clusters::all(&app.db).await? {
        let covering: Vec<_> = destinations.iter().filter(|it| it.covers(cluster.name.as_str())).collect();
        complain("queue a report", Ok(schedule::queue(&app.db, &cluster, &covering).await));
        complain("queue alerts", Ok(alerts::queue(&app, &cluster, &covering).await));
    }
    Ok(())
}

fn complain(task: &str, outcome: Result<Result<()>, tokio::task::JoinError>) {
    if let Err(error) = outcome.unwrap_or_else(|panic| Err(panic.into())) {
        tracing::warn!(?error, "could not {task}");
    }
}
