//! Runs from `sacct`.

use std::sync::OnceLock;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use nix::unistd::{Uid, User};
use rapsheet_ingest::job::{ClusterName, JobId};
use rapsheet_ingest::records::{self, Options, Record};

use super::command::{Delimiter, Row};
use super::{Listed, command};
use crate::collect::ending::Launch;

/// The columns that Slurm alone fills, which the reader of `sacct -P` text can be trusted with.
const FACTS: [&str; 13] = [
    "JobID",
    "JobIDRaw",
    "User",
    "State",
    "ExitCode",
    "Start",
    "End",
    "NNodes",
    "NTasks",
    "AllocCPUS",
    "AllocTRES",
    "NodeList",
    "FailedNode",
];
const LAUNCH: [&str; 10] =
    ["UID", "GID", "Partition", "Account", "JobName", "WorkDir", "StdOut", "StdErr", "Restarts", "SLUID"];
const ENDED_STATES: &str = "--state=BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,TO";

/// Every run of these jobs, with its steps.
pub fn runs_of<'a>(
    cluster: &ClusterName,
    jobs: impl Iterator<Item = &'a JobId>,
) -> anyhow::Result<Vec<Listed>> {
    list(cluster, &[&format!("--jobs={}", jobs.unique().join(","))])
}

/// The runs that ended in a span, without their steps.
pub fn runs_ended_between(
    cluster: &ClusterName,
    from: DateTime<Utc>,
    to: DateTime<Utc>,
) -> anyhow::Result<Vec<Listed>> {
    let (start, end) =
        (from.format("--starttime=%FT%T").to_string(), to.format("--endtime=%FT%T").to_string());
    list(cluster, &["--allocations", ENDED_STATES, &start, &end])
}

fn list(cluster: &ClusterName, filter: &[&str]) -> anyhow::Result<Vec<Listed>> {
    let (columns, delimiter) = (columns()?, Delimiter::random()?);
    let layout = [format!("--delimiter={}", delimiter.as_str()), format!("--format={}", columns.join(","))];
    let fixed = [
        "--local",
        "--allusers",
        "--duplicates",
        "--noheader",
        "--noconvert",
        "--parsable",
        &layout[0],
        &layout[1],
    ];
    let output = command::output("sacct", &[&fixed, filter].concat())?;
    parse(cluster, &delimiter.rows(&output, columns))
}

/// The wanted columns that this version of Slurm has.
fn columns() -> anyhow::Result<&'static [&'static str]> {
    static COLUMNS: OnceLock<Vec<&str>> = OnceLock::new();
    if let Some(columns) = COLUMNS.get() {
        return Ok(columns);
    }
    let help = String::from_utf8(command::output("sacct", &["--helpformat"])?)?;
    let offered = |column: &&str| help.split_whitespace().any(|name| name.eq_ignore_ascii_case(column));
    Ok(COLUMNS.get_or_init(|| FACTS.into_iter().chain(LAUNCH).filter(offered).collect()))
}

fn parse(cluster: &ClusterName, rows: &[Row<'_>]) -> anyhow::Result<Vec<Listed>> {
    let lines = rows.iter().map(|row| FACTS.map(|column| row.text(column).unwrap_or_default()).join("|"));
    let table = [FACTS.join("|")].into_iter().chain(lines).join("\n");
    let mut runs = Vec::new();
    for parsed in records::read(table.as_bytes(), &Options::new(cluster.clone(), chrono_tz::UTC))? {
        match parsed {
            Ok(records::Row { record: Record::Job(mut record), line, .. })
                if record.job_id.step().is_none() =>
            {
                // Lines count from 1, and the first is the header.
                let row = &rows[usize::try_from(line)? - 2];
                if is_placeholder(row) {
                    continue;
                }
                record.name = row.text("JobName");
                record.partition = row.text("Partition");
                record.account = row.text("Account");
                record.cancelled_by = record.cancelled_by.map(|who| user_name(&who).unwrap_or(who));
                runs.push(Listed { record: *record, launch: launch(row) });
            }
            Ok(_) => {}
            Err(bad) => tracing::warn!("skipped a row of sacct: {}", bad.reason),
        }
    }
    Ok(runs)
}

/// Until the record of a short job's start reaches it, slurmdbd lists the job as root's, under this name
/// and with one step's nodes.
fn is_placeholder(row: &Row<'_>) -> bool {
    row.parse("UID") == Some(0) && row.text("JobName").is_some_and(|name| name == "allocation")
}

fn user_name(uid: &str) -> Option<String> {
    Some(User::from_uid(Uid::from_raw(uid.parse().ok()?)).ok()??.name)
}

fn launch(row: &Row<'_>) -> Launch {
    Launch {
        uid: row.parse("UID"),
        gid: row.parse("GID"),
        name: row.raw("JobName").unwrap_or_default(),
        work_dir: row.raw("WorkDir").unwrap_or_default(),
        stdout: row.raw("StdOut"),
        stderr: row.raw("StdErr"),
        restart_count: row.parse("Restarts").unwrap_or_default(),
        sluid: row.text("SLUID"),
        ..Launch::default()
    }
}
