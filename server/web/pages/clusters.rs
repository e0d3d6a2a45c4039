use askama::Template;
use axum::Form;
use axum::extract::{Path, State};
use axum::response::Response;
use rapsheet_ingest::job::ClusterName;
use serde::Deserialize;

use super::accounts::Admin;
use super::{Frame, render};
use crate::base::error::{Error, Result};
use crate::base::params::{field, filled};
use crate::clusters;
use crate::clusters::{Cluster, ClusterSettings};
use crate::web::app::App;
use crate::web::forms::edit::{Control, Edit, Field, Subject, version};

#[derive(Template)]
#[template(path = "clusters/settings.html")]
struct ClustersPage {
    frame: Frame,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClusterForm {
    name: String,
    time_zone: String,
    size: String,
}

pub async fn show(admin: Admin) -> Result<Response> {
    render(&ClustersPage { frame: admin.frame })
}

pub async fn add(State(app): State<App>, admin: Admin, Form(new): Form<ClusterForm>) -> Result<Response> {
    let mut known = admin.frame.clusters.iter().map(|cluster| &cluster.name);
    if let Some(name) = known.find(|name| name.as_str().eq_ignore_ascii_case(new.name.trim())) {
        let refusal = format!("`name`: there is already a cluster named {name}; change its settings above");
        return Err(Error::Conflict(refusal));
    }
    save(&app, &admin, &field("name", new.name.trim())?, &new).await
}

pub async fn change(
    State(app): State<App>,
    admin: Admin,
    Path(name): Path<String>,
    sent: Edit<ClusterForm>,
) -> Result<Response> {
    let name = clusters::get(&app.db, &name).await?.name;
    let subject = Subject {
        id: format!("cluster {name}"),
        noun: format!("the settings of {name}"),
        url: admin.frame.url("/admin/clusters"),
    };
    let typed = fields(&sent.form.time_zone, &sent.form.size);
    let stored = async { Ok(fields_of(&clusters::get(&app.db, name.as_str()).await?)) };
    sent.save(&app, &admin.frame, subject, typed, stored, save(&app, &admin, &name, &sent.form)).await
}

fn fields(time_zone: &str, size: &str) -> Vec<Field> {
    vec![
        Field::new("time_zone", "Time zone", Control::Line, time_zone),
        Field::new("size", "Size in nodes", Control::Line, size),
    ]
}

fn fields_of(cluster: &Cluster) -> Vec<Field> {
    let time_zone = if cluster.time_zone_is_default { "" } else { cluster.time_zone.name() };
    fields(time_zone, &cluster.size.map(|size| size.to_string()).unwrap_or_default())
}

fn version_of(cluster: &Cluster) -> String {
    version(&fields_of(cluster))
}

async fn save(app: &App, admin: &Admin, name: &ClusterName, form: &ClusterForm) -> Result<Response> {
    let time_zone = filled(&form.time_zone).map(str::parse).transpose().map_err(|_| {
        Error::in_field(
            "time_zone",
            format!("the text {:?} is no time zone; write one such as Europe/Zurich", form.time_zone),
        )
    })?;
    let size = filled(&form.size).map(str::parse).transpose();
    let size = size.map_err(|_| Error::in_field("size", "the size is a whole number of nodes, or empty"))?;
    let settings = ClusterSettings { time_zone, size: Some(size), ..Default::default() };
    clusters::update(&app.db, name, &settings, &admin.caller.name).await?;
    Ok(admin.frame.redirect(format_args!("/admin/clusters?saved={name}")))
}

/// The form repeats the name, because this cannot be undone.
pub async fn delete(
    State(app): State<App>,
    admin: Admin,
    Path(name): Path<String>,
    Form(confirmation): Form<ClusterForm>,
) -> Result<Response> {
    let cluster = clusters::get(&app.db, &name).await?;
    if confirmation.name.trim() != name {
        return Err(Error::in_field(
            "name",
            format!("nothing was deleted: type {name} to delete that cluster"),
        ));
    }
    clusters::delete(&app.db, &cluster, &admin.caller.name).await?;
    Ok(admin.frame.redirect("/admin/clusters"))
}
