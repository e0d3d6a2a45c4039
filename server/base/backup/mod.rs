//! Backup and restore, with no need of `pg_dump` or of a superuser.
//!
//! Tables are found in Postgres's catalogue, so a migration that adds one needs no change here.

mod archive;
mod restore;
mod tables;

use std::io::Write;

use anyhow::Result;
use archive::Manifest;
pub use archive::Reader;
use chrono::Utc;
use futures_util::TryStreamExt;
pub use restore::restore;
use sqlx::PgPool;

use super::database::schema;

/// Writes one consistent moment of the database, while uploads go on.
pub async fn write(db: &PgPool, out: impl Write) -> Result<()> {
    let mut tx = db.begin_with("begin isolation level repeatable read, read only").await?;
    let manifest = Manifest {
        made_at: Utc::now(),
        made_by: env!("CARGO_PKG_VERSION").into(),
        migrations: schema::applied(&mut tx).await?,
        tables: tables::tables(&mut tx).await?,
        sequences: tables::sequences(&mut tx).await?,
    };

    let mut archive = archive::Writer::begin(out, &manifest)?;
    for table in &manifest.tables {
        let mut rows = tx.copy_out_raw(&format!("copy {table} to stdout (format binary)")).await?;
        while let Some(piece) = rows.try_next().await? {
            archive.add(&piece)?;
        }
        archive.end_table()?;
    }
    archive.finish()?;
    Ok(tx.commit().await?)
}
