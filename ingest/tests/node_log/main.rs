//! Lines of nodes' logs in, entries out.

mod formats;
mod gpus;
mod meaning;
mod storms;
mod trust;

use std::sync::LazyLock;

use chrono::{DateTime, Utc};
use rapsheet_ingest::Catalogue;
use rapsheet_ingest::node_log::{Entry, Line, Options, Reader};

static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(Catalogue::builtin);
const XID: &str = "NVRM: Xid (PCI:0000:3b:00): 79, pid=0, GPU has fallen off the bus.";

fn time(text: &str) -> DateTime<Utc> {
    text.parse().unwrap()
}

fn options() -> Options {
    Options { zone: chrono_tz::Europe::Zurich, ..Options::new(time("2024-02-10T00:00:00Z")) }
}

fn entries(options: Options, log: &str) -> Vec<Entry> {
    let log = log.replace("XID", XID);
    Reader::new(&CATALOGUE, options, log.as_bytes())
        .flat_map(Result::unwrap)
        .map(|found| found.entry)
        .collect()
}

fn lines_with(options: Options, log: &str) -> Vec<Line> {
    let line = |entry| if let Entry::Line(line) = entry { Some(line) } else { None };
    entries(options, log).into_iter().filter_map(line).collect()
}

#[track_caller]
fn line(log: &str) -> Line {
    let mut lines = lines_with(options(), log);
    assert_eq!(lines.len(), 1, "{log}");
    lines.remove(0)
}
