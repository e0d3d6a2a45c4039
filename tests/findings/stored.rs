//! One stored assessment for all callers and servers.

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use super::offenders::three_users_meet_an_ecc_error;
use super::site::{NO_FINDINGS, Site};
use crate::support::{Client, Server, eventually};

fn window(client: &Client, query: &str) -> Value {
    client.get(&format!("/clusters/lab/offenders?{query}"))["window"].clone()
}

/// A page as it comes, without first letting the worker catch up.
fn page(client: &Client, path: &str) -> String {
    client.send("GET", path, &[], &[]).ok().text()
}

/// Makes the cluster seem one that takes an hour to assess, so the worker rests until it is asked.
fn make_slow(site: &Site) {
    window(&site.server, "");
    site.server.database.sql(
        "update assessments set seconds_taken = 3600;
         update assessment_windows set wanted_at = computed_at from assessments where window_id = id",
    );
}

fn busy_site() -> Site {
    let site = Site::of(12);
    site.run(site.routine(0..10, 1));
    site
}

#[test]
fn all_servers_share_one_assessment_until_something_changes() {
    let site = busy_site();
    let other = Server::start_on(site.server.database.clone(), &[]);
    let first = window(&site.server, "");
    assert_eq!(first["outdated"], false);
    assert_eq!([window(&other, ""), window(&site.server, "")], [first.clone(), first.clone()]);

    site.run(three_users_meet_an_ecc_error());
    let readers = std::thread::scope(|threads| {
        let readers = [&site.server, &other, &site.server, &other].map(|server| {
            let client = Client::clone(server);
            threads.spawn(move || window(&client, ""))
        });
        readers.map(|reader| reader.join().unwrap())
    });
    assert_eq!(readers[0]["run_count"], first["run_count"].as_u64().unwrap() + 3);
    assert!(readers.iter().all(|window| *window == readers[0]), "{readers:?}");
}

#[test]
fn another_cluster_s_upload_or_a_repeated_event_changes_nothing() {
    let site = busy_site();
    site.record("n02", "drained", 200.0);
    let first = window(&site.server, "");
    site.server.post_jobs([json!({"cluster": "other", "job_id": "1", "state": "FAILED"})]);
    site.record("n02", "drained", 200.0);
    assert_eq!(window(&site.server, ""), first);
}

#[test]
fn an_older_answer_comes_only_to_those_who_permit_it() {
    let site = busy_site();
    make_slow(&site);
    let first = window(&site.server, "");
    site.run(three_users_meet_an_ecc_error());
    let older = window(&site.server, "max_age=86400");
    assert_eq!((&older["computed_at"], &older["outdated"]), (&first["computed_at"], &json!(true)));
    assert_eq!(site.verdicts_with("max_age=86400"), NO_FINDINGS);
    let node = site.server.get("/clusters/lab/nodes/n02?max_age=86400");
    assert_eq!((&node["failure_count"], &node["finding"]), (&json!(3), &Value::Null));
    assert_eq!(site.server.get("/clusters/lab/nodes/n02")["finding"]["verdict"], "offender");

    make_slow(&site);
    site.record("n02", "repaired", 200.0);
    assert_eq!(site.verdicts_with("max_age=86400"), NO_FINDINGS);
}

#[test]
fn pages_and_metrics_do_not_wait_for_a_slow_cluster_and_say_so() {
    let site = busy_site();
    make_slow(&site);
    let note = "is being weighed";
    assert!(!page(&site.server, "/clusters/lab/offenders").contains(note));
    site.run(three_users_meet_an_ecc_error());

    let offenders = r#"rapsheet_offenders{cluster="lab",verdict="offender"}"#;
    assert!(page(&site.server, "/metrics").contains(&format!("{offenders} 0")));
    for path in ["/clusters/lab", "/clusters/lab/offenders", "/clusters/lab/nodes/n02", "/clusters/lab/map"] {
        assert!(page(&site.server, path).contains(note), "{path}");
    }

    // The worker's rest ends.
    site.server.database.sql("update assessments set seconds_taken = 0.3");
    eventually("it is assessed unasked", || {
        page(&site.server, "/metrics").contains(&format!("{offenders} 1"))
    });
    assert!(!page(&site.server, "/clusters/lab/offenders").contains(note));
}

#[test]
fn a_drain_shows_at_once_on_another_server_however_slow_the_cluster() {
    let site = busy_site();
    site.run(three_users_meet_an_ecc_error());
    let other = Server::start_on(site.server.database.clone(), &[]);
    make_slow(&site);
    let is_out = || {
        let paths = ["/clusters/lab", "/clusters/lab/offenders", "/clusters/lab/nodes/n02"];
        paths.map(|path| page(&other, path).contains(r#"<span class="badge">out of service</span>"#))
    };
    let record = |kind| site.server.post("/clusters/lab/nodes/n02/events", json!({"kind": kind}));
    assert_eq!(is_out(), [false; 3]);
    record("drained");
    assert_eq!(is_out(), [true; 3]);
    assert!(page(&other, "/clusters/lab/offenders").contains("It is out of service."));
    record("returned");
    assert_eq!(is_out(), [false; 3]);
    assert_eq!(site.server.database.sql("select seconds_taken::text from assessments"), ["3600"]);
}

#[test]
fn a_slow_window_holds_up_no_other() {
    let site = busy_site();
    window(&site.server, "days=3660");
    let lock =
        "select pg_advisory_xact_lock(hashtext('assessments'), id) from assessment_windows where days = 3660";
    let another_server = site.server.database.begin(lock);
    site.run(three_users_meet_an_ecc_error());

    let client = Client::clone(&site.server);
    let slow = std::thread::spawn(move || client.get("/clusters/lab/offenders?days=3660"));
    assert_eq!(site.exclude(), "n02");
    assert_eq!(site.verdicts_with("days=30"), ["offender n02"]);
    assert!(!slow.is_finished());

    drop(another_server);
    assert_eq!(slow.join().unwrap()["items"][0]["hostlist"], "n02");
}

#[test]
fn a_run_from_a_fast_clock_counts_once_its_time_has_come() {
    let site = busy_site();
    let ends = Utc::now() + TimeDelta::seconds(3);
    site.server.post_jobs([json!({"cluster": "lab", "job_id": "x", "ended_at": ends, "state": "COMPLETED"})]);
    window(&site.server, "");
    eventually("it has ended", || Utc::now() > ends);
    let to: chrono::DateTime<Utc> = window(&site.server, "")["to"].as_str().unwrap().parse().unwrap();
    assert_eq!(to.timestamp(), ends.timestamp());
}

#[test]
fn a_reader_is_told_when_the_worker_cannot_assess() {
    let site = busy_site();
    window(&site.server, "");
    site.server.database.sql("alter table assessments add constraint broken check (revision < 0) not valid");
    site.run(three_users_meet_an_ecc_error());
    site.server.api("GET", "/clusters/lab/exclude", Value::Null).problem(500);
    assert!(page(&site.server, "/clusters/lab/offenders").contains("is being weighed"));

    site.server.database.sql("alter table assessments drop constraint broken");
    assert_eq!(site.exclude(), "n02");
}
