use std::fmt::Display;

use super::Period;
use super::outside::Outside;
use crate::assessments::Finding;
use crate::base::text::format::segment;
use crate::clusters::Cluster;
use rapsheet_ingest::blame::Blame;

/// The addresses of one cluster's pages.
#[derive(Clone)]
pub struct Links {
    base: String,
    cluster: String,
}

impl Links {
    pub fn new(base: &str, cluster: &Cluster) -> Self {
        Self { base: base.into(), cluster: cluster.name.to_string() }
    }

    pub fn overview(&self) -> String {
        format!("{}/clusters/{}", self.base, self.cluster)
    }

    pub fn offenders(&self) -> String {
        format!("{}/offenders", self.overview())
    }

    pub fn report(&self, period: &Period) -> String {
        format!("{}/reports/{}", self.overview(), period.name)
    }

    /// The runs that a period's totals count under this blame.
    pub fn blamed_jobs(&self, period: &Period, blame: Blame) -> String {
        format!("{}/jobs?blame={blame}&from={}&to={}", self.overview(), period.first_day, period.last_day)
    }

    pub fn node(&self, name: impl Display) -> String {
        format!("{}/nodes/{}", self.overview(), segment(name))
    }

    /// What to call a finding, and where to read more of it.
    pub fn finding(&self, finding: &Finding) -> (String, String) {
        match &finding.nodes[..] {
            [node] => (node.to_string(), self.node(node)),
            _ => (finding.hostlist.to_string(), self.offenders()),
        }
    }

    pub fn job(&self, job_id: &str, run_id: i64) -> String {
        format!("{}/jobs/{}?run={run_id}", self.overview(), segment(job_id))
    }

    pub fn signature(&self, id: &str) -> String {
        format!("{}/signatures/{}?cluster={}", self.base, segment(id), self.cluster)
    }

    /// A signature's page if its id may be told, or else the list of all.
    pub fn safe_signature(&self, outside: &Outside, id: &str) -> String {
        if outside.glossary.id(id).to_string() == id {
            self.signature(id)
        } else {
            format!("{}/signatures?cluster={}", self.base, self.cluster)
        }
    }
}
