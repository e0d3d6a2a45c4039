//! The REST API under `/api/v1`, and the OpenAPI document that its handlers generate.

mod accounts;
mod assessments;
mod cases;
mod clusters;
mod credits;
mod dashboard;
mod deliveries;
pub mod diagnose;
mod jobs;
pub mod nodes;
mod reports;
pub mod signatures;

use std::sync::LazyLock;

use axum::routing::get;
use axum::{Json, Router};
use rapsheet_ingest::receipt::Problem;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;

use super::app::App;
use super::auth::Caller;
use super::errors::PROBLEM_JSON;

#[derive(utoipa::OpenApi)]
#[openapi(info(title = "rapsheet"), servers((url = "/api/v1")), security(("token" = [])))]
#[openapi(components(schemas(Problem)))]
struct Preamble;

fn documented_routes() -> OpenApiRouter<App> {
    OpenApiRouter::with_openapi(<Preamble as utoipa::OpenApi>::openapi())
        .merge(jobs::routes())
        .merge(jobs::logs::routes())
        .merge(clusters::routes())
        .merge(nodes::aliases::routes())
        .merge(signatures::routes())
        .merge(jobs::list::routes())
        .merge(jobs::excerpts::routes())
        .merge(diagnose::routes())
        .merge(dashboard::routes())
        .merge(nodes::events::routes())
        .merge(nodes::changes::routes())
        .merge(nodes::logs::routes())
        .merge(nodes::sizes::routes())
        .merge(nodes::topology::routes())
        .merge(assessments::routes())
        .merge(cases::routes())
        .merge(credits::routes())
        .merge(reports::routes())
        .merge(deliveries::routes())
        .merge(accounts::routes())
}

pub static DOCUMENT: LazyLock<OpenApi> = LazyLock::new(document);

pub fn router() -> Router<App> {
    Router::from(documented_routes()).route("/openapi.json", get(async |_: Caller| Json(&*DOCUMENT)))
}

/// Adds what holds for every operation: the token, and errors as problems.
fn document() -> OpenApi {
    let mut document = documented_routes().into_openapi();
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", token);
    let problem = ResponseBuilder::new()
        .description("An error")
        .content(PROBLEM_JSON, Content::new(Some(Ref::from_schema_name("Problem"))))
        .build();
    for path in document.paths.paths.values_mut() {
        let operations = [&mut path.get, &mut path.put, &mut path.post, &mut path.patch, &mut path.delete];
        for operation in operations.into_iter().flatten() {
            operation.responses.responses.insert("default".into(), problem.clone().into());
        }
    }
    document
}
