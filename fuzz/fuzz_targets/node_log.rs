//! No bytes make the reader of nodes' logs, or its merging of lines into storms, panic or loop.
#![no_main]

use std::sync::LazyLock;

use rapsheet_ingest::Catalogue;
use rapsheet_ingest::node_log::{Entry, Options, Reader, Storms, is_node_log};

static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(Catalogue::builtin);

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    is_node_log(log);
    let as_of = "2026-03-29T01:30:00Z".parse().expect("a time");
    let options = Options { zone: chrono_tz::Europe::Zurich, ..Options::new(as_of) };
    let (mut storms, mut has_lines) = (Storms::default(), false);
    for found in Reader::new(&CATALOGUE, options, log).map_while(Result::ok).flatten() {
        if let Entry::Line(line) = found.entry {
            has_lines = true;
            storms.add(line.without_secrets());
        }
    }
    assert_eq!(storms.finish().is_empty(), !has_lines);
});
