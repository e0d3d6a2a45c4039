//! Sends old logs, each to the job that its file or folder name gives.

use std::{fs, io};

use indicatif::ProgressBar;
use itertools::Itertools;
use rapsheet_ingest::unpack::{Refusal, peek};

use super::job_ids::{Candidate, Trust, candidates};
use super::lanes::Lane;
use super::source::Source;
use super::summary::Count;
use super::{Import, lanes, matching};
use crate::client::{ClientError, CompressedLog};

const LOG_EXTENSIONS: &str = "out err log stdout stderr";
/// A job's folder also holds its script, inputs and results. A script that prints "error" is no failure.
const OTHER_EXTENSIONS: &str =
    "sh bash sbatch slurm pbs py c cpp f90 in inp yaml yml toml json jsonl csv tsv xml html md";
const TELLING_BYTES: u64 = 4096;

fn has_extension(source: &Source, extensions: &str) -> bool {
    let names = source.names();
    let own = names.first().and_then(|name| name.rsplit('.').next()).unwrap_or_default();
    extensions.split(' ').any(|extension| extension.eq_ignore_ascii_case(own))
}

fn best_trust(source: &Source) -> Option<Trust> {
    if source.size.is_some() { candidates(&source.names()).first().map(|best| best.trust) } else { None }
}

/// Whether its name settles that it is a log, even if the job printed an `sacct` table into it.
pub fn is_plainly_log(source: &Source) -> bool {
    match best_trust(source) {
        Some(Trust::Certain) => true,
        Some(Trust::Marked | Trust::Likely) => source.is_in_folder() && has_extension(source, LOG_EXTENSIONS),
        Some(Trust::Doubtful) | None => false,
    }
}

/// Whether a folder below the given one is named for a job.
pub fn is_in_folder_of_job(source: &Source) -> bool {
    let mut found = candidates(&source.names()).into_iter();
    found.any(|found| found.trust != Trust::Doubtful && (1..source.depth).contains(&found.level))
}

/// Whether its name or its folder's may be a job's id.
pub fn may_be_of_job(source: &Source) -> bool {
    best_trust(source).is_some_and(|trust| trust != Trust::Doubtful) || has_extension(source, LOG_EXTENSIONS)
}

/// Whether a file with no records in it is to be tried as a log, instead of being an error.
pub fn may_be_log(source: &Source) -> bool {
    source.is_in_folder() || has_extension(source, LOG_EXTENSIONS) && best_trust(source).is_some()
}

pub fn send(import: &Import, mut sources: impl Iterator<Item = Source>) -> Result<(), ClientError> {
    lanes::run(
        |lanes| {
            sources.try_for_each(|source| {
                let found = candidates(&source.names());
                lanes.push(Lane::of(found.first().map(|best| &best.id)), (source, found))
            })
        },
        |(source, found)| {
            let progress = &import.progress;
            match send_one(import, &source, &found) {
                Ok(()) => progress.add(Count::Logs, 1),
                Err(Unsent::NoLog) => progress.add(Count::OtherFiles, 1),
                Err(Unsent::NoJob(why)) => {
                    progress.add(Count::Unmatched, 1);
                    progress.say(format_args!("{source}: skipped, since {why}"));
                }
                Err(error @ (Unsent::Unreadable(_) | Unsent::Client(ClientError::Refused { .. }))) => {
                    progress.failed_file(format_args!("{source}: {error}"));
                }
                Err(Unsent::Client(error)) => return Err(error),
            }
            progress.bar.inc(source.size.unwrap_or_default());
            Ok(())
        },
    )
}

#[derive(Debug, thiserror::Error)]
enum Unsent {
    #[error("it is no log")]
    NoLog,
    #[error("{0}")]
    NoJob(String),
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error(transparent)]
    Client(#[from] ClientError),
}

fn send_one(import: &Import, source: &Source, found: &[Candidate]) -> Result<(), Unsent> {
    let is_named_as_log = is_plainly_log(source) || has_extension(source, LOG_EXTENSIONS);
    let log = match source.open(&ProgressBar::hidden()) {
        Err(error) if Refusal::within(&error).is_some() && !is_named_as_log => return Err(Unsent::NoLog),
        log => log?,
    };
    let (head, log) = peek(log, TELLING_BYTES)?;
    let is_other = head.contains(&0) || head.starts_with(b"#!");
    if head.is_empty() || is_other && !is_named_as_log {
        return Err(Unsent::NoLog);
    }
    let job = matching::job(import, found)?.map_err(Unsent::NoJob)?;
    if has_extension(source, OTHER_EXTENSIONS) {
        return Err(Unsent::NoLog);
    }
    let record = matching::run(import, &job.id, fs::metadata(&source.path)?.modified()?.into())?;
    // The folders below the job's own keep apart its files of one name.
    let name = source.names()[..job.level.max(1)].iter().rev().join("/");
    import.client.put_log(&record, &name, &CompressedLog::from_reader(log)?)?;
    Ok(())
}
