//! What follows from findings: the cases that staff work on, how our advice turned out, and credits.

pub mod agenda;
pub mod credits;
mod follow;
pub mod read;
mod record;
pub mod scorecard;
pub mod steps;

use std::sync::Arc;

pub use follow::follow_all;
pub use record::{Outcome, Source, Stage};
use sqlx::PgPool;
use tokio::sync::Notify;

use crate::assessments::Assessments;
use crate::nodes::Names;

/// More nodes than this are a part of the machine, and draining them at once is maintenance.
const FEW_NODES: usize = 8;

/// What cases are made from.
#[derive(Clone)]
pub struct Cases {
    pub db: PgPool,
    pub names: Arc<Names>,
    pub assessments: Arc<Assessments>,
    /// Someone is looking at a scorecard that is not complete.
    pub replay_wanted: Arc<Notify>,
}

impl Cases {
    pub fn new(db: PgPool, names: Arc<Names>, assessments: Arc<Assessments>) -> Self {
        Self { db, names, assessments, replay_wanted: Arc::default() }
    }
}
