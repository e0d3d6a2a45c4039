//! Sends one file of records.

use encoding_rs_io::DecodeReaderBytes;
use indicatif::ProgressBar;
use rapsheet_ingest::job::{JobRecord, JobState};
use rapsheet_ingest::records::{self, BadRow, Format, ReadError, Reader, Record};
use rapsheet_ingest::unpack::{Refusal, peek};

use super::batch::{Batch, Batches, Route};
use super::clusters::{Clusters, Destination};
use super::lanes::{Lane, Lanes, Stopped};
use super::source::Source;
use super::summary::Count;
use super::{Import, lanes, logs, node_logs, topology};
use crate::client::ClientError;

/// How much of a file tells whether it is a node's log.
const HEAD: u64 = 16 << 10;

#[derive(PartialEq, Eq)]
pub enum Attempt {
    /// Its records are sent, or its fault is reported.
    Done,
    /// It holds no records, and may be a log.
    NoRecords,
}

pub fn send(import: &Import, source: &Source) -> Result<Attempt, ClientError> {
    let progress = &import.progress;
    let bytes_before = progress.bar.position();
    let opened = match source.open(&progress.bar).and_then(|input| peek(DecodeReaderBytes::new(input), HEAD))
    {
        Ok((head, input)) if node_logs::is_one(import, source, &head) => {
            return node_logs::send(import, source, input).map(|()| Attempt::Done);
        }
        input => input.map_err(ReadError::Io).and_then(|(_, input)| records::read(input, import.options)),
    };
    let holds_no_records = match &opened {
        Ok(reader) => logs::is_in_folder_of_job(source) && may_be_a_jobs_output(reader.input_format()),
        Err(error) if is_known_format(error) => source.is_in_folder() && logs::may_be_of_job(source),
        Err(ReadError::Empty | ReadError::Unknown(_)) => logs::may_be_log(source),
        Err(ReadError::Io(_)) => false,
    };
    let mut reader = match opened {
        _ if holds_no_records => {
            progress.bar.set_position(bytes_before);
            return Ok(Attempt::NoRecords);
        }
        Ok(reader) => reader,
        Err(error) => {
            // Slurm prints nothing where there were no events, and a folder may hold anything.
            let count = match error {
                ReadError::Empty => Count::OtherFiles,
                _ if source.is_in_folder() && is_known_format(&error) => Count::OtherFormats,
                _ => Count::FailedFiles,
            };
            progress.add(count, 1);
            progress.say(format_args!("{source}: {error}"));
            return Ok(Attempt::Done);
        }
    };
    progress.start_file(reader.input_format());
    if reader.input_format() == Format::Topology {
        return topology::send(import, source, reader).map(|()| Attempt::Done);
    }
    lanes::run(|lanes| fill(lanes, &mut reader, import, source), |batch| batch.send(import, source))?;
    progress.add(Count::RepeatedHour, reader.repeated_hour_times());
    Ok(Attempt::Done)
}

/// Whether the error names a format that is not read.
fn is_known_format(error: &ReadError) -> bool {
    match error {
        ReadError::Io(error) => Refusal::within(error).is_some(),
        error => error.names_format(),
    }
}

/// A job's own list of hosts, or its metrics, must not pass for what the site says of its nodes.
fn may_be_a_jobs_output(format: Format) -> bool {
    matches!(
        format,
        Format::NodeTable | Format::EventTable | Format::Json | Format::Slurmctld | Format::Topology
    )
}

pub fn open(import: &Import, source: &Source, bar: &ProgressBar) -> Result<Reader<'static>, ReadError> {
    records::read(DecodeReaderBytes::new(source.open(bar)?), import.options)
}

fn fill(lanes: &Lanes<Batch>, reader: &mut Reader, import: &Import, source: &Source) -> Result<(), Stopped> {
    let progress = &import.progress;
    let format = reader.input_format();
    let mut clusters = Clusters::new(import, source, format);
    let mut batches = Batches::new(lanes);
    let (mut jobs, mut without_nodes) = (0_u64, 0_u64);
    while let Some(row) = reader.next() {
        batches.zone_assumed = reader.has_assumed_zone();
        let placed = row.and_then(|row| {
            let cluster = clusters.place(&row).map_err(|reason| BadRow { line: row.line, reason })?;
            Ok((cluster, row.line, row.record))
        });
        match placed {
            Err(bad) => progress.bad_row(source, bad.line, bad.reason),
            Ok((Destination::Nowhere, ..)) => break,
            Ok((Destination::Elsewhere, ..)) => progress.add(Count::OfOtherClusters, 1),
            Ok((_, _, Record::Nothing | Record::Topology(_))) => progress.add(Count::IdleRows, 1),
            Ok((Destination::In(cluster), line, Record::Job(mut job))) => {
                if should_name_nodes(&job, format) {
                    jobs += 1;
                    without_nodes += u64::from(job.nodes.is_none());
                }
                job.cluster = cluster;
                batches.add(Lane::of(job.job_id.job()), Route::Jobs, line, &job)?;
            }
            Ok((Destination::In(cluster), line, Record::Events(events))) => {
                for event in events {
                    batches.add(Lane::of(&event.node), Route::Events(cluster.clone()), line, &event)?;
                }
            }
            // Whether two names may merge depends on those before them, so all take one lane.
            Ok((Destination::In(cluster), line, Record::Node(node))) => {
                batches.add(Lane::of(()), Route::Aliases(cluster), line, &node)?;
            }
        }
    }
    if without_nodes * 2 > jobs {
        progress.say(format_args!(
            "{source}: warning: no nodes are named for {without_nodes} of {jobs} jobs, so those count neither \
             for nor against any node. With sacct, add the column NodeList."
        ));
    }
    batches.flush()
}

/// A job that was cancelled while it waited never had any, and a rotated log gave them with the start.
fn should_name_nodes(job: &JobRecord, format: Format) -> bool {
    let is_only_an_end = job.ended_at.is_some() && matches!(format, Format::Pbs | Format::Slurmctld);
    let has_started = job.started_at.is_some() || !is_only_an_end && job.state != Some(JobState::Cancelled);
    has_started && job.job_id.step().is_none()
}
