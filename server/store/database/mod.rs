//! Opens the database: a site's own Postgres, or a private one in the data directory.

mod args;
mod binaries;
mod command;
mod directory;
mod fetch;
mod postmaster;
mod private;
pub mod schema;

use std::time::Duration;

use anyhow::Context;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgPool};

pub use args::DatabaseArgs;
pub use command::CommandArgs;
use private::PrivatePostgres;
pub use private::Purpose;

/// The oldest major version of Postgres that runs our SQL.
const OLDEST_POSTGRES: u32 = 14;

const NAME_ANOTHER: &str = "if the server uses another, name it with --data-dir, --demo or DATABASE_URL";

const SHARED_SESSIONS: &str = "a pooler shares this database's sessions between clients and mixes up their \
    statements; in PgBouncer, give the database pool_mode=session";

/// Short, so that a request gets a quick 503 while the database is away.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(3);

const FIRST_CONNECTION_TIMEOUT: Duration = Duration::from_secs(15);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// A connection that worked this recently is used without a ping, which spares busy servers a
/// round trip; no restart of Postgres is quicker.
const TRUSTED_IDLE: Duration = Duration::from_millis(50);

/// Compiling plans costs our queries more than it saves, and a 2xx must mean "on disk" whatever
/// the site's default is.
const SESSION_SETTINGS: &str = "SET jit = off; SET timezone = 'UTC'; SET client_min_messages = warning;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// An open database. Dropping it stops the private Postgres, if this process started one.
pub struct Database {
    pool: PgPool,
    private: Option<PrivatePostgres>,
}

impl Database {
    /// Opens and migrates the database for a server, of which a data directory admits one.
    pub async fn serve(args: &DatabaseArgs) -> anyhow::Result<Self> {
        Self::open(args, Purpose::Server).await
    }

    /// Opens and migrates the database for a command, beside a running server or without one.
    pub async fn attach(args: &DatabaseArgs) -> anyhow::Result<Self> {
        Self::open(args, Purpose::Command).await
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

    async fn open(args: &DatabaseArgs, purpose: Purpose) -> anyhow::Result<Self> {
        let (options, private) = if let Some(url) = args.url() {
            anyhow::ensure!(url.starts_with("postgres"), "DATABASE_URL must begin with postgres://");
            (url.parse().context("DATABASE_URL is not a Postgres URL")?, None)
        } else {
            let args = args.clone();
            let private =
                tokio::task::spawn_blocking(move || PrivatePostgres::open(&args, purpose)).await??;
            (private.connect_options(), Some(private))
        };
        let database = Self { pool: connect(options, args.pool_size).await?, private };
        match purpose {
            Purpose::Server | Purpose::Command => schema::migrate(&database.pool).await?,
            Purpose::Backup => database.refuse_if_never_served(args).await?,
            Purpose::Restore => {}
        }
        Ok(database)
    }

    /// Any command creates a database where it finds none, and a backup of that would pass for the real one.
    async fn refuse_if_never_served(&self, args: &DatabaseArgs) -> anyhow::Result<()> {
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

/// A transaction for work that may take longer than a request should.
pub async fn begin_without_time_limit(db: &PgPool) -> sqlx::Result<sqlx::PgTransaction<'static>> {
    db.begin_with("begin; set local statement_timeout = 0").await
}

/// The same, seeing the database as it is at its first query.
pub async fn begin_snapshot(db: &PgPool) -> sqlx::Result<sqlx::PgTransaction<'static>> {
    db.begin_with("begin isolation level repeatable read; set local statement_timeout = 0").await
}

async fn connect(options: PgConnectOptions, pool_size: u32) -> anyhow::Result<PgPool> {
    // PgBouncer refuses a client that sends `extra_float_digits`, and Postgres's default loses no digit.
    let options = options.application_name("rapsheet").extra_float_digits(None).disable_statement_logging();
    let checked = tokio::time::timeout(FIRST_CONNECTION_TIMEOUT, check(&options)).await;
    checked.context("Postgres does not answer")?.map_err(|error| {
        let code = error.downcast_ref().and_then(sqlx::Error::as_database_error).and_then(|it| it.code());
        // A prepared statement is missing, or is there twice.
        if matches!(code.as_deref(), Some("26000" | "42P05")) {
            error.context(SHARED_SESSIONS)
        } else {
            error
        }
    })?;

    Ok(PgPoolOptions::new()
        .max_connections(pool_size)
        .acquire_timeout(ACQUIRE_TIMEOUT)
        .test_before_acquire(false)
        .before_acquire(|connection, state| {
            Box::pin(async move { Ok(state.idle_for < TRUSTED_IDLE || connection.ping().await.is_ok()) })
        })
        .after_connect(|connection, _| {
            Box::pin(async move { sqlx::Executor::execute(connection, SESSION_SETTINGS).await.map(drop) })
        })
        .connect_lazy_with(options))
}

/// A pool would report only that it timed out; plain connections tell why. The second takes over the
/// first's session if a pooler lets it, which shows now what would otherwise fail requests at random.
async fn check(options: &PgConnectOptions) -> anyhow::Result<()> {
    let connect = async || options.connect().await.context("cannot connect to Postgres");
    let (mut first, mut second) = (connect().await?, connect().await?);
    schema::check_server(&mut first).await?;
    let mut tx = second.begin().await?;
    schema::check_server(&mut tx).await?;
    schema::check_server(&mut first).await?;
    tx.rollback().await?;
    first.close().await?;
    Ok(second.close().await?)
}
