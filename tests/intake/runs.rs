//! Which records are one run.

use serde_json::{Value, json};

use super::{column, ecc_on, history, job, record};
use crate::support::Server;

/// A record from `start` to `end`, in hours of one day.
fn timed(id: &str, start: Option<u8>, end: Option<u8>) -> Value {
    let time = |hour: Option<u8>| hour.map(|hour| format!("2026-03-01T{hour:02}:00:00Z"));
    record(id, json!({"started_at": time(start), "ended_at": time(end)}))
}

#[test]
fn times_decide_the_run() {
    type Times = (&'static str, Option<u8>, Option<u8>);
    let cases: &[(&str, &[Times], usize)] = &[
        ("the same start", &[("", Some(1), None), ("", Some(1), Some(2))], 1),
        ("a requeue", &[("", Some(1), Some(2)), ("", Some(3), Some(4))], 2),
        ("a requeue in the same second", &[("", Some(1), Some(2)), ("", Some(2), Some(4))], 2),
        ("an end that fits", &[("", Some(1), Some(3)), ("", None, Some(3))], 1),
        ("an end that does not fit", &[("", Some(1), Some(2)), ("", None, Some(5))], 2),
        ("the end of an open run", &[("", Some(1), None), ("", None, Some(5))], 1),
        ("an end, then its start", &[("", None, Some(3)), ("", Some(1), Some(3))], 1),
        ("an end, then a later run", &[("", None, Some(3)), ("", Some(4), Some(5))], 2),
        (
            "an end within, then the true end",
            &[("", Some(1), Some(3)), ("", None, Some(2)), ("", None, Some(3))],
            1,
        ),
        ("no times, then times", &[("", None, None), ("", Some(1), Some(2))], 1),
        ("a step after its job", &[("", Some(1), Some(5)), (".0", Some(2), Some(3))], 1),
        ("a step outside its job", &[("", Some(1), Some(2)), (".0", Some(7), Some(8))], 1),
        (
            "steps before their job",
            &[(".0", Some(2), Some(3)), (".1", Some(3), Some(4)), ("", Some(1), Some(5))],
            1,
        ),
        ("a step, then its job's end", &[(".0", Some(2), Some(3)), ("", None, Some(5))], 1),
        ("a step's end, then its job's end", &[(".0", None, Some(3)), ("", None, Some(5))], 1),
    ];
    let server = Server::start();
    for (number, (what, records, runs)) in cases.iter().enumerate() {
        let ids = [2 * number, 2 * number + 1];
        let of_job =
            |id| records.iter().map(move |&(step, start, end)| timed(&format!("{id}{step}"), start, end));
        server.post_jobs(of_job(ids[0]));
        of_job(ids[1]).for_each(|record| server.post_jobs([record]));
        assert_eq!(
            ids.map(|id| job(&server, &id.to_string())["run_count"].clone()),
            [*runs, *runs],
            "{what}"
        );
    }
}

#[test]
fn the_newest_run_is_the_default_and_each_keeps_its_own_log() {
    let server = Server::start();
    server.post_jobs([timed("5", Some(3), Some(4)), timed("5", Some(1), Some(2))]);
    let runs = column(&job(&server, "5")["runs"], "run_id");
    server.put_log("/clusters/c/jobs/5/logs/out", "all done\n").ok();
    server.put_log(&format!("/clusters/c/jobs/5/logs/out?run={}", runs[1]), ecc_on("n1")).ok();

    assert_eq!(job(&server, "5")["started_at"], "2026-03-01T03:00:00Z");
    assert_eq!(job(&server, "5")["diagnosis"]["failed"], false);
    assert_eq!(job(&server, &format!("5?run={}", runs[1]))["diagnosis"]["failed"], true);
    server.put_log("/clusters/c/jobs/5/logs/out?run=999999", "lost\n").problem(404);
    let crossed = format!("/clusters/c/jobs/5/logs/out?run={}&started_at=2026-03-01T03:00:00Z", runs[1]);
    server.put_log(&crossed, "lost\n").problem(409);
    assert_eq!(job(&server, "5?run=")["run_id"].to_string(), runs[0]);
}

#[test]
fn a_step_fills_gaps_and_overrides_nothing() {
    let server = Server::start();
    server.post_jobs([
        record("9.0", json!({"name": "step", "user": "u1", "state": "CANCELLED", "nodes": "n1"})),
        record("9", json!({"name": "solver", "state": "FAILED", "nodes": "n[1-4]"})),
        record("9.1", json!({"name": "other", "state": "FAILED", "nodes": "n2", "exit_code": 3})),
    ]);
    let job = job(&server, "9.batch");
    let facts = ["job_id", "name", "user", "state", "nodes", "node_count", "exit_code"]
        .map(|field| job[field].clone());
    assert_eq!(json!(facts), json!(["9", "solver", "u1", "FAILED", "n[1-4]", 4, 3]));
    assert_eq!(column(&job["steps"], "id"), ["0", "1"]);
}

#[test]
fn later_facts_correct_earlier_ones_but_an_ended_run_stays_ended() {
    let server = Server::start();
    for facts in
        [json!({"state": "FAILED", "user": "u1"}), json!({"state": "TIMEOUT"}), json!({"state": "RUNNING"})]
    {
        server.post("/jobs", record("1", facts));
    }
    let job = job(&server, "1");
    assert_eq!((&job["state"], &job["user"]), (&json!("TIMEOUT"), &json!("u1")));
}

#[test]
fn every_form_of_an_id_finds_one_job() {
    let server = Server::start();
    server.put_log("/clusters/c/jobs/19_2/logs/out", ecc_on("n1")).ok();
    server.post_jobs([record("32", json!({"job_alias": "19_2"})), record("12.pbs01", json!({}))]);
    server.put_log("/clusters/c/jobs/26/logs/out?job_alias=25+1", "fine\n").ok();

    assert_eq!(job(&server, "19_2"), job(&server, "32"));
    assert_eq!(history(&server, "n1"), ["32"]);
    assert_eq!(job(&server, "25+1")["job_id"], "26");
    assert_eq!(job(&server, "12"), job(&server, "12.pbs01"));
}

#[test]
fn a_run_sent_under_both_ids_before_they_were_linked_becomes_one() {
    let server = Server::start();
    server.post_jobs([timed("32", Some(1), Some(2))]);
    server.put_log("/clusters/c/jobs/32/logs/out", "another text\n").ok();
    let by_alias =
        server.put_log("/clusters/c/jobs/19_2/logs/out?user=u1", ecc_on("n1")).ok().json()["run_id"].clone();
    let link = |raw, alias: &str| {
        let mut record = timed(raw, Some(1), Some(2));
        record["job_alias"] = json!(alias);
        record
    };
    server.post_jobs([
        link("32", "19_2"),
        timed("42", Some(1), None),
        timed("39_2", Some(1), None),
        link("42", "39_2"),
    ]);

    let one = job(&server, &format!("19_2?run={by_alias}"));
    assert_eq!((&one, &one["run_count"], &one["user"]), (&job(&server, "32"), &json!(1), &json!("u1")));
    assert_eq!(column(&one["logs"], "name"), ["out", "out.~1~"]);
    assert_eq!(history(&server, "n1"), ["32"]);
    assert_eq!(job(&server, "39_2")["run_count"], 1);

    server.post_jobs([timed("32", Some(3), None)]);
    server.post_jobs([timed("19_2", Some(3), Some(4))]);
    assert_eq!(job(&server, "19_2")["run_count"], 2, "a requeue keeps the alias");
}

#[test]
fn among_steps_alone_the_failed_one_speaks_and_the_job_overrules_all() {
    let server = Server::start();
    let fine = json!({"state": "COMPLETED", "exit_code": 0, "nodes": "n1", "task_count": 1});
    server.post_jobs(["1.0", "2.0", "3.0"].map(|id| record(id, fine.clone())));
    server.post_jobs([
        record("1.1", json!({"state": "FAILED", "exit_code": 1})),
        record("2", json!({"state": "RUNNING"})),
        record("3", json!({"state": "FAILED", "nodes": "n[1-4]"})),
    ]);
    let facts = |id| ["state", "exit_code", "task_count"].map(|field| job(&server, id)[field].clone());
    assert_eq!(
        json!(["1", "2", "3"].map(facts)),
        json!([["FAILED", 1, 1], ["RUNNING", null, 1], ["FAILED", null, null]])
    );
}

#[test]
fn a_users_token_cannot_hide_anothers_job_behind_a_new_run() {
    let server = Server::start();
    let mut theirs = timed("7", Some(1), Some(2));
    theirs["user"] = json!("u1");
    server.post_jobs([theirs]);
    let flags = ["token", "create", "own", "--role", "upload", "--user", "u2"];
    let token = String::from_utf8(server.command().args(flags).output().unwrap().stdout).unwrap();
    let other = server.client(Some(token.trim()));

    other.api("POST", "/jobs", timed("7", Some(3), Some(4))).problem(403);
    other.api("POST", "/jobs", record("8", json!({"job_alias": "7"}))).problem(403);
    other.post("/jobs", timed("8", Some(3), Some(4)));
    assert_eq!((&job(&server, "7")["user"], &job(&server, "8")["user"]), (&json!("u1"), &json!("u2")));
}

#[test]
fn facts_that_come_after_the_log_change_its_diagnosis() {
    let server = Server::start();
    server.put_log("/clusters/c/jobs/1/logs/out", ecc_on("n9")).ok();
    assert_eq!(history(&server, "n9"), ["1"]);
    server.post("/jobs", record("1", json!({"nodes": "n[1-4]"})));
    assert_eq!(history(&server, "n9"), [""; 0], "a host outside the allocation is no origin");
}

#[test]
fn two_clocks_or_lost_seconds_make_no_second_run_but_a_quick_requeue_does() {
    // Each record is its start, end, state and nodes.
    let cases = [
        (
            "a hook and the accounting",
            ["10:00:05 11:00:05 FAILED n1,n2", "10:00:06 11:00:40 TIMEOUT n[1-2]"],
            1,
        ),
        ("a job of no length", ["10:00:05 10:00:05 FAILED n1", "10:00:06 10:00:06 FAILED N1.lab"], 1),
        ("while it ran", ["10:00:05 - RUNNING n1", "10:00:06 11:00:00 FAILED n1"], 1),
        ("lost seconds", ["10:00:45 11:00:50 FAILED n1", "10:00:00 11:00:00 FAILED n1"], 1),
        (
            "lost seconds of a short run",
            ["10:00:35 10:00:50 REQUEUED n1", "10:00:00 10:00:00 REQUEUED n1"],
            1,
        ),
        ("lost seconds of an end", ["- 11:00:50 CANCELLED n1", "- 11:00:00 CANCELLED n1"], 1),
        ("a requeue within seconds", ["10:00:05 10:00:06 REQUEUED n1", "10:00:07 10:00:08 REQUEUED n1"], 2),
        ("a requeue that then ran", ["10:00:05 10:00:06 FAILED n1", "10:00:07 12:00:00 FAILED n1"], 2),
        ("a requeue elsewhere", ["10:00:05 10:00:06 FAILED n1", "10:00:07 10:00:08 FAILED n2"], 2),
        ("a requeue that is running", ["10:00:05 10:00:06 REQUEUED n1", "10:00:07 - RUNNING n1"], 2),
        ("a requeue within the minute", ["10:00:00 10:00:20 NODE_FAIL n1", "10:00:40 10:00:55 FAILED n1"], 2),
        ("the same again an hour later", ["10:00:05 10:30:05 FAILED n1", "11:00:05 11:30:05 FAILED n1"], 2),
    ];
    let server = Server::start();
    for (number, (what, [first, second], runs)) in cases.into_iter().enumerate() {
        for (order, records) in [[first, second], [second, first]].into_iter().enumerate() {
            let id = (2 * number + order).to_string();
            for text in records {
                let words: Vec<_> = text.split(' ').collect();
                let time = |time: &str| (time != "-").then(|| format!("2026-03-01T{time}Z"));
                let facts = json!({"started_at": time(words[0]), "ended_at": time(words[1]),
                                   "state": words[2], "nodes": words[3]});
                server.post("/jobs", record(&id, facts));
            }
            assert_eq!(job(&server, &id)["run_count"], runs, "{what}, order {order}");
        }
    }
}
