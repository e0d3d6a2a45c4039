//! One cabinet or block of the machine map: a band for each chassis, and in it a column for each
//! blade. Nodes that look alike share one path, so that ten thousand make a small page.

use std::collections::BTreeMap;
use std::fmt::Write;

use itertools::Itertools;
use rapsheet_ingest::nodes::XcName;

use crate::assessments::Concern;
use crate::dashboard::map::{Group, NodeBrief};

/// The side of a node's square, with its gap.
const CELL: usize = 10;
const BAND_GAP: usize = 6;
/// How many nodes stand in a row where no blade is known.
const ROW: usize = 16;
/// The chassis, blades and nodes of a Cray XC cabinet.
const XC: (usize, usize, usize) = (3, 16, 4);

pub struct Rack<'a> {
    pub label: &'a str,
    /// The row of the machine room, if the label tells it.
    pub floor_row: Option<u32>,
    pub width: usize,
    pub height: usize,
    pub bands: Vec<Band>,
    pub cells: Vec<Cell<'a>>,
}

pub struct Band {
    pub label: String,
    pub top: usize,
    pub height: usize,
}

/// A node, and the top left corner of its square.
pub struct Cell<'a> {
    pub node: &'a NodeBrief,
    pub x: usize,
    pub y: usize,
}

/// A node with its column and row within a band.
type Seat<'a> = (&'a NodeBrief, usize, usize);

impl<'a> Rack<'a> {
    pub fn new(group: &'a Group) -> Self {
        let mut rack = Self {
            label: &group.label,
            floor_row: None,
            width: 0,
            height: 0,
            bands: Vec::new(),
            cells: Vec::new(),
        };
        match group.nodes.iter().map(xc_seat).collect::<Option<Vec<_>>>() {
            Some(seats) => rack.fill_xc(&seats),
            None => rack.fill(group),
        }
        rack
    }

    /// An XC cabinet's shape is known, so the nodes that no job has named leave their places empty.
    fn fill_xc(&mut self, seats: &[(usize, Seat<'a>)]) {
        self.floor_row = self.label.rsplit_once('-').and_then(|(_, row)| row.parse().ok());
        for chassis in 0..XC.0 {
            let own = seats.iter().filter(|(of, _)| *of == chassis).map(|(_, seat)| *seat).collect_vec();
            self.add_band(format!("{}c{chassis}", self.label), &own, XC.1, XC.2);
        }
    }

    fn fill(&mut self, group: &'a Group) {
        for (chassis, nodes) in in_order(group.nodes.iter(), |node| &node.location.chassis) {
            let seats = if nodes.iter().all(|node| node.location.blade.is_some()) {
                let blades = in_order(nodes.into_iter(), |node| &node.location.blade).enumerate();
                let column = |(x, (_, blade)): (usize, (_, Vec<_>))| {
                    blade.into_iter().zip(0..).map(move |(node, y)| (node, x, y))
                };
                blades.flat_map(column).collect_vec()
            } else {
                nodes.into_iter().enumerate().map(|(at, node)| (node, at % ROW, at / ROW)).collect()
            };
            let (columns, rows) =
                seats.iter().fold((0, 0), |size, seat| (size.0.max(seat.1 + 1), size.1.max(seat.2 + 1)));
            self.add_band(chassis.clone().unwrap_or_default(), &seats, columns, rows);
        }
    }

    fn add_band(&mut self, label: String, seats: &[Seat<'a>], columns: usize, rows: usize) {
        let top = if self.bands.is_empty() { 0 } else { self.height + BAND_GAP };
        self.cells.extend(seats.iter().map(|&(node, x, y)| Cell { node, x: x * CELL, y: top + y * CELL }));
        self.bands.push(Band { label, top, height: rows * CELL });
        (self.width, self.height) = (self.width.max(columns * CELL), top + rows * CELL);
    }

    /// For each concern, the squares of its nodes as thick strokes, and the signs on them.
    pub fn layers(&self) -> BTreeMap<Concern, (String, String)> {
        let mut layers = BTreeMap::<_, (String, String)>::new();
        for Cell { node, x, y } in &self.cells {
            let (squares, signs) = layers.entry(node.concern).or_default();
            let _ = write!(squares, "M{} {}h8", x + 1, y + CELL / 2);
            if let Some(sign) = sign(&node.concern) {
                let _ = write!(signs, "M{x} {y}{sign}");
            }
        }
        layers
    }

    /// A frame around each node that is out of service.
    pub fn frames(&self) -> String {
        let out = self.cells.iter().filter(|cell| cell.node.out_since.is_some());
        out.map(|Cell { x, y, .. }| format!("M{x} {y}h{CELL}v{CELL}h-{CELL}z")).join("")
    }

    pub fn marked_count(&self) -> usize {
        self.cells.iter().filter(|cell| cell.node.concern >= Concern::Suspect).count()
    }
}

/// What is drawn on a node's square, from its corner, so that colour is not all that tells.
pub fn sign(concern: &Concern) -> Option<&'static str> {
    match concern {
        Concern::Clear | Concern::Explained => None,
        Concern::Region => Some("m2.5 4.3h5v1.4h-5z"),
        Concern::Check => Some("m3.5 3.5h3v3h-3z"),
        Concern::Suspect => Some("m5 2 3 3-3 3-3-3z"),
        Concern::Offender => Some("m5 2 3 5.5h-6z"),
    }
}

fn xc_seat(node: &NodeBrief) -> Option<(usize, Seat<'_>)> {
    let cname =
        std::iter::once(&node.name).chain(&node.aliases).find(|name| XcName::parse(name).is_some())?;
    let place = cname.as_str().strip_prefix(node.location.cabinet.as_deref()?)?.strip_prefix('c')?;
    let (chassis, blade, depth) =
        place.split(['s', 'n']).filter_map(|part| part.parse().ok()).collect_tuple()?;
    Some((chassis, (node, blade, depth)))
}

/// Nodes by a part of their location, in the order in which each part first comes.
fn in_order<'a>(
    nodes: impl Iterator<Item = &'a NodeBrief>,
    part: fn(&NodeBrief) -> &Option<String>,
) -> impl Iterator<Item = (&'a Option<String>, Vec<&'a NodeBrief>)> {
    let groups = nodes.enumerate().into_group_map_by(|(_, node)| part(node));
    let groups = groups.into_iter().sorted_by_key(|(_, nodes)| nodes[0].0);
    groups.map(|(label, nodes)| (label, nodes.into_iter().map(|(_, node)| node).collect()))
}

#[cfg(test)]
mod tests {
    use rapsheet_ingest::nodes::Location;

    use super::*;

    fn corners(names: &[&str]) -> Vec<(usize, usize)> {
        let node = |name: &&str| {
            let name = name.parse().unwrap();
            let location = Location::of(&name).unwrap_or_default();
            NodeBrief {
                name,
                aliases: vec![],
                location,
                concern: Concern::Clear,
                jobs: 0,
                failures_here: 0,
                out_since: None,
            }
        };
        let group = Group { label: String::new(), nodes: names.iter().map(node).collect() };
        Rack::new(&group).cells.iter().map(|cell| (cell.x, cell.y)).collect()
    }

    #[test]
    fn a_lone_xc_node_stands_in_its_own_place() {
        assert_eq!(corners(&["c2-1c2s3n2"]), [(30, 2 * 46 + 20)]);
    }

    #[test]
    fn blades_are_columns_and_chassis_are_bands() {
        let names = ["x1c0s0b0n0", "x1c0s0b0n1", "x1c0s1b0n0", "x1c1s0b0n0"];
        assert_eq!(corners(&names), [(0, 0), (0, 10), (10, 0), (0, 26)]);
    }

    #[test]
    fn nodes_with_no_place_fill_rows() {
        assert_eq!(corners(&["n"; 17])[15..], [(150, 0), (0, 10)]);
    }
}
