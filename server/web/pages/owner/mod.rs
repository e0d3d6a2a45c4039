//! The pages of a job's owner. They stand at the addresses of the staff's, so that one link serves both.

pub mod job;
pub mod jobs;
pub mod stop_mail;

use axum::extract::{Request, State};
use axum::handler::Handler;
use axum::routing::{MethodRouter, get};

use crate::web::app::App;
use crate::web::auth::{Caller, Role};

/// Shows an owner their own page, and everyone else the usual one.
pub fn by_role<Usual: 'static, Own: 'static>(
    usual: impl Handler<Usual, App>,
    own: impl Handler<Own, App>,
) -> MethodRouter<App> {
    get(move |State(app): State<App>, caller: Caller, request: Request| async move {
        if caller.role == Role::Owner { own.call(request, app).await } else { usual.call(request, app).await }
    })
}
