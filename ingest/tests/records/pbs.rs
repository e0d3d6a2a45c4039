use serde_json::json;

use crate::check;

const PBS: &str = "exec_vnode=(g01:ncpus=1)";
const TORQUE: &str = "owner=u1@example.org";
const OVERRAN: &str = "Resource_List.walltime=01:00:00 resources_used.walltime=01:00:41";

#[test]
fn exit_statuses_become_slurms_states() {
    for (kind, more, status, state, exit_code) in [
        ("E", PBS, 3, "FAILED", Some(3)),
        ("E", PBS, 271, "CANCELLED", Some(143)),
        ("E", OVERRAN, 271, "TIMEOUT", Some(143)),
        ("E", OVERRAN, 0, "COMPLETED", Some(0)),
        ("E", PBS, -29, "TIMEOUT", None),
        ("E", PBS, -27, "OUT_OF_MEMORY", None),
        ("E", PBS, -10, "FAILED", None),
        ("E", TORQUE, -10, "OUT_OF_MEMORY", None),
        ("E", TORQUE, -11, "TIMEOUT", None),
        ("R", PBS, -11, "REQUEUED", None),
        ("R", PBS, -14, "NODE_FAIL", None),
    ] {
        check(
            &format!(
                "03/14/2024 11:30:07;{kind};7.head;user=u1 start=1710406805 {more} end=1710412207 Exit_status={status}"
            ),
            json!([{"job_id": "7", "state": state, "exit_code": exit_code}]),
        );
    }
}

#[test]
fn an_array_gives_its_tasks_and_a_cut_record_is_reported() {
    let text = format!("{}03/15/2024 01:00:00;E;8.head;user=u1 start=17104", include_str!("samples/pbs.txt"));
    check(&text, json!([{"job_id": "7001"}, {"job_id": "7002_4"}, {"line": 6, "bad": "cut short"}]));
}

/// Written five hours behind UTC, which is not the zone that the tests read in.
const FIRST_START: &str = "03/14/2024 04:00:05;S;7.head;user=u1 start=1710406805 exec_host=g01/0+g02/0\n";
const SECOND_START: &str = "03/14/2024 05:00:05;S;7.head;user=u1 start=1710410405 exec_host=g03/0\n";

#[test]
fn torques_bare_rerun_ends_the_run_that_its_start_began() {
    let end = "03/14/2024 05:30:07;E;7.head;start=1710410405 exec_host=g03/0 end=1710412207 Exit_status=0";
    check(
        &format!("{FIRST_START}03/14/2024 04:20:00;R;7.head;\n{SECOND_START}{end}"),
        json!([
            {"state": "REQUEUED", "user": "u1", "nodes": "g[01-02]",
             "started_at": "2024-03-14T09:00:05Z", "ended_at": "2024-03-14T09:20:00Z"},
            {"state": "COMPLETED", "nodes": "g03"},
        ]),
    );
}

#[test]
fn runs_that_cross_midnight_are_given_in_halves() {
    check(
        &format!("03/14/2024 00:10:00;R;6.head;\n{FIRST_START}{SECOND_START}"),
        json!([
            {"job_id": "6", "state": "REQUEUED", "started_at": null, "ended_at": "2024-03-13T23:10:00Z"},
            {"job_id": "7", "state": "REQUEUED", "nodes": "g[01-02]"},
            {"job_id": "7", "state": "RUNNING", "nodes": "g03"},
        ]),
    );
}

#[test]
fn a_record_that_a_spreadsheet_quoted_is_refused() {
    let line = r#"03/14/2024 11:30:07;E;7.head;"user=u1 group=""a b"" Exit_status=0 session=4""#;
    check(line, json!([{"bad": "spreadsheet"}]));
}
