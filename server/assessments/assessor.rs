//! The worker's side: computes each due assessment once, on whichever server gets its lock.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use tokio::sync::Semaphore;

use super::compute::Computed;
use super::windows::Due;
use super::{Assessments, compute, windows};
use crate::base::database;
use crate::base::error::{Error, Result};
use crate::clusters;
use crate::jobs::totals;

/// A computation holds one connection. This share of the pool goes to usual windows, and as much to others.
const SHARE_OF_POOL: u32 = 6;

pub struct Assessor {
    assessments: Arc<Assessments>,
    /// The ids of the windows that this server has taken up.
    started: Mutex<HashSet<i32>>,
    /// Apart, so that no report or query over years holds up an exclude list.
    usual_turns: Semaphore,
    other_turns: Semaphore,
}

impl Assessor {
    pub fn new(assessments: Arc<Assessments>) -> Arc<Self> {
        let turns = assessments.db.options().get_max_connections().div_ceil(SHARE_OF_POOL) as usize;
        let (usual_turns, other_turns) = (Semaphore::new(turns), Semaphore::new(turns));
        Arc::new(Self { assessments, started: Mutex::default(), usual_turns, other_turns })
    }

    /// Returns when there may be more to do than `start_due` last found.
    pub async fn called(&self) {
        self.assessments.wanted.notified().await;
    }

    /// Starts a task for each window that is due, and waits for none.
    pub async fn start_due(self: Arc<Self>) -> Result<()> {
        windows::add_usual_and_drop_unused(&self.assessments.db).await?;
        for window in windows::due(&self.assessments.db).await? {
            if self.started.lock().expect("no panic holds it").insert(window.id) {
                tokio::spawn(self.clone().see_through(window));
            }
        }
        Ok(())
    }

    async fn see_through(self: Arc<Self>, window: Due) {
        let turns = if window.extent().is_usual() { &self.usual_turns } else { &self.other_turns };
        let _turn = turns.acquire().await;
        let (assessments, id) = (self.assessments.clone(), window.id);
        // Rows are decoded and judged between the awaits, which is no work for the async threads.
        let runtime = tokio::runtime::Handle::current();
        let outcome =
            tokio::task::spawn_blocking(move || runtime.block_on(assess(&assessments, &window))).await;
        let outcome = outcome.unwrap_or_else(|panic| Err(panic.into()));
        if let Err(error) = &outcome {
            tracing::warn!(?error, "could not assess a cluster");
            // A lost connection or a race between servers passes, so readers go on waiting.
            if !matches!(error, Error::Unavailable(_)) {
                windows::mark_failed(&self.assessments.db, id).await.ok();
            }
        }
        self.started.lock().expect("no panic holds it").remove(&id);
        self.assessments.finished.notify_waiters();
        if matches!(outcome, Ok(true)) {
            // A reader who came meanwhile may want a newer one.
            self.assessments.wanted.notify_one();
        }
    }
}

/// False if another server has the window.
async fn assess(assessments: &Assessments, window: &Due) -> Result<bool> {
    let db = &assessments.db;
    // Changes that are taken later would make this assessment seem outdated.
    totals::store(db, window.cluster_id).await?;
    let mut tx = database::begin_snapshot(db).await?;
    if !windows::claim(&mut tx, window.id).await? {
        return Ok(false);
    }
    let cluster = clusters::by_id(&mut *tx, window.cluster_id).await?;
    let Computed { assessment, valid_until, new_sums } =
        compute::assessment(&mut tx, &cluster, window.extent()).await?;
    new_sums.store(db).await?;
    windows::store(&mut tx, window, valid_until, &assessment.pack()?).await?;
    tx.commit().await?;
    assessments.keep_decoded(window.id, assessment);
    Ok(true)
}
