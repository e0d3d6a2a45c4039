//! One GPU's history.

use askama::Template;
use axum::extract::{Path, State};
use axum::response::Response;

use crate::base::error::Result;
use crate::clusters::Cluster;
use crate::nodes::gpus;
use crate::nodes::gpus::Gpu;
use crate::web::app::App;
use crate::web::pages::{Frame, render};

#[derive(Template)]
#[template(path = "nodes/gpu.html")]
struct Page<'a> {
    frame: &'a Frame,
    cluster: &'a Cluster,
    gpu: Gpu,
}

pub async fn page(
    State(app): State<App>,
    frame: Frame,
    Path((_, id)): Path<(String, String)>,
) -> Result<Response> {
    let cluster = frame.cluster()?;
    let gpu = gpus::get(&app.db, cluster, &*app.names.directory(&app.db, cluster).await?, &id).await?;
    render(&Page { frame: &frame, cluster, gpu })
}
