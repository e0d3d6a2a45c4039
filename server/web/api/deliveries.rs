//! Where reports and alerts go, and what became of them.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::base::error::Result;
use crate::base::paging::{List, Paging};
use crate::delivery::destinations::{Destination, DestinationSettings};
use crate::delivery::outbox::Delivery;
use crate::delivery::{destinations, outbox};
use crate::web::app::App;
use crate::web::auth::Caller;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_deliveries))
        .routes(routes!(list_destinations, add_destination))
        .routes(routes!(change_destination, remove_destination))
        .routes(routes!(test_destination))
}

/// List what was sent and what waits, newest first
#[utoipa::path(get, path = "/deliveries", tag = "deliveries", params(Paging),
    responses((status = OK, body = List<Delivery>)))]
async fn list_deliveries(
    State(app): State<App>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Delivery>>> {
    caller.as_admin()?;
    Ok(Json(outbox::list(&app.db, &paging).await?))
}

/// List the destinations
#[utoipa::path(get, path = "/deliveries/destinations", tag = "deliveries", params(Paging),
    responses((status = OK, body = List<Destination>)))]
async fn list_destinations(
    State(app): State<App>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Destination>>> {
    caller.as_admin()?;
    Ok(Json(paging.slice(destinations::all(&app.db).await?)?))
}

/// Add a destination
#[utoipa::path(post, path = "/deliveries/destinations", tag = "deliveries",
    responses((status = CREATED, body = Destination)))]
async fn add_destination(
    State(app): State<App>,
    caller: Caller,
    Json(settings): Json<DestinationSettings>,
) -> Result<(StatusCode, Json<Destination>)> {
    Ok((StatusCode::CREATED, Json(destinations::add(&app.db, settings, caller.as_admin()?).await?)))
}

/// Replace a destination's settings
///
/// An `address` that is empty, or as it is listed, keeps the stored one.
#[utoipa::path(put, path = "/deliveries/destinations/{id}", tag = "deliveries",
    responses((status = OK, body = Destination)))]
async fn change_destination(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<i64>,
    Json(settings): Json<DestinationSettings>,
) -> Result<Json<Destination>> {
    Ok(Json(destinations::change(&app.db, id, settings, caller.as_admin()?).await?))
}

/// Remove a destination, with its deliveries
#[utoipa::path(delete, path = "/deliveries/destinations/{id}", tag = "deliveries", responses((status = NO_CONTENT)))]
async fn remove_destination(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<i64>,
) -> Result<StatusCode> {
    destinations::remove(&app.db, id, caller.as_admin()?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Send a test now
///
/// The answer's `last_error` is null if the test was taken.
#[utoipa::path(post, path = "/deliveries/destinations/{id}/test", tag = "deliveries",
    responses((status = OK, body = Destination)))]
async fn test_destination(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<i64>,
) -> Result<Json<Destination>> {
    Ok(Json(destinations::test(&app.deliverer, id, caller.as_admin()?).await?))
}
