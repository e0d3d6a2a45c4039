use std::fs::File;
use std::io::stdin;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rapsheet_agent::output;
use rapsheet_postgres::Purpose;

use super::database::CommandArgs;
use crate::base::backup::{Reader, restore};

#[derive(clap::Args)]
pub struct Args {
    /// A file from `rapsheet backup`, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    database: CommandArgs,
}

pub fn run(args: Args) -> Result<()> {
    let failed = || format!("cannot restore {}", args.file.display());
    let opened = if args.file == Path::new("-") {
        Reader::open(stdin())
    } else {
        Reader::open(File::open(&args.file).with_context(failed)?)
    };
    let (manifest, archive) = opened.with_context(failed)?;
    args.database.run(Purpose::Restore, async |db| {
        let rows = restore(db, &manifest, archive).await.with_context(failed)?;
        output::note(format_args!(
            "Restored {rows} rows, as they were at {}.",
            manifest.made_at.format("%Y-%m-%d %H:%M UTC")
        ));
        Ok(())
    })
}
