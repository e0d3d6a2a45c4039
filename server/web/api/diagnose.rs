use axum::Json;
use axum::extract::State;
use axum_extra::extract::Query;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::base::error::Result;
use crate::dashboard::blame;
use crate::dashboard::blame::Recency;
use crate::intake::pasted::diagnose;
use crate::intake::pasted::diagnose::{Diagnosed, Setting};
use crate::web::app::App;
use crate::web::auth::{Caller, Permission};
use crate::web::body::Upload;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(diagnose_text))
}

/// Diagnose a log or a ticket, and find earlier jobs like it
///
/// The body is the text, whatever its `Content-Type`; `Content-Encoding` may be `gzip` or `zstd`.
/// Nothing is stored. Only a text within `--max-record-size` is split into jobs.
#[utoipa::path(post, path = "/diagnose", tag = "logs", params(Setting, Recency),
    request_body(content = String, content_type = "text/plain"), responses((status = OK, body = Diagnosed)))]
async fn diagnose_text(
    State(app): State<App>,
    caller: Caller,
    Query(setting): Query<Setting>,
    Query(recency): Query<Recency>,
    body: Upload,
) -> Result<Json<Diagnosed>> {
    caller.require(Permission::Read)?;
    let scanned = diagnose::scan(&app.intake, body).await?;
    let mut diagnosed = diagnose::diagnose(&app.intake, scanned, &setting).await?;
    let mut similar = Vec::from_iter(&mut diagnosed.answer.similar);
    for job in &mut diagnosed.jobs {
        similar.extend(&mut job.answer.similar);
    }
    blame::refresh(&app.sources, similar, recency).await?;
    Ok(Json(diagnosed))
}
