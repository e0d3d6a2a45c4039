//! A date is the cluster's day, whichever list is asked.

use itertools::Itertools;
use serde_json::{Value, json};

use super::site::{DAY, Job, Site, ecc, text};
use crate::support::Server;

/// A job and an event at each time, both named for it.
fn fill(server: &Server, cluster: &str, zone: &str, times: &[&str]) {
    for (id, at) in times.iter().enumerate() {
        server.post_jobs([json!({"cluster": cluster, "job_id": id.to_string(), "nodes": "n1",
            "ended_at": at, "state": "COMPLETED"})]);
        server.post(
            &format!("/clusters/{cluster}/nodes/n1/events"),
            json!({"kind": "note", "at": at, "note": at}),
        );
    }
    server.api("PATCH", &format!("/clusters/{cluster}"), json!({"time_zone": zone})).ok();
}

fn times(list: Value) -> Vec<String> {
    list["items"].as_array().unwrap().iter().map(|item| text(&item["at"]).to_owned()).sorted().collect()
}

#[test]
fn a_date_is_the_clusters_day_in_every_list() {
    let server = Server::start();
    // The second before the day, its first and last seconds, and the second after it.
    for (cluster, zone, day, edges) in [
        (
            "west",
            "America/Los_Angeles",
            "2026-01-31",
            ["01-31T07:59:59", "01-31T08:00:00", "02-01T07:59:59", "02-01T08:00:00"],
        ),
        (
            "short",
            "Europe/Zurich",
            "2026-03-29",
            ["03-28T22:59:59", "03-28T23:00:00", "03-29T21:59:59", "03-29T22:00:00"],
        ),
        (
            "no-midnight",
            "America/Havana",
            "2024-03-10",
            ["03-10T04:59:59", "03-10T05:00:00", "03-11T03:59:59", "03-11T04:00:00"],
        ),
        (
            "two-midnights",
            "America/Havana",
            "2024-11-03",
            ["11-03T03:59:59", "11-03T04:00:00", "11-04T04:59:59", "11-04T05:00:00"],
        ),
        (
            "no-tomorrow",
            "Pacific/Apia",
            "2011-12-29",
            ["12-29T09:59:59", "12-29T10:00:00", "12-30T09:59:59", "12-30T10:00:00"],
        ),
    ] {
        let edges = edges.map(|edge| format!("{}-{edge}Z", &day[..4]));
        fill(&server, cluster, zone, &edges.each_ref().map(String::as_str));
        let span = format!("from={day}&to={day}");
        assert_eq!(times(server.get(&format!("/jobs?cluster={cluster}&{span}"))), edges[1..3], "{cluster}");
        assert_eq!(
            times(server.get(&format!("/clusters/{cluster}/events?{span}"))),
            edges[1..3],
            "{cluster}"
        );
        let window = &server.get(&format!("/clusters/{cluster}/offenders?to={day}"))["window"];
        assert_eq!((text(&window["to"]), &window["run_count"]), (edges[2].as_str(), &json!(3)), "{cluster}");
    }
}

#[test]
fn a_list_of_several_clusters_takes_the_day_of_each() {
    let server = Server::start();
    fill(&server, "east", "Asia/Tokyo", &["2026-01-30T16:00:00Z", "2026-01-31T16:00:00Z"]);
    fill(&server, "west", "America/Los_Angeles", &["2026-01-31T07:00:00Z", "2026-02-01T07:00:00Z"]);
    let found = times(server.get("/jobs?from=2026-01-31&to=2026-01-31"));
    assert_eq!(found, ["2026-01-30T16:00:00Z", "2026-02-01T07:00:00Z"]);
}

#[test]
fn every_list_reads_and_refuses_the_same_times() {
    let server = Server::start();
    fill(&server, "lab", "Europe/Zurich", &["2026-01-31T09:00:00Z", "2026-01-31T11:00:00Z"]);
    for path in ["/jobs", "/clusters/lab/events"] {
        assert_eq!(
            times(server.get(&format!("{path}?to=2026-01-31T12:00:00+02:00"))),
            ["2026-01-31T09:00:00Z"]
        );
    }
    for path in ["/jobs", "/clusters/lab/events", "/clusters/lab/offenders"] {
        for bad in ["2026-02-30", "2026-01-31T12:00:00", "%2B262142-12-31", "-9999-01-01T00:00:00Z"] {
            let reply = server.api("GET", &format!("{path}?to={bad}"), Value::Null);
            assert!(
                (400..500).contains(&reply.status) && reply.text().contains("give a date or a time"),
                "{path} {bad}"
            );
        }
    }
}

#[test]
fn a_node_that_was_silent_for_a_year_before_the_window_is_forgotten() {
    let site = Site::of(0);
    site.run([0.0, 5.0].map(|day| Job::on("gpu7", 1, day * DAY).failing(ecc("gpu7"))));
    site.record("gpu2", "fault", 400.0 * DAY);
    assert_eq!(site.exclude(), "gpu7");
    site.record("gpu3", "fault", 440.0 * DAY);
    assert_eq!(site.exclude(), "");
}
