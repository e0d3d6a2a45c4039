//! Every page, and every form that one sends.

use axum::Router;
use axum::routing::{get, post};

use super::accounts::{audit, tokens, users};
use super::dashboard::{home, overview, search};
use super::jobs::{compare, diagnose, job, log};
use super::nodes::{changes, events, gpu, map, node, offenders};
use super::owner::{by_role, stop_mail};
use super::signatures::{list, signature};
use super::{accounts, assets, cases, clusters, jobs, owner, reports};
use crate::delivery::owners::STOP_PATH;
use crate::web::app::App;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/", by_role(home::page, owner::jobs::show))
        .route("/search", get(search::page))
        .route("/clusters/{cluster}", by_role(overview::page, owner::jobs::show))
        .route("/clusters/{cluster}/offenders", get(offenders::page))
        .route("/clusters/{cluster}/map", get(map::page))
        .route("/clusters/{cluster}/nodes/{node}", get(node::page))
        .route("/clusters/{cluster}/nodes/{node}/aliases/{alias}/undo", post(node::undo_alias))
        .route("/clusters/{cluster}/nodes/{node}/delete", post(node::delete))
        .route("/clusters/{cluster}/gpus/{gpu}", get(gpu::page))
        .route("/clusters/{cluster}/events", get(events::page).post(events::record))
        .route("/clusters/{cluster}/events/{id}/delete", post(events::delete))
        .route("/clusters/{cluster}/events/{id}/undo", post(events::undo))
        .route("/clusters/{cluster}/changes", get(changes::page).post(changes::record))
        .route("/clusters/{cluster}/changes/{id}/delete", post(changes::delete))
        .route("/signatures", get(list::list))
        .route("/signatures/{id}", get(signature::show).post(signature::change))
        .route("/signatures/{id}/merge", post(signature::merge))
        .route("/signatures/{id}/unmerge", post(signature::unmerge))
        .route("/signatures/{id}/notes", post(signature::note))
        .route("/signatures/{id}/fixes", post(signature::add_fix))
        .route("/signatures/{id}/fixes/{fix}", post(signature::replace_fix))
        .route("/signatures/{id}/fixes/{fix}/remove", post(signature::remove_fix))
        .route("/jobs", by_role(jobs::list::list, owner::jobs::show))
        .route("/compare", get(compare::show))
        .route("/clusters/{cluster}/jobs", by_role(jobs::list::list, owner::jobs::show))
        .route("/clusters/{cluster}/jobs/{job}", by_role(job::show, owner::job::show))
        .route("/clusters/{cluster}/jobs/{job}/delete", post(job::delete))
        .route("/clusters/{cluster}/jobs/{job}/correction", post(job::correct))
        .route("/clusters/{cluster}/jobs/{job}/correction/withdraw", post(job::withdraw_correction))
        .route("/clusters/{cluster}/jobs/{job}/logs/{log}", get(log::show))
        .route("/diagnose", get(diagnose::ask).post(diagnose::review))
        .route("/diagnose/save", post(diagnose::save))
        .route("/diagnose/undo", post(diagnose::undo))
        .route("/diagnose/file", post(diagnose::review_file))
        .route("/diagnose/file/save", post(diagnose::save_file))
        .route("/admin", get(async |admin: accounts::Admin| admin.frame.redirect("/admin/users")))
        .route("/admin/users", get(users::show).post(users::add))
        .route("/admin/users/{name}", post(users::act))
        .route("/admin/tokens", get(tokens::show).post(tokens::create))
        .route("/admin/tokens/{id}/revoke", post(tokens::revoke))
        .route("/admin/clusters", get(clusters::show).post(clusters::add))
        .route("/admin/clusters/{name}", post(clusters::change))
        .route("/admin/clusters/{name}/delete", post(clusters::delete))
        .route("/admin/actions", get(audit::show))
        .route(STOP_PATH, get(stop_mail::show).post(stop_mail::change))
        .merge(cases::routes())
        .merge(reports::routes())
        .merge(assets::routes())
}
