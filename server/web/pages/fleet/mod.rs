//! The pages about the machine: what needs attention, who is to blame, and where.

mod action;
mod home;
mod lanes;
mod map;
mod node;
mod offenders;
mod overview;
mod rack;
mod search;

use axum::Router;
use axum::routing::{get, post};

use crate::app::App;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/", get(home::page))
        .route("/search", get(search::page))
        .route("/clusters/{cluster}", get(overview::page))
        .route("/clusters/{cluster}/offenders", get(offenders::page))
        .route("/clusters/{cluster}/map", get(map::page))
        .route("/clusters/{cluster}/nodes/{node}", get(node::page))
        .route("/clusters/{cluster}/nodes/{node}/aliases/{alias}/undo", post(node::undo_alias))
        .route("/clusters/{cluster}/events", get(action::page).post(action::record))
        .route("/clusters/{cluster}/events/{id}/delete", post(action::delete))
        .route("/clusters/{cluster}/events/{id}/undo", post(action::undo))
}
