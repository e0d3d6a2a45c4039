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
use crate::web::forms::edit::{Control, Edit, Field, Subject, version};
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
#[derive(Clone, Default, Deserialize)]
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

fn fields(settings: &DestinationSettings) -> Vec<Field> {
    let (day, time) = day_and_time(settings);
    vec![
        Field::new("kind", "Kind", Control::Choice, &settings.kind.to_string()),
        Field::new("address", "Address", Control::Line, &settings.address),
        // The form spells out the day, which is stored in short.
        Field::new("day", "Weekly report", Control::Choice, day.get(..3).unwrap_or(day)),
        Field::new("time", "At the cluster's time", Control::Line, time),
        Field::new("alerts", "Alerts", Control::Choice, &settings.alerts.to_string()),
        Field::new("anonymous", "Anonymous reports", Control::Choice, &settings.anonymous.to_string()),
        Field::new("name", "Name", Control::Line, settings.name.as_deref().unwrap_or_default()),
        Field::new("cluster", "Cluster", Control::Choice, settings.cluster.as_deref().unwrap_or_default()),
    ]
}

fn version_of(settings: &DestinationSettings) -> String {
    version(&fields(settings))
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
    sent: Edit<DestinationForm>,
) -> Result<Response> {
    let subject = Subject {
        id: format!("destination {id}"),
        noun: "this destination".into(),
        url: admin.frame.url(PATH),
    };
    let settings = DestinationSettings::from(sent.form.clone());
    let mut typed = settings.clone();
    // A blank address keeps the stored one, so it is no difference.
    if filled(&typed.address).is_none() {
        typed.address = destinations::one(&app.db, id).await?.settings.address;
    }
    let stored = async { Ok(fields(&destinations::one(&app.db, id).await?.settings)) };
    let save = async {
        destinations::change(&app.db, id, settings, &admin.caller.name).await?;
        Ok(admin.frame.redirect(PATH))
    };
    sent.save(&app, &admin.frame, subject, fields(&typed), stored, save).await
}

pub(super) async fn test(State(app): State<App>, admin: Admin, Path(id): Path<i64>) -> Result<Response> {
    destinations::test(&app.deliverer, id, &admin.caller.name).await?;
    Ok(admin.frame.redirect(format_args!("{PATH}?tested={id}")))
}

pub(super) async fn remove(State(app): State<App>, admin: Admin, Path(id): Path<i64>) -> Result<Response> {
    destinations::remove(&app.db, id, &admin.caller.name).await?;
    Ok(admin.frame.redirect(PATH))
}
