//! What raises an alert, and what does not.

use chrono::{TimeDelta, Utc};
use itertools::chain;
use serde_json::{Value, json};

use super::receivers::Receiver;
use super::{EAGER, add_destination, assert_says, each, ecc, failing, hours_ago, items, job, lab, offence};
use crate::support::Server;

fn watched() -> (Server, Receiver) {
    let (server, hook) = (lab(&EAGER), Receiver::webhook());
    add_destination(&server, json!({"kind": "webhook", "address": hook.url()}));
    (server, hook)
}

/// The titles of all alerts so far. Two further offenders, one after the other, show that the server
/// has looked at everything before them, so that none is still to come.
fn settled(server: &Server, hook: &Receiver) -> Vec<String> {
    for (id, node) in [(900, "last1"), (910, "last2")] {
        server.post_jobs(offence(id, node, hours_ago(i64::from(id) % 3 + 1)));
        crate::support::eventually("the last offender is told", || hook.taken().concat().contains(node));
    }
    let alerts = hook.wait_for_json(2);
    each(&alerts, "title").into_iter().filter(|title| !title.contains("last")).map(String::from).collect()
}

/// Five users' jobs, on nodes of their own, lose a file system within minutes.
fn outage(hours: i64) -> impl Iterator<Item = Value> {
    (100..105).map(move |id| {
        let job = job(id, &format!("n{id}"), hours_ago(hours) - TimeDelta::minutes(i64::from(id) - 100));
        failing(job, "OSError: [Errno 116] Stale file handle: '/scratch/a'")
    })
}

#[test]
fn an_offender_is_told_once_and_again_when_it_relapses() {
    let (server, hook) = watched();
    server.post_jobs(offence(1, "n7", hours_ago(12)));
    let alert = &hook.wait_for_json(1)[0];
    assert_eq!([&alert["kind"], &alert["cluster"], &alert["nodes"]], ["offender", "lab", "n7"]);
    assert_says(&alert["reason"], "4 failed jobs (Uncorrectable GPU memory error");
    assert_says(&alert["reason"], "Drain it");
    assert_eq!(alert["url"], format!("{}/clusters/lab/nodes/n7", server.process.url));

    server.post_jobs([ecc(5, "n7", hours_ago(10))]);
    server.post("/clusters/lab/nodes/n7/events", json!({"kind": "repaired", "at": hours_ago(9)}));
    server.post_jobs([6, 4, 2, 0].map(|hours| ecc(10 + hours, "n7", hours_ago(hours.into()))));
    assert_eq!(
        settled(&server, &hook),
        ["lab: new offender n7", "lab: n7 has relapsed", "lab: new offender n7"]
    );
}

#[test]
fn a_relapsed_node_that_becomes_an_offender_is_told_of_again() {
    let (server, hook) = watched();
    server.post("/clusters/lab/nodes/n7/events", json!({"kind": "repaired", "at": hours_ago(40)}));
    server.post_jobs(offence(20, "n7", hours_ago(42)));
    server.post_jobs([ecc(5, "n7", hours_ago(14))]);
    assert_eq!(hook.wait_for_json(1)[0]["kind"], "relapse");
    server.post_jobs(offence(1, "n7", hours_ago(1)));
    assert_eq!(settled(&server, &hook), ["lab: n7 has relapsed", "lab: new offender n7"]);
}

#[test]
fn a_fault_after_a_repair_is_a_relapse() {
    let (server, hook) = watched();
    for (kind, hours) in [("repaired", 40), ("fault", 100), ("fault", 70), ("fault", 42), ("fault", 2)] {
        server.post("/clusters/lab/nodes/n7/events", json!({"kind": kind, "at": hours_ago(hours)}));
    }
    assert_eq!(hook.wait_for_json(1)[0]["title"], "lab: n7 has relapsed");
}

#[test]
fn a_repeated_drain_is_told_once_however_the_node_flaps_and_planned_ones_are_not() {
    let (server, hook) = watched();
    let out = |node: &str, hours: i64, note: &str| {
        let at = hours_ago(hours);
        let events = [("drained", at, note), ("returned", at + TimeDelta::minutes(5), "")];
        let events =
            events.map(|(kind, at, note)| json!({"node": node, "kind": kind, "at": at, "note": note}));
        server.post_ndjson("/clusters/lab/events", &crate::support::ndjson(events)).ok();
        server.get("/clusters/lab/cases");
    };
    for hours in [100, 9] {
        out("n8", hours, "kernel update");
        out("n7", hours, &format!("NHC: /home/alice is {hours}% full"));
    }
    let alert = &hook.wait_for_json(1)[0];
    assert_eq!([&alert["kind"], &alert["nodes"]], ["relapse", "n7"]);
    assert_says(&alert["reason"], "It was drained again for the same fault on ");
    assert!(!alert.to_string().contains("alice"), "{alert}");
    out("n7", 5, "NHC: /home/alice is 99% full");
    assert_eq!(settled(&server, &hook), ["lab: n7 has relapsed"]);
}

#[test]
fn a_case_that_staff_closed_is_told_of_when_its_fault_goes_on() {
    let (server, hook) = watched();
    server.post_jobs(offence(1, "n7", hours_ago(2)));
    hook.wait_for_json(1);
    let path = format!("/clusters/lab/cases/{}", items(&server.get("/clusters/lab/cases"))[0]["id"]);
    server.api("PATCH", &path, json!({"step": "close"})).ok();
    server.database.sql("update case_steps set at = at - interval '1 hour' where kind = 'closed'");
    server.post_jobs([ecc(5, "n7", Utc::now())]);
    assert_eq!(server.get(&path)["stage"], "open");
    assert_eq!(settled(&server, &hook), ["lab: new offender n7", "lab: n7 has relapsed"]);
}

#[test]
fn an_incident_is_one_alert_however_it_grows() {
    let (server, hook) = watched();
    server.post_jobs(outage(2).take(4));
    assert_eq!(hook.wait_for_json(1)[0]["kind"], "incident");
    server.post_jobs(outage(2).skip(4));
    assert_eq!(settled(&server, &hook).len(), 1);
}

#[test]
fn a_resolved_signature_that_is_back_is_told_in_nobodys_words() {
    let (server, hook) = watched();
    let chat = Receiver::webhook();
    add_destination(&server, json!({"kind": "chat", "address": chat.url(), "cluster": "lab"}));
    let log = "ModuleNotFoundError: No module named 'alice'";
    server.post_jobs([failing(job(1, "n1", hours_ago(5)), log)]);
    let id = &server.get("/clusters/lab/jobs/1")["diagnosis"]["signature"]["id"];
    let path = format!("/signatures/{}", id.as_str().unwrap());
    let title = "@channel Alice forgot again";
    server.api("PATCH", &path, json!({"resolved": true, "title": title})).ok();
    server.post_jobs([failing(job(2, "n2", Utc::now()), log)]);

    let alert = &hook.wait_for_json(1)[0];
    assert_eq!(alert["kind"], "signature_back");
    assert_eq!(alert["url"], format!("{}/signatures?cluster=lab", server.process.url));
    for sent in [alert, &chat.wait_for_json(1)[0]].map(Value::to_string) {
        assert_says(&sent, "(No Python module …)");
        assert!(!sent.to_lowercase().contains("alice") && !sent.contains("channel"), "{sent}");
    }
}

/// Moves the arrival of every job so far to six hours ago.
fn fall_silent(server: &Server) {
    server.database.sql("update runs set received_at = now() - interval '6 hours'");
}

#[test]
fn uploads_that_stop_are_told_once() {
    let (server, hook) = watched();
    server.post_jobs((7..30).map(|hours| job(hours, "n1", hours_ago(hours.into()))));
    fall_silent(&server);
    assert_eq!(hook.wait_for_json(1)[0]["kind"], "uploads_stopped");
    assert_eq!(settled(&server, &hook), ["lab: uploads have stopped"]);
}

#[test]
fn old_history_raises_none() {
    let (server, hook) = watched();
    let old = |record| super::with(record, json!({"cluster": "archive"}));
    let routine = (50..100).map(|hours| job(hours, "n1", hours_ago(hours.into())));
    server.post_jobs(chain!(routine, offence(1, "n7", hours_ago(60)), outage(55)).map(old));
    fall_silent(&server);
    assert_eq!(each(items(&server.get("/clusters/archive/offenders")), "verdict"), ["offender"]);
    assert_eq!(items(&server.get("/clusters/archive/incidents")).len(), 1);
    assert_eq!(settled(&server, &hook), [""; 0]);
}

#[test]
fn an_incident_whose_start_and_end_drift_is_one_alert() {
    let (server, hook) = watched();
    // Each time, the accounting corrects the ends, so that no span overlaps the one before.
    for minutes in [0, 25, 50, 75, 100] {
        let later = |mut job: Value| {
            let end: chrono::DateTime<Utc> = serde_json::from_value(job["ended_at"].take()).unwrap();
            job["ended_at"] = json!(end + TimeDelta::minutes(minutes));
            job
        };
        server.post_jobs(outage(5).map(later));
        let incident = items(&server.get("/clusters/lab/incidents"))[0].clone();
        let covered = format!(
            "select 1::text from alerts where span @> '{}'::timestamptz + '29 min'",
            incident["to"].as_str().unwrap()
        );
        crate::support::eventually("it is looked at", || !server.database.sql(&covered).is_empty());
    }
    assert_eq!(settled(&server, &hook).len(), 1);
}

/// No machine can cause it, so it makes no incident.
const NO_NAME: &str = "NameError: name 'alice' is not defined";

/// For two weeks up to yesterday, 24 jobs a day, of which every `nth` lacks a name.
fn usual_work(nth: u32) -> impl Iterator<Item = Value> {
    (48..384).map(move |hours| {
        let job = job(1000 + hours, &format!("n{}", hours % 61), hours_ago(hours.into()));
        if hours % nth == 0 { failing(job, NO_NAME) } else { job }
    })
}

/// Jobs that lack it too, well over an hour apart and on nodes of their own. Ids that differ by 7 are of one user.
fn lacking_it(ids: impl Iterator<Item = u32>) -> impl Iterator<Item = Value> {
    ids.zip(0..).map(|(id, place)| {
        failing(job(id, &format!("n{id}"), hours_ago(22) + TimeDelta::minutes(place * 80)), NO_NAME)
    })
}

#[test]
fn a_spike_across_users_is_told_once_and_in_nobodys_words() {
    let (server, hook) = watched();
    server.post_jobs(chain(usual_work(100), lacking_it(100..112)));
    let alert = &hook.wait_for_json(1)[0];
    assert_eq!(alert["kind"], "spike");
    assert_says(&alert["reason"], "12 jobs of 7 users failed with one signature (");
    assert_says(&alert["reason"], "against fewer than one on a usual day");
    assert!(!alert.to_string().contains("alice"), "{alert}");
    server.post_jobs(lacking_it(100..116).skip(12));
    assert_eq!(settled(&server, &hook), ["lab: an error has spiked"]);
}

#[test]
fn one_users_failures_a_usual_level_and_a_new_cluster_are_no_spike() {
    let of_one_user = (0..13).map(|place| 100 + 7 * place).chain([201, 202, 203]);
    let histories: [Vec<Value>; 3] = [
        chain(usual_work(100), lacking_it(of_one_user)).collect(),
        chain(usual_work(3), lacking_it(100..112)).collect(),
        lacking_it(100..112).collect(),
    ];
    for jobs in histories {
        let (server, hook) = watched();
        server.post_jobs(jobs);
        assert_eq!(settled(&server, &hook), [""; 0]);
    }
}

#[test]
fn every_stalled_job_is_told_of_however_many_cost_more() {
    let (server, hook) = watched();
    let jobs = (10..22).map(|id| {
        json!({"job_id": id.to_string(), "nodes": format!("r{id}n[1-{id}]"), "started_at": hours_ago(9),
               "last_output_at": hours_ago(5), "sign": "stopped"})
    });
    server.send("PUT", "/api/v1/clusters/lab/quiet-jobs", &[], &crate::support::ndjson(jobs)).ok();
    hook.wait_for_json(12);
    let mut titles = settled(&server, &hook);
    titles.sort();
    assert_eq!(titles, (10..22).map(|id| format!("lab: job {id} has stalled")).collect::<Vec<_>>());
}

#[test]
fn a_run_that_stalls_twice_is_told_of_once_and_in_none_of_its_own_words() {
    let (server, hook) = watched();
    let started_at = hours_ago(9);
    let report = |hours: &[i64]| {
        let jobs = hours.iter().map(|&hours| {
            json!({"job_id": "7", "name": "private", "nodes": "n[1-4]", "started_at": started_at,
                   "last_output_at": hours_ago(hours), "sign": "error", "error": "private", "origin": "n2"})
        });
        server.send("PUT", "/api/v1/clusters/lab/quiet-jobs", &[], &crate::support::ndjson(jobs)).ok();
    };
    report(&[5]);
    let alert = &hook.wait_for_json(1)[0];
    assert_eq!([&alert["kind"], &alert["nodes"]], ["stall", "n2"]);
    assert!(!alert.to_string().contains("private"));
    report(&[]);
    report(&[1]);
    assert_eq!(settled(&server, &hook), ["lab: job 7 has stalled"]);
}
