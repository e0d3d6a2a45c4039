use itertools::Itertools;
use rapsheet_ingest::blame::CausedBy;
use rapsheet_ingest::diagnosis::Domain;
use rapsheet_ingest::job::EventKind;

use crate::NodeSet;
use crate::history::{Event, Failure, History, Run, Time, Work};

/// An error is the first node's to print if it has named that one in this share of jobs, on this many nodes.
const NEARLY_ALWAYS: f64 = 0.9;
const FIRST_NODES: usize = 3;

/// A run's failure or a reported fault.
#[derive(Debug, Clone)]
pub struct Observation<'a> {
    pub at: Time,
    pub signature: usize,
    pub domain: Domain,
    pub caused_by: CausedBy,
    /// Where it arose: as named, or the only node of the job.
    pub origin: NodeSet,
    pub source: Source<'a>,
}

#[derive(Debug, Clone, Copy)]
pub enum Source<'a> {
    Run(FailedRun<'a>),
    Fault(&'a Event),
}

#[derive(Debug, Clone, Copy)]
pub struct FailedRun<'a> {
    /// Its place among the scope's runs.
    pub index: usize,
    pub run: &'a Run,
    pub work: &'a Work,
    pub failure: &'a Failure,
}

impl<'a> Observation<'a> {
    pub fn of_run(history: &'a History, index: usize, run: &'a Run) -> Option<Self> {
        let failure = run.failure.as_deref()?;
        let is_located = failure.blameless || !failure.origin.is_empty();
        Some(Self {
            at: run.times.ended,
            signature: failure.signature,
            domain: failure.domain,
            caused_by: failure.caused_by,
            origin: if is_located { failure.origin.clone() } else { run.nodes.only().into_iter().collect() },
            source: Source::Run(FailedRun { index, run, work: &history.works[run.work], failure }),
        })
    }

    pub fn of_fault(event: &'a Event) -> Option<Self> {
        if event.kind != EventKind::Fault {
            return None;
        }
        Some(Self {
            at: event.at,
            signature: event.signature?,
            domain: Domain::Node,
            caused_by: CausedBy::Machine,
            origin: NodeSet::from_iter([event.node]),
            source: Source::Fault(event),
        })
    }

    pub fn failed_run(&self) -> Option<FailedRun<'a>> {
        match self.source {
            Source::Run(failed) => Some(failed),
            Source::Fault(_) => None,
        }
    }

    pub fn run_id(&self) -> Option<i64> {
        Some(self.failed_run()?.failure.run_id)
    }

    pub fn fault_id(&self) -> Option<i64> {
        match self.source {
            Source::Run(_) => None,
            Source::Fault(event) => Some(event.id),
        }
    }

    pub fn user(&self) -> Option<usize> {
        self.failed_run()?.work.user
    }

    pub fn began(&self) -> Time {
        self.failed_run().map_or(self.at, |failed| failed.run.times.began)
    }

    pub fn node_hours(&self) -> f64 {
        self.failed_run().map_or(0.0, |failed| failed.failure.node_hours)
    }

    pub fn is_dated(&self) -> bool {
        self.failed_run().is_none_or(|failed| !failed.failure.undated)
    }

    pub fn is_blameless(&self) -> bool {
        self.failed_run().is_some_and(|failed| failed.failure.blameless)
    }

    /// A hardware error on a known node.
    pub fn is_hardware(&self) -> bool {
        self.domain == Domain::Node && !self.origin.is_empty()
    }

    pub fn may_be_hang(&self) -> bool {
        self.domain == Domain::Limit && self.failed_run().is_some_and(|failed| failed.run.may_have_hung())
    }

    /// A proven fault event or the scheduler says it, and not a job.
    pub fn is_from_site(&self) -> bool {
        match self.source {
            Source::Run(failed) => failed.failure.lost_a_node && !failed.work.self_reported,
            Source::Fault(event) => !event.unproven,
        }
    }

    /// It comes from a line that any user could have written, so it is nobody's word.
    pub fn is_unproven(&self) -> bool {
        match self.source {
            Source::Run(failed) => failed.failure.unproven,
            Source::Fault(event) => event.unproven,
        }
    }

    /// The nodes that could be to blame: its origin, or else its whole allocation.
    pub fn touches(&self) -> &NodeSet {
        match self.source {
            Source::Run(failed) if self.origin.is_empty() => &failed.run.nodes,
            _ => &self.origin,
        }
    }
}

/// Some errors are printed by a job's first node wherever they arose, as when rank 0 checks a sum. They name nobody.
pub fn discount_first_nodes(observations: &mut [Observation]) {
    let is_placed = |it: &&mut Observation| {
        it.domain == Domain::Application
            && it.origin.len() == 1
            && it.failed_run().is_some_and(|failed| failed.run.nodes.len() > 1)
    };
    for alike in observations.iter_mut().filter(is_placed).into_group_map_by(|it| it.signature).into_values()
    {
        let count = alike.len() as f64;
        let names_first =
            |it: &&mut Observation| it.origin.only() == it.failed_run().and_then(|it| it.failure.head);
        let on_first = alike.into_iter().filter(names_first).collect_vec();
        // In a job of two or three nodes, chance often picks the first.
        let in_large_jobs =
            on_first.iter().filter(|it| it.failed_run().is_some_and(|it| it.run.nodes.len() > 3));
        if on_first.len() as f64 >= NEARLY_ALWAYS * count
            && in_large_jobs.map(|it| it.origin.only()).unique().count() >= FIRST_NODES
        {
            on_first.into_iter().for_each(|it| it.origin = NodeSet::default());
        }
    }
}
