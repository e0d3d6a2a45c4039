//! One signature: its trend, whom it strikes, and what staff know of it.

use rapsheet_ingest::job::ClusterName;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::breakdown::SignatureBreakdown;
use super::onset::Onset;
use super::signatures::Summary;
use super::trend::Trend;
use super::{breakdown, onset};
use crate::assessments::{Conclusion, Freshness, Outcome};
use crate::base::error::Result;
use crate::base::paging::MAX_INNER_LIST;
use crate::base::params::given;
use crate::base::period::Period;
use crate::clusters::scope::Scope;
use crate::dashboard::Sources;
use crate::jobs::list::JobSummary;
use crate::jobs::{list, occurrences, runs, totals};
use crate::signatures::fixes::KnownFix;
use crate::signatures::merges::Merged;
use crate::signatures::{fixes, history, merges};
use crate::{assessments, signatures};

const TREND_DAYS: u16 = 60;
const NEWEST_JOBS: usize = 15;

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Within {
    /// Count only this cluster's jobs.
    pub cluster: Option<String>,
}

/// A signature with all that is known of it.
#[derive(Debug, Serialize, ToSchema)]
pub struct SignatureDetail {
    #[serde(flatten)]
    pub summary: Summary,
    /// Its title before staff changed it.
    pub original_title: String,
    pub advice: Option<String>,
    /// The most limited first.
    pub known_fixes: Vec<KnownFix>,
    /// For each cluster on which it occurred of late.
    pub findings: Vec<SignatureFindings>,
    /// For each cluster among its newest 5,000 jobs.
    pub onsets: Vec<Onset>,
    pub breakdown: SignatureBreakdown,
    /// Its newest jobs; the job list has the others.
    pub jobs: Vec<JobSummary>,
    /// The signatures that it stands for as well.
    pub merged: Vec<Merged>,
    /// Notes and actions, newest first.
    pub history: Vec<history::Entry>,
    pub history_count: i64,
}

/// What one cluster's recent jobs say of a signature.
#[derive(Debug, Serialize, ToSchema)]
pub struct SignatureFindings {
    pub cluster: ClusterName,
    pub window: assessments::Window,
    /// What it follows.
    pub conclusion: Conclusion,
    /// Whether what staff did to nodes has helped.
    pub outcomes: Vec<Outcome>,
    pub outcome_count: usize,
}

pub async fn get(
    sources: &Sources,
    id: &str,
    within: &Within,
    freshness: Freshness,
) -> Result<SignatureDetail> {
    let found = signatures::get(&sources.db, id).await?;
    let scope = Scope::of(&sources.db, given(&within.cluster)).await?;
    let newest_run = runs::newest(&sources.db, &scope.ids()).await?.unwrap_or_else(chrono::Utc::now);
    let mut trend =
        trend_of(sources, &scope, &found.stored_ids, Period::up_to(newest_run, TREND_DAYS, scope.zone()))
            .await?;
    if let Some(last_seen) = trend.last_seen
        && trend.daily.iter().all(|&jobs| jobs == 0)
    {
        // An empty trend says nothing: show its last active days.
        let period = Period::up_to(last_seen, TREND_DAYS, scope.zone());
        trend = trend_of(sources, &scope, &found.stored_ids, period).await?;
    }
    let known_fixes = fixes::of(&sources.db, id).await?;
    let (history, history_count) = history::of(&sources.db, &found.stored_ids).await?;
    let occurrences =
        occurrences::newest_occurrences(&sources.db, &scope.ids(), &found.stored_ids, breakdown::JOBS)
            .await?;
    let struck =
        scope.clusters.iter().filter(|cluster| occurrences.iter().any(|job| job.cluster_id == cluster.id));
    let (mut findings, mut onsets) = (Vec::new(), Vec::new());
    for cluster in struck {
        onsets.extend(onset::of(sources, cluster, &found.stored_ids).await?);
        let assessment = sources.assessments.usual(cluster, freshness).await?;
        let outcomes = || assessment.outcomes_of_signature(&found.signature.id);
        findings.extend(assessment.conclusion(&found.signature.id).map(|conclusion| SignatureFindings {
            cluster: cluster.name.clone(),
            window: assessment.window.clone(),
            conclusion: conclusion.clone(),
            outcomes: outcomes().take(MAX_INNER_LIST).cloned().collect(),
            outcome_count: outcomes().count(),
        }));
    }
    Ok(SignatureDetail {
        findings,
        onsets,
        breakdown: breakdown::of(sources, &scope, &occurrences).await?,
        jobs: list::similar(&sources.db, &sources.names, &scope, found.stored_ids, None, NEWEST_JOBS).await?,
        merged: merges::into(&sources.db, &found.signature.id).await?,
        summary: Summary::new(found.signature, trend, !known_fixes.is_empty(), newest_run),
        original_title: found.original_title,
        advice: found.advice,
        known_fixes,
        history,
        history_count,
    })
}

async fn trend_of(sources: &Sources, scope: &Scope, stored_ids: &[String], period: Period) -> Result<Trend> {
    let days = totals::by_signature(&sources.db, &scope.ids(), Some(stored_ids), period.first_day).await?;
    Ok(Trend::new(&period, &days))
}
