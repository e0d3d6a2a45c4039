//! The command line: one file per command.

mod analyze;
mod backup;
mod client_env;
mod collect;
pub mod database;
mod doctor;
pub mod embedded;
mod epilog;
mod exclude;
mod import;
mod link;
mod logging;
mod manual;
mod reanalyze;
mod report;
mod restore;
mod rules;
mod serve;
mod server_env;
mod token;
mod upload;
mod user;
mod why;

use std::path::PathBuf;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
pub use logging::LogArgs;
use rapsheet_ingest::Catalogue;

/// A failure tracker for HPC and AI clusters
#[derive(Parser)]
#[command(name = "rapsheet", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one value in a process")]
enum Command {
    /// Run the API and the dashboard
    Serve(serve::Args),
    /// Diagnose logs, with no server or database
    Analyze(analyze::Args),
    /// Note a finished job for the collector; run this as Slurm's EpilogSlurmctld
    Epilog(epilog::Args),
    /// Send finished jobs and their logs to the server, as a service
    Collect(collect::Args),
    /// Check a site's set-up, and say how to mend what fails
    Doctor(doctor::Args),
    /// Send one job's logs
    Upload(upload::Args),
    /// Load history: accounting records, node events, aliases and old logs
    Import(import::Args),
    /// Write a cluster's weekly report to standard output
    Report(report::Args),
    /// Say why a job of yours ended, and what to do next
    Why(why::Args),
    /// Print a cluster's offenders as a hostlist for `sbatch --exclude`
    Exclude(exclude::Args),
    /// Create, list and revoke API tokens
    Token(token::Args),
    /// Manage the accounts that sign in to the dashboard
    User(user::Args),
    /// Print a one-time sign-in link
    Link(link::Args),
    /// List rules, and check a site's own
    Rules(rules::Args),
    /// Rebuild diagnoses from the stored logs
    Reanalyze(reanalyze::Args),
    /// Write everything that is stored to one file
    Backup(backup::Args),
    /// Load a backup into an empty database
    Restore(restore::Args),
    /// Write the man pages or shell completions
    Manual(manual::Args),
    /// The collector's child, which opens logs as their owner
    #[command(hide = true)]
    ReadLogs,
    /// The collector's child, which looks at running jobs' logs as their owner
    #[command(hide = true)]
    WatchLogs,
}

pub fn run() -> Result<()> {
    let arguments = epilog::arguments();
    let command = client_env::with_defaults(Cli::command(), &arguments)?;
    let matches = command.try_get_matches_from(&arguments).unwrap_or_else(|error| {
        // Not even a mistake on its command line may fail the epilog.
        if arguments.get(1).is_some_and(|command| command == "epilog") {
            let _ = error.print();
            std::process::exit(0);
        }
        error.exit()
    });
    server_env::adopt(&arguments, &matches)?;
    match Cli::from_arg_matches(&matches)?.command {
        Command::Serve(args) => serve::run(args),
        Command::Analyze(args) => analyze::run(args),
        Command::Epilog(args) => epilog::run(args),
        Command::Collect(args) => collect::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Upload(args) => upload::run(args),
        Command::Import(args) => import::run(args),
        Command::Report(args) => report::run(args),
        Command::Why(args) => why::run(args),
        Command::Exclude(args) => exclude::run(args),
        Command::Token(args) => token::run(args),
        Command::User(args) => user::run(args),
        Command::Link(args) => link::run(args),
        Command::Rules(args) => rules::run(args),
        Command::Reanalyze(args) => reanalyze::run(args),
        Command::Backup(args) => backup::run(args),
        Command::Restore(args) => restore::run(args),
        Command::Manual(args) => manual::run(args),
        Command::ReadLogs => rapsheet_agent::collect::reader::serve(),
        Command::WatchLogs => rapsheet_agent::collect::reader::glance::serve(),
    }
}

/// Where a site keeps its own rules.
#[derive(clap::Args, Clone)]
pub struct RuleArgs {
    /// A directory of rule files that add to or override the built-in ones
    #[arg(long, env = "RAPSHEET_RULES_DIR", value_name = "DIR")]
    pub rules_dir: Option<PathBuf>,
}

impl RuleArgs {
    pub fn catalogue(&self) -> Result<Catalogue> {
        Ok(match &self.rules_dir {
            Some(dir) => Catalogue::with_site_rules(dir)?,
            None => Catalogue::builtin(),
        })
    }
}

/// Runs the asynchronous part of a command.
fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Runtime::new()?.block_on(command)
}
