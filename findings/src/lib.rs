//! Runs in, findings out. Nothing here touches a database, a clock or an async runtime.
//! docs/method.md explains the method.

mod chance;
pub mod earlier;
mod evidence;
mod finding;
mod follows;
pub mod history;
mod incidents;
mod node_set;
mod outcomes;
mod passes;
mod scope;
mod service;
mod standing;
mod verdicts;
pub mod wording;
mod workload;

pub use finding::{BACK_IN_SERVICE, Finding, OUT_OF_SERVICE, Status};
pub use follows::{Conclusion, Follows};
use history::{DAY, History, Time, Window};
pub use incidents::Incident;
use itertools::Itertools;
pub use node_set::NodeSet;
pub use outcomes::{Effect, Outcome};
use passes::Passes;
use scope::Scope;
pub use service::DRAIN_GRACE;
pub use standing::{Concern, Standing, ToCheck};
use verdicts::Analysis;
pub use verdicts::{Pattern, Place, Verdict};

/// A finding's status compares it with the window that ended this much earlier.
pub const LOOK_BACK: Time = 7 * DAY;

/// All that one window shows.
#[derive(Debug)]
pub struct Assessment {
    pub fleet_size: usize,
    pub run_count: usize,
    /// Strongest first.
    pub findings: Vec<Finding>,
    pub gone: Vec<Finding>,
    pub to_check: Vec<ToCheck>,
    /// Newest first.
    pub incidents: Vec<Incident>,
    /// By node.
    pub standings: Vec<Standing>,
    pub conclusions: Vec<Conclusion>,
    pub outcomes: Vec<Outcome>,
}

/// The history must reach `LOOK_BACK` further back than the window, and for a node that may have
/// stopped, a window's length back from then.
pub fn assess(history: &History, window: Window) -> Assessment {
    let earlier = window.earlier_by(LOOK_BACK);
    let judge_earlier = || {
        let scope = Scope::new(history, earlier);
        findings(&scope, &Analysis::run(&scope))
    };
    let (scope, analysis, earlier_findings) = std::thread::scope(|threads| {
        let earlier_findings = threads.spawn(judge_earlier);
        let scope = Scope::new(history, window);
        let analysis = Analysis::run(&scope);
        (scope, analysis, earlier_findings.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let mut findings = findings(&scope, &analysis);
    let gone = finding::compare(&scope, &mut findings, earlier_findings, earlier.to);

    let acted_on = scope.events.iter().filter(|event| outcomes::is_action(event)).map(|event| event.node);
    let struck = scope.observations.iter().filter(|o| o.is_hardware()).flat_map(|o| o.origin.iter());
    let passes = Passes::of(&scope, acted_on.chain(struck));
    let (standings, to_check) = standing::all(&scope, &analysis, &passes);
    Assessment {
        fleet_size: scope.fleet_size,
        run_count: history.runs.iter().filter(|run| window.holds(run.ended)).count(),
        findings,
        gone,
        to_check,
        incidents: analysis.outages.iter().rev().map(|outage| Incident::new(&scope, outage)).collect(),
        standings,
        conclusions: follows::all(&scope, &analysis),
        outcomes: outcomes::all(&scope, &analysis, &passes),
    }
}

fn findings(scope: &Scope, analysis: &Analysis) -> Vec<Finding> {
    analysis.candidates.iter().map(|candidate| Finding::new(scope, analysis, candidate)).collect_vec()
}

/// A node whose evidence may reach back before the window, because it has stopped working.
pub struct Stopped {
    pub node: usize,
    /// Unknown if it has run nothing in the history so far.
    pub at: Option<Time>,
    pub why: Stop,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Drained,
    Idle,
    /// Its work is not all uploaded. It matters only if it has had repeated hardware errors.
    Unwatched,
}

/// The nodes for which `assess` needs more than the window's history.
pub fn stopped(history: &History, window: Window) -> Vec<Stopped> {
    let scope = Scope::new(history, window);
    let stopped = scope.service.iter().enumerate().filter_map(|(node, service)| {
        let (at, why) = match service.stopped {
            Some(_) if service.out_since.is_some() => (service.stopped, Stop::Drained),
            Some(_) => (service.stopped, Stop::Idle),
            None if !scope.sees_all_work => (service.last_heard, Stop::Unwatched),
            None if !service.has_run => (None, Stop::Idle),
            None => return None,
        };
        Some(Stopped { node, at, why })
    });
    stopped.collect()
}
