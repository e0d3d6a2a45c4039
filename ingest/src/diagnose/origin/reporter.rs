//! The origin of an error that is a process's own: where that process ran.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use super::{Located, Pointer, Traced, Tracer, sites};
use crate::catalogue::Kind;
use crate::diagnose::Lead;
use crate::diagnose::layout::At;
use crate::diagnosis::{Domain, Origin, OriginScope};
use crate::evidence::{Numbering, Process, Site};

/// A launcher's report can overtake the buffered message by this many lines.
const OVERTAKEN: u64 = 80;
/// Any node may hold this many ranks.
const RANKS_OF_A_NODE: u32 = 16;

impl Tracer<'_> {
    /// `alike` are all the clues that tell of the cause, `lead` among them.
    pub(super) fn locate_reporters(&self, lead: Lead, alike: &[Lead]) -> Located {
        let mut located = self.locate(self.reporters(lead, alike));
        let every_task = self.run.facts.task_count.is_some_and(|tasks| tasks > 1 && lead.ranks >= tasks)
            && lead.sites.iter().all(|site| site.by.worker.is_none());
        if every_task
            && let Some(nodes) = self.machines.allocation().filter(|nodes| nodes.len() > located.origin.len())
        {
            let (named, why) = self.reporters(lead, alike);
            let rest = nodes.hosts().map(|host| Pointer::to(host, true));
            located = self.locate((named.into_iter().chain(rest).collect(), why));
        }
        if self.has_a_copy_for_each_task(lead) {
            let (named, why) = self.reporters(lead, alike);
            let rest = self.machines.named(false).map(|machine| Pointer::to(machine.name, true));
            located = self.locate((named.into_iter().chain(rest).collect(), why));
        }
        let count = located.origin.len();
        let everywhere = || match self.machines.node_count() {
            Some(nodes) => nodes > 1 && count >= nodes,
            None => count >= self.machines.named(true).count() && !lacks_first_node(&located.origin),
        };
        if count > 1 && everywhere() {
            located.scope = OriginScope::All;
            located.why = "It arose on every node of the job, so it is evidence against none.".into();
        }
        located
    }

    /// Teardown may reach the tasks that printed an error before they can exit. With one task on each node,
    /// the copies may as well be those of one node's workers.
    fn has_a_copy_for_each_task(&self, lead: Lead) -> bool {
        if !lead.sites.is_empty() || lead.count < 2 {
            return false;
        }
        let tasks = self.layout.ranks(Numbering::Rank);
        let is_whole = tasks.last().is_some_and(|&last| last as usize + 1 == tasks.len());
        is_whole && tasks.len() as u64 == lead.count && tasks.len() > self.machines.named(false).count()
    }

    fn reporters(&self, lead: Lead, alike: &[Lead]) -> Traced {
        let (mut pointers, mut unplaced) = (Vec::new(), Vec::new());
        for (at, site) in sites(alike) {
            match self.point_at(&site.by, at) {
                Some(pointer) => pointers.push(pointer),
                None => unplaced.push(&site.by),
            }
        }
        // A launcher's report would have placed its own ranks, so other ranks' deaths say nothing of these.
        let known_by_rank = !unplaced.is_empty() && unplaced.iter().all(|process| process.ranks.is_some());
        let mut why = match pointers.first() {
            Some(first) if first.inferred => {
                "The log gives only the rank; the layout of the job places it on this node."
            }
            Some(first) if first.process.host.is_some() => "The line of the cause names it.",
            Some(_) => "The cause names a rank, and another line places that rank on this node.",
            None if known_by_rank => "The log gives a rank, and nothing places it on a node.",
            None => "No line ties the cause to a node.",
        };
        let elsewhere_too = self.spans_more_nodes(&pointers, &unplaced);
        if pointers.is_empty() || elsewhere_too {
            let mut deaths = self.deaths(lead, alike, elsewhere_too);
            deaths.retain(|death| {
                !known_by_rank || death.process.ranks.is_none() && death.process.worker.is_none()
            });
            if pointers.is_empty() && !deaths.is_empty() {
                why = "The cause names no host; the first processes to die of it ran here.";
            }
            pointers.extend(deaths);
        }
        let only =
            if pointers.iter().all(|pointer| self.is_other_name(pointer)) { self.only_node() } else { None };
        let (mut pointers, why) = match only {
            Some(only) if pointers.is_empty() || self.machines.allocation().is_some() => only,
            _ if pointers.is_empty() && !known_by_rank => self.only_speaker().unwrap_or((pointers, why)),
            _ => (pointers, why),
        };
        // What the cause says of its process holds for the one node that was found for it.
        if let Ok(host) = pointers.iter().map(|pointer| pointer.host.clone()).all_equal_value() {
            let own = unplaced
                .into_iter()
                .map(|process| Pointer { process: process.clone(), ..Pointer::to(host.clone(), true) });
            let own = own.collect_vec();
            if own.iter().any(|own| own.process.worker.is_some()) {
                pointers.iter_mut().for_each(|pointer| pointer.process.ranks = None);
            }
            pointers.extend(own);
        }
        (pointers, why)
    }

    /// A name of another scheme than the allocation's, such as a container's.
    fn is_other_name(&self, pointer: &Pointer) -> bool {
        let machine = self.machines.get(&pointer.host);
        !machine.allocated && !self.machines.is_named_like_allocation(&machine)
    }

    /// Whether a worker that met the cause is numbered below the first worker of every node found.
    fn spans_more_nodes(&self, pointers: &[Pointer], unplaced: &[&Process]) -> bool {
        let lowest_unplaced = unplaced.iter().filter_map(|process| process.worker).min();
        let lowest_placed = self.layout.ranks(Numbering::Worker).first().copied();
        !pointers.is_empty() && lowest_unplaced.zip(lowest_placed).is_some_and(|(a, b)| a < b)
    }

    /// The processes whose deaths are reported first after a cause that names none.
    fn deaths(&self, cause: Lead, alike: &[Lead], in_teardown_too: bool) -> Vec<Pointer> {
        let leads = self.run.leads().collect_vec();
        let in_reach = |lead: &&Lead| lead.log != cause.log || lead.last_line + OVERTAKEN >= cause.line;
        let may_have_run = self.may_have_run(alike);
        let placed = |lead: &Lead| {
            let from = if lead.log == cause.log { cause.line.saturating_sub(OVERTAKEN) } else { 0 };
            let point = |site: &Site| {
                let pointer = self.point_at(&site.by, At { log: lead.log, line: site.line })?;
                may_have_run(&pointer).then_some((site.line, pointer))
            };
            let pointers = lead.sites.iter().filter(|site| site.line >= from).filter_map(point).collect_vec();
            // A launcher may tell of a death first, and of its host only in a closing summary.
            let first = pointers.first().map_or(lead.line, |&(line, _)| line);
            let teardown = leads.iter().find(|other| {
                other.log == lead.log
                    && other.line > first
                    && matches!(other.kind, Kind::Fallout | Kind::Stop)
            });
            let to = match teardown {
                Some(teardown) if !in_teardown_too => teardown.line,
                _ => u64::MAX,
            };
            let in_time = pointers.into_iter().filter(|&(line, _)| line < to || lead.kind != Kind::Exit);
            in_time.map(|(_, pointer)| pointer).collect_vec()
        };
        let stopped = |lead: &&Lead| {
            leads.iter().any(|stop| stop.kind == Kind::Stop && stop.log == lead.log && stop.line < lead.line)
        };
        let deaths =
            leads.iter().filter(|lead| lead.kind.is_death() || lead.kind == Kind::Fault).filter(in_reach);
        let deaths = deaths.filter(|lead| !stopped(lead) && !alike.iter().any(|own| own.is(lead)));
        // A kill is how launchers clean up. It is also how memory runs out, but any other death says more.
        let deaths = deaths
            .filter(|lead| !(lead.is_kill() && lead.may_be_teardown()) || cause.domain() == Domain::Limit)
            .sorted_by_key(|lead| (lead.may_be_teardown(), lead.log != cause.log, lead.line < cause.line));
        let mut found = deaths.map(|lead| (lead, placed(lead))).filter(|(_, pointers)| !pointers.is_empty());
        let Some((first, mut pointers)) = found.next() else { return Vec::new() };
        let printed = alike.iter().map(|lead| lead.count).max().unwrap_or(1) as usize;
        let victims = leads.iter().filter(|lead| lead.is_from_victim()).copied().collect_vec();
        // The launcher starts its teardown at the first death, however many are dying of the same error.
        let died_alike =
            leads.iter().filter(|lead| lead.is_like(first) && !stopped(lead)).copied().collect_vec();
        let died_alike =
            sites(&died_alike).filter_map(|(at, site)| self.point_at(&site.by, at)).collect_vec();
        let enough =
            if victims.is_empty() { processes(&died_alike).div_ceil(2) } else { processes(&died_alike) };
        if printed > processes(&pointers) && printed >= enough && !first.may_be_teardown() {
            pointers = died_alike.into_iter().filter(&may_have_run).collect();
        } else if !victims.is_empty() {
            // Those who lost a peer die too, a moment later.
            pointers.truncate(printed);
        }
        if victims.is_empty() && (in_teardown_too || printed > pointers.len()) {
            let schemes: HashSet<_> = pointers.iter().map(|pointer| pointer.host.scheme()).collect();
            let more = found
                .filter(|(lead, _)| lead.kind == first.kind && !lead.may_be_teardown())
                .flat_map(|(_, more)| more);
            pointers
                .extend(more.filter(|pointer| in_teardown_too || schemes.contains(&pointer.host.scheme())));
        }
        pointers
    }

    /// Tells whether a dead process can have been on a host with one of the workers that met the cause.
    fn may_have_run(&self, alike: &[Lead]) -> impl Fn(&Pointer) -> bool {
        let workers: BTreeSet<_> = sites(alike).filter_map(|(_, site)| site.by.worker).collect();
        let first_workers = self.layout.first_workers();
        let starts: BTreeSet<_> = first_workers.values().copied().collect();
        let workers_are_tasks = starts.is_empty() && self.every_worker_is_a_task();
        move |pointer| match (
            first_workers.get(&self.machines.get(&pointer.host).key()),
            pointer.process.ranks,
        ) {
            _ if workers.is_empty() => true,
            (Some(&start), _) => {
                let next_host = starts.range(start..).nth(1).copied().unwrap_or(u32::MAX);
                workers.range(start..next_host).next().is_some()
            }
            (None, Some((first, last))) if workers_are_tasks => {
                workers.range(first..).next().is_some_and(|&worker| worker <= last)
            }
            (None, _) => true,
        }
    }

    /// Whether several workers complained, and the launcher reports a task of each one's number.
    fn every_worker_is_a_task(&self) -> bool {
        let leads = self.run.leads().collect_vec();
        let tasks = self.layout.ranks(Numbering::Rank);
        let workers: BTreeSet<_> = sites(&leads).filter_map(|(_, site)| site.by.worker).collect();
        workers.len() > 1 && workers.is_subset(&tasks)
    }

    /// The one host that a log names, unless the job is known to have had more.
    fn only_speaker(&self) -> Option<Traced> {
        let alone = self.machines.node_count().is_none_or(|count| count == 1)
            && self.machines.named(true).count() == 1;
        let torn_down = self.run.leads().any(|lead| lead.kind == Kind::Fallout && !lead.sites.is_empty());
        if !alone || torn_down {
            return None;
        }
        let machine = self.machines.named(false).next()?;
        Some((
            vec![Pointer::to(machine.name, true)],
            "It is the only host on which the log shows the job running.",
        ))
    }
}

fn processes(pointers: &[Pointer]) -> usize {
    let size =
        |pointer: &Pointer| pointer.process.ranks.map_or(1, |(first, last)| (last - first) as usize + 1);
    pointers.iter().map(size).sum()
}

/// Whether the ranks are too high for any of these nodes to be the job's first, were they all that it had.
fn lacks_first_node(origin: &[Origin]) -> bool {
    let ranks = origin.iter().flat_map(|node| &node.ranks).minmax().into_option();
    let all_ranked = origin.iter().all(|node| !node.ranks.is_empty());
    ranks.is_some_and(|(&lowest, &highest)| {
        all_ranked && lowest >= RANKS_OF_A_NODE && lowest as usize * origin.len() > highest as usize
    })
}
