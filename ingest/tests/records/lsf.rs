use serde_json::json;

use crate::check;

const SAMPLE: &str = include_str!("samples/lsb.acct");

fn first() -> &'static str {
    SAMPLE.lines().next().unwrap()
}

#[test]
fn a_finished_job_has_its_hosts_and_a_task_its_index() {
    check(
        SAMPLE,
        json!([
            {"job_id": "7001", "user": "u1", "name": "relax", "partition": "gpu", "nodes": "g[01-02,07]",
             "node_count": 3, "state": "FAILED", "exit_code": 139,
             "started_at": "2024-03-14T09:00:05Z", "ended_at": "2024-03-14T10:30:07Z"},
            {"job_id": "7002_4", "nodes": "c17", "node_count": 1, "state": "COMPLETED", "exit_code": 0},
        ]),
    );
}

#[test]
fn the_reason_gives_the_state() {
    for (reason, wait_status, state, exit_code) in [
        (5, 12, "TIMEOUT", Some(140)),
        (16, 33280, "OUT_OF_MEMORY", Some(130)),
        (14, 2, "CANCELLED", Some(130)),
        (11, 2, "REQUEUED", Some(130)),
        (1, 9, "PREEMPTED", Some(137)),
        (0, 0, "FAILED", None),
    ] {
        let line = first().replace("35584", &wait_status.to_string());
        let line = format!(r#"{} {reason} "" -1"#, line.strip_suffix(r#" 0 "" -1"#).unwrap());
        check(&line, json!([{"state": state, "exit_code": exit_code}]));
    }
}

#[test]
fn a_job_that_never_ran_other_records_and_a_cut_one() {
    let waiting = first().replace("1710406805", "0").replace(r#"3 "4*g01" "4*g02" "4*g07""#, "0");
    check(
        &format!("\"JOB_RESIZE\" \"10.1\" 1710406900 7001 0\n{waiting}\n{}", &first()[..230]),
        json!([{"state": "CANCELLED", "started_at": null, "nodes": null}, {"line": 3, "bad": "cut short"}]),
    );
}

#[test]
fn other_clusters_hosts_and_a_range_of_waiting_tasks_are_left_out() {
    let range = first().replace(r#""" "" 0 2048"#, r#""" "" -1 2048"#);
    let forwarded = first().replace("*g0", "*g@far");
    check(&format!("{range}\n{forwarded}"), json!([{"line": 2, "state": "FAILED", "nodes": null}]));
}
