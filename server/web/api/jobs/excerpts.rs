use axum::Json;
use axum::extract::{Path, State};
use axum_extra::extract::Query;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::base::error::Result;
use crate::clusters;
use crate::jobs::detail::{JobView, RunChoice};
use crate::jobs::excerpt::{Excerpt, LineChoice, MarkedLog};
use crate::jobs::log_search;
use crate::jobs::log_search::{Matches, Search};
use crate::web::app::App;
use crate::web::auth::{Caller, Permission};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(read_log_lines)).routes(routes!(search_log))
}

/// Read some lines of a log, with the cause and fallout marked
#[utoipa::path(get, path = "/clusters/{cluster}/jobs/{job}/logs/{log}/lines", tag = "logs",
    params(RunChoice, LineChoice), responses((status = OK, body = Excerpt)))]
async fn read_log_lines(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, job, log)): Path<(String, String, String)>,
    Query(choice): Query<RunChoice>,
    Query(place): Query<LineChoice>,
) -> Result<Json<Excerpt>> {
    let job = job_of_log(&app, &caller, &cluster, &job, choice, &log).await?;
    Ok(Json(MarkedLog::open(&app.db, &job, &log).await?.excerpt(&app.db, &place).await?))
}

/// Search a log
///
/// One call gives up to 100 lines and reads up to 1 GiB. Call again with `cursor` while there is a `next`.
#[utoipa::path(get, path = "/clusters/{cluster}/jobs/{job}/logs/{log}/search", tag = "logs",
    params(RunChoice, Search), responses((status = OK, body = Matches)))]
async fn search_log(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, job, log)): Path<(String, String, String)>,
    Query(choice): Query<RunChoice>,
    Query(search): Query<Search>,
) -> Result<Json<Matches>> {
    let job = job_of_log(&app, &caller, &cluster, &job, choice, &log).await?;
    let log = MarkedLog::open(&app.db, &job, &log).await?;
    Ok(Json(log_search::search(&app.db, &log, &search, log_search::CHUNKS_FOR_A_PROGRAM).await?))
}

pub(super) async fn job_of_log(
    app: &App,
    caller: &Caller,
    cluster: &str,
    job: &str,
    choice: RunChoice,
    log: &str,
) -> Result<JobView> {
    let reach = caller.reach(Permission::ReadLogs)?;
    reach.job_of_log(&app.sources, &clusters::get(&app.db, cluster).await?, job, choice, log).await
}
