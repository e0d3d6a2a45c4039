//! How requests get an assessment: they read the stored one, and may ask the worker for a newer.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::anyhow;
use chrono::{DateTime, Utc};
use sqlx::PgPool;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::windows::State;
use super::{Assessment, Query, service, windows};
use crate::base::error::Result;
use crate::clusters::Cluster;
use crate::nodes::Names;

/// A page lets the worker catch up if that should take no more than a quarter of this. Just after a
/// decision it is more patient, since whoever made it is looking for its effect.
const PAGE_PATIENCE: Duration = Duration::from_millis(200);
const PATIENCE_AFTER_DECISION: Duration = Duration::from_millis(800);
/// How often a reader looks whether another server has finished.
const POLL: Duration = Duration::from_millis(50);
/// How many assessments a server keeps decoded.
const MOST_DECODED: usize = 32;

/// How current an answer must be, unless its query gives a `max_age`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    /// It reflects every write before the request, however long that takes.
    Current,
    /// The newest that is stored. Only a window that was never assessed is waited for.
    Stored,
}

/// A server's access to the stored assessments.
pub struct Assessments {
    pub(super) db: PgPool,
    names: Arc<Names>,
    /// By their windows' ids. A stored assessment never changes, so none needs invalidating.
    decoded: Mutex<HashMap<i32, Assessment>>,
    /// A reader wants one.
    pub(super) wanted: Notify,
    /// This server's worker has stored one, or failed to.
    pub(super) finished: Notify,
}

impl Assessments {
    pub fn new(db: PgPool, names: Arc<Names>) -> Self {
        Self { db, names, decoded: Mutex::default(), wanted: Notify::new(), finished: Notify::new() }
    }

    pub async fn get(&self, cluster: &Cluster, query: &Query, freshness: Freshness) -> Result<Assessment> {
        if freshness == Freshness::Stored
            && query.max_age.is_none()
            && let Some(stored) = self.stored(cluster, query).await?
        {
            return Ok(stored);
        }
        let state = windows::state(&self.db, cluster, query.extent(cluster.time_zone)?).await?;
        let is_young = |(computed_at, max_age): (DateTime<Utc>, u64)| {
            (state.now - computed_at).as_seconds_f64() <= max_age as f64
        };
        if !state.is_outdated
            || (!state.lacks_decision && state.computed_at.zip(query.max_age).is_some_and(is_young))
        {
            return self.open(cluster, query, &state).await;
        }
        let state = self.wait_for_worker(cluster, query, state, None).await?;
        self.open(cluster, query, &state).await
    }

    /// The assessment of the usual window.
    pub async fn usual(&self, cluster: &Cluster, freshness: Freshness) -> Result<Assessment> {
        self.get(cluster, &Query::default(), freshness).await
    }

    /// The newest that is stored, if one is.
    pub async fn stored(&self, cluster: &Cluster, query: &Query) -> Result<Option<Assessment>> {
        let mut state = windows::state(&self.db, cluster, query.extent(cluster.time_zone)?).await?;
        if state.is_outdated {
            let patience = if state.lacks_decision { PATIENCE_AFTER_DECISION } else { PAGE_PATIENCE };
            if state.seconds_taken.is_none_or(|seconds| 4.0 * seconds <= patience.as_secs_f64()) {
                state = self.wait_for_worker(cluster, query, state, Some(patience)).await?;
            } else if !query.extent(cluster.time_zone)?.is_usual() {
                self.want(&state).await?;
            }
        }
        if state.computed_at.is_none() {
            return Ok(None);
        }
        self.open(cluster, query, &state).await.map(Some)
    }

    async fn want(&self, state: &State) -> Result<()> {
        windows::want(&self.db, state.id, state.now).await?;
        self.wanted.notify_one();
        Ok(())
    }

    /// Waits until the assessment reflects every write before `asked` was read, or until patience runs out.
    async fn wait_for_worker(
        &self,
        cluster: &Cluster,
        query: &Query,
        asked: State,
        patience: Option<Duration>,
    ) -> Result<State> {
        let started = Instant::now();
        let mut finished = self.finished.notified();
        self.want(&asked).await?;
        loop {
            timeout(POLL, finished).await.ok();
            finished = self.finished.notified();
            let state = windows::state(&self.db, cluster, query.extent(cluster.time_zone)?).await?;
            if !state.is_outdated || state.computed_at >= Some(asked.now) {
                return Ok(State { is_outdated: false, lacks_decision: false, ..state });
            }
            match patience {
                Some(patience) if started.elapsed() >= patience => return Ok(state),
                None if state.failed_at >= Some(asked.now) => {
                    return Err(anyhow!("the worker could not assess {}", cluster.name).into());
                }
                _ => {}
            }
        }
    }

    async fn open(&self, cluster: &Cluster, query: &Query, state: &State) -> Result<Assessment> {
        let mut assessment = self.decode(state).await?;
        assessment.window.outdated = state.is_outdated;
        if state.lacks_decision && query.extent(cluster.time_zone)?.to.is_none() {
            service::bring_up_to_date(&self.db, &self.names, cluster, &mut assessment).await?;
        }
        Ok(assessment)
    }

    async fn decode(&self, state: &State) -> Result<Assessment> {
        let decoded = || self.decoded.lock().expect("no panic holds it");
        let known = decoded().get(&state.id).cloned();
        if let Some(known) = known.filter(|known| Some(known.window.computed_at) >= state.computed_at) {
            return Ok(known);
        }
        let body = windows::body(&self.db, state.id).await?;
        let assessment = tokio::task::spawn_blocking(move || Assessment::unpack(&body)).await??;
        self.keep_decoded(state.id, assessment.clone());
        Ok(assessment)
    }

    pub(super) fn keep_decoded(&self, id: i32, assessment: Assessment) {
        let mut decoded = self.decoded.lock().expect("no panic holds it");
        decoded.insert(id, assessment);
        if decoded.len() > MOST_DECODED
            && let Some((&oldest, _)) = decoded.iter().min_by_key(|(_, kept)| kept.window.computed_at)
        {
            decoded.remove(&oldest);
        }
    }
}
