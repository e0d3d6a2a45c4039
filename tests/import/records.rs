use std::fs::File;
use std::path::Path;

use serde_json::json;

use super::{Outcome, Site, gzip};

const JOBS: &str = "JobID|JobName|State|Start|NodeList\n7|résumé|FAILED|2024-03-14T10:00:00|g01\n";

fn many_jobs(count: u32) -> String {
    let rows: String = (1..=count).map(|id| format!("{id}|COMPLETED|g{}\n", id % 7)).collect();
    format!("JobID|State|NodeList\n{rows}")
}

#[test]
fn every_format_goes_in_and_a_repeat_adds_nothing() {
    // The samples hold a topology in each of its formats.
    const REPLACED: &str = "it replaces the topology of an earlier file";
    let site = Site::new();
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("ingest/tests/records/samples");
    for _ in 0..2 {
        let outcome = site.import(&["--time-zone", "Europe/Zurich", samples.to_str().unwrap()]);
        outcome.check(
            true,
            &["Job records stored: 18", "Node events stored: 9", "Europe/Zurich"],
            &[REPLACED],
        );
        assert!(outcome.problems.lines().all(|line| line.contains(REPLACED)), "{}", outcome.problems);
        assert_eq!((site.count("runs"), site.count("node_events")), (2, 8));
    }
    assert_eq!(site.job("7001")["started_at"], "2024-03-14T09:00:05Z");
    assert_eq!(site.job("7002_4")["job_id"], "7006");
    assert_eq!(site.count("aliases"), 3);
}

#[test]
fn times_are_read_in_the_machines_zone_until_the_cluster_has_one() {
    let site = Site::new();
    let import = |id: &str, machines_zone: &str, said: &str| {
        site.write("jobs.txt", JOBS.replace("7|", &format!("{id}|")));
        Outcome::of(site.command(&["jobs.txt"]).env("TZ", machines_zone)).check(true, &[said], &[]);
        site.job(id)["started_at"].clone()
    };
    assert_eq!(import("1", "Europe/Zurich", "as Europe/Zurich, this machine's"), "2024-03-14T09:00:00Z");
    assert_eq!(import("2", ":/usr/share/zoneinfo/America/Denver", "Denver"), "2024-03-14T16:00:00Z");
    Outcome::of(site.command(&["jobs.txt"]).env("TZ", "ABC-3")).check(false, &[], &["--time-zone"]);
    for (id, zone, start) in
        [("3", "UTC", "2024-03-14T10:00:00Z"), ("4", "Asia/Tokyo", "2024-03-14T01:00:00Z")]
    {
        site.server.api("PATCH", "/clusters/tern", json!({"time_zone": zone})).ok();
        assert_eq!(import(id, "Europe/Zurich", "the cluster's zone"), start);
    }
}

#[test]
fn an_empty_file_is_no_error() {
    let site = Site::new();
    site.write("events.txt", "").write("header.txt", "NodeName|TimeStart|TimeEnd|State|Reason\n");
    site.import(&["events.txt", "header.txt"]).check(true, &[], &["events.txt: it is empty"]);
}

#[test]
fn jobs_that_name_no_nodes_get_a_warning() {
    let site = Site::new();
    site.write("bare.txt", "JobID|State\n1|FAILED\n2|COMPLETED\n");
    site.import(&["bare.txt"]).check(
        true,
        &["stored: 2"],
        &["bare.txt: warning: no nodes are named for 2 of 2"],
    );
    site.write("waited.txt", "JobID|State|Start|NodeList\n3|CANCELLED|None|None assigned\n");
    site.import(&["waited.txt"]).check(true, &["stored: 1"], &[]);
}

#[test]
fn a_run_that_spans_two_rotated_files_is_one() {
    let site = Site::new();
    site.write("pbs/20240314", "03/14/2024 23:00:00;S;7.head;user=u1 start=1710457200 exec_host=g01/0\n")
        .write("pbs/20240315", "03/15/2024 01:00:00;R;7.head;\n")
        .write("slurm/slurmctld.log", "[2024-03-15T01:00:00.120] Killing JobId=8 on failed node g02\n")
        .write(
            "slurm/slurmctld.log.1",
            "[2024-03-14T23:00:00.120] sched: Allocate JobId=8 NodeList=g02 #CPUs=1\n",
        );
    for _ in 0..2 {
        site.import(&["--time-zone", "UTC", "pbs", "slurm"]).check(true, &["stored: 4"], &[]);
        assert_eq!(site.count("runs"), 2);
        for (id, state, nodes) in [("7", "REQUEUED", "g01"), ("8", "NODE_FAIL", "g02")] {
            let job = site.job(id);
            let found = json!([job["state"], job["nodes"], job["started_at"], job["ended_at"]]);
            assert_eq!(found, json!([state, nodes, "2024-03-14T23:00:00Z", "2024-03-15T01:00:00Z"]));
        }
    }
}

#[test]
fn formats_that_are_not_read_are_named_wherever_they_lie() {
    let site = Site::new();
    let (xz, zip) = (b"\xfd7zXZ\0\0\x04", b"PK\x03\x04\x14\0");
    site.write("old/jobs.txt", JOBS).write("old/history", "ClusterId = 7\n").write("old/march.txt.xz", xz);
    site.write("old/88123/results.zip", zip);
    site.import(&["old"]).check(
        true,
        &["format that is not read: 2", "empty or no logs: 1"],
        &["history: it is HTCondor's", "march.txt.xz: it is compressed with xz"],
    );
    site.import(&["old/history"]).check(false, &["failed: 1"], &["HTCondor"]);
    site.write("old/slurm-7.out.xz", xz);
    site.import(&["old"]).check(false, &["failed: 1"], &["slurm-7.out.xz: it is compressed with xz"]);
}

#[test]
fn compressed_utf16_and_piped_input_read_the_same() {
    let site = Site::new();
    let job = |id: &str| JOBS.replace("7|", &format!("{id}|"));
    let utf16: Vec<u8> = format!("\u{feff}{}", job("3")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    site.write("a", gzip(job("1"))).write("b", zstd::encode_all(job("2").as_bytes(), 0).unwrap());
    site.write("c", utf16).write("piped", gzip(format!("\u{feff}{}", job("4"))));
    let piped = File::open(site.folder.path().join("piped")).unwrap();
    Outcome::of(site.command(&["a", "b", "c", "-"]).stdin(piped)).check(true, &["stored: 4"], &[]);
    for id in ["1", "2", "3", "4"] {
        assert_eq!(site.job(id)["name"], "résumé");
    }
}

#[test]
fn bad_rows_are_told_by_the_files_lines_whoever_refuses_them() {
    let site = Site::new();
    site.write("jobs.txt", many_jobs(9000) + "9001|BROKEN|g1\n9002|FAILED|g[1-900000]\n9003|FAILED|g1\n");
    site.import(&["jobs.txt"]).check(
        false,
        &["Job records stored: 9,001", "Bad rows: 2"],
        &["jobs.txt: line 9002: state", "jobs.txt: line 9003: nodes"],
    );
    assert_eq!(site.count("runs"), 9001);
}

#[test]
fn a_file_that_is_cut_or_unknown_stops_no_other() {
    let site = Site::new();
    let packed = gzip(many_jobs(6000));
    site.write("cut.gz", &packed[..packed.len() - 200])
        .write("bare.txt", "8|FAILED\n")
        .write("empty.csv", "");
    site.import(&["bare.txt", "empty.csv", "cut.gz"]).check(
        false,
        &["Files that failed: 1", "Bad rows: 1"],
        &["bare.txt: no line is a header", "empty.csv: it is empty", "nothing from here on can be read"],
    );
    assert_eq!(site.job("5000")["state"], "COMPLETED");
}

#[test]
fn two_clusters_ids_never_mix() {
    let site = Site::new();
    let jobs = |first, second| format!("Cluster|JobID|User|Node\n{first}|1|u1|g1\n{second}|1|u2|g1\n");
    site.write("others.txt", jobs("gull", "skua")).write("both.txt", jobs("gull", "tern"));
    site.import(&["others.txt"]).check(false, &[], &["mixes the clusters gull, skua"]);
    assert_eq!(site.count("runs"), 0);
    site.import(&["both.txt"]).check(true, &["other clusters, left out: 1"], &[]);
    assert_eq!(site.job("1")["user"], "u2");

    site.write("renamed.txt", jobs("gull", "gull").replace("|1|", "|2|"));
    site.write("own.ndjson", r#"{"cluster": "skua", "job_id": "2", "user": "u3", "nodes": "g1"}"#);
    site.import(&["renamed.txt", "own.ndjson"]).check(true, &["which they name: 1"], &[]);
    assert_eq!(site.job("2")["user"], "u2");
    assert_eq!(site.server.get("/clusters/skua/jobs/2")["user"], "u3");
}

#[test]
fn a_wrong_path_or_token_stops_it_before_anything_is_sent() {
    let site = Site::new();
    site.write("jobs.txt", JOBS);
    site.import(&["jobs.txt", "typo.txt"]).check(false, &[], &["cannot read typo.txt"]);
    Outcome::of(site.command(&["jobs.txt"]).env("RAPSHEET_TOKEN", "wrong")).check(false, &[], &["token"]);
    assert_eq!(site.count("runs"), 0);
}

#[test]
fn a_role_that_may_not_import_is_named_as_the_cause() {
    let site = Site::new();
    site.write("jobs.txt", JOBS);
    let viewer = site.server.post("/tokens", serde_json::json!({"name": "wall", "role": "viewer"}));
    let outcome =
        Outcome::of(site.command(&["jobs.txt"]).env("RAPSHEET_TOKEN", viewer["token"].as_str().unwrap()));
    outcome.check(false, &[], &["does not permit the request", "the role viewer may not"]);
    assert!(!outcome.problems.contains("again"), "{outcome:#?}");
}
