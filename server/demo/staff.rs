//! What the made-up staff have done about cases and credits.

use chrono::{TimeDelta, Utc};

use super::RECORDED_BY;
use crate::assessments::Freshness;
use crate::base::error::Result;
use crate::base::time::TimeBound;
use crate::cases::credits::batches::Approval;
use crate::cases::credits::{Policy, Span, batches};
use crate::cases::steps::Change;
use crate::cases::{Cases, Stage, credits};
use crate::clusters::Cluster;

const CAP_HOURS: f64 = 6.0;
const APPROVED_UNTIL: TimeDelta = TimeDelta::days(14);

/// Only once, so that it undoes nothing that a visitor did.
pub async fn act(cases: &Cases, cluster: &Cluster) -> Result<()> {
    if !batches::all(&cases.db, cluster).await?.is_empty() {
        return Ok(());
    }
    cases.catch_up(cluster, Freshness::Current).await?;
    credits::set_policy(&cases.db, cluster, &Policy { cap_hours: Some(CAP_HOURS) }, RECORDED_BY).await?;
    let span = Span { from: None, to: Some(TimeBound::Moment(Utc::now() - APPROVED_UNTIL)) };
    batches::approve(&cases.db, cluster, &Approval { span, fingerprint: None }, RECORDED_BY).await?;

    let handled = cases.alive_at(cluster, chrono::DateTime::UNIX_EPOCH).await?;
    let changes =
        handled.iter().filter(|case| case.stage == Stage::Out || case.probation.is_some()).map(|case| {
            let change = Change {
                owner: Some(if case.stage == Stage::Out { "staff1" } else { "staff2" }.into()),
                ticket: Some(format!("https://vendor.example.org/cases/{}", 48_200 + case.id)),
                replaced: (case.stage == Stage::Closed && case.reason.contains("GPU"))
                    .then(|| "GPU and riser".into()),
                ..Change::default()
            };
            (case.id, change)
        });
    cases.change(cluster, &changes.collect::<Vec<_>>(), RECORDED_BY).await?;
    cases.replay_wanted.notify_one();
    Ok(())
}
