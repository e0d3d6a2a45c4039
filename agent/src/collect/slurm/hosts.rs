//! What nodes call themselves, which need not be what Slurm calls them.

use std::collections::HashMap;

use itertools::Itertools;

use super::command;

/// The `NodeHostname` of each node, by its `NodeName`.
pub type HostNames = HashMap<String, String>;

pub fn host_names() -> anyhow::Result<HostNames> {
    let output = command::output("sinfo", &["--local", "--all", "--Node", "--noheader", "--format=%N %n"])?;
    let output = String::from_utf8_lossy(&output);
    Ok(output.lines().filter_map(|line| line.split_whitespace().map(str::to_owned).collect_tuple()).collect())
}
