//! What the report could not see.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::diagnosis::Domain;
use serde::Serialize;
use sqlx::PgPool;
use utoipa::ToSchema;

use super::{Audience, Capped, ReportTotals, queries};
use crate::base::error::Result;
use crate::base::text::format::{count, number, percent};
use crate::clusters::Cluster;

/// A gap is this many times the usual pause between two jobs' ends, within the bounds below.
const GAP_PAUSES: f64 = 20.0;
const SHORTEST_GAP_HOURS: f64 = 2.0;
const SURE_GAP_HOURS: f64 = 24.0;

#[derive(Serialize, ToSchema)]
pub struct ReportCoverage {
    /// All of this in sentences.
    pub notes: Vec<String>,
    pub jobs_without_log: i64,
    pub failures_without_log: i64,
    pub failures_without_cause: i64,
    pub failures_without_node_hours: i64,
    /// Jobs with no time of their own, which count on the day of their upload.
    pub jobs_without_time: i64,
    /// Oldest first.
    pub gaps: Capped<ReportGap>,
    pub gap_hours: f64,
    /// The same for the period before.
    pub gap_hours_before: f64,
}

/// A stretch in which no job ended, too long for this cluster.
#[derive(Serialize, ToSchema)]
pub struct ReportGap {
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
    pub hours: f64,
}

impl ReportCoverage {
    pub async fn of(
        db: &PgPool,
        cluster: &Cluster,
        totals: &ReportTotals,
        before: &ReportTotals,
        audience: &Audience,
    ) -> Result<Self> {
        let pause = |totals: &ReportTotals| totals.period.hours_passed() / totals.job_count.max(1) as f64;
        let shortest =
            (GAP_PAUSES * pause(totals).min(pause(before))).clamp(SHORTEST_GAP_HOURS, SURE_GAP_HOURS);
        let (missing, gaps, gaps_before) = tokio::try_join!(
            queries::missing_facts(db, cluster, &totals.period),
            queries::gaps(db, cluster, &totals.period, shortest),
            queries::gaps(db, cluster, &before.period, shortest),
        )?;
        let hours = |gaps: &[ReportGap]| gaps.iter().fold(0.0, |sum, gap| sum + gap.hours);
        let mut coverage = Self {
            notes: Vec::new(),
            jobs_without_log: missing.jobs_without_log,
            failures_without_log: missing.failures_without_log,
            failures_without_cause: totals.of_domain(Domain::Unknown).failure_count,
            failures_without_node_hours: missing.failures_without_node_hours,
            jobs_without_time: missing.jobs_without_time,
            gap_hours: hours(&gaps),
            gap_hours_before: hours(&gaps_before),
            gaps: gaps.into_iter().collect(),
        };
        let reason = missing.commonest_no_log_reason.and_then(|reason| audience.private(&reason));
        coverage.notes = coverage.notes(totals, before, reason);
        Ok(coverage)
    }

    /// How much of the period lies in gaps, if any does.
    pub fn gap_note(&self, totals: &ReportTotals) -> Option<String> {
        let hours = number(totals.period.hours_passed());
        let lack = if is_all_gaps(self.gap_hours, totals) {
            format!(
                "The {} has only {} on record in {hours} hours",
                totals.period.noun(),
                count(totals.job_count, "job")
            )
        } else {
            format!("No job is on record for {} of {hours} hours", number(self.gap_hours))
        };
        (self.gaps.count > 0).then(|| format!("{lack}: uploads stopped, or the machine stood still."))
    }

    fn notes(
        &self,
        totals: &ReportTotals,
        before: &ReportTotals,
        no_log_reason: Option<String>,
    ) -> Vec<String> {
        let (jobs, failures, noun) = (totals.job_count, totals.losses.failure_count, totals.period.noun());
        if !totals.has_data() {
            return vec![format!(
                "No job is on record for this {noun}, so its figures are unknown, not zero."
            )];
        }
        let part = |part, whole, noun| {
            format!("{} of {} ({})", number(part), count(whole, noun), percent(part, whole))
        };
        let passed_without_log = self.jobs_without_log - self.failures_without_log;
        let mut logs = match self.failures_without_log {
            _ if self.jobs_without_log == 0 => "Every job has a log.".into(),
            0 => "No failed job lacks its log.".into(),
            missing => format!("No log came for {}.", part(missing, failures, "failed job")),
        };
        if passed_without_log > 0 {
            logs += &format!(" No log came for {} that did not fail.", count(passed_without_log, "job"));
        }
        logs.extend(no_log_reason.map(|why| format!(" The commonest reason given: {why}.")));
        let causes = match self.failures_without_cause {
            0 => (failures > 0).then(|| "Every failure has a cause.".into()),
            missing => Some(format!("No cause was found for {}.", part(missing, failures, "failure"))),
        };
        let hours = (self.failures_without_node_hours > 0).then(|| {
            let which = part(self.failures_without_node_hours, failures, "failure");
            format!("The node-hours leave out {which}, for want of a start, an end or a size.")
        });
        let undated = (self.jobs_without_time > 0).then(|| {
            format!(
                "The day of upload stands in for the time of {}.",
                part(self.jobs_without_time, jobs, "job")
            )
        });
        let only_failures = (jobs == failures)
            .then(|| "Only failed jobs are on record, so the share of jobs that fail is unknown.".into());
        let gaps = self.gap_note(totals).unwrap_or_else(|| "Uploads have no gap.".into());
        let comparison = match self.gap_hours_before {
            _ if !before.has_data() => Some(format!("The {noun} before has no jobs to compare with.")),
            0.0 => None,
            hours if is_all_gaps(hours, before) => Some(format!(
                "The {noun} before has only {} to compare with.",
                count(before.job_count, "job")
            )),
            hours => {
                Some(format!("The {noun} before lacks {}, which skews comparisons.", count(hours, "hour")))
            }
        };
        [Some(logs), causes, hours, undated, only_failures, Some(gaps), comparison]
            .into_iter()
            .flatten()
            .collect_vec()
    }
}

/// Whether the gaps, as printed, fill the period.
fn is_all_gaps(gap_hours: f64, totals: &ReportTotals) -> bool {
    number(gap_hours) == number(totals.period.hours_passed())
}
