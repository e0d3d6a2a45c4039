//! The limits on what a client may send, and on the work that it may cause.

use std::time::Duration;

use bytesize::ByteSize;
use rapsheet_ingest::nodes::Hostlist;

#[derive(clap::Parser, Clone)]
#[command(next_help_heading = "Limits", about = None, long_about = None)]
pub struct Limits {
    /// The largest log, or body of NDJSON, after decompression
    #[arg(long, env = "RAPSHEET_MAX_LOG_SIZE", default_value = "4GiB", value_name = "SIZE")]
    pub max_log_size: ByteSize,
    /// The largest JSON record, form or pasted text
    #[arg(long, env = "RAPSHEET_MAX_RECORD_SIZE", default_value = "4MiB", value_name = "SIZE")]
    pub max_record_size: ByteSize,
    /// The most hosts in one hostlist
    #[arg(long, env = "RAPSHEET_MAX_HOSTS", default_value_t = 200_000, value_name = "N")]
    pub max_hosts: usize,
    /// The most uploads in progress at once; more get 429
    #[arg(long, env = "RAPSHEET_MAX_UPLOADS", default_value_t = 128, value_name = "N")]
    pub max_uploads: u16,
    /// The longest that one body may take to arrive
    #[arg(long, env = "RAPSHEET_MAX_BODY_TIME", default_value = "1h", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
    pub max_body_time: Duration,
    /// The longest that a client may send nothing in the middle of a request
    #[arg(long, env = "RAPSHEET_MAX_STALL", default_value = "30s", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
    pub max_stall: Duration,
    /// The longest that one query of a request may take; past it, the request gets 503
    #[arg(long, env = "RAPSHEET_MAX_QUERY_TIME", default_value = "30s", value_name = "TIME")]
    #[arg(value_parser = query_time)]
    pub max_query_time: Duration,
}

fn query_time(text: &str) -> anyhow::Result<Duration> {
    let time = humantime::parse_duration(text)?;
    anyhow::ensure!(
        (Duration::from_secs(1)..=Duration::from_secs(86_400)).contains(&time),
        "it is from 1s to 24h"
    );
    Ok(time)
}

impl Default for Limits {
    /// For a command that takes no uploads.
    fn default() -> Self {
        clap::Parser::parse_from(["rapsheet"])
    }
}

impl Limits {
    /// Says why a hostlist is too long to expand, if it is.
    pub fn check_hosts(&self, hostlist: &Hostlist) -> Result<(), String> {
        if hostlist.len() <= self.max_hosts {
            return Ok(());
        }
        Err(format!("the hostlist names more than the limit of {} hosts (--max-hosts)", self.max_hosts))
    }
}
