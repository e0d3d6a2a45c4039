//! What every request and background task of one server shares.

use std::ops::Deref;
use std::sync::Arc;

use rapsheet_ingest::Catalogue;
use sqlx::PgPool;
use tokio::sync::Semaphore;
use url::Url;

use crate::delivery::DeliveryArgs;
use crate::intake::Queue;
use crate::limits::Limits;
use crate::store::names::Names;
use crate::views::findings::Assessments;
use crate::web::auth::{Auth, AuthArgs};
use crate::web::metrics::Metrics;

#[derive(clap::Parser)]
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
    limits: Limits,
}

impl Default for Settings {
    /// For a command that serves nothing.
    fn default() -> Self {
        clap::Parser::parse_from(["rapsheet"])
    }
}

/// Cheap to clone. Beside settings and uploads in flight it holds only caches: Postgres is the only state.
#[derive(Clone)]
pub struct App(Arc<Shared>);

pub struct Shared {
    pub db: PgPool,
    pub catalogue: Catalogue,
    pub limits: Limits,
    /// One permit for each upload that may be in progress.
    pub uploads: Arc<Semaphore>,
    pub queue: Queue,
    pub auth: Auth,
    pub delivery: DeliveryArgs,
    pub names: Arc<Names>,
    pub assessments: Arc<Assessments>,
    pub metrics: Metrics,
    public_url: Url,
}

impl App {
    pub fn new(db: PgPool, catalogue: Catalogue, settings: Settings) -> anyhow::Result<Self> {
        let names = Arc::new(Names::default());
        Ok(Self(Arc::new(Shared {
            assessments: Arc::new(Assessments::new(db.clone(), names.clone())),
            db,
            catalogue,
            uploads: Arc::new(Semaphore::new(settings.limits.max_uploads.into())),
            limits: settings.limits,
            auth: Auth::new(settings.auth)?,
            delivery: settings.delivery,
            queue: Queue::default(),
            names,
            metrics: Metrics::default(),
            public_url: settings.public_url.map_or_else(|| "http://localhost".parse(), Ok)?,
        })))
    }

    /// The start of links that leave the dashboard, with no slash at its end.
    pub fn public_url(&self) -> &str {
        self.public_url.as_str().trim_end_matches('/')
    }

    /// The start of links within the dashboard: empty, or a sub-path such as `/rapsheet`.
    pub fn base_path(&self) -> &str {
        self.public_url.path().trim_end_matches('/')
    }
}

impl Deref for App {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}
