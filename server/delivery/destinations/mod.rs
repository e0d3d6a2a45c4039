//! What an admin does with destinations, through the API or the page. None that leaves here holds
//! a webhook's whole URL.

pub mod rows;

use chrono::Utc;
use itertools::Itertools;
use lettre::message::Mailboxes;
use rows::{Destination, Kind, Settings};
use url::Url;

use super::message::{Alert, AlertKind, Message};
use super::schedule::Schedule;
use super::{outbox, sender};
use crate::accounts::audit;
use crate::base::error::{Error, Result};
use crate::clusters;
use crate::delivery::Deliverer;

const LONGEST_ADDRESS: usize = 2000;

pub async fn all(deliverer: &Deliverer) -> Result<Vec<Destination>> {
    Ok(rows::all(&deliverer.sources.db).await?.into_iter().map(shown).collect())
}

pub async fn add(deliverer: &Deliverer, mut settings: Settings, by: &str) -> Result<Destination> {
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
        *cluster = clusters::get(&deliverer.sources.db, cluster).await?.name.to_string();
    }
    let added = shown(rows::insert(&deliverer.sources.db, &settings, by).await?);
    record(deliverer, by, "added", &added).await?;
    Ok(added)
}

pub async fn remove(deliverer: &Deliverer, id: i64, by: &str) -> Result<()> {
    let removed = shown(rows::get(&deliverer.sources.db, id).await?);
    rows::delete(&deliverer.sources.db, id).await?;
    record(deliverer, by, "removed", &removed).await
}

/// Sends last week's report if the destination takes reports, else a made-up alert. Its
/// `last_error` then says how that went.
pub async fn test(deliverer: &Deliverer, id: i64, by: &str) -> Result<Destination> {
    let destination = rows::get(&deliverer.sources.db, id).await?;
    let cluster = clusters::all(&deliverer.sources.db)
        .await?
        .into_iter()
        .find(|it| destination.covers(it.name.as_str()));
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
            url: format!("{}/", deliverer.sources.address.url()),
        }),
    };
    let mail_id = format!("{}.test", Utc::now().timestamp_micros());
    let failure = sender::attempt(deliverer, &destination, &message, None, mail_id, "Test: ").await.err();
    let mut tx = deliverer.sources.db.begin().await?;
    sender::note(&mut tx, id, failure.as_ref()).await?;
    tx.commit().await?;
    if failure.is_none() {
        outbox::hasten(&deliverer.sources.db, id).await?;
    }
    let tested = shown(rows::get(&deliverer.sources.db, id).await?);
    record(deliverer, by, "tested", &tested).await?;
    Ok(tested)
}

async fn record(deliverer: &Deliverer, by: &str, deed: &str, destination: &Destination) -> Result<()> {
    let Settings { kind, address, .. } = &destination.settings;
    audit::record(&deliverer.sources.db, by, &format!("{deed} the {kind} destination {address}")).await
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
