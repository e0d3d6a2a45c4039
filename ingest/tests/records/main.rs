//! Each test gives `records::read` some text, and compares what it makes of it.

mod events;
mod jobs;
mod json;
mod lsf;
mod pbs;
mod resources;
mod slurmctld;
mod tables;
mod times;
mod topology;

use proptest::prelude::*;
use rapsheet_ingest::records::{Format, Options, Record, read};
use serde_json::{Value, json};

const SAMPLES: [(&str, Format); 13] = [
    (include_str!("samples/sacct.txt"), Format::JobTable),
    (include_str!("samples/jobs.csv"), Format::JobTable),
    (include_str!("samples/sacct-22.05.json"), Format::SacctJson),
    (include_str!("samples/sacct-24.05.json"), Format::SacctJson),
    (include_str!("samples/jobs.ndjson"), Format::Json),
    (include_str!("samples/jobcomp.txt"), Format::Jobcomp),
    (include_str!("samples/pbs.txt"), Format::Pbs),
    (include_str!("samples/sacctmgr.txt"), Format::EventTable),
    (include_str!("samples/events.csv"), Format::EventTable),
    (include_str!("samples/sinfo.txt"), Format::Sinfo),
    (include_str!("samples/nodes.csv"), Format::NodeTable),
    (include_str!("samples/lsb.acct"), Format::Lsf),
    (include_str!("samples/slurmctld.txt"), Format::Slurmctld),
];

fn options() -> Options {
    Options::new("tern".parse().unwrap(), chrono_tz::Europe::Zurich)
}

/// Each record as JSON with its `line`, and each bad row as `{"line", "bad"}`, in the file's order.
fn rows_with(text: &str, options: &Options) -> Vec<Value> {
    let mut all = Vec::new();
    for row in read(text.as_bytes(), options).unwrap() {
        let (line, values) = match row.map(|row| (row.line, row.record)) {
            Ok((line, Record::Job(job))) => (line, vec![json!(job)]),
            Ok((line, Record::Events(events))) => (line, events.iter().map(|event| json!(event)).collect()),
            Ok((line, Record::Node(node))) => (line, vec![json!(node)]),
            Ok((_, Record::Nothing | Record::Topology(_))) => continue,
            Err(bad) => (bad.line, vec![json!({"bad": bad.reason})]),
        };
        all.extend(values.into_iter().map(|mut value| {
            value["line"] = line.into();
            value
        }));
    }
    all.sort_by_key(|value| value["line"].as_u64());
    all
}

fn rows(text: &str) -> Vec<Value> {
    rows_with(text, &options())
}

/// Compares the members that `expected` has. A null must be missing, and `bad` is a part of the reason.
#[track_caller]
fn check(text: &str, expected: Value) {
    let (found, expected) = (rows(text), expected.as_array().unwrap());
    assert_eq!(found.len(), expected.len(), "{text}\n{found:#?}");
    for (found, expected) in found.iter().zip(expected) {
        assert_eq!(found["bad"].is_null(), expected["bad"].is_null(), "{text}\n{found}");
        for (name, value) in expected.as_object().unwrap() {
            match (found["bad"].as_str(), value.as_str()) {
                (Some(reason), Some(part)) if name == "bad" => assert!(reason.contains(part), "{reason}"),
                _ => assert_eq!(&found[name], value, "{name} of {found} in\n{text}"),
            }
        }
    }
}

#[test]
fn the_content_tells_the_format() {
    for (text, format) in SAMPLES {
        assert_eq!(read(text.as_bytes(), &options()).unwrap().input_format(), format, "{text}");
    }
}

#[test]
fn line_endings_change_nothing() {
    for (text, _) in SAMPLES {
        assert_eq!(rows(&text.replace('\n', "\r\n")), rows(text));
        assert_eq!(rows(text.trim_end()), rows(text));
    }
    let table = SAMPLES[0].0;
    assert_eq!(rows(&table.replace('\n', "\r")), rows(table));
}

#[test]
fn what_is_in_no_format_gets_advice() {
    for (text, advice) in [
        (" \n\n", "empty"),
        ("[\n]\n", "empty"),
        ("7|FAILED|1:0\n8|FAILED|1:0\n", "--noheader"),
        ("NodeList|Start|State|ExitCode\ng01|2024-03-14T10:00:00|FAILED|1:0\n", "job_id"),
        ("PK\x03\x04\x14\0", "save it as CSV"),
        ("{\"loss\": 0.3}\n{\"loss\": 0.2}\n", "none of"),
        ("hostlist\thostname\ng[1-2]\tg1\n", "no line is a header"),
        ("node,nid001000\nnode,nid001001\n", "no line is a header"),
        ("Segmentation fault\n", "none of"),
    ] {
        let error = read(text.as_bytes(), &options()).err().unwrap().to_string();
        assert!(error.contains(advice), "{text}: {error}");
    }
}

#[test]
fn other_programs_records_are_refused_by_name() {
    let grid_engine = format!(
        "# Version: 8.1.9\nall.q:g01:staff:u1:relax:7:sge:0:1710406800:1710406805:1710412207{}\n",
        ":0".repeat(34)
    );
    for (text, name) in [
        (grid_engine.as_str(), "Grid Engine"),
        ("=========\nqname        all.q\nhostname     g01\n", "Grid Engine"),
        ("{\"job_number\":7,\"task_number\":0,\"qname\":\"all.q\"}\n", "Grid Engine"),
        ("Owner = \"u1\"\nClusterId = 7\n*** Offset = 0 ClusterId = 7 ProcId = 0\n", "HTCondor"),
        (" ID     OWNER   SUBMITTED   RUN_TIME     ST COMPLETED   CMD\n", "HTCondor"),
        ("000 (007.000.000) 2024-03-14 10:00:05 Job submitted from host: <10.1.0.1:9618>\n...\n", "HTCondor"),
        (
            "; Version: 2.2\n; MaxJobs: 1\n1 0 5 90 8 -1 -1 8 600 -1 1 3 1 -1 1 -1 -1 -1\n",
            "Standard Workload Format",
        ),
        ("\"JOB_NEW\" \"10.1\" 1710406800 7 3001\n", "lsb.events"),
        ("Job <7>, User <u1>, Project <default>, Status <DONE>\n", "lsb.acct"),
        ("03/14/2024 10:00:05,S,7.head,user=u1\n", "spreadsheet"),
        ("JobId=7 JobName=relax\n   UserId=u1(3001)\n", "scontrol"),
        ("Job Id: 7.head\n    Job_Name = relax\n", "qstat"),
        ("03/14/2024 10:00:05;0008;Server@head;Job;7.head;Job Run\n", "server_priv/accounting"),
        ("[2024-03-14T10:00:05.120] Launching batch job 7 for UID 3001\n", "slurmd"),
        ("slurmctld: Killing JobId=7 on failed node g01\n", "LogTimeFormat"),
        ("<?xml version=\"1.0\"?>\n<Workbook>\n", "XML"),
    ] {
        let error = read(text.as_bytes(), &options()).err().unwrap();
        assert!(error.names_format() && error.to_string().contains(name), "{text}: {error}");
    }
    let job_log = "[2024-03-14T10:00:05.120] epoch 1 done\n";
    assert!(!read(job_log.as_bytes(), &options()).err().unwrap().names_format());
}

#[test]
fn an_endless_input_is_read_row_by_row() {
    struct Endless(std::iter::Cycle<std::str::Bytes<'static>>);
    impl std::io::Read for Endless {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            buffer.fill_with(|| self.0.next().unwrap());
            Ok(buffer.len())
        }
    }
    for (text, _) in SAMPLES {
        let rows = read(Endless(text.bytes().cycle()), &options()).unwrap();
        assert_eq!(rows.take(50).filter(Result::is_ok).count(), 50, "{text}");
    }
}

proptest! {
    /// Damage is reported on lines that exist, and never ends in a panic.
    #[test]
    fn any_damage_is_survived(
        sample in 0..SAMPLES.len(),
        edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..8),
    ) {
        let mut bytes = SAMPLES[sample].0.as_bytes().to_vec();
        for (place, byte) in edits {
            let marks = b"\"|,;\n[]{}9-: ";
            *place.get_mut(&mut bytes) = if byte < 128 { marks[usize::from(byte) % marks.len()] } else { byte };
        }
        let lines = bytes.split(|&byte| byte == b'\n').count() as u64;
        for row in read(&bytes[..], &options()).into_iter().flatten() {
            prop_assert!((1..=lines).contains(&row.map_or_else(|bad| bad.line, |row| row.line)));
        }
    }
}
