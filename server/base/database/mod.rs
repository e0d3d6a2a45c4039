//! The pool of connections to Postgres.

pub mod schema;

use std::time::Duration;

use anyhow::Context;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, PgPool};

const SHARED_SESSIONS: &str = "a pooler shares this database's sessions between clients and mixes up their \
    statements; in PgBouncer, give the database pool_mode=session";

/// Short, so that a request gets a quick 503 while the database is away.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(3);

const FIRST_CONNECTION_TIMEOUT: Duration = Duration::from_secs(15);

/// A connection that worked this recently is used without a ping, which spares busy servers a
/// round trip; no restart of Postgres is quicker.
const TRUSTED_IDLE: Duration = Duration::from_millis(50);

/// Compiling plans costs our queries more than it saves, and a 2xx must mean "on disk" whatever
/// the site's default is.
const SESSION_SETTINGS: &str = "SET jit = off; SET timezone = 'UTC'; SET client_min_messages = warning;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// A transaction for work that may take longer than a request should.
pub async fn begin_without_time_limit(db: &PgPool) -> sqlx::Result<sqlx::PgTransaction<'static>> {
    db.begin_with("begin; set local statement_timeout = 0").await
}

/// The same, seeing the database as it is at its first query.
pub async fn begin_snapshot(db: &PgPool) -> sqlx::Result<sqlx::PgTransaction<'static>> {
    db.begin_with("begin isolation level repeatable read; set local statement_timeout = 0").await
}

/// Postgres cancels a statement that takes longer than `time_limit`, whatever the site's own default is.
pub async fn connect(
    options: PgConnectOptions,
    pool_size: u32,
    time_limit: Option<Duration>,
) -> anyhow::Result<PgPool> {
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
        .after_connect(move |connection, _| {
            let milliseconds = time_limit.unwrap_or_default().as_millis();
            let settings =
                AssertSqlSafe(format!("SET statement_timeout = {milliseconds}; {SESSION_SETTINGS}"));
            Box::pin(async move { sqlx::Executor::execute(connection, settings).await.map(drop) })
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

pub async fn ping(db: &PgPool) -> sqlx::Result<()> {
    sqlx::query_scalar!("select 1 as one").fetch_one(db).await?;
    Ok(())
}
