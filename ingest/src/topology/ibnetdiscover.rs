//! `ibnetdiscover`, with or without `--ports`. Each cable is printed from both ends, and either will do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};

use super::{Links, lines};
use crate::nodes::NodeName;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// Starts the record of a switch, an adapter or a router.
static DEVICE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^(?:Switch|Ca|Hca|Rt)\s+[0-9]+\s+"(?<kind>[SHR])-(?<guid>[0-9a-f]{16})"(?:[^"]*"(?<text>[^"]*)")?"#,
    )
});
/// One of its ports, and the device at the other end.
static PORT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"^\[[0-9]+\][^"]*"(?<kind>[SHR])-(?<guid>[0-9a-f]{16})"(?:[^"]*"(?<text>[^"]*)")?"#)
});
/// A line of `--ports`. One without a cable has no second half.
static CABLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?<kind>SW|CA|RT)\s+[0-9]+\s+[0-9]+\s+0x(?<guid>[0-9a-f]{16})\s",
        r"(?:.*?- (?<far_kind>SW|CA|RT)\s+[0-9]+\s+[0-9]+\s+0x(?<far_guid>[0-9a-f]{16})",
        r"\s+\(\s*'(?<text>.*)' - '(?<far_text>.*)'\s*\))?",
    ))
});
/// A host's name and then its adapter's, as `rdma-ndd` and the vendors' scripts write it, or a name alone.
static HOST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(\S+)(?:\s+(?:(?i:hca)[-_]?[0-9]+|[a-z][a-z0-9_]*[0-9])(?:\s.*)?)?$"));
/// A managed switch wraps its name, as in `MF0;leaf01:MQM8700/U1`.
static MANAGED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^MF[0-9]+;([^:]+):"));

#[derive(Clone, Copy)]
struct Device<'a> {
    kind: &'a str,
    guid: &'a str,
    description: &'a str,
}

impl<'a> Device<'a> {
    fn of(found: &Captures<'a>, [kind, guid, text]: [&str; 3]) -> Option<Self> {
        let part = |name| found.name(name).map(|part| part.as_str());
        Some(Self {
            kind: part(kind)?,
            guid: part(guid)?,
            description: part(text).unwrap_or_default().trim(),
        })
    }
}

pub fn matches(line: &str) -> bool {
    DEVICE.is_match(line) || CABLE.is_match(line) || line.starts_with("sysimgguid=0x")
}

pub fn read(text: &str, links: &mut Links) -> Result<(), String> {
    let mut descriptions = BTreeMap::new();
    let (mut hosts, mut unnamed) = (BTreeSet::new(), BTreeSet::new());
    for (near, far) in cables(text)? {
        let (switch, adapter) = match (near.kind, far.kind) {
            ("S" | "SW", "H" | "CA") => (near, far),
            ("H" | "CA", "S" | "SW") => (far, near),
            _ => continue,
        };
        descriptions.entry(switch.guid).or_insert(switch.description);
        match host(adapter.description) {
            Some(host) => drop(hosts.insert((switch.guid, host))),
            // A switch's own engine for collective operations poses as an adapter.
            None if adapter.description.ends_with("Aggregation Node") => {}
            None => drop(unnamed.insert(adapter.guid)),
        }
    }
    links.unnamed_adapter_count = unnamed.len();
    let uses = descriptions.values().flat_map(|description| names(description).unique()).counts();
    for (guid, host) in hosts {
        let own = names(descriptions[guid]).find(|name| uses[name] == 1);
        links.add(&own.map_or_else(|| format!("S-{guid}"), String::from), host)?;
    }
    Ok(())
}

fn cables(text: &str) -> Result<Vec<(Device<'_>, Device<'_>)>, String> {
    const NEAR: [&str; 3] = ["kind", "guid", "text"];
    let (mut cables, mut device) = (Vec::new(), None);
    for (number, line) in lines(text).map(|(number, line)| (number, line.trim())) {
        if let Some(found) = PORT.captures(line) {
            cables.extend(device.zip(Device::of(&found, NEAR)));
        } else if let Some(found) = DEVICE.captures(line) {
            device = Device::of(&found, NEAR);
        } else if let Some(found) = CABLE.captures(line) {
            cables.extend(
                Device::of(&found, NEAR).zip(Device::of(&found, ["far_kind", "far_guid", "far_text"])),
            );
        } else if matches!(line.split_whitespace().next(), Some("Switch" | "Ca" | "Hca" | "Rt")) {
            // Its ports would pass for those of the device before it.
            return Err(format!("line {number}: this record has no id such as \"S-0002c90200400000\""));
        }
    }
    Ok(cables)
}

/// None where the description is still the vendor's.
fn host(description: &str) -> Option<&str> {
    let name = HOST.captures(description)?.get(1)?.as_str();
    name.parse::<NodeName>().is_ok_and(|name| name.stem() != "localhost").then_some(name)
}

/// What a switch may be called, the best first. A vendor's words have spaces, and are no name.
fn names(description: &str) -> impl Iterator<Item = &str> {
    let managed = MANAGED.captures(description).and_then(|found| found.get(1)).map(|name| name.as_str());
    managed.into_iter().chain([description]).filter(|name| !name.is_empty() && !name.contains(' '))
}
