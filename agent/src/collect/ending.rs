//! The end of one run, as the epilog or a sweep reports it.

use std::ffi::OsString;

use anyhow::Context;
use chrono::{DateTime, SubsecRound, Utc};
use rapsheet_ingest::job::{ClusterName, JobRecord};
use serde::{Deserialize, Serialize};

use super::variables::{Variables, exit_code_of};

/// A spool entry: what it takes to find a run's facts and logs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ending {
    pub ended_at: DateTime<Utc>,
    /// The facts known so far. They stand in for Slurm's own once Slurm has forgotten the job.
    pub record: JobRecord,
    pub launch: Launch,
    /// Found by asking Slurm, and not told by the epilog.
    #[serde(default)]
    pub is_listed: bool,
}

/// How a job was submitted, as far as that decides where its logs are. Paths and names are the
/// user's, and need not be UTF-8.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub name: OsString,
    pub work_dir: OsString,
    /// A filename pattern, if the job has one.
    pub stdout: Option<OsString>,
    pub stderr: Option<OsString>,
    /// The node that ran the script, as Slurm names it.
    pub batch_host: Option<String>,
    /// Started by `srun` or `salloc`, with no batch script.
    pub interactive: bool,
    pub restart_count: u32,
    pub sluid: Option<String>,
}

impl Ending {
    /// Reads the environment that slurmctld gives to `EpilogSlurmctld`.
    pub fn from_epilog(variables: &Variables, now: DateTime<Utc>) -> anyhow::Result<Self> {
        let cluster: ClusterName =
            variables.parse("SLURM_CLUSTER_NAME").context("SLURM_CLUSTER_NAME holds no cluster name")?;
        let mut record = variables.slurm_record(cluster).context("SLURM_JOB_ID holds no job id")?;
        // The next run of an expedited job may start within a second of this one's end, and before `now`.
        let end = variables.parse("SLURM_JOB_END_TIME").and_then(|end| DateTime::from_timestamp(end, 0));
        let end = end.filter(|&end| end <= now && record.started_at.is_some_and(|start| start <= end));
        record.ended_at = end.or(Some(now.trunc_subsecs(0)));
        record.exit_code = variables.parse("SLURM_JOB_EXIT_CODE").map(exit_code_of);
        let launch = Launch {
            uid: variables.parse("SLURM_JOB_UID"),
            gid: variables.parse("SLURM_JOB_GID"),
            name: variables.raw("SLURM_JOB_NAME").unwrap_or_default(),
            work_dir: variables.raw("SLURM_JOB_WORK_DIR").unwrap_or_default(),
            stdout: variables.raw("SLURM_JOB_STDOUT"),
            stderr: variables.raw("SLURM_JOB_STDERR"),
            restart_count: variables.parse("SLURM_JOB_RESTART_COUNT").unwrap_or_default(),
            sluid: variables.text("SLURM_JOB_SLUID"),
            ..Launch::default()
        };
        Ok(Self { ended_at: now, record, launch, is_listed: false })
    }
}

/// Whether the record is of a heterogeneous job's later component, which has no log of its own.
pub fn is_later_component(record: &JobRecord) -> bool {
    het_offset(record).is_some_and(|offset| offset != "0")
}

/// The `1` of `25+1`.
pub fn het_offset(record: &JobRecord) -> Option<&str> {
    Some(record.job_alias.as_ref()?.job().split_once('+')?.1)
}
