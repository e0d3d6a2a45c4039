//! Brings a cluster's cases up to date with its assessment, its node events and what staff have done.
//!
//! Events are dealt out to the cases afresh each time, so it does not matter in which order they arrived
//! or which were deleted.

mod events;
mod findings;
pub(super) mod reasons;
mod stage;
mod store;
mod waves;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use rapsheet_findings::Component;
use sqlx::PgConnection;
use tokio::time::{sleep, timeout};

use super::record::{CaseRecord, Outcome};
use super::steps::StepKind;
use super::{Cases, FEW_NODES, PAGE_PATIENCE, Source};
use crate::assessments::{Assessment, DEFAULT_DAYS, Freshness, Query};
use crate::base::database::begin_without_time_limit;
use crate::base::error::Result;
use crate::clusters;
use crate::clusters::Cluster;

/// A round reads every case. With more than these, a page leaves it to the worker, which is a second behind.
const MOST_CASES_FOR_PAGE: i64 = 500;
const POLL: Duration = Duration::from_millis(20);
/// As for findings, a job that starts this long after a drain shows that the node is back.
const DRAIN_GRACE: TimeDelta = TimeDelta::seconds(rapsheet_findings::DRAIN_GRACE);

/// A case while it is worked out.
#[derive(Default)]
struct Tracked {
    /// Its id and what is stored, unless it is new.
    stored: Option<(i64, Vec<i32>, CaseRecord)>,
    /// Places in the directory.
    nodes: BTreeSet<usize>,
    record: CaseRecord,
    staff: Decisions,
    service: events::Service,
    /// Steps of rapsheet's own to add to its timeline.
    news: Vec<(StepKind, DateTime<Utc>)>,
}

#[derive(Default)]
struct Decisions {
    is_touched: bool,
    has_owner: bool,
    closed: Option<(DateTime<Utc>, Outcome)>,
    reopened_at: Option<DateTime<Utc>>,
}

impl Tracked {
    fn new(nodes: BTreeSet<usize>, record: CaseRecord) -> Self {
        Self { nodes, record, ..Self::default() }
    }

    fn id(&self) -> Option<i64> {
        Some(self.stored.as_ref()?.0)
    }

    /// The hardware that its finding and its drains name.
    fn components(&self) -> BTreeSet<Component> {
        let named = self.record.evidence.iter().flat_map(|evidence| &evidence.components);
        named.chain(&self.service.components).copied().collect()
    }

    fn is_few(&self) -> bool {
        self.nodes.len() <= FEW_NODES
    }

    /// The last time that anything spoke against it.
    fn trouble_at(&self) -> Option<DateTime<Utc>> {
        self.record.last_seen.max(self.staff.reopened_at)
    }

    /// Nothing would be lost with it.
    fn is_bare(&self) -> bool {
        !self.staff.is_touched && self.service.event_ids.is_empty()
    }

    /// Its events were deleted, or its opening was undone.
    fn has_lost_its_cause(&self) -> bool {
        matches!(self.record.source, Source::Event | Source::Staff)
            && self.record.evidence.is_none()
            && self.is_bare()
    }
}

/// For each node, the places of the cases that hold it.
fn by_node(cases: &[Tracked]) -> HashMap<usize, Vec<usize>> {
    let mut index = HashMap::<_, Vec<_>>::new();
    for (place, case) in cases.iter().enumerate() {
        case.nodes.iter().for_each(|&node| index.entry(node).or_default().push(place));
    }
    index
}

/// The worker's round. It follows what has been assessed, and asks for no assessment.
pub async fn follow_all(cases: Cases) -> Result<()> {
    let any_age = Query { max_age: Some(u64::MAX), ..Query::default() };
    let mut outcome = Ok(());
    for id in store::clusters_behind(&cases.db).await? {
        let followed = async {
            let cluster = clusters::by_id(&cases.db, id).await?;
            let assessment = cases.assessments.get(&cluster, &any_age, Freshness::Stored).await?;
            cases.follow(&cluster, &assessment, Freshness::Stored).await.map(drop)
        };
        // One cluster's trouble does not hold up the others.
        outcome = outcome.and(followed.await);
    }
    outcome
}

impl Cases {
    /// Returns once the cases are as fresh as asked. The worker has usually seen to that.
    pub async fn catch_up(&self, cluster: &Cluster, freshness: Freshness) -> Result<Assessment> {
        let assessment = self.assessments.get(cluster, &Query::default(), freshness).await?;
        match freshness {
            Freshness::Current => self.follow(cluster, &assessment, freshness).await.map(drop)?,
            Freshness::Stored => self.follow_briefly(cluster, &assessment).await?,
        }
        Ok(assessment)
    }

    /// The same for a page that has an assessment in hand, and should not wait for it twice.
    pub async fn follow_for_page(
        &self,
        cluster: &Cluster,
        query: &Query,
        assessment: &Assessment,
    ) -> Result<()> {
        if query.to.is_none() && assessment.window.days == DEFAULT_DAYS {
            return self.follow_briefly(cluster, assessment).await;
        }
        self.catch_up(cluster, Freshness::Stored).await.map(drop)
    }

    /// The first round over years of events is slow. It goes on after the page has stopped waiting.
    async fn follow_briefly(&self, cluster: &Cluster, assessment: &Assessment) -> Result<()> {
        if store::has_more_cases_than(&self.db, cluster, MOST_CASES_FOR_PAGE).await? {
            return Ok(());
        }
        let attempts = async {
            loop {
                let (cases, cluster, assessment) = (self.clone(), cluster.clone(), assessment.clone());
                if tokio::spawn(async move { cases.follow(&cluster, &assessment, Freshness::Stored).await })
                    .await??
                {
                    return Ok(());
                }
                sleep(POLL).await;
            }
        };
        timeout(PAGE_PATIENCE, attempts).await.unwrap_or(Ok(()))
    }

    /// False if another is at it, for whom only `Current` waits.
    pub(super) async fn follow(
        &self,
        cluster: &Cluster,
        assessment: &Assessment,
        freshness: Freshness,
    ) -> Result<bool> {
        let computed_at = assessment.window.computed_at;
        if store::is_followed(&self.db, cluster, computed_at).await? {
            return Ok(true);
        }
        let directory = self.names.directory(&self.db, cluster).await?;
        let mut tx = begin_without_time_limit(&self.db).await?;
        match freshness {
            Freshness::Current => lock(&mut tx, cluster).await?,
            Freshness::Stored if try_lock(&mut tx, cluster).await? => {}
            Freshness::Stored => return Ok(false),
        }
        if store::is_followed(&mut *tx, cluster, computed_at).await? {
            return Ok(true);
        }
        // A directory that lacks a node of a case would take it out of the case.
        let Some(mut cases) = store::load(&mut tx, cluster, &directory).await? else { return Ok(true) };
        let actions = store::actions(&mut tx, cluster, &directory).await?;
        events::deal(&mut cases, &actions);
        findings::take_relapses(&mut cases, assessment);
        findings::take_findings(&mut cases, assessment, &directory);
        findings::take_incidents(&mut cases, assessment);
        // Findings have opened cases, and changed the nodes of others.
        events::deal(&mut cases, &actions);
        cases.retain(|case| !case.has_lost_its_cause());
        cases.sort_by_key(|case| case.record.opened_at);
        for case in &mut cases {
            stage::settle(&mut tx, case, &directory, assessment.window.to).await?;
        }
        store::save(&mut tx, cluster, &directory, &cases, computed_at).await?;
        tx.commit().await?;
        Ok(true)
    }
}

/// Held by whoever changes the cluster's cases.
pub(super) async fn lock(tx: &mut PgConnection, cluster: &Cluster) -> Result<()> {
    sqlx::query!("select pg_advisory_xact_lock(hashtext('cases'), $1)", cluster.id).execute(tx).await?;
    Ok(())
}

async fn try_lock(tx: &mut PgConnection, cluster: &Cluster) -> Result<bool> {
    let query = sqlx::query_scalar!(
        r#"select pg_try_advisory_xact_lock(hashtext('cases'), $1) as "held!""#,
        cluster.id
    );
    Ok(query.fetch_one(tx).await?)
}
