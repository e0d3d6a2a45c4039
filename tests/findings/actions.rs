//! Repairs, drains and the passing of time.

use chrono::{TimeDelta, Utc};
use itertools::Itertools;
use serde_json::json;

use super::site::*;

fn site_with_offender() -> Site {
    let site = Site::of(12);
    site.run(strike(site.routine(0..20, 2), "n03", 8, || ecc("n03")));
    site
}

fn without(node: &str, mut jobs: Vec<Job>) -> Vec<Job> {
    jobs.retain(|job| !job.uses(node));
    jobs
}

#[test]
fn a_repair_starts_the_evidence_afresh_and_a_relapse_shows() {
    let site = site_with_offender();
    assert_eq!(site.list("offenders")[0]["status"], "continuing");
    site.record("n03", "repaired", 20.0 * DAY);
    site.run(site.routine(20..25, 2));

    assert_eq!(site.verdicts(), NO_FINDINGS);
    assert_says(&site.list("offenders?status=gone")[0]["next_step"], "repaired on 21 March");
    assert_eq!(site.verdicts_with(&format!("to={}", stamp(19.0 * DAY))), ["offender n03"]);
    let standing = site.standing("n03");
    assert_eq!((&standing["clean_jobs_since"], &standing["relapsed"]), (&json!(10), &json!(false)));
    assert_says(&standing["outcomes"][0]["summary"], "has run 10 clean jobs since");

    site.run([Job::on("n03", 1, 25.0 * DAY).failing(ecc("n03"))]);
    assert_eq!(site.verdicts(), ["suspect n03"]);
    assert_eq!(site.standing("n03")["relapsed"], true);
    assert_eq!(site.list("offenders")[0]["status"], "relapsed");
    assert_says(&site.list("offenders")[0]["reason"], "after it was repaired");

    site.run(strike(site.routine(26..30, 2), "n03", 3, || ecc("n03")));
    let finding = &site.list("offenders")[0];
    assert_eq!((&finding["status"], &finding["job_count"]), (&json!("relapsed"), &json!(4)));
}

#[test]
fn a_repair_dated_ahead_counts_at_once_or_is_refused() {
    let site = site_with_offender();
    let repair = |hours| {
        let event = json!({"kind": "repaired", "at": Utc::now() + TimeDelta::hours(hours)});
        site.server.api("POST", "/clusters/lab/nodes/n03/events", event)
    };
    assert!(repair(25).problem(422).contains("in the future"));
    assert_eq!(site.exclude(), "n03");
    repair(23).ok();
    assert_eq!(site.exclude(), "");
}

#[test]
fn idle_time_clears_nobody() {
    for is_drained in [true, false] {
        let site = site_with_offender();
        if is_drained {
            site.record("n03", "drained", 20.0 * DAY);
        }
        site.run(without("n03", site.routine(190..200, 2)));
        assert_eq!(site.verdicts(), ["offender n03"]);
        assert_eq!(site.list("offenders")[0]["out_since"].is_null(), !is_drained);
        site.record("n03", "cleared", 200.0 * DAY);
        assert_eq!(site.verdicts(), NO_FINDINGS);
    }
}

#[test]
fn a_silent_offender_stays_listed_while_it_is_out() {
    let site = Site::of(32);
    site.run(strike(site.routine(0..20, 4), "n20", 4, illegal_access));
    site.record("n20", "drained", 20.0 * DAY);
    site.run(without("n20", site.routine(150..180, 4)));
    assert_eq!(site.exclude(), "n20");
}

#[test]
fn clean_work_does_clear_a_node_in_time() {
    let site = site_with_offender();
    site.record("n03", "drained", 20.0 * DAY);
    site.run(site.routine(90..100, 2));
    assert_eq!(site.verdicts(), NO_FINDINGS);
}

#[test]
fn a_failure_that_outlives_a_drain_contradicts_it() {
    for (drained_at, names_signature) in [(0.0, true), (15.0, true), (15.0, false)] {
        let site = Site::of(0);
        let crash = |user, at| Job::on("", user, at).failing(illegal_access()).with(json!({"nodes": null}));
        let ids = site.run([crash(6, 7.0), crash(6, 9.0), crash(6, 8.0 * DAY), crash(6, 12.0 * DAY)]);
        site.run([crash(7, 10.0 * DAY)]);
        let signature = site.signature_of(&ids[0]);
        let drain = json!({"node": "nid[00071,00137]", "kind": "drained", "at": time(drained_at),
            "signature": names_signature.then_some(&signature)});
        site.server.post("/clusters/lab/events", drain);

        let outcome = &site.standing("71")["outcomes"][0];
        assert_says(&outcome["summary"], "Draining nid00071 on 1 March 2025 did not stop it");
        assert_says(&outcome["summary"], "on 9 March 2025 and 13 March 2025,");
        let of_signature = site.server.get(&format!("/clusters/lab/conclusions/{signature}"));
        let effects = of_signature["outcomes"].as_array().unwrap().iter().map(|outcome| &outcome["effect"]);
        assert_eq!(effects.collect_vec(), ["did_not_stop"; 2]);
    }
}

#[test]
fn a_failure_after_the_return_contradicts_no_drain() {
    let site = Site::of(0);
    site.run([0.0, 9.0 * DAY].map(|at| Job::on("n1", 1, at).failing(segfault("n1"))));
    site.run([Job::on("n2", 1, 8.0 * DAY).failing(segfault("n2"))]);
    site.record("n1", "drained", 5.0);
    let returned = site.record("n1", "returned", 7.0 * DAY);
    let drain =
        || site.list("outcomes").into_iter().find(|outcome| outcome["event"]["kind"] == "drained").unwrap();
    assert_eq!(drain()["effect"], "untested");
    site.server.api("DELETE", &format!("/clusters/lab/events/{}", returned["id"]), json!(null)).ok();
    assert_eq!(drain()["effect"], "did_not_stop");
}
