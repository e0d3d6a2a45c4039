//! Which lines can put a host on the exclude list.

use super::*;
use crate::support::Server;

/// Far enough apart to be separate errors.
const DAYS: [i64; 6] = [0, -200_000, -400_000, -600_000, -800_000, -1_000_000];

fn exclude(server: &Client) -> String {
    server.send("GET", "/api/v1/clusters/c1/exclude", &[], &[]).ok().text().trim().into()
}

fn findings(server: &Client, fields: &[&str]) -> Value {
    table(&server.get("/clusters/c1/offenders")["items"], fields)
}

fn passed(id: u32, nodes: &str) -> Value {
    with(silent(id, nodes, -1_200_000), json!({"state": "COMPLETED", "exit_code": 0}))
}

#[test]
fn unproven_lines_make_a_suspect_however_many_users_jobs_they_explain() {
    let server = Server::start();
    server.post_jobs((100..120).map(|id| passed(id, "n[1-64]")));
    server.post_jobs((1..).zip(DAYS).map(|(id, end)| silent(id, "n[1-64]", end)));
    let log = DAYS.map(|end| plain("n7", end - 40, OFF_BUS)).concat();
    upload(&server, &log);
    let blame = || {
        let job = server.get("/clusters/c1/jobs/1");
        json!([job["blame"], job["diagnosis"]["cause"]["unproven"]])
    };
    assert_eq!(verdict(&server, 1), "gpu-fallen-off-bus node n7");
    assert_holds(&reply(&server, 1), &["system log of one of its nodes reports this", "Xid 79"]);
    assert_eq!((blame(), faults(&server)), (json!(["system", true]), json!(vec![["n7"]; 6])));
    assert_eq!(findings(&server, &["nodes", "verdict"]), json!([[["n7"], "suspect"]]));
    assert_holds(&findings(&server, &["reason"]).to_string(), &["lines that any user could have written"]);
    assert_eq!(exclude(&server), "");

    try_upload(&server, "trust_kernel_tag=true", &log).ok();
    assert_eq!((blame(), faults(&server)), (json!(["system", null]), json!(vec![["n7"]; 6])));
    assert_eq!(exclude(&server), "n7");
}

#[test]
fn a_host_that_no_allocation_held_is_not_excluded_once_allocations_are_known() {
    let server = Server::start();
    upload(&server, &DAYS.map(|at| kernel("oss1", at, BAD_MEMORY)).concat());
    assert_eq!(exclude(&server), "oss1");
    server.post_jobs((100..120).map(|id| passed(id, "n[1-64]")));
    assert_eq!(findings(&server, &["nodes", "verdict"]), json!([[["oss1"], "offender"]]));
    assert_eq!(exclude(&server), "");
    server.post_ndjson("/clusters/c1/aliases", br#"{"node": "n7", "aliases": ["oss1"]}"#).ok();
    assert_eq!(exclude(&server), "n7");
}
