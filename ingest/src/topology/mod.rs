//! Which nodes hang on which switch, from Slurm's `topology.conf` and `topology.yaml`, and from the output
//! of `scontrol show topology` and `ibnetdiscover`.
//!
//! Real fabrics are not trees: they lack a root, have cycles, and attach a node to several leaves. So
//! only the links between a switch and its own nodes are kept.
//!
//! ```
//! let text = "SwitchName=leaf1 Nodes=n[1-4]\nSwitchName=spine Switches=leaf1\n";
//! let switches = rapsheet_ingest::topology::read(text)?.switches;
//! assert_eq!((switches.len(), switches[0].nodes.as_str()), (1, "n[1-4]"));
//! # Ok::<(), rapsheet_ingest::topology::TopologyError>(())
//! ```

mod conf;
mod ibnetdiscover;
mod yaml;

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::nodes::Hostlist;

/// The largest file that is read.
pub const MAX_BYTES: u64 = 64 << 20;
const MAX_NAME: usize = 200;
/// A title or a shell's prompt may come before the first line that shows the format.
const TELLING_LINES: usize = 6;

/// A switch, block or ring.
#[derive(Debug, Clone)]
pub struct Switch {
    /// Unique in its topology.
    pub name: String,
    /// The nodes that are attached directly to it. One may be named twice.
    pub nodes: Hostlist,
}

/// What a file says of a fabric.
#[derive(Debug, Clone)]
pub struct Topology {
    /// Those that have nodes, by name.
    pub switches: Vec<Switch>,
    /// How many adapters do not say which host they are in.
    pub unnamed_adapter_count: usize,
}

/// What the REST API answers to a topology.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TopologyReceipt {
    /// The switches, blocks and rings that have nodes attached directly.
    pub switch_count: usize,
    /// The hosts on them.
    pub node_count: usize,
    /// The adapters that were left out because their descriptions name no host.
    pub unnamed_adapter_count: usize,
}

/// Why a topology cannot be read. Half of one would mislead, so one bad line refuses all.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TopologyError(String);

#[derive(Clone, Copy)]
enum Format {
    Conf,
    Yaml,
    Ibnetdiscover,
}

/// Whether a text that starts like this is a topology.
pub fn is_topology(head: &str) -> bool {
    format_of(head).is_some()
}

/// Tells the format from the content, and reads it.
pub fn read(text: &str) -> Result<Topology, TopologyError> {
    let mut links = Links::default();
    let outcome = match format_of(text) {
        _ if text.contains('\0') => Err("it is not text: unpack it, or save it as UTF-8".into()),
        Some(Format::Conf) => conf::read(text, &mut links),
        Some(Format::Yaml) => yaml::read(text, &mut links),
        Some(Format::Ibnetdiscover) => ibnetdiscover::read(text, &mut links),
        None => {
            Err("it is none of: topology.conf, topology.yaml, scontrol show topology, ibnetdiscover".into())
        }
    };
    outcome.and_then(|()| links.finish()).map_err(TopologyError)
}

fn format_of(text: &str) -> Option<Format> {
    let telling = lines(text).map(|(_, line)| line.trim()).filter(|line| !is_filler(line));
    telling.take(TELLING_LINES).find_map(|line| {
        if conf::matches(line) {
            Some(Format::Conf)
        } else if ibnetdiscover::matches(line) {
            Some(Format::Ibnetdiscover)
        } else {
            yaml::matches(line, text).then_some(Format::Yaml)
        }
    })
}

/// Numbered from 1, with any line ending.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r')))
}

/// Whether a trimmed line is blank, a comment or the fence of a pasted code block.
fn is_filler(line: &str) -> bool {
    line.is_empty() || line.starts_with('#') || line.starts_with("```")
}

/// The hostlists of each switch so far.
#[derive(Default)]
struct Links {
    by_switch: BTreeMap<String, Vec<Hostlist>>,
    unnamed_adapter_count: usize,
}

impl Links {
    fn add(&mut self, switch: &str, nodes: &str) -> Result<(), String> {
        if switch.is_empty() || switch.len() > MAX_NAME || switch.contains(char::is_control) {
            return Err(format!("a switch needs a name of 1 to {MAX_NAME} printable characters"));
        }
        let nodes: Hostlist = nodes.parse().map_err(|error| format!("the nodes of {switch}: {error}"))?;
        if !nodes.is_empty() {
            self.by_switch.entry(switch.into()).or_default().push(nodes);
        }
        Ok(())
    }

    fn finish(self) -> Result<Topology, String> {
        let Self { by_switch, unnamed_adapter_count } = self;
        if by_switch.is_empty() {
            return Err(match unnamed_adapter_count {
                0 => "it attaches no node to any switch, block or ring".into(),
                _ => "no adapter's description names its host: run ibnetdiscover with --node-name-map".into(),
            });
        }
        let switch = |(name, lists): (String, Vec<Hostlist>)| match lists.iter().join(",").parse() {
            Ok(nodes) => Ok(Switch { name, nodes }),
            Err(error) => Err(format!("the nodes of {name}: {error}")),
        };
        Ok(Topology { switches: by_switch.into_iter().map(switch).try_collect()?, unnamed_adapter_count })
    }
}
