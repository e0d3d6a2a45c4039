//! `rapsheet why`, with an owner's token.

use std::process::Stdio;

use super::*;
use crate::access::{refusal_of, stdout_of};

/// The exit status and the output of `rapsheet why` for `u1`.
fn why(server: &Server, arguments: &[&str]) -> (i32, String) {
    let output = command_of(server, "u1").arg("why").args(arguments).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

fn why_json(server: &Server, arguments: &[&str]) -> Value {
    let (status, output) = why(server, &[arguments, &["--json"]].concat());
    let answer: Value = serde_json::from_str(&output).unwrap();
    assert_eq!(answer["exit_status"], status);
    answer
}

fn fields(answer: &Value, names: &[&str]) -> Value {
    names.iter().map(|name| answer[name].clone()).collect()
}

#[test]
fn the_exit_status_follows_the_blame() {
    let server = Server::start();
    server.post_jobs([
        job("1", "u1", 9, json!({"state": "COMPLETED"})),
        job("2", "u1", 8, json!({"log": ECC})),
        job("3", "u1", 7, json!({"log": TYPO})),
        job("4", "u1", 6, json!({"state": "CANCELLED"})),
        job("5", "u1", 5, json!({"exit_code": 1})),
        job("6", "u1", 4, json!({"state": "RUNNING", "ended_at": null, "log": ECC})),
        job("7", "u1", 3, json!({"state": "REQUEUED"})),
        job("8", "u2", 2, json!({"log": ECC})),
    ]);
    for (id, expected, words) in [
        ("1", json!([0, "passed", null]), "Your job 1 (wave) on c1 did not fail"),
        ("2", json!([10, "failed", "system"]), "uncorrectable ECC error"),
        ("3.batch", json!([11, "failed", "user"]), "unexpected token `done'"),
        ("4", json!([12, "failed", "nobody"]), "was stopped"),
        ("5", json!([12, "failed", "unknown"]), "We cannot tell"),
        ("6", json!([12, "unfinished", "system"]), "do not submit it again yet"),
        ("7", json!([12, "unfinished", null]), "went back into the queue"),
        ("8", json!([12, "not_arrived", null]), "has not arrived yet"),
        ("9", json!([12, "not_arrived", null]), "has not arrived yet"),
    ] {
        let answer = why_json(&server, &[id]);
        assert_eq!(fields(&answer, &["exit_status", "outcome", "blame"]), expected, "{id}");
        assert_says(answer["text"].as_str().unwrap(), &[words]);
    }
    assert_eq!(
        why(&server, &["2"]),
        (10, format!("{}\n", why_json(&server, &["2"])["text"].as_str().unwrap()))
    );
    assert_eq!(why(&server, &["8"]).1.replace('8', "9"), why(&server, &["9"]).1);

    let as_staff = server.command().args(["why", "8", "--cluster=c1"]).output().unwrap();
    assert_eq!(as_staff.status.code(), Some(10));
    assert_says(&refusal_of(server.command().args(["why", "--cluster=c1"])), &["give a job's id"]);
}

#[test]
fn no_answer_is_not_taken_for_one() {
    let server = Server::start();
    let refused =
        command_of(&server, "u1").args(["why", "1"]).env("RAPSHEET_TOKEN", "wrong").output().unwrap();
    assert_eq!((refused.status.code(), &*refused.stdout), (Some(1), &b""[..]));
    assert_eq!(why(&server, &["1"]), (12, "No job of a cluster named \"c1\" has arrived yet.\n".into()));
}

#[test]
fn with_no_id_it_takes_the_last_job_that_failed_for_good() {
    let server = Server::start();
    server.post_jobs([job("1", "u1", 60, json!({"state": "COMPLETED"})), job("2", "u2", 1, json!({}))]);
    assert_eq!(why_json(&server, &[])["outcome"], "not_arrived");
    server.post_jobs([
        job("3", "u1", 50, json!({"log": ECC})),
        job("4", "u1", 40, json!({"log": TYPO})),
        job("5", "u1", 30, json!({"state": "NODE_FAIL"})),
        job("5", "u1", 20, json!({"state": "COMPLETED"})),
        job("6", "u1", 10, json!({"state": "CANCELLED", "cancelled_by": "u1"})),
    ]);
    assert_eq!(fields(&why_json(&server, &[]), &["job_id", "exit_status"]), json!(["4", 11]));
    assert_says(&why(&server, &["5"]).1, &["did not fail", "It ran 2 times"]);
    assert_says(&why(&server, &["6"]).1, &["You cancelled it."]);
}

#[test]
fn the_id_of_an_array_stands_for_all_its_tasks() {
    let server = Server::start();
    let task = |raw: &str, index: u32, mut fields: Value| {
        fields["job_alias"] = format!("19_{index}").into();
        job(raw, "u1", 5, fields)
    };
    let passed = || json!({"state": "COMPLETED"});
    server.post_jobs([task("19", 10, passed()), task("20", 1, passed()), job("190_1", "u1", 5, json!({}))]);
    assert_eq!(
        why(&server, &["19"]),
        (0, "Your job 19 is an array. Of the 2 tasks that we have so far, none failed.\n".into())
    );

    server.post_jobs([task("21", 2, json!({"log": ECC})), task("22", 3, json!({"state": "CANCELLED"}))]);
    let (status, text) = why(&server, &["19"]);
    assert_eq!(status, 10);
    assert_says(&text, &["2 failed:\n    Because of our machine: 19_2\n", "Your job 19_2 (wave)"]);

    server.post_jobs([task("23", 4, json!({"log": TYPO}))]);
    let answer = why_json(&server, &["19"]);
    assert_eq!(fields(&answer, &["exit_status", "part_count", "failed_part_count"]), json!([12, 5, 3]));
    let failed = answer["failed_parts"].as_array().unwrap().iter();
    let failed: Value = failed.map(|part| fields(part, &["job_id", "blame"])).collect();
    assert_eq!(failed, json!([["19_2", "system"], ["19_3", "nobody"], ["19_4", "user"]]));
    assert_eq!(["19_2", "21", "19[4].server", "19_10"].map(|id| why(&server, &[id]).0), [10, 10, 11, 0]);

    // The scheduler's ids have come round again.
    server.post_jobs([job("30_1", "u1", 90_000, json!({})), job("30", "u1", 1, passed())]);
    assert_eq!(fields(&why_json(&server, &["30"]), &["exit_status", "part_count"]), json!([0, 0]));
}

#[test]
fn a_heterogeneous_job_has_the_blame_of_the_component_that_says_why() {
    let server = Server::start();
    server.post_jobs([
        job("25", "u1", 5, json!({"job_alias": "25+0", "exit_code": 1, "nodes": "n05"})),
        job("26", "u1", 5, json!({"job_alias": "25+1", "state": "NODE_FAIL"})),
    ]);
    let (status, text) = why(&server, &["25"]);
    assert_eq!((status, why(&server, &["25+0"]).0, why(&server, &["25+1"]).0), (10, 12, 10));
    assert_says(&text, &["Of the 2 components", "Your job 25+1 (wave)"]);
}

#[test]
fn it_can_wait_for_a_job_to_arrive() {
    let server = Server::start();
    let mut command = command_of(&server, "u1");
    let mut waiting = command.args(["why", "1", "--wait=10m"]).stdout(Stdio::null()).spawn().unwrap();
    crate::support::eventually("it has asked", || {
        server.database.sql("select count(last_used_at) from tokens") == ["1"]
    });
    server.post_jobs([job("1", "u1", 1, json!({"log": TYPO}))]);
    assert_eq!(waiting.wait().unwrap().code(), Some(11));
    assert_eq!(why(&server, &["2", "--wait=100ms"]).0, 12);

    // The collector sends a record before its log.
    server.post_jobs([job("3", "u1", 1, json!({}))]);
    let is_provisional = |shift: &str| {
        server.database.sql(&format!("update runs set received_at = now() + interval '{shift}'"));
        ["1", "3"].map(|job| why_json(&server, &[job])["provisional"] == true)
    };
    assert_eq!([is_provisional("1 hour"), is_provisional("-1 minute")], [[false, true], [false, false]]);
}

#[test]
fn nothing_that_a_job_wrote_steers_the_terminal() {
    let server = Server::start();
    let odd = "a\u{1b}]0;title\u{7}b\u{9b}2J\u{7f}c\u{202e}d\rIt was our machine";
    let name = format!("{odd}\nIt was our machine");
    server.post_jobs([job("1", "u1", 1, json!({"name": name}))]);
    server.put_log(&format!("{C}/jobs/1/logs/out"), exception("ValueError: x\u{9b}2J\u{202e}y\u{8}z")).ok();
    for arguments in [&["1"][..], &["1", "--json"]] {
        let (status, output) = why(&server, arguments);
        assert_eq!(status, 11);
        assert_says(&output, &["ValueError: x"]);
        assert!(!output.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'), "{output:?}");
        assert!(!output.lines().any(|line| line.starts_with("It was our")), "{output}");
    }
    assert_eq!(why_json(&server, &["1"])["name"], server.get(&format!("{C}/jobs/1"))["name"]);
}

#[test]
fn an_owner_reads_the_exclude_list_and_is_told_to_keep_off_it() {
    let server = Server::start();
    let on_n02 = |id: i64| {
        let fields = json!({"log": ECC, "name": format!("code{id}"), "nodes": format!("n02,n{}", 10 + id)});
        job(&id.to_string(), &format!("u{id}"), 180 * id, fields)
    };
    server.api("PATCH", C, json!({"size": 500})).ok();
    server.post_jobs((1..=4).map(on_n02));
    assert_eq!(stdout_of(command_of(&server, "u9").arg("exclude")), "n02");
    assert_says(&why(&server, &["1"]).1, &["keep it off n02 (in Slurm, with --exclude=n02)"]);
}
