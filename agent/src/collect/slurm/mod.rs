//! Asks Slurm, through its own commands. Each gets `--local`, or it may list a whole federation.

mod accounting;
mod command;
mod dead_node;
mod hosts;
mod outages;
mod pattern;
mod queue;

use std::path::PathBuf;
use std::sync::OnceLock;

pub use accounting::{runs_ended_between, runs_of};
use anyhow::Context;
pub use dead_node::DeadNodes;
pub use hosts::{HostNames, host_names};
pub use outages::{current_outages, outages_since};
pub use pattern::Symbols;
pub use queue::{ended_jobs, queued_jobs, running_jobs};
use rapsheet_ingest::job::{ClusterName, JobRecord};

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
    let setting = |wanted: &str| {
        let mut settings = text.lines().filter_map(|line| line.split_once('='));
        settings.find(|(name, _)| name.trim() == wanted).map_or("", |(_, value)| value.trim())
    };
    Ok(Config {
        cluster: setting("ClusterName").parse().context("scontrol shows no usable ClusterName")?,
        // As in `slurm(64030)`.
        slurm_uid: setting("SlurmUser").split(['(', ')']).nth(1).and_then(|uid| uid.parse().ok()),
        has_accounting: setting("AccountingStorageType").contains("slurmdbd"),
        controller_log: Some(PathBuf::from(setting("SlurmctldLogFile"))).filter(|path| path.is_absolute()),
    })
}
