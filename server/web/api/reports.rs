//! The report, in each of its formats.

use axum::extract::{Path, Query, State};
use axum::response::Response;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::base::error::Result;
use crate::clusters;
use crate::report::{Format, Options, Report, Request};
use crate::web::app::App;
use crate::web::auth::{Caller, Permission};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(get_report))
}

/// Read the report for a week or a range of days
#[utoipa::path(get, path = "/clusters/{cluster}/reports/{week}", tag = "reports",
    params(
        ("cluster" = String, Path),
        ("week" = String, Path, description = "`2026-W31`, `last`, `this` or `2026-07-01..2026-09-30`"),
        Options),
    responses((status = OK, content(
        (Report = "application/json"),
        (String = "text/html"),
        (String = "text/markdown"),
        (String = "text/csv"),
        ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet")))))]
async fn get_report(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, week)): Path<(String, String)>,
    Query(options): Query<Options>,
) -> Result<Response> {
    caller.require(Permission::Read)?;
    let format = options.format()?.unwrap_or(Format::Json);
    let cluster = clusters::get(&app.db, &cluster).await?;
    Request::new(&app.sources, &cluster, &week, options.anonymous)?.download(format).await
}
