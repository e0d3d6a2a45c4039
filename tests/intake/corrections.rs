use serde_json::json;

use super::{ecc_on, history, job, record};
use crate::support::Server;

const CORRECTION: &str = "/clusters/c/jobs/1/correction";

#[test]
fn a_correction_moves_the_failure_and_outlasts_uploads_until_it_is_withdrawn() {
    let server = Server::start();
    server.post("/jobs", record("1", json!({"nodes": "n[1-3]", "log": ecc_on("n1")})));
    server.api("PUT", CORRECTION, json!({"origin": ["N3"], "domain": "network", "note": "its cable"})).ok();
    server.post("/jobs", record("1", json!({"state": "FAILED"})));

    assert_eq!((history(&server, "n1").len(), history(&server, "n3").len()), (0, 1));
    let corrected = job(&server, "1");
    assert_eq!(corrected["diagnosis"]["cause"]["domain"], "network");
    assert_eq!(corrected["correction"]["note"], "its cable");

    let withdrawn = server.api("DELETE", CORRECTION, json!(null)).ok().json();
    assert_eq!(
        (&withdrawn["diagnosis"]["cause"]["domain"], &withdrawn["correction"]),
        (&json!("node"), &json!(null))
    );
    assert_eq!(history(&server, "n1"), ["1"]);
}

#[test]
fn a_correction_that_cannot_be_right_is_refused() {
    let server = Server::start();
    server.post_jobs([record("1", json!({"log": ecc_on("n1")})), record("2", json!({"state": "COMPLETED"}))]);
    assert!(server.api("PUT", CORRECTION, json!({"origin": ["n77"]})).problem(422).contains("n77"));
    server.api("PUT", CORRECTION, json!({})).problem(422);
    server.api("PUT", "/clusters/c/jobs/2/correction", json!({"domain": "node"})).problem(409);
    assert_eq!(server.database.sql("select count(*) from corrections"), ["0"]);
}

#[test]
fn the_origin_can_be_any_node_of_the_job_and_no_other() {
    let server = Server::start();
    let log = format!("{}srun: error: n2: task 9: Terminated\n", ecc_on("n1"));
    server.post_jobs([record("1", json!({"log": log}))]);
    assert_eq!(job(&server, "1")["diagnosis"]["bystanders"], json!(["n2"]));
    server.api("PUT", CORRECTION, json!({"origin": ["N2"]})).ok();
    assert_eq!(history(&server, "n2"), ["1"]);

    server.post_jobs([record("1", json!({"nodes": "n[1-3]"})), record("2", json!({"nodes": "n4,gpu1"}))]);
    for outside in ["n4", "gpu1", "n[3-4]"] {
        let refusal = server.api("PUT", CORRECTION, json!({"origin": [outside]})).problem(422);
        assert!(refusal.contains("not among the job's nodes, n[1-3]"), "{refusal}");
    }
    server.api("PUT", CORRECTION, json!({"origin": ["n3"]})).ok();
}

#[test]
fn corrections_and_deletions_are_audited_only_if_they_happen() {
    let server = Server::start();
    server.post_jobs([record("1", json!({"log": ecc_on("n1")})), record("2", json!({"state": "COMPLETED"}))]);
    server.api("PUT", CORRECTION, json!({"domain": "network"})).ok();
    server.api("PUT", "/clusters/c/jobs/2/correction", json!({"domain": "node"})).problem(409);
    server.api("DELETE", CORRECTION, json!(null)).ok();
    server.api("DELETE", "/clusters/c/jobs/1", json!(null)).ok();
    assert_eq!(
        server.database.sql("select summary from actions where summary like '% job %' order by id"),
        ["corrected the job 1 on c", "withdrew the correction of the job 1 on c", "deleted the job 1 on c"]
    );
}
