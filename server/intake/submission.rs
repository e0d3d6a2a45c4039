//! A record that has passed every check that needs no database.

use chrono::{DateTime, Datelike, Utc};
use rapsheet_ingest::job::{ClusterName, JobRecord};
use rapsheet_ingest::nodes::NodeName;
use rapsheet_ingest::receipt::LineError;

use super::scanned::ScannedLog;
use crate::base::error::{Error, Result};
use crate::base::limits::Limits;
use crate::base::ndjson::RecordError;
use crate::intake::Intake;

const MAX_TEXT_LENGTH: usize = 1024;
const MAX_USER_LENGTH: usize = 256;
const MAX_LOG_NAME_LENGTH: usize = 512;

/// Who sends records, with what its token's ties allow it to write. The default is anything.
#[derive(Debug, Clone, Default)]
pub struct Writer {
    pub cluster: Option<ClusterName>,
    pub user: Option<String>,
    /// It read its records' times in a zone that their file did not state.
    pub zone_assumed: bool,
}

/// The name under which a log is put.
#[derive(Debug, Clone)]
pub struct LogName {
    pub(super) name: String,
    /// The sender left parts of the log out.
    pub(super) cut: bool,
}

impl LogName {
    pub fn new(name: String, cut: bool) -> Result<Self> {
        if name.len() > MAX_LOG_NAME_LENGTH
            || name.contains(char::is_control)
            || matches!(&*name, "" | "." | "..")
        {
            return Err(Error::BadInput(format!(
                "a log's name is a file name of up to {MAX_LOG_NAME_LENGTH} bytes, with no control characters"
            )));
        }
        Ok(Self { name, cut })
    }
}

#[derive(Clone)]
pub(super) struct Submission {
    pub record: JobRecord,
    /// The record's allocation, expanded.
    pub hosts: Vec<NodeName>,
    /// The log, with no name if it came inline.
    pub log: Option<(Option<LogName>, ScannedLog)>,
    /// The run that the sender chose, in place of the one that the record's times find.
    pub run: Option<i64>,
    /// The sender may write only this user's runs.
    pub owner: Option<String>,
    /// The member of staff who pasted its log and typed its facts.
    pub pasted_by: Option<String>,
    pub zone_assumed: bool,
}

impl Submission {
    /// Blocks while it scans an inline log.
    pub fn new(intake: &Intake, mut record: JobRecord, writer: &Writer) -> Result<Self, RecordError> {
        tidy(&mut record);
        check(&record, &intake.limits)?;
        if let Some(cluster) = writer.cluster.as_ref().filter(|tied| **tied != record.cluster) {
            let reason = format!("this token is only for the cluster {cluster}");
            return Err(RecordError::Forbidden { field: "cluster", reason });
        }
        if let Some(user) =
            writer.user.as_ref().filter(|tied| record.user.get_or_insert((*tied).clone()) != *tied)
        {
            return Err(RecordError::not_of(user));
        }
        let inline = record.log.take().map(|text| ScannedLog::read(&intake.catalogue, text.as_bytes()));
        let log = inline.transpose().map_err(RecordError::Failed)?.map(|log| (None, log));
        let hosts = record.nodes.iter().flat_map(|nodes| nodes.hosts()).collect();
        Ok(Self {
            record,
            hosts,
            log,
            run: None,
            owner: writer.user.clone(),
            pasted_by: None,
            zone_assumed: writer.zone_assumed,
        })
    }
}

/// Treats what is empty as missing, and keeps times as exact as Postgres does.
fn tidy(record: &mut JobRecord) {
    for text in [
        &mut record.user,
        &mut record.name,
        &mut record.partition,
        &mut record.account,
        &mut record.cancelled_by,
        &mut record.no_log_reason,
    ] {
        text.take_if(|text| text.trim().is_empty());
    }
    for time in [&mut record.started_at, &mut record.ended_at, &mut record.log_modified_at] {
        *time = time.and_then(|time| DateTime::from_timestamp_micros(time.timestamp_micros()));
    }
    record.log.take_if(|log| log.is_empty());
    record.nodes.take_if(|nodes| nodes.is_empty());
    record.node_count.take_if(|count| *count == 0);
    record.task_count.take_if(|count| *count == 0);
    record.cpus.take_if(|count| *count == 0);
    record.job_alias.take_if(|alias| alias.job() == record.job_id.job());
}

fn check(record: &JobRecord, limits: &Limits) -> Result<(), RecordError> {
    let field =
        |field, checked: Result<(), String>| checked.map_err(|reason| RecordError::Invalid { field, reason });
    field("user", check_text(record.user.as_deref(), MAX_USER_LENGTH))?;
    field("cancelled_by", check_text(record.cancelled_by.as_deref(), MAX_USER_LENGTH))?;
    field("name", check_text(record.name.as_deref(), MAX_TEXT_LENGTH))?;
    field("partition", check_text(record.partition.as_deref(), MAX_TEXT_LENGTH))?;
    field("no_log_reason", check_text(record.no_log_reason.as_deref(), 8 * MAX_TEXT_LENGTH))?;
    field("nodes", record.nodes.iter().try_for_each(|nodes| limits.check_hosts(nodes)))?;
    field("node_count", check_count(record.node_count))?;
    field("task_count", check_count(record.task_count))?;
    field("account", check_text(record.account.as_deref(), MAX_USER_LENGTH))?;
    field("cpus", check_count(record.cpus))?;
    field("gpus", check_count(record.gpus))?;
    field("started_at", check_time(record.started_at))?;
    field("ended_at", check_time(record.ended_at))?;
    field("log_modified_at", check_time(record.log_modified_at))?;
    if record.started_at.zip(record.ended_at).is_some_and(|(start, end)| end < start) {
        field("ended_at", Err("the run ends before it starts".into()))?;
    }
    for step in &record.steps {
        field("steps", check_text(Some(&step.id), MAX_USER_LENGTH))?;
        field("steps", step.nodes.iter().try_for_each(|nodes| limits.check_hosts(nodes)))?;
    }
    Ok(())
}

fn check_text(text: Option<&str>, max_length: usize) -> Result<(), String> {
    match text {
        Some(text) if text.len() > max_length => Err(format!("it is over the limit of {max_length} bytes")),
        Some(text) if text.contains('\0') => Err("it holds a NUL character".into()),
        _ => Ok(()),
    }
}

fn check_count(count: Option<u32>) -> Result<(), String> {
    i32::try_from(count.unwrap_or(0)).map(drop).map_err(|_| format!("it is over the limit of {}", i32::MAX))
}

fn check_time(time: Option<DateTime<Utc>>) -> Result<(), String> {
    match time {
        Some(time) if !(1970..3000).contains(&time.year()) => Err("its year is not from 1970 to 2999".into()),
        _ => Ok(()),
    }
}

impl RecordError {
    pub(super) fn not_of(user: &str) -> Self {
        Self::Forbidden {
            field: "user",
            reason: format!("this token writes only the runs of the user {user}"),
        }
    }

    /// As the answer to a body that holds nothing else.
    pub(super) fn of_only_line(self, line: u64) -> Error {
        match self {
            Self::Invalid { field, reason } => LineError { line, field: Some(field.into()), reason }.into(),
            other => other.into(),
        }
    }
}
