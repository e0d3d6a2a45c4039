//! The admin's page of destinations and deliveries.

use askama::Template;
use axum::Form;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use serde::Deserialize;

use crate::base::error::Result;
use crate::base::paging::{List, Paging};
use crate::base::params::filled;
use crate::delivery::destinations::{Destination, DestinationKind, DestinationSettings};
use crate::delivery::outbox::Delivery;
use crate::delivery::{destinations, outbox};
use crate::web::app::App;
use crate::web::pages::accounts::Admin;
use crate::web::pages::{Frame, render};

const PATH: &str = "/admin/deliveries";
const USUAL_TIME: &str = "07:00";

#[derive(Template)]
#[template(path = "delivery/destinations.html")]
struct DeliveriesPage {
    frame: Frame,
    can_mail: bool,
    destinations: Vec<Destination>,
    deliveries: List<Delivery>,
}

impl DeliveriesPage {
    fn tested(&self) -> Option<&Destination> {
        self.destinations.iter().find(|it| it.id.to_string() == self.frame.param("tested"))
    }

    fn title_of(&self, delivery: &Delivery) -> &str {
        let destination = self.destinations.iter().find(|it| it.id == delivery.destination_id);
        destination.map_or("", Destination::title)
    }
}

/// An unticked box and a field that the form lacks are both missing.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct DestinationForm {
    name: String,
    kind: Option<DestinationKind>,
    address: String,
    cluster: String,
    alerts: bool,
    anonymous: bool,
    day: String,
    time: String,
}

impl From<DestinationForm> for DestinationSettings {
    fn from(form: DestinationForm) -> Self {
        Self {
            name: Some(form.name),
            kind: form.kind.unwrap_or(DestinationKind::Mail),
            cluster: filled(&form.cluster).map(String::from),
            report: filled(&form.day).map(|day| format!("{day} {}", form.time)),
            address: form.address,
            alerts: form.alerts,
            anonymous: form.anonymous,
        }
    }
}

#[derive(Template)]
#[template(path = "delivery/destination.html")]
struct DestinationPage {
    frame: Frame,
    destination: Destination,
}

/// What the form for a new destination starts with.
fn blank(kind: DestinationKind) -> DestinationSettings {
    let day = if kind == DestinationKind::Mail { "Mon" } else { "" };
    let (day, time) = (day.into(), USUAL_TIME.into());
    DestinationForm { kind: Some(kind), alerts: true, day, time, ..DestinationForm::default() }.into()
}

fn day_and_time(settings: &DestinationSettings) -> (&str, &str) {
    settings.report.as_deref().and_then(|when| when.split_once(' ')).unwrap_or(("", USUAL_TIME))
}

pub(super) async fn show(
    State(app): State<App>,
    admin: Admin,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    render(&DeliveriesPage {
        frame: admin.frame,
        can_mail: app.deliverer.args.can_mail(),
        destinations: destinations::all(&app.db).await?,
        deliveries: outbox::list(&app.db, &paging).await?,
    })
}

pub(super) async fn add(
    State(app): State<App>,
    admin: Admin,
    Form(form): Form<DestinationForm>,
) -> Result<Response> {
    destinations::add(&app.db, form.into(), &admin.caller.name).await?;
    Ok(admin.frame.redirect(PATH))
}

pub(super) async fn edit(State(app): State<App>, admin: Admin, Path(id): Path<i64>) -> Result<Response> {
    render(&DestinationPage { frame: admin.frame, destination: destinations::one(&app.db, id).await? })
}

pub(super) async fn change(
    State(app): State<App>,
    admin: Admin,
    Path(id): Path<i64>,
    Form(form): Form<DestinationForm>,
) -> Result<Response> {
    destinations::change(&app.db, id, form.into(), &admin.caller.name).await?;
    Ok(admin.frame.redirect(PATH))
}

pub(super) async fn test(State(app): State<App>, admin: Admin, Path(id): Path<i64>) -> Result<Response> {
    destinations::test(&app.deliverer, id, &admin.caller.name).await?;
    Ok(admin.frame.redirect(format_args!("{PATH}?tested={id}")))
}

pub(super) async fn remove(State(app): State<App>, admin: Admin, Path(id): Path<i64>) -> Result<Response> {
    destinations::remove(&app.db, id, &admin.caller.name).await?;
    Ok(admin.frame.redirect(PATH))
}
