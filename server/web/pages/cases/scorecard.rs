//! How our advice has turned out.

use askama::Template;
use axum::extract::State;
use axum::response::Response;

use crate::assessments::Freshness;
use crate::base::error::Result;
use crate::cases::scorecard::Scorecard;
use crate::clusters::Cluster;
use crate::web::app::App;
use crate::web::pages::{Frame, render};

const ROWS: usize = 100;

#[derive(Template)]
#[template(path = "cases/scorecard.html")]
struct Page<'a> {
    frame: &'a Frame,
    cluster: &'a Cluster,
    card: Scorecard,
}

pub async fn page(State(app): State<App>, frame: Frame) -> Result<Response> {
    let (cases, cluster) = (&app.sources.cases, frame.cluster()?);
    let card = cases.scorecard(cluster, None, Freshness::Stored).await?;
    if card.moments_left > 0 {
        cases.replay_wanted.notify_one();
    }
    render(&Page { frame: &frame, cluster, card })
}
