//! What an admin does with destinations, through the API or the page. None that leaves here holds
//! a webhook's whole URL.

use chrono::Utc;
use itertools::Itertools;
use lettre::message::Mailboxes;
use url::Url;

use super::courier;
use super::message::{Alert, AlertKind, Message};
use super::schedule::Schedule;
use crate::app::App;
use crate::error::{Error, Result};
use crate::store::clusters;
use crate::store::deliveries::destinations::{self, Destination, Kind, Settings};
use crate::store::deliveries::outbox;
use crate::store::people::actions;

const LONGEST_ADDRESS: usize = 2000;

pub async fn all(app: &App) -> Result<Vec<Destination>> {
    Ok(destinations::all(&app.db).await?.into_iter().map(shown).collect())
}

pub async fn add(app: &App, mut settings: Settings, by: &str) -> Result<Destination> {
    settings.address = address(settings.kind, &settings.address)?;
    settings.report =
        settings.report.map(|when| when.parse().map(|it: Schedule| it.to_string())).transpose()?;
    match (&settings.report, settings.kind) {
        (Some(_), Kind::Webhook | Kind::Chat) => {
            return Err(Error::bad_input("the report goes only by mail"));
        }
        (None, _) if !settings.alerts => return Err(Error::bad_input("choose alerts, the report or both")),
        _ => {}
    }
    if let Some(cluster) = &mut settings.cluster {
        *cluster = clusters::get(&app.db, cluster).await?.name.to_string();
    }
    let added = shown(destinations::insert(&app.db, &settings, by).await?);
    record(app, by, "added", &added).await?;
    Ok(added)
}

pub async fn remove(app: &App, id: i64, by: &str) -> Result<()> {
    let removed = shown(destinations::get(&app.db, id).await?);
    destinations::delete(&app.db, id).await?;
    record(app, by, "removed", &removed).await
}

/// Sends last week's report if the destination takes reports, else a made-up alert. Its
/// `last_error` then says how that went.
pub async fn test(app: &App, id: i64, by: &str) -> Result<Destination> {
    let destination = destinations::get(&app.db, id).await?;
    let cluster = clusters::all(&app.db).await?.into_iter().find(|it| destination.covers(it.name.as_str()));
    let message = match cluster.filter(|_| destination.settings.report.is_some()) {
        Some(cluster) => Message::Report { cluster: cluster.name.to_string(), week: "last".into() },
        None => Message::Alert(Alert {
            id: 0,
            kind: AlertKind::Test,
            cluster: destination.settings.cluster.clone(),
            title: "rapsheet can reach you".into(),
            reason: "An admin sent this test. Nothing is wrong.".into(),
            nodes: Default::default(),
            at: Utc::now(),
            url: format!("{}/", app.public_url()),
        }),
    };
    let mail_id = format!("{}.test", Utc::now().timestamp_micros());
    let failure = courier::attempt(app, &destination, &message, None, mail_id, "Test: ").await.err();
    let mut tx = app.db.begin().await?;
    courier::note(&mut tx, id, failure.as_ref()).await?;
    tx.commit().await?;
    if failure.is_none() {
        outbox::hasten(&app.db, id).await?;
    }
    let tested = shown(destinations::get(&app.db, id).await?);
    record(app, by, "tested", &tested).await?;
    Ok(tested)
}

async fn record(app: &App, by: &str, deed: &str, destination: &Destination) -> Result<()> {
    let Settings { kind, address, .. } = &destination.settings;
    actions::record(&app.db, by, &format!("{deed} the {kind} destination {address}")).await
}

/// The address as it is stored, if it suits the kind.
fn address(kind: Kind, typed: &str) -> Result<String> {
    if typed.len() > LONGEST_ADDRESS {
        return Err(Error::BadInput(format!("an address holds at most {LONGEST_ADDRESS} characters")));
    }
    if kind != Kind::Mail {
        let url = Url::parse(typed.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        return url
            .map(String::from)
            .ok_or_else(|| Error::bad_input("give a URL that starts with https:// or http://"));
    }
    let list = typed.replace(';', ",");
    let mailboxes = list.trim().trim_end_matches(',').parse::<Mailboxes>().ok();
    let addresses = mailboxes.into_iter().flatten().map(|mailbox| mailbox.email).join(", ");
    if addresses.is_empty() {
        return Err(Error::BadInput(format!("{typed:?} is no list of mail addresses between commas")));
    }
    Ok(addresses)
}

fn shown(mut destination: Destination) -> Destination {
    let Settings { kind, address, .. } = &mut destination.settings;
    if *kind != Kind::Mail {
        *address =
            Url::parse(address).map(|url| url.origin().ascii_serialization()).unwrap_or_default() + "/…";
    }
    destination
}
