//! Where reports and alerts go. What the public functions give holds no webhook's whole URL.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use lettre::message::Mailboxes;
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgExecutor, PgPool};
use url::Url;
use utoipa::ToSchema;

use super::message::{Alert, AlertKind, DeliveryMessage};
use super::schedule::Schedule;
use super::{outbox, sender};
use crate::accounts::audit;
use crate::base::error::{Error, Result};
use crate::base::params::given;
use crate::clusters;
use crate::delivery::Deliverer;

const LONGEST_ADDRESS: usize = 2000;
const LONGEST_NAME: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, sqlx::Type, strum::Display)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DestinationKind {
    Mail,
    /// Takes an alert as plain JSON.
    Webhook,
    /// An incoming webhook of Slack or Mattermost, or a workflow of Teams.
    Chat,
}

/// What is sent where.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DestinationSettings {
    /// What pages call it, since two webhooks may show the same start.
    pub name: Option<String>,
    pub kind: DestinationKind,
    /// Mail addresses between commas, or a URL. A URL is a secret, and only its start is shown again.
    pub address: String,
    /// Null for every cluster.
    pub cluster: Option<String>,
    /// Whether it gets alerts; it does unless this is false.
    #[serde(default = "yes")]
    pub alerts: bool,
    /// When it is mailed last week's report, in each cluster's zone, as in `Mon 07:00`.
    pub report: Option<String>,
    /// Its reports leave out all that users and staff wrote, as every alert does.
    #[serde(default)]
    pub anonymous: bool,
}

#[derive(Clone, Serialize, ToSchema)]
pub struct Destination {
    pub id: i64,
    #[serde(flatten)]
    pub settings: DestinationSettings,
    pub created_by: String,
    pub created_at: DateTime<Utc>,
    pub last_sent_at: Option<DateTime<Utc>>,
    /// Why the last attempt failed, if it did.
    pub last_error: Option<String>,
    pub last_error_at: Option<DateTime<Utc>>,
    /// It has answered 410, and gets nothing until a test succeeds.
    pub gone: bool,
    /// It has asked, with `Retry-After`, to get nothing before this.
    pub paused_until: Option<DateTime<Utc>>,
}

fn yes() -> bool {
    true
}

impl DestinationSettings {
    /// As they are stored.
    async fn checked(mut self, db: &PgPool) -> Result<Self> {
        self.name = given(&self.name).map(String::from);
        let is_too_much =
            |name: &String| name.chars().count() > LONGEST_NAME || name.contains(char::is_control);
        if self.name.as_ref().is_some_and(is_too_much) {
            return Err(Error::in_field("name", format!("give one line of up to {LONGEST_NAME} characters")));
        }
        self.address = address(self.kind, &self.address).map_err(|why| Error::in_field("address", why))?;
        self.report = self.report.map(|when| when.parse().map(|it: Schedule| it.to_string())).transpose()?;
        match (&self.report, self.kind) {
            (Some(_), DestinationKind::Webhook | DestinationKind::Chat) => {
                return Err(Error::bad_input("the report goes only by mail"));
            }
            (None, _) if !self.alerts => {
                return Err(Error::in_field("alerts", "choose alerts, the report or both"));
            }
            _ => {}
        }
        if let Some(cluster) = &mut self.cluster {
            *cluster = clusters::get(db, cluster).await?.name.to_string();
        }
        Ok(self)
    }
}

impl Destination {
    pub fn title(&self) -> &str {
        self.settings.name.as_ref().unwrap_or(&self.settings.address)
    }

    pub fn covers(&self, cluster: &str) -> bool {
        self.settings.cluster.as_ref().is_none_or(|own| own == cluster)
    }
}

/// With whole addresses: the one of this id, or all.
pub(super) async fn select(db: impl PgExecutor<'_>, id: Option<i64>) -> Result<Vec<Destination>> {
    let query = sqlx::query!(
        r#"select id, name, kind as "kind: DestinationKind", address, cluster, alerts, report, anonymous, created_by, created_at,
                  last_sent_at, last_error, last_error_at, gone, paused_until
           from destinations where $1::bigint is null or id = $1 order by id"#,
        id,
    );
    let destinations = query.map(|row| Destination {
        id: row.id,
        settings: DestinationSettings {
            name: row.name,
            kind: row.kind,
            address: row.address,
            cluster: row.cluster,
            alerts: row.alerts,
            report: row.report,
            anonymous: row.anonymous,
        },
        created_by: row.created_by,
        created_at: row.created_at,
        last_sent_at: row.last_sent_at,
        last_error: row.last_error,
        last_error_at: row.last_error_at,
        gone: row.gone,
        paused_until: row.paused_until,
    });
    Ok(destinations.fetch_all(db).await?)
}

pub(super) async fn get(db: impl PgExecutor<'_>, id: i64) -> Result<Destination> {
    select(db, Some(id)).await?.pop().ok_or_else(|| Error::NotFound(format!("there is no destination {id}")))
}

pub async fn all(db: &PgPool) -> Result<Vec<Destination>> {
    Ok(select(db, None).await?.into_iter().map(without_secret).collect())
}

pub async fn one(db: &PgPool, id: i64) -> Result<Destination> {
    get(db, id).await.map(without_secret)
}

pub async fn add(db: &PgPool, settings: DestinationSettings, by: &str) -> Result<Destination> {
    let settings = settings.checked(db).await?;
    let mut tx = db.begin().await?;
    let insert = sqlx::query_scalar!(
        "insert into destinations (kind, address, cluster, alerts, report, anonymous, created_by, name)
         values ($1, $2, $3, $4, $5, $6, $7, $8) returning id",
        settings.kind as DestinationKind,
        settings.address,
        settings.cluster,
        settings.alerts,
        settings.report,
        settings.anonymous,
        by,
        settings.name,
    );
    let id = insert.fetch_one(&mut *tx).await?;
    let added = get(&mut *tx, id).await?;
    record(&mut *tx, by, "added", &added).await?;
    tx.commit().await?;
    Ok(without_secret(added))
}

/// An address that is blank, or as it is shown, stays. What waits goes to a new one at once.
pub async fn change(
    db: &PgPool,
    id: i64,
    mut settings: DestinationSettings,
    by: &str,
) -> Result<Destination> {
    let old = get(db, id).await?;
    if ["", &without_secret(old.clone()).settings.address].contains(&settings.address.trim()) {
        settings.address.clone_from(&old.settings.address);
    }
    let settings = settings.checked(db).await?;
    if (settings.kind == DestinationKind::Mail) != (old.settings.kind == DestinationKind::Mail) {
        return Err(Error::in_field("kind", "mail cannot become a webhook, nor a webhook mail: add another"));
    }
    let mut tx = db.begin().await?;
    let update = sqlx::query!(
        "update destinations
         set name = $2, kind = $3, address = $4, cluster = $5, alerts = $6, report = $7, anonymous = $8
         where id = $1",
        id,
        settings.name,
        settings.kind as DestinationKind,
        settings.address,
        settings.cluster,
        settings.alerts,
        settings.report,
        settings.anonymous,
    );
    update.execute(&mut *tx).await?;
    if settings.address != old.settings.address {
        let forget_refusals = sqlx::query!(
            "with recipients as (update deliveries set waiting_recipients = null where destination_id = $1)
             update destinations set gone = false, paused_until = null, last_error = null, last_error_at = null
             where id = $1",
            id,
        );
        forget_refusals.execute(&mut *tx).await?;
        outbox::retry_now(&mut tx, id).await?;
    }
    let changed = get(&mut *tx, id).await?;
    record(&mut *tx, by, "changed", &changed).await?;
    tx.commit().await?;
    Ok(without_secret(changed))
}

/// With what still waits for it.
pub async fn remove(db: &PgPool, id: i64, by: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    let removed = get(&mut *tx, id).await?;
    sqlx::query!("delete from destinations where id = $1", id).execute(&mut *tx).await?;
    record(&mut *tx, by, "removed", &removed).await?;
    Ok(tx.commit().await?)
}

/// Sends last week's report if the destination takes reports, else a made-up alert. Its
/// `last_error` then says how that went.
pub async fn test(deliverer: &Deliverer, id: i64, by: &str) -> Result<Destination> {
    let db = &deliverer.sources.db;
    let destination = get(db, id).await?;
    let cluster = match destination.settings.report {
        Some(_) => clusters::all(db).await?.into_iter().find(|it| destination.covers(it.name.as_str())),
        None => None,
    };
    let message = match cluster {
        Some(cluster) => DeliveryMessage::Report { cluster: cluster.name.to_string(), week: "last".into() },
        None => DeliveryMessage::Alert(Alert {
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
    // A message cannot be rolled back, so it is recorded before it is sent.
    record(db, by, "tested", &destination).await?;
    let mail_id = format!("{}.test", Utc::now().timestamp_micros());
    let failure = sender::attempt(deliverer, &destination, &message, None, mail_id, "Test: ").await.err();
    let mut tx = db.begin().await?;
    sender::note(&mut tx, id, failure.as_ref()).await?;
    if failure.is_none() {
        outbox::retry_now(&mut tx, id).await?;
    }
    tx.commit().await?;
    one(db, id).await
}

/// A mail that some recipients refuse has both arrived and an error.
pub(super) async fn note_attempt(
    tx: &mut PgConnection,
    id: i64,
    arrived: bool,
    error: Option<&str>,
) -> Result<()> {
    let update = sqlx::query!(
        "update destinations
         set last_error = $3, last_error_at = case when $3::text is not null then now() end,
             last_sent_at = case when $2 then now() else last_sent_at end,
             gone = gone and not $2, paused_until = case when not $2 then paused_until end
         where id = $1",
        id,
        arrived,
        error,
    );
    update.execute(tx).await?;
    Ok(())
}

async fn record(db: impl PgExecutor<'_>, by: &str, verb: &str, destination: &Destination) -> Result<()> {
    let DestinationSettings { kind, address, .. } = without_secret(destination.clone()).settings;
    audit::record(db, by, &format!("{verb} the {kind} destination {address}")).await
}

/// The address as it is stored, if it suits the kind.
fn address(kind: DestinationKind, typed: &str) -> Result<String> {
    if typed.len() > LONGEST_ADDRESS {
        return Err(Error::BadInput(format!("an address holds at most {LONGEST_ADDRESS} characters")));
    }
    if kind != DestinationKind::Mail {
        let url = Url::parse(typed.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        return url
            .map(String::from)
            .ok_or_else(|| Error::bad_input("give a URL that starts with https:// or http://"));
    }
    let list = typed.replace(';', ",");
    let mailboxes = list.trim().trim_end_matches(',').parse::<Mailboxes>().ok();
    let addresses = mailboxes.into_iter().flatten().map(|mailbox| mailbox.email).join(", ");
    if addresses.is_empty() {
        return Err(Error::BadInput(format!(
            "the text {typed:?} is no list of mail addresses between commas"
        )));
    }
    Ok(addresses)
}

fn without_secret(mut destination: Destination) -> Destination {
    let DestinationSettings { kind, address, .. } = &mut destination.settings;
    if *kind != DestinationKind::Mail {
        *address =
            Url::parse(address).map(|url| url.origin().ascii_serialization()).unwrap_or_default() + "/…";
    }
    destination
}
