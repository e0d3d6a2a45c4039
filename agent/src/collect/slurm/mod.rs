//! Asks Slurm, through its own commands. Each gets `--local`, or it may list a whole federation.

mod accounting;
mod command;
mod dead_node;
mod hosts;
mod outages;
mod pattern;
mod queue;
mod sizes;

use std::path::PathBuf;
use std::sync::OnceLock;

pub use accounting::{runs_ended_between, runs_of};
use anyhow::Context;
use chrono::{DateTime, Utc};
pub use dead_node::DeadNodes;
pub use hosts::{HostNames, host_names};
pub use outages::{current_outages, outages_since};
pub use pattern::Symbols;
pub use queue::{ended_jobs, queued_jobs, running_jobs, started_jobs};
use rapsheet_ingest::job::{ClusterName, JobRecord};
pub use sizes::node_sizes;

use super::ending::Launch;

/// One run, as `sacct` or `squeue` lists it.
#[derive(Debug, Clone)]
pub struct Listed {
    pub record: JobRecord,
    pub launch: Launch,
}

/// What matters of `scontrol show config`.
#[derive(Debug, PartialEq)]
pub struct Config {
    pub cluster: ClusterName,
    pub slurm_uid: Option<u32>,
    pub has_accounting: bool,
    pub controller_log: Option<PathBuf>,
    /// The programs of `EpilogSlurmctld`.
    pub controller_epilogs: Vec<PathBuf>,
    /// The programs of `Epilog`.
    pub node_epilogs: Vec<PathBuf>,
}

/// The configuration, asked for until the controller has answered once.
pub fn config() -> anyhow::Result<&'static Config> {
    static CONFIG: OnceLock<Config> = OnceLock::new();
    if let Some(config) = CONFIG.get() {
        return Ok(config);
    }
    let config = parse_config(&String::from_utf8_lossy(&command::output("scontrol", &["show", "config"])?))?;
    Ok(CONFIG.get_or_init(|| config))
}

fn parse_config(text: &str) -> anyhow::Result<Config> {
    // From Slurm 24.05 on, a setting that may be repeated shows as `Epilog[0]`.
    let values = |wanted: &'static str| {
        let settings = text.lines().filter_map(|line| line.split_once('='));
        let named = settings.filter(move |(name, _)| name.trim().split('[').next() == Some(wanted));
        named.map(|(_, value)| value.trim())
    };
    let setting = |wanted| values(wanted).next().unwrap_or_default();
    let paths = |wanted| values(wanted).map(PathBuf::from).filter(|path| path.is_absolute());
    Ok(Config {
        cluster: setting("ClusterName").parse().context("scontrol shows no usable ClusterName")?,
        // As in `slurm(64030)`.
        slurm_uid: setting("SlurmUser").split(['(', ')']).nth(1).and_then(|uid| uid.parse().ok()),
        has_accounting: setting("AccountingStorageType").contains("slurmdbd"),
        controller_log: paths("SlurmctldLogFile").next(),
        controller_epilogs: paths("EpilogSlurmctld").collect(),
        node_epilogs: paths("Epilog").collect(),
    })
}

/// The time by the controller's clock.
pub fn controller_time() -> anyhow::Result<DateTime<Utc>> {
    // It starts with `sdiag output at Mon Mar 02 10:00:00 2026 (1772445600)`.
    let output = command::output("sdiag", &[])?;
    let seconds = String::from_utf8_lossy(&output).split(['(', ')']).nth(1).and_then(|it| it.parse().ok());
    seconds.and_then(|seconds| DateTime::from_timestamp(seconds, 0)).context("sdiag shows no time")
}
