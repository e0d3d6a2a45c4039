//! Opens the database for a command: a site's own Postgres, or a private one in the data directory.

use std::time::Duration;

use anyhow::{Context, Result};
use nix::unistd::{User, getuid};
use rapsheet_postgres::{DatabaseArgs, NAME_ANOTHER, PrivatePostgres, Purpose};
use sqlx::PgPool;

use crate::base::database::{connect, schema};

const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// An open database. Dropping it stops the private Postgres, if this process started one.
pub struct Database {
    pool: PgPool,
    private: Option<PrivatePostgres>,
}

impl Database {
    /// Opens and migrates the database for a server, of which a data directory admits one.
    pub async fn serve(args: &DatabaseArgs, max_query_time: Duration) -> Result<Self> {
        Self::open(args, Purpose::Server, Some(max_query_time)).await
    }

    /// Opens and migrates the database for a command, beside a running server or without one.
    pub async fn attach(args: &DatabaseArgs) -> Result<Self> {
        Self::open(args, Purpose::Command, None).await
    }

    pub fn pool(&self) -> &PgPool {
        &self.pool
    }

    /// Closes the connections, and waits until a Postgres that this process started has stopped.
    pub async fn close(self) {
        if tokio::time::timeout(CLOSE_TIMEOUT, self.pool.close()).await.is_err() {
            tracing::warn!("closing the database while queries are still running");
        }
        drop(self.private);
    }

    async fn open(args: &DatabaseArgs, purpose: Purpose, time_limit: Option<Duration>) -> Result<Self> {
        let (options, private) = if let Some(url) = args.url() {
            anyhow::ensure!(url.starts_with("postgres"), "DATABASE_URL must begin with postgres://");
            (url.parse().context("DATABASE_URL is not a Postgres URL")?, None)
        } else {
            let args = args.clone();
            let private =
                tokio::task::spawn_blocking(move || PrivatePostgres::open(&args, purpose)).await??;
            (private.connect_options(), Some(private))
        };
        let database = Self { pool: connect(options, args.pool_size, time_limit).await?, private };
        match purpose {
            Purpose::Server | Purpose::Command => schema::migrate(&database.pool).await?,
            Purpose::Backup => database.refuse_if_never_served(args).await?,
            Purpose::Restore => {}
        }
        Ok(database)
    }

    /// Any command creates a database where it finds none, and a backup of that would pass for the real one.
    async fn refuse_if_never_served(&self, args: &DatabaseArgs) -> Result<()> {
        if schema::was_served(&mut *self.pool.acquire().await?).await? {
            return Ok(());
        }
        let options = self.pool.connect_options();
        let name = match self.private {
            Some(_) => format!("in {}", args.data_dir()?.display()),
            None => format!(
                "{} on {}",
                options.get_database().unwrap_or(options.get_username()),
                options.get_host()
            ),
        };
        anyhow::bail!("no rapsheet server has ever used the database {name}; {NAME_ANOTHER}")
    }
}

#[derive(clap::Args)]
pub struct CommandArgs {
    #[command(flatten)]
    database: DatabaseArgs,
    /// Work on the data of `serve --demo`
    #[arg(long, global = true, env = "RAPSHEET_DEMO", value_parser = clap::builder::FalseyValueParser::new())]
    demo: bool,
}

impl CommandArgs {
    /// Opens the database, does the work, and closes it whatever the outcome.
    pub fn run(self, purpose: Purpose, work: impl AsyncFnOnce(&PgPool) -> Result<()>) -> Result<()> {
        let notices = tracing_subscriber::fmt().without_time().with_target(false).with_level(false);
        notices.with_ansi(false).with_env_filter("rapsheet=info").with_writer(std::io::stderr).init();
        let args = if self.demo { self.database.for_demo() } else { self.database };
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let database = Database::open(&args, purpose, None).await?;
            let outcome = work(database.pool()).await;
            database.close().await;
            outcome
        })
    }

    /// Who is at the keyboard, for the record of who did what.
    pub fn actor() -> String {
        let own = || User::from_uid(getuid()).ok().flatten().map_or(getuid().to_string(), |user| user.name);
        format!("command line ({})", std::env::var("SUDO_USER").unwrap_or_else(|_| own()))
    }
}
