//! What a job's own output does not say: the fault that one of its nodes logged, or that it hung.

use std::sync::LazyLock;

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use regex::Regex;

use super::cause::{Choice, Reason};
use super::machines::Machines;
use super::origin::Located;
use super::{Account, Run};
use crate::blame::CausedBy;
use crate::catalogue::NodeRule;
use crate::diagnosis::{Cause, Domain, Origin, OriginScope, Signature};
use crate::job::JobState;
use crate::node_log::{Class, DRIFT, LEAD, LONGEST_LEAD, NodeFault, pci_address};

/// The id and title of a hang's signature.
pub const HANG: (&str, &str) = ("hang", "The job hung");
/// Two jobs whose ends are this near died together, as do nodes whose faults are.
const TOGETHER: TimeDelta = TimeDelta::seconds(30);

/// How much room the diagnosis from logs and state leaves.
#[derive(Clone, Copy, PartialEq)]
enum Room {
    /// It names a cause of the job's own, or one that says enough.
    None,
    /// It says that memory ran out, and perhaps not where.
    ForMemory,
    /// A GPU reported an error, which a bug or a broken GPU may have caused.
    ForItsGpu,
    /// It says only that something died.
    ForAny,
}

/// A better account of a failure than the one in hand, if there is one.
pub(super) fn explain(
    run: &Run,
    machines: &Machines,
    choice: Option<&Choice>,
    account: &Account,
    located: &Located,
) -> Option<(Account, Located)> {
    let facts = run.facts;
    let ended_at = facts.ended_at.filter(|_| facts.stalled_at.is_some() || !facts.node_faults.is_empty())?;
    let reason = choice.filter(|_| account.cause.line.is_some()).map(|choice| choice.reason);
    let is_stopped = reason == Some(Reason::Stop)
        || matches!(
            facts.state,
            Some(JobState::Timeout | JobState::Deadline | JobState::Cancelled | JobState::Preempted)
        );
    // A job that was still at work when it was stopped died of nothing else.
    if is_stopped && facts.stalled_at.is_none() {
        return None;
    }
    let room = room(run, reason, account, located);
    let waited = account.cause.domain == Domain::Network
        || matches!(reason, Some(Reason::VictimsError | Reason::Symptom));
    let (moment, before, after) = match facts.stalled_at {
        Some(stalled_at) => (stalled_at, LEAD, LEAD),
        None if room == Room::ForItsGpu => (ended_at, DRIFT, DRIFT),
        None => (ended_at, if waited { LONGEST_LEAD } else { LEAD }, DRIFT),
    };
    let weigher = Weigher { run, machines, located, room, moment };
    let near =
        facts.node_faults.iter().filter(|fault| (moment - before..=moment + after).contains(&fault.at));
    let fitting = near.filter_map(|fault| Some((fault, run.catalogue.node_rule(&fault.rule)?)));
    let fitting = fitting.filter(|&(fault, rule)| weigher.fits(fault, rule)).collect_vec();
    // What comes after the first fault is its fallout. A line that anybody could write displaces no proven one.
    let first = fitting.iter().min_by_key(|(fault, _)| {
        let is_unnamed = weigher.named_by_log(fault).is_none();
        (fault.unproven, !fault.names_the_job, is_unnamed, fault.at, &fault.node, &fault.rule)
    });
    match first {
        Some(&(first, rule)) => {
            let is_alike = |fault: &&NodeFault| {
                fault.rule == first.rule
                    && fault.unproven == first.unproven
                    && (fault.at - first.at).abs() <= TOGETHER
            };
            let alike = fitting.iter().map(|&(fault, _)| fault).filter(is_alike);
            Some((of_fault(first, rule, facts.stalled_at.is_some()), locate(machines, rule, alike)))
        }
        None if account.signature.id == time_limit(run)? => {
            Some(of_hang(facts.stalled_at?, ended_at, located))
        }
        None => None,
    }
}

fn time_limit<'a>(run: &Run<'a>) -> Option<&'a str> {
    run.catalogue.rule_for(JobState::Timeout).map(|rule| rule.key())
}

fn room(run: &Run, reason: Option<Reason>, account: &Account, located: &Located) -> Room {
    static OF_A_GPU: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i-u)\b(?:cuda|cublas|cudnn|nccl|hip|gpu)").expect("a valid pattern"));
    let is_of = |state| run.catalogue.rule_for(state).is_some_and(|rule| rule.key() == account.signature.id);
    let is_own = account.cause.domain.is_jobs_own() || account.cause.domain == Domain::Application;
    let is_silent = match reason {
        Some(Reason::FinalWarning | Reason::VictimsError) => !is_own,
        Some(reason) => reason > Reason::LastWords,
        None => true,
    };
    match account.cause.domain {
        _ if is_of(JobState::OutOfMemory) && located.origin.is_empty() => Room::ForMemory,
        _ if is_of(JobState::OutOfMemory) => Room::None,
        _ if is_silent || is_of(JobState::NodeFail) => Room::ForAny,
        _ if account.cause.caused_by == CausedBy::Job => Room::None,
        Domain::Network | Domain::Storage => Room::ForAny,
        Domain::Node if located.origin.is_empty() => Room::ForAny,
        Domain::Application | Domain::Unknown if OF_A_GPU.is_match(&account.cause.text) => Room::ForItsGpu,
        _ => Room::None,
    }
}

struct Weigher<'a> {
    run: &'a Run<'a>,
    machines: &'a Machines<'a>,
    located: &'a Located,
    room: Room,
    /// When the job ended or stalled.
    moment: DateTime<Utc>,
}

impl Weigher<'_> {
    fn fits(&self, fault: &NodeFault, rule: &NodeRule) -> bool {
        let has_room = match self.room {
            Room::None => false,
            Room::ForMemory => fault.names_the_job,
            Room::ForItsGpu => {
                fault.gpu.is_some() && (self.located.origin.is_empty() || self.named_by_log(fault).is_some())
            }
            Room::ForAny => true,
        };
        let is_the_dead_node = |node| self.machines.get(node).key() == self.machines.get(&fault.node).key();
        has_room
            && rule.ends_jobs()
            && (rule.class != Class::Job || fault.names_the_job)
            && self.run.facts.failed_node.as_ref().is_none_or(is_the_dead_node)
            && fault.is_beyond_chance(self.moment)
            && fault.gpu.as_ref().is_none_or(|gpu| self.may_be_its_gpu(fault, gpu))
    }

    fn named_by_log(&self, fault: &NodeFault) -> Option<&Origin> {
        let node = self.machines.get(&fault.node).name;
        self.located.origin.iter().find(|origin| origin.name == node)
    }

    /// The scheduler does not say which GPUs a job had. Where jobs share a node, the one that died at the fault
    /// had it; if several did, nothing tells which.
    fn may_be_its_gpu(&self, fault: &NodeFault, gpu: &str) -> bool {
        match self.named_by_log(fault).and_then(|origin| pci_address(origin.gpu.as_ref()?)) {
            Some(own) => own == gpu,
            None => {
                let own = (self.moment - fault.at).abs();
                fault.others_ended_at.iter().all(|&end| (end - fault.at).abs() > own + TOGETHER)
            }
        }
    }
}

fn of_fault(fault: &NodeFault, rule: &NodeRule, has_stalled: bool) -> Account {
    Account {
        cause: Cause {
            domain: rule.domain.unwrap_or_default(),
            caused_by: CausedBy::usual(rule.domain.unwrap_or_default()),
            text: fault.text.clone(),
            in_node_log: true,
            unproven: fault.unproven,
            ..Cause::default()
        },
        signature: rule.signature(&fault.detail),
        why: match (fault.names_the_job, has_stalled) {
            (true, _) => "It is in a node's own log, and names this job.",
            (false, true) => "A node logged it as the job stalled, and the job hung until it was ended.",
            (false, false) => {
                "A node logged it as the job died, too near to be chance, and the job's output says less."
            }
        },
    }
}

fn locate<'a>(machines: &Machines, rule: &NodeRule, faults: impl Iterator<Item = &'a NodeFault>) -> Located {
    if rule.class == Class::Shared {
        let why = "A node reported it, but it is a server's doing.".into();
        return Located { origin: Vec::new(), scope: OriginScope::Unknown, why };
    }
    let origin = faults.map(|fault| {
        let machine = machines.get(&fault.node);
        let (name, aliases, gpu) = (machine.name, machine.aliases, fault.gpu.clone());
        Origin { name, aliases, ranks: Vec::new(), rank_count: 0, gpu, inferred: false }
    });
    let origin =
        origin.sorted_by(|a, b| a.name.natural_cmp(&b.name)).dedup_by(|a, b| a.name == b.name).collect_vec();
    if origin.len() > 1 && Some(origin.len()) == machines.node_count() {
        return Located { origin, scope: OriginScope::All, why: "Every node of the job logged it.".into() };
    }
    Located { origin, scope: OriginScope::Some, why: "The node's own log reports it.".into() }
}

/// A node that would not let the job end stays its origin.
fn of_hang(stalled_at: DateTime<Utc>, ended_at: DateTime<Utc>, located: &Located) -> (Account, Located) {
    let seconds = (ended_at - stalled_at).num_seconds().max(0);
    let silence = match seconds {
        ..120 => format!("{seconds} seconds"),
        120..7200 => format!("{} minutes", seconds / 60),
        _ => format!("{} hours", seconds / 3600),
    };
    let advice = "More time would not have helped. Look for a deadlock, a rank that died, or a file system that stopped answering.";
    let account = Account {
        cause: Cause {
            text: format!("The job stalled, and wrote nothing for {silence} until its time limit."),
            ..Cause::default()
        },
        signature: Signature {
            id: HANG.0.into(),
            title: HANG.1.into(),
            advice: Some(advice.into()),
            variant: None,
        },
        why: "The collector saw it stall, so the time limit only ended it.",
    };
    let why = if located.origin.is_empty() { "Nothing names a node.".into() } else { located.why.clone() };
    (account, Located { origin: located.origin.clone(), scope: located.scope, why })
}
