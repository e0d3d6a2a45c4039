//! LSF's `lsb.acct`: one record to a line, whose fields are known by their place.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::fields::{Field, Fields};
use super::values::{self, SIGNAL_BASE};
use super::{Context, Parsed, jobs};
use crate::job::JobState;
use crate::nodes::{Hostlist, NodeName};

/// The bit of `jStatus` for a job that succeeded.
const DONE: u32 = 0x40;
const CUT_SHORT: &str = "the record is cut short";

/// The kind of record that a line holds.
fn kind(line: &str) -> Option<&str> {
    static START: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"^\s*"([A-Z_0-9]+)" +"[0-9.]+" +[0-9]+ "#).expect("a valid pattern"));
    Some(START.captures(line)?.get(1)?.as_str())
}

pub fn matches(line: &str) -> bool {
    matches!(kind(line), Some("JOB_FINISH" | "JOB_RESIZE" | "EVENT_ADRSV_FINISH"))
}

pub fn parse(line: &str, context: &Context) -> Result<Parsed, String> {
    match kind(line) {
        Some("JOB_FINISH") => {}
        Some(_) => return Ok(Parsed::NOTHING),
        None if line.starts_with('#') => return Ok(Parsed::NOTHING),
        None => return Err(r#"this is no record of lsb.acct: "JOB_FINISH" "version" time …"#.to_owned()),
    }
    let words = words(line);
    let [_, _, end, id, _, _, _, _, _, _, start, user, queue, ..] = &words[..] else {
        return Err(CUT_SHORT.to_owned());
    };
    let (_asked_hosts, rest) = list(words.get(22..).unwrap_or_default(), "numAskedHosts")?;
    let (hosts, rest) = list(rest, "numExHosts")?;
    // The command, 19 figures of usage and the mail address lie between the name and the project.
    let (Some([status, _, name]), Some([project, wait_status, _, _, _, index])) =
        (rest.get(..3), rest.get(24..30))
    else {
        return Err(CUT_SHORT.to_owned());
    };
    let is_done = values::whole::<u32>(status).map_err(|error| format!("jStatus: {error}"))? & DONE != 0;
    let wait_status = values::whole::<i32>(wait_status).map_err(|error| format!("exitStatus: {error}"))?;
    // Versions before 6 give no reason.
    let reason = rest.get(38).and_then(|reason| reason.parse().ok()).unwrap_or(0);

    let mut fields = Fields::default();
    match values::whole::<i32>(index).map_err(|error| format!("idx: {error}"))? {
        // One record for many tasks that were killed while they waited.
        ..0 => return Ok(Parsed::NOTHING),
        0 => fields.set(Field::JobId, id),
        index => fields.set(Field::JobId, format!("{id}_{index}")),
    }
    fields.set(Field::User, user);
    fields.set(Field::Name, name);
    fields.set(Field::Partition, queue);
    fields.set(Field::Account, project);
    fields.set(Field::StartedAt, start);
    fields.set(Field::EndedAt, end);
    fields.set(Field::State, state(is_done, reason, !hosts.is_empty()).as_str());
    // A forwarded job ran on `host@cluster`, which is no node of this cluster.
    if !hosts.is_empty() && !hosts.iter().any(|host| host.contains('@')) {
        let nodes = hostlist(hosts)?;
        fields.set(Field::Cpus, slot_count(hosts).to_string());
        fields.set(Field::NodeCount, nodes.len().to_string());
        fields.set(Field::Nodes, String::from(nodes));
    }
    // A job that LSF could not set up fails with the status 0.
    if is_done || wait_status > 0 {
        let signal = wait_status & 0x7f;
        let code = if signal == 0 { (wait_status >> 8) & 0xff } else { SIGNAL_BASE + signal };
        fields.set(Field::ExitCode, code.to_string());
    }
    jobs::parse(&fields, context)
}

/// Blanks part the fields. Text is in quotes, and a quote within it is doubled.
fn words(line: &str) -> Vec<String> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""[^"]*(?:""[^"]*)*"|\S+"#).expect("a valid pattern"));
    let unquote = |word: &str| match word.strip_prefix('"').and_then(|word| word.strip_suffix('"')) {
        Some(text) => text.replace("\"\"", "\""),
        None => word.to_owned(),
    };
    WORD.find_iter(line).map(|word| unquote(word.as_str())).collect()
}

/// The items that follow their count, and what follows them.
fn list<'a>(words: &'a [String], name: &str) -> Result<(&'a [String], &'a [String]), String> {
    let (count, rest) = words.split_first().ok_or(CUT_SHORT)?;
    let count = values::whole(count).map_err(|error| format!("{name}: {error}"))?;
    Ok(rest.split_at_checked(count).ok_or(CUT_SHORT)?)
}

/// A host is named once for each of its slots, or as `16*host`.
fn hostlist(slots: &[String]) -> Result<Hostlist, String> {
    let names = slots.iter().filter_map(|slot| slot.rsplit('*').next()).unique();
    let names: Result<Vec<NodeName>, _> = names.map(str::parse).collect();
    Ok(Hostlist::fold(&names.map_err(|error| format!("execHosts: {error}"))?))
}

fn slot_count(slots: &[String]) -> u32 {
    let count = |slot: &String| slot.split_once('*').and_then(|(count, _)| count.parse().ok()).unwrap_or(1);
    slots.iter().map(count).fold(0, u32::saturating_add)
}

/// `reason` is `exitInfo`, one of the `TERM_` numbers of `lsbatch.h`.
fn state(is_done: bool, reason: u32, has_run: bool) -> JobState {
    match reason {
        _ if is_done => JobState::Completed,
        _ if !has_run => JobState::Cancelled,
        // PREEMPT, WINDOW, LOAD
        1..=3 => JobState::Preempted,
        // RUNLIMIT, CPULIMIT
        5 | 12 => JobState::Timeout,
        6 => JobState::Deadline,
        // FORCE_OWNER, FORCE_ADMIN, OWNER, ADMIN, BUCKET_KILL
        8 | 9 | 14 | 15 | 23 => JobState::Cancelled,
        // REQUEUE_OWNER, REQUEUE_ADMIN, CHKPNT
        10 | 11 | 13 => JobState::Requeued,
        // MEMLIMIT, SWAP
        16 | 20 => JobState::OutOfMemory,
        _ => JobState::Failed,
    }
}
