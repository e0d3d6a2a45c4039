use askama::Template;
use axum::extract::{Query, State};
use axum::http::Uri;
use axum::response::Response;

use super::Admin;
use crate::accounts::audit;
use crate::accounts::audit::StaffAction;
use crate::base::error::Result;
use crate::base::paging::{List, Paging};
use crate::base::params::filled;
use crate::web::app::App;
use crate::web::pages::{Frame, render};
use crate::web::parameters;

#[derive(Template)]
#[template(path = "accounts/audit.html")]
struct ActionsPage {
    frame: Frame,
    actions: List<StaffAction>,
}

pub async fn show(
    State(app): State<App>,
    admin: Admin,
    Query(paging): Query<Paging>,
    uri: Uri,
) -> Result<Response> {
    parameters::check_page::<Paging>(&uri, &["actor"])?;
    let actions = audit::list(&app.db, filled(admin.frame.param("actor")), &paging).await?;
    render(&ActionsPage { frame: admin.frame, actions })
}
