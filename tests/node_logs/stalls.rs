//! What the server makes of the collector's quiet jobs. `tests/slurm` has real ones.

use super::*;
use crate::support::{Server, ndjson};

/// A job on 100 nodes that last wrote an hour before zero.
fn quiet(id: u32, sign: Value) -> Value {
    json!({"job_id": id.to_string(), "user": "u1", "name": "<b>train", "nodes": format!("r{id}n[1-100]"),
           "started_at": at(-7200), "last_output_at": at(-3600), "sign": sign})
}

fn report(server: &Client, seconds: i64, valid_for: u32, jobs: &[Value]) {
    let path = format!("/api/v1/clusters/c1/quiet-jobs?at={}&valid_for={valid_for}", stamp(at(seconds)));
    server.send("PUT", &path, &[], &ndjson(jobs)).ok();
}

fn stalls(server: &Client) -> Value {
    table(&server.get("/clusters/c1/stalls")["items"], &["job_id", "sign", "likely_node"])
}

fn timed_out(id: u32) -> Value {
    with(silent(id, &format!("r{id}n[1-100]"), 0), json!({"state": "TIMEOUT", "exit_code": 0}))
}

#[test]
fn a_stall_shows_with_its_cost_and_likely_node_until_the_job_goes_on() {
    let (server, for_long) = (Server::start(), 1_000_000);
    let faults = [("r1n7", -3590), ("r4n7", -2000), ("r5n7", -2000), ("r6n7", -6000)];
    upload(&server, &faults.map(|(node, seconds)| kernel(node, seconds, OFF_BUS)).concat());
    upload(&server, &plain("r6n8", -2000, OFF_BUS));
    let jobs = [
        quiet(1, json!("stopped")),
        with(quiet(2, json!("error")), json!({"error": "boom", "origin": "r2n3"})),
        with(quiet(3, json!("error")), json!({"error": "boom", "origin": "r2n3"})),
        quiet(4, Value::Null),
        with(quiet(5, Value::Null), json!({"shares_nodes": true})),
        quiet(6, Value::Null),
    ];
    report(&server, 0, for_long, &jobs);
    assert_eq!(
        stalls(&server),
        json!([
            ["1", "stopped", "r1n7"],
            ["2", "error", "r2n3"],
            ["3", "error", null],
            ["4", "fault", "r4n7"]
        ])
    );
    let hours = server.get("/clusters/c1/overview")["stalls"][0]["node_hours"].as_f64().unwrap();
    assert!((4900.0..5100.0).contains(&hours), "{hours}");
    assert_holds(
        &text(&server.page("/clusters/c1"), "#stalls"),
        &["<b>train", "node-hours so far", "The likely node is r1n7", OFF_BUS],
    );

    server
        .send("PUT", "/api/v1/clusters/c1/quiet-jobs", &[("Content-Encoding", "gzip")], b"broken")
        .problem(422);
    assert_eq!(stalls(&server).as_array().unwrap().len(), 4);
    report(&server, 60, for_long, &jobs[..1]);
    assert_eq!(stalls(&server), json!([["1", "stopped", "r1n7"]]));
    // A collector that has stopped leaves no stall behind.
    report(&server, 120, 600, &jobs);
    assert_eq!(stalls(&server), json!([]));
}

#[test]
fn a_stalled_job_that_reaches_its_limit_hung_and_one_that_went_on_did_not() {
    let server = Server::start();
    let jobs = [1, 2, 3, 4].map(|id| quiet(id, json!("stopped")));
    report(&server, -600, 600, &jobs);
    report(&server, -30, 600, &jobs[..3]);
    server.post_jobs([timed_out(1)]);
    report(&server, 30, 600, &[]);
    server.post_jobs([2, 3, 4, 5].map(timed_out));
    upload(&server, &kernel("r3n7", -3590, OFF_BUS));
    let verdicts = [1, 2, 3, 4, 5].map(|id| verdict(&server, id));
    assert_eq!(
        verdicts,
        [
            "hang unknown",
            "hang unknown",
            "gpu-fallen-off-bus node r3n7",
            "time-limit limit",
            "time-limit limit"
        ]
    );
    let cause = &server.get("/clusters/c1/jobs/1")["diagnosis"]["cause"]["text"];
    assert_eq!(cause, "The job stalled, and wrote nothing for 60 minutes until its time limit.");
    assert_holds(
        &reply(&server, 1),
        &["hung, and was stopped", "what we saw while it ran:\n\n    The job stalled"],
    );
    assert_holds(&reply(&server, 5), &["All that we have is the scheduler's record"]);
    assert_holds(&text(&server.page("/clusters/c1/jobs/3"), "#node-lines"), &[OFF_BUS]);
}
