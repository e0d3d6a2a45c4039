//! What follows from findings: the cases that staff work on, how our advice turned out, and credits.

pub mod agenda;
pub mod credits;
mod follow;
pub mod read;
mod record;
pub mod scorecard;
pub mod steps;

use std::sync::Arc;
use std::time::Duration;

pub use follow::follow_all;
pub use record::{Outcome, Relapse, Source, Stage};
use sqlx::PgPool;
use tokio::sync::Notify;

use crate::assessments::Assessments;
use crate::nodes::Names;

/// More nodes than this are a part of the machine, and draining them at once is maintenance.
const FEW_NODES: usize = 8;
/// How long a page waits for what the worker has yet to derive.
const PAGE_PATIENCE: Duration = Duration::from_millis(800);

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
