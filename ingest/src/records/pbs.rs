//! The accounting log of PBS and Torque: `date time;type;job id;key=value ...`.

use std::collections::HashMap;
use std::sync::LazyLock;

use chrono::{NaiveDateTime, TimeDelta};
use itertools::Itertools;
use regex::Regex;

use super::fields::{Field, Fields};
use super::open_runs::{LogReader, OpenRuns, shown_id};
use super::values::{self, SIGNAL_BASE};
use super::{Context, Parsed, jobs};
use crate::job::{JobRecord, JobState};
use crate::nodes::{Hostlist, NodeName};

/// What PBS adds to the number of the signal that ended a job.
const PBS_SIGNAL_BASE: i32 = 256;
const SIGKILL: i32 = 9;
const SIGTERM: i32 = 15;

type Attributes<'a> = HashMap<&'a str, &'a str>;

pub fn matches(line: &str) -> bool {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[0-9]{2}/[0-9]{2}/[0-9]{4} [0-9:.]{8,};[A-Za-z];").expect("a valid pattern")
    });
    START.is_match(line)
}

#[derive(Default)]
pub struct Log {
    /// How far the records' local times are ahead of UTC, as the last start showed it.
    utc_offset: Option<TimeDelta>,
}

impl LogReader for Log {
    /// Only a start (S), an end (E) and a return to the queue (R) tell of a run.
    fn read(&mut self, line: &str, runs: &mut OpenRuns, context: &Context) -> Result<Parsed, String> {
        let parts = if matches(line) { line.splitn(4, ';').collect_tuple() } else { None };
        let (time, kind, id, message) =
            parts.ok_or("this is no accounting record: date time;type;job id;text")?;
        // An array's own record repeats those of its tasks.
        if !["S", "E", "R"].contains(&kind) || id.contains("[]") {
            return Ok(Parsed::NOTHING);
        }
        if message.starts_with('"') {
            return Err(
                "a spreadsheet has put the record in quotes: import the file that PBS wrote".to_owned()
            );
        }
        let attributes = attributes(message);
        let Some(job) = record(kind, id, &attributes, context)? else { return Ok(Parsed::NOTHING) };
        let written_at = || {
            NaiveDateTime::parse_from_str(time, "%m/%d/%Y %T%.f").map_err(|_| format!("{time:?} is no time"))
        };
        if kind == "S" {
            let Some(start) = job.started_at else { return Ok(Parsed::NOTHING) };
            let quarter_hours = (written_at()? - start.naive_utc()).as_seconds_f64() / 900.0;
            self.utc_offset = Some(TimeDelta::minutes(15 * quarter_hours.round() as i64));
            return Ok(runs.start(job));
        }
        let started = runs.close(shown_id(&job));
        if kind == "E" || job.started_at.is_some() {
            return Ok(Parsed::job(job));
        }
        // Torque's R has no text: the run is the one that the job's S began.
        let ended_at = match self.utc_offset {
            Some(offset) => Some((written_at()? - offset).and_utc()),
            None => context.clock.parse(&written_at()?.to_string())?.first().copied(),
        };
        let run = started.unwrap_or(job);
        Ok(Parsed::job(JobRecord {
            state: Some(JobState::Requeued),
            ended_at: ended_at.max(run.started_at),
            ..run
        }))
    }
}

fn record(
    kind: &str,
    id: &str,
    attributes: &Attributes,
    context: &Context,
) -> Result<Option<JobRecord>, String> {
    let get = |key: &str| attributes.get(key).copied();
    let exit = get("Exit_status").map(values::whole::<i32>).transpose();
    let exit = exit.map_err(|error| format!("Exit_status: {error}"))?;
    let state = match (kind, exit) {
        ("S", _) => JobState::Running,
        (_, Some(exit)) => state(exit, kind == "R", attributes),
        ("R", None) => JobState::Requeued,
        (_, None) => return Err("the record has no Exit_status: is the line cut short?".to_owned()),
    };

    let mut fields = Fields::default();
    fields.set(Field::JobId, id);
    fields.set(Field::State, state.as_str());
    for key in ["user", "jobname", "queue", "start", "end"] {
        fields.offer_named(key, get(key).unwrap_or_default());
    }
    if let Some(hosts) = get("exec_host").map(hosts).transpose()? {
        fields.set(Field::NodeCount, hosts.len().to_string());
        fields.set(Field::Nodes, String::from(hosts));
    }
    fields.set(Field::TaskCount, get("Resource_List.mpiprocs").unwrap_or_default());
    let project = get("project").filter(|&project| project != "_pbs_project_default");
    fields.set(Field::Account, get("account").or(project).unwrap_or_default());
    for (field, resource) in [(Field::Cpus, "ncpus"), (Field::Gpus, "ngpus")] {
        fields.set(field, allocated(attributes, resource).map(|count| count.to_string()).unwrap_or_default());
    }
    // A negative status is PBS's own verdict, not the job's exit code.
    if let Some(exit) = exit.filter(|&exit| exit >= 0) {
        let code = if exit > PBS_SIGNAL_BASE { exit - PBS_SIGNAL_BASE + SIGNAL_BASE } else { exit };
        fields.set(Field::ExitCode, code.to_string());
    }
    jobs::record(&fields, context)
}

/// How much of a resource the job had. Torque gives only its slots and a list of its GPUs.
fn allocated(attributes: &Attributes, resource: &str) -> Option<u32> {
    let chunks = attributes.get("exec_vnode").into_iter().flat_map(|text| text.split([':', '+', '(', ')']));
    let in_chunks = chunks.filter_map(|part| part.strip_prefix(resource)?.strip_prefix('=')?.parse().ok());
    let number = |key: &str| attributes.get(key)?.parse().ok();
    let of_torque = || match resource {
        "ncpus" => number("total_execution_slots"),
        _ => attributes.get("exec_gpus")?.split('+').count().try_into().ok(),
    };
    in_chunks
        .reduce(u32::saturating_add)
        .or_else(of_torque)
        .or_else(|| number(&format!("Resource_List.{resource}")))
}

fn attributes(message: &str) -> Attributes<'_> {
    static PAIR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"[^\s=]+=(?:"[^"]*"|'[^']*'|\S*)"#).expect("a valid pattern"));
    PAIR.find_iter(message)
        .filter_map(|pair| pair.as_str().split_once('='))
        .map(|(key, value)| (key, value.trim_matches(['"', '\''])))
        .collect()
}

/// The hosts of `a/0*8+a/1*8+b/0-3,7`, each once, in order.
fn hosts(exec_host: &str) -> Result<Hostlist, String> {
    let names = exec_host.split('+').filter_map(|slot| slot.split(['/', ':']).next());
    let names: Result<Vec<NodeName>, _> =
        names.filter(|name| !name.is_empty()).unique().map(str::parse).collect();
    Ok(Hostlist::fold(&names.map_err(|error| format!("exec_host: {error}"))?))
}

fn state(exit: i32, is_rerun: bool, attributes: &Attributes) -> JobState {
    let walltime = |key| attributes.get(key).copied().and_then(values::duration);
    let (used, limit) = (walltime("resources_used.walltime"), walltime("Resource_List.walltime"));
    let ran_out = limit.is_some() && used >= limit;
    // The two number their verdicts differently, and only PBS has vnodes.
    let is_torque = !attributes.contains_key("exec_vnode");
    let was_ended = [SIGTERM, SIGKILL].contains(&exit.saturating_sub(PBS_SIGNAL_BASE));
    match exit {
        -10 if is_torque => JobState::OutOfMemory,
        -12 | -11 if is_torque && !is_rerun => JobState::Timeout,
        -20 | -14 if !is_torque => JobState::NodeFail,
        _ if is_rerun => JobState::Requeued,
        0 => JobState::Completed,
        -27 | -26 => JobState::OutOfMemory,
        -29 | -28 => JobState::Timeout,
        _ if was_ended && ran_out => JobState::Timeout,
        _ if exit == PBS_SIGNAL_BASE + SIGTERM => JobState::Cancelled,
        _ => JobState::Failed,
    }
}
