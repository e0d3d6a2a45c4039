use std::fs::File;
use std::io::{IsTerminal, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use rapsheet_agent::output;
use rapsheet_postgres::Purpose;
use sqlx::PgPool;

use super::database::CommandArgs;
use crate::base::backup;

#[derive(clap::Args)]
pub struct Args {
    /// The file to write, or - for standard output
    file: PathBuf,
    /// Replace the file if it exists, once the new backup is whole
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    database: CommandArgs,
}

pub fn run(args: Args) -> Result<()> {
    let Args { file, overwrite, database } = args;
    if file == Path::new("-") {
        ensure!(!stdout().is_terminal(), "a backup is not text: name a file, or redirect standard output");
        return database.run(Purpose::Backup, async |db| backup::write(db, stdout().lock()).await);
    }
    if let Ok(existing) = file.metadata() {
        ensure!(existing.is_file(), "{} is not a plain file; name one, or - for a pipe", file.display());
        ensure!(overwrite, "{} exists; choose another name, or give --overwrite", file.display());
    }
    database.run(Purpose::Backup, async |db| {
        write_file(db, &file).await.with_context(|| format!("cannot back up to {}", file.display()))
    })
}

/// The file gets its name only when it is whole and on disk, and only its owner can read it.
async fn write_file(db: &PgPool, path: &Path) -> Result<()> {
    let absolute = std::path::absolute(path)?;
    let directory = absolute.parent().context("it has no directory")?;
    let unfinished =
        tempfile::Builder::new().prefix("rapsheet-").suffix(".partial").tempfile_in(directory)?;
    backup::write(db, unfinished.as_file()).await?;
    unfinished.as_file().sync_all()?;
    let size = unfinished.persist(path)?.metadata()?.len();
    File::open(directory)?.sync_all()?;
    output::note(format_args!("Wrote {} to {}.", ByteSize(size), path.display()));
    Ok(())
}
