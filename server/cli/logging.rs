//! Where the long-running commands log.

use std::io::{IsTerminal, stderr};

use anyhow::{Context, Result};
use tracing_subscriber::EnvFilter;

#[derive(clap::Args)]
#[command(next_help_heading = "Logging")]
pub struct LogArgs {
    /// What to log: error, warn, info or debug, or a filter such as info,rapsheet=debug
    #[arg(long, env = "RAPSHEET_LOG_LEVEL", default_value = "info,sqlx=error", value_name = "FILTER")]
    log_level: String,
    /// Log JSON lines instead of text
    #[arg(long, env = "RAPSHEET_LOG_JSON", value_parser = clap::builder::FalseyValueParser::new())]
    log_json: bool,
}

impl LogArgs {
    pub fn start(&self) -> Result<()> {
        let filter = EnvFilter::try_new(&self.log_level).context("--log-level is no filter")?;
        let logger = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(stderr);
        // It would report a closed standard error with `eprintln!`, and so panic.
        let logger = logger.log_internal_errors(false);
        if self.log_json {
            logger.json().flatten_event(true).init();
        } else {
            logger.with_ansi(stderr().is_terminal()).init();
        }
        Ok(())
    }
}
