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

/// Sends reports and alerts for as long as the server runs.
pub async fn run(app: App) {
    if app.delivery.can_mail()
        && let Err(error) = app.delivery.login()
    {
        tracing::warn!(error = format!("{error:#}"), "no mail can be sent");
    }
    loop {
        // Tasks of their own, so that a panic costs only one round.
        complain("queue deliveries", tokio::spawn(queue(app.clone())).await);
        complain("send deliveries", tokio::spawn(courier::send_due(app.clone())).await);
        tokio::time::sleep(app.delivery.delivery_interval).await;
    }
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
