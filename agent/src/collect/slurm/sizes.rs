//! How many CPUs and GPUs nodes have.

use rapsheet_ingest::job::NodeSize;

use super::command;

pub fn node_sizes() -> anyhow::Result<Vec<NodeSize>> {
    // Without --exact, nodes of several sizes share a line.
    let output =
        command::output("sinfo", &["--local", "--all", "--exact", "--noheader", "--format=%N %c %G"])?;
    Ok(String::from_utf8_lossy(&output).lines().filter_map(parse).collect())
}

fn parse(line: &str) -> Option<NodeSize> {
    let mut cells = line.split_whitespace();
    let (nodes, cpus) = (cells.next()?.parse().ok()?, cells.next()?.parse().ok()?);
    // As in `gpu:a100:4(S:0,1),mps:400`.
    let gpus = cells.next()?.split(',').filter_map(|resource| {
        let resource = resource.strip_prefix("gpu:")?;
        resource.split('(').next()?.rsplit(':').next()?.parse::<u32>().ok()
    });
    Some(NodeSize { nodes, cpus, gpus: gpus.reduce(u32::saturating_add) })
}

#[cfg(test)]
mod tests {
    #[test]
    fn gpus_of_all_types_add_up() {
        for (gres, gpus) in [
            ("(null)", None),
            ("gpu:4", Some(4)),
            ("gpu:a100:4(S:0,1),mps:400", Some(4)),
            ("gpu:a100:2(S:0),gpu:1g.10gb:7(S:1)", Some(9)),
            ("tmpdisk:2T", None),
        ] {
            let size = super::parse(&format!("n[1-3] 64 {gres}")).unwrap();
            assert_eq!((size.nodes.len(), size.cpus, size.gpus), (3, 64, gpus), "{gres}");
        }
    }
}
