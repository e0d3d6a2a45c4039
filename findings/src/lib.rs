//! History in, assessment out. Nothing here touches a database, a clock or an async runtime.
//! docs/method.md explains the model.

mod blame;
mod chance;
mod component;
pub mod earlier;
mod finding;
mod follows;
pub mod history;
mod incidents;
mod model;
mod node_set;
mod observation;
mod other_repairs;
mod outcomes;
mod peers;
mod reason;
mod scope;
mod service;
mod standing;
mod threads;
mod trouble;
pub mod wording;

pub use blame::RevisedBlame;
pub use component::Component;
pub use finding::{BACK_IN_SERVICE, Finding, OUT_OF_SERVICE, Pattern, Status, Verdict};
pub use follows::{Conclusion, Follows};
use history::{History, Window};
pub use incidents::Incident;
use model::Evidence;
pub use model::Place;
pub use node_set::NodeSet;
pub use outcomes::{Effect, Outcome};
use scope::Scope;
pub use service::DRAIN_GRACE;
pub use standing::{Concern, Standing, ToCheck};
use trouble::Analysis;

/// All that one window shows.
#[derive(Debug)]
pub struct Assessment {
    pub fleet_size: usize,
    /// Whether enough runs have allocations that the nodes in them can be taken for the fleet.
    pub sees_fleet: bool,
    pub run_count: usize,
    /// Offenders, suspects, then regions; each strongest first.
    pub findings: Vec<Finding>,
    /// Those that stood a week ago.
    pub gone: Vec<Finding>,
    pub to_check: Vec<ToCheck>,
    /// Newest first.
    pub incidents: Vec<Incident>,
    /// The window's runs whose blame is not what their own logs say.
    pub blames: Vec<RevisedBlame>,
    /// By node.
    pub standings: Vec<Standing>,
    pub conclusions: Vec<Conclusion>,
    pub outcomes: Vec<Outcome>,
}

/// The history must cover the window and, for the nodes that `earlier::stopped` names, a window's length
/// back from their stop.
pub fn assess(history: &History, window: Window) -> Assessment {
    let scope = Scope::new(history, window);
    let evidence = Evidence::new(&scope);
    let analysis = Analysis::new(&evidence);
    let (findings, gone) = finding::all(&analysis);
    let ((standings, to_check), (conclusions, outcomes, blames)) = threads::both(
        || standing::all(&analysis, &findings),
        || (follows::all(&analysis), outcomes::all(&analysis), blame::revise(&analysis)),
    );
    Assessment {
        fleet_size: scope.fleet_size,
        sees_fleet: scope.sees_fleet,
        run_count: history
            .runs
            .iter()
            .filter(|run| window.holds(run.times.ended))
            .map(|run| run.count())
            .sum(),
        findings,
        gone,
        to_check,
        incidents: incidents::all(&analysis),
        blames,
        standings,
        conclusions,
        outcomes,
    }
}
