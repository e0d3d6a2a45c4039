//! Finds the nodes where a cause arose, and says why those.

mod peer;
mod reporter;

use std::collections::HashMap;

use itertools::Itertools;

use super::cause::Choice;
use super::layout::{At, Layout};
use super::machines::Machines;
use super::{Lead, Run};
use crate::catalogue::{Blames, Kind, Rule};
use crate::diagnosis::{Origin, OriginScope};
use crate::evidence::{Process, Site};
use crate::nodes::NodeName;
use crate::ranks::RankSet;

const MAX_RANKS_PER_NODE: usize = 1_000;

pub(super) struct Located {
    pub origin: Vec<Origin>,
    pub scope: OriginScope,
    pub why: String,
}

/// A host that the evidence points to.
struct Pointer {
    host: NodeName,
    process: Process,
    inferred: bool,
}

/// The hosts, and how they were found or why none was.
type Traced = (Vec<Pointer>, &'static str);

struct Tracer<'a> {
    run: &'a Run<'a>,
    machines: &'a Machines<'a>,
    layout: Layout<'a>,
}

pub(super) fn of_cause(run: &Run, machines: &Machines, choice: &Choice) -> Located {
    let tracer = Tracer { run, machines, layout: Layout::new(run, machines) };
    let lead = choice.lead;
    let alike = run
        .leads()
        .filter(|other| other.is_like(&lead) && other.blames() == lead.blames())
        .chain(choice.wrapper.or_else(|| wrapper_of(run, lead)))
        .collect_vec();
    if let Some(blamed) = tracer.blamed_by_scheduler(lead.rule).or_else(|| tracer.failed_alone(lead)) {
        return tracer.locate(blamed);
    }
    let traced = match lead.blames() {
        Blames::Reporter => return tracer.locate_reporters(lead, &alike),
        Blames::Peer => tracer.accused_peers(lead, &alike),
        Blames::Silent => tracer.silent_ranks(&alike),
        Blames::Nobody => tracer.holdouts(lead.kind),
    };
    tracer.locate(traced)
}

/// The origin of a failure that the scheduler's state names.
pub(super) fn of_state(
    run: &Run,
    machines: &Machines,
    rule: Option<&Rule>,
    choice: Option<&Choice>,
) -> Located {
    let tracer = Tracer { run, machines, layout: Layout::new(run, machines) };
    let kind = rule.map_or(Kind::Exit, |rule| rule.kind);
    let certain = tracer
        .blamed_by_scheduler(rule)
        .or_else(|| if kind == Kind::Fault { tracer.only_node() } else { None });
    if let Some(certain) = certain {
        return tracer.locate(certain);
    }
    match choice {
        _ if kind == Kind::Stop => tracer.locate(tracer.holdouts(kind)),
        // Those who outlive a dead node fail too, so only whom they accuse counts.
        Some(choice)
            if choice.lead.is_from_victim() || !is_node_failure(rule) && choice.lead.kind == Kind::Exit =>
        {
            of_cause(run, machines, choice)
        }
        _ => tracer.locate((Vec::new(), "Nothing names a node.")),
    }
}

/// The message whose text holds `lead` each time that it is printed, and whose first line may name the process.
fn wrapper_of<'a>(run: &Run<'a>, lead: Lead) -> Option<Lead<'a>> {
    run.leads_of(lead.log)
        .find(|outer| outer.is_wrapper() && outer.encloses(&lead) && outer.count <= lead.count)
}

fn is_node_failure(rule: Option<&Rule>) -> bool {
    rule.is_some_and(|rule| rule.states.contains(&crate::job::JobState::NodeFail))
}

impl Pointer {
    fn to(host: NodeName, inferred: bool) -> Self {
        Self { host, process: Process::default(), inferred }
    }
}

/// Each site of the leads, with its place in the logs.
fn sites<'a>(leads: &[Lead<'a>]) -> impl Iterator<Item = (At, &'a Site)> {
    leads
        .iter()
        .flat_map(|lead| lead.clue.sites.iter().map(|site| (At { log: lead.log, line: site.line }, site)))
}

impl Tracer<'_> {
    /// Where a process ran, if the logs or the allocation say.
    fn point_at(&self, process: &Process, at: At) -> Option<Pointer> {
        let named = self.layout.host_of(process, at).map(|host| (host, false));
        let (host, inferred) = named.or_else(|| Some((self.layout.infer(process, at)?, true)))?;
        Some(Pointer { host, process: process.clone(), inferred })
    }

    fn blamed_by_scheduler(&self, rule: Option<&Rule>) -> Option<Traced> {
        let namesake = rule.and_then(|rule| self.run.catalogue.rule(rule.key()));
        if !is_node_failure(namesake) {
            return None;
        }
        let node = self.run.facts.failed_node.clone()?;
        Some((vec![Pointer::to(node, false)], "The scheduler names it as the node that failed."))
    }

    /// The node that reports a node's failure is that node if the job had no other. So it is if the log knows
    /// of no other, and its own processes would not end.
    fn failed_alone(&self, lead: Lead) -> Option<Traced> {
        if !is_node_failure(self.run.catalogue.rule(lead.rule?.key())) || !lead.is_from_victim() {
            return None;
        }
        let stuck =
            self.machines.node_count().is_none() && self.run.leads().any(|lead| lead.kind == Kind::Holdout);
        let why = "It is the only node that the log names, and its processes would not end.";
        self.only_node().or_else(|| stuck.then_some((vec![Pointer::to(self.only_name()?, true)], why)))
    }

    fn only_node(&self) -> Option<Traced> {
        let host = match self.machines.nodes() {
            Some(nodes) if nodes.len() == 1 => nodes.hosts().next()?,
            None if self.machines.node_count() == Some(1) => self.only_name()?,
            _ => return None,
        };
        Some((vec![Pointer::to(host, true)], "The job had no other node."))
    }

    fn only_name(&self) -> Option<NodeName> {
        let machine = self.machines.named(true).exactly_one().ok()?;
        (!machine.name.is_address()).then_some(machine.name)
    }

    fn holdouts(&self, cause: Kind) -> Traced {
        if !matches!(cause, Kind::Stop | Kind::Verdict | Kind::Fallout) {
            return (Vec::new(), "This failure is no one node's doing.");
        }
        let holdouts = self.run.leads().filter(|lead| lead.kind == Kind::Holdout).collect_vec();
        let pointers = sites(&holdouts).filter_map(|(at, site)| self.point_at(&site.by, at)).collect_vec();
        if pointers.is_empty() {
            (pointers, "The job was ended as a whole; the hosts in those lines only report it.")
        } else {
            (pointers, "Its processes would not end when the job was stopped.")
        }
    }

    /// Gathers the pointers by machine.
    fn locate(&self, (pointers, why): Traced) -> Located {
        let (mut origin, mut index_of, mut foreign) = (Vec::<Origin>::new(), HashMap::new(), None);
        let (mut machine_of, mut ranks_of) = (HashMap::new(), HashMap::<usize, RankSet>::new());
        for Pointer { host, process, inferred } in pointers {
            let index = *machine_of.entry(host).or_insert_with_key(|host| {
                let machine = self.machines.get(host);
                if self.machines.is_foreign(&machine) {
                    foreign = Some(machine.name);
                    return None;
                }
                Some(*index_of.entry(machine.key()).or_insert_with(|| {
                    let (name, aliases) = (machine.name, machine.aliases);
                    origin.push(Origin {
                        name,
                        aliases,
                        ranks: Vec::new(),
                        rank_count: 0,
                        gpu: None,
                        inferred,
                    });
                    origin.len() - 1
                }))
            });
            let Some(index) = index else { continue };
            if let Some(range) = process.worker.map(|worker| (worker, worker)).or(process.ranks) {
                ranks_of.entry(index).or_default().insert(range);
            }
            let node = &mut origin[index];
            node.gpu = node.gpu.take().or(process.gpu);
            node.inferred &= inferred;
        }
        for (index, ranks) in ranks_of {
            origin[index].ranks =
                ranks.ranges().flat_map(|(first, last)| first..=last).take(MAX_RANKS_PER_NODE).collect();
            origin[index].rank_count = ranks.len();
        }
        // More machines than the job had cannot all be its nodes under second names.
        if self.machines.allocation().is_some_and(|nodes| origin.len() > nodes.len()) {
            let unproven = origin.extract_if(.., |node| !self.machines.get(&node.name).allocated);
            foreign = unproven.last().map(|node| node.name);
        }
        let why = match foreign {
            Some(name) if origin.is_empty() => {
                format!("The log points to {name}, which is not among the job's nodes.")
            }
            _ => why.to_owned(),
        };
        let scope = if origin.is_empty() { OriginScope::Unknown } else { OriginScope::Some };
        Located { origin, scope, why }
    }
}
