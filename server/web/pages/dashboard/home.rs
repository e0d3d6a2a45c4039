//! Every cluster, and how to connect one.

use askama::Template;
use axum::extract::State;
use axum::response::Response;

use crate::assessments::Freshness;
use crate::base::error::Result;
use crate::dashboard::overview;
use crate::dashboard::overview::ClusterSummary;
use crate::web::app::App;
use crate::web::pages::{Frame, render};

#[derive(Template)]
#[template(path = "dashboard/home.html")]
struct Page<'a> {
    frame: Frame,
    summaries: Vec<ClusterSummary>,
    app: &'a App,
}

pub async fn page(State(app): State<App>, frame: Frame) -> Result<Response> {
    let summaries = overview::summaries(&app.sources, &frame.clusters, Freshness::Stored).await?;
    render(&Page { frame, summaries, app: &app })
}
