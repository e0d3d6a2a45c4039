//! Recording what was changed on a cluster, and the list of it.

use askama::Template;
use axum::Form;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use chrono::Utc;
use rapsheet_ingest::nodes::Hostlist;
use serde::Deserialize;

use crate::base::error::Result;
use crate::base::paging::{List, Paging};
use crate::base::params;
use crate::clusters::Cluster;
use crate::nodes::action::ResolvedNodes;
use crate::nodes::changes::{Change, ChangeRequest};
use crate::nodes::{action, changes};
use crate::web::app::App;
use crate::web::auth::Permission;
use crate::web::pages::{Frame, render};

#[derive(Template)]
#[template(path = "nodes/changes.html")]
struct Page<'a> {
    frame: &'a Frame,
    cluster: &'a Cluster,
    list: List<Change>,
    form: ChangeForm,
    /// The form has come back for staff to agree to these.
    unconfirmed: Option<ResolvedNodes>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ChangeForm {
    note: String,
    /// A hostlist, or blank for the whole cluster.
    nodes: String,
    date: String,
    time: String,
    /// The nodes that staff were shown, and have agreed to.
    agreed: String,
}

pub async fn page(State(app): State<App>, frame: Frame, Query(paging): Query<Paging>) -> Result<Response> {
    let cluster = frame.cluster()?;
    let list = changes::list(&app.db, cluster, &paging).await?;
    render(&Page { frame: &frame, cluster, list, form: ChangeForm::default(), unconfirmed: None })
}

pub async fn record(State(app): State<App>, frame: Frame, Form(form): Form<ChangeForm>) -> Result<Response> {
    let (caller, cluster) = (frame.require(Permission::Record)?, frame.cluster()?);
    let unconfirmed = form.record(&app, cluster, &caller.name).await?;
    if unconfirmed.is_none() {
        return Ok(frame.redirect(format_args!("/clusters/{}/changes", cluster.name)));
    }
    let list = changes::list(&app.db, cluster, &Paging::default()).await?;
    render(&Page { frame: &frame, cluster, list, form, unconfirmed })
}

pub async fn delete(
    State(app): State<App>,
    frame: Frame,
    Path((_, id)): Path<(String, i64)>,
) -> Result<Response> {
    let (caller, cluster) = (frame.require(Permission::Record)?, frame.cluster()?);
    changes::delete(&app.db, cluster, id, &caller.name).await?;
    Ok(frame.redirect(format_args!("/clusters/{}/changes", cluster.name)))
}

impl ChangeForm {
    /// Records nothing, and gives the nodes, if staff have yet to agree to them.
    async fn record(&self, app: &App, cluster: &Cluster, by: &str) -> Result<Option<ResolvedNodes>> {
        let at = action::moment(&self.date, &self.time, cluster.time_zone, Utc::now())?;
        let mut nodes = None;
        if !self.nodes.trim().is_empty() {
            let typed: Hostlist = params::field("nodes", &self.nodes)?;
            let resolved = ResolvedNodes::checked(&app.db, &app.names, &app.limits, cluster, &typed).await?;
            if resolved.needs_consent(&self.agreed) {
                return Ok(Some(resolved));
            }
            nodes = Some(resolved.nodes);
        }
        let request = ChangeRequest { at: Some(at), note: self.note.clone(), nodes };
        changes::record(&app.db, &app.names, &app.limits, cluster, &request, by).await.map(|_| None)
    }
}
