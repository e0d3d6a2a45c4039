//! All work in the background. Every server runs it, and locks in Postgres share it out.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::accounts::outside::{Provider, pause, recheck};
use crate::assessments::{Assessor, Freshness};
use crate::base::error::Result;
use crate::delivery::Deliverer;
use crate::intake::{Intake, regroup, retention, rule_changes};
use crate::jobs::totals;
use crate::{cases, delivery};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

/// Runs for as long as the server does.
pub async fn run(
    intake: Intake,
    deliverer: Deliverer,
    provider: Option<Arc<Provider>>,
    keep_logs: Option<Duration>,
) {
    let assessor = Assessor::new(deliverer.sources.assessments.clone());
    let (db, delivery_interval) = (&deliverer.sources.db, deliverer.args.delivery_interval);
    tokio::join!(
        repeat("store daily totals", SECOND, pending, || {
            let db = db.clone();
            async move {
                let started = Instant::now();
                totals::store_all(&db).await?;
                // A busy day is counted again each time, which must not take over the database.
                sleep(4 * started.elapsed()).await;
                Ok(())
            }
        }),
        repeat(
            "follow changed aliases",
            SECOND,
            || regroup::wanted(&intake),
            || regroup::work(intake.clone())
        ),
        repeat("compare rules with other servers", 5 * SECOND, pending, || rule_changes::check_in(
            intake.clone()
        )),
        repeat("apply new rules to stored logs", 5 * SECOND, pending, || rule_changes::work(intake.clone())),
        repeat("start assessments", SECOND, || assessor.called(), || assessor.clone().start_due()),
        repeat("bring cases up to date", SECOND, pending, || cases::follow_all(
            deliverer.sources.cases.clone()
        )),
        repeat("bring credits up to date", 10 * SECOND, pending, || {
            let db = db.clone();
            async move { cases::credits::lines::catch_up(&db, Freshness::Current).await }
        }),
        repeat("replay history for scorecards", SECOND, pending, || cases::scorecard::replay_all(
            deliverer.sources.cases.clone()
        )),
        repeat("queue and send deliveries", delivery_interval, pending, || delivery::round(
            deliverer.clone()
        )),
        repeat("check people's groups", SECOND, pending, || recheck::all_due(db.clone(), provider.clone())),
        repeat("pause unconfirmed people's tokens", SECOND, pending, || pause::pause_unconfirmed(db.clone())),
        repeat("remove old logs", HOUR, pending, || retention::expire(db.clone(), keep_logs)),
    );
}

/// Does a task, and again after each pause or when it is called.
async fn repeat<Call: Future<Output = ()>, Task: Future<Output = Result<()>> + Send + 'static>(
    what: &str,
    pause: Duration,
    called: impl Fn() -> Call,
    task: impl Fn() -> Task,
) {
    let mut was_failing = false;
    loop {
        // A task of its own, so that a panic costs only one round.
        let outcome = tokio::spawn(task()).await.unwrap_or_else(|panic| Err(panic.into()));
        if let Err(error) = &outcome
            && !was_failing
        {
            tracing::warn!(?error, "could not {what}; trying again until it works");
        }
        was_failing = outcome.is_err();
        tokio::time::timeout(pause, called()).await.ok();
    }
}
