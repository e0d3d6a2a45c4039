use serde_json::{Value, json};

use super::{ECC, column, ecc_on, history, job, record};
use crate::support::{Server, eventually, ndjson};

fn abort_on(cname: &str) -> String {
    format!(
        "{ECC}Rank 7 [Tue Mar  3 10:00:00 2026] [{cname}] application called MPI_Abort(MPI_COMM_WORLD, 1) - process 7\n"
    )
}

/// One rank under two names.
pub fn proof(cname: &str, host: &str) -> String {
    format!("{}srun: error: {host}: task 7: Aborted\n", abort_on(cname))
}

fn failed(id: &str, log: String) -> Value {
    record(id, json!({"ended_at": format!("2026-03-{id:0>2}T00:00:00Z"), "log": log}))
}

fn names(server: &Server, node: &str) -> Vec<String> {
    let node = server.get(&format!("/clusters/c/nodes/{node}"));
    let aliases = node["aliases"].as_array().unwrap().iter().chain([&node["name"]]);
    let mut names: Vec<_> = aliases.map(|name| name.as_str().unwrap().to_owned()).collect();
    names.sort();
    names
}

#[test]
fn a_later_proof_merges_two_histories_and_undoing_it_holds() {
    let server = Server::start();
    server.post_jobs([failed("1", abort_on("x1000c0s1b0n0")), failed("2", ecc_on("nid001004"))]);
    assert_eq!(history(&server, "nid001004"), ["2"]);

    server.post_jobs([failed("3", proof("x1000c0s1b0n0", "nid001004"))]);
    assert_eq!(history(&server, "nid001004"), ["3", "2", "1"]);
    assert_eq!(history(&server, "x1000c0s1b0n0"), ["3", "2", "1"]);

    server.api("DELETE", "/clusters/c/nodes/x1000c0s1b0n0/aliases/nid001004", json!(null)).ok();
    server.post_jobs([failed("4", proof("x1000c0s1b0n0", "nid001004"))]);
    assert_eq!(names(&server, "nid001004"), ["nid001004"]);
    assert!(!history(&server, "nid001004").contains(&"1".into()));
}

#[test]
fn one_proven_pair_lets_a_cname_meet_the_nid_in_an_allocation() {
    let server = Server::start();
    let mut earlier = failed("1", abort_on("c1-1c0s0n1"));
    earlier["nodes"] = json!("nid[00960-00963]");
    server.post_jobs([earlier, failed("2", proof("c0-1c0s1n0", "nid00772"))]);

    assert_eq!(history(&server, "961"), ["1"]);
    assert_eq!(names(&server, "c1-1c0s0n1"), ["c1-1c0s0n1", "nid00961"]);
    assert_eq!(column(&job(&server, "1")["diagnosis"]["origin"], "name"), ["nid00961"]);
    assert_eq!(names(&server, "nid00963"), ["c1-1c0s0n3", "nid00963"]);
}

#[test]
fn spellings_of_one_name_are_one_node() {
    let server = Server::start();
    server.post_jobs([failed("1", ecc_on("GPU07.hpc.example.org")), failed("2", ecc_on("gpu07"))]);
    assert_eq!(history(&server, "gpu07"), ["2", "1"]);
    assert_eq!(history(&server, "gpu07-ib0"), ["2", "1"]);
}

#[test]
fn a_log_cannot_merge_two_machines_of_the_scheduler_or_of_one_scheme() {
    let server = Server::start();
    server.post_jobs([
        record("1", json!({"nodes": "x1000c0s1b0n0,nid001004,n1.a.example.org,n1.b.example.org"})),
        failed("2", proof("x1000c0s1b0n0", "nid001004")),
        failed("3", proof("x1000c0s2b0n0", "nid002000")),
        failed("4", proof("x1000c0s2b0n0", "nid002001")),
    ]);
    assert_eq!(names(&server, "nid001004"), ["nid001004"]);
    assert_eq!(names(&server, "n1.b.example.org"), ["n1.b.example.org"]);
    assert_eq!(names(&server, "nid002001"), ["nid002001"]);
}

#[test]
fn a_site_states_its_own_aliases() {
    let server = Server::start();
    server.post_jobs([failed("1", ecc_on("n1")), failed("2", ecc_on("n101"))]);
    let lines = ndjson([json!({"node": "n1", "aliases": ["n101"], "cabinet": "A"}), json!({"node": "a b"})]);
    assert!(server.post_ndjson("/clusters/c/aliases", &lines).problem(422).contains("1 stored, 1 refused"));
    assert_eq!(history(&server, "n101"), ["2", "1"]);

    let other = Server::start_on(server.database.clone(), &[]);
    other.api("DELETE", "/clusters/c/nodes/n1/aliases/n101", json!(null)).ok();
    assert_eq!(history(&server, "n101"), ["2"], "each server sees what another changed");
}

#[test]
fn undoing_an_alias_gives_back_the_origin_that_it_had_ruled_out() {
    let server = Server::start();
    server.post_jobs([record("1", json!({"nodes": "n[1-2]", "log": ecc_on("x1000c0s7b0n0")}))]);
    server.post("/clusters/c/aliases", json!({"node": "n9", "aliases": ["x1000c0s7b0n0"]}));
    assert_eq!(job(&server, "1")["diagnosis"]["origin"], json!([]));
    server.api("DELETE", "/clusters/c/nodes/n9/aliases/x1000c0s7b0n0", json!(null)).ok();
    assert_eq!(history(&server, "x1000c0s7b0n0"), ["1"]);
}

#[test]
fn a_stated_alias_brings_the_logs_name_into_the_allocation() {
    let server = Server::start();
    server.post_jobs([record("1", json!({"nodes": "n[1-2]", "log": ecc_on("vm-77")}))]);
    assert_eq!(history(&server, "n2"), [""; 0]);
    server.post("/clusters/c/aliases", json!({"node": "n2", "aliases": ["vm-77"]}));
    assert_eq!(history(&server, "n2"), ["1"]);
}

#[test]
fn the_diagnoses_that_an_alias_changes_hold_up_no_upload_and_outlast_a_kill() {
    // As stored, since an answer gives any origin its node's name of today.
    const ORIGINS: &str = "select (diagnosis #>> '{origin,0,name}') || ' ' || count(*)
                           from diagnoses join runs on id = run_id where nodes is not null
                           group by diagnosis #>> '{origin,0,name}' order by 1";
    let mut first = Server::spawn(&[]);
    let log = abort_on("c1-1c0s0n1");
    first.post_jobs(
        (1..=250).map(|id| record(&id.to_string(), json!({"nodes": "nid[00960-00963]", "log": log}))),
    );
    let held = first.database.begin("select from runs where job_id = '1' for update");
    first.post_jobs([record("300", json!({"log": proof("c0-1c0s1n0", "nid00772")}))]);
    let queued = || first.database.sql("select count(*) from runs_to_rediagnose");
    eventually("the first batch is done", || queued() == ["50"]);
    first.get("/clusters/c/jobs/1?max_age=60");
    assert_eq!(first.database.sql(ORIGINS), ["c1-1c0s0n1 50", "nid00961 200"]);
    first.process.kill();
    drop(held);

    // While this is held, as by a server at work, a read has to wait.
    let lock = first.database.begin("select pg_advisory_xact_lock(hashtext('regroup'))");
    let second = Server::start_on(first.database.clone(), &[]);
    std::thread::scope(|scope| {
        let read = scope.spawn(|| job(&second, "1"));
        second.post_jobs([record("301", json!({}))]);
        drop(lock);
        assert_eq!(column(&read.join().unwrap()["diagnosis"]["origin"], "name"), ["nid00961"]);
        assert_eq!(second.database.sql(ORIGINS), ["nid00961 250"]);
    });
    assert_eq!(second.get("/clusters/c/nodes/nid00961")["failure_count"], 250);
}

#[test]
fn staffs_changes_of_nodes_are_in_the_audit_trail() {
    let server = Server::start();
    server.post("/clusters/c/aliases", json!({"node": "n1", "aliases": ["gpu-a"]}));
    server.api("DELETE", "/clusters/c/nodes/n1/aliases/gpu-a", json!(null)).ok();
    let drain = json!({"node": "n[1-3]", "kind": "drained", "at": "2026-03-02T12:00:00Z"});
    server.post("/clusters/c/events", drain);
    let ids = server.database.sql("select id from node_events order by name_id");
    server.api("DELETE", &format!("/clusters/c/nodes/n2/events/{}", ids[0]), json!(null)).problem(404);
    server.api("DELETE", &format!("/clusters/c/nodes/n1/events/{}", ids[0]), json!(null)).ok();
    server.api("POST", &format!("/clusters/c/events/{}/undo", ids[1]), json!(null)).ok();
    assert_eq!(
        server.database.sql("select summary from actions order by id"),
        [
            "stated aliases or locations of n1 on c",
            "parted gpu-a from n1 on c",
            "recorded \"drained\" for n[1-3] on c",
            "deleted \"drained\" at 2026-03-02 12:00:00 UTC from n1 on c",
            "deleted \"drained\" at 2026-03-02 12:00:00 UTC from n[2-3] on c",
        ]
    );
}
