//! Brings a database to the schema of this build, or says why it cannot.

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use sqlx::migrate::Migrator;
use sqlx::{FromRow, PgConnection, PgPool};

/// The oldest major version of Postgres that runs our SQL.
const OLDEST_POSTGRES: u32 = 14;

/// sqlx's own lock belongs to a session, which may outlast its client behind a pooler.
static MIGRATOR: Migrator = {
    let mut migrator = sqlx::migrate!();
    migrator.locking = false;
    migrator
};

/// A migration that a database has had.
#[derive(Serialize, Deserialize, FromRow)]
pub struct Migration {
    pub version: i64,
    checksum: String,
}

pub(super) async fn check_server(connection: &mut PgConnection) -> anyhow::Result<()> {
    let query = sqlx::query!(
        r#"select current_setting('server_version_num')::int / 10000 as "major!",
                  current_setting('server_encoding') as "encoding!""#
    );
    let (major, encoding) = query.map(|server| (server.major, server.encoding)).fetch_one(connection).await?;
    ensure!(
        major.unsigned_abs() >= OLDEST_POSTGRES,
        "this is Postgres {major}; rapsheet needs {OLDEST_POSTGRES} or later"
    );
    ensure!(encoding == "UTF8", "the database's encoding is {encoding}; create it with ENCODING 'UTF8'");
    Ok(())
}

/// Applies all the missing migrations, or none. Of several servers, the first does it.
pub async fn migrate(pool: &PgPool) -> anyhow::Result<()> {
    let mut tx = super::begin_without_time_limit(pool).await?;
    migrate_to(&mut tx, i64::MAX).await?;
    Ok(tx.commit().await?)
}

pub async fn migrate_to(tx: &mut PgConnection, version: i64) -> anyhow::Result<()> {
    sqlx::query!("select pg_advisory_xact_lock(hashtext('migrations'))").execute(&mut *tx).await?;
    check_known(&applied(tx).await?).context("cannot use this database")?;
    MIGRATOR.run_to(version, tx).await.context("cannot migrate the database")
}

/// Oldest first; none in a database that rapsheet has never used.
pub async fn applied(connection: &mut PgConnection) -> sqlx::Result<Vec<Migration>> {
    let is_new = sqlx::query_scalar!(r#"select to_regclass('_sqlx_migrations') is null as "is_new!""#);
    if is_new.fetch_one(&mut *connection).await? {
        return Ok(Vec::new());
    }
    // Unchecked, since the table is sqlx's and no migration makes it.
    let query = "select version, encode(checksum, 'hex') as checksum from _sqlx_migrations order by version";
    sqlx::query_as(query).fetch_all(connection).await
}

/// Every server notes its address when it starts, and a restore brings the note along.
pub async fn was_served(connection: &mut PgConnection) -> sqlx::Result<bool> {
    if applied(connection).await?.is_empty() {
        return Ok(false);
    }
    sqlx::query_scalar!(r#"select exists (select from server_address) as "exists!""#)
        .fetch_one(connection)
        .await
}

/// Gives the last of these migrations, if this build has every one of them, unchanged.
pub fn check_known(migrations: &[Migration]) -> anyhow::Result<i64> {
    for Migration { version, checksum } in migrations {
        let Some(ours) = MIGRATOR.iter().find(|ours| ours.version == *version) else {
            bail!(
                "it has a newer schema (version {version}) than rapsheet {} knows; upgrade rapsheet",
                env!("CARGO_PKG_VERSION")
            );
        };
        ensure!(
            hex::encode(&ours.checksum) == *checksum,
            "its migration {version} differs from the one in this build of rapsheet"
        );
    }
    Ok(migrations.last().map_or(0, |last| last.version))
}
