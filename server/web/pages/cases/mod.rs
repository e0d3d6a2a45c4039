//! The pages about what follows from findings.

mod case;
mod credits;
mod scorecard;

use axum::Router;
use axum::routing::{get, post};

use crate::web::app::App;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/clusters/{cluster}/scorecard", get(scorecard::page))
        .route("/clusters/{cluster}/cases", get(case::list).post(case::open))
        .route("/clusters/{cluster}/cases/{id}", get(case::page).post(case::change))
        .route("/clusters/{cluster}/case-steps", post(case::change_rows))
        .route("/clusters/{cluster}/case-steps/{batch}/undo", post(case::undo))
        .route("/clusters/{cluster}/credits", get(credits::page).post(credits::approve))
        .route("/clusters/{cluster}/credits/policy", post(credits::set_cap))
}
