//! Jobs, failures and node-hours lost, counted as the overview counts them.

use rapsheet_ingest::blame::Blame;
use rapsheet_ingest::diagnosis::Domain;
use serde::Serialize;
use sqlx::PgPool;
use strum::VariantArray;
use utoipa::ToSchema;

use super::Period;
use crate::base::error::Result;
use crate::clusters::Cluster;
use crate::jobs::totals;
pub use crate::jobs::totals::Losses;

#[derive(Clone, Serialize, ToSchema)]
pub struct ReportDomain {
    pub domain: Domain,
    #[serde(flatten)]
    pub losses: Losses,
}

#[derive(Clone, Serialize, ToSchema)]
pub struct ReportTotals {
    pub period: Period,
    /// Zero means that there are no data, not that all was well.
    pub job_count: i64,
    #[serde(flatten)]
    pub losses: Losses,
    /// The part whose blame is `system`.
    pub system: Losses,
    /// The part whose blame is `user`.
    pub users: Losses,
    /// The part that was cancelled or preempted.
    pub nobody: Losses,
    /// The part of which the evidence does not say.
    pub unknown: Losses,
    pub domains: Vec<ReportDomain>,
    /// The hours that have passed in the period over the system's failures of the domain `node`, if any.
    pub mean_hours_between_node_failures: Option<f64>,
}

impl ReportTotals {
    pub async fn of(db: &PgPool, cluster: &Cluster, period: Period) -> Result<Self> {
        let days = totals::losses(db, cluster, period.days()).await?;
        let job_count = totals::run_count(db, cluster, period.days()).await?;
        let of_domain = |&domain: &Domain| ReportDomain {
            domain,
            losses: Losses::sum(&days, |loss| loss.domain == domain),
        };
        let node_failures =
            Losses::sum(&days, |loss| loss.domain == Domain::Node && loss.blame == Blame::System)
                .failure_count;
        let of_blame = |blame| Losses::sum(&days, |loss| loss.blame == blame);
        Ok(Self {
            job_count,
            losses: Losses::sum(&days, |_| true),
            system: of_blame(Blame::System),
            users: of_blame(Blame::User),
            nobody: of_blame(Blame::Nobody),
            unknown: of_blame(Blame::Unknown),
            domains: Domain::VARIANTS.iter().map(of_domain).collect(),
            mean_hours_between_node_failures: (node_failures > 0)
                .then(|| period.hours_passed() / node_failures as f64),
            period,
        })
    }

    pub async fn of_each(db: &PgPool, cluster: &Cluster, periods: Vec<Period>) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for period in periods {
            all.push(Self::of(db, cluster, period).await?);
        }
        Ok(all)
    }

    pub fn has_data(&self) -> bool {
        self.job_count > 0
    }

    /// False if jobs failed, and nothing says how large or long they were.
    pub fn knows_node_hours(&self) -> bool {
        self.has_data() && (self.losses.failure_count == 0 || self.losses.node_hours_lost > 0.0)
    }

    pub fn of_domain(&self, domain: Domain) -> Losses {
        self.domains.iter().find(|row| row.domain == domain).map(|row| row.losses).unwrap_or_default()
    }

    pub fn of_blame(&self, blame: Blame) -> Losses {
        match blame {
            Blame::System => self.system,
            Blame::User => self.users,
            Blame::Nobody => self.nobody,
            Blame::Unknown => self.unknown,
        }
    }
}
