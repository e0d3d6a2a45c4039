//! What every request of one server shares: the pool, clients and settings.

use std::ops::Deref;
use std::sync::Arc;

use rapsheet_ingest::Catalogue;
use sqlx::PgPool;
use tokio::sync::Semaphore;
use url::Url;

use super::auth::{Auth, AuthArgs};
use super::metrics::Metrics;
use crate::accounts::munge::{Munge, MungeArgs};
use crate::assessments::Assessments;
use crate::base::address::PublicAddress;
use crate::base::limits::Limits;
use crate::cases::Cases;
use crate::dashboard::Sources;
use crate::delivery::{Deliverer, DeliveryArgs};
use crate::intake::Intake;
use crate::nodes::Names;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Settings {
    /// The address at which people reach this server, sub-path included; links in mail use it
    #[arg(long, env = "RAPSHEET_PUBLIC_URL", value_name = "URL")]
    pub public_url: Option<Url>,
    #[command(flatten)]
    auth: AuthArgs,
    #[command(flatten)]
    delivery: DeliveryArgs,
    #[command(flatten)]
    munge: MungeArgs,
    #[command(flatten)]
    pub limits: Limits,
    #[arg(skip)]
    pub database_flags: String,
}

/// Cheap to clone. Postgres is the only state.
#[derive(Clone)]
pub struct App(Arc<Shared>);

pub struct Shared {
    pub db: PgPool,
    pub limits: Limits,
    pub address: PublicAddress,
    /// What a command beside this server needs to open its database, quoted for a shell.
    pub database_flags: String,
    pub names: Arc<Names>,
    pub assessments: Arc<Assessments>,
    pub intake: Intake,
    pub sources: Sources,
    pub deliverer: Deliverer,
    pub auth: Auth,
    pub munge: Munge,
    pub metrics: Metrics,
    /// One permit for each upload that may be in progress.
    pub uploads: Arc<Semaphore>,
}

impl App {
    pub fn new(db: PgPool, catalogue: impl Into<Arc<Catalogue>>, settings: Settings) -> anyhow::Result<Self> {
        let Settings { public_url, auth, delivery, munge, limits, database_flags } = settings;
        let address = PublicAddress(public_url.map_or_else(|| "http://localhost".parse(), Ok)?);
        let (names, catalogue) = (Arc::new(Names::default()), catalogue.into());
        let assessments = Arc::new(Assessments::new(db.clone(), names.clone()));
        let sources = Sources {
            db: db.clone(),
            names: names.clone(),
            assessments: assessments.clone(),
            cases: Cases::new(db.clone(), names.clone(), assessments.clone()),
            catalogue: catalogue.clone(),
            limits: limits.clone(),
            address: address.clone(),
        };
        Ok(Self(Arc::new(Shared {
            intake: Intake::new(db.clone(), names.clone(), catalogue, limits.clone()),
            deliverer: Deliverer { sources: sources.clone(), args: Arc::new(delivery) },
            auth: Auth::new(auth)?,
            munge: Munge::new(munge),
            metrics: Metrics::default(),
            uploads: Arc::new(Semaphore::new(limits.max_uploads.into())),
            db,
            limits,
            address,
            database_flags,
            names,
            assessments,
            sources,
        })))
    }
}

impl Deref for App {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}
