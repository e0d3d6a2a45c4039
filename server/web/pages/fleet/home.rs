//! Every cluster, and how to connect one.

use askama::Template;
use axum::extract::State;
use axum::response::Response;

use crate::app::App;
use crate::error::Result;
use crate::views::findings::Freshness;
use crate::views::fleet::overview::{self, ClusterSummary};
use crate::web::pages::{Frame, render};

#[derive(Template)]
#[template(path = "fleet/home.html")]
struct Page<'a> {
    frame: Frame,
    summaries: Vec<ClusterSummary>,
    server: &'a str,
}

pub async fn page(State(app): State<App>, frame: Frame) -> Result<Response> {
    let summaries = overview::summaries(&app, &frame.clusters, Freshness::Stored).await?;
    render(&Page { frame, summaries, server: app.public_url() })
}
