use serde_json::{Value, json};

use crate::check;

const START: &str = "sched: Allocate JobId=7 NodeList=g[01-02] #CPUs=8 Partition=gpu";

/// The messages are logged a minute apart, from 09:00 UTC.
#[track_caller]
fn check_messages(messages: &[&str], expected: Value) {
    let line = |(minute, text)| format!("[2024-03-14T10:{minute:02}:00.250] {text}\n");
    check(&messages.iter().enumerate().map(line).collect::<String>(), expected);
}

#[test]
fn a_start_and_its_end_are_one_run() {
    check(
        include_str!("samples/slurmctld.txt"),
        json!([
            {"job_id": "7001", "partition": "gpu", "nodes": "g[01-02,07]", "node_count": 3, "state": "FAILED",
             "exit_code": 139, "started_at": "2024-03-14T09:00:05Z", "ended_at": "2024-03-14T10:30:07Z"},
            {"job_id": "7006", "job_alias": "7002_4", "nodes": "c17", "state": "COMPLETED", "exit_code": 0},
        ]),
    );
}

#[test]
fn each_way_to_end_has_its_state() {
    let (done, kill) =
        ("_job_complete: JobId=7 done", "_slurm_rpc_kill_job: REQUEST_KILL_JOB JobId=7 uid 3001");
    let denied =
        "_slurm_rpc_kill_job: job_str_signal() uid=3002 JobId=7 sig=9 returned: Access/permission denied";
    for (ending, expected) in [
        (vec!["_job_complete: JobId=7 WEXITSTATUS 3", done], json!({"state": "FAILED", "exit_code": 3})),
        (vec!["job_complete: JobID=7 State=0x1 NodeCnt=2 WEXITSTATUS 0"], json!({"state": "COMPLETED"})),
        (vec!["_job_complete: JobId=7 OOM failure", done], json!({"state": "OUT_OF_MEMORY"})),
        (
            vec!["Time limit exhausted for JobId=7"],
            json!({"state": "TIMEOUT", "ended_at": "2024-03-14T09:01:00Z"}),
        ),
        (vec!["Killing JobId=7 on failed node g02"], json!({"state": "NODE_FAIL", "failed_node": "g02"})),
        (vec!["preempted JobId=7 has been requeued", "Requeuing JobId=7"], json!({"state": "PREEMPTED"})),
        (vec!["Requeuing JobId=7"], json!({"state": "REQUEUED"})),
        (
            vec![
                "_job_complete: JobId=7 WTERMSIG 126",
                "_job_complete: JobId=7 cancelled by interactive user",
                done,
            ],
            json!({"state": "CANCELLED", "exit_code": null}),
        ),
        (vec![kill, kill], json!({"state": "CANCELLED", "ended_at": "2024-03-14T09:01:00Z"})),
        (vec![kill, "_job_complete: JobId=7 WEXITSTATUS 0", done], json!({"state": "COMPLETED"})),
        (vec![kill, denied], json!({"state": "RUNNING", "ended_at": null})),
        (vec!["Killing JobId=7 StepId=0 on failed node g02"], json!({"state": "RUNNING"})),
    ] {
        check_messages(&[&[START], &ending[..]].concat(), json!([expected]));
    }
}

#[test]
fn requeues_stay_apart_and_an_end_needs_no_start() {
    check_messages(
        &[
            "Time limit exhausted for JobId=5",
            START,
            "requeue job JobId=7 due to failure of node g01",
            "Requeuing JobId=7",
            "sched: _slurm_rpc_allocate_resources JobId=8 NodeList=(null) usec=90",
            "backfill: Started JobId=7 in gpu on g[03-04]",
        ],
        json!([
            {"job_id": "5", "state": "TIMEOUT", "started_at": null, "ended_at": "2024-03-14T09:00:00Z"},
            {"job_id": "7", "state": "NODE_FAIL", "failed_node": "g01", "nodes": "g[01-02]"},
            {"job_id": "7", "state": "RUNNING", "nodes": "g[03-04]", "started_at": "2024-03-14T09:05:00Z"},
        ]),
    );
}

#[test]
fn cancelling_an_array_ends_its_tasks_and_no_other_job() {
    let start = |id| START.replace("=7", id);
    check_messages(
        &[&start("=7_1(8)"), &start("=70"), "_slurm_rpc_kill_job: REQUEST_KILL_JOB JobId=7 uid 3001"],
        json!([{"job_id": "8", "state": "CANCELLED"}, {"job_id": "70", "state": "RUNNING"}]),
    );
}

#[test]
fn nodes_go_out_and_come_back() {
    let invalid = "error: Setting node g04 state to INVAL with reason:Low RealMemory";
    check_messages(
        &[
            "error: Nodes g[01-02] not responding, setting DOWN",
            "node g01 returned to service",
            "update_node: node g03 reason set to: Kill task failed",
            "update_node: node g03 state set to DRAINING",
            "update_node: node g03 state set to IDLE",
            invalid,
            invalid,
            "error: Nodes g05 not responding",
        ],
        json!([
            {"node": "g01", "kind": "drained", "note": "Not responding", "at": "2024-03-14T09:00:00Z"},
            {"node": "g02", "kind": "drained"},
            {"node": "g01", "kind": "returned"},
            {"node": "g03", "kind": "drained", "note": "Kill task failed"},
            {"node": "g03", "kind": "returned"},
            {"node": "g04", "kind": "drained", "note": "Low RealMemory"},
        ]),
    );
}

#[test]
fn the_order_of_lines_settles_the_repeated_hour() {
    check(
        &format!(
            "[2024-10-27T02:50:00.000] {START}\n[2024-10-27T02:05:00.000] Time limit exhausted for JobId=7\n"
        ),
        json!([{"started_at": "2024-10-27T00:50:00Z", "ended_at": "2024-10-27T01:05:00Z"}]),
    );
}

#[test]
fn syslog_with_full_dates_is_read() {
    check(
        &format!("2024-03-14T10:00:05.120031-05:00 head slurmctld[812]: {START}\n"),
        json!([{"job_id": "7", "started_at": "2024-03-14T15:00:05Z"}]),
    );
}

#[test]
fn a_line_that_pasting_has_changed_is_not_passed_over() {
    check_messages(&[START, "Requeuing\u{a0}JobId=7"], json!([{}, {"line": 2, "bad": "no-break spaces"}]));
}
