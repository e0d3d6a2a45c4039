use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{CommandFactory, Subcommand};
use clap_complete::Shell;
use rapsheet_agent::output::stdout;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    kind: Kind,
}

#[derive(Subcommand)]
enum Kind {
    /// Write a man page for each command into a directory
    Pages {
        /// Such as /usr/local/share/man/man1
        dir: PathBuf,
    },
    /// Write a shell's completions to standard output
    Completions { shell: Shell },
}

pub fn run(args: Args) -> Result<()> {
    let mut command = super::Cli::command();
    match args.kind {
        Kind::Pages { dir } => fs::create_dir_all(&dir)
            .and_then(|()| clap_mangen::generate_to(command, &dir))
            .with_context(|| format!("cannot write to {}", dir.display())),
        Kind::Completions { shell } => {
            // clap_complete panics when a write fails, as one to a closed pipe does.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command, "rapsheet", &mut script);
            Ok(stdout().write_all(&script)?)
        }
    }
}
