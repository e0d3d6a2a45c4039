use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum_extra::extract::Query;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::assessments::Freshness;
use crate::base::error::Result;
use crate::base::paging::{List, Paging};
use crate::dashboard::signature::{SignatureDetail, Within};
use crate::dashboard::signatures::{Filter, Summary};
use crate::dashboard::{signature, signatures};
use crate::signatures::edit::{NewFix, NewSignatureNote, SignatureChange, SignatureMerge};
use crate::signatures::fixes::KnownFix;
use crate::signatures::{edit, history, merges};
use crate::web::app::App;
use crate::web::auth::{Caller, Permission};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_signatures))
        .routes(routes!(get_signature, change_signature))
        .routes(routes!(merge_signature, unmerge_signature))
        .routes(routes!(add_signature_note))
        .routes(routes!(add_known_fix))
        .routes(routes!(replace_known_fix, remove_known_fix))
}

/// List the signatures that jobs have failed with
#[utoipa::path(get, path = "/signatures", tag = "signatures", params(Filter, Paging),
    responses((status = OK, body = List<Summary>)))]
async fn list_signatures(
    State(app): State<App>,
    caller: Caller,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Summary>>> {
    caller.require(Permission::Read)?;
    Ok(Json(paging.slice(signatures::list(&app.sources, &filter).await?.signatures)?))
}

/// Read a signature
///
/// An id that was merged or superseded gives its successor.
#[utoipa::path(get, path = "/signatures/{id}", tag = "signatures", params(Within),
    responses((status = OK, body = SignatureDetail)))]
async fn get_signature(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<String>,
    Query(within): Query<Within>,
) -> Result<Json<SignatureDetail>> {
    caller.require(Permission::Read)?;
    Ok(Json(signature::get(&app.sources, &id, &within, Freshness::Current).await?))
}

/// Retitle, mute or resolve a signature
#[utoipa::path(patch, path = "/signatures/{id}", tag = "signatures",
    responses((status = OK, body = SignatureDetail)))]
async fn change_signature(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<String>,
    Json(change): Json<SignatureChange>,
) -> Result<Json<SignatureDetail>> {
    caller.require(Permission::Record)?;
    edit::change(&app.db, &id, change, &caller.name).await?;
    Ok(Json(signature::get(&app.sources, &id, &Within::default(), Freshness::Current).await?))
}

/// Merge a signature into another
#[utoipa::path(post, path = "/signatures/{id}/merge", tag = "signatures",
    responses((status = OK, body = SignatureDetail)))]
async fn merge_signature(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<String>,
    Json(merge): Json<SignatureMerge>,
) -> Result<Json<SignatureDetail>> {
    caller.require(Permission::Record)?;
    merges::merge(&app.db, &id, &merge.into, &caller.name).await?;
    Ok(Json(signature::get(&app.sources, &id, &Within::default(), Freshness::Current).await?))
}

/// Make a merged signature its own again
#[utoipa::path(delete, path = "/signatures/{id}/merge", tag = "signatures",
    responses((status = OK, body = SignatureDetail)))]
async fn unmerge_signature(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<String>,
) -> Result<Json<SignatureDetail>> {
    caller.require(Permission::Record)?;
    merges::unmerge(&app.db, &id, &caller.name).await?;
    Ok(Json(signature::get(&app.sources, &id, &Within::default(), Freshness::Current).await?))
}

/// Add a note for other staff
#[utoipa::path(post, path = "/signatures/{id}/notes", tag = "signatures",
    responses((status = CREATED, body = history::Entry)))]
async fn add_signature_note(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<String>,
    Json(note): Json<NewSignatureNote>,
) -> Result<(StatusCode, Json<history::Entry>)> {
    caller.require(Permission::Record)?;
    Ok((StatusCode::CREATED, Json(edit::note(&app.db, &id, &note, &caller.name).await?)))
}

/// Write a known fix, which shows on every job that it is for
#[utoipa::path(post, path = "/signatures/{id}/fixes", tag = "signatures",
    responses((status = CREATED, body = KnownFix)))]
async fn add_known_fix(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<String>,
    Json(fix): Json<NewFix>,
) -> Result<(StatusCode, Json<KnownFix>)> {
    caller.require(Permission::Record)?;
    Ok((StatusCode::CREATED, Json(edit::add_fix(&app.db, &id, &fix, &caller.name).await?)))
}

/// Rewrite a known fix
#[utoipa::path(put, path = "/signatures/{id}/fixes/{fix_id}", tag = "signatures",
    responses((status = OK, body = KnownFix)))]
async fn replace_known_fix(
    State(app): State<App>,
    caller: Caller,
    Path((id, fix_id)): Path<(String, i64)>,
    Json(fix): Json<NewFix>,
) -> Result<Json<KnownFix>> {
    caller.require(Permission::Record)?;
    Ok(Json(edit::replace_fix(&app.db, &id, fix_id, &fix, &caller.name).await?))
}

/// Remove a known fix
#[utoipa::path(delete, path = "/signatures/{id}/fixes/{fix_id}", tag = "signatures",
    responses((status = NO_CONTENT)))]
async fn remove_known_fix(
    State(app): State<App>,
    caller: Caller,
    Path((id, fix_id)): Path<(String, i64)>,
) -> Result<StatusCode> {
    caller.require(Permission::Record)?;
    edit::remove_fix(&app.db, &id, fix_id, &caller.name).await?;
    Ok(StatusCode::NO_CONTENT)
}
