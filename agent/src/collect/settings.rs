use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use rapsheet_ingest::job::ClusterName;

use super::spool::DEFAULT_SPOOL;

pub const DEFAULT_CUT_SIZE: &str = "64MiB";

/// What a site can set of the collector.
#[derive(Debug, Clone, clap::Args)]
pub struct Settings {
    /// Where jobs wait to be sent, on a local disk; the epilog writes there too
    #[arg(long, env = "RAPSHEET_SPOOL", value_name = "DIR", default_value = DEFAULT_SPOOL)]
    pub spool: PathBuf,

    /// The cluster's name in rapsheet [default: Slurm's ClusterName]
    #[arg(long, env = "RAPSHEET_CLUSTER", value_name = "NAME")]
    pub cluster: Option<ClusterName>,

    /// Also take these files under a job's working directory, if they changed during the run
    #[arg(long = "glob", env = "RAPSHEET_GLOB", value_name = "GLOB,...", value_delimiter = ',')]
    #[arg(value_parser = parse_glob)]
    pub globs: Vec<String>,

    /// Cut a longer log down to its head, its tail and the lines that its diagnosis needs
    #[arg(long, env = "RAPSHEET_CUT_SIZE", value_name = "SIZE", default_value = DEFAULT_CUT_SIZE)]
    pub cut_size: ByteSize,

    /// Take no logs while the spool's disk has less free than this
    #[arg(long, env = "RAPSHEET_MIN_FREE", value_name = "SIZE", default_value = "1GiB")]
    pub min_free: ByteSize,

    /// How long a job's logs get to settle; Slurm is asked about ended jobs at most this often
    #[arg(long, env = "RAPSHEET_SETTLE", value_name = "TIME", default_value = "5s")]
    #[arg(value_parser = humantime::parse_duration)]
    pub settle: Duration,

    /// How long a file system may stay silent before a job's logs are given up
    #[arg(long, env = "RAPSHEET_READ_TIMEOUT", value_name = "TIME", default_value = "30s")]
    #[arg(value_parser = humantime::parse_duration)]
    pub read_timeout: Duration,

    /// How often to look for missed jobs, drains and returns
    #[arg(long, env = "RAPSHEET_SWEEP_INTERVAL", value_name = "TIME", default_value = "2m")]
    #[arg(value_parser = humantime::parse_duration)]
    pub sweep_interval: Duration,

    /// How often to ask for jobs that have just ended, where no epilog tells of them
    #[arg(long, env = "RAPSHEET_POLL_INTERVAL", value_name = "TIME", default_value = "10s")]
    #[arg(value_parser = humantime::parse_duration)]
    pub poll_interval: Duration,

    /// Follow these files of the nodes' syslog, such as /var/log/hosts/*.log
    #[arg(long, env = "RAPSHEET_SYSLOG", value_name = "GLOB,...", value_delimiter = ',')]
    #[arg(value_parser = parse_syslog)]
    pub syslog: Vec<String>,

    /// Follow the journal in this directory, such as /var/log/journal/remote
    #[arg(long, env = "RAPSHEET_JOURNAL", value_name = "DIR")]
    pub journal: Option<PathBuf>,

    /// Believe the tag `kernel:` in syslog lines that show no facility. Only for files that users
    /// cannot write to with `logger -t kernel`
    #[arg(long, env = "RAPSHEET_TRUST_KERNEL_TAG", value_parser = clap::builder::FalseyValueParser::new())]
    pub trust_kernel_tag: bool,

    /// Collect no jobs: for a log host that is not Slurm's controller
    #[arg(long, env = "RAPSHEET_ONLY_NODE_LOGS", value_parser = clap::builder::FalseyValueParser::new())]
    pub only_node_logs: bool,

    /// How often to look at the logs of running jobs; 0s for never
    #[arg(long, env = "RAPSHEET_WATCH_INTERVAL", value_name = "TIME", default_value = "1m")]
    #[arg(value_parser = humantime::parse_duration)]
    pub watch_interval: Duration,

    /// The least silence after which a job that wrote steadily has stalled
    #[arg(long, env = "RAPSHEET_STALL_AFTER", value_name = "TIME", default_value = "15m")]
    #[arg(value_parser = humantime::parse_duration)]
    pub stall_after: Duration,
}

fn parse_syslog(text: &str) -> Result<String, String> {
    let whole = std::path::absolute(text.trim()).map_err(|error| error.to_string())?;
    let whole = if whole.is_dir() { whole.join("**/*") } else { whole }.display().to_string();
    glob::Pattern::new(&whole).map_err(|error| error.to_string())?;
    Ok(whole)
}

fn parse_glob(text: &str) -> Result<String, String> {
    let text = text.trim().trim_start_matches("./");
    if text.starts_with('/') || text.split('/').any(|part| part == "..") {
        return Err("a glob must stay under the job's working directory".to_owned());
    }
    glob::Pattern::new(text).map(|_| text.to_owned()).map_err(|error| error.to_string())
}
