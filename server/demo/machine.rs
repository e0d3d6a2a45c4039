//! The made-up machine, a Cray XC of two rows, and its scheduler.

use rapsheet_ingest::nodes::{NodeName, XcName};

const CABINETS_IN_ROW: u16 = 4;
pub const NODES: usize = 2 * CABINETS_IN_ROW as usize * 192;
const NODES_ON_LEAF: usize = 32;

pub fn nid(node: usize) -> NodeName {
    format!("nid{node:05}").parse().expect("a nid is a name")
}

pub fn cname(node: usize) -> NodeName {
    XcName::of_nid(&nid(node), CABINETS_IN_ROW).expect("every nid has a cname").name()
}

/// As `topology.conf`: a leaf for each half of a chassis.
pub fn topology() -> String {
    let leaf = |first: usize| {
        format!(
            "SwitchName=leaf{:02} Nodes=nid[{first:05}-{:05}]\n",
            first / NODES_ON_LEAF,
            first + NODES_ON_LEAF - 1
        )
    };
    (0..NODES).step_by(NODES_ON_LEAF).map(leaf).collect()
}

pub struct Scheduler {
    /// For each node, the day on which its job ends.
    busy_until: Vec<f64>,
}

impl Scheduler {
    pub fn new() -> Self {
        Self { busy_until: vec![0.0; NODES] }
    }

    /// The first free nodes from `from` on, in order, if there are that many.
    pub fn find(&self, size: usize, day: f64, drained: &[usize], from: usize) -> Option<Vec<usize>> {
        let free = (from..NODES).chain(0..from).filter(|node| self.busy_until[*node] <= day);
        let mut nodes: Vec<_> = free.filter(|node| !drained.contains(node)).take(size).collect();
        nodes.sort_unstable();
        (nodes.len() == size).then_some(nodes)
    }

    pub fn occupy(&mut self, nodes: &[usize], until: f64) {
        for &node in nodes {
            self.busy_until[node] = until;
        }
    }
}
