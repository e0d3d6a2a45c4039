//! Asks the server which job, and which run of it, an old log is of.

use std::io::BufReader;

use chrono::{DateTime, Datelike, TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::{JobId, JobRecord};
use serde::Deserialize;

use super::Import;
use super::job_ids::{Candidate, Trust};
use crate::client::ClientError;

/// More than a file server's clock, or a wrong time zone, can be off.
const CLOCK_SLACK: TimeDelta = TimeDelta::days(1);
/// Some archives give every file a time around 1970.
const FIRST_BELIEVED_YEAR: i32 = 2000;

#[derive(Deserialize)]
struct KnownJob {
    runs: Vec<KnownRun>,
}

#[derive(Deserialize)]
struct KnownRun {
    started_at: Option<DateTime<Utc>>,
}

/// The likeliest id of a job that the server knows, or else the likeliest if it is not doubtful; or why
/// there is none.
pub fn job<'a>(
    import: &Import,
    found: &'a [Candidate],
) -> Result<Result<&'a Candidate, String>, ClientError> {
    let Some(best) = found.first() else {
        return Ok(Err("it holds no records, and its path no job id".to_owned()));
    };
    // A stray number that happens to be a job's must not outweigh a better one of a job that is new.
    let as_trusted = found.iter().filter(|other| other.trust == best.trust).collect_vec();
    if as_trusted.len() == 1 && best.trust != Trust::Doubtful {
        return Ok(Ok(best));
    }
    let mut known = Vec::new();
    for &candidate in &as_trusted {
        known.extend(look_up(import, &candidate.id)?.map(|_| candidate));
    }
    let contenders = if known.is_empty() && best.trust != Trust::Doubtful { &as_trusted } else { &known };
    let Some(first) = contenders.first() else {
        let ids = found.iter().map(|candidate| &candidate.id).join(" or ");
        return Ok(Err(format!("it holds no records, and no job {ids} is known")));
    };
    Ok(match contenders.iter().find(|other| first.ties_with(other)) {
        Some(other) => Err(format!("it may be of job {} or of {}", first.id, other.id)),
        None => Ok(first),
    })
}

/// The record that leads a log to its run: the newest, unless that started after the log was last
/// written. Ids are reused, and a log under the wrong run would accuse that run's nodes.
pub fn run(import: &Import, id: &JobId, modified: DateTime<Utc>) -> Result<JobRecord, ClientError> {
    let mut record = JobRecord::new(import.options.cluster.clone(), id.clone());
    if modified.year() < FIRST_BELIEVED_YEAR {
        return Ok(record);
    }
    record.log_modified_at = Some(modified);
    let starts = look_up(import, id)?.into_iter().flat_map(|job| job.runs).filter_map(|run| run.started_at);
    let (earlier, later): (Vec<_>, Vec<_>) = starts.partition(|&start| start - CLOCK_SLACK <= modified);
    if !later.is_empty() {
        record.started_at = earlier.into_iter().max();
        record.ended_at = record.started_at.is_none().then_some(modified);
    }
    Ok(record)
}

fn look_up(import: &Import, id: &JobId) -> Result<Option<KnownJob>, ClientError> {
    // Only its runs matter, so this need not wait for its blame after each log that is sent.
    let any_age = [("max_age", "31536000")];
    match import.client.get(&["clusters", import.options.cluster.as_str(), "jobs", id.job()], &any_age) {
        Ok(body) => {
            serde_json::from_reader(BufReader::new(body)).map(Some).map_err(|error| ClientError::Transient {
                message: format!("cannot read the job {id}: {error}"),
                retry_after: None,
            })
        }
        Err(error) if error.is_transient() => Err(error),
        // There is no such job, or this token may only upload.
        Err(_) => Ok(None),
    }
}
