//! Brings the report and alerts to people who never open the dashboard. What is due goes into an
//! outbox in Postgres, from which any server sends it.

mod alerts;
mod args;
pub mod destinations;
mod failure;
mod message;
pub mod outbox;
pub mod owners;
mod schedule;
mod sender;
mod smtp;
mod webhook;

use std::sync::Arc;

pub use args::DeliveryArgs;
pub use message::DeliveryMessage;

use crate::base::error::Result;
use crate::clusters;
use crate::dashboard::Sources;

/// What it takes to write messages and send them.
#[derive(Clone)]
pub struct Deliverer {
    pub sources: Sources,
    pub args: Arc<DeliveryArgs>,
}

/// Queues what is due, and sends what waits.
pub async fn round(deliverer: Deliverer) -> Result<()> {
    // A task of its own, so that a panic keeps nothing from being sent.
    warn_if_failed("queue deliveries", tokio::spawn(queue(deliverer.clone())).await);
    let sent = sender::send_due(deliverer.clone()).await;
    warn_if_failed("mail the owners of jobs", tokio::spawn(owners::round(deliverer)).await);
    sent
}

async fn queue(deliverer: Deliverer) -> Result<()> {
    let destinations = destinations::select(&deliverer.sources.db, None).await?;
    if destinations.is_empty() {
        return Ok(());
    }
    for cluster in clusters::all(&deliverer.sources.db).await? {
        let covering: Vec<_> = destinations.iter().filter(|it| it.covers(cluster.name.as_str())).collect();
        warn_if_failed(
            "queue a report",
            Ok(schedule::queue(&deliverer.sources.db, &cluster, &covering).await),
        );
        warn_if_failed("queue alerts", Ok(alerts::queue(&deliverer, &cluster, &covering).await));
    }
    Ok(())
}

fn warn_if_failed(task: &str, outcome: Result<Result<()>, tokio::task::JoinError>) {
    if let Err(error) = outcome.unwrap_or_else(|panic| Err(panic.into())) {
        tracing::warn!(?error, "could not {task}");
    }
}
