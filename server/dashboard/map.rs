//! Every node with its place and the evidence against it.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::nodes::{Location, NodeName};
use serde::Serialize;
use utoipa::ToSchema;

use crate::assessments::{Assessment, Concern};
use crate::base::error::{Error, Result};
use crate::base::params::sorting;
use crate::nodes::{Directory, Node};

/// Nodes in no known cabinet are shown in blocks of this many.
const BLOCK: usize = 128;
/// With more naming schemes than this, a block for each would be a clutter.
const MOST_SCHEMES: usize = 32;

/// Where a node stands, in a few numbers.
#[derive(Debug, Serialize, ToSchema)]
pub struct NodeBrief {
    pub name: NodeName,
    pub aliases: Vec<NodeName>,
    pub location: Location,
    pub concern: Concern,
    pub jobs: usize,
    /// Failures that arose on it.
    pub failures_here: usize,
    /// When it was drained, if it is still out of service.
    pub out_since: Option<DateTime<Utc>>,
}

/// A cabinet, or a block of nodes that follow each other by name.
pub struct Group {
    pub label: String,
    /// In the order of their names.
    pub nodes: Vec<NodeBrief>,
}

impl NodeBrief {
    pub fn new(node: &Node, assessment: &Assessment) -> Self {
        let standing = assessment.standing(&node.name);
        Self {
            name: node.name.clone(),
            aliases: node.aliases.clone(),
            location: node.location.clone(),
            concern: standing.map_or(Concern::Clear, |standing| standing.concern),
            jobs: standing.map_or(0, |standing| standing.jobs),
            failures_here: standing.map_or(0, |standing| standing.failures_here),
            out_since: standing.and_then(|standing| standing.out_since),
        }
    }
}

/// The cabinets, then the blocks; or only the one with this label.
pub fn groups(directory: &Directory, assessment: &Assessment, only: Option<&str>) -> Result<Vec<Group>> {
    let is_in_fleet = |node: &&Node| node.confirmed || assessment.standing(&node.name).is_some();
    let (placed, unplaced): (Vec<_>, Vec<_>) =
        directory.nodes().iter().filter(is_in_fleet).partition(|node| node.location.cabinet.is_some());
    let cabinets = placed.into_iter().into_group_map_by(|node| node.location.cabinet.as_deref());
    let cabinets = cabinets.into_iter().sorted_by_key(|&(label, _)| (label.map(str::len), label));
    let cabinets = cabinets.map(|(label, nodes)| (label.unwrap_or_default().to_owned(), nodes));
    let wanted = cabinets.chain(blocks(&unplaced)).filter(|(label, _)| only.is_none_or(|only| only == label));
    let briefs = |nodes: Vec<&Node>| nodes.into_iter().map(|node| NodeBrief::new(node, assessment)).collect();
    let groups = wanted.map(|(label, nodes)| Group { label, nodes: briefs(nodes) }).collect_vec();
    match only {
        Some(label) if groups.is_empty() => {
            Err(Error::NotFound(format!("there is no cabinet or block {label:?}")))
        }
        _ => Ok(groups),
    }
}

#[derive(Debug, Clone, Copy, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
enum Column {
    Name,
    Concern,
    Jobs,
    FailuresHere,
}

/// Nodes by a column's name. Ties keep their order.
pub fn sorted<'a>(mut nodes: Vec<&'a NodeBrief>, sort: &str) -> Result<Vec<&'a NodeBrief>> {
    let (column, descending) = sorting(sort)?;
    nodes.sort_by(|a, b| {
        let order = match column {
            Column::Name => a.name.natural_cmp(&b.name),
            Column::Concern => a.concern.cmp(&b.concern),
            Column::Jobs => a.jobs.cmp(&b.jobs),
            Column::FailuresHere => a.failures_here.cmp(&b.failures_here),
        };
        if descending { order.reverse() } else { order }
    });
    Ok(nodes)
}

fn blocks<'a>(nodes: &[&'a Node]) -> Vec<(String, Vec<&'a Node>)> {
    let by_scheme = nodes.iter().copied().chunk_by(|node| node.name.scheme());
    let mut families = by_scheme.into_iter().map(|(_, family)| family.collect_vec()).collect_vec();
    if families.len() > MOST_SCHEMES {
        families = vec![nodes.to_vec()];
    }
    let label = |block: &[&Node]| {
        [block[0], block[block.len() - 1]].iter().map(|node| &node.name).dedup().join(" – ")
    };
    families
        .iter()
        .flat_map(|family| family.chunks(BLOCK))
        .map(|block| (label(block), block.to_vec()))
        .collect()
}
