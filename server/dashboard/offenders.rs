//! Findings, in brief and in the order that a reader asks for.

use std::cmp::Ordering;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::nodes::{Hostlist, NodeName};
use serde::Serialize;
use utoipa::ToSchema;

use crate::assessments::{Assessment, Finding, Place, Status, Verdict};
use crate::base::error::{Error, Result};
use crate::base::params::sorting;

/// A finding without the runs behind it.
#[derive(Debug, Serialize, ToSchema)]
pub struct FindingBrief {
    /// The first 1,000.
    pub nodes: Vec<NodeName>,
    pub node_count: usize,
    pub hostlist: Hostlist,
    pub place: Option<Place>,
    pub verdict: Verdict,
    pub status: Status,
    pub reason: String,
    pub next_step: String,
    /// The failures in evidence, which the job list gives for `finding=key`.
    pub job_count: usize,
    pub key: String,
    pub last_seen: DateTime<Utc>,
    pub out_since: Option<DateTime<Utc>>,
}

/// What the job list's `finding` calls it.
pub fn key(finding: &Finding) -> String {
    match finding.node_count - 1 {
        0 => finding.nodes[0].to_string(),
        others => format!("{}+{others}", finding.nodes[0]),
    }
}

impl From<&Finding> for FindingBrief {
    fn from(finding: &Finding) -> Self {
        Self {
            nodes: finding.nodes.clone(),
            node_count: finding.node_count,
            hostlist: finding.hostlist.clone(),
            place: finding.place.clone(),
            verdict: finding.verdict,
            status: finding.status,
            reason: finding.reason.clone(),
            next_step: finding.next_step.clone(),
            job_count: finding.job_count,
            key: key(finding),
            last_seen: finding.last_seen,
            out_since: finding.out_since,
        }
    }
}

#[derive(Debug, Clone, Copy, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
enum Column {
    Rank,
    Nodes,
    JobCount,
    NodeHoursLost,
    LastSeen,
}

/// The findings with this verdict, or all if it is blank, by a column's name.
pub fn sorted<'a>(assessment: &'a Assessment, verdict: &str, sort: &str) -> Result<Vec<&'a Finding>> {
    let (column, descending) = sorting(sort)?;
    if !["", "offender", "suspect", "region"].contains(&verdict) {
        return Err(Error::BadInput("`verdict` must be offender, suspect or region".into()));
    }
    let wanted = |finding: &&Finding| verdict.is_empty() || finding.verdict.to_string() == verdict;
    let mut findings = assessment.findings.iter().filter(wanted).collect_vec();
    findings.sort_by(|a, b| match column {
        Column::Rank => Ordering::Equal,
        Column::Nodes => a.nodes[0].natural_cmp(&b.nodes[0]),
        Column::JobCount => a.job_count.cmp(&b.job_count),
        Column::NodeHoursLost => a.node_hours_lost.total_cmp(&b.node_hours_lost),
        Column::LastSeen => a.last_seen.cmp(&b.last_seen),
    });
    if descending {
        findings.reverse();
    }
    Ok(findings)
}
