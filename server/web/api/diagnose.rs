use axum::Json;
use axum::extract::State;
use axum_extra::extract::Query;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::base::error::Result;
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
#[utoipa::path(post, path = "/diagnose", tag = "logs", params(Setting),
    request_body(content = String, content_type = "text/plain"), responses((status = OK, body = Diagnosed)))]
async fn diagnose_text(
    State(app): State<App>,
    caller: Caller,
    Query(setting): Query<Setting>,
    body: Upload,
) -> Result<Json<Diagnosed>> {
    caller.require(Permission::Read)?;
    let scanned = diagnose::scan(&app.intake, body).await?;
    Ok(Json(diagnose::diagnose(&app.intake, scanned, &setting).await?))
}
