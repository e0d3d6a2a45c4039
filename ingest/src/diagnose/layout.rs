//! Finds the host of a rank: from what the logs say, or from the allocation where that is certain.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::Run;
use super::machines::Machines;
use crate::evidence::{Numbering, Place, Process};
use crate::job::{JobState, Step};
use crate::nodes::{Hostlist, NodeName};

/// Places are indexed by blocks of this many ranks.
const BLOCK: u32 = 64;
/// More ranks than this on one node are taken for a misprint.
const MAX_RANGE: u32 = 2_048;

/// Where something was printed.
#[derive(Clone, Copy)]
pub(super) struct At {
    pub log: usize,
    pub line: u64,
}

pub(super) struct Layout<'a> {
    run: &'a Run<'a>,
    machines: &'a Machines<'a>,
    places: HashMap<(Numbering, u32), Vec<(usize, &'a Place)>>,
    /// The nodes in order, and the ranks on each.
    blocks: OnceCell<Option<(Vec<NodeName>, u32)>>,
}

impl<'a> Layout<'a> {
    pub fn new(run: &'a Run<'a>, machines: &'a Machines<'a>) -> Self {
        let places = run.logs.iter().enumerate().flat_map(|(log, (_, evidence))| {
            evidence.map.places.iter().flat_map(move |place| {
                let sane =
                    place.ranks.ranges().filter(|(first, last)| last.saturating_sub(*first) < MAX_RANGE);
                let blocks = sane.flat_map(|(first, last)| first / BLOCK..=last / BLOCK).dedup();
                blocks.map(move |block| ((place.numbering, block), (log, place)))
            })
        });
        Self { run, machines, places: places.into_group_map(), blocks: OnceCell::new() }
    }

    /// The host that the logs give for a process.
    pub fn host_of(&self, process: &Process, at: At) -> Option<NodeName> {
        let by_rank = || self.placed(Numbering::Rank, process.ranks?.0, at);
        let by_worker = || self.placed(Numbering::Worker, process.worker?, at);
        process.host.clone().or_else(|| by_rank().or_else(by_worker).cloned())
    }

    /// The host that the allocation, or else the ranks on either side, give for a process.
    pub fn infer(&self, process: &Process, at: At) -> Option<NodeName> {
        let (rank, _) = process.ranks?;
        self.allocated_to(rank).or_else(|| self.surrounded(rank, at))
    }

    /// Two ranks in a row on either side show that the host's ranks were not dealt out in turn.
    fn surrounded(&self, rank: u32, at: At) -> Option<NodeName> {
        let host = |offset| self.placed(Numbering::Rank, rank.checked_add_signed(offset)?, at);
        [-2, -1, 1, 2].into_iter().map(host).all_equal_value().ok()?.cloned()
    }

    fn allocated_to(&self, rank: u32) -> Option<NodeName> {
        let (hosts, per_node) = self.blocks.get_or_init(|| self.certain_blocks()).as_ref()?;
        hosts.get((rank / per_node) as usize).cloned()
    }

    /// Every rank of a numbering that the logs place.
    pub fn ranks(&self, numbering: Numbering) -> BTreeSet<u32> {
        let blocks = self.places.iter().filter(|((of, _), _)| *of == numbering);
        let ranks = blocks.flat_map(|(&(_, block), places)| {
            let all = block * BLOCK..=block * BLOCK + (BLOCK - 1);
            all.filter(|&rank| places.iter().any(|(_, place)| place.ranks.contains(rank)))
        });
        ranks.collect()
    }

    /// The first worker that the logs place on each host. A host's workers are numbered in a row.
    pub fn first_workers(&self) -> HashMap<String, u32> {
        let places = self.run.logs.iter().flat_map(|(_, log)| &log.map.places);
        let workers = places.filter(|place| place.numbering == Numbering::Worker);
        let first =
            |place: &Place| Some((self.machines.get(&place.host).key(), place.ranks.ranges().next()?.0));
        workers.filter_map(first).into_grouping_map().min()
    }

    /// Where steps disagree, the report of the rank's death counts, and else the last word before.
    fn placed(&self, numbering: Numbering, rank: u32, at: At) -> Option<&'a NodeName> {
        let current = |&&(log, place): &&(usize, &Place)| {
            place.ranks.contains(rank)
                && (log != at.log || self.run.logs[log].1.map.in_one_step(at.line, place.line))
        };
        let places = self.places.get(&(numbering, rank / BLOCK))?.iter().filter(current).collect_vec();
        let agree = || places.iter().map(|(_, place)| self.machines.get(&place.host).key()).all_equal();
        if places.len() == 1 || agree() {
            return places.first().map(|(_, place)| &place.host);
        }
        let here = places.iter().filter(|(log, _)| *log == at.log && numbering == Numbering::Rank);
        let nearest = here.min_by_key(|(_, place)| (place.line < at.line, place.line.abs_diff(at.line)));
        nearest.map(|(_, place)| &place.host)
    }

    /// One task on each node leaves no choice. Several may be dealt out in blocks or in turn, so then
    /// a log must show that they were in blocks.
    fn certain_blocks(&self) -> Option<(Vec<NodeName>, u32)> {
        let (nodes, tasks) = self.step_that_failed()?;
        let per_node = tasks.checked_div(u32::try_from(nodes.len()).ok()?).filter(|&count| count > 0)?;
        let hosts =
            (per_node as usize * nodes.len() == tasks as usize).then(|| nodes.hosts().collect_vec())?;
        let mut shown_in_blocks = per_node == 1 || hosts.len() == 1;
        let places = self.run.logs.iter().flat_map(|(_, log)| &log.map.places);
        for place in places.filter(|place| place.numbering == Numbering::Rank) {
            let machine = self.machines.get(&place.host);
            if !machine.allocated {
                continue;
            }
            for rank in place.ranks.ranges().flat_map(|(first, last)| [first, last]) {
                if hosts.get((rank / per_node) as usize) != Some(&machine.name) {
                    return None;
                }
                shown_in_blocks |= hosts[rank as usize % hosts.len()] != machine.name;
            }
        }
        shown_in_blocks.then_some((hosts, per_node))
    }

    /// The nodes and tasks that ranks were counted over: those of the steps that may have failed, or the job's.
    fn step_that_failed(&self) -> Option<(&'a Hostlist, u32)> {
        let (facts, allocation) = (self.run.facts, self.machines.allocation());
        let mut steps =
            facts.steps.iter().filter(|step| step.id.starts_with(|c: char| c.is_ascii_digit())).peekable();
        if steps.peek().is_none() {
            return allocation.zip(facts.task_count);
        }
        let suspects = steps.filter(|step| step.state != Some(JobState::Completed));
        let layout = |step: &'a Step| step.nodes.as_ref().zip(step.task_count);
        let (nodes, tasks) = suspects.map(layout).all_equal_value().ok()??;
        // mpirun starts one daemon on each node as a step, and numbers its ranks by itself.
        let may_be_daemons = tasks as usize == nodes.len() && facts.task_count != Some(tasks);
        (!may_be_daemons && allocation.is_none_or(|all| nodes.len() <= all.len())).then_some((nodes, tasks))
    }
}
