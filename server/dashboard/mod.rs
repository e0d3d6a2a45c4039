//! Read-only models that span nouns. A page and its API route render the same one.

pub mod activity;
pub mod blame;
pub mod breakdown;
pub mod job;
pub mod map;
pub mod node;
pub mod node_lines;
pub mod offenders;
pub mod onset;
pub mod overview;
pub mod owner;
pub mod reply;
pub mod search;
pub mod signature;
pub mod signatures;
pub mod trend;

use std::sync::Arc;

use rapsheet_ingest::Catalogue;
use sqlx::PgPool;

use crate::assessments::Assessments;
use crate::base::address::PublicAddress;
use crate::base::limits::Limits;
use crate::cases::Cases;
use crate::nodes::Names;

/// What the dashboard, the report and alerts read from.
#[derive(Clone)]
pub struct Sources {
    pub db: PgPool,
    pub names: Arc<Names>,
    pub assessments: Arc<Assessments>,
    pub cases: Cases,
    pub catalogue: Arc<Catalogue>,
    pub limits: Limits,
    pub address: PublicAddress,
}
