//! What a report says.

use chrono::TimeDelta;
use itertools::{Itertools, chain};
use serde_json::{Value, json};

use super::{assert_says, at, each, ecc, failing, fetch, items, job, lab, offence, with};
use crate::support::Server;

fn report(server: &Server, week: &str) -> Value {
    fetch(server, week).ok().json()
}

/// A log as users paste them into tickets: no allocation, no start, and a Cray's name for the node.
fn pasted(id: &str, ended_at: &str, cname: &str) -> Value {
    let log = format!(
        "pycuda._driver.Error: cuStreamSynchronize failed: unknown error\n\
         Rank 70 [Mon Mar  4 10:00:00 2019] [{cname}] application called MPI_Abort(MPI_COMM_WORLD, 1) - process 70\n"
    );
    json!({"cluster": "lab", "job_id": id, "user": "u1", "name": "flow", "ended_at": at(ended_at),
        "state": "FAILED", "node_count": 1500, "log": log})
}

#[test]
fn a_past_week_shows_only_what_was_known_by_its_end() {
    let server = Server::start();
    server.post_jobs([
        pasted("10", "2019-02-27T09:00", "c0-2c2s1n1"),
        pasted("11", "2019-03-05T09:00", "c1-0c0s4n1"),
        pasted("11.2", "2019-03-05T09:00", "c1-0c0s4n1"),
        pasted("12", "2019-03-05T15:00", "c4-1c2s7n3"),
        pasted("13", "2019-03-07T11:00", "c6-2c1s9n0"),
        pasted("14", "2019-03-08T12:00", "c3-0c1s12n2"),
        pasted("15", "2019-03-11T20:00", "c4-1c2s7n3"),
    ]);
    let first = report(&server, "2019-W10");
    assert_eq!(first["totals"]["failure_count"], 4);
    assert_eq!((&first["to_check"]["count"], &first["findings"]["count"]), (&json!(4), &json!(0)));
    assert_eq!(first["exclude"], "");
    for words in
        ["4 jobs failed", "node-hours lost are unknown", "No node is an offender", "4 nodes to check"]
    {
        assert_says(&first["summary"], words);
    }

    let second = report(&server, "2019-W11");
    let [finding] = items(&second["findings"]) else { panic!("{second}") };
    assert_eq!([&finding["name"], &finding["status"]], ["c4-1c2s7n3", "new"]);
    assert_eq!(each(finding["jobs"].as_array().unwrap(), "job_id"), ["15", "12"]);
    assert_eq!([&second["to_check"]["count"], &second["to_check_earlier"]["count"]], [0, 4]);
    let link = finding["jobs"][0]["url"].as_str().unwrap();
    server.page(link.strip_prefix(&server.process.url).unwrap());
    assert_eq!(report(&server, "2019-W12")["findings"]["items"][0]["status"], "continuing");
}

#[test]
fn its_figures_and_findings_are_the_dashboards() {
    let server = lab(&[]);
    let routine = (0..336)
        .map(|n| job(n, &format!("n{}", n % 40), at("2025-03-03T00:00") + TimeDelta::hours(n.into())));
    let own =
        failing(job(500, "n[1-4]", at("2025-03-12T10:00")), "ModuleNotFoundError: No module named 'numpy'");
    let unexplained = with(job(501, "n5", at("2025-03-13T10:00")), json!({"state": "FAILED"}));
    let earlier = ecc(502, "n9", at("2025-03-05T10:00"));
    server.post_jobs(chain!(
        routine,
        offence(400, "n77", at("2025-03-14T20:00")),
        [own, unexplained, earlier]
    ));

    let week = report(&server, "2025-W11");
    let losses =
        |of: &Value| (of["failure_count"].as_i64().unwrap(), of["node_hours_lost"].as_f64().unwrap());
    let totals = &week["totals"];
    assert_eq!(totals["job_count"], 168 + 6);
    assert_eq!([totals, &totals["system"], &totals["users"]].map(losses), [(6, 18.0), (4, 8.0), (1, 8.0)]);
    assert_eq!(losses(&week["before"]), (1, 2.0));
    assert_eq!(totals["mean_hours_between_node_failures"], 42.0);
    let trend = week["trend"].as_array().unwrap().iter().map(|week| losses(week).0).collect_vec();
    assert_eq!(trend, [0, 0, 0, 0, 0, 0, 1, 6]);
    let coverage = &week["coverage"];
    let lacks =
        ["jobs_without_log", "failures_without_log", "failures_without_cause"].map(|name| &coverage[name]);
    assert_eq!(lacks, [169, 1, 1]);
    assert_eq!(coverage["gaps"]["count"], 0);

    let offenders = server.get("/clusters/lab/offenders?to=2025-03-16T22:59:59Z");
    assert_eq!(each(items(&week["findings"]), "reason"), each(items(&offenders), "reason"));
    assert_eq!(week["exclude"], "n77");
    assert_eq!(each(items(&week["to_check_earlier"]), "node"), ["n9"]);

    let range = report(&server, "2025-03-05..2025-03-13");
    assert_eq!(losses(&range["totals"]), (3, 12.0));
    assert_eq!(range["before"]["period"]["name"], "2025-02-24..2025-03-04");
}

#[test]
fn weeks_follow_the_clusters_clocks() {
    let server = lab(&[]);
    let ends = ["2020-12-27T22:59", "2020-12-27T23:00", "2021-01-03T22:59", "2021-01-03T23:00"];
    let summer = ["2021-03-21T23:00", "2021-03-28T21:59", "2021-03-28T22:00"];
    server.post_jobs((0..).zip(chain(ends, summer)).map(|(id, end)| ecc(id, &format!("n{id}"), at(end))));
    let jobs = |week| each(report(&server, week)["failures"].as_array().unwrap(), "job_id").join(" ");
    assert_eq!(["2020-W52", "2020-W53", "2021-W01", "2021-W12"].map(jobs), ["0", "2 1", "3", "5 4"]);
    assert_eq!(report(&server, "2021-W12")["totals"]["mean_hours_between_node_failures"], 167.0 / 2.0);
    assert_eq!(report(&server, "last")["period"]["to"], report(&server, "this")["period"]["from"]);
}

#[test]
fn missing_data_is_never_a_quiet_week() {
    let server = lab(&[]);
    let hours = (0..168).filter(|hour| !(49..96).contains(hour));
    server.post_jobs(hours.map(|n| job(n, "n1", at("2025-03-02T23:00") + TimeDelta::hours(n.into()))));
    let patchy = report(&server, "2025-W10");
    let gap = json!({"from": at("2025-03-04T23:00"), "to": at("2025-03-06T23:00"), "hours": 48.0});
    assert_eq!(items(&patchy["coverage"]["gaps"]), [gap]);
    assert_says(&patchy["summary"], "No job is on record for 48 of 168 hours");

    for format in ["json", "md", "html"] {
        let empty = fetch(&server, &format!("2025-W11?format={format}")).ok().text();
        assert_says(&empty, "missing data, not a quiet week");
        assert!(!empty.contains("No node is an offender") && !empty.contains("NaN"));
    }
    assert_eq!(super::sheet(&fetch(&server, "2025-W11?format=xlsx").ok().body, "Failures").len(), 1);
    assert_eq!(fetch(&server, "2025-W11?format=csv").ok().text().lines().count(), 1);
    assert_says(&report(&server, "2999-W01")["summary"], "has not begun");
}

#[test]
fn actions_are_shown_with_what_came_of_them() {
    let server = lab(&[]);
    server.post_jobs(chain!(
        offence(10, "n1", at("2025-03-05T20:00")),
        offence(20, "n2", at("2025-03-06T20:00")),
        [job(30, "n1", at("2025-03-08T10:00")), job(31, "n2", at("2025-03-08T10:00"))],
        offence(40, "n2", at("2025-03-12T20:00")),
    ));
    for (node, kind) in [("n1", "repaired"), ("n2", "repaired"), ("n3", "drained"), ("n4", "note")] {
        server.post(
            &format!("/clusters/lab/nodes/{node}/events"),
            json!({"kind": kind, "at": at("2025-03-07T08:00")}),
        );
    }
    let effects = |week: &Value| {
        let effect = |action: &Value| format!("{} {}", action["node"], action["effect"]).replace('"', "");
        items(&week["actions"]).iter().map(effect).sorted().collect_vec()
    };
    assert_eq!(effects(&report(&server, "2025-W10")), ["n1 holding", "n2 holding", "n3 null"]);
    let later = report(&server, "2025-W11");
    assert_eq!(effects(&later), ["n2 relapsed"]);
    assert_says(&later["summary"], "n2 (relapsed)");
}

#[test]
fn signatures_are_new_once_and_back_after_they_were_resolved() {
    let server = lab(&[]);
    let (old, new) = ("ModuleNotFoundError: No module named 'numpy'", "ValueError: the mesh is not closed");
    let jobs = [
        (old, "2024-01-10T10:00"),
        (old, "2025-03-04T10:00"),
        (old, "2025-03-11T10:00"),
        (new, "2025-03-05T10:00"),
    ];
    server.post_jobs((0..).zip(jobs).map(|(id, (log, end))| failing(job(id, "n1", at(end)), log)));
    let id = |job| server.get(&format!("/clusters/lab/jobs/{job}"))["diagnosis"]["signature"]["id"].clone();
    let (old, new) = (id(0), id(3));
    let resolve =
        format!("update signatures set resolved_at = '2025-03-10Z' where id = '{}'", old.as_str().unwrap());
    server.database.sql(&resolve);
    let ids = |week, list: &str| {
        items(&report(&server, week)["signatures"][list]).iter().map(|it| it["id"].clone()).collect_vec()
    };
    assert_eq!([ids("2025-W10", "new"), ids("2025-W10", "returning")], [vec![new], vec![]]);
    assert_eq!([ids("2025-W11", "new"), ids("2025-W11", "returning")], [vec![], vec![old]]);

    // One that was met and resolved within the week is still among the new, with the list's status.
    server.database.sql("update signatures set resolved_at = '2025-03-06Z' where resolved_at is null");
    let listed = report(&server, "2025-W10")["signatures"]["new"].take();
    assert_eq!(items(&listed).iter().map(|it| &it["status"]).collect_vec(), ["resolved"]);
}

#[test]
fn a_bad_week_or_format_is_told_the_valid_forms() {
    let server = lab(&[]);
    assert_says(fetch(&server, "2025-W53").problem(422), "2025 has no week 53: give an ISO week such as");
    assert_says(fetch(&server, "last?format=pdf").problem(422), "html, md, csv, xlsx, json");
    server.api("GET", "/clusters/other/reports/last", Value::Null).problem(404);
    let refused = server.command().args(["report", "--cluster", "lab", "--week", "March"]).output().unwrap();
    assert!(!refused.status.success() && refused.stdout.is_empty());
    assert_says(String::from_utf8_lossy(&refused.stderr), "2026-07-01..2026-09-30");
}

#[test]
fn a_relapse_through_a_fault_is_among_the_weeks_actions() {
    let server = lab(&[]);
    server.post_jobs([job(1, "n2", at("2025-03-11T10:00"))]);
    let faults = ["2025-03-02T08:00", "2025-03-04T08:00", "2025-03-06T08:00", "2025-03-12T08:00"]
        .map(|at| ("fault", at));
    for (kind, time) in faults.into_iter().chain([("repaired", "2025-03-07T08:00")]) {
        server.post("/clusters/lab/nodes/n1/events", json!({"kind": kind, "at": at(time)}));
    }
    let week = report(&server, "2025-W11");
    assert_eq!(each(items(&week["actions"]), "effect"), ["relapsed"]);
    assert_eq!(each(items(&week["findings"]), "status"), ["relapsed"]);
}

#[test]
fn a_lone_job_is_not_called_none() {
    let server = lab(&[]);
    server.post_jobs([job(1, "n1", at("2025-03-05T10:00")), job(2, "n1", at("2025-03-12T10:00"))]);
    let notes = report(&server, "2025-W11")["coverage"]["notes"].take();
    assert_says(&notes, "The week has only 1 job on record in 168 hours");
    assert_says(&notes, "The week before has only 1 job to compare with");
}
