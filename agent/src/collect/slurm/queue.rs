//! Jobs from `squeue`, which remembers each for `MinJobAge` after its end, and only its newest run.

use std::path::Path;

use chrono::DateTime;
use itertools::Itertools;
use rapsheet_ingest::job::{ClusterName, JobId, JobRecord, JobState};
use rapsheet_ingest::records::Tres;

use super::command::{Delimiter, Row};
use super::{Listed, command};
use crate::collect::ending::Launch;
use crate::collect::variables::exit_code_of;

const COLUMNS: [&str; 21] = [
    "JobID",
    "JobArrayID",
    "UserName",
    "UserID",
    "GroupID",
    "State",
    "StartTime",
    "EndTime",
    "NodeList",
    "NumTasks",
    "exit_code",
    "Partition",
    "BatchHost",
    "BatchFlag",
    "RestartCnt",
    "STDOUT",
    "STDERR",
    "WorkDir",
    "Name",
    "Account",
    "tres-alloc",
];
const ENDED_STATES: &str = "BF,CA,CD,DL,F,NF,OOM,PR,TO";
/// Slurm's "no value" and "infinite" are the two largest.
const LARGEST_NUMBER: u32 = u32::MAX - 2;

/// Those of the jobs that the controller still knows.
pub fn queued_jobs<'a>(
    cluster: &ClusterName,
    jobs: impl Iterator<Item = &'a JobId>,
) -> anyhow::Result<Vec<Listed>> {
    match list(cluster, &["--states=all", &format!("--jobs={}", jobs.unique().join(","))]) {
        // Asked for one job alone, squeue fails if it is forgotten.
        Err(error) if error.to_string().contains("Invalid job id") => Ok(Vec::new()),
        listed => listed,
    }
}

pub fn ended_jobs(cluster: &ClusterName) -> anyhow::Result<Vec<Listed>> {
    list(cluster, &[&format!("--states={ENDED_STATES}")])
}

/// Those that run, and those that the controller remembers to have ended.
pub fn started_jobs(cluster: &ClusterName) -> anyhow::Result<Vec<Listed>> {
    list(cluster, &[&format!("--states=R,S,CG,{ENDED_STATES}")])
}

pub fn running_jobs(cluster: &ClusterName) -> anyhow::Result<Vec<Listed>> {
    list(cluster, &["--states=R"])
}

fn list(cluster: &ClusterName, filter: &[&str]) -> anyhow::Result<Vec<Listed>> {
    let delimiter = Delimiter::random()?;
    let format = COLUMNS.iter().map(|column| format!("{column}:{}", delimiter.as_str())).join(",");
    let output = command::output(
        "squeue",
        &[&["--local", "--all", "--noheader", "--Format", &format], filter].concat(),
    )?;
    Ok(delimiter.rows(&output, &COLUMNS).iter().filter_map(|row| parse(cluster, row)).collect())
}

fn parse(cluster: &ClusterName, row: &Row<'_>) -> Option<Listed> {
    let time = |column| DateTime::from_timestamp(row.parse(column)?, 0);
    let number = |column| row.parse(column).filter(|&number: &u32| number <= LARGEST_NUMBER);
    let job_id: JobId = row.parse("JobID")?;
    let work_dir = row.raw("WorkDir").unwrap_or_default();
    // For a job with no pattern squeue makes this name up, wrongly so for an array's task.
    let made_up = Path::new(&work_dir).join(format!("slurm-{job_id}.out"));
    let pattern = |column| row.raw(column).filter(|path| *path != made_up);
    let launch = Launch {
        uid: row.parse("UserID"),
        gid: row.parse("GroupID"),
        name: row.raw("Name").unwrap_or_default(),
        stdout: pattern("STDOUT"),
        stderr: pattern("STDERR"),
        work_dir,
        batch_host: row.text("BatchHost").filter(|host| host != "n/a"),
        interactive: number("BatchFlag") == Some(0),
        restart_count: number("RestartCnt").unwrap_or_default(),
        sluid: None,
    };
    let state = row.parse("State");
    let Tres { cpus, gpus } = Tres::parse(&row.text("tres-alloc").unwrap_or_default());
    let record = JobRecord {
        job_alias: row.parse("JobArrayID").filter(|alias| *alias != job_id),
        user: row.text("UserName"),
        name: row.text("Name"),
        partition: row.text("Partition"),
        nodes: row.parse("NodeList"),
        never_started: row.raw("NodeList").is_none() && state.is_some_and(JobState::is_failure),
        task_count: number("NumTasks").filter(|&count| count > 0),
        account: row.text("Account"),
        cpus,
        gpus,
        started_at: time("StartTime"),
        ended_at: time("EndTime"),
        state,
        // A job that lost its node has a made-up status.
        exit_code: if state == Some(JobState::NodeFail) { None } else { exit_code(row) },
        ..JobRecord::new(cluster.clone(), job_id)
    };
    Some(Listed { record, launch })
}

/// `code:signal` from Slurm 23.02 on, and before that a `wait` status.
fn exit_code(row: &Row<'_>) -> Option<i32> {
    let text = row.text("exit_code")?;
    let status = match text.split_once(':') {
        Some((code, signal)) => u16::from_be_bytes([code.parse().ok()?, signal.parse().ok()?]).into(),
        None => text.parse().ok()?,
    };
    (status <= LARGEST_NUMBER).then(|| exit_code_of(status))
}
