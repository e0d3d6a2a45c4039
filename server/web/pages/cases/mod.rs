//! The pages about what follows from findings.

mod credits;

use axum::Router;
use axum::routing::{get, post};

use crate::web::app::App;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/clusters/{cluster}/credits", get(credits::page).post(credits::approve))
        .route("/clusters/{cluster}/credits/policy", post(credits::set_cap))
}
