//! The weekly report: one model, several renderings.

mod audience;
mod cases;
pub mod charts;
mod coverage;
mod failures;
mod links;
mod list;
mod nodes;
pub mod outside;
mod queries;
pub mod render;
mod signatures;
mod summary;
pub mod ticket;
mod totals;

use std::collections::BTreeMap;
use std::sync::Arc;

use audience::Audience;
use cases::{ReportCase, ReportCredits};
use chrono::{DateTime, Utc};
use coverage::ReportCoverage;
use failures::ReportFailure;
pub use links::Links;
use list::Capped;
use nodes::{ReportAction, ReportFinding, ReportIncident, ReportNodeToCheck};
use outside::Outside;
use rapsheet_ingest::blame::Blame;
use rapsheet_ingest::job::ClusterName;
use rapsheet_ingest::nodes::Hostlist;
pub use render::Format;
use serde::{Deserialize, Serialize};
use signatures::ReportSignatures;
use strum::VariantArray;
pub use totals::ReportTotals;
use utoipa::{IntoParams, ToSchema};

use crate::assessments;
use crate::base::error::Result;
pub use crate::base::period::Period;
use crate::base::time::TimeBound;
use crate::cases::scorecard::Scorecard;
use crate::clusters::Cluster;
use crate::dashboard::{Sources, blame};

const TREND_WEEKS: u64 = 8;

/// What was known of one cluster from the jobs up to the end of a period.
#[derive(Serialize, ToSchema)]
pub struct Report {
    pub cluster: ClusterName,
    pub period: Period,
    pub generated_at: DateTime<Utc>,
    /// It holds nothing that users or staff wrote.
    pub anonymous: bool,
    /// The cluster's history is made up.
    pub demo: bool,
    /// Its page in the dashboard.
    pub url: String,
    /// What changed among the cases, and what needs a decision.
    pub lead: Vec<String>,
    /// A few plain sentences.
    pub summary: Vec<String>,
    /// The nodes that need action: offenders, suspects, then regions, each led by the news.
    pub findings: Capped<ReportFinding>,
    /// The findings of a week earlier that no longer stand.
    pub gone: Capped<ReportFinding>,
    /// The offenders, under the scheduler's names.
    pub exclude: Hostlist,
    /// The nodes that had a hardware error in the period and are not accused, newest first.
    pub to_check: Capped<ReportNodeToCheck>,
    /// Those whose error came earlier, and that have not been repaired or cleared.
    pub to_check_earlier: Capped<ReportNodeToCheck>,
    /// What was done in the period, and earlier actions that failed in it. Those that failed lead.
    pub actions: Capped<ReportAction>,
    /// Those that were open in the period, as they stand today.
    pub cases: Capped<ReportCase>,
    /// Of the 90 days up to the period's end.
    pub scorecard: Scorecard,
    pub credits: ReportCredits,
    pub totals: ReportTotals,
    /// For each blame, the page that lists the runs which `totals` counts under it.
    pub blame_urls: BTreeMap<Blame, String>,
    /// The same number of days just before.
    pub before: ReportTotals,
    /// The eight weeks up to the period's end, oldest first.
    pub trend: Vec<ReportTotals>,
    pub signatures: ReportSignatures,
    pub incidents: Capped<ReportIncident>,
    pub coverage: ReportCoverage,
    /// The newest 1,000 of `totals.failure_count`. The CSV and the workbook hold them all.
    pub failures: Vec<ReportFailure>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Options {
    /// `json` (the default), `html`, `md`, `csv` or `xlsx`.
    format: Option<String>,
    /// For readers outside the centre: leaves out all that users and staff wrote.
    #[serde(default)]
    pub anonymous: bool,
}

impl Options {
    pub fn format(&self) -> Result<Option<Format>> {
        self.format.as_deref().map(Format::parse).transpose()
    }
}

/// Which report is wanted, and for whom.
pub struct Request<'a> {
    sources: &'a Sources,
    cluster: &'a Cluster,
    period: Period,
    links: Links,
    audience: Audience,
    freshness: assessments::Freshness,
}

impl<'a> Request<'a> {
    /// Its links lead to the server's public address.
    pub fn new(sources: &'a Sources, cluster: &'a Cluster, period: &str, anonymous: bool) -> Result<Self> {
        Ok(Self {
            sources,
            cluster,
            period: Period::parse(period, cluster.time_zone, Utc::now())?,
            links: Links::new(sources.address.url(), cluster),
            freshness: assessments::Freshness::Current,
            audience: if anonymous {
                Audience::Outside(Arc::new(Outside::new(sources, cluster)))
            } else {
                Audience::Centre
            },
        })
    }

    /// Keeps its links on whatever address the reader came by.
    pub fn within_dashboard(self) -> Self {
        Self {
            links: Links::new(self.sources.address.base_path(), self.cluster),
            freshness: assessments::Freshness::Stored,
            ..self
        }
    }

    /// The model, with as many rows of failures as this format shows.
    pub async fn report(&self, format: Format) -> Result<Report> {
        let (db, cluster, period) = (&self.sources.db, self.cluster, &self.period);
        let window = assessments::Query {
            to: Some(TimeBound::Moment(period.last_moment())),
            // The dashboard's window, or one that holds a longer period.
            days: Some(period.day_count().max(assessments::DEFAULT_DAYS)),
            max_age: None,
        };
        let (assessment, (), signatures) = tokio::try_join!(
            self.sources.assessments.get(cluster, &window, assessments::Freshness::Current),
            self.wait_for_blames(),
            ReportSignatures::of(self),
        )?;
        let ((totals, before, trend), failures) =
            tokio::try_join!(self.figures(), failures::of(self, format))?;
        let (cases, credits) = tokio::try_join!(cases::of(self), ReportCredits::of(self))?;
        let scorecard = self
            .sources
            .cases
            .scorecard(cluster, Some(period.last_moment()), assessments::Freshness::Stored)
            .await?;
        let to_check = assessment.to_check.iter().map(|check| ReportNodeToCheck::new(self, check));
        let mut report = Report {
            cluster: cluster.name.clone(),
            period: period.clone(),
            generated_at: Utc::now(),
            anonymous: matches!(self.audience, Audience::Outside(_)),
            demo: cluster.demo,
            url: self.links.report(period),
            lead: cases::lead(self, &cases, &credits),
            summary: Vec::new(),
            cases: cases.iter().map(|case| ReportCase::new(self, case)).collect(),
            scorecard,
            credits,
            findings: nodes::findings(self, &assessment.findings),
            gone: assessment.gone.iter().map(|finding| ReportFinding::new(self, finding)).collect(),
            exclude: assessment.exclude.clone(),
            to_check: to_check.clone().filter(|check| period.contains(check.at)).collect(),
            to_check_earlier: to_check.filter(|check| !period.contains(check.at)).collect(),
            actions: nodes::actions(self, &assessment.outcomes).await?,
            incidents: nodes::incidents(self, &assessment.incidents),
            coverage: ReportCoverage::of(db, cluster, &totals, &before, &self.audience).await?,
            totals,
            blame_urls: Blame::VARIANTS
                .iter()
                .map(|&blame| (blame, self.links.blamed_jobs(period, blame)))
                .collect(),
            before,
            trend,
            signatures,
            failures,
        };
        report.summary = summary::of(&report);
        Ok(report)
    }

    async fn wait_for_blames(&self) -> Result<()> {
        blame::wait(self.sources, std::slice::from_ref(self.cluster), self.freshness.into()).await
    }

    /// The totals of the period, of the one before, and of each week of the trend.
    async fn figures(&self) -> Result<(ReportTotals, ReportTotals, Vec<ReportTotals>)> {
        let (db, cluster) = (&self.sources.db, self.cluster);
        let trend = ReportTotals::of_each(db, cluster, self.period.weeks_to_its_end(TREND_WEEKS)).await?;
        let [before, totals] = match trend.last_chunk() {
            Some(last_two) if self.period.is_week() => last_two.clone(),
            _ => [
                ReportTotals::of(db, cluster, self.period.previous()).await?,
                ReportTotals::of(db, cluster, self.period.clone()).await?,
            ],
        };
        Ok((totals, before, trend))
    }
}

impl Report {
    /// The sentences that a document starts with.
    pub fn opening(&self) -> Vec<String> {
        [&self.lead[..], &self.summary].concat()
    }

    /// As in "alps: week 2026-W31".
    pub fn title(&self) -> String {
        format!("{}: {}", self.cluster, self.period.label())
    }
}
