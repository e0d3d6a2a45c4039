//! Daily totals equal a direct count, whether or not the worker has stored them yet.

use rapsheet_ingest::job::JobState;
use serde_json::{Value, json};
use strum::VariantArray;

use super::site::{Job, Site, ecc, segfault, text};
use crate::support::eventually;

/// Failures on each day that has any, by the overview, by the signature list and by counting; and the same
/// for jobs in all.
#[track_caller]
fn check(site: &Site, expected: &[&str]) {
    let sql = |query: &str| site.server.database.sql(query);
    let direct = sql("select (at at time zone time_zone)::date || ' ' || count(*) from failures, clusters
                      group by (at at time zone time_zone)::date order by 1");
    assert_eq!(direct, expected);

    let by_day = |first: &Value, series: Vec<&Value>| -> Vec<String> {
        let days = text(first).parse::<chrono::NaiveDate>().unwrap().iter_days().take(30).enumerate();
        let sum = |place: usize| series.iter().map(|counts| counts[place].as_u64().unwrap()).sum::<u64>();
        days.filter(|(place, _)| sum(*place) > 0)
            .map(|(place, day)| format!("{day} {}", sum(place)))
            .collect()
    };
    let listed = site.server.get("/signatures?cluster=lab")["items"].as_array().unwrap().clone();
    assert_eq!(by_day(&listed[0]["trend_from"], listed.iter().map(|it| &it["trend"]).collect()), expected);

    let stored = "select day || ' ' || sum(failures) from failure_days group by day order by 1";
    let activity = site.server.get("/clusters/lab/overview")["activity"].clone();
    let domains = activity["domains"].as_array().unwrap();
    assert_eq!(by_day(&activity["days"][0], domains.iter().map(|it| &it["failures"]).collect()), expected);
    assert_eq!([activity["job_count"].to_string()], *sql("select count(*)::text from runs"));
    eventually("they are stored", || sql("select 1 from changes").is_empty() && sql(stored) == expected);
}

#[test]
fn they_follow_uploads_corrections_deletions_and_a_new_zone() {
    let site = Site::of(2);
    // They end at 20:00, 23:30, 00:30 and 18:45 in UTC.
    let failing = |start| Job::on("n01", 1, start).failing(segfault("n01"));
    let ids = site.run([18.0, 21.5, 22.5, 40.75].map(failing).into_iter().chain([Job::on("n00", 2, 1.0)]));
    check(&site, &["2025-03-01 2", "2025-03-02 2"]);

    let set_zone = |zone| site.server.api("PATCH", "/clusters/lab", json!({"time_zone": zone})).ok();
    set_zone("Asia/Kolkata");
    check(&site, &["2025-03-02 3", "2025-03-03 1"]);
    set_zone("America/Los_Angeles");
    check(&site, &["2025-03-01 3", "2025-03-02 1"]);

    site.server.api("DELETE", &format!("/clusters/lab/jobs/{}", ids[3]), Value::Null).ok();
    check(&site, &["2025-03-01 3"]);

    // A later record moves a run to another day.
    site.server.post_jobs([json!({"cluster": "lab", "job_id": ids[0], "started_at": "2025-03-01T18:00:00Z",
        "ended_at": "2025-03-04T12:00:00Z", "log": ecc("n01")})]);
    check(&site, &["2025-03-01 2", "2025-03-04 1"]);
}

#[test]
fn a_read_counts_what_the_worker_has_not_yet_stored() {
    let site = Site::of(2);
    site.run([Job::on("n01", 1, 0.0).failing(segfault("n01"))]);
    check(&site, &["2025-03-01 1"]);

    let _worker_is_held = site.server.database.begin("select lock_totals(id) from clusters");
    site.run([1.0, 30.0].map(|start| Job::on("n01", 1, start).failing(segfault("n01"))));
    assert_eq!(site.server.get("/signatures")["items"][0]["job_count"], 3);
    assert_eq!(site.server.database.sql("select sum(failures)::text from failure_days"), ["1"]);
}

#[test]
fn a_job_counts_once_it_has_ended_or_shows_a_failure() {
    let site = Site::of(0);
    let record = |id: usize, state: JobState| json!({"cluster": "lab", "job_id": id.to_string(), "state": state, "started_at": "2025-03-01T18:00:00Z"});
    let count = || site.server.get("/clusters/lab/overview")["activity"]["job_count"].clone();
    let mut expected = 0;
    for (id, &state) in (1..).zip(JobState::VARIANTS) {
        site.server.post_jobs([record(id, state)]);
        expected += usize::from(state.has_ended());
        assert_eq!(count(), expected, "{state}");
    }
    site.server.post_jobs([record(100, JobState::Running)]);
    site.server.put_log("/clusters/lab/jobs/100/logs/out", ecc("n01")).ok();
    assert_eq!(count(), expected + 1);
}
