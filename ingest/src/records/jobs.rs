//! Makes a job's record, or a step, of a row's fields.

use super::fields::{Field, Fields};
use super::{Context, Parsed, Record, Tres, values};
use crate::job::{JobId, JobRecord, JobState, Step};
use crate::nodes::Hostlist;

/// A job of very many steps keeps this many, and as many again that failed, so that its record stays
/// within what a server takes.
const MAX_STEPS: usize = 1000;

pub fn parse(fields: &Fields, context: &Context) -> Result<Parsed, String> {
    Ok(fields.parsed(record(fields, context)?.map_or(Record::Nothing, |job| Record::Job(Box::new(job)))))
}

/// `None` for a job that still waits: with no times, its record would overwrite an earlier run's.
pub fn record(fields: &Fields, context: &Context) -> Result<Option<JobRecord>, String> {
    let (job_id, job_alias) = ids(fields)?;
    let clock = &context.clock;
    let (started_at, ended_at) = clock.span(&clock.readings(fields, Field::StartedAt)?, fields)?;
    let state = match fields.read(Field::State, str::parse)? {
        // jobcomp's word for an attempt that went back to the queue.
        Some(JobState::Pending) if started_at.is_some() && ended_at.is_some() => Some(JobState::Requeued),
        Some(JobState::Pending) => return Ok(None),
        state => state,
    };
    let is_running = state.is_some_and(|state| !state.has_ended());
    let elapsed = state.and(fields.get(Field::Elapsed)).and_then(values::duration);
    let ended_at = ended_at.or_else(|| started_at?.checked_add_signed(elapsed?));
    let (nodes, listed_count) = nodes(fields)?;
    let tres = Tres::parse(fields.get(Field::Tres).unwrap_or_default());
    let exit_code = fields.read(Field::ExitCode, values::exit_code)?;
    let (ended_at, exit_code) = if is_running { (None, None) } else { (ended_at, exit_code) };
    Ok(Some(JobRecord {
        job_alias,
        user: fields.text(Field::User),
        name: fields.text(Field::Name),
        partition: fields.text(Field::Partition),
        node_count: fields.read(Field::NodeCount, values::count)?.flatten().or(listed_count),
        nodes,
        task_count: fields.read(Field::TaskCount, values::count)?.flatten(),
        account: fields.text(Field::Account),
        cpus: fields.read(Field::Cpus, values::count)?.flatten().or(tres.cpus),
        gpus: fields.read(Field::Gpus, values::count)?.flatten().or(tres.gpus),
        started_at,
        ended_at,
        state,
        exit_code,
        failed_node: fields.read(Field::FailedNode, str::parse)?,
        cancelled_by: if state == Some(JobState::Cancelled) { cancelled_by(fields) } else { None },
        never_started: state.is_some_and(JobState::has_ended) && never_started(fields),
        no_log_reason: fields.text(Field::NoLogReason),
        log_modified_at: clock.readings(fields, Field::LogModifiedAt)?.first().copied(),
        log: fields.text(Field::Log),
        ..JobRecord::new(context.cluster.clone(), job_id)
    }))
}

/// `sacct` gives a uid, as in `CANCELLED by 1000`. Only root's means the same on every machine.
fn cancelled_by(fields: &Fields) -> Option<String> {
    let uid = || fields.get(Field::State)?.split_once(" by ")?.1.parse::<u32>().ok();
    let named = |uid: u32| if uid == 0 { "root".to_owned() } else { uid.to_string() };
    fields.text(Field::CancelledBy).or_else(|| uid().map(named))
}

/// Slurm says so in place of the nodes or the start. A column that is merely empty says nothing.
fn never_started(fields: &Fields) -> bool {
    let says = |field, words: &[&str]| {
        fields.verbatim(field).is_some_and(|text| words.iter().any(|word| word.eq_ignore_ascii_case(text)))
    };
    says(Field::NeverStarted, &["true"])
        || says(Field::Nodes, &["None assigned", "(null)"])
        || (says(Field::StartedAt, &["None"]) && !fields.has(Field::Nodes))
}

/// The raw id where the row has it, and the id that users see if that is another.
pub fn ids(fields: &Fields) -> Result<(JobId, Option<JobId>), String> {
    let shown = fields.read(Field::JobId, values::job_id)?;
    let alias = fields.read(Field::JobAlias, values::job_id)?;
    match (fields.read(Field::RawJobId, values::raw_job_id)?, shown) {
        (Some(raw), shown) => {
            let alias = alias.or(shown).filter(|alias| alias.job() != raw.job());
            Ok((raw, alias))
        }
        (None, Some(shown)) => Ok((shown, alias)),
        (None, None) => Err("the row has no job id".to_owned()),
    }
}

/// A column called "Nodes" holds their names at one site and their number at another.
fn nodes(fields: &Fields) -> Result<(Option<Hostlist>, Option<u32>), String> {
    match fields.get(Field::Nodes).map(values::whole) {
        Some(Ok(count)) => Ok((None, Some(count))),
        _ if fields.get(Field::Nodes).is_some_and(|nodes| nodes.ends_with('+')) => {
            Err("nodes: the list is cut short: run sacct with -P".to_owned())
        }
        _ => Ok((fields.read(Field::Nodes, str::parse)?, None)),
    }
}

pub fn step(id: &str, fields: &Fields) -> Result<Step, String> {
    Ok(Step {
        id: id.to_owned(),
        nodes: nodes(fields)?.0,
        task_count: fields.read(Field::TaskCount, values::count)?.flatten(),
        state: fields.read(Field::State, str::parse)?,
        exit_code: fields.read(Field::ExitCode, values::exit_code)?,
    })
}

pub fn add_step(job: &mut JobRecord, step: Step) {
    let failed = step.state.is_some_and(JobState::is_failure) || step.exit_code.is_some_and(|code| code != 0);
    if job.steps.len() < if failed { 2 * MAX_STEPS } else { MAX_STEPS } {
        job.steps.push(step);
    }
}
