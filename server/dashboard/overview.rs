//! What needs attention today, on one cluster and on all.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::activity::{Activity, Uploads};
use super::offenders::FindingBrief;
use super::{activity, signatures};
use crate::assessments::{
    Assessment, Effect, Finding, Freshness, Incident, NodeToCheck, Outcome, Status, Verdict, Window,
};
use crate::base::error::Result;
use crate::clusters::Cluster;
use crate::dashboard::Sources;
use crate::jobs::stalls::{self, Stall};

/// The most entries in each of the overview's lists.
const SHOWN: usize = 6;
const DEFAULT_DAYS: u16 = 30;

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OverviewOptions {
    /// How many days `activity` covers: 30 unless given, and at most 180.
    #[param(minimum = 1)]
    pub days: Option<u16>,
}

/// The state of a cluster in a few numbers.
#[derive(Debug, Serialize, ToSchema)]
pub struct ClusterSummary {
    pub cluster: Cluster,
    pub uploads: Uploads,
    /// What the counts cover.
    pub window: Window,
    pub offender_count: usize,
    pub suspect_count: usize,
    pub region_count: usize,
    /// The findings that are new or relapsed.
    pub new_count: usize,
    pub to_check_count: usize,
    pub incident_count: usize,
}

/// Each list holds its six most urgent entries.
#[derive(Debug, Serialize, ToSchema)]
pub struct Overview {
    #[serde(flatten)]
    pub summary: ClusterSummary,
    /// Those in service first; among them the relapsed, then the new.
    pub findings: Vec<FindingBrief>,
    pub to_check: Vec<NodeToCheck>,
    pub incidents: Vec<Incident>,
    /// Drains that did not stop a failure.
    pub failed_drains: Vec<Outcome>,
    /// Those that are back again or new.
    pub signatures: Vec<signatures::Summary>,
    pub activity: Activity,
    /// Running jobs that have stalled, the costliest first.
    pub stalls: Vec<Stall>,
    pub stall_count: usize,
}

pub async fn summaries(
    sources: &Sources,
    clusters: &[Cluster],
    freshness: Freshness,
) -> Result<Vec<ClusterSummary>> {
    let mut summaries = Vec::new();
    for cluster in clusters {
        summaries
            .push(summarize(sources, cluster, &sources.assessments.usual(cluster, freshness).await?).await?);
    }
    Ok(summaries)
}

pub async fn overview(
    sources: &Sources,
    cluster: &Cluster,
    options: &OverviewOptions,
    freshness: Freshness,
) -> Result<Overview> {
    // First, since it revises the blames that the activity counts.
    let assessment = sources.assessments.usual(cluster, freshness).await?;
    let (activity, signatures, summary, stalls) = tokio::try_join!(
        activity::activity(sources, cluster, options.days.unwrap_or(DEFAULT_DAYS)),
        fresh_signatures(sources, cluster),
        summarize(sources, cluster, &assessment),
        stalls::current(&sources.db, cluster.id),
    )?;
    let urgency = |finding: &&Finding| {
        (finding.out_since.is_some(), finding.status != Status::Relapsed, finding.status != Status::New)
    };
    let failed_drains = assessment.outcomes.iter().filter(|outcome| outcome.effect == Effect::DidNotStop);
    Ok(Overview {
        stall_count: stalls.len(),
        stalls: stalls.into_iter().take(SHOWN).collect(),
        summary,
        findings: assessment.findings.iter().sorted_by_key(urgency).take(SHOWN).map_into().collect(),
        to_check: assessment.to_check.iter().take(SHOWN).cloned().collect(),
        incidents: assessment.incidents.iter().take(SHOWN).cloned().collect(),
        failed_drains: failed_drains.take(SHOWN).cloned().collect(),
        signatures,
        activity,
    })
}

async fn summarize(sources: &Sources, cluster: &Cluster, assessment: &Assessment) -> Result<ClusterSummary> {
    let findings = || assessment.findings.iter();
    let count = |verdict| findings().filter(|finding| finding.verdict == verdict).count();
    Ok(ClusterSummary {
        cluster: cluster.clone(),
        uploads: activity::uploads(sources, cluster).await?,
        window: assessment.window.clone(),
        offender_count: count(Verdict::Offender),
        suspect_count: count(Verdict::Suspect),
        region_count: count(Verdict::Region),
        new_count: findings().filter(|finding| finding.status != Status::Continuing).count(),
        to_check_count: assessment.to_check.len(),
        incident_count: assessment.incidents.len(),
    })
}

async fn fresh_signatures(sources: &Sources, cluster: &Cluster) -> Result<Vec<signatures::Summary>> {
    let filter = signatures::Filter { cluster: Some(cluster.name.to_string()), ..Default::default() };
    let listed = signatures::list(sources, &filter).await?.signatures.into_iter();
    Ok(listed.filter(|signature| signature.status <= signatures::Status::New).take(SHOWN).collect())
}
