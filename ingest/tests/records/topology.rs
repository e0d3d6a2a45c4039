use itertools::Itertools;
use proptest::prelude::*;
use rapsheet_ingest::nodes::Hostlist;
use rapsheet_ingest::records::{self, Format};
use rapsheet_ingest::topology::{is_topology, read};

const CONF: &str = include_str!("samples/topology.conf");
const FABRIC: &str = include_str!("samples/ibnetdiscover.txt");
/// Each tells of the same two leaves.
const SAMPLES: [&str; 5] = [
    CONF,
    include_str!("samples/scontrol-topology.txt"),
    include_str!("samples/topology.yaml"),
    FABRIC,
    include_str!("samples/ibnetdiscover-ports.txt"),
];
const LEAVES: &str = "leaf1: g[01-03]; leaf2: g[03-04],login1";

#[track_caller]
fn check(text: &str, expected: &str) {
    let switches = read(text).unwrap().switches.into_iter().map(|switch| {
        let hosts = switch.nodes.hosts().unique().collect_vec();
        format!("{}: {}", switch.name, Hostlist::fold_sorted(&hosts))
    });
    assert_eq!(switches.collect_vec().join("; "), expected, "{text}");
}

#[track_caller]
fn check_refused(text: &str, cause: &str) {
    let error = read(text).unwrap_err().to_string();
    assert!(error.contains(cause), "{text}: {error}");
}

#[test]
fn every_format_gives_the_same_switches_with_any_line_ending() {
    for text in SAMPLES {
        assert_eq!(
            records::read(text.as_bytes(), &super::options()).unwrap().input_format(),
            Format::Topology
        );
        for ending in ["\n", "\r\n", "\r"] {
            check(&text.replace('\n', ending), LEAVES);
        }
        check(&format!("```\n{text}```\n"), LEAVES);
        check(&format!("Our fabric\n\n{text}"), LEAVES);
        assert_eq!(read(text).unwrap().unnamed_adapter_count, 0);
    }
}

#[test]
fn no_other_file_passes_for_one() {
    for (text, _) in super::SAMPLES {
        assert!(!is_topology(text), "{text}");
    }
    assert!(!is_topology("- topology: ring\n  layers: 4\n"));
    assert!(!is_topology("node,kind,at,note\ng01,note,2024-03-14,SwitchName=leaf1 Nodes=g01\n"));
}

#[test]
fn a_conf_is_read_as_people_type_it() {
    for text in [
        "switchname=leaf1 NODES=g[01-03] # row 1\n\tSwitchName = leaf2\tNodes = \"g[03-04], login1\"\n",
        "SwitchName=leaf1 Nodes=g01\nSwitchName=leaf2 \\\n  Nodes=g[03-04],\\\nlogin1\nSwitchName=leaf1 Nodes=g[01-03]",
        &format!("[root@head ~]# cat topology.conf\n{CONF}[root@head ~]# \n"),
        &format!("{}{CONF}", "#SwitchName=old Nodes=g[01-99]\n".repeat(50)),
    ] {
        check(text, LEAVES);
    }
    check("BlockName=b1 Nodes=g[1-2]\nBlockName=b2\nBlockSizes=2,4\n", "b1: g[1-2]");
    check("BlockName=b1 BlockIndex=0 Nodes=g1 BlockSize=2\nAggregatedBlock=b1,b2 Nodes=g[1-4]\n", "b1: g1");
    check("RingName=r1 Nodes=g[1-2]\nRingName=r2 Nodes=(null)\n", "r1: g[1-2]");
}

#[test]
fn a_slip_refuses_the_whole_file_and_names_its_line() {
    for (line, cause) in [
        ("SwitchName=b Nodes=g[1-", "line 2: the nodes of b"),
        ("SwitchName=b Node=g1", "line 2: it has node="),
        ("SwitchName=b g[1-4]", "line 2: a name is one word"),
        ("SwitchName=b Nodes=g2 SwitchName=c Nodes=g3", "twice"),
        ("SwitchName=", "line 2: a name is one word"),
        ("Nodes=g2", "line 2: it has no SwitchName="),
        ("g[5-8]", "line 2: it does not start with"),
        ("Include more.conf", "includes another file"),
    ] {
        check_refused(&format!("SwitchName=a Nodes=g1\n{line}\n"), cause);
    }
    check_refused("SwitchName=top Switches=a\n", "attaches no node");
    check_refused("- topology: all\n  flat: true\n", "attaches no node");
    check_refused("- topology: t\n  tree:\n    switches:\n      - nodes: g1\n", "no valid topology.yaml");
    check_refused("Segmentation fault\n", "none of");
}

#[test]
fn every_topology_of_a_yaml_file_is_read_and_kept_apart() {
    let text = "- block: {block_sizes: [2], blocks: [{block: 1, nodes: 'g[1-2]'}, {block: b2, nodes: g3}]}
  topology: nvlink
- topology: loop
  ring:
    rings:
      - ring: 1
        nodes: g[2-3]
- topology: cube
  torus3d:
    toruses:
      - {name: pod, dims: {x: 2, y: 1, z: 1}, nodes: 'g[8-9]'}
";
    check(text, "b2: g3; loop/1: g[2-3]; nvlink/1: g[1-2]; pod: g[8-9]");
}

#[test]
fn a_vendors_description_names_neither_a_host_nor_a_switch() {
    let vendors = "MT4123 ConnectX6 Mellanox Technologies";
    let text = FABRIC.replace("g01 mlx5_0", vendors).replace("g02 HCA-1", "localhost HCA-1");
    let text = text.replace("\"leaf2\"", "\"Quantum Mellanox Technologies\"");
    check(&text, "S-00000000000000a2: g[03-04],login1; leaf1: g03");
    assert_eq!(read(&text).unwrap().unnamed_adapter_count, 2);

    let twins = FABRIC.replace("\"leaf2\"", "\"MF0;leaf1:MQM8700/U1\"");
    check(&twins, "S-00000000000000a1: g[01-03]; S-00000000000000a2: g[03-04],login1");
    check_refused(&text[..text.find("[3]").unwrap()], "--node-name-map");
}

proptest! {
    #[test]
    fn a_damaged_topology_is_read_or_refused(
        sample in 0..SAMPLES.len(),
        edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..8),
    ) {
        let mut bytes = SAMPLES[sample].as_bytes().to_vec();
        for (place, byte) in edits {
            let marks = b"\"'=,#\\\n[]-: ";
            *place.get_mut(&mut bytes) = if byte < 192 { marks[usize::from(byte) % marks.len()] } else { byte };
        }
        if let Ok(topology) = read(&String::from_utf8_lossy(&bytes)) {
            prop_assert!(topology.switches.iter().all(|switch| !switch.nodes.is_empty()));
        }
    }
}
