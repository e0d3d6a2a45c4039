//! The pages that lead from a failed job to an answer.

mod compare;
mod diagnose;
mod job;
mod jobs;
mod log;
mod parts;
mod signature;
mod signatures;

use axum::Router;
use axum::routing::{get, post};

use crate::app::App;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/signatures", get(signatures::list))
        .route("/signatures/{id}", get(signature::show).post(signature::change))
        .route("/signatures/{id}/merge", post(signature::merge))
        .route("/signatures/{id}/unmerge", post(signature::unmerge))
        .route("/signatures/{id}/notes", post(signature::note))
        .route("/signatures/{id}/fixes", post(signature::add_fix))
        .route("/signatures/{id}/fixes/{fix}", post(signature::replace_fix))
        .route("/signatures/{id}/fixes/{fix}/remove", post(signature::remove_fix))
        .route("/jobs", get(jobs::list))
        .route("/compare", get(compare::show))
        .route("/clusters/{cluster}/jobs", get(jobs::list))
        .route("/clusters/{cluster}/jobs/{job}", get(job::show))
        .route("/clusters/{cluster}/jobs/{job}/correction", post(job::correct))
        .route("/clusters/{cluster}/jobs/{job}/correction/withdraw", post(job::withdraw_correction))
        .route("/clusters/{cluster}/jobs/{job}/logs/{log}", get(log::show))
        .route("/diagnose", get(diagnose::ask).post(diagnose::review))
        .route("/diagnose/save", post(diagnose::save))
        .route("/diagnose/undo", post(diagnose::undo))
        .route("/diagnose/file", post(diagnose::review_file))
        .route("/diagnose/file/save", post(diagnose::save_file))
}
