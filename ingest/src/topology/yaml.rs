//! `topology.yaml`: several topologies of one cluster. Nodes share a fate in any of them, so all are read.

use std::sync::LazyLock;

use itertools::{Itertools, chain};
use regex::Regex;
use serde::Deserialize;

use super::{Links, lines};

#[derive(Deserialize)]
struct Entry {
    topology: String,
    #[serde(alias = "block", alias = "ring", alias = "torus3d")]
    tree: Option<Groups>,
}

#[derive(Deserialize)]
struct Groups {
    #[serde(alias = "blocks", alias = "rings", alias = "toruses")]
    switches: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    #[serde(alias = "switch", alias = "block", alias = "ring")]
    name: String,
    nodes: Option<String>,
    /// The parts of a torus.
    #[serde(default)]
    regions: Vec<Region>,
}

#[derive(Deserialize)]
struct Region {
    nodes: Option<String>,
}

/// Whether this line starts the list, whose keys may come in any order.
pub fn matches(line: &str, text: &str) -> bool {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            r"^-\s+(?:topology|cluster_default|tree|block|ring|torus3d|flat):",
            r"(?mR)^[-\s]+topology:",
            r"(?mR)^[-\s]+(?:tree|block|ring|torus3d|flat):",
        ]
        .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    let [start, name, kind] = &*PATTERNS;
    start.is_match(line) && name.is_match(text) && kind.is_match(text)
}

pub fn read(text: &str, links: &mut Links) -> Result<(), String> {
    // A title above the list, and the fences of a pasted block, become blank, so lines keep their numbers.
    let mut has_begun = false;
    let mut kept = lines(text).map(|(_, line)| {
        has_begun |= line.trim_start().starts_with('-');
        if has_begun && !line.starts_with("```") { line } else { "" }
    });
    let entries: Vec<Entry> = serde_saphyr::from_str(&kept.join("\n"))
        .map_err(|error| format!("it is no valid topology.yaml: {}", error.without_snippet()))?;
    let groups = entries.iter().flat_map(|entry| {
        entry.tree.iter().flat_map(|groups| &groups.switches).map(|group| (&entry.topology, group))
    });
    let topologies_by_name = groups.clone().map(|(topology, group)| (&group.name, topology)).unique();
    let topologies_by_name = topologies_by_name.counts_by(|(name, _)| name);
    for (topology, group) in groups {
        let name = match topologies_by_name[&group.name] {
            1 => group.name.clone(),
            _ => format!("{topology}/{}", group.name),
        };
        for nodes in chain(&group.nodes, group.regions.iter().flat_map(|region| &region.nodes)) {
            links.add(&name, nodes)?;
        }
    }
    Ok(())
}
