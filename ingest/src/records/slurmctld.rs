//! The log of Slurm's controller, at its default level: where each run started and how it ended, and
//! which nodes went out of service. It names no job's user.

use std::collections::HashSet;
use std::sync::LazyLock;

use chrono::{DateTime, SubsecRound, Utc};
use regex::{Captures, Regex, RegexSet};

use super::fields::{Field, Fields};
use super::open_runs::{LogReader, OpenRuns, shown_id};
use super::values::{self, SIGNAL_BASE};
use super::{Context, Parsed, events, jobs};
use crate::job::{JobRecord, JobState};

/// The time as the daemon writes it, or as syslog does with a full date.
static LINE: LazyLock<Regex> = LazyLock::new(|| {
    let time = r"([0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+(?:Z|[+-][0-9:]+)?)";
    Regex::new(&format!(r"^\s*(?:\[{time}\]|{time} \S+ slurmctld\[[0-9]+\]:) (?:slurmctld: )?(.*?)\s*$"))
        .expect("a valid pattern")
});

/// `JobId=7`, a task's `JobId=19_2(32)`, and what versions before 18.08 and from 25.11 add.
const JOB: &str = r"(?:JobI[dD]=|job_id )(?:(?<alias>[0-9]+[_+][0-9]+)\()?(?<id>[0-9]+)\)?(?: (?:SLUID|State|NodeCnt)=\S+)*";

#[derive(Clone, Copy)]
enum Message {
    Started,
    /// How the run ended. More may follow, up to `Done`.
    Outcome(JobState),
    /// How the run ended, and its last line.
    Ended(JobState),
    Done,
    Requeuing,
    /// A running job that is cancelled gets no other line. One that is only signalled goes on.
    KillAsked,
    KillRefused,
    NodeReason,
    NodeState,
    /// With the reason that Slurm gives the node.
    NodeDown(&'static str),
    NodeInvalid,
    NodeBack,
}

const MESSAGES: [(&str, Message); 24] = {
    use JobState::*;
    use Message::*;
    [
        (
            r"sched: Allocate {job} NodeList=(?<nodes>\S+) #CPUs=(?<cpus>\S+)(?: Partition=(?<partition>\S+))?",
            Started,
        ),
        (r"sched: _slurm_rpc_allocate_resources {job} NodeList=(?<nodes>[^(\s]\S*)", Started),
        (
            r"(?:sched/)?backfill: (?:_start_job: )?Started {job}(?: in (?<partition>\S+))? on (?<nodes>\S+)",
            Started,
        ),
        (r"_?job_complete: {job} WEXITSTATUS (?<code>0)$", Outcome(Completed)),
        (
            r"_?job_complete: {job} (?:WEXITSTATUS (?<code>[0-9]+)|WTERMSIG (?<signal>[0-9]+))$",
            Outcome(Failed),
        ),
        (r"_?job_complete: {job} OOM failure", Outcome(OutOfMemory)),
        (r"_?job_complete: {job} cancelled (?:by|from) interactive user", Outcome(Cancelled)),
        // Slurm's accounting calls every such requeue a node's failure.
        (r"_?job_complete: requeue {job} ", Outcome(NodeFail)),
        (r"_?job_complete: {job} cancelled by node failure", Outcome(NodeFail)),
        (r"Batch {job} missing from batch node (?<failed>\S+)", Outcome(NodeFail)),
        (r"_?job_complete: {job} done", Done),
        (r"(?:Time limit exhausted|\w+: inactivity time limit reached) for {job}", Ended(Timeout)),
        (
            r"(?:Killing|requeue job) {job} (?:on failed node|due to failure of node) (?<failed>\S+)",
            Ended(NodeFail),
        ),
        (r"preempted {job} has been (?:killed|requeued)", Ended(Preempted)),
        (r"Requeuing {job}", Requeuing),
        (r"_slurm_rpc_kill_job2?: REQUEST_KILL_JOB (?:JobId=|job )(?<id>[0-9_+]+) uid [0-9]+$", KillAsked),
        (r"_slurm_rpc_kill_job2?: job_str_signal\(\) .*(?:JobId=|job )(?<id>[0-9_+]+) .*denied", KillRefused),
        (r"update_node: node (?<nodes>\S+) reason set to: (?<reason>.*)", NodeReason),
        (r"(?:update_node|drain_nodes): node (?<nodes>\S+) state set to (?:DOWN|DRAIN|FAIL)", NodeState),
        (r"update_node: node (?<nodes>\S+) state set to (?:IDLE|ALLOCATED|MIXED)", NodeBack),
        (r"(?:node_did_resp: )?node (?<nodes>\S+) returned to service", NodeBack),
        (r"error: Nodes (?<nodes>\S+) not responding, setting DOWN", NodeDown("Not responding")),
        (r"node (?<nodes>\S+) not resumed by ResumeTimeout", NodeDown("ResumeTimeout reached")),
        (
            r"error: Setting node (?<nodes>\S+) state to (?:INVAL|DRAIN)(?: with reason: ?(?<reason>.*))?",
            NodeInvalid,
        ),
    ]
};

/// Which message a text is, and its parts.
fn recognise(text: &str) -> Option<(Message, Captures<'_>)> {
    static PATTERNS: LazyLock<(RegexSet, Vec<Regex>)> = LazyLock::new(|| {
        let patterns = MESSAGES.map(|(pattern, _)| format!("^{}", pattern.replace("{job}", JOB)));
        let each = patterns.iter().map(|pattern| Regex::new(pattern).expect("a valid pattern")).collect();
        (RegexSet::new(patterns).expect("valid patterns"), each)
    });
    let index = PATTERNS.0.matches(text).iter().next()?;
    Some((MESSAGES[index].1, PATTERNS.1[index].captures(text)?))
}

/// A line's time and its text.
fn split(line: &str) -> Option<(&str, &str)> {
    LINE.captures(line).map(|parts| parts.extract()).map(|(_, [time, text])| (time, text))
}

/// Other programs start their lines alike, so the head must hold a message of the controller's.
pub fn matches(line: &str, head: &str) -> bool {
    let is_controllers = |text: &str| {
        text.starts_with("slurmctld version ") || text.starts_with("_slurm_rpc_") || recognise(text).is_some()
    };
    split(line).is_some() && head.split(['\n', '\r']).filter_map(split).any(|(_, text)| is_controllers(text))
}

#[derive(Default)]
pub struct Log {
    /// The nodes and reason of the last line that gave one. Their new state follows it.
    reason: Option<(String, String)>,
    /// The nodes that are out for a wrong configuration, which is logged each time that they register.
    invalid: HashSet<String>,
    last_time: Option<DateTime<Utc>>,
}

impl LogReader for Log {
    fn read(&mut self, line: &str, runs: &mut OpenRuns, context: &Context) -> Result<Parsed, String> {
        let known = split(line).and_then(|(time, text)| Some((time, recognise(text)?)));
        let Some((time, (message, parts))) = known else {
            if line.contains(['\u{a0}', '\x1b']) {
                return Err(
                    "the line holds no-break spaces or colour codes: import the log itself".to_owned()
                );
            }
            return Ok(Parsed::NOTHING);
        };
        let time = self.instant(time, context)?;
        let part = |name| parts.name(name).map_or("", |part| part.as_str());
        let job = || job(&parts, context);
        let close = |runs: &mut OpenRuns| Ok::<_, String>(runs.close(shown_id(&job()?)));
        let ended = match message {
            Message::Started => {
                return Ok(runs.start(JobRecord {
                    state: Some(JobState::Running),
                    started_at: time,
                    ..job()?
                }));
            }
            Message::Outcome(state) => {
                end(runs.of(job()?), state, time, &parts)?;
                None
            }
            Message::Ended(state) => {
                end(runs.of(job()?), state, time, &parts)?;
                close(runs)?
            }
            Message::Done => close(runs)?,
            Message::Requeuing => {
                close(runs)?.map(|run| JobRecord { state: Some(JobState::Requeued), ended_at: time, ..run })
            }
            Message::KillAsked => {
                runs.change_all(part("id"), |run| {
                    (run.state, run.ended_at) = (Some(JobState::Cancelled), run.ended_at.or(time))
                });
                None
            }
            Message::KillRefused => {
                runs.change_all(part("id"), |run| {
                    (run.state, run.ended_at) = (Some(JobState::Running), None)
                });
                None
            }
            Message::NodeReason => {
                self.reason = Some((part("nodes").to_owned(), part("reason").to_owned()));
                None
            }
            Message::NodeState => {
                let reason = self.reason.take_if(|(nodes, _)| nodes == part("nodes")).unwrap_or_default().1;
                return event(part("nodes"), Some(&reason), time, context);
            }
            Message::NodeDown(reason) => return event(part("nodes"), Some(reason), time, context),
            Message::NodeInvalid if self.invalid.insert(part("nodes").to_owned()) => {
                return event(part("nodes"), Some(part("reason")), time, context);
            }
            Message::NodeInvalid => None,
            Message::NodeBack => {
                self.invalid.remove(part("nodes"));
                return event(part("nodes"), None, time, context);
            }
        };
        Ok(ended.map_or(Parsed::NOTHING, Parsed::job))
    }
}

impl Log {
    /// In the hour that repeats, the order of the lines tells the passes apart.
    fn instant(&mut self, text: &str, context: &Context) -> Result<Option<DateTime<Utc>>, String> {
        let readings = context.clock.parse(text)?.into_iter();
        let nearest = readings.min_by_key(|&time| self.last_time.map(|last| (time - last).abs()));
        self.last_time = nearest.map(|time| time.trunc_subsecs(0));
        Ok(self.last_time)
    }
}

/// A drain with its reason, or with none a return.
fn event(
    nodes: &str,
    reason: Option<&str>,
    time: Option<DateTime<Utc>>,
    context: &Context,
) -> Result<Parsed, String> {
    let mut fields = Fields::default();
    fields.set(Field::Nodes, nodes);
    fields.set(Field::At, time.unwrap_or_default().timestamp().to_string());
    match reason {
        Some(reason) => {
            fields.set(Field::State, "down");
            fields.set(Field::Reason, reason);
        }
        None => fields.set(Field::Kind, "returned"),
    }
    events::parse(&fields, context)
}

fn job(parts: &Captures, context: &Context) -> Result<JobRecord, String> {
    let mut fields = Fields::default();
    let names = [
        (Field::JobId, "id"),
        (Field::JobAlias, "alias"),
        (Field::Nodes, "nodes"),
        (Field::Partition, "partition"),
        (Field::Cpus, "cpus"),
    ];
    for (field, name) in names {
        fields.set(field, parts.name(name).map_or("", |part| part.as_str()));
    }
    let job = jobs::record(&fields, context)?.ok_or("the line names no job")?;
    Ok(JobRecord { node_count: job.nodes.as_ref().map(|nodes| nodes.len() as u32), ..job })
}

fn end(
    run: &mut JobRecord,
    state: JobState,
    time: Option<DateTime<Utc>>,
    parts: &Captures,
) -> Result<(), String> {
    let number =
        |name| parts.name(name).map(|part| values::whole::<u8>(part.as_str()).map(i32::from)).transpose();
    run.exit_code = number("code")?.or(number("signal")?.map(|signal| SIGNAL_BASE + signal));
    (run.state, run.ended_at) = (Some(state), time);
    if let Some(node) = parts.name("failed") {
        run.failed_node = Some(node.as_str().parse().map_err(|error| format!("failed_node: {error}"))?);
    }
    Ok(())
}
