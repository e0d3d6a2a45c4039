//! A made-up cluster for a first look. It arrives through the same intake as a real one.

mod job;
mod machine;
mod node_logs;
mod season;
mod staff;
mod story;
mod symptoms;

use std::time::Duration;

use chrono::{DateTime, NaiveTime, TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_ingest::nodes::Location;
use season::Season;
use story::{FIRST_START, SEASON_DAYS};

use crate::base::error::Result;
use crate::clusters::{Cluster, ClusterSettings};
use crate::intake::aliases;
use crate::intake::aliases::NodeStatement;
use crate::jobs::runs;
use crate::nodes::{changes, events, topology};
use crate::web::app::App;
use crate::{clusters, intake};

const CLUSTER: &str = "demo";
const RECORDED_BY: &str = "demo";
const JOBS_AT_ONCE: usize = 500;
const TOP_UP_EVERY: Duration = Duration::from_secs(600);

/// Fills the demo cluster up to the present, and keeps it so while the server runs.
pub async fn fill(app: &App) -> anyhow::Result<()> {
    let (app, cluster) = (app.clone(), create(app).await?);
    tracing::info!("making up the demo's jobs");
    top_up(&app, &cluster).await?;
    tokio::spawn(async move {
        // It waits for the worker, which starts after this returns.
        if let Err(error) = staff::act(&app.sources.cases, &cluster).await {
            tracing::warn!(%error, "could not make up the demo's cases");
        }
        loop {
            tokio::time::sleep(TOP_UP_EVERY).await;
            // An admin may have deleted it.
            if let Ok(Some(cluster)) = clusters::find(&app.db, CLUSTER).await
                && let Err(error) = top_up(&app, &cluster).await
            {
                tracing::warn!(%error, "could not add to the demo");
            }
        }
    });
    Ok(())
}

/// Adds what has happened since the newest job.
async fn top_up(app: &App, cluster: &Cluster) -> Result<()> {
    let epoch = cluster.created_at.date_naive().and_time(NaiveTime::MIN).and_utc()
        - TimeDelta::days(FIRST_START.into());
    let (from, now) = (runs::newest(&app.db, &[cluster.id]).await?.unwrap_or(epoch), Utc::now());
    let season_of = |at: DateTime<Utc>| u32::try_from((at - epoch).num_days()).unwrap_or(0) / SEASON_DAYS;
    // After a long pause, two seasons are enough to fill every window.
    for number in season_of(from).max(season_of(now).saturating_sub(1))..=season_of(now) {
        let season = Season::new(epoch, number);
        let mut past = season.events();
        past.retain(|event| event.at.is_some_and(|at| (from..=now).contains(&at)));
        let by = events::RecordedBy { name: RECORDED_BY, is_staff: false };
        events::record(&app.db, &app.names, cluster, by, &past).await?;
        let change = season.change();
        if change.at.is_some_and(|at| (from..=now).contains(&at)) {
            changes::record(&app.db, &app.names, &app.limits, cluster, &change, RECORDED_BY).await?;
        }
        let jobs = season.jobs().into_iter().filter(|job| (from..=now).contains(&job.ended_at)).collect_vec();
        for batch in jobs.chunks(JOBS_AT_ONCE) {
            intake::store_records(&app.intake, batch.iter().map(|job| job.record(cluster)).collect()).await?;
        }
    }
    node_logs::top_up(app, cluster, from..=now).await
}

async fn create(app: &App) -> anyhow::Result<Cluster> {
    let settings = ClusterSettings {
        time_zone: Some(chrono_tz::Europe::Zurich),
        size: Some(Some(machine::NODES as u32)),
        demo: Some(true),
    };
    let cluster = clusters::update(&app.db, &CLUSTER.parse()?, &settings, "demo").await?;
    // One pair of names from the last row places every node of an XC.
    let last = machine::NODES - 1;
    let pair = NodeStatement {
        node: machine::nid(last),
        aliases: vec![machine::cname(last)],
        location: Location::default(),
    };
    aliases::state(&app.intake, &cluster, &[pair], RECORDED_BY).await?;
    let switches = topology::read(machine::topology().as_bytes(), &app.limits)?;
    topology::replace(&app.db, &cluster, switches, RECORDED_BY).await?;
    Ok(cluster)
}
