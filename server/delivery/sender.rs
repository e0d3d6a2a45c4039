//! Empties the outbox, and tries again what fails.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use sqlx::PgConnection;

use super::destinations::{Destination, DestinationKind};
use super::failure::{SendFailure, SendFailureKind};
use super::message::DeliveryMessage;
use super::outbox::Delivery;
use super::{destinations, outbox, webhook};
use crate::base::error::Result;
use crate::clusters;
use crate::delivery::Deliverer;
use crate::report::render::mail::Letter;
use crate::report::{Format, Request};

const LONGEST_DELAY: Duration = Duration::from_secs(3600);
const GIVE_UP_AFTER: TimeDelta = TimeDelta::days(7);

/// Sends what is due. A message's transaction lasts until it is handed over, so a second server
/// passes it by, and takes it up at once if this one dies.
pub async fn send_due(deliverer: Deliverer) -> Result<()> {
    let started = Utc::now();
    // Destinations that take long to fail must not keep new alerts from being found.
    while (Utc::now() - started).num_minutes() < 1 {
        let mut tx = deliverer.sources.db.begin().await?;
        let Some(destination) = outbox::claim(&mut tx).await? else { break };
        let Some(delivery) = outbox::next_due(&mut tx, destination.id).await? else { continue };
        let id = format!("{}.{}", delivery.created_at.timestamp_micros(), delivery.id);
        let only = delivery.waiting_recipients.clone();
        let failure = attempt(&deliverer, &destination, &delivery.message, only, id, "").await.err();
        match &failure {
            None => outbox::mark_sent(&mut tx, delivery.id, None).await?,
            Some(failure) => {
                tracing::warn!(destination = destination.id, error = failure.error, "a delivery failed");
                plan_retry(&deliverer, &mut tx, &delivery, failure).await?;
            }
        }
        note(&mut tx, destination.id, failure.as_ref()).await?;
        tx.commit().await?;
    }
    Ok(())
}

async fn plan_retry(
    deliverer: &Deliverer,
    tx: &mut PgConnection,
    delivery: &Delivery,
    failure: &SendFailure,
) -> Result<()> {
    let delay = delay(deliverer.args.delivery_interval, delivery.attempts);
    let is_given_up = Utc::now() - delivery.created_at > GIVE_UP_AFTER;
    match &failure.kind {
        SendFailureKind::Partial { waiting } if waiting.is_empty() || is_given_up => {
            outbox::mark_sent(tx, delivery.id, Some(&failure.error)).await
        }
        SendFailureKind::Partial { waiting } => {
            outbox::mark_partly_sent(tx, delivery.id, &failure.error, waiting, delay).await
        }
        _ => outbox::mark_failed(tx, delivery, &failure.error, (!is_given_up).then_some(delay)).await,
    }
}

/// Notes on a destination how an attempt went, and does what its answer asked for.
pub async fn note(tx: &mut PgConnection, id: i64, failure: Option<&SendFailure>) -> Result<()> {
    let kind = failure.map(|failure| &failure.kind);
    let arrived = matches!(kind, None | Some(SendFailureKind::Partial { .. }));
    destinations::note_attempt(tx, id, arrived, failure.map(|failure| failure.error.as_str())).await?;
    match failure {
        Some(SendFailure { kind: SendFailureKind::Pause(pause), .. }) => outbox::pause(tx, id, *pause).await,
        Some(SendFailure { kind: SendFailureKind::Gone, error }) => outbox::mark_gone(tx, id, error).await,
        _ => Ok(()),
    }
}

/// Sends one message now. A mail goes to `only` these recipients if they are given, and `prefix` goes
/// before its subject.
pub async fn attempt(
    deliverer: &Deliverer,
    destination: &Destination,
    message: &DeliveryMessage,
    only: Option<Vec<String>>,
    id: String,
    prefix: &str,
) -> Result<(), SendFailure> {
    let (settings, args, prefix) = (destination.settings.clone(), deliverer.args.clone(), prefix.to_owned());
    let mail = move |to: &str, letter: Letter| {
        args.mail(to, only.as_deref(), Letter { subject: prefix + &letter.subject, ..letter }, &id, None)
    };
    let sending = match message {
        DeliveryMessage::Alert(alert) => {
            let alert = alert.clone();
            tokio::task::spawn_blocking(move || match settings.kind {
                DestinationKind::Mail => mail(&settings.address, alert.letter()),
                DestinationKind::Webhook => webhook::post(&settings.address, &alert),
                DestinationKind::Chat => {
                    webhook::post(&settings.address, &webhook::for_chat(&settings.address, &alert))
                }
            })
        }
        DeliveryMessage::Report { cluster, week } => {
            let cluster = clusters::get(&deliverer.sources.db, cluster).await?;
            let report = Request::new(&deliverer.sources, &cluster, week, settings.anonymous)?
                .report(Format::Xlsx)
                .await?;
            tokio::task::spawn_blocking(move || mail(&settings.address, Letter::of_report(&report)?))
        }
    };
    sending.await?
}

/// Doubles with each attempt that has failed before.
pub(super) fn delay(first: Duration, attempts: i32) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(attempts.unsigned_abs())).min(LONGEST_DELAY)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_an_hour() {
        let minutes =
            [0, 1, 5, 6, 1000].map(|attempts| delay(Duration::from_secs(60), attempts).as_secs() / 60);
        assert_eq!(minutes, [1, 2, 32, 60, 60]);
    }
}
