//! Jobs, failures and node-hours lost, counted as the overview counts them.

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

/// Whose failures those of a domain are.
#[derive(Clone, Copy, PartialEq, Eq, VariantArray)]
pub enum Side {
    System,
    Users,
    Unexplained,
}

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
    /// The part of nodes, the network and storage.
    pub system: Losses,
    /// The part of limits, setup, applications and cancels.
    pub users: Losses,
    pub domains: Vec<ReportDomain>,
    /// The hours that have passed in the period over its failures of the domain `node`, if it has any.
    pub mean_hours_between_node_failures: Option<f64>,
}

impl Side {
    pub fn of(domain: Domain) -> Self {
        match domain {
            Domain::Unknown => Self::Unexplained,
            _ if domain.is_system() => Self::System,
            _ => Self::Users,
        }
    }

    pub fn domains(self) -> impl Iterator<Item = Domain> {
        Domain::VARIANTS.iter().copied().filter(move |&domain| Self::of(domain) == self)
    }
}

impl ReportTotals {
    pub async fn of(db: &PgPool, cluster: &Cluster, period: Period) -> Result<Self> {
        let days = totals::losses(db, cluster, period.days()).await?;
        let job_count = totals::run_count(db, cluster, period.days()).await?;
        let of_domain =
            |&domain: &Domain| ReportDomain { domain, losses: Losses::sum(&days, |other| other == domain) };
        let node_failures = of_domain(&Domain::Node).losses.failure_count;
        Ok(Self {
            job_count,
            losses: Losses::sum(&days, |_| true),
            system: Losses::sum(&days, |domain| Side::of(domain) == Side::System),
            users: Losses::sum(&days, |domain| Side::of(domain) == Side::Users),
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

    pub fn of_side(&self, side: Side) -> Losses {
        match side {
            Side::System => self.system,
            Side::Users => self.users,
            Side::Unexplained => self.of_domain(Domain::Unknown),
        }
    }
}
