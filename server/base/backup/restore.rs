//! Loads a backup in one transaction, so that a damaged file leaves nothing behind.

use anyhow::{Context, Result, bail, ensure};
use sqlx::{AssertSqlSafe, Executor, PgConnection, PgPool};

use super::archive::{Manifest, Reader};
use super::tables;
use super::tables::Table;
use crate::base::database::schema;

/// A server writes these by merely starting, so their rows do not make a database "in use".
const DISPOSABLE: [&str; 4] = ["reanalysis", "server_address", "sign_in_attempts", "sign_in_links"];

const SEND_SIZE: usize = 256 << 10;

/// Builds the schema that the backup had, fills it, and migrates it. Gives the number of rows.
pub async fn restore(db: &PgPool, manifest: &Manifest, mut archive: Reader) -> Result<u64> {
    let version = schema::check_known(&manifest.migrations)
        .with_context(|| format!("this backup was made by rapsheet {}", manifest.made_by))?;
    let mut tx = db.begin().await?;
    refuse_if_in_use(&mut tx, version).await?;
    schema::migrate_to(&mut tx, version).await?;

    let ours = tables::tables(&mut tx).await?;
    let names: Vec<_> = ours.iter().map(|table| table.name.as_str()).collect();
    let suspensions = tables::suspensions(&mut tx, &names).await?;
    run(&mut tx, format!("truncate {}", names.join(", "))).await?;
    for suspension in &suspensions {
        run(&mut tx, suspension.before.clone()).await?;
    }

    let mut rows = 0;
    for saved in &manifest.tables {
        // Only names from our own catalogue reach SQL, never the file's.
        match ours.iter().find(|table| table.name == saved.name) {
            Some(table) if table == saved => rows += load(&mut tx, table, &mut archive).await?,
            Some(table) => bail!("the backup's table {} has other columns than rapsheet gave it", table.name),
            None => {
                tracing::warn!("leaving out the table {}, which is not rapsheet's", saved.name);
                while archive.read_piece(&mut Vec::new())? {}
            }
        }
    }
    archive.verify()?;

    for suspension in suspensions {
        run(&mut tx, suspension.after).await?;
    }
    for sequence in &manifest.sequences {
        let query = sqlx::query!("select setval(to_regclass($1), $2)", sequence.name, sequence.last_value);
        query.fetch_one(&mut *tx).await?;
    }
    run(&mut tx, format!("analyze {}", names.join(", "))).await?;
    tx.commit().await?;
    schema::migrate(db).await?;
    Ok(rows)
}

async fn refuse_if_in_use(connection: &mut PgConnection, backup_version: i64) -> Result<()> {
    const WAY_OUT: &str = "restore into a new --data-dir or a new database";
    for table in tables::tables(connection).await? {
        if !DISPOSABLE.contains(&table.name.as_str()) {
            // The lock keeps a running server from adding a row that would then be lost.
            run(connection, format!("lock table {}", table.name)).await?;
            let query = AssertSqlSafe(format!("select exists (select from {})", table.name));
            let has_rows: bool = sqlx::query_scalar(query).fetch_one(&mut *connection).await?;
            ensure!(!has_rows, "the database is not empty (see its table {}); {WAY_OUT}", table.name);
        }
    }
    let is_newer = schema::applied(connection).await?.iter().any(|applied| applied.version > backup_version);
    ensure!(!is_newer, "the database already has a later schema than the backup; {WAY_OUT}");
    Ok(())
}

async fn load(connection: &mut PgConnection, table: &Table, archive: &mut Reader) -> Result<u64> {
    let mut copy = connection.copy_in_raw(&format!("copy {table} from stdin (format binary)")).await?;
    let mut rows = Vec::new();
    while archive.read_piece(&mut rows)? {
        if rows.len() >= SEND_SIZE {
            copy.send(std::mem::take(&mut rows)).await?;
        }
    }
    copy.send(rows).await?;
    copy.finish().await.with_context(|| format!("cannot load the table {} from the backup", table.name))
}

async fn run(connection: &mut PgConnection, statement: String) -> sqlx::Result<()> {
    connection.execute(AssertSqlSafe(statement)).await.map(drop)
}
