//! No text makes a reader of topologies panic or loop, or gives two switches one name.
#![no_main]

use std::collections::HashSet;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(topology) = rapsheet_ingest::topology::read(text) {
        let mut names = HashSet::new();
        assert!(
            topology.switches.iter().all(|switch| names.insert(&switch.name) && !switch.nodes.is_empty())
        );
    }
});
