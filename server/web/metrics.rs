//! What operators watch: Prometheus metrics, and a log line for each request.

use std::sync::atomic::AtomicU64;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::Method;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use rapsheet_ingest::blame::Blame;
use rapsheet_ingest::receipt::Problem;
use strum::VariantArray;

use super::app::App;
use super::auth::{Caller, Permission};
use crate::assessments::Verdict;
use crate::base::error::Result;
use crate::base::period::Period;
use crate::cases::Stage;
use crate::delivery::outbox;
use crate::intake::rule_changes;
use crate::jobs::totals::Losses;
use crate::jobs::{runs, totals};
use crate::{assessments, clusters};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const LOSS_DAYS: u16 = 30;

type Labels<const N: usize> = [(&'static str, String); N];

/// What this server has counted since it started.
pub struct Metrics {
    uploads: Family<Labels<2>, Counter>,
    durations: Family<Labels<2>, Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        let histogram = || Histogram::new(exponential_buckets(0.001, 4.0, 9));
        Self { uploads: Family::default(), durations: Family::new_with_constructor(histogram) }
    }
}

/// Counts and logs a request. Its query and headers are left out: they may hold a token.
pub async fn observe(State(app): State<App>, request: Request, next: Next) -> Response {
    let (started, method, uri) = (Instant::now(), request.method().clone(), request.uri().clone());
    let route = request.extensions().get::<MatchedPath>().cloned();
    let response = next.run(request).await;
    let (status, seconds, path) = (response.status().as_u16(), started.elapsed().as_secs_f64(), uri.path());
    match response.extensions().get::<Problem>() {
        Some(problem) if method != Method::GET => {
            tracing::info!(%method, path, status, seconds, detail = problem.detail, "refused")
        }
        _ => tracing::debug!(%method, path, status, seconds, "answered"),
    }
    // Only a route and method that exist, so that a client cannot make up labels.
    let route = match &route {
        Some(route) if status != 405 => route.as_str(),
        _ => return response,
    };
    app.metrics
        .durations
        .get_or_create(&[("method", method.to_string()), ("route", route.into())])
        .observe(seconds);
    let kind = match method {
        Method::POST if route.ends_with("/api/v1/jobs") => "records",
        Method::PUT if route.ends_with("/logs/{log}") => "log",
        _ => return response,
    };
    app.metrics.uploads.get_or_create(&[("kind", kind.into()), ("status", status.to_string())]).inc();
    response
}

pub async fn scrape(State(app): State<App>, caller: Caller) -> Result<impl IntoResponse> {
    caller.require(Permission::Read)?;
    let mut registry = Registry::with_prefix("rapsheet");
    registry.register("uploads", "Uploads, by kind and HTTP status", app.metrics.uploads.clone());
    registry.register("request_duration_seconds", "Time to answer", app.metrics.durations.clone());
    let in_progress = i64::from(app.limits.max_uploads) - app.uploads.available_permits() as i64;
    registry.register("uploads_in_progress", "Uploads being read or committed", ConstGauge::new(in_progress));
    let from_database = async {
        register_stored(&app, &mut registry).await?;
        register_costs(&app, &mut registry).await
    };
    let from_database = from_database.await;
    let up = ConstGauge::new(i64::from(from_database.is_ok()));
    registry.register("database_up", "Whether the database answered this scrape", up);

    let mut text = String::new();
    encode(&mut text, &registry).map_err(anyhow::Error::from)?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], text))
}

/// The figures that are the same on every server.
async fn register_stored(app: &App, registry: &mut Registry) -> Result<()> {
    let last_uploads = Family::<Labels<1>, Gauge>::default();
    let accused = Family::<Labels<2>, Gauge>::default();
    for cluster in clusters::all(&app.db).await? {
        let label = ("cluster", cluster.name.to_string());
        if let Some(time) = runs::last_arrival(&app.db, cluster.id).await? {
            last_uploads.get_or_create(std::array::from_ref(&label)).set(time.timestamp());
        }
        let Some(assessment) = app.assessments.stored(&cluster, &assessments::Query::default()).await? else {
            continue;
        };
        for verdict in [Verdict::Offender, Verdict::Suspect, Verdict::Region] {
            let count = assessment.findings.iter().filter(|finding| finding.verdict == verdict).count();
            accused.get_or_create(&[label.clone(), ("verdict", verdict.to_string())]).set(count as i64);
        }
    }
    let failing = ConstGauge::new(outbox::failing(&app.db).await?);
    registry.register("failed_deliveries", "Deliveries that failed and wait for a retry", failing);
    let runs_left = ConstGauge::new(rule_changes::runs_left(&app.db).await?);
    registry.register("runs_to_reanalyze", "Runs that new rules have yet to be applied to", runs_left);
    registry.register("offenders", "Current findings, by cluster and verdict", accused);
    registry.register("last_upload_timestamp_seconds", "When a cluster's last new run arrived", last_uploads);
    Ok(())
}

async fn register_costs(app: &App, registry: &mut Registry) -> Result<()> {
    let cases = Family::<Labels<2>, Gauge>::default();
    let lost = Family::<Labels<2>, Gauge<f64, AtomicU64>>::default();
    for cluster in clusters::all(&app.db).await? {
        let label = ("cluster", cluster.name.to_string());
        let counts = app.sources.cases.counts(&cluster).await?;
        for stage in [Stage::Open, Stage::Out, Stage::Probation] {
            let count = counts.iter().find(|counted| counted.0 == stage).map_or(0, |counted| counted.1);
            cases.get_or_create(&[label.clone(), ("stage", stage.to_string())]).set(count);
        }
        let days = Period::up_to(chrono::Utc::now(), LOSS_DAYS, cluster.time_zone).days();
        let losses = totals::losses(&app.db, &cluster, days).await?;
        for &blame in Blame::VARIANTS {
            let hours = Losses::sum(&losses, |loss| loss.blame == blame).node_hours_lost;
            lost.get_or_create(&[label.clone(), ("blame", blame.to_string())]).set(hours);
        }
    }
    registry.register("cases", "Cases that are not closed, by cluster and stage", cases);
    registry.register("lost_node_hours", "Node-hours of the runs that failed in the last 30 days", lost);
    Ok(())
}
