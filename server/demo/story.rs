//! What goes wrong on the made-up cluster in one season, and what its staff do about it.

use std::ops::Range;

use rapsheet_ingest::job::EventKind;

use super::machine::NODES;
use super::symptoms::{BAD_NUMBERS, DEAD_NODE, ECC, ILLEGAL_ADDRESS, LOST_GPU, Symptom};

/// The story is told again each season, of other nodes.
pub const SEASON_DAYS: u32 = 70;
/// The day of the first season on which the demo is first started.
pub const FIRST_START: u32 = 63;
const END: f64 = SEASON_DAYS as f64;

/// The file system is away.
pub const OUTAGE: Range<f64> = 59.58..59.61;
/// A new version of one code crashes on wide jobs.
pub const BUGGY_CODE: &str = "tidewater";
pub const BUG_SINCE: f64 = 38.0;
pub const BUG_NODES: usize = 64;
/// A software update takes away a library that one code needs.
pub const STRANDED_CODE: &str = "emberflow";
pub const STRANDED_SINCE: f64 = 60.4;
pub const UPDATE_NOTE: &str = "Software update: the HDF5 module moves from 1.12 to 1.14";
/// A node loses a mount. Its jobs die in seconds, so it is always free, and swallows small ones.
pub const BLACK_HOLE_SINCE: f64 = 61.8;
pub const SWALLOWED_NODES: usize = 4;

/// A node that ends the jobs on it.
pub struct Flaw {
    pub node: usize,
    pub days: Range<f64>,
    pub symptom: &'static Symptom,
    /// The mean time for which a job survives it.
    pub hours: f64,
}

pub struct Action {
    pub node: usize,
    pub day: f64,
    pub kind: EventKind,
    pub note: &'static str,
}

pub struct Story {
    pub flaws: Vec<Flaw>,
    pub black_hole: usize,
    /// In the order of time.
    pub actions: Vec<Action>,
    /// Work on nodes that killed no job. The made-up scheduler takes no notice of it.
    pub chores: Vec<Action>,
}

impl Story {
    pub fn new(rng: &mut fastrand::Rng) -> Self {
        use EventKind::{Cleared, Drained, Fault, Note, Repaired, Returned};
        // One from each eighth of the machine, so that no two are neighbours by chance.
        let mut cast: [usize; 8] = std::array::from_fn(|part| part * NODES / 8 + rng.usize(..NODES / 8));
        rng.shuffle(&mut cast);
        let [loud, new, relapsed, mended, drained, disguised, silent, on_blade] = cast;
        let blade = on_blade / 4 * 4;
        let black_hole = (mended + NODES / 16) % NODES;

        let other = |nth: usize| (mended + 101 * nth) % NODES;

        let flaws = [
            (loud, 24.0..END, &ECC, 60.0),
            (new, 58.0..END, &LOST_GPU, 8.0),
            (relapsed, 12.0..28.0, &ECC, 40.0),
            (relapsed, 56.5..END, &ECC, 12.0),
            (mended, 16.0..33.0, &LOST_GPU, 40.0),
            (drained, 42.0..57.0, &DEAD_NODE, 30.0),
            (disguised, 25.0..END, &ILLEGAL_ADDRESS, 45.0),
            (silent, 15.0..END, &BAD_NUMBERS, 30.0),
        ];
        let flaws =
            flaws.into_iter().chain((blade..blade + 4).map(|node| (node, 44.0..END, &DEAD_NODE, 210.0)));
        let flaws: Vec<_> =
            flaws.map(|(node, days, symptom, hours)| Flaw { node, days, symptom, hours }).collect();

        let actions = [
            (relapsed, 28.4, Drained, "Repeated ECC errors"),
            (relapsed, 31.6, Repaired, "GPU reseated; passes the memory test"),
            (mended, 33.4, Drained, "GPU keeps dropping off the bus"),
            (mended, 34.5, Note, "Vendor case 48211; GPU serial 0324818064"),
            (mended, 36.6, Repaired, "GPU and riser replaced"),
            (
                loud,
                51.2,
                Fault,
                "NVRM: Xid (PCI:0000:02:00): 48, An uncorrectable double bit error (DBE) has been detected",
            ),
            (drained, 57.4, Drained, "Powers off under load"),
            (drained, 58.5, Note, "Vendor case 48390; a voltage regulator is on order"),
            (
                (silent + 300) % NODES,
                61.3,
                Fault,
                "NVRM: Xid (PCI:0000:02:00): 79, GPU has fallen off the bus.",
            ),
            (other(1), 62.1, Drained, "A fan has stopped"),
        ];
        let chores = [
            (other(2), 19.4, Drained, "PSU failed"),
            (other(2), 19.7, Repaired, "PSU replaced"),
            (other(3), 40.3, Drained, "NHC: a DIMM is missing"),
            (other(3), 40.9, Repaired, "DIMM replaced"),
            (other(4), 47.5, Drained, "A user suspects its cable"),
            (other(4), 47.6, Cleared, "The link tests clean"),
            (other(5), 62.2, Drained, "NHC: its disk is read-only"),
            (other(5), 62.6, Repaired, "Disk replaced"),
            (other(1), 62.9, Repaired, "Fan replaced"),
            (other(5), 62.95, Returned, ""),
        ];
        let lasting = flaws.iter().filter(|flaw| flaw.days.end == END).map(|flaw| flaw.node);
        let overhaul =
            lasting.chain([drained, black_hole]).map(|node| (node, END, Repaired, "Replaced in maintenance"));
        let actions = actions.into_iter().chain(overhaul);
        let action = |(node, day, kind, note)| Action { node, day, kind, note };
        Self { actions: actions.map(action).collect(), chores: chores.map(action).into(), flaws, black_hole }
    }

    /// The nodes that are out of service on that day.
    pub fn drained(&self, day: f64) -> Vec<usize> {
        let mut drained = Vec::new();
        for action in self.actions.iter().take_while(|action| action.day <= day) {
            match action.kind {
                EventKind::Drained => drained.push(action.node),
                EventKind::Repaired => drained.retain(|&node| node != action.node),
                _ => {}
            }
        }
        drained
    }
}
